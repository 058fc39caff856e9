"""The weights of a blend of predictions."""

import numpy as np
from scipy.optimize import minimize

from .._scores import Array

RIDGE = 0.5
LEAST_WEIGHT = 0.01


def blend_weights(likelihood: Array, weight: Array, unchanged: Array) -> Array:
    """Return convex weights for the columns of held-out true-class probabilities."""
    size, n = weight.sum() + 1, likelihood.shape[1]

    def objective(blend: Array) -> tuple[float, Array]:
        mixed = likelihood @ blend + 1e-300
        value = -weight @ np.log(mixed) + RIDGE * blend @ blend
        gradient = -(weight / mixed) @ likelihood + 2 * RIDGE * blend
        return value / size, gradient / size

    result = minimize(
        objective,
        np.full(n, 1 / n),
        jac=True,
        method="SLSQP",
        bounds=[(1e-9, 1)] * n,
        constraints={"type": "eq", "fun": lambda b: b.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-14, "maxiter": 500},
    )
    blend = np.where(result.x >= LEAST_WEIGHT, result.x, 0)
    return blend / blend.sum()
