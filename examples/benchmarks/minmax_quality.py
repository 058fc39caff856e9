"""Held-out worst-group and mean log loss of min-max fits, against the pooled fit.

    python examples/benchmarks/minmax_quality.py DATA_FOLDER [--splits 4] [--csv FILE]

The folder holds ``.npz`` tables with ``X``, ``y``, ``feature_names``, ``groups`` and
``group_names``, also in subfolders. Tables that are missing are skipped.
"""

import argparse
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcal import (
    MultiDistributionCalibrator,
    MultiDistributionCalibratorCV,
    VectorScaling,
)
from skcal.metrics import worst_group_loss

# The group columns of each table, and how the features that reveal them begin.
TABLES = {
    "adult": (["sex", "race"], ("sex=", "race=")),
    "credit_default": (["sex", "education"], ("SEX=", "EDUCATION=")),
    "diabetes130": (["race"], ("race=",)),
    "fars_injury": (["state"], ()),
    "gusto": (["region"], ()),
    "heart_4sites": (["site"], ()),
    "vowel": (["speaker"], ()),
}
FEW_ROWS, FOREST_ROWS = 3000, 5000
# The defaults were chosen on lower seeds.
FIRST_SEED = 2000
# A table of under 2,000 rows is noisier and quicker, and gets so many times the splits.
SMALL_TABLE_REPEATS = 5
# The exact program's gain is real if it is above this many percent.
REAL_GAIN = 2
KEY = ["rows", "table", "fit"]


class Setting(NamedTuple):
    """``rows`` is "3,000", "all", or "3,000, group in X"."""

    rows: str
    table: str
    fit: str
    estimator: Any
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray


class Probability(LogisticRegression):
    """fairlearn bounds a loss of ``predict``, so that must be the probability."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_proba(X)[:, 1]


def grouped_tables(folder: Path) -> Iterator[tuple[str, Any, pd.DataFrame, np.ndarray]]:
    """Yield each table's name, arrays, group columns and numbered groups."""
    for table, (columns, _) in TABLES.items():
        if path := next(folder.rglob(f"{table}.npz"), None):
            data = np.load(path)
            members = pd.DataFrame(data["groups"], columns=data["group_names"])[columns]
            yield table, data, members, members.groupby(columns).ngroup().to_numpy()


