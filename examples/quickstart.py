"""skcal's three jobs on data that scikit-learn ships, measured on held-out rows."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcal import (
    DecisionClassifier,
    DirichletCalibration,
    MultiDistributionCalibrator,
    RecalibratedClassifier,
    TemperatureScaling,
    UtilityPatching,
)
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
    # The rows are malignant and benign.
    costs = pd.DataFrame({"discharge": [20, 0], "biopsy": [1, 1]})
    decision = Decision(costs)
    maps = [
        TemperatureScaling(),
        DirichletCalibration(),
        UtilityPatching(utility=decision),
    ]
    search = GridSearchCV(
        DecisionClassifier(GaussianNB(), costs=costs),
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
            "predicted cost": (proba @ costs.to_numpy()).min(axis=1).mean(),
            "realised cost": expected_cost(y_test, proba, costs=costs),
            "utility calibration error": audits[name].error,
        }
    print(pd.DataFrame(table).T.round(3))
    for name, audit in audits.items():
        print(f"{name}: {audit}")
    print("Decisions:", pd.Series(search.predict(X_test)).value_counts().to_dict())


def fit_a_minmax_model() -> None:
    print("\n3. Fit a min-max model: odd or even, for whichever digit was written\n")
    X, digit = load_digits(return_X_y=True)
    X, X_test, digit, digit_test = halves(X / 50, digit)
    pooled = LogisticRegression().fit(X, digit % 2)
    fair = MultiDistributionCalibrator(pooled)
    fair.fit(X, digit % 2, sensitive_features=digit)
    losses = pd.DataFrame(
        {
            name: -np.log(
                each.predict_proba(X_test)[range(len(X_test)), digit_test % 2]
            )
            for name, each in [("log loss before", pooled), ("log loss after", fair)]
        }
    )
    by_digit = losses.groupby(digit_test).mean().rename_axis("digit")
    print(by_digit.assign(**{"Q*": fair.summary_["weight"]}).round(3))
    print("Worst digit: {:.3f} before, {:.3f} after".format(*by_digit.max()))
    print("All rows: {:.3f} before, {:.3f} after".format(*losses.mean()))
    print("The easy digits pay for that gain. Prediction does not need the group.")


if __name__ == "__main__":
    wrap_a_classifier()
    select_by_utility()
    fit_a_minmax_model()
