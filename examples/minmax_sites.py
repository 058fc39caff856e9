"""Recalibrate one model for three sites at once, then see what each site gets.

The digits that scikit-learn ships are scanned at three made-up sites: a large one with
a good scanner, and two smaller ones whose scanners add noise.
"""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from skcal import (
    GroupwiseCalibration,
    MultiDistributionCalibratorCV,
    RecalibratedClassifier,
    TemperatureScaling,
)
from skcal.metrics import decision_guarantee, group_report, worst_group_loss

rng = np.random.default_rng(0)
X, y = load_digits(return_X_y=True)
which = rng.choice(3, size=len(y), p=[0.6, 0.25, 0.15])
site = np.array(["central", "north", "rural"])[which]
X = (X + np.array([0, 3, 8])[which, None] * rng.normal(size=X.shape)) / 16
train, calibration, test = np.array_split(rng.permutation(len(y)), 3)

model = FrozenEstimator(LogisticRegression(max_iter=1000).fit(X[train], y[train]))
calibrators = {
    "pooled": TemperatureScaling(),
    "min-max": MultiDistributionCalibratorCV(TemperatureScaling()),
    "per site": GroupwiseCalibration(TemperatureScaling(), shrinkage=10),
}
fitted, proba, losses = {}, {}, {}
for name, calibrator in calibrators.items():
    fitted[name] = RecalibratedClassifier(model, calibrator).fit(
        X[calibration], y[calibration], sensitive_features=site[calibration]
    )
    # Only the per-site map uses the site at prediction.
    proba[name] = fitted[name].predict_proba(X[test], sensitive_features=site[test])
    losses[name] = {
        "worst site": worst_group_loss(
            y[test], proba[name], sensitive_features=site[test]
        ),
        "mean": log_loss(y[test], proba[name]),
    }
print("Held-out log loss")
print(pd.DataFrame(losses).T.round(3))

print(f"\nThe min-max model chose {fitted['min-max'].calibrator_.ambiguity_}.")
print("It protects the worst site, and the others pay in calibration:")
report = group_report(
    y[test], proba["min-max"], sensitive_features=site[test], model=fitted["min-max"]
)
shown = ["size", "weight", "loss", "calibration", "utility_error", "noise_floor"]
print(report[[*shown, "p_value"]].round(3).to_string())

# Read a digit, at a cost of 1 if it is wrong, or send it to a person for 0.2.
costs = np.column_stack([1 - np.eye(10), np.full(10, 0.2)])
print()
print(
    decision_guarantee(
        y[test], proba["min-max"], sensitive_features=site[test], costs=costs
    )
)