def settings(folder: Path) -> Iterator[Setting]:
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    forest = RandomForestClassifier(min_samples_leaf=5, random_state=0)
    for table, data, members, groups in grouped_tables(folder):
        y = data["y"]
        hidden = [name.startswith(TABLES[table][1]) for name in data["feature_names"]]
        blind = data["X"][:, ~np.array(hidden)].astype(np.float64)
        seeing = np.column_stack([blind, pd.get_dummies(members)])
        base, rest = train_test_split(
            np.arange(len(y)),
            train_size=min(len(y) // 3, FOREST_ROWS),
            stratify=y,
            random_state=1,
        )
        sizes = ["3,000", "all"] if len(y) > 2 * FEW_ROWS else ["3,000"]
        for X, names in (blind, sizes), (seeing, ["3,000, group in X"]):
            scores = forest.fit(X[base], y[base]).predict_proba(X[rest])
            for rows in names:
                scored = scores, y[rest], groups[rest]
                yield Setting(rows, table, "map", VectorScaling(), *scored)
                yield Setting(rows, table, "model", model, X, y, groups)


def bounded_group_loss(
    exact: Any, X: np.ndarray, y: np.ndarray, groups: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Run fairlearn, with the bound that the exact program shows to be within reach."""
    from fairlearn import reductions

    brier = worst_group_loss(
        y, exact.predict_proba(X), sensitive_features=groups, loss="brier"
    )
    bound = reductions.BoundedGroupLoss(
        reductions.SquareLoss(0, 1), upper_bound=brier / 2
    )
    scaler = StandardScaler().fit(X)
    peer = reductions.ExponentiatedGradient(Probability(max_iter=1000), bound)
    peer.fit(scaler.transform(X), y, sensitive_features=groups)
    new = scaler.transform(new)
    positive = sum(
        w * peer.predictors_[k].predict(new) for k, w in peer.weights_.items()
    )
    return np.column_stack([1 - positive, positive]).clip(0, 1)


def measure(setting: Setting, seed: int) -> list[tuple]:
    """Fit each method to at most half of the rows, and test it on all the others."""
    # The exact program is meant to overfit here.
    warnings.filterwarnings("ignore", r"Q\* rests on")
    rows, _, fit, estimator, X, y, groups = setting
    size = len(y) // 2 if rows == "all" else min(len(y) // 2, FEW_ROWS)
    X, new, y, y_new, groups, new_groups = train_test_split(
        X, y, groups, train_size=size, stratify=groups, random_state=seed
    )
    methods = {
        "pooled": clone(estimator),
        "default": MultiDistributionCalibrator(estimator),
        "exact": MultiDistributionCalibrator(estimator, shrinkage=0),
    }
    if rows == "3,000":
        methods["CV"] = MultiDistributionCalibratorCV(estimator)
        methods["regret"] = MultiDistributionCalibrator(estimator, objective="regret")
        if fit == "model" and y.max() == 1 and find_spec("fairlearn"):
            methods["fairlearn"] = None
    records = []
    for name, method in methods.items():
        start = process_time()
        if method is None:
            proba = bounded_group_loss(methods["exact"], X, y, groups, new)
        else:
            given = {} if name == "pooled" else {"sensitive_features": groups}
            proba = method.fit(X, y, **given).predict_proba(new)
        seconds = process_time() - start
        worst, mean = (
            worst_group_loss(y_new, proba, sensitive_features=each)
            for each in (new_groups, np.zeros(len(y_new)))
        )
        records.append((*setting[:3], seed, name, worst, mean, seconds))
    return records


def report(runs: pd.DataFrame) -> None:
    changes = {}
    for loss in "worst", "mean":
        means = runs.pivot_table(loss, KEY, "method", sort=False)
        changes[loss] = 100 * means.div(means.pop("pooled"), axis=0) - 100
        print(f"\nHeld-out {loss} log loss: change from the pooled fit, in percent")
        print(changes[loss].round(2).to_string())
        print(changes[loss].groupby("rows").agg(["mean", "max"]).round(2).to_string())
        print(changes[loss].agg(["mean", "max"]).round(2))
    real = changes["worst"][changes["worst"]["exact"] < -REAL_GAIN]
    print("\nShare kept of the exact program's real gains")
    print(real.div(real["exact"], axis=0).round(2).to_string())
    seconds = runs.pivot_table("seconds", KEY, "method")
    ratios = seconds.div(seconds["exact"], axis=0).agg(["median", "max"])
    print("\nTime over the exact program's", ratios.round(2), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=4, help="half of it for all rows")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--csv", type=Path, help="where to save every run")
    arguments = parser.parse_args()

    def seeds(setting: Setting) -> range:
        n_splits = arguments.splits * (
            SMALL_TABLE_REPEATS if len(setting.y) < 2000 else 1
        )
        n_splits = -(-n_splits // 2) if setting.rows == "all" else n_splits
        return range(FIRST_SEED, FIRST_SEED + n_splits)

    done = Parallel(arguments.jobs)(
        delayed(measure)(setting, seed)
        for setting in settings(arguments.folder)
        for seed in seeds(setting)
    )
    if not done:
        parser.error(f"{arguments.folder} holds none of {', '.join(TABLES)}.")
    columns = [*KEY, "split", "method", "worst", "mean", "seconds"]
    runs = pd.DataFrame([row for rows in done for row in rows], columns=columns)
    if arguments.csv:
        runs.to_csv(arguments.csv, index=False)
    report(runs)


if __name__ == "__main__":
    main()
