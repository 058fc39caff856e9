"""Everything that files saved by earlier releases need, and nothing else does."""

import sys
from copy import deepcopy
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

# Private modules that saved files name, and where their contents are now.
MOVED_MODULES = {
    "calibrators._matrix": "calibrators",
    "metrics._audit": "metrics._audits._audit",
    "metrics._binned": "metrics",
    "metrics._costs": "metrics",
    "metrics._curves": "metrics._validation._curves",
    "metrics._decision_guarantee": "metrics",
    "metrics._decomposition": "metrics",
    "metrics._distribution": "metrics",
    "metrics._group_report": "metrics",
    "metrics._groups": "metrics",
    "metrics._posterior": "metrics",
    "metrics._utility_error": "metrics",
    "metrics._witness": "metrics",
}
RENAMED_CLASSES = {
    "model_selection._refit": ("_BestCalibrated", "BestCalibrated"),
    "model_selection._scorers": ("_Scorer", "CalibrationScorer"),
}
# What a fitted estimator of an older format lacks, with the values that describe it.
ADDED_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "CalibrationMonitor": {"_times": {}, "_left_out": {}, "_memory": ()},
    "HistogramBinning": {"temperature_": 1.0, "offset_": None},
    "IsotonicCalibration": {"temperature_": 1.0, "offset_": None, "_own_rows": 1.0},
    "LinearMap": {"offset_": None, "floor_": -np.inf},
    "MinMaxEstimator": {
        "baseline": "fit",
        "shrinkage": 0,
        "_group_levels": [],
        "_group_rows": np.nan,
        "_pooled_losses": np.nan,
    },
    "SplineScaling": {"offset_": None, "floor_": -np.inf},
    "TemperatureScaling": {"floor_": -np.inf},
}


def restore_old_names() -> None:
    """Let pickle and skops find each class under the name that it was saved with."""
    for old, new in MOVED_MODULES.items():
        sys.modules[f"skcal.{old}"] = import_module(f"skcal.{new}")
    for path, (old, new) in RENAMED_CLASSES.items():
        module = import_module(f"skcal.{path}")
        setattr(module, old, getattr(module, new))


def migrated(kind: type, state: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the state that an object of this class would have been saved with now."""
    for each in kind.__mro__ if "classes_" in state else ():
        if each.__module__.startswith("skcal."):
            state = deepcopy(ADDED_ATTRIBUTES.get(each.__name__, {})) | state
    # Format 1 kept its pandas parameters apart.
    for name, (form, table) in state.pop("_tables", {}).items():
        frame = pd.DataFrame.from_dict(table, orient="tight")
        values = frame if form == "DataFrame" else frame.iloc[:, 0]
        state[name] = pd.Index(values) if form == "Index" else values
    if (
        version < 4
        and state.get("loss") == "brier"
        and len(state.get("classes_", ())) == 2
    ):
        state |= _halved(state)
    return state


def _halved(state: dict[str, Any]) -> dict[str, Any]:
    """Return a min-max fit's Brier scores, which were summed over both classes."""
    names = (
        "group_losses_",
        "group_baselines_",
        "_pooled_losses",
        "worst_case_loss_",
        "duality_gap_",
    )
    halved = {name: state[name] / 2 for name in names if name in state}
    if results := state.get("cv_results_"):
        halved["cv_results_"] = {
            k: v if k == "ambiguity" else v / 2 for k, v in results.items()
        }
    return halved
