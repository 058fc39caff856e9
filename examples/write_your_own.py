"""A map, a utility and an ambiguity set of your own."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB

from skcal import BaseCalibrator, MultiDistributionCalibrator, RecalibratedClassifier
from skcal.ambiguity import AmbiguitySet
from skcal.metrics import audit_utility
from skcal.utilities import Custom


class ConfusionMixing(BaseCalibrator):
    """Replace each class by the labels that were seen when it was predicted."""

    def _fit_map(
        self, proba: np.ndarray, y: np.ndarray, sample_weight: np.ndarray
    ) -> None:
        counts = (proba.T * sample_weight) @ np.eye(proba.shape[1])[y] + 0.1
        self.confusion_ = counts / counts.sum(axis=1, keepdims=True)

    def _apply_map(self, proba: np.ndarray) -> np.ndarray:
        return proba @ self.confusion_


def in_prediction_set(proba: np.ndarray) -> np.ndarray:
    """Pay 1 if the true class is among those with at least 10%."""
    return proba >= 0.1


class KeepAtLeast(AmbiguitySet):
    """Mixtures in which every group keeps a fraction of its observed share."""

    def __init__(self, fraction: float = 0.5) -> None:
        self.fraction = fraction

    def constraints(self, weights: object, shares: np.ndarray) -> list:
        return [weights >= self.fraction * shares]


X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = RecalibratedClassifier(GaussianNB(), ConfusionMixing()).fit(X, y)
for name, each in [("before", model.estimator_), ("after", model)]:
    audit = audit_utility(
        y_new, each.predict_proba(X_new), utility=Custom(in_prediction_set)
    )
    print(f"{name}: {audit}")

fair = MultiDistributionCalibrator(
    ConfusionMixing(), ambiguity=KeepAtLeast(0.8), tol=1e-3
)
ink = np.where(X.sum(axis=1) > 310, "heavy", "light")
model.set_params(calibrator=fair).fit(X, y, sensitive_features=ink)
print(
    "Q*:",
    dict(
        zip(
            ["heavy", "light"],
            model.calibrator_.group_weights_.round(3).tolist(),
            strict=True,
        )
    ),
)
