from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the public data sets are not in ../shared")
    return SHARED


@pytest.fixture
def rng():
    return np.random.default_rng(0)
