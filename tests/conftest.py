import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """Third-party samples and cases, which are not part of the repository."""
    folder = os.environ.get("LINEAGE_MINER_SHARED")
    if not folder or not Path(folder).is_dir():
        pytest.skip("LINEAGE_MINER_SHARED does not name the folder of samples")
    return Path(folder).resolve()
