"""Speed and memory of skcal beside its peers, as ratios from one run.

Usage: python examples/benchmarks/speed.py DATA_FOLDER [SECTION ...]

The folder holds ``lm_distilgpt2_top1000.npz`` and the CIFAR outputs. It needs the
``benchmark`` extra and an otherwise idle machine. The tables are in Markdown.
"""

import argparse
import subprocess
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from minmax_speed import simulate
from peers import Fit, fit_netcal, fit_probmetrics, fit_sklearn
from quality import fit_skcal
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.isotonic import IsotonicRegression

import skcal
from skcal.metrics import decision_guarantee, group_report, utility_calibration_error

LANGUAGE, N_ROWS = "lm_distilgpt2_top1000", 20_000
# Fits of one model agree to this in held-out log loss, or the comparison is void.
SAME_LOSS = 2e-3
SAMPLED = partial(
    skcal.metrics.utility_error_distribution, utility=skcal.utilities.RandomLinear(1000)
)


def timed(work: Callable[[], Any], budget: float = 2.0) -> tuple[float, Any]:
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


def text(cell: str | float) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell:.3g}" if cell < 100 else f"{cell:,.0f}"


def row(*cells: str | float) -> None:
    print("|", " | ".join(map(text, cells)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---|" + "--:|" * (len(names) - 1))


class Fitted(NamedTuple):
    seconds: float
    loss: float
    name: str
    predict: Any


class Problem:
    """Float32 probabilities, split into rows to fit and rows to check the loss on."""

    def __init__(self, path: Path) -> None:
        data = np.load(path)
        self.proba, self.y = softmax(data["logits"].astype(np.float32), 1), data["y"]
        even = data.get("window", np.arange(len(self.y))) % 2 == 0
        self.train = self.proba[even], self.y[even]
        self.test = self.proba[~even], self.y[~even]
        self.softmax = timed(partial(softmax, self.train[0], axis=1), 1)[0]

    def fit(self, name: str, fit: Fit) -> Fitted:
        seconds, predict = timed(partial(fit, *self.train))
        proba, y = self.test
        loss = -np.log(predict(proba)[np.arange(len(y)), y].clip(1e-16)).mean()
        return Fitted(seconds, loss, name, predict)

    def show(
        self, name: str, calibrator: Any, rival: Fitted, same_model: bool = False
    ) -> Fitted:
        """Fit a map, and print its time and held-out loss beside a rival's."""
        ours = self.fit(name, partial(fit_skcal, calibrator))
        if same_model and abs(ours.loss - rival.loss) > SAME_LOSS:
            raise SystemExit(f"{name}: the losses differ, {ours[1]} and {rival[1]}.")
        times = ours.seconds, ours.seconds / self.softmax, rival.name
        losses = f"{ours.loss:.3f}", f"{rival.loss:.3f}"
        row(name, *times, rival.seconds / ours.seconds, *losses)
        return ours


@cache
def language(folder: Path) -> Problem:
    return Problem(folder / f"{LANGUAGE}.npz")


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


def fits(folder: Path) -> None:
    problem = language(folder)
    header("Fit", "Seconds", "Passes", "Against", "Times as fast", "Loss", "Its loss")
    peers = {
        "probmetrics temperature": partial(fit_probmetrics, "temp-scaling"),
        "scikit-learn temperature": partial(fit_sklearn, "temperature"),
        "netcal temperature": partial(fit_netcal, "TemperatureScaling"),
    }
    fastest = min(problem.fit(name, fit) for name, fit in peers.items())
    problem.show("temperature", skcal.TemperatureScaling(), fastest, same_model=True)
    svs = problem.fit('probmetrics `"svs"`', partial(fit_probmetrics, "svs"))
    vector = problem.show("vector", skcal.VectorScaling(), svs)
    biased = skcal.TemperatureScaling(fit_intercept=True)
    problem.show("temperature with an intercept", biased, vector)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        problem.show("Dirichlet", skcal.DirichletCalibration(), svs)
    cifar = Problem(folder / "cifar100_vgg19_ce.npz")
    sms = cifar.fit('probmetrics `"sms"`', partial(fit_probmetrics, "sms"))
    cifar.show("Dirichlet, CIFAR-100 (5,000 x 100)", skcal.DirichletCalibration(), sms)


def defaults(folder: Path) -> None:
    """Time the default maps beside probmetrics' own."""
    header("Work", "Seconds", "Against", "Times as long", "Loss", "Its loss")
    for name, peer, maps in [
        (LANGUAGE, "svs", [skcal.StackedCalibration, skcal.UtilityPatching]),
        ("cifar10_resnet20_ce", "sms", [skcal.StackedCalibration]),
        ("cifar10_vgg19_ce", "sms", [skcal.StackedCalibration]),
    ]:
        problem = Problem(folder / f"{name}.npz")
        rival = problem.fit(f'probmetrics `"{peer}"`', partial(fit_probmetrics, peer))
        for kind in maps:
            ours = problem.fit(kind.__name__, partial(fit_skcal, kind()))
            times = ours.seconds, rival.name, ours.seconds / rival.seconds
            losses = f"{ours.loss:.4f}", f"{rival.loss:.4f}"
            row(f"`{ours.name}`, {name}", *times, *losses)


def groups(folder: Path) -> None:
    """Time the heaviest work on groups and on class shares, on simulated rows."""
    header("Work", "Seconds", "Against", "Times as long")
    proba, y, site = simulate(N_ROWS, 20)
    ours, theirs = (
        timed(partial(work, y, proba, sensitive_features=site))[0]
        for work in (partial(decision_guarantee, costs=1 - np.eye(10)), group_report)
    )
    row("`decision_guarantee`, 20 groups", ours, "`group_report`", ours / theirs)

    def transport(n_groups: int) -> float:
        proba, y, site = simulate(N_ROWS, n_groups)
        places = np.random.default_rng(0).random((n_groups, 2))
        ball = skcal.ambiguity.WassersteinBall(0.1, cdist(places, places))
        fair = skcal.MultiDistributionCalibrator(skcal.VectorScaling(), ambiguity=ball)
        return timed(partial(fair.fit, proba, y, sensitive_features=site))[0]

    def shift(n_classes: int) -> float:
        rng = np.random.default_rng(0)
        y = rng.choice(n_classes, N_ROWS, p=rng.dirichlet(np.ones(n_classes)))
        logits = 3 * rng.normal(size=(N_ROWS, n_classes))
        logits[np.arange(N_ROWS), y] += 9
        correction = skcal.LabelShiftCorrection(source_prior=np.ones(n_classes))
        return timed(partial(correction.fit, softmax(logits, axis=1)))[0]

    few, many = transport(50), transport(200)
    row("`WassersteinBall`, 200 groups", many, "50 groups", many / few)
    few, many = shift(100), shift(1000)
    row("`LabelShiftCorrection`, 1,000 classes", many, "100 classes", many / few)


def shapes(folder: Path) -> None:
    """Time the default stack on simulated scores that are tall, short and wide."""
    header("Default stack", "Seconds", "Against", "Times as long", "Memory, in inputs")
    generator = np.random.default_rng(0)
    margin = generator.normal(-1, 2, 10**6)
    y = (generator.random(len(margin)) < expit(margin)).astype(int)
    score = expit(1.5 * margin + 0.5)
    for n in (10**6, 200):
        ours, theirs = (
            timed(partial(model.fit, score[:n], y[:n]))[0]
            for model in (skcal.StackedCalibration(), IsotonicRegression())
        )
        row(f"{n:,} binary rows", ours, "`IsotonicRegression`", ours / theirs, "")

    # Word frequencies fall as 1 / rank.
    logits = 3 * generator.standard_normal((1000, 50_257), dtype=np.float32)
    logits -= np.log(np.arange(1, 50_258, dtype=np.float32))
    y = [(each + generator.gumbel(size=len(each))).argmax() for each in logits]
    logits *= 1.3
    stack = skcal.StackedCalibration(input_type="logits", classes=np.arange(50_257))
    fit = partial(stack.fit, logits, y)
    ours, one_pass = timed(fit)[0], timed(partial(softmax, logits, axis=1), 1)[0]
    inputs = peak_bytes(fit) / logits.nbytes
    row("1,000 x 50,257 logits", ours, "one pass", ours / one_pass, inputs)


def errors(folder: Path) -> None:
    problem = language(folder)
    data = problem.y, problem.proba
    ours, theirs = (
        timed(partial(f, *data))
        for f in (utility_calibration_error, argsort_per_utility)
    )
    if abs(ours[1] - theirs[1]) > 1e-9:
        raise SystemExit(f"The errors differ: {ours[1]} and {theirs[1]}.")
    header("Work", "Seconds", "Against", "Times as fast")
    row(
        "exact UC, 45,000 x 1,000",
        ours[0],
        "an argsort per utility",
        theirs[0] / ours[0],
    )
    half = problem.proba.astype(np.float16)
    seconds = timed(partial(utility_calibration_error, problem.y, half))[0]
    row("the same on float16", seconds, "float32", ours[0] / seconds)
    row("1,000 sampled utilities", timed(partial(SAMPLED, *data))[0], "", "")
    seconds, rival = (
        timed(partial(subprocess.run, [sys.executable, "-c", f"import {name}"]), 5)[0]
        for name in ("skcal", "sklearn.calibration")
    )
    row("`import skcal`", seconds, "`import sklearn.calibration`", rival / seconds)


def memory(folder: Path) -> None:
    problem = language(folder)
    header("Work", "Peak traced memory beyond the input, in inputs")
    proba, y = problem.train
    for name in ("TemperatureScaling", "VectorScaling", "DirichletCalibration"):
        peak = peak_bytes(partial(getattr(skcal, name)().fit, proba, y))
        row(f"`{name}` fit", peak / proba.nbytes)
    for name, metric in [
        ("exact UC", utility_calibration_error),
        ("1,000 sampled utilities", SAMPLED),
    ]:
        peak = peak_bytes(partial(metric, problem.y, problem.proba))
        row(name, peak / problem.proba.nbytes)


def growth(folder: Path) -> None:
    """Print how time and memory grow with ten times the rows, or the classes."""
    works = {
        "temperature fit": skcal.TemperatureScaling().fit,
        "vector fit": skcal.VectorScaling().fit,
        "Dirichlet fit": skcal.DirichletCalibration().fit,
        "default patching": skcal.UtilityPatching().fit,
        "default stack": skcal.StackedCalibration().fit,
        "exact UC": lambda proba, y: utility_calibration_error(y, proba),
    }
    costs = {name: [] for name in works}
    for shape in [(20_000, 50), (200_000, 50), (20_000, 500)]:
        generator = np.random.default_rng(0)
        logits = 2 * generator.standard_normal(shape, dtype=np.float32)
        y = (logits + generator.gumbel(size=shape)).argmax(axis=1)
        proba = softmax(1.5 * logits + np.linspace(0, 1, shape[1], dtype="f4"), axis=1)
        for name, work in works.items():
            run = partial(work, proba, y)
            costs[name].append((timed(run, budget=0.5)[0], peak_bytes(run)))
    header(
        "Work", "Time, 10 times the rows", "Memory", "10 times the classes", "Memory"
    )
    for name, (base, *larger) in costs.items():
        row(name, *np.divide(larger, base).ravel().tolist())


def main() -> None:
    sections = {
        f.__name__: f for f in (defaults, groups, fits, shapes, errors, memory, growth)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no section {unknown.pop()!r}")
    warnings.simplefilter("ignore")
    for name in arguments.sections or sections:
        sections[name](arguments.data)


if __name__ == "__main__":
    main()
