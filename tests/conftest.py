import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
matplotlib.use("Agg")


@pytest.fixture(scope="session")
def shared_data():
    """Load a real data set by name, or skip the test where the files are absent."""

    def load(name):
        path = SHARED_DATA / f"{name}.npz"
        if not path.exists():
            pytest.skip(f"{name}.npz is not available")
        return np.load(path)

    return load


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
