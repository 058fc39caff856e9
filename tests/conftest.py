import gc
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import sklearn
from threadpoolctl import threadpool_limits

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
matplotlib.use("Agg")


def pytest_configure(config):
    """Excuse the warnings that come with the lowest and the newest dependencies."""
    # Only C can set a penalty both before 1.10 and after.
    config.addinivalue_line("filterwarnings", "ignore:'C' was deprecated:FutureWarning")
    # The multilabel benchmark's published figures come from this solver.
    config.addinivalue_line("filterwarnings", "ignore:The solver 'liblinear' was")
    if sklearn.__version__ == "1.7.0":
        for message in (
            "scipy.optimize. The `disp` and `iprint` options",
            "The number of unique classes is greater than 50%",
            "X does not have valid feature names, but LGBMClassifier",
            "Glyph .* missing from font",
        ):
            config.addinivalue_line("filterwarnings", f"ignore:{message}")


def pytest_collection_finish():
    """Spare the garbage collector from walking the imported libraries many times."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Keep parallel test workers from fighting over the cores."""
    with threadpool_limits(1):
        yield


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
