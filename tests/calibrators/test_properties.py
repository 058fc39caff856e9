"""Seeded property tests of every map."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from skcal.metrics import utility_calibration_error
from tests import brute_force
from tests.public import MAPS, build_quick, needed, predict
from tests.simulate import predictions

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:The calibration rows are perfectly separable"),
    pytest.mark.filterwarnings("ignore:The temperature reached its upper bound"),
]
every_map = pytest.mark.parametrize("name", MAPS)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=8)
problems = st.builds(
    predictions,
    n_rows=st.integers(40, 120),
    n_classes=st.integers(2, 5),
    sharpness=st.sampled_from([0.3, 1.0, 4.0]),
    seed=st.integers(0, 10_000),
)


@st.composite
def awkward(draw):
    """Draw few rows of scores with zeros, ties and extreme ratios."""
    n_rows, n_classes = draw(st.integers(1, 12)), draw(st.integers(2, 4))
    entries = st.sampled_from([0, 1e-300, 1e-20, 1e-3, 1, 2, 3])
    mass = draw(arrays(float, (n_rows, n_classes), elements=entries))
    mass[~mass.any(axis=1)] = 1
    y = draw(arrays(int, n_rows, elements=st.integers(0, n_classes - 1)))
    return y, mass / mass.sum(axis=1, keepdims=True)


def mapped(name, proba, y, new, weight=None, classes=None):
    classes = range(proba.shape[1]) if classes is None else classes
    model = build_quick(name, classes=classes)
    model.fit(proba, y, weight, **needed(model, "fit", len(y), [0] * len(y)))
    return predict(model, new, [0] * len(new))


@every_map
@settings(seeded, max_examples=20)
@given(awkward())
def test_outputs_lie_on_the_simplex_and_inputs_are_untouched(name, problem):
    y, proba = problem
    inputs = proba, y, np.ones(len(y))
    before = [each.copy() for each in inputs]
    new = np.vstack([proba, np.eye(proba.shape[1])])
    output = mapped(name, proba, y, new, inputs[2])
    assert output.min() > 0
    np.testing.assert_allclose(output.sum(axis=1), 1, atol=1e-9)
    for now, then in zip(inputs, before, strict=True):
        np.testing.assert_array_equal(now, then)


@every_map
@seeded
@given(problems, st.randoms(use_true_random=False))
def test_class_order_row_order_and_batching_do_not_matter(name, problem, random):
    y, proba = problem
    expected = mapped(name, proba, y, proba)
    order = np.array(random.sample(range(proba.shape[1]), proba.shape[1]))
    rows = random.sample(range(len(y)), len(y))
    names = np.array(list("vwxyz"))[: len(order)]
    relabelled = names[order.argsort()][y]
    shuffled = proba[rows][:, order]
    output = mapped(name, shuffled, relabelled[rows], shuffled[:7], classes=names)
    np.testing.assert_allclose(output, expected[rows[:7]][:, order], atol=1e-5)


@every_map
@seeded
@given(problems, st.integers(0, 10_000))
def test_weights_equal_repeats(name, problem, seed):
    y, proba = problem
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    repeated = mapped(name, proba.repeat(counts, axis=0), y.repeat(counts), proba)
    np.testing.assert_allclose(
        mapped(name, proba, y, proba, counts), repeated, atol=1e-5
    )


@settings(seeded, max_examples=150)
@given(awkward())
def test_the_metric_equals_brute_force_on_awkward_scores(problem):
    y, proba = problem
    members = brute_force.top_k(proba) + brute_force.class_wise(proba)
    expected = max(brute_force.error(y, proba, payoffs) for payoffs in members)
    labels = range(proba.shape[1])
    error = utility_calibration_error(y, proba, utility="combined", labels=labels)
    assert error == pytest.approx(expected, abs=1e-9)
