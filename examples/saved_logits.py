"""Recalibrate a network from its saved logits, without the network.

Usage: python examples/saved_logits.py [OUTPUTS.npz]

The file holds ``logits`` and ``y`` for rows that the network did not train on. Without
one, a small network is trained on scikit-learn's digits to supply them.
"""

import sys

import numpy as np
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from skcal import StackedCalibration, TemperatureScaling, UtilityPatching
from skcal.metrics import audit_utility, utility_error_distribution
from skcal.utilities import RandomRank


def digits_logits() -> dict[str, np.ndarray]:
    X, y = load_digits(return_X_y=True)
    network = MLPClassifier(64, solver="lbfgs", random_state=0).fit(X[:400], y[:400])
    hidden = np.maximum(X[400:] @ network.coefs_[0] + network.intercepts_[0], 0)
    return {"logits": hidden @ network.coefs_[1] + network.intercepts_[1], "y": y[400:]}


saved = np.load(sys.argv[1]) if len(sys.argv) > 1 else digits_logits()
logits, new_logits, y, new_y = train_test_split(
    saved["logits"], saved["y"], test_size=0.5, random_state=0
)
predictions = {"uncalibrated": softmax(new_logits.astype(float), axis=1)}
for kind in (TemperatureScaling, UtilityPatching, StackedCalibration):
    fitted = kind(input_type="logits").fit(logits, y)
    predictions[kind.__name__] = fitted.transform(new_logits)

for name, proba in predictions.items():
    loss = log_loss(new_y, proba, labels=fitted.classes_)
    print(f"\n{name}: log loss {loss:.3f}")
    print(" ", audit_utility(new_y, proba))
    print(" ", utility_error_distribution(new_y, proba, utility=RandomRank()))
