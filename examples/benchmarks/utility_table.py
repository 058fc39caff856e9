"""Brier score, binned errors and combined UC of five maps on saved network outputs.

The layout is that of the ImageNet table of Hegazy, Jordan and Dieuleveut, "Scalable
Utility-Aware Multiclass Calibration". The logits are not the authors'.

Usage: python examples/benchmarks/utility_table.py OUTPUTS.npz [OUTPUTS.npz ...]
"""

import sys
from functools import partial
from pathlib import Path

import pandas as pd
from quality import MAPS, fit_skcal
from runs import measure
from tasks import load_outputs

from skcal.metrics import audit_utility, binned_calibration_error

SHOWN = ["Dirichlet", "isotonic", "temperature", "vector", "patching"]


def main(paths: list[str]) -> None:
    for task in map(load_outputs, map(Path, paths)):
        train, test = task.split(seed=0)
        y, labels = task.y[test], range(task.proba.shape[1])
        binned = partial(
            binned_calibration_error, y, labels=labels, strategy="quantile"
        )
        rows = {}
        for name in ["uncalibrated", *SHOWN]:
            proba = task.proba[test]
            if name in SHOWN:
                calibrator = MAPS[f"skcal {name}"]
                proba = fit_skcal(calibrator, task.proba[train], task.y[train])(proba)
            scores = measure(proba, y)
            rows[name] = {
                "Brier x 100": 1e2 * scores["brier"],
                "class-wise x 10,000": 1e4 * binned(proba, kind="class_wise"),
                "top-class x 1,000": 1e3 * binned(proba),
                "UC x 1,000": 1e3 * scores["uc"],
            }
        floor = audit_utility(y, proba, labels=labels, n_resamples=40).noise_floor
        print(f"\n{task.name} (noise floor of UC x 1,000: {1e3 * floor:.1f})")
        print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
