"""Speed and memory of skcal beside its peers, as ratios from one run.

Usage: python examples/benchmarks/speed.py DATA_FOLDER

The folder holds ``lm_distilgpt2_top1000.npz`` and ``cifar100_vgg19_ce.npz``. It needs
the ``benchmark`` extra and an otherwise idle machine.
"""

import subprocess
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import minmax_speed
import numpy as np
from peers import Fit, fit_netcal, fit_probmetrics, fit_sklearn
from quality import fit_skcal
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

import skcal
from skcal.metrics import utility_calibration_error

# Fits of one model agree to this in held-out log loss, or the comparison is void.
SAME_LOSS = 2e-3


def timed(work: Callable[[], Any], budget: float = 4.0) -> tuple[float, Any]:
    """Return the best time of as many runs as start within the budget, and a result."""
    times: list[float] = []
    while sum(times) < budget and len(times) < 15:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_bytes(work: Callable[[], Any]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


class Problem:
    """Float32 probabilities, split into rows to fit and rows to check the loss on."""

    def __init__(self, path: Path) -> None:
        data = np.load(path)
        self.proba, self.y = softmax(data["logits"].astype(np.float32), 1), data["y"]
        even = data.get("window", np.arange(len(self.y))) % 2 == 0
        self.train = self.proba[even], self.y[even]
        self.test = self.proba[~even], self.y[~even]
        self.softmax = timed(partial(softmax, self.train[0], axis=1))[0]
        print(f"\n{path.stem}: fits on {self.train[0].shape}")

    def fit(self, name: str, fit: Fit) -> tuple[float, float, Any]:
        """Print and return a fit's time and held-out loss, with its predictor."""
        seconds, predict = timed(partial(fit, *self.train))
        proba, y = self.test
        loss = -np.log(predict(proba)[np.arange(len(y)), y].clip(1e-16)).mean()
        passes = seconds / self.softmax
        print(f"  {name:26}{seconds:8.3f} s {passes:7.1f} softmaxes   loss {loss:.4f}")
        return seconds, loss, predict

    def fit_map(self, calibrator: Any) -> tuple[float, float, Any]:
        return self.fit(type(calibrator).__name__, partial(fit_skcal, calibrator))


def compare(name: str, ours: tuple, theirs: tuple, same_model: bool = True) -> None:
    if same_model and abs(ours[1] - theirs[1]) > SAME_LOSS:
        raise SystemExit(f"{name}: the losses differ, {ours[1]} and {theirs[1]}.")
    print(f"=> {name}: {theirs[0] / ours[0]:.2f} times as fast")


def argsort_per_utility(y: np.ndarray, proba: np.ndarray) -> float:
    """Compute the combined error the plain way, with each member's values at hand."""
    own = proba[np.arange(len(y)), y, None]
    earlier = np.arange(proba.shape[1]) < y[:, None]
    rank = ((proba > own) | ((proba == own) & earlier)).sum(axis=1)
    top = np.sort(proba, axis=1)[:, :0:-1].cumsum(axis=1, dtype=np.float64)

    def error(predicted: np.ndarray, hit: np.ndarray) -> float:
        order = predicted.argsort()
        predicted = predicted[order]
        sums = (hit[order] - predicted).cumsum()[
            np.append(np.diff(predicted) > 0, True)
        ]
        return (max(sums.max(), 0) - min(sums.min(), 0)) / len(y)

    by_class = (error(v.astype(np.float64), y == c) for c, v in enumerate(proba.T))
    by_rank = (error(v.copy(), rank <= k) for k, v in enumerate(top.T))
    return max(*by_class, *by_rank)


def thousand_classes(problem: Problem) -> None:
    temperature = problem.fit_map(skcal.TemperatureScaling())
    peers = {
        "probmetrics temp-scaling": partial(fit_probmetrics, "temp-scaling"),
        "sklearn temperature": partial(fit_sklearn, "temperature"),
        "netcal temperature": partial(fit_netcal, "TemperatureScaling"),
    }
    rivals = [problem.fit(name, fit) for name, fit in peers.items()]
    compare("temperature, against the fastest peer", temperature, min(rivals))

    svs = problem.fit("probmetrics svs", partial(fit_probmetrics, "svs"))
    vector = problem.fit_map(skcal.VectorScaling())
    compare("vector, against svs", vector, svs)
    for calibrator in (skcal.UtilityPatching(), skcal.StackedCalibration()):
        compare("against svs", problem.fit_map(calibrator), svs, same_model=False)

    row = problem.test[0][:1]
    for name, *pair in [
        ("temperature", temperature, rivals[0]),
        ("vector", vector, svs),
    ]:
        ours, theirs = (
            timed(lambda f=each[2]: [f(row) for _ in range(1000)])[0] for each in pair
        )
        print(f"=> one row, {name}: {theirs / ours:.2f} times as fast ({ours:.3f} ms)")

    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        problem.fit_map(skcal.DirichletCalibration())
    proba, y = problem.train
    for name in ("TemperatureScaling", "VectorScaling", "DirichletCalibration"):
        peak = peak_bytes(partial(getattr(skcal, name)().fit, proba, y))
        print(
            f"=> memory, {name}: {peak / proba.nbytes:.2f} inputs, {peak / 1e6:.0f} MB"
        )


def combined_error(problem: Problem) -> None:
    data = problem.y, problem.proba
    ours, theirs = (
        timed(partial(f, *data))
        for f in (utility_calibration_error, argsort_per_utility)
    )
    if abs(ours[1] - theirs[1]) > 1e-9:
        raise SystemExit(f"The errors differ: {ours[1]} and {theirs[1]}.")
    passes = ours[0] / timed(partial(softmax, problem.proba, axis=1))[0]
    print(f"\nUC on {problem.proba.shape}: {ours[0]:.3f} s, {passes:.1f} softmaxes")
    compare("combined UC, against an argsort per utility", ours, theirs)
    sampled = partial(
        skcal.metrics.utility_error_distribution,
        utility=skcal.utilities.RandomLinear(1000),
    )
    print(f"1,000 sampled utilities: {timed(partial(sampled, *data))[0]:.1f} s")
    for name, metric in [
        ("combined UC", utility_calibration_error),
        ("sampled", sampled),
    ]:
        inputs = peak_bytes(partial(metric, *data)) / problem.proba.nbytes
        print(f"=> memory, {name}: {inputs:.2f} inputs")


def growth() -> None:
    """Print how time and memory grow with ten times the rows, or the classes."""
    print("\nGrowth from 20,000 x 50 simulated: time, memory")
    works = {
        "temperature": skcal.TemperatureScaling().fit,
        "vector": skcal.VectorScaling().fit,
        "Dirichlet": skcal.DirichletCalibration().fit,
        "patching, default": skcal.UtilityPatching().fit,
        # By default more rows reveal smaller faults, which take more patches.
        "patching, 10 patches": skcal.UtilityPatching(tol=0, max_iter=10).fit,
        "stack": skcal.StackedCalibration().fit,
        "combined UC": lambda proba, y: utility_calibration_error(y, proba),
    }
    costs = {name: [] for name in works}
    for shape in [(20_000, 50), (200_000, 50), (20_000, 500)]:
        generator = np.random.default_rng(0)
        logits = 2 * generator.standard_normal(shape, dtype=np.float32)
        y = (logits + generator.gumbel(size=shape)).argmax(axis=1)
        proba = softmax(1.5 * logits + np.linspace(0, 1, shape[1], dtype="f4"), axis=1)
        for name, work in works.items():
            run = partial(work, proba, y)
            costs[name].append((timed(run, budget=1)[0], peak_bytes(run)))
    for name, (base, *larger) in costs.items():
        rows, classes = np.divide(larger, base).round(1).tolist()
        print(f"=> {name}: rows {rows}, classes {classes}")


def import_time() -> None:
    ours, theirs = (
        timed(partial(subprocess.run, [sys.executable, "-c", f"import {name}"]), 10)[0]
        for name in ("skcal", "sklearn.calibration")
    )
    print(f"\n=> import skcal: {ours / theirs:.2f} times import sklearn.calibration")


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    cifar = Problem(folder / "cifar100_vgg19_ce.npz")
    sms = cifar.fit("probmetrics sms", partial(fit_probmetrics, "sms"))
    compare("Dirichlet, against sms", cifar.fit_map(skcal.DirichletCalibration()), sms)
    language = Problem(folder / "lm_distilgpt2_top1000.npz")
    thousand_classes(language)
    combined_error(language)
    growth()
    minmax_speed.main()
    import_time()


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
