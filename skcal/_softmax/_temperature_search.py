"""The temperature that minimises log loss, found in a few blocked passes.

Let ``t <= 0`` be a row's logits less their maximum, over the temperature. The loss
is convex in the inverse temperature, and is least where the mean of ``t`` at the true
class equals its mean under ``softmax(t)``. The higher cumulants of ``t`` are the
derivatives of that condition, so one pass yields a third-order step.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._arrays import (
    LARGE_ENTRIES,
    NARROW,
    NUMPY,
    Array,
    Scores,
    row_dots,
    row_sums,
    temper,
)
from .._inputs import Sample, warn

# Logits below this are masks or -inf: probability 0 at every temperature.
IMPOSSIBLE = -1e30
# Entries further than this below the row maximum add nothing, and exp is slow on them.
NEGLIGIBLE = -80.0
# The typical scaled logit when the scores are flattened as far as they go.
FLATTEST = 1e-6
PILOT_ROWS = 1500
MAX_PASSES = 200


class Temperature(NamedTuple):
    """A fitted temperature.

    ``smoothing`` is the share of the uniform distribution to mix in, which is positive
    only if the scores hold exact zeros. ``bound`` names why there was no optimum.
    ``impossible`` marks the rows whose true class has probability 0.
    """

    value: float
    smoothing: float
    bound: str | None
    impossible: Array


class _Pass(NamedTuple):
    """Weighted sums over rows; the first four leave out impossible rows."""

    observed: float
    mean: float
    variance: float
    skew: float
    impossible: Array
    with_zeros: float


@np.errstate(over="ignore")
def tempered(
    block: Scores, *settings: Any, dtype: type[np.floating] = np.float64
) -> Array:
    """Return a block's probabilities after a temperature, as ``temper`` takes it."""
    return temper(NUMPY, block.log_scores(dtype=dtype), *settings)


def fit_temperature(sample: Sample) -> Temperature:
    """Fit the temperature, once for all maps that share ``sample``."""
    if "temperature" not in sample.shared:
        sample.shared["temperature"] = _fit(sample)
    return sample.shared["temperature"]


