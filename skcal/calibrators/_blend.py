"""The weights of a blend of predictions."""

import numpy as np
from scipy.optimize import minimize

from .._scores import Array

# Imaginary rows that only one candidate predicts. They keep a small sample from putting
# all its weight on a lucky candidate, and they make the best blend unique.
PRIOR_ROWS_UNCHANGED = 0.7
PRIOR_ROWS_OTHER = 0.1
# A candidate below this share of the heaviest costs more time than it gains.
LEAST_SHARE = 0.05


def blend_weights(likelihood: Array, weight: Array, unchanged: Array) -> Array:
    """Return convex weights for the columns of held-out true-class probabilities.

    ``unchanged`` marks the candidates that leave the scores as they are.
    """
    prior = np.where(unchanged, PRIOR_ROWS_UNCHANGED, PRIOR_ROWS_OTHER)
    size = weight.sum() + prior.sum()

    def responsibility(log_blend: Array) -> tuple[Array, Array]:
        parts = likelihood * np.exp(log_blend)
        mixed = parts.sum(axis=1)
        return parts / mixed[:, None], mixed

    # Adding the sum of the weights makes it 1 at the optimum, without a constraint.
    def objective(log_blend: Array) -> tuple[float, Array]:
        share, mixed = responsibility(log_blend)
        blend = np.exp(log_blend)
        value = blend.sum() - (weight @ np.log(mixed) + prior @ log_blend) / size
        return value, blend - (weight @ share + prior) / size

    def hessian(log_blend: Array) -> Array:
        share, _ = responsibility(log_blend)
        diagonal = np.exp(log_blend) - weight @ share / size
        return np.diag(diagonal) + (share.T * weight) @ share / size

    result = minimize(
        objective,
        np.full(len(prior), -np.log(len(prior))),
        jac=True,
        hess=hessian,
        method="trust-exact",
        options={"gtol": 1e-10, "max_trust_radius": 10},
    )
    blend = np.exp(result.x)
    # The unchanged scores cost nothing, and even a little of them bounds the harm.
    blend[blend < np.where(unchanged, 1e-3, LEAST_SHARE * blend.max())] = 0
    return blend / blend.sum()
