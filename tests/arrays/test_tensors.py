"""Under array API dispatch, tensors go in and out, with NumPy's numbers."""

from functools import partial

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

import skcal
from skcal._arrays import NUMPY, Namespace, to_numpy
from skcal.utilities import Custom
from tests import served
from tests.served import CASES, NAMES, dispatch, fitted, metadata, new_scores
from tests.simulate import predictions

# NumPy cannot read this device, so a hidden conversion fails.
DEVICE = strict.Device("device1")


@pytest.fixture(params=["strict", "torch"])
def tensor(request):
    if request.param == "strict":
        return lambda values: strict.asarray(values, device=DEVICE)
    return pytest.importorskip("torch").tensor


def test_no_public_estimator_is_left_out():
    """Multilabel scores have their own tests, in ``tests/export``."""
    public = [name for name in skcal.__all__ if hasattr(getattr(skcal, name), "fit")]
    assert set(public) - set(NAMES) == {"BaseCalibrator", "MultilabelCalibration"}


@pytest.mark.parametrize(("name", "n_classes", "input_type"), CASES)
def test_every_map_gives_numpys_numbers(name, n_classes, input_type, tensor):
    model, X = fitted(name, n_classes, input_type), new_scores(n_classes, input_type)
    groups, given = metadata(model.predict_proba), tensor(X)
    with dispatch():
        proba = model.predict_proba(given, **{k: tensor(v) for k, v in groups.items()})
    assert (type(proba), proba.device, proba.dtype) == (
        type(given),
        given.device,
        given.dtype,
    )
    assert_allclose(
        to_numpy(proba), model.predict_proba(X, **groups), rtol=1e-9, atol=1e-14
    )
    assert_array_equal(to_numpy(given), X)


@pytest.mark.parametrize("name", NAMES)
def test_numpys_paths_for_one_row_a_few_and_many_agree(name):
    model, X = fitted(name, 4, "logits"), new_scores(4, "logits")
    groups = metadata(model.predict_proba)

    def predict(rows):
        return model.predict_proba(X[rows], **{k: v[rows] for k, v in groups.items()})

    many = predict(np.arange(5000) % len(X))
    for rows in [[0], [1], [2], [3], [201], range(20), range(len(X))]:
        assert_allclose(predict(list(rows)), many[list(rows)], rtol=1e-10, atol=1e-15)


@pytest.mark.parametrize("n_edges", [0, 1, 23, 24, 25, 48, 575, 576, 577, 2000])
def test_the_paged_search_is_numpys(n_edges):
    generator = np.random.default_rng(n_edges)
    edges = np.sort(generator.random(n_edges).round(3))
    x = np.append(generator.uniform(-0.1, 1.1, 100), edges)[:, None]
    assert_array_equal(Namespace(np, "cpu").bins(edges, x), NUMPY.bins(edges, x))


def test_one_column_float32_and_several_blocks(tensor):
    model = fitted("ChainedCalibration", 2)
    X = np.linspace(0, 1, 140_000, dtype=np.float32)
    with dispatch():
        proba = to_numpy(model.predict_proba(tensor(X)))
    assert proba.dtype == np.float32
    assert_allclose(proba, model.predict_proba(X), rtol=1e-7)


def test_the_derived_methods(tensor):
    y, X = predictions()
    model = skcal.VectorScaling().fit(X, 10 * y)
    named = skcal.VectorScaling().fit(X, np.array(list("abc"))[y])
    with dispatch():
        for method in (model.predict, model.predict_log_proba, model.transform):
            assert type(method(tensor(X))) is type(tensor(X))
            assert_allclose(to_numpy(method(tensor(X))), method(X), atol=1e-12)
        assert_array_equal(named.predict(tensor(X)), named.predict(X))
        assert model.score(tensor(X), tensor(10 * y)) == model.score(X, 10 * y)


def test_without_dispatch_a_tensor_gives_numpy(tensor):
    X, model = new_scores(2), fitted("platt", 2)
    proba = model.predict_proba(tensor(X))
    assert type(proba) is np.ndarray
    assert_array_equal(proba, model.predict_proba(X))


def test_torch_gradients_and_half_precision():
    torch = pytest.importorskip("torch")
    model = fitted("platt", 4, "logits")
    X = torch.tensor(new_scores(4, "logits"), requires_grad=True).bfloat16()
    with dispatch():
        proba = model.predict_proba(X)
    assert proba.dtype == torch.float32
    assert_allclose(proba, model.predict_proba(X), rtol=1e-7)


