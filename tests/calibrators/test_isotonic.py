import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_auc_score

from skcal import IsotonicCalibration
from tests.simulate import predictions, tied_predictions


@pytest.mark.parametrize("per_class", [True, False])
@pytest.mark.parametrize("tied", [False, True])
def test_equals_scikit_learn_on_every_entry(per_class, tied):
    y, weight, proba = tied_predictions(200, 4, seed=0)
    if not tied:
        y, proba = predictions(200, 4)
    weight += 1
    new, hit = predictions(100, 4, seed=1)[1], np.eye(4)[y]
    curve = IsotonicRegression(out_of_bounds="clip")
    if per_class:
        columns = [
            curve.fit(proba[:, c], hit[:, c], weight).predict(new[:, c])
            for c in range(4)
        ]
    else:
        curve.fit(proba.ravel(), hit.ravel(), weight.repeat(4))
        columns = [curve.predict(column) for column in new.T]
    expected = np.column_stack(columns) + 1 / (4 * weight.sum())
    curves = IsotonicCalibration(
        per_class=per_class, strict=False, weight_type="counts"
    )
    ours = curves.fit(proba, y, weight).transform(new)
    np.testing.assert_allclose(
        ours, expected / expected.sum(1, keepdims=True), atol=1e-6
    )


def test_the_strict_curve_keeps_auc():
    y, proba = predictions(400, 2)
    new_y, new = predictions(400, 2, seed=1)
    strict = IsotonicCalibration().fit(proba, y).transform(new)[:, 1]
    np.testing.assert_array_equal(strict.argsort(), new[:, 1].argsort())
    assert roc_auc_score(new_y, strict) == roc_auc_score(new_y, new[:, 1])
    steps = IsotonicCalibration(strict=False).fit(proba, y).transform(new)[:, 1]
    assert len(np.unique(steps)) < 100
