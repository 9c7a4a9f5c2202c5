import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets; tests that need it skip where RELAE_DATA_DIR is unset."""
    if not os.environ.get("RELAE_DATA_DIR"):
        pytest.skip("RELAE_DATA_DIR is not set")
    return Path(os.environ["RELAE_DATA_DIR"])
