"""The likeliest weights of a mixture: of a stack's maps, or of classes."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from .._arrays import Array, normalised, row_blocks
from .._inputs import warn

# Up to this many components, Newton's method takes less time than L-BFGS.
NEWTON_COMPONENTS = 30


def likeliest_mixture(
    likelihood: Array, weight: Array, prior: Array, start: Array | None = None
) -> Array:
    """Maximise the likelihood of the rows, and of ``prior`` rows per component.

    This is the fixed point of EM, in far fewer passes when the components overlap.
    """
    n_components, size = len(prior), weight.sum() + prior.sum()
    start = np.full(n_components, 1 / n_components) if start is None else start
    search = _by_newton if n_components <= NEWTON_COMPONENTS else _by_square_roots
    mixture, result = search(likelihood, weight / size, prior / size, start)
    if abs(result.jac).max() > 1e-4:
        warn(
            f"The weights of a mixture had not settled after {result.nit} iterations. "
            "For class shares, check that source_prior belongs to this model, or pass "
            "target_prior.",
            ConvergenceWarning,
        )
    return mixture / mixture.sum()


def _value_and_counts(
    mixture: Array, likelihood: Array, weight: Array, prior: Array
) -> tuple[float, Array]:
    """Return the loss, and the mixture after a step of EM.

    Adding the sum of the weights makes it 1 at the optimum, without a constraint.
    """
    value, slope = mixture.sum() - prior @ np.log(mixture), np.zeros(len(mixture))
    for rows in row_blocks(*likelihood.shape):
        mixed = likelihood[rows] @ mixture
        value -= weight[rows] @ np.log(mixed)
        slope += (weight[rows] / mixed) @ likelihood[rows]
    return value, mixture * slope + prior


def _by_square_roots(
    likelihood: Array, weight: Array, prior: Array, start: Array
) -> tuple[Array, Any]:
    """Search where a common component and a vanishing one have like curvature."""

    def objective(root: Array) -> tuple[float, Array]:
        # Each weight has its prior at least, so the loss is smooth at zero.
        mixture = root**2 + prior
        value, counts = _value_and_counts(mixture, likelihood, weight, prior)
        return value, 2 * root * (1 - counts / mixture)

    # On a million rows, sampling noise still moves a gradient 100 times as much.
    options = {"ftol": 1e-15, "gtol": 2e-5, "maxiter": 2000}
    result = minimize(
        objective, start**0.5, jac=True, method="L-BFGS-B", options=options
    )
    return result.x**2 + prior, result


def _by_newton(
    likelihood: Array, weight: Array, prior: Array, start: Array
) -> tuple[Array, Any]:
    # In these units, the curvature is about the same for every component.
    origin, step = np.log(start), start**-0.5

    def mixture_at(point: Array) -> Array:
        return np.exp((origin + step * point).clip(-230, 30))

    def objective(point: Array) -> tuple[float, Array]:
        mixture = mixture_at(point)
        value, counts = _value_and_counts(mixture, likelihood, weight, prior)
        return value, step * (mixture - counts)

    def hessian(point: Array) -> Array:
        mixture = mixture_at(point)
        share = normalised(likelihood * mixture)
        curvature = np.diag(mixture - weight @ share) + (share.T * weight) @ share
        return step * curvature * step[:, None]

    options = {"gtol": 1e-10, "initial_trust_radius": 0.3, "max_trust_radius": 3}
    result = minimize(
        objective,
        0 * start,
        jac=True,
        hess=hessian,
        method="trust-exact",
        options=options,
    )
    return mixture_at(result.x), result
