"""The three jobs on real network outputs and on a real table."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import skcal
from skcal.metrics import utility_calibration_error
from skcal.model_selection import best_calibrated, utility_calibration_scorer
from skcal.utilities import Decision
from tests.simulate import halves, log_loss

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings(r"ignore:Q\* rests on")]


def select(estimator, step, candidates, utility):
    scoring = {"uc": utility_calibration_scorer(utility), "loss": "neg_log_loss"}
    refit = best_calibrated("uc", loss="loss")
    return GridSearchCV(
        estimator, {step: candidates}, scoring=scoring, refit=refit, cv=2
    )


def test_cifar_100(shared_data):
    logits, y, new, new_y = halves(shared_data("cifar100_vgg19_ce"))
    kinds = skcal.TemperatureScaling, skcal.VectorScaling, skcal.UtilityPatching
    maps = [kind(input_type="logits") for kind in kinds]
    search = select(Pipeline([("map", maps[0])]), "map", maps, "combined").fit(
        logits, y
    )
    assert isinstance(search.best_params_["map"], skcal.UtilityPatching)
    assert utility_calibration_error(new_y, search.predict_proba(new)) < 0.02
    assert log_loss(new_y, softmax(new, axis=1)) > 1.5 * log_loss(
        new_y, search.predict_proba(new)
    )

    fair = skcal.MultiDistributionCalibrator(maps[1]).fit(
        logits, y, sensitive_features=y % 4
    )
    assert fair.certified_
    assert fair.duality_gap_ < 2e-4


def test_adult(shared_data):
    data = shared_data("adult")
    X, y, groups = (data[key][:8000] for key in ("X", "y", "groups"))
    new, new_y = data["X"][-8000:], data["y"][-8000:]
    maps = [skcal.TemperatureScaling(), skcal.StackedCalibration()]
    wrapper = skcal.RecalibratedClassifier(GaussianNB(), cv=2)
    search = select(wrapper, "calibrator", maps, Decision([[0, 1], [5, 0]])).fit(X, y)
    raw = search.best_estimator_.estimator_.predict_proba(new).clip(1e-15)
    assert log_loss(new_y, search.predict_proba(new)) < 0.8 * log_loss(new_y, raw)

    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    fair = skcal.MultiDistributionCalibrator(model).fit(
        X, y, sensitive_features=groups[:, 0]
    )
    men, pooled = groups[:, 0] == "Male", model.fit(X, y).predict_proba(X)
    assert fair.groups_[np.argmax(fair.group_weights_)] == "Male"
    assert fair.worst_case_loss_ < log_loss(y[men], pooled[men])
