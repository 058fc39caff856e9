"""Multicalibration against the default stack, group-aware maps and MCGrad.

    python examples/benchmarks/fairness.py DATA_FOLDER [--splits 1] [--cache FOLDER]

The tables are those of ``minmax_quality.py``. MCGrad (``pip install mcgrad``) runs on
those with two classes. ``--cache`` keeps the base models' scores and MCGrad's results.
"""

import argparse
import logging
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Memory
from minmax_quality import TABLES, grouped_tables
from sklearn.model_selection import train_test_split
from tasks import MODELS

from skcal import (
    GroupwiseCalibration,
    Multicalibration,
    MultiDistributionCalibrator,
    VectorScaling,
)
from skcal.metrics import worst_group_loss

MAX_TRAINING_ROWS, MAX_CALIBRATION_ROWS, MAX_TEST_ROWS = 5000, 5000, 20_000
KINDS = {
    "logistic": "logistic, boosting",
    "boosting": "logistic, boosting",
    "forest": "forest, bayes",
    "bayes": "forest, bayes",
}


class Part(NamedTuple):
    proba: np.ndarray
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray


def score(model: str, X: np.ndarray, y: np.ndarray, X_rest: np.ndarray) -> np.ndarray:
    return MODELS[model].fit(X, y).predict_proba(X_rest)


def mcgrad(
    proba: np.ndarray, X: np.ndarray, y: np.ndarray, new: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, float]:
    from mcgrad.methods import MCGrad

    fit, test = (pd.DataFrame(each).add_prefix("x") for each in (X, new[1]))
    columns = {"numerical_feature_column_names": list(fit)}
    start = process_time()
    model = MCGrad().fit(fit.assign(p=proba[:, 1], y=y), "p", "y", **columns)
    seconds = process_time() - start
    positive = model.predict(test.assign(p=new[0][:, 1]), "p", **columns)
    return np.column_stack([1 - positive, positive]), seconds


def predictions(
    fit: Part, test: Part, memory: Memory, with_groups: bool
) -> Iterator[tuple[str, np.ndarray, float]]:
    """Yield each method's name, held-out probabilities and seconds to fit."""
    start = process_time()
    mended = Multicalibration().fit(fit.proba, fit.y, features=fit.X)
    seconds = process_time() - start
    yield "multicalibration", mended.predict_proba(test.proba, features=test.X), seconds
    yield "stack", mended.init_.predict_proba(test.proba), np.nan
    if fit.proba.shape[1] == 2 and find_spec("mcgrad"):
        yield "MCGrad", *memory.cache(mcgrad)(*fit[:3], test[:2])
    if not with_groups:
        return
    yield "vector", VectorScaling().fit(fit.proba, fit.y).transform(test.proba), np.nan
    by_group = GroupwiseCalibration(VectorScaling())
    by_group.fit(fit.proba, fit.y, sensitive_features=fit.groups)
    proba = by_group.predict_proba(test.proba, sensitive_features=test.groups)
    yield "per-group", proba, np.nan
    for name, inner in [
        ("min-max", VectorScaling()),
        ("min-max multicalibration", Multicalibration()),
    ]:
        start = process_time()
        fair = MultiDistributionCalibrator(inner)
        fair.fit(fit.proba, fit.y, sensitive_features=fit.groups, features=fit.X)
        seconds = process_time() - start
        yield name, fair.predict_proba(test.proba, features=test.X), seconds


def tasks(
    folder: Path, seed: int, memory: Memory
) -> Iterator[tuple[str, str, Part, Part]]:
    for table, data, _, groups in grouped_tables(folder):
        X, y = data["X"].astype(np.float64), data["y"]
        n_train = min(len(y) // 3, MAX_TRAINING_ROWS)
        n_fit = min(len(y) // 3, MAX_CALIBRATION_ROWS)
        train, rest = train_test_split(
            np.arange(len(y)),
            train_size=n_train,
            test_size=min(len(y) - n_train, n_fit + MAX_TEST_ROWS),
            stratify=groups,
            random_state=seed,
        )
        for model in KINDS:
            proba = memory.cache(score)(model, X[train], y[train], X[rest])
            columns = proba, X[rest], y[rest], groups[rest]
            halves = train_test_split(
                *columns, train_size=n_fit, stratify=groups[rest], random_state=seed
            )
            yield table, model, Part(*halves[::2]), Part(*halves[1::2])


def measure(folder: Path, seed: int, memory: Memory) -> Iterator[tuple]:
    for table, model, fit, test in tasks(folder, seed, memory):
        for method, proba, seconds in predictions(
            fit, test, memory, with_groups=model == "logistic"
        ):
            mean, worst = (
                worst_group_loss(test.y, proba, sensitive_features=each)
                for each in (np.zeros(len(proba)), test.groups)
            )
            yield table, model, method, mean, worst, seconds


def report(rows: list[tuple]) -> None:
    columns = ["table", "model", "method", "mean", "worst", "seconds"]
    runs = pd.DataFrame(rows, columns=columns).groupby(columns[:3]).mean()
    ours, stack = (runs.xs(each, level=2) for each in ("multicalibration", "stack"))
    losses = ["mean", "worst"]
    ratios = (ours / stack)[losses]
    print("Multicalibration / stack", ratios.unstack().round(3).to_string(), sep="\n")
    print(ratios.agg(["mean", "max"]).round(3), (ratios < 1).sum(), sep="\n")
    if "MCGrad" in runs.index.unique("method"):
        peer = runs.xs("MCGrad", level=2)
        ratios = (ours / peer).dropna()
        print("\nMulticalibration / MCGrad", ratios.round(3), sep="\n")
        kind = ratios.index.get_level_values("model").map(KINDS)
        summary = ratios[losses].groupby(kind).mean()
        summary.loc["all"] = ratios[losses].mean()
        seconds = pd.DataFrame({"ours": ours.seconds, "peer": peer.seconds})
        totals = seconds.loc[ratios.index].groupby(kind).sum()
        totals.loc["all"] = totals.sum()
        print(summary.assign(total_time=totals.ours / totals.peer).round(3))
    logistic = runs.xs("logistic", level="model")
    for loss in losses:
        table = logistic[loss].unstack().drop(columns="MCGrad", errors="ignore")
        table = table.div(table.pop("stack"), axis=0)
        table.loc["mean"] = table.mean()
        print(
            f"\nLogistic models, {loss} / stack", table.round(3).to_string(), sep="\n"
        )
    print("\nSeconds to fit them", logistic.seconds.groupby("method").sum(min_count=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    memory = Memory(arguments.cache, verbose=0)
    rows = [
        row
        for seed in range(arguments.splits)
        for row in measure(arguments.folder, seed, memory)
    ]
    if not rows:
        parser.error(f"{arguments.folder} holds none of {', '.join(TABLES)}.")
    report(rows)


if __name__ == "__main__":
    main()
