"""The likeliest weights of a mixture: of a stack's maps, or of classes."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from .._arrays import Array, normalised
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
    # In these units, the curvature is about the same for every component.
    origin, step = np.log(start), start**-0.5

    def mixture_at(point: Array) -> Array:
        return np.exp((origin + step * point).clip(-230, 30))

    # Adding the sum of the weights makes it 1 at the optimum, without a constraint.
    def objective(point: Array) -> tuple[float, Array]:
        mixture = mixture_at(point)
        mixed = likelihood @ mixture
        value = (
            mixture.sum() - (weight @ np.log(mixed) + prior @ np.log(mixture)) / size
        )
        counts = mixture * ((weight / mixed) @ likelihood) + prior
        return value, step * (mixture - counts / size)

    def hessian(point: Array) -> Array:
        mixture = mixture_at(point)
        share = normalised(likelihood * mixture)
        curvature = (
            np.diag(mixture - weight @ share / size) + (share.T * weight) @ share / size
        )
        return step * curvature * step[:, None]

    settings: dict[str, Any] = {
        "method": "L-BFGS-B",
        "options": {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 2000},
    }
    if n_components <= NEWTON_COMPONENTS:
        options = {"gtol": 1e-10, "initial_trust_radius": 0.3, "max_trust_radius": 3}
        settings = {"method": "trust-exact", "hess": hessian, "options": options}
    result = minimize(objective, np.zeros(n_components), jac=True, **settings)
    if abs(result.jac).max() > 1e-4:
        warn(
            f"The weights of a mixture had not settled after {result.nit} iterations. "
            "For class shares, check that source_prior belongs to this model, or pass "
            "target_prior.",
            ConvergenceWarning,
        )
    mixture = mixture_at(result.x)
    return mixture / mixture.sum()
