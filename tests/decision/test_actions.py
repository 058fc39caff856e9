"""The actions of DecisionClassifier."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skcal
from skcal import DecisionClassifier, VectorScaling
from skcal.metrics import expected_cost
from skcal.utilities import Decision
from tests.simulate import predictions

Y, PROBA = predictions(400, 3)
WORDS = np.array(["x", "y", "z"])[Y]
X = pd.DataFrame(np.log(PROBA), columns=list("abc")).assign(amount=np.arange(400) % 9)
COSTS = np.array([[0, 2.0], [3, 2], [9, 1]])
STAKES = Decision(COSTS, per_unit={"amount": [[0, 0], [1, 0], [0, 0]]})


class Counted(LogisticRegression):
    fits = 0

    def fit(self, X, y):
        Counted.fits += 1
        return super().fit(X, y)


def decide(**settings):
    return DecisionClassifier(LogisticRegression(), VectorScaling(), **settings)


@pytest.mark.parametrize(
    ("costs", "names"),
    [
        (None, "xyz"),
        (np.array([[0, 1, 2], [4, 0, 1], [1, 1, 0]]), "xyz"),
        (COSTS, [0, 1]),
        (pd.DataFrame(COSTS, list("xyz"), ["wait", "act"]), ["wait", "act"]),
    ],
)
def test_actions_and_score_equal_brute_force(costs, names):
    model = decide(costs=costs[::-1] if hasattr(costs, "index") else costs).fit(
        X, WORDS
    )
    table = 1 - np.eye(3) if costs is None else np.asarray(costs)
    chosen = (model.predict_proba(X) @ table).argmin(axis=1)
    assert_array_equal(model.predict(X), np.array(list(names))[chosen])
    weight = np.arange(400) % 3
    assert model.score(X, WORDS, weight) == pytest.approx(
        -np.average(table[Y, chosen], weights=weight)
    )
    assert not model.needs_review(X).any()
    assert model.threshold_ is None


def test_it_is_the_wrapper_and_fits_the_model_no_more_often():
    Counted.fits = 0
    wrapper = skcal.RecalibratedClassifier(Counted(), VectorScaling()).fit(X, Y)
    model = DecisionClassifier(Counted(), VectorScaling(), max_error=0.3).fit(X, Y)
    assert Counted.fits == 12
    assert_array_equal(model.predict_proba(X), wrapper.predict_proba(X))
    assert not hasattr(model, "transform")


def test_costs_that_vary_by_row():
    model = decide(costs=STAKES).fit(X, Y)
    proba = model.predict_proba(X)
    assert_array_equal(model.predict(X), skcal.best_action(proba, STAKES, features=X))
    assert -model.score(X, Y) == pytest.approx(
        expected_cost(Y, proba, costs=STAKES, features=X)
    )
    model.fit(X, Y, features=X[["amount"]] * 5)
    with pytest.raises(ValueError, match="Pass features= here too"):
        model.predict(X)
    expected = skcal.best_action(proba, STAKES, features=X * 5)
    assert_array_equal(model.predict(X, features=X[["amount"]] * 5), expected)


@pytest.mark.parametrize(
    ("costs", "threshold"),
    [
        (None, 0.5),
        ([[-1, 0], [4, 0]], 0.2),
        ([[0, 1, 3, 9], [10, 5, 3, 9]], [1 / 6, 0.5]),
        ([[0, 1], [0, 1]], []),
    ],
)
def test_thresholds(costs, threshold):
    assert_allclose(decide(costs=costs).fit(X, Y == 0).threshold_, threshold)


def test_saved_scores_in_any_form():
    expected = DecisionClassifier(None, VectorScaling(), costs=COSTS).fit(PROBA, Y)
    logits = pd.DataFrame(np.log(PROBA), columns=list("xyz"))
    model = DecisionClassifier(None, VectorScaling(), costs=COSTS, input_type="logits")
    assert_array_equal(
        model.fit(logits, WORDS).predict(logits), expected.predict(PROBA)
    )
    with pytest.raises(ValueError, match="columns are named"):
        model.predict(logits[list("zyx")])


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_over_a_pipeline_scores_the_cost(routing):
    pipeline = make_pipeline(StandardScaler(), decide(costs=COSTS, cv=2))
    grid = {"decisionclassifier__estimator__C": [1e-9, 1]}
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, grid, cv=2).fit(X, WORDS)
    assert search.best_index_ == 1
    assert -2 < search.best_score_ < -1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"costs": COSTS.T}, "transpose"),
        ({"costs": Decision(COSTS, per_unit={"size": COSTS})}, "size"),
        ({"max_error": 5}, "max_error, a rate"),
        ({"capacity": 10}, "capacity, a share"),
        ({"confidence": 90}, "confidence"),
        ({"input_type": "logits"}, "estimator=None"),
    ],
)
def test_mistakes_are_refused_before_any_fit(settings, message):
    Counted.fits = 0
    with pytest.raises(ValueError, match=message):
        DecisionClassifier(Counted(), **settings).fit(X, Y)
    assert not Counted.fits


def test_saved_scores_keep_their_columns():
    scores = pd.DataFrame(PROBA, columns=["cat", "dog", "eel"])
    model = DecisionClassifier(None, VectorScaling()).fit(scores, Y)
    assert_array_equal(model.predict(scores), model.predict(PROBA))
    with pytest.raises(ValueError, match="same order"):
        model.predict(scores[["eel", "dog", "cat"]])
    assert not hasattr(model.fit(PROBA, Y), "feature_names_in_")
    with pytest.raises(ValueError, match="every column of X is a score"):
        model.set_params(sensitive_column="site").fit(scores.assign(site=1), Y)


def test_a_frozen_map_is_served_as_it_is():
    fitted = VectorScaling().fit(PROBA[:200], Y[:200])
    triage = DecisionClassifier(None, FrozenEstimator(fitted), max_error=0.5)
    triage.fit(PROBA[200:], Y[200:])
    assert_allclose(triage.predict_proba(PROBA), fitted.predict_proba(PROBA))
    assert not triage.needs_review(PROBA).all()


def test_numbered_labels_are_not_matched_to_named_costs():
    model = decide(costs=pd.DataFrame(COSTS, list("xyz"), ["wait", "act"]), cv=2)
    assert set(cross_val_predict(model, X, WORDS, cv=2)) == {"wait", "act"}
    with pytest.raises(ValueError, match=r"cross_val_predict.*RecalibratedClassifier"):
        cross_val_predict(model, X, WORDS, cv=2, method="predict_proba")
