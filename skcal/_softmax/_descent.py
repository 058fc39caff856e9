"""L-BFGS-B in coordinates where a softmax regression's curvature is near 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from .._arrays import Array


class Coordinates(NamedTuple):
    """A linear map from a point to a step in the flattened coefficients and biases.

    It takes ``common * (common . z)`` from each row ``z`` of coefficients, multiplies
    by ``scale``, and lets the biases absorb the features' means ``centre``.
    """

    common: Array
    scale: Array
    centre: Array

    def step(self, point: Array) -> Array:
        """Apply the map."""
        step = point.copy()
        coef, bias = self._damp(step)
        step *= self.scale
        bias -= (self.centre * coef).sum(axis=1)[: len(bias)]
        return step

    def pull_back(self, gradient: Array) -> Array:
        """Overwrite a gradient in the parameters with the gradient in the point."""
        by_coef, by_bias = split(gradient, self.common.shape)
        if len(by_bias):
            by_coef -= pool(self.centre * by_bias[:, None], len(by_coef))
        gradient *= self.scale
        self._damp(gradient)
        return gradient

    def _damp(self, vector: Array) -> tuple[Array, Array]:
        coef, bias = split(vector, self.common.shape)
        coef -= self.common * np.einsum("ij,ij->i", self.common, coef)[:, None]
        return coef, bias


def split(parameters: Array, coef_shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return views of the coefficients and the biases."""
    n_coef = coef_shape[0] * coef_shape[1]
    return parameters[:n_coef].reshape(coef_shape), parameters[n_coef:]


def pool(by_class: Array, n_rows: int) -> Array:
    """Add up the classes' rows if they share one row of coefficients."""
    return by_class.sum(axis=0, keepdims=True) if n_rows == 1 else by_class


def whiten(diagonal: Array, spike: Array) -> tuple[Array, Array]:
    """Return ``common`` and ``scale`` for curvatures ``diagonal + outer(spike)``."""
    scale = diagonal**-0.5
    spike = spike * scale
    root = np.sqrt(1 + np.square(spike).sum(axis=1, keepdims=True))
    return spike / np.sqrt(root * (root + 1)), scale


def descend(
    objective: Callable[[Array], tuple[float, Array]],
    origin: Array,
    coordinates: Coordinates,
    lowest_coef: float | None,
    tolerance: float,
    max_iter: int,
) -> tuple[Array, float, int]:
    """Return where L-BFGS-B ends, the loss that seems left to gain, and its steps.

    ``lowest_coef`` needs coordinates whose ``common`` is zero.
    """
    size, n_coef = len(origin), coordinates.common.size
    lower = np.full(size, -np.inf)
    if lowest_coef is not None:
        lower[:n_coef] = (lowest_coef - origin[:n_coef]) / coordinates.scale[:n_coef]

    def evaluate(point: Array) -> tuple[float, Array, float]:
        value, gradient = objective(origin + coordinates.step(point))
        gradient = coordinates.pull_back(gradient)
        # At curvature 1, half the squared gradient is the loss left to gain.
        left = 0.5 * np.square(np.minimum(gradient, point - lower)).sum()
        return value, gradient, left

    at_origin = evaluate(np.zeros(size))
    left = at_origin[2]
    if left < tolerance:
        return origin, left, 1
    # L-BFGS-B's first step has length 1: make that the length of a Newton step.
    unit = min(np.sqrt(2 * left), 1.0)

    def in_units(point: Array) -> tuple[float, Array]:
        nonlocal left
        value, gradient, left = evaluate(unit * point) if point.any() else at_origin
        return value / unit**2, gradient / unit

    def stop_when_close(_: Array) -> None:
        if left < tolerance:
            raise StopIteration

    result = minimize(
        in_units,
        np.zeros(size),
        jac=True,
        method="L-BFGS-B",
        bounds=None if lowest_coef is None else Bounds(lower / unit, np.inf),
        callback=stop_when_close,
        options={
            "maxiter": max_iter,
            "maxcor": 30 if size < 5000 else 8,
            "ftol": 0,
            "gtol": 0,
        },
    )
    return origin + coordinates.step(unit * result.x), left, max(1, result.nit)
