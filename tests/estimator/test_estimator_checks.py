"""The checks feed arbitrary features, which maps refuse; hence two routes."""

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import validate_data

import skcal
from skcal._inputs import check_labels, check_scores, check_weights
from tests.public import MAPS, build_quick

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:The calibration rows are perfectly separable"),
    pytest.mark.filterwarnings("ignore:The temperature reached its upper bound"),
]


class FromFeatures:
    """Scores features by their distance to each class's mean, before the map."""

    def _read_sample(self, X, y, sample_weight, **metadata):
        X, y = validate_data(self, X, y, dtype=np.float64)
        y, weight = check_labels(y), check_weights(sample_weight, len(X))
        classes = np.unique(y[weight > 0])
        if len(classes) < 2:
            raise ValueError("y holds only one class.")
        self.means_ = np.array([np.average(X, 0, weight * (y == c)) for c in classes])
        y = np.where(weight > 0, y, classes[0])
        return super()._read_sample(X, y, sample_weight, **metadata)

    def _read_scores(self, X, *, reset):
        if not reset:
            X = validate_data(self, X, dtype=np.float64, reset=False)
        distances = np.square(X[:, None] - self.means_).sum(axis=2)
        return check_scores(-distances, "logits")


def from_features(name):
    # Defined at module level, so that the checks can pickle it.
    subclass = type(f"{name}FromFeatures", (FromFeatures, getattr(skcal, name)), {})
    subclass.__module__ = __name__
    globals()[subclass.__name__] = subclass
    return subclass(**build_quick(name).get_params(deep=False))


def exact_model():
    """A closed form, so that weights equal repeated rows to the last digits."""
    return RidgeClassifier(solver="cholesky", fit_intercept=False)


# The checks pass no groups, and features only through the wrapper.
UNGROUPED = [name for name in MAPS if name != "GroupwiseCalibration"]
ON_FEATURES = {
    name: from_features(name) for name in UNGROUPED if name != "Multicalibration"
}


# The wrapper's fit_transform is out of fold, and these expect fit, then transform.
OUT_OF_FOLD = dict.fromkeys(
    ["check_transformer_general", "check_transformer_data_not_an_array"], "out of fold"
)


def assert_passes(estimator, expected_failures=None):
    results = check_estimator(
        estimator, on_skip=None, expected_failed_checks=expected_failures
    )
    assert sum(result["status"] == "passed" for result in results) > 55


@pytest.mark.parametrize("name", ON_FEATURES)
def test_maps_on_features(name):
    assert_passes(ON_FEATURES[name])


@pytest.mark.parametrize("name", UNGROUPED)
def test_maps_inside_the_wrapper(name):
    wrapper = skcal.RecalibratedClassifier(exact_model(), build_quick(name), cv=2)
    assert_passes(wrapper, OUT_OF_FOLD)


def test_the_wrapper_with_its_default_folds_and_ensemble():
    wrapper = skcal.RecalibratedClassifier(exact_model(), skcal.VectorScaling())
    assert_passes(wrapper, OUT_OF_FOLD)


def test_the_decision_classifier_at_its_defaults():
    results = check_estimator(skcal.DecisionClassifier(exact_model()), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50
