import pickle
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
import skops.io
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skcal import Multicalibration, RecalibratedClassifier, TemperatureScaling
from skcal.model_selection import compare_calibrators
from tests.simulate import draw, log_loss

N = 2000
FIT, NEW = slice(N), slice(N, None)


def quick(**params):
    return Multicalibration(init=TemperatureScaling(), cv=3, **params)


@cache
def task(n_classes=2):
    """Scores that miss a category, a trend, an interaction and a telling gap."""
    generator, n = np.random.default_rng(0), 3 * N
    X = pd.DataFrame(generator.normal(size=(n, 4)), columns=["a", "b", "gap", "noise"])
    X["site"] = generator.choice(["east", "north", "west"], n, p=[0.5, 0.3, 0.2])
    X.loc[generator.random(n) < 0.2, "gap"] = np.nan
    logits = generator.normal(size=(n, n_classes))
    scores = softmax(logits, axis=1)
    logits[:, -1] += X.site.map({"east": 1, "north": -1, "west": -1}) + 0.5 * X.a
    logits[:, -1] += 1.5 * ((X.a > 0) & (X.b > 0)) - 1.5 * X.gap.isna()
    truth = softmax(logits, axis=1)
    return scores, draw(truth, generator), X, truth


@cache
def fitted(n_classes=2):
    scores, y, X, _ = task(n_classes)
    return quick().fit(scores[FIT], y[FIT], features=X[FIT])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_most_of_the_way_to_the_truth(n_classes):
    (scores, y, X, truth), model = task(n_classes), fitted(n_classes)
    before, after, least = (
        log_loss(y[NEW], proba[NEW])
        for proba in (
            model.init_.predict_proba(scores),
            model.predict_proba(scores, features=X),
            truth,
        )
    )
    assert after - least < 0.25 * (before - least)
    importances = model.column_importances_
    assert importances.index.tolist() == X.columns.tolist()
    assert importances["noise"] < 0.1 < min(importances[["site", "a"]])
    assert importances.sum() == pytest.approx(1)


def test_useless_features_cost_next_to_nothing():
    scores, y, *_ = task()
    noise = np.random.default_rng(1).normal(size=(len(y), 20))
    start = TemperatureScaling(fit_intercept=True)
    model = (
        quick().set_params(init=start).fit(scores[:500], y[:500], features=noise[:500])
    )
    after = log_loss(y[NEW], model.predict_proba(scores, features=noise)[NEW])
    assert after < 1.005 * log_loss(y[NEW], model.init_.predict_proba(scores)[NEW])


def test_one_coarse_feature_does_not_let_the_trees_chase_the_scores():
    generator = np.random.default_rng(0)
    logits, flag = generator.normal(size=9000), generator.random(9000) < 0.2
    truth = expit(logits + 2 * flag)
    y, scores = (generator.random(9000) < truth).astype(int), expit(logits)
    model = quick().fit(scores[FIT], y[FIT], features=flag[FIT])
    assert np.abs(model.transform(scores, features=flag)[:, 1] - truth).mean() < 0.03


@pytest.mark.parametrize("site", ["south", None])
def test_an_unseen_category_is_an_average_one(site):
    scores, _, X, _ = task()

    def logit_at(site):
        proba = fitted().predict_proba(scores[NEW], features=X[NEW].assign(site=site))
        return np.log(proba[:, 1] / proba[:, 0])

    mean = 0.5 * logit_at("east") + 0.3 * logit_at("north") + 0.2 * logit_at("west")
    # A known site is about 1 away from that mean.
    assert np.abs(logit_at(site) - mean).mean() < 0.35


def test_an_extreme_value_is_read_as_the_most_extreme_seen():
    scores, _, X, _ = task()
    far, edge = (
        fitted().predict_proba(scores[:50], features=X[:50].assign(a=a))
        for a in (1e9, X.a[FIT].max())
    )
    assert_allclose(far, edge)


def test_order_zero_weights_and_workers_do_not_matter():
    scores, y, X, _ = task()
    rows = np.random.default_rng(0).permutation(N + 100)
    model = quick(n_jobs=2)
    with parallel_config(backend="threading"):
        model.fit(scores[rows], y[rows], rows < N, features=X.iloc[rows])
    expected = fitted().predict_proba(scores, features=X)
    assert_allclose(model.predict_proba(scores, features=X), expected, atol=1e-6)
    assert_allclose(fitted().predict_proba(scores[:1], features=X[:1]), expected[:1])


def test_sparse_equals_dense():
    scores, y, X, _ = task()
    dense = X[["a", "b", "gap"]].clip(lower=0).assign(far=X.noise + 50).to_numpy()
    both = dense, sparse.csc_matrix(dense)
    models = [quick().fit(scores[FIT], y[FIT], features=each[FIT]) for each in both]
    first, *others = (m.predict_proba(scores, features=f) for m in models for f in both)
    assert_allclose(others[0], first)
    assert_allclose(others[2], others[1])
    assert np.abs(others[1] - first).mean() < 0.01


