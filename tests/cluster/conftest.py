from concurrent.futures import ThreadPoolExecutor

import installations
import pytest
from commands import run
from reference import Reference

# In the order in which the tests need them.
_FIXTURES = ("from_wheel", "from_git", "s3_connector", "seaweedfs", "bundle", "validators")


@pytest.fixture(scope="session")
def installing(request, tmp_path_factory):
    """All that the chosen tests need, installed while the first of them run."""
    needed = {name for test in request.session.items for name in test.fixturenames}
    with ThreadPoolExecutor(2) as pool:
        yield {
            name: pool.submit(getattr(installations, name), tmp_path_factory.mktemp(name))
            for name in _FIXTURES
            if name in needed
        }


def _installed(name):
    return pytest.fixture(lambda installing: installing[name].result(), scope="session", name=name)


from_wheel, from_git, s3_connector, seaweedfs, bundle, validators = map(_installed, _FIXTURES)


@pytest.fixture(scope="session")
def reference(from_wheel, tmp_path_factory):
    """The demo: one local run on the newest Spark, in ANSI mode and UTC, into a folder."""
    folder = tmp_path_factory.mktemp("reference")
    return Reference(folder, run(from_wheel / "lineage-miner", "demo", folder, cwd=folder))
