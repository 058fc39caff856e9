"""The time that a prediction takes, as ratios from one run.

Usage: python examples/benchmarks/serving.py DATA_FOLDER [--against CHECKOUT]

One row goes through the default map in NumPy and in ONNX Runtime, beside
``LogisticRegression.predict_proba`` on the same columns. With ``--against``, batches go
through each map of this skcal and of the one in another checkout. It needs the ``onnx``
extra, and the files of ``ONE_ROW`` and ``BATCHES``.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import skcal
from skcal.export import to_onnx

ONE_ROW = ["imdb_cleanlab", "cifar10_resnet20_ce", "cifar10_vgg19_ce"]
BATCHES = ["imdb_cleanlab", "cifar10_vgg19_ce", "cifar100_vgg19_ce"]
MAPS = [
    "TemperatureScaling",
    "VectorScaling",
    "DirichletCalibration",
    "SplineScaling",
    "IsotonicCalibration",
    "HistogramBinning",
    "UtilityPatching",
    "StackedCalibration",
]
FIT_ROWS, BATCH_ENTRIES = 5000, 500_000


def load(path: Path) -> tuple[np.ndarray, np.ndarray]:
    data = np.load(path)
    rows = np.random.default_rng(0).permutation(len(data["y"]))[:FIT_ROWS]
    if "logits" in data:
        return softmax(data["logits"][rows].astype(float), axis=1), data["y"][rows]
    proba = data["proba"][rows].astype(float)
    return proba / proba.sum(axis=1, keepdims=True), data["y"][rows]


def best_times(works: list[Callable[[], Any]], rounds: int) -> np.ndarray:
    """Take turns, so that a busy machine slows all the works alike."""
    times = np.empty((rounds, len(works)))
    for turn, column in np.ndindex(times.shape):
        start = time.process_time()
        works[column]()
        times[turn, column] = time.process_time() - start
    return times.min(axis=0)


def one_row(name: str, proba: np.ndarray, y: np.ndarray) -> None:
    default = skcal.StackedCalibration().fit(proba, y)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = to_onnx(default, proba).SerializeToString()
    session = onnxruntime.InferenceSession(graph, options)
    predictors = [
        LogisticRegression().fit(proba, y).predict_proba,
        default.predict_proba,
        lambda row: session.run(None, {"X": row}),
    ]
    rows = proba[:20, None]
    times = best_times([lambda p=p: list(map(p, rows)) for p in predictors], 30)
    print(
        f"{name:22}{proba.shape[1]:8}{len(default.calibrators_):8}"
        f"{1e6 * times[0] / len(rows):12.0f}{times[1] / times[0]:8.2f}"
        f"{times[2] / times[0]:8.2f}"
    )


def batch(name: str, other: Any, proba: np.ndarray, y: np.ndarray) -> float:
    rows = np.resize(proba, (BATCH_ENTRIES // proba.shape[1], proba.shape[1]))
    maps = [getattr(package, name)().fit(proba, y) for package in (skcal, other)]
    ours, theirs = best_times([partial(each.predict_proba, rows) for each in maps], 5)
    return ours / theirs


def import_other(checkout: Path) -> Any:
    spec = spec_from_file_location("other", checkout / "skcal" / "__init__.py")
    sys.modules["other"] = other = module_from_spec(spec)
    spec.loader.exec_module(other)
    return other


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--against", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    print("One row through the default, in times of LogisticRegression.predict_proba")
    print(f"{'':22}{'classes':>8}{'maps':>8}{'its µs':>12}{'NumPy':>8}{'ONNX':>8}")
    for name in ONE_ROW:
        one_row(name, *load(arguments.data / f"{name}.npz"))
    if arguments.against:
        other = import_other(arguments.against)
        files = [load(arguments.data / f"{name}.npz") for name in BATCHES]
        print(f"\n{BATCH_ENTRIES:,} scores, in times of the other checkout")
        print(f"{'classes':22}" + "".join(f"{p.shape[1]:8}" for p, _ in files))
        for name in MAPS:
            ratios = [batch(name, other, *each) for each in files]
            print(f"{name:22}" + "".join(f"{ratio:8.2f}" for ratio in ratios))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
