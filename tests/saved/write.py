"""Write the saved estimators that the tests pin.

Run ``python -m tests.saved.write`` after adding an estimator or a format version. It
never overwrites a saved estimator: those must load in every later release.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import skops.io

import skcal
from skcal import ambiguity, utilities
from skcal._estimator import FORMAT_VERSION, taken_by
from skcal._models import uses_features
from skcal.monitoring import CalibrationMonitor
from tests.public import CLASSES, build, sites
from tests.simulate import predictions

FOLDER = Path(__file__).parent


def estimators():
    """Return every estimator by default, and the settings that save other state."""
    # Wrappers hold maps, since another library's pickles follow that library's rules.
    every = {name: build(name) for name in CLASSES}
    family = utilities.Union(
        [
            "combined",
            utilities.DCG(),
            utilities.Linear(pd.Series([1, 0, -1], list("cab"))),
            utilities.RandomLinear(2),
            utilities.RandomRank(2),
            utilities.RandomDecision(2),
        ]
    )
    costs = utilities.Decision(
        pd.DataFrame({"wait": [9, 5, 0], "act": [1, 2, 3]}, list("cba"))
    )
    return every | {
        "platt": skcal.TemperatureScaling(fit_intercept=True),
        "class_splines": skcal.SplineScaling(per_class=True),
        "strict_isotonic": skcal.IsotonicCalibration(per_class=False, strict=True),
        "distinct_cells": skcal.HistogramBinning(strategy="distinct"),
        "patched_family": skcal.UtilityPatching(utility=family, tol=0.015),
        "euclidean_costs": skcal.UtilityPatching(
            utility=costs, init="passthrough", update="euclidean"
        ),
        "transport_minmax": skcal.MultiDistributionCalibrator(
            skcal.VectorScaling(),
            ambiguity=ambiguity.WassersteinBall(0.1, pd.DataFrame(1 - np.eye(2))),
        ),
        "blended_minmax": skcal.MultiDistributionCalibrator(
            skcal.IsotonicCalibration(), ambiguity=ambiguity.KLBall(0.01), tol=1e-2
        ),
        "monotone_stack": skcal.StackedCalibration(monotone=True, cv=2),
        "ensemble": skcal.RecalibratedClassifier(
            skcal.TemperatureScaling(), skcal.VectorScaling(), cv=2, ensemble=True
        ),
        "row_costs": skcal.UtilityPatching(
            utility=utilities.Decision(costs.costs, per_unit={"age": costs.costs}),
            tol=0.1,
        ),
        "label_shift": skcal.LabelShiftCorrection(
            source_prior=[0.2, 0.3, 0.5], classes=list("abc")
        ),
    }


def features(scores):
    """Return columns of both kinds; the labels below depend on them."""
    kind = np.where(np.arange(len(scores)) % 3, "old", "new")
    return pd.DataFrame({"age": np.arange(len(scores)) % 7, "kind": kind})


def fit(model, n_rows=400):
    y, proba = predictions(n_rows)
    given = {"sensitive_features": sites(n_rows)}
    if uses_features(model):
        given["features"] = table = features(proba)
        y = np.where((table["age"] > 3) ^ (table["kind"] == "new"), y, 0)
    labels = np.array(["a", "b", "c"])[y]
    return model.fit(proba.round(3), labels, **taken_by(model.fit, given))


def predict(model, scores):
    given = {"sensitive_features": sites(len(scores)), "features": features(scores)}
    return model.predict_proba(scores, **taken_by(model.predict_proba, given))


def others():
    """Return a function to fit, and one to use, what needs other input."""
    y, proba = predictions(400, 2)
    labels = np.random.default_rng(0).random(proba.shape) < proba
    monitor = CalibrationMonitor(labels=[0, 1])
    y5, proba5 = predictions(300, 5)
    margins, hard, table = np.log(proba[:, 1] / proba[:, 0]), proba.round(), features(y)
    masked = np.log(proba5)
    masked[np.arange(300), (y5 + 1 + np.arange(300) % 4) % 5] = -np.inf
    month = pd.Series(
        pd.date_range("2024-01-01", periods=2, tz="Europe/Paris")[sites(400)]
    )
    table["age"] = table["age"].where(table["age"] != 1)
    logits = {"input_type": "logits"}

    def on(model, X, y, **given):
        head = {name: rows[:20] for name, rows in given.items()}
        return lambda: model.fit(X, y, **given), lambda m: m.predict_proba(
            X[:20], **head
        )

    return {
        "hard_platt": on(skcal.TemperatureScaling(fit_intercept=True), hard, y),
        "offset_vector": on(skcal.VectorScaling(**logits), margins + 15, y),
        "wide_isotonic": on(skcal.IsotonicCalibration(**logits), 1000 * margins, y),
        "wide_histogram": on(skcal.HistogramBinning(**logits), 1000 * margins, y),
        "masked_stack": on(skcal.StackedCalibration(cv=2, **logits), masked, y5),
        "by_month": on(
            skcal.GroupwiseCalibration(), proba, y, sensitive_features=month
        ),
        "minmax_trees": on(
            skcal.MultiDistributionCalibrator(
                build("Multicalibration"), over="classes", tol=0.1
            ),
            proba,
            y ^ (table["age"] > 3).to_numpy(),
            features=table,
        ),
        "averaged_folds": on(
            skcal.RecalibratedClassifier(skcal.HistogramBinning(n_bins=40)), proba, y
        ),
        "overlapping_minmax": (
            lambda: skcal.MultiDistributionCalibrator(
                skcal.VectorScaling(), intersect=False
            ).fit(proba, y, sensitive_features={"month": month, "kind": table["kind"]}),
            lambda model: np.r_[
                model.transform(proba[:20])[:, 1], model.summary_.to_numpy().ravel()
            ],
        ),
        "decisions": (
            lambda: skcal.DecisionClassifier(
                None,
                skcal.VectorScaling(),
                costs=utilities.Decision(
                    pd.DataFrame({"pass": [0, 1], "check": [1, 1]}),
                    per_unit={"age": [[0, 0], [1, 0]]},
                ),
                max_error=0.8,
            ).fit(proba, y, features=features(y)),
            lambda model: np.r_[
                model.predict(proba, features=features(y)) == "pass",
                model.needs_review(proba, features=features(y)),
                model.risk_coverage_.to_numpy(float).ravel(),
            ],
        ),
        "intervals": (
            lambda: build("IntervalCalibration").fit(proba, y),
            lambda model: np.array(model.predict_interval(proba[:20])),
        ),
        "multilabel": (
            lambda: skcal.MultilabelCalibration().fit(proba**2, labels),
            lambda model: model.predict_proba(proba[:20]),
        ),
        "monitor": (
            lambda: monitor.update(y[:200], proba[:200], sensitive_features=sites(200)),
            lambda model: (
                model.update(y[200:], proba[200:], sensitive_features=sites(200))
                .history_.select_dtypes("number")
                .to_numpy(float)
            ),
        ),
    }


def main():
    folder = FOLDER / f"format_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    scores = predictions(20, seed=1)[1]
    for name, model in estimators().items():
        if not (path := folder / f"{name}.pkl").exists():
            path.write_bytes(pickle.dumps(fit(model)))
            skops.io.dump(model, path.with_suffix(".skops"), compression=8)
            np.save(path.with_suffix(".npy"), [scores, predict(model, scores)])
    (folder := folder / "others").mkdir(exist_ok=True)
    for name, (make, use) in others().items():
        if not (path := folder / f"{name}.pkl").exists():
            path.write_bytes(pickle.dumps(model := make()))
            skops.io.dump(model, path.with_suffix(".skops"), compression=8)
            np.save(path.with_suffix(".npy"), use(model))


if __name__ == "__main__":
    main()
