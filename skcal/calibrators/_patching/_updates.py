"""The two ways to move probabilities along a payoff, and how far to move them."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from ..._arrays import Array, Tensor, namespace, project_to_simplex

# One entropic step changes the odds between two classes by at most exp(this).
MAX_LOG_ODDS = 4.0

# The probabilities, payoffs and weights of a block of the rows being patched.
PatchedRows = tuple[Array, Array, Array]


class Update(NamedTuple):
    """How to move rows by a step, and the step that closes a summed residual."""

    move: Callable[..., Tensor]
    full_step: Callable[[Iterator[PatchedRows], float], float]


def _centred(payoffs: Tensor) -> Tensor:
    xp = namespace(payoffs)
    payoffs = xp.astype(payoffs, xp.float64, copy=False)
    return payoffs - xp.row_sums(payoffs) / payoffs.shape[1]


def _euclidean_move(proba: Tensor, payoffs: Tensor, step: float) -> Tensor:
    return project_to_simplex(proba + step * _centred(payoffs))


def _euclidean_step(blocks: Iterator[PatchedRows], gap: float) -> float:
    """Minimise the Brier score before projection, which can only lower it further."""
    curvature = sum(w @ np.square(_centred(u)).sum(axis=1) for _, u, w in blocks)
    return float(gap / curvature) if curvature else 0.0


def _entropic_move(proba: Tensor, payoffs: Tensor, step: float) -> Tensor:
    xp = namespace(proba)
    if payoffs.dtype != xp.bool:
        return xp.normalised(xp.softmax(step * payoffs) * proba)
    moved = xp.times(proba, payoffs)
    moved *= math.expm1(step)
    moved += proba
    return xp.normalised(moved)


def top_keeping_move(proba: Tensor, is_top: Tensor, step: float) -> Tensor:
    """Lower the top class as the entropic move does, and its close rivals with it."""
    xp = namespace(proba)
    moved = _entropic_move(proba, is_top, step)
    # A quarter of each lead in log-odds stays: ties would leave the order to rounding.
    share = xp.sqrt(xp.sqrt(proba / xp.row_max(proba)))
    top = xp.row_max(xp.times(moved, is_top))
    return xp.normalised(xp.minimum(moved, share * top))


def _entropic_step(blocks: Iterator[PatchedRows], gap: float) -> float:
    """Minimise log loss: move until the predicted utility has changed by ``gap``."""
    parts = list(blocks)
    span = max(np.ptp(payoffs, axis=1).max() for _, payoffs, _ in parts)
    if span == 0:
        return 0.0

    def predicted(step: float) -> float:
        return sum(
            np.einsum("i,ij,ij", w, _entropic_move(p, u, step / span), u)
            for p, u, w in parts
        )

    target, longest = predicted(0) + gap, np.copysign(MAX_LOG_ODDS, gap)
    if (predicted(longest) - target) * gap <= 0:
        return float(longest / span)
    return float(brentq(lambda s: predicted(s) - target, 0, longest, xtol=1e-12) / span)


def two_outcomes(predicted: Array, weight: Array) -> PatchedRows:
    """Restate a 0/1 payoff over two classes, paid and unpaid, for a quick search."""
    paid = predicted.clip(0, 1)
    return np.array([1 - paid, paid]).T, np.array([0 * paid, 0 * paid + 1]).T, weight


UPDATES = {
    "entropic": Update(_entropic_move, _entropic_step),
    "euclidean": Update(_euclidean_move, _euclidean_step),
}
