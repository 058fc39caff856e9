"""Rows of probabilities, made and compared in any array library."""

import numpy as np

from ._blocks import Array
from ._namespace import Namespace, Tensor
from ._scores import SCORE_RESOLUTION
from ._tensors import namespace


def temper(
    xp: Namespace,
    logits: Tensor,
    temperature: float,
    smoothing: float = 0.0,
    intercept: Array | None = None,
    floor: float = -np.inf,
) -> Tensor:
    """Return ``softmax(logits / temperature + intercept)`` mixed with the uniform.

    Logits further than ``floor`` below their row's largest are first raised to it.
    """
    n_classes = logits.shape[1]
    if floor > -np.inf:
        logits = xp.at_least(logits - xp.row_max(logits), float(floor))
    logits = logits * float(1 / temperature)
    if intercept is not None:
        logits += xp.constant(intercept)
    proba = xp.softmax(logits)
    if smoothing:
        proba *= float(1 - smoothing)
        proba += float(smoothing / n_classes)
    return proba


def project_to_simplex(points: Tensor, total: Tensor | float = 1.0) -> Tensor:
    """Return the nearest non-negative row with the given sum, for each row."""
    xp = namespace(points)
    largest = xp.cumulative_sum(xp.flip(xp.sort(points, axis=1), axis=1), axis=1)
    shifts = (largest - total) / xp.constant(np.arange(1.0, points.shape[1] + 1))
    return xp.at_least(points - xp.row_max(shifts), 0.0)


def grid_codes(proba: Tensor) -> Tensor:
    """Return integers that are equal for probabilities that differ by rounding."""
    xp = namespace(proba)
    # The odd offset keeps the steps away from short decimals and binary fractions.
    return xp.astype(proba / SCORE_RESOLUTION + 0.4637, xp.int32)
