"""skcal's three jobs on data that scikit-learn ships, measured on held-out rows."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcal import (
    DirichletCalibration,
    MultiDistributionCalibrator,
    RecalibratedClassifier,
    TemperatureScaling,
    UtilityPatching,
)
from skcal.ambiguity import ChiSquareBall
from skcal.metrics import audit_utility, expected_cost, utility_calibration_error
from skcal.model_selection import best_calibrated, utility_calibration_scorer
from skcal.utilities import Decision


def halves(*arrays: np.ndarray) -> list[np.ndarray]:
    return train_test_split(*arrays, test_size=0.5, random_state=0)


def wrap_a_classifier() -> None:
    print("1. Wrap a classifier: naive Bayes on handwritten digits\n")
    X, X_test, y, y_test = halves(*load_digits(return_X_y=True))
    model = RecalibratedClassifier(make_pipeline(StandardScaler(), GaussianNB())).fit(
        X, y
    )
    table = {}
    for name, each in [("before", model.estimator_), ("after", model)]:
        proba = each.predict_proba(X_test)
        table[name] = {
            "accuracy": each.score(X_test, y_test),
            "log loss": log_loss(y_test, proba),
            "utility calibration error": utility_calibration_error(y_test, proba),
        }
    print(pd.DataFrame(table).T.round(3))


def select_by_utility() -> None:
    print("\n2. Select a recalibrator for a cost matrix: breast cancer\n")
    X, X_test, y, y_test = halves(*load_breast_cancer(return_X_y=True))
    # Rows are malignant and benign; columns are discharge and biopsy.
    costs = [[20, 1], [0, 1]]
    decision = Decision(costs)
    maps = [
        TemperatureScaling(),
        DirichletCalibration(),
        UtilityPatching(utility=decision),
    ]
    search = GridSearchCV(
        RecalibratedClassifier(GaussianNB()),
        {"calibrator": maps},
        scoring={"uc": utility_calibration_scorer(decision), "loss": "neg_log_loss"},
        refit=best_calibrated("uc", loss="loss"),
    ).fit(X, y)
    print("Chosen:", type(search.best_params_["calibrator"]).__name__)
    table, audits = {}, {}
    for name, each in [
        ("before", search.best_estimator_.estimator_),
        ("after", search),
    ]:
        proba = each.predict_proba(X_test)
        audits[name] = audit_utility(y_test, proba, utility=decision)
        table[name] = {
            "predicted cost": (proba @ costs).min(axis=1).mean(),
            "realised cost": expected_cost(y_test, proba, costs=costs),
            "utility calibration error": audits[name].error,
        }
    print(pd.DataFrame(table).T.round(3))
    for name, audit in audits.items():
        print(f"{name}: {audit}")


def fit_a_minmax_model() -> None:
    print("\n3. Fit a min-max model: diabetes progression, by age\n")
    X, progression = load_diabetes(return_X_y=True, scaled=False)
    age = np.where(X[:, 0] < 50, "under 50", "50 and over")
    X, X_test, y, y_test, age, age_test = halves(X, progression > 140, age)
    pooled = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
    fair = MultiDistributionCalibrator(pooled, ambiguity=ChiSquareBall(0.25))
    fair.fit(X, y, sensitive_features=age)
    table = {"share": fair.group_shares_, "Q*": fair.group_weights_}
    for name, each in [("before", pooled.fit(X, y)), ("after", fair)]:
        proba = each.predict_proba(X_test)
        table[f"log loss {name}"] = [
            log_loss(y_test[age_test == group], proba[age_test == group])
            for group in fair.groups_
        ]
    print(pd.DataFrame(table, index=fair.groups_).round(3))
    print(f"Duality gap on the training rows: {fair.duality_gap_:.1e}")
    print(
        "With so few rows, min-max may not help on new ones; the docs say when it does."
    )


if __name__ == "__main__":
    wrap_a_classifier()
    select_by_utility()
    fit_a_minmax_model()
