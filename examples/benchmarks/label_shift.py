"""Label shift correction on network outputs, against the true shares and plain EM.

Half of each file calibrates. Unlabelled rows are drawn from the other half, with class
shares from a symmetric Dirichlet distribution; "no shift" is that half as it is.

Usage: python examples/benchmarks/label_shift.py OUTPUTS.npz [OUTPUTS.npz ...]
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from tasks import Task, load_outputs

from skcal import (
    DecisionClassifier,
    LabelShiftCorrection,
    StackedCalibration,
    TemperatureScaling,
)

CONCENTRATIONS = (10, 1, 0.1)


def reweighted(proba: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    return proba * ratio / (proba @ ratio)[:, None]


def plain_em(proba: np.ndarray, source: np.ndarray) -> np.ndarray:
    shares = source
    for _ in range(500):
        ratio, before = shares / source, shares
        shares = ratio * (1 / (proba @ ratio) @ proba) / len(proba)
        if abs(shares - before).max() < 1e-6:
            break
    return reweighted(proba, shares / source)


def log_loss(y: np.ndarray, proba: np.ndarray) -> float:
    return -np.log(proba[np.arange(len(y)), y].clip(np.finfo(float).eps)).mean()


def few_labels(task: Task) -> dict:
    """Correct a wrapper that has 1,000 calibration rows, where nothing has shifted."""
    train, test = task.split(seed=2, size=1000)
    model = DecisionClassifier(None, classes=range(task.proba.shape[1]))
    model.fit(task.proba[train], task.y[train])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted = LabelShiftCorrection(FrozenEstimator(model)).fit(task.proba[test])
    before, after = (
        log_loss(task.y[test], m.predict_proba(task.proba[test]))
        for m in (model, fitted)
    )
    row = {"shift": "no shift, 1,000 labels", "task": task.name, "warned": bool(caught)}
    return row | {"true shares": before, "skcal": after}


def losses(task: Task, n_rows: int, n_draws: int) -> Iterator[dict]:
    train, test = task.split(seed=1)
    stack, biased = (
        each.fit(task.proba[train], task.y[train]).predict_proba(task.proba[test])
        for each in (StackedCalibration(), TemperatureScaling(fit_intercept=True))
    )
    source, y = np.bincount(task.y[train]) / len(train), task.y[test]
    generator = np.random.default_rng(1)
    draws = [("no shift", source, np.arange(len(y)))]
    for concentration in np.repeat(CONCENTRATIONS, n_draws):
        shares = generator.dirichlet(np.full(len(source), concentration))
        chance = (shares / np.bincount(y))[y]
        rows = generator.choice(len(y), n_rows, p=chance / chance.sum())
        draws.append((f"Dirichlet {concentration:g}", shares, rows))
    yield few_labels(task)
    for shift, shares, rows in draws:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            corrected = LabelShiftCorrection(
                source_prior=np.bincount(task.y[train])
            ).fit_transform(stack[rows])
        outputs = {
            "true shares": reweighted(stack[rows], shares / source),
            "skcal": corrected,
            "usual EM": plain_em(biased[rows], source),
            "uncorrected": stack[rows],
        }
        measured = {name: log_loss(y[rows], each) for name, each in outputs.items()}
        yield {"shift": shift, "task": task.name, "warned": bool(caught)} | measured


def main(paths: list[Path], n_rows: int, n_draws: int) -> None:
    table = pd.DataFrame(
        row for path in paths for row in losses(load_outputs(path), n_rows, n_draws)
    )
    print(f"{table.pop('warned').sum()} of {len(table)} fits warned")
    means = table.groupby(["shift", "task"]).mean()
    ratios = means.div(means.pop("true shares"), axis=0)
    print("Log loss over that with the true shares")
    print(ratios.round(3).to_string())
    print(np.exp(np.log(ratios).groupby("shift").mean()).round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--draws", type=int, default=8)
    arguments = parser.parse_args()
    main(arguments.paths, arguments.rows, arguments.draws)