def test_counts_act_as_repeated_rows():
    site, y, counts = ["a", "a", "b", "b"], [0, 1, 0, 1], [800, 200, 300, 700]
    model = quick().fit([0.5] * 4, y, counts, features=site)
    proba = model.predict_proba([0.5, 0.5], features=["a", "b"])
    assert_allclose(proba[:, 1], [0.2, 0.7], atol=0.03)


def test_groups_keep_the_trees_from_learning_who_is_who():
    generator = np.random.default_rng(0)
    X, scores = generator.normal(size=(2100, 5)), generator.uniform(0.1, 0.9, 2100)
    y = (generator.random(2100) < scores).astype(int)
    patient = np.arange(100).repeat(6)
    visits = X[patient] + 0.01 * generator.normal(size=(600, 5))
    losses = [
        log_loss(
            y[100:],
            quick()
            .fit(scores[patient], y[patient], groups=groups, features=visits)
            .predict_proba(scores[100:], features=X[100:]),
        )
        for groups in (patient, np.arange(600))
    ]
    least = log_loss(y[100:], np.column_stack([1 - scores, scores])[100:])
    assert losses[0] < 1.05 * least < losses[1]


def test_features_are_needed_to_fit_and_to_predict():
    scores, y, _, _ = task()
    with pytest.raises(ValueError, match=r"no features.*RecalibratedClassifier"):
        quick().fit(scores, y)
    with pytest.raises(ValueError, match="Pass features="):
        fitted().predict_proba(scores)


@pytest.mark.parametrize("y", [[0], [1, 1, 1], [0, 1, 0, 1]])
def test_a_few_rows_change_nothing(y):
    scores, X = np.linspace(0.4, 0.6, len(y)), np.arange(len(y))
    model = quick(classes=[0, 1]).fit(scores, y, features=X)
    assert_allclose(model.transform(scores, features=X), model.init_.transform(scores))
    assert model.column_importances_.tolist() == [0]


@pytest.mark.parametrize("frozen", [False, True])
def test_the_wrapper_hands_over_its_input(frozen):
    _, y, X, _ = task()
    model = make_pipeline(
        make_column_transformer(("passthrough", ["a"])), LogisticRegression()
    ).fit(X[NEW], y[NEW])
    wrapper = RecalibratedClassifier(
        FrozenEstimator(model) if frozen else model, quick()
    )
    after = wrapper.fit(X[FIT], y[FIT]).predict_proba(X[NEW])
    assert log_loss(y[NEW], after) < 0.92 * log_loss(
        y[NEW], model.predict_proba(X[NEW])
    )


def test_a_comparison_hands_over_its_input():
    X = np.random.default_rng(0).normal(size=(800, 2))
    y = np.random.default_rng(1).random(800) < expit(X[:, 0] * (1 + 3 * X[:, 1]))
    maps = {"scores": TemperatureScaling(), "features": quick()}
    table = compare_calibrators(
        LogisticRegression(), X, y, calibrators=maps, cv=2
    ).table
    assert table.loc["features", "log_loss"] < 0.96 * table.loc["scores", "log_loss"]


def test_raw_text_names_the_mend():
    texts = [f"review number {k}" for k in range(60)]
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    with pytest.raises(ValueError, match=r"raw text.*TfidfVectorizer"):
        RecalibratedClassifier(model, quick(), cv=2).fit(texts, [0, 1] * 30)


def test_the_users_own_lightgbm_still_warns(capsys):
    import lightgbm

    generator = np.random.default_rng(0)
    x = generator.normal(size=(300, 2))
    y = x[:, 0] + generator.normal(size=300) > 0

    def complaints(**settings):
        lightgbm.LGBMClassifier(n_estimators=1, num_leafs=4, **settings).fit(x, y)
        return capsys.readouterr().out.count("Unknown parameter")

    before = complaints(verbose=1)
    quick().fit(expit(x[:, 1] + x[:, 0]), y, features=x)
    assert complaints() == before > 0


def test_saved_without_a_booster():
    scores, _, X, _ = task()
    saved = skops.io.dumps(fitted())
    trusted = skops.io.get_untrusted_types(data=saved)
    assert all(name.startswith("skcal.") and "._" not in name for name in trusted)
    pickled = pickle.dumps(fitted())
    assert b"lightgbm" not in pickled and b"pandas." not in pickled
    for copy in skops.io.loads(saved, trusted=trusted), pickle.loads(pickled):
        assert_array_equal(
            copy.predict_proba(scores[:99], features=X[:99]),
            fitted().predict_proba(scores[:99], features=X[:99]),
        )
        assert copy.column_importances_.to_dict() == dict(fitted().column_importances_)


def test_limits_and_a_missing_extra_are_named(monkeypatch):
    with pytest.raises(ValueError, match="limit of 200"):
        quick().fit(np.eye(201), range(201), features=range(201))
    with pytest.raises(ValueError, match="limit of 5,000,000"):
        quick().fit(np.eye(200), range(200), features=sparse.eye(200, 30_000))
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(ImportError, match=r"skcal\[multicalibration\]"):
        quick().fit([0.2, 0.7], [0, 1], features=[1, 2])