def typical_gap(sample: Sample) -> float:
    """Return the mean distance of the possible logits from their row's maximum."""
    if "gap" not in sample.shared:
        pilot, total = _pilot(sample, PILOT_ROWS // 10), 0.0
        for rows in pilot.scores.blocks():
            logits = pilot.scores.log_scores(rows, sample.scores.fit_dtype)
            total -= pilot.weight[rows] @ logits.mean(axis=1, where=logits > IMPOSSIBLE)
        sample.shared["gap"] = total / pilot.size
    return sample.shared["gap"]


def _pilot(sample: Sample, n_rows: int) -> Sample:
    """Thin a sample so large that a rough answer on part of it saves passes."""
    if len(sample) * sample.n_classes < LARGE_ENTRIES or len(sample) < 2 * n_rows:
        return sample
    return sample.take(slice(None, None, len(sample) // n_rows))


def _fit(sample: Sample) -> Temperature:
    dtype = sample.scores.fit_dtype
    gap = typical_gap(sample) or 1.0
    lowest = min(1.0, FLATTEST / gap)
    start = min(max(1.0, 0.5 / gap), 30 / gap)
    # The error left by a third-order step is about the cube of its length.
    last_step, guide = 0.04 if dtype is np.float32 else 1e-5, None
    if (pilot := _pilot(sample, PILOT_ROWS)) is not sample:
        start, sums, bound = _search(pilot, start, lowest, dtype, last_step=0.2)
        guide = sums if bound is None and sums.observed and sums.variance else None
    inverse, sums, bound = _search(sample, start, lowest, dtype, last_step, guide)

    # Unseen counts as half a row: zeros that never hit may yet do so.
    misses = sample.weight @ sums.impossible + 0.5 * sums.with_zeros / sample.size
    wrong_share = 1 - 1 / sample.n_classes
    smoothing = min(1.0, misses / (wrong_share * (sample.size + 1)))
    return Temperature(float(1 / inverse), float(smoothing), bound, sums.impossible)


def _search(
    sample: Sample,
    inverse: float,
    lowest: float,
    dtype: type[np.floating],
    last_step: float,
    guide: _Pass | None = None,
) -> tuple[float, _Pass, str | None]:
    """Take Halley steps on the inverse temperature, inside a shrinking bracket."""
    sums = _sum_cumulants(sample, inverse, dtype, guide)
    separable = guide is None and sums.observed == 0
    # With no mistake the optimum is infinite; act as if half a row were one.
    stand_in = 0.5 * _mean_runner_up(sample) if separable else 0.0
    if separable and stand_in == 0:
        return 1.0, sums, None

    low, high = 0.0, math.inf
    for _ in range(MAX_PASSES):
        slope = sums.mean - sums.observed - inverse * stand_in
        if slope > 0 and inverse <= lowest:
            return (1.0, sums, "separable") if separable else (lowest, sums, "flat")
        low, high = (low, inverse) if slope > 0 else (inverse, high)
        step = _relative_step(slope, sums.variance, sums.skew)
        inverse = max(inverse * (1 + step), lowest)
        if abs(step) < last_step or high - low < 1e-12 * low:
            break
        if not low < inverse < high:
            inverse = math.sqrt(low * high)
        sums = _sum_cumulants(sample, inverse, dtype, guide)
    else:
        warn(
            f"The temperature did not converge in {MAX_PASSES} passes. Check the "
            "scores for extreme values.",
            ConvergenceWarning,
        )
    if separable:
        return max(inverse, 1.0), sums, "separable"
    return inverse, sums, None


def _relative_step(slope: float, variance: float, skew: float) -> float:
    shrink, grow = -0.75, 3.0
    if variance <= 0:
        return shrink if slope > 0 else grow
    newton = min(max(-slope / variance, shrink), grow)
    correction = 1 + 0.5 * newton * skew / variance
    return min(max(newton / min(max(correction, 0.5), 2.0), shrink), grow)


def _sum_cumulants(
    sample: Sample, inverse: float, dtype: type[np.floating], guide: _Pass | None
) -> _Pass:
    """Pass over the rows; ``guide`` is a pass over a part that was not separable."""
    scores, moments = sample.scores, np.zeros((4, len(sample)), dtype)
    observed = np.empty(len(sample))
    has_zero = np.zeros(len(sample), dtype=bool)
    # The top probability is at least 1 / C, so its power cannot vanish here.
    near_zero = not scores.is_logits and inverse * math.log(sample.n_classes) < 15
    for rows in scores.blocks():
        if guide and near_zero and sample.n_classes >= NARROW:
            with np.errstate(divide="ignore"):
                t = np.log(scores.proba(rows, widen=False), dtype=dtype)
        else:
            t = scores.log_scores(rows, dtype)
        observed[rows] = t[np.arange(len(t)), sample.y[rows]]
        least = float(t.min())
        if least <= IMPOSSIBLE:
            has_zero[rows] = t.min(axis=1) <= IMPOSSIBLE
        if least * inverse < NEGLIGIBLE:
            np.maximum(t, NEGLIGIBLE / inverse, out=t)
        t *= dtype(inverse)
        mass = np.exp(t)
        moments[0, rows] = row_sums(mass)
        mass *= t
        moments[1, rows], moments[2, rows] = row_sums(mass), row_dots(mass, t)
        if guide is None:
            mass *= t
            moments[3, rows] = row_dots(mass, t)

    # A row whose true class has probability 0 says nothing about the temperature.
    impossible = observed <= IMPOSSIBLE
    weight = np.where(impossible, 0, sample.weight)
    first, second, third = moments[1:] / moments[0].astype(np.float64)
    variance = float(weight @ (second - first**2))
    skew = float(weight @ (third - first * (3 * second - 2 * first**2)))
    return _Pass(
        observed=inverse * float(weight @ np.where(impossible, 0, observed)),
        mean=float(weight @ first),
        variance=variance,
        # The skew only corrects the step, so the guide's is near enough.
        skew=variance * guide.skew / guide.variance if guide else skew,
        impossible=impossible,
        with_zeros=float(sample.weight[has_zero].sum()),
    )


def _mean_runner_up(sample: Sample) -> float:
    """Return the mean of the largest logit below the maximum, where there is one."""
    total = 0.0
    for rows in sample.scores.blocks():
        logits = sample.scores.log_scores(rows)
        best = logits.max(axis=1, where=logits < 0, initial=-np.inf)
        total += sample.weight[rows] @ np.where(best > IMPOSSIBLE, best, 0)
    return float(total / sample.size)