@pytest.mark.parametrize(
    ("input_type", "X", "cause"),
    [
        ("proba", [[0.5, np.nan]], "NaN"),
        ("proba", [[2.0, -1.0]], "input_type"),
        ("proba", [[40.0, 60.0]], "percentages"),
        ("proba", [1.5], "reach 1.5"),
        ("proba", [[0.5, 0.25, 0.25]], "3 classes"),
        ("proba", np.zeros((0, 2)), "empty"),
        ("logits", [[0.0, np.inf]], "inf"),
        ("logits", [[0.0, np.nan]], "NaN"),
        ("logits", [[-np.inf, -np.inf]], "every class"),
    ],
)
def test_bad_scores_get_numpys_error(input_type, X, cause, tensor):
    model = fitted("platt", 2, input_type)
    with dispatch(), pytest.raises(ValueError, match=cause):
        model.predict_proba(tensor(np.array(X)))


class Squared(skcal.BaseCalibrator):
    def _fit_map(self, proba, y, sample_weight):
        pass

    def _apply_map(self, proba):
        return np.square(proba)


class Reversed(skcal.TemperatureScaling):
    def predict_proba(self, X):
        return super().predict_proba(X)[:, ::-1]


@pytest.mark.parametrize(
    "own",
    [Squared(), Reversed(), skcal.UtilityPatching(utility=Custom(np.sqrt), tol=0.005)],
    ids=["map", "subclass", "utility"],
)
def test_users_code_takes_a_trip_through_numpy(own, tensor):
    y, proba = predictions()
    X, last = np.log(proba), skcal.VectorScaling()
    chain = skcal.ChainedCalibration([own, last], input_type="logits")
    first, last = served.quietly_fit(chain, X, y).calibrators_
    with dispatch():
        proba = chain.predict_proba(tensor(X))
    assert_allclose(
        to_numpy(proba), last.predict_proba(first.predict_proba(X)), atol=1e-12
    )


@pytest.mark.parametrize("name", [name for name in NAMES if name in skcal.__all__])
def test_every_fit_takes_tensors(name):
    tensor = partial(strict.asarray, device=DEVICE)
    (y, X), model = served.scores(2), served.settings(2)[name]
    with dispatch():
        served.quietly_fit(model, tensor(X), tensor(y), tensor)
    groups = metadata(model.predict_proba)
    assert_allclose(
        model.predict_proba(X, **groups), fitted(name, 2).predict_proba(X, **groups)
    )


def test_weights_groups_and_metrics_take_tensors(tensor):
    y, X = predictions()
    weight, groups = np.arange(len(y)) % 3 + 1.0, np.arange(len(y)) // 3

    def results(convert):
        labels, proba, w, g = map(convert, (y, X, weight, groups))
        return [
            skcal.VectorScaling().fit(proba, labels, w, groups=g).coef_[0],
            skcal.metrics.utility_calibration_error(labels, proba, sample_weight=w),
            skcal.metrics.worst_group_loss(
                labels, proba, sensitive_features=convert(groups % 2)
            ),
        ]

    with dispatch():
        assert results(tensor) == results(np.asarray)


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
def test_a_wrapper_around_a_model_of_tensors(method):
    torch = pytest.importorskip("torch")
    y, X = predictions(n_classes=2)
    model = skcal.RecalibratedClassifier(
        LinearDiscriminantAnalysis(), skcal.VectorScaling(), response_method=method
    )
    expected = model.fit(X[:, :1], y).predict_proba(X[:, :1])
    X, y = torch.tensor(X[:, :1]), torch.tensor(y)
    with dispatch():
        proba = model.fit(X, y).predict_proba(X)
    assert isinstance(proba, torch.Tensor)
    assert_allclose(proba, expected, atol=1e-6)


def test_a_min_max_fit_of_a_model(tensor):
    y, X = predictions()
    model = skcal.MultiDistributionCalibrator(LogisticRegression())
    expected = served.quietly_fit(model, X, y).predict_proba(X)
    with dispatch():
        served.quietly_fit(model, tensor(X), tensor(y), tensor)
        proba = model.predict_proba(tensor(X))
    assert type(proba) is type(tensor(X))
    assert_allclose(to_numpy(proba), expected, atol=1e-6)


def test_a_library_without_float64_is_refused():
    scores = strict.asarray(
        [[0.2, 0.8]], dtype=strict.float32, device=strict.Device("no_float64")
    )
    with dispatch(), pytest.raises(TypeError, match="predicts in float64"):
        fitted("HistogramBinning", 2).predict_proba(scores)


def test_immutable_arrays_at_any_batch_size(monkeypatch):
    y, proba = predictions(300, 2)
    many = np.tile(proba, (500, 1))
    tags = np.column_stack([y, 1 - y])
    models = (
        skcal.VectorScaling().fit(proba, y),
        skcal.MultilabelCalibration().fit(proba, tags),
    )
    rows = strict.asarray(many, device=DEVICE)
    monkeypatch.delattr(type(rows), "__setitem__")
    for model in models:
        with dispatch():
            served = model.predict_proba(rows)
        assert_allclose(to_numpy(served), model.predict_proba(many), atol=1e-12)
