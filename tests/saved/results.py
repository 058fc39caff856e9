"""Reports and other results that users keep, as each release saved them.

Run ``python -m tests.saved.results FORMAT`` with the release of that format installed.
"""

import pickle
import sys
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd

import skcal

RNG = np.random.default_rng(0)
RISK = RNG.random(120)
Y, SITE = (RNG.random(120) < RISK**3) * 1, np.array(["north", "south"] * 60)
DAY = pd.Series(pd.date_range("2024-01-01", periods=2, tz="Europe/Paris").repeat(60))
BY_SITE = {"sensitive_features": SITE}


def results():
    """Return a function for each result; an early release lacks some."""
    metrics, selection = skcal.metrics, skcal.model_selection
    return {
        "audit": lambda: metrics.audit_utility(Y, RISK),
        "bounds": lambda: metrics.utility_error_bounds(Y, RISK),
        "comparison": lambda: selection.compare_calibrators(
            None, RISK, Y, calibrators=[skcal.VectorScaling()], cv=2, **BY_SITE
        ),
        "contest": lambda: skcal.report.validate(
            Y,
            {"a": RISK, "b": RISK**3},
            utility=skcal.utilities.Decision(1 - np.eye(2)),
        ),
        "decomposition": lambda: metrics.loss_decomposition(Y, RISK),
        "distance": lambda: metrics.calibration_distance_bounds(
            Y, RISK, utility="class_wise"
        ),
        "distribution": lambda: metrics.utility_error_distribution(
            Y, RISK, utility=skcal.utilities.RandomLinear(5)
        ),
        "guarantee": lambda: metrics.decision_guarantee(
            Y, RISK, costs=[[0, 1], [2, 0]], n_resamples=9, **BY_SITE
        ),
        "monitor": lambda: skcal.monitoring.CalibrationMonitor().update(
            Y, RISK, sensitive_features=DAY
        ),
        "posteriors": lambda: metrics.compare_utility_errors(
            Y, RISK, other_proba=RISK**2, n_draws=20
        ),
        "refit_rule": lambda: selection.best_calibrated("uc", loss="loss"),
        "scorers": lambda: [
            selection.utility_calibration_scorer(),
            selection.worst_group_scorer(sensitive_column=0),
            selection.calibration_scorer(metrics.binned_calibration_error, n_bins=5),
            selection.calibration_scorer(metrics.expected_cost, costs=[[0, 1], [2, 0]]),
        ],
        "validation": lambda: skcal.report.validate(
            Y, RISK, features={"site": SITE}, **BY_SITE
        ),
    }


def numbers(value):
    """List every number that a result holds in a public attribute."""
    if isinstance(value, pd.DataFrame):
        value = value.select_dtypes("number").to_numpy(float)
    if isinstance(value, np.ndarray):
        return value.ravel().tolist() if value.dtype.kind in "iuf" else []
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [number for each in value for number in numbers(each)]
    if isinstance(value, Real):
        return [value]
    names = sorted(getattr(value, "__dict__", ()))
    # An older monitor gets this parameter when it is opened.
    if hasattr(value, "alarm_") and "tolerance" in names:
        names.remove("tolerance")
    return (
        numbers([getattr(value, name) for name in names if name[0] != "_"])
        if names
        else []
    )


def main(folder):
    # Otherwise the files would need pyarrow to open.
    pd.options.mode.string_storage = "python"
    folder.mkdir(exist_ok=True)
    for name, make in results().items():
        if not (path := folder / f"{name}.pkl").exists():
            try:
                result = make()
            except AttributeError as error:
                print(f"No {name}: {error}")
                continue
            path.write_bytes(pickle.dumps(result))
            np.save(path.with_suffix(".npy"), np.array(numbers(result), float))


if __name__ == "__main__":
    main(Path(__file__).parent / f"format_{sys.argv[1]}" / "results")
