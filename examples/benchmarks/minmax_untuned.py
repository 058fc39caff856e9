"""The CV estimator on splits and a table it was not tuned on, and held-out regret.

    python examples/benchmarks/minmax_untuned.py DATA_FOLDER [--splits 2]

The settings are those of ``minmax_quality.py`` without the group in ``X``.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from minmax_quality import TABLES, Setting, settings, split
from sklearn.base import clone

from skcal import MultiDistributionCalibrator, MultiDistributionCalibratorCV
from skcal.metrics import worst_group_loss

# The default caution was chosen on lower seeds.
FIRST_SEED = 100
MAX_FIT_ROWS, MAX_TEST_ROWS = 5000, 30_000


def measure(setting: Setting, seed: int) -> Iterator[tuple]:
    name, estimator, X, y, groups, _ = setting
    train, test = split(setting, seed, MAX_TEST_ROWS)
    methods = {
        "pooled": clone(estimator),
        "min-max": MultiDistributionCalibrator(estimator),
        "CV": MultiDistributionCalibratorCV(estimator),
        "held-out regret": MultiDistributionCalibrator(
            estimator, objective="regret", baseline="held_out"
        ),
    }
    for method, model in methods.items():
        given = {} if method == "pooled" else {"sensitive_features": groups[train]}
        proba = model.fit(X[train], y[train], **given).predict_proba(X[test])
        worst, mean = (
            worst_group_loss(y[test], proba, sensitive_features=each)
            for each in (groups[test], np.zeros(len(test)))
        )
        yield *name[:2], seed, method, worst, mean


def report(rows: list[tuple]) -> None:
    runs = pd.DataFrame(
        rows, columns=["table", "fit", "split", "method", "worst", "mean"]
    )
    for loss in ("worst", "mean"):
        each = runs.pivot_table(loss, ["table", "fit", "split"], "method")
        means = each.groupby(["table", "fit"]).mean()
        change, single = (
            100 * t.div(t.pop("pooled"), axis=0) - 100 for t in (means, each)
        )
        print(f"\nHeld-out {loss} log loss: change from the pooled fit, in percent")
        print(change.round(2).to_string())
        print("Largest on a single split:", single.max().round(2).to_dict())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=2)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", r"Q\* rests on")
    rows = [
        row
        for setting in settings(arguments.folder, MAX_FIT_ROWS)
        if setting.name[2] == "no"
        for seed in range(FIRST_SEED, FIRST_SEED + arguments.splits)
        for row in measure(setting, seed)
    ]
    if not rows:
        parser.error(f"{arguments.folder} holds none of {', '.join(TABLES)}.")
    report(rows)


if __name__ == "__main__":
    main()
