"""A subclass's own methods are honoured wherever the map is nested."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

import skcal
from skcal.metrics import loss_decomposition
from tests.public import predict, takes
from tests.simulate import predictions

Y, PROBA = predictions(200)


class OwnFit(skcal.VectorScaling):
    def fit(self, X, y, sample_weight=None):
        weight = np.ones(len(y)) if sample_weight is None else sample_weight
        return super().fit(X, y, weight * np.where(np.asarray(y) == 0, 10, 1))


class OwnPrediction(skcal.VectorScaling):
    def predict_proba(self, X):
        return (super().predict_proba(X) + 1 / 3) / 2


class Forwarding(skcal.VectorScaling):
    def fit(self, X, y, **params):
        super().fit(X, y, **params).given_ = set(params)
        return self


AROUND = {
    "chain": lambda m, **p: skcal.ChainedCalibration([m], **p),
    "stack": lambda m, **p: skcal.StackedCalibration(calibrators=[m], cv=2, **p),
    "patching": lambda m, **p: skcal.UtilityPatching(init=m, tol=1, **p),
    "groupwise": lambda m, **p: skcal.GroupwiseCalibration(m, **p),
    "min-max": lambda m, **p: skcal.MultiDistributionCalibrator(m.set_params(**p)),
    "min-max of a chain": lambda m, **p: skcal.MultiDistributionCalibrator(
        skcal.ChainedCalibration([m], **p)
    ),
}


@pytest.mark.parametrize("around", AROUND)
@pytest.mark.parametrize("subclass", [OwnFit, OwnPrediction, Forwarding])
@pytest.mark.parametrize("input_type", ["proba", "logits"])
def test_nested_equals_alone(around, subclass, input_type):
    X, one = PROBA if input_type == "proba" else np.log(PROBA), np.zeros(200)
    expected = subclass(input_type=input_type).fit(X, Y).predict_proba(X)
    outer = AROUND[around](subclass(), input_type=input_type)
    by_group = takes(outer.fit, "sensitive_features")
    outer.fit(X, Y, **{"sensitive_features": one} if by_group else {})
    np.testing.assert_allclose(predict(outer, X, one), expected, atol=1e-6)


def test_a_decomposition_uses_the_maps_own_prediction():
    own, plain = (
        loss_decomposition(Y, PROBA, calibrator=each()).refinement
        for each in (OwnPrediction, skcal.VectorScaling)
    )
    assert own > plain + 0.01


@pytest.mark.parametrize("around", ["chain", "stack", "patching"])
def test_a_nested_input_type_decides_unless_the_rows_are_probabilities(around):
    outer = AROUND[around](skcal.VectorScaling(input_type="logits"))
    assert outer.fit(np.log(PROBA), Y).input_type_ == "logits"
    for X, y in (PROBA, Y), (PROBA[:, 0], Y == 0):
        with pytest.raises(ValueError, match="input_type"):
            outer.fit(X, y)


@pytest.mark.parametrize("subclass", [OwnFit, OwnPrediction, Forwarding])
def test_metadata_is_routed_only_to_methods_that_take_it(subclass):
    params = {"groups": np.arange(200) // 2, "sample_weight": np.ones(200)}
    with config_context(enable_metadata_routing=True):
        result = cross_validate(
            subclass(),
            PROBA,
            Y,
            cv=GroupKFold(2),
            params=params,
            error_score="raise",
            return_estimator=True,
        )
    assert result["test_score"].min() > 0.4
    if subclass is Forwarding:
        assert result["estimator"][0].given_ == set(params)


@pytest.mark.parametrize("routing", [False, True])
def test_a_map_anywhere_in_a_pipeline_gets_the_groups_at_prediction(routing):
    model, site = FrozenEstimator(LogisticRegression().fit(PROBA, Y)), Y % 2
    scores, by_site = model.predict_proba(PROBA), {"sensitive_features": site}
    first = skcal.GroupwiseCalibration().fit_transform(scores, Y, **by_site)
    expected = skcal.VectorScaling().fit_transform(first, Y)
    maps = make_pipeline(skcal.GroupwiseCalibration(), skcal.VectorScaling())
    with config_context(enable_metadata_routing=routing):
        wrapper = skcal.RecalibratedClassifier(model, maps).fit(PROBA, Y, **by_site)
        np.testing.assert_allclose(wrapper.predict_proba(PROBA, **by_site), expected)
        assert wrapper.score(PROBA, Y, **by_site) == np.mean(expected.argmax(1) == Y)
