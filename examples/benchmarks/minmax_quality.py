"""Held-out worst-group and mean log loss of pooled, min-max and per-group fits.

    python examples/benchmarks/minmax_quality.py DATA_FOLDER [--splits 8] [--csv FILE]

The folder holds ``.npz`` tables with ``X``, ``y``, ``feature_names``, ``groups`` and
``group_names``, also in subfolders. Tables that are missing are skipped.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcal import (
    GroupwiseCalibration,
    MultiDistributionCalibrator,
    MultiDistributionCalibratorCV,
    RecalibratedClassifier,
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
# No default was tuned on these, which minmax_untuned.py runs instead.
UNTUNED_TABLES = ["gusto"]
MAX_MODEL_ROWS = 5000
METHODS = ["pooled", "min-max", "CV", "regret", "per-group"]


class Setting(NamedTuple):
    name: tuple[str, str, str]
    estimator: Any
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    train_size: int


def grouped_tables(folder: Path) -> Iterator[tuple[str, Any, pd.DataFrame, np.ndarray]]:
    """Yield each table's name, arrays, group columns and numbered groups."""
    for table, (columns, _) in TABLES.items():
        if path := next(folder.rglob(f"{table}.npz"), None):
            data = np.load(path)
            members = pd.DataFrame(data["groups"], columns=data["group_names"])[columns]
            yield table, data, members, members.groupby(columns).ngroup().to_numpy()


def settings(folder: Path, max_map_rows: float = np.inf) -> Iterator[Setting]:
    for table, data, members, groups in grouped_tables(folder):
        y = data["y"]
        hidden = [name.startswith(TABLES[table][1]) for name in data["feature_names"]]
        blind = data["X"][:, ~np.array(hidden)].astype(np.float64)
        seeing = np.column_stack([blind, pd.get_dummies(members)])
        for in_X, X in (("no", blind), ("yes", seeing)):
            size = min(len(y) // 3, max_map_rows)
            base, rest = train_test_split(
                np.arange(len(y)), train_size=size, stratify=y, random_state=0
            )
            forest = RandomForestClassifier(min_samples_leaf=5, random_state=0)
            scores = forest.fit(X[base], y[base]).predict_proba(X[rest])
            name, size = (table, "map", in_X), min(len(rest) // 2, max_map_rows)
            yield Setting(name, VectorScaling(), scores, y[rest], groups[rest], size)
            model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            size = min(len(y) // 2, MAX_MODEL_ROWS)
            yield Setting((table, "model", in_X), model, X, y, groups, size)


def split(
    setting: Setting, seed: int, max_test_rows: float = np.inf
) -> list[np.ndarray]:
    return train_test_split(
        np.arange(len(setting.y)),
        train_size=setting.train_size,
        test_size=min(len(setting.y) - setting.train_size, max_test_rows),
        stratify=setting.groups,
        random_state=seed,
    )


def predictions(
    setting: Setting, train: np.ndarray, test: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the held-out probabilities of each of METHODS."""
    _, estimator, X, y, groups, _ = setting
    yield clone(estimator).fit(X[train], y[train]).predict_proba(X[test])
    for fair in (
        MultiDistributionCalibrator(estimator),
        MultiDistributionCalibratorCV(estimator),
        MultiDistributionCalibrator(estimator, objective="regret"),
    ):
        fair.fit(X[train], y[train], sensitive_features=groups[train])
        yield fair.predict_proba(X[test])
    by_group = GroupwiseCalibration(VectorScaling())
    if not isinstance(estimator, VectorScaling):
        by_group = RecalibratedClassifier(estimator, by_group)
    by_group.fit(X[train], y[train], sensitive_features=groups[train])
    yield by_group.predict_proba(X[test], sensitive_features=groups[test])


def measure(folder: Path, n_splits: int) -> pd.DataFrame:
    rows = []
    for setting in settings(folder):
        if setting.name[0] in UNTUNED_TABLES:
            continue
        for seed in range(n_splits):
            train, test = split(setting, seed)
            y, groups = setting.y[test], setting.groups[test]
            for method, proba in zip(
                METHODS, predictions(setting, train, test), strict=True
            ):
                worst = worst_group_loss(y, proba, sensitive_features=groups)
                mean = worst_group_loss(y, proba, sensitive_features=np.zeros(len(y)))
                rows.append((*setting.name, seed, method, worst, mean))
        print("done:", *setting.name, flush=True)
    columns = ["table", "fit", "group in X", "split", "method", "worst", "mean"]
    return pd.DataFrame(rows, columns=columns)


def summarise(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return the pooled loss, and each other method's change from it in percent."""
    index = ["table", "fit", "group in X"]
    losses = runs.pivot_table(column, index, "method")[METHODS]
    change = 100 * (losses.div(losses["pooled"], axis=0) - 1)
    return change.assign(pooled=losses["pooled"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=8)
    parser.add_argument("--csv", type=Path, help="where to save every run")
    arguments = parser.parse_args()
    # Plain min-max and regret are meant to overfit here.
    warnings.filterwarnings("ignore", r"Q\* rests on|Group .* baseline='fit'")
    runs = measure(arguments.folder, arguments.splits)
    if runs.empty:
        parser.error(f"{arguments.folder} holds none of {', '.join(TABLES)}.")
    if arguments.csv:
        runs.to_csv(arguments.csv, index=False)
    formats = dict.fromkeys(METHODS, "{:+.2f}%".format) | {"pooled": "{:.4f}".format}
    for column in ("worst", "mean"):
        print(f"\nHeld-out {column} log loss, and its change from the pooled fit")
        print(summarise(runs, column).to_string(formatters=formats))
    worst = summarise(runs, "worst")
    print(f"\nCV's worst change for the worst group: {worst['CV'].max():+.2f}%")
    gaining = worst[worst["min-max"] < -1]
    print("Share of min-max's gain that CV keeps, where that gain exceeds 1%:")
    print((gaining["CV"] / gaining["min-max"]).round(2).to_string())


if __name__ == "__main__":
    main()
