import os
import subprocess
import sys
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="Also run the tests that are marked `thorough`.")
    parser.addoption("--real", action="store_true", help="Also run the tests that are marked `real`.")


def pytest_collection_modifyitems(config, items):
    left_out = [marker for marker in ("thorough", "real") if not config.getoption(f"--{marker}")]
    items[:] = [item for item in items if not any(map(item.get_closest_marker, left_out))]


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    """The key that runs make goes here, and not among the user's settings."""
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("settings"))


@pytest.fixture(autouse=True)
def no_internal_errors(monkeypatch):
    """In a job, an exception of ours becomes a gap. In a test it is a failure."""
    from lineage_miner.parse.sql.sandbox import Sandbox

    ask = Sandbox._ask

    def checked(self, request):
        answer = ask(self, request)
        assert b'"reason":"internal_error"' not in (answer or b""), request[:2000]
        return answer

    monkeypatch.setattr(Sandbox, "_ask", checked)


@pytest.fixture(scope="session")
def shared():
    """Third-party samples and cases, which are not part of the repository."""
    folder = os.environ.get("LINEAGE_MINER_SHARED")
    if not folder or not Path(folder).is_dir():
        pytest.skip("LINEAGE_MINER_SHARED does not name the folder of samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def spark():
    """One session for the whole suite. Debian's JDBC driver for PostgreSQL is on its path where it is installed."""
    from lineage_miner.config import LocalSpark
    from lineage_miner.mining.spark.session import local_session

    driver = Path("/usr/share/java/postgresql.jar")
    with local_session(LocalSpark(jars=(str(driver),) if driver.exists() else ())) as session:
        yield session


@pytest.fixture(scope="session")
def mine(spark):
    from lineage_miner.config import Config, Source
    from lineage_miner.mining import pipeline
    from lineage_miner.mining.ingest.discover import survey

    def run(store, *sources, catalogs=(), **settings):
        sources = tuple(source if isinstance(source, Source) else Source(str(source)) for source in sources)
        return pipeline.mine(spark, survey(Config(str(store), sources, tuple(catalogs), **settings)))

    return run


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo, run once as a user runs it: what it printed, and its store."""
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "lineage_miner", "demo", str(folder)]
    return subprocess.run(command, capture_output=True, text=True, check=False), folder / "store"
