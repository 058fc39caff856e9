"""Newton's method for a softmax regression with a hundred parameters at most.

There SciPy's optimisers spend more time on their own bookkeeping than on the loss.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from .._arrays import Array

# The step that follows a predicted gain this small leaves about its square.
CLOSE = 1e-10
# Keeps the curvature invertible along changes that leave every prediction the same.
DAMPING = 1e-11
MAX_HALVINGS = 40


def newton(
    base: Array, slopes: Array, share: Array, penalty: Array, lower: Array, steps: int
) -> tuple[Array, int, bool]:
    """Minimise the log loss plus ``x @ penalty @ x / 2`` over ``x >= lower``, from 0.

    The logits, less that of each row's label, are ``base + x @ slopes``, by class and
    then row. Return the point, the number of steps and whether it is the optimum.
    """
    flat = slopes.reshape(len(slopes), -1)

    def evaluate(point: Array) -> tuple[float, Array]:
        mass = base + (point @ flat).reshape(base.shape)
        top = mass.max(axis=0)
        mass -= top
        total = np.exp(mass, out=mass).sum(axis=0)
        mass /= total
        return share @ (np.log(total) + top) + point @ penalty @ point / 2, mass

    point, identity = np.zeros(len(slopes)), np.eye(len(slopes))
    value, proba = evaluate(point)
    for n_steps in range(1, steps + 1):
        weighted = slopes * proba
        mean = weighted.sum(axis=1)
        weighted *= share
        gradient = mean @ share + penalty @ point
        curvature = weighted.reshape(flat.shape) @ flat.T - (mean * share) @ mean.T
        curvature += penalty + DAMPING * identity
        held = (point <= lower) & (gradient > 0)
        if held.any():
            gradient[held] = 0
            curvature = np.where(held | held[:, None], identity, curvature)
        _, step, singular = dposv(curvature, -gradient)
        if singular:
            break
        if -gradient @ step < CLOSE:
            return np.maximum(point + step, lower), n_steps, True
        for _ in range(MAX_HALVINGS):
            trial = np.maximum(point + step, lower)
            trial_value, proba = evaluate(trial)
            if trial_value < value + min(0.1 * gradient @ (trial - point), 0):
                break
            step /= 2
        else:
            break
        point, value = trial, trial_value
    return point, n_steps, False
