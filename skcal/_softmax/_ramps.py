"""The design of a spline: a slope for each segment between knots."""

from typing import Any

import numpy as np

from .._arrays import Array, Scores
from .._inputs import Sample
from ._log_features import LogFeatures
from ._softmax_problem import Design

LOWEST_SLOPE = 0.01
# Penalties on the summed loss, for alpha=1.
PULL_TO_ONE = 0.1
PULL_TO_NEIGHBOUR = 1.0
PULL_TO_OTHER_CLASSES = 1.0


def place_knots(sample: Sample, log_features: LogFeatures, n_segments: int) -> Array:
    """Space knots by where the residuals lie, and in part evenly to cover the tail."""
    grid = np.linspace(np.log(log_features.smoothing / sample.n_classes), 0, 513)
    n_cells = len(grid) - 1
    mass = np.zeros(n_cells + 1)
    for rows in sample.scores.blocks():
        x = log_features(sample.scores.take(rows), sample.scores.fit_dtype)
        residual = np.exp(x)
        truth = np.arange(len(x)), sample.y[rows]
        residual[truth] = 1 - residual[truth]
        cell = np.rint((1 - x / grid[0]) * n_cells).clip(0, n_cells).astype(np.intp)
        residual *= sample.weight[rows, None]
        mass += np.bincount(cell.ravel("F"), residual.ravel("F"), n_cells + 1)
    share = 0.7 * (mass[1:] + mass[:-1]) / (2 * mass.sum()) + 0.3 / n_cells
    cumulative = np.append(0, np.cumsum(share))
    return np.interp(np.linspace(0, cumulative[-1], n_segments + 1), cumulative, grid)


class Ramps(Design):
    """A slope per segment between knots, shared by the classes or for each."""

    lowest_coef = LOWEST_SLOPE - 1

    def __init__(
        self, log_features: LogFeatures, knots: Array, n_curves: int, strength: float
    ) -> None:
        self.log_features, self.knots, self.strength = log_features, knots, strength
        self.widths = np.diff(knots)
        pull = (PULL_TO_ONE + 2 * PULL_TO_NEIGHBOUR) / n_curves
        pull += PULL_TO_OTHER_CLASSES * (n_curves - 1)
        self.ridge = np.full((n_curves, len(self.widths)), strength * pull)
        own = np.full(n_curves, strength * n_curves)
        self.bias_ridge = own if n_curves > 1 else None

    def features(self, block: Scores, dtype: type[np.floating]) -> tuple[Array, Array]:
        """Return each entry's segment, numbered across curves, and its offset."""
        x = self.log_features(block, dtype)
        segment = np.zeros_like(x, dtype=np.int32)
        for knot in self.knots[1:-1].astype(dtype):
            segment += x > knot
        x -= self.knots[1:].astype(dtype)[segment]
        segment += len(self.widths) * np.arange(len(self.ridge), dtype=np.int32)
        return segment, x

    def logits(self, features: tuple[Array, Array], coef: Array) -> Array:
        segment, offset = features
        slope = 1 + coef
        rise = slope * self.widths.astype(coef.dtype)
        at_end = rise.cumsum(axis=1) - rise.sum(axis=1, keepdims=True)
        logits = offset * slope.ravel()[segment]
        logits += at_end.ravel()[segment]
        return logits

    def adjoint(
        self, features: tuple[Array, Array], rows: Array, power: int = 1
    ) -> Array:
        order: Any = "F" if rows.flags.f_contiguous else "C"
        segment, offset = (each.ravel(order) for each in features)
        flat, shape = rows.ravel(order), self.ridge.shape
        segment = segment.astype(np.intp)
        total = np.bincount(segment, flat, self.ridge.size).reshape(shape)
        inside = np.bincount(segment, flat * offset**power, self.ridge.size)
        below = total.cumsum(axis=1) - total
        by_curve = inside.reshape(shape) + below * (-self.widths) ** power
        # A shared curve's sum is spread over the classes, and pooled again later.
        return by_curve * (shape[0] / rows.shape[1])

    def penalty_gradient(self, coef: Array, bias: Array) -> tuple[Array, Array]:
        n_curves, mean = len(coef), coef.mean(axis=0)
        bend = 2 * mean - np.append(mean[0], mean[:-1]) - np.append(mean[1:], mean[-1])
        pull = (PULL_TO_ONE * mean + PULL_TO_NEIGHBOUR * bend) / n_curves
        pull = pull + PULL_TO_OTHER_CLASSES * n_curves * (coef - mean)
        return 2 * self.strength * pull, super().penalty_gradient(coef, bias)[1]
