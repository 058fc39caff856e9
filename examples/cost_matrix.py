"""Select a recalibrator for a three-action cost matrix, and write the report.

Usage: python examples/cost_matrix.py [REPORT.html]
"""

import sys

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB

import skcal
from skcal.metrics import audit_utility
from skcal.model_selection import compare_calibrators
from skcal.utilities import Decision

cancer = load_breast_cancer()
X, X_new, y, y_new = train_test_split(
    cancer.data, cancer.target_names[cancer.target], random_state=0
)
costs = pd.DataFrame(
    {"discharge": [0, 50_000], "rescan": [400, 9_000], "biopsy": [2_500, 2_500]},
    index=["benign", "malignant"],
)
maps = {
    "temperature": skcal.TemperatureScaling(),
    "patching": skcal.UtilityPatching(utility=Decision(costs)),
    "stacked": skcal.StackedCalibration(),
}
comparison = compare_calibrators(
    GaussianNB(), X, y, calibrators=maps, utility=Decision(costs)
)
print(comparison)
comparison.to_html(sys.argv[1] if len(sys.argv) > 1 else "calibration_report.html")

model = GaussianNB()
if comparison.recommended in maps:
    model = skcal.RecalibratedClassifier(model, maps[comparison.recommended])
proba = model.fit(X, y).predict_proba(X_new)
print("\nOn new rows:", audit_utility(y_new, proba, utility=Decision(costs)))
print(pd.Series(skcal.best_action(proba, costs)).value_counts().to_string())
