import numpy as np
import pytest
from scipy.optimize import lsq_linear

from skcal._softmax import Coordinates, descend, whiten


def matrix_of(function, size):
    return np.column_stack([function(column) for column in np.eye(size)])


def test_whitening_turns_the_curvature_into_the_identity():
    generator = np.random.default_rng(0)
    diagonal, spike = generator.uniform(0.1, 5, (1, 6)), generator.normal(0, 3, (1, 6))
    common, scale = whiten(diagonal, spike)
    step = matrix_of(Coordinates(common, scale[0], 0 * spike).step, 6)
    curvature = np.diag(diagonal[0]) + spike.T @ spike
    np.testing.assert_allclose(step.T @ curvature @ step, np.eye(6), atol=1e-12)


@pytest.mark.parametrize("n_coef_rows", [1, 3])
def test_gradients_are_pulled_back_by_the_transpose(n_coef_rows):
    normal, size = np.random.default_rng(0).normal, 4 * n_coef_rows + 3
    coordinates = Coordinates(
        normal(size=(n_coef_rows, 4)), normal(size=size), normal(size=(3, 4))
    )
    np.testing.assert_allclose(
        matrix_of(coordinates.pull_back, size), matrix_of(coordinates.step, size).T
    )


@pytest.mark.parametrize("lowest", [None, -0.01])
def test_descent_equals_bounded_least_squares(lowest):
    generator = np.random.default_rng(0)
    A, b = generator.normal(size=(50, 5)) / 7, generator.normal(size=50) / 20

    def objective(x):
        return 0.5 * np.square(A @ x - b).sum(), A.T @ (A @ x - b)

    none = np.zeros((1, 5))
    coordinates = Coordinates(none, generator.uniform(0.5, 2, 5), none)
    found, *_ = descend(objective, np.zeros(5), coordinates, lowest, 1e-17, 2000)
    expected = lsq_linear(A, b, (lowest or -np.inf, np.inf), method="bvls").x
    assert expected.min() <= -0.01
    np.testing.assert_allclose(found, expected, atol=1e-7)
