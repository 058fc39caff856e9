"""Weighted calibration: residuals tested against Lipschitz or given witnesses."""

import heapq
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array
from ..._estimator import check_predictions
from ..._inputs import Sample
from ...utilities._families import families_of
from ...utilities._fixed import call_on_proba
from ...utilities._intervals import Ordering, residuals
from ...utilities._search import members
from ...utilities._tables import finite_table


class DistanceBounds(NamedTuple):
    """The result of ``calibration_distance_bounds``, in the utility's units.

    Attributes
    ----------
    lower : float
        No calibrated prediction is closer than this.
    upper : float
        Some calibrated prediction is this close, if it may use more than the model saw.
    upper_by_recalibration : float
        Some calibrated function of the predicted utility alone is this close.

    See Also
    --------
    skcal.metrics.calibration_distance_bounds

    Examples
    --------
    >>> from skcal.metrics import calibration_distance_bounds
    >>> calibration_distance_bounds([0, 1], [0.75, 0.75]).lower
    0.125
    """

    lower: float
    upper: float
    upper_by_recalibration: float


def smooth_calibration_error(
    y_true: Any,
    y_proba: Any,
    *,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    features: Any = None,
    input_type: str = "proba",
    utility: Any = None,
) -> float:
    """Return the smooth calibration error of the predicted utility, exactly.

    It is the largest ``mean(w(v) * (u(p)[y] - v))`` over functions ``w`` with values in
    [-1, 1] that are 1-Lipschitz in ``v / span``, where ``span`` is the largest payoff
    less the smallest. Unlike interval and binned errors, it is continuous in the
    predictions. For a family it is the largest over the members.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, features, input_type
        As in [`utility_calibration_error`][skcal.metrics.utility_calibration_error].
    utility : str or utility, default=None
        See [`skcal.utilities`][skcal.utilities].

    Returns
    -------
    float
        The error, in the units of the payoffs.

    See Also
    --------
    calibration_distance_bounds : What this error says of the distance to calibration.

    References
    ----------
    Błasiok, Gopalan, Hu and Nakkiran, "A Unifying Theory of Distance from Calibration",
    STOC 2023.

    Examples
    --------
    >>> from skcal.metrics import smooth_calibration_error
    >>> error = smooth_calibration_error([1, 0], [0.49, 0.51], utility="class_wise")
    >>> round(error, 4)
    0.0051
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        features=features,
        input_type=input_type,
    )
    return _smooth_error(sample, utility)[0]


def calibration_distance_bounds(
    y_true: Any,
    y_proba: Any,
    *,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    features: Any = None,
    input_type: str = "proba",
    utility: Any = None,
) -> DistanceBounds:
    """Bound the mean distance from the predicted utility to a calibrated one.

    The distance lies between half and twice the smooth calibration error, and
    recalibration alone gets within ``4 * sqrt(2 * error * span)`` (Błasiok, Gopalan, Hu
    and Nakkiran, "A Unifying Theory of Distance from Calibration"). The bounds are for
    these rows, sampling noise included.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, features, input_type, utility
        As in [`smooth_calibration_error`][skcal.metrics.smooth_calibration_error].

    Returns
    -------
    DistanceBounds

    See Also
    --------
    smooth_calibration_error : The error that these bounds come from.

    References
    ----------
    Błasiok, Gopalan, Hu and Nakkiran, "A Unifying Theory of Distance from Calibration",
    STOC 2023.

    Examples
    --------
    >>> from skcal.metrics import calibration_distance_bounds
    >>> calibration_distance_bounds([0, 1], [0.75, 0.75])
    DistanceBounds(lower=0.125, upper=0.5, upper_by_recalibration=1.0)
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        features=features,
        input_type=input_type,
    )
    error, span = _smooth_error(sample, utility)
    by_recalibration = 4 * math.sqrt(2 * error * span)
    return DistanceBounds(error / 2, min(2 * error, span), min(by_recalibration, span))


def _smooth_error(sample: Sample, utility: Any) -> tuple[float, float]:
    """Return the largest error and the largest span among the members."""
    best, span = 0.0, 0.0
    for family in families_of(utility, sample):
        outcomes = family.outcomes(sample, sample.y)
        for member in members(family, sample):
            span = max(span, member.span)
            ordering = Ordering.of(member)
            sums = ordering.prefix_sums(residuals(member, outcomes, sample.weight))[1:]
            levels = member.predicted[ordering.order[ordering.ends]]
            gaps = np.diff(levels) / (member.span or 1.0)
            # The path that stays at 0 until the end bounds the cheapest one.
            if gaps @ abs(sums[:-1]) + abs(sums[-1]) > best:
                best = max(best, _cheapest_path(sums, gaps))
    return best / sample.size, span


def _cheapest_path(sums: Array, gaps: Array) -> float:
    """Solve the dual of the witness program by dynamic programming.

    The dual is the least ``sum(gaps * |path - sums|)`` plus total variation, over paths
    from 0 to ``sums[-1]``. The cost so far is convex and piecewise linear in the path's
    height. Each point adds a kink, and paying for variation trims the slopes to [-1, 1]
    by removing the outermost kinks.
    """
    heights, mass = [0.0, *sums[:-1].tolist()], [2.0, *(2 * gaps).tolist()]
    heaps: tuple[list[tuple[float, int]], ...] = ([(0.0, 0)], [(0.0, 0)])
    limits = []
    for point, gap in enumerate(gaps.tolist(), start=1):
        for sign, heap in zip((1, -1), heaps, strict=True):
            heapq.heappush(heap, (sign * heights[point], point))
            excess = gap
            while mass[outer := heap[0][1]] < excess:
                excess -= mass[outer]
                mass[outer] = 0.0
                heapq.heappop(heap)
            mass[outer] -= excess
            limits.append(heights[outer])
    path = [float(sums[-1])]
    while limits:
        high, low = limits.pop(), limits.pop()
        path.append(min(max(path[-1], low), high))
    chosen = np.array(path[::-1])
    return float(gaps @ abs(chosen - sums)[:-1] + abs(np.diff(chosen, prepend=0)).sum())


def weighted_calibration_error(
    y_true: Any,
    y_proba: Any,
    *,
    witness: Any,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    input_type: str = "proba",
) -> float:
    """Return ``|mean(<w(p), onehot(y) - p>)|`` for a witness ``w`` of your own.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, input_type
        As in [`utility_calibration_error`][skcal.metrics.utility_calibration_error].
    witness : callable, list of callables or array-like
        A function from an ``(n, n_classes)`` matrix of probabilities to a matrix of
        the same shape, or that matrix itself. A list of functions gives the largest
        of their errors. Logits reach a function as probabilities, in blocks of rows.

    Returns
    -------
    float

    See Also
    --------
    smooth_calibration_error : The worst of all smooth witnesses of one utility.

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import weighted_calibration_error
    >>> weighted_calibration_error([0, 1], [0.75, 0.75], witness=lambda p: p > 0.5)
    0.25
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        input_type=input_type,
    )
    # Probabilities are at hand anyway, and a function may expect to see them all.
    blocks = list(sample.scores.blocks()) if input_type == "logits" else [slice(None)]

    def error(witness_of: Callable[[Array, slice], Array]) -> float:
        total = 0.0
        for rows in blocks:
            proba = sample.scores.proba(rows)
            values = witness_of(proba, rows)
            realized = values[np.arange(len(proba)), sample.y[rows]]
            total += sample.weight[rows] @ (realized - np.vecdot(values, proba))
        return abs(float(total)) / sample.size

    def error_of(function: Callable[[Array], Any]) -> float:
        return error(lambda proba, _: call_on_proba("The witness", function, proba))

    functions = witness if isinstance(witness, list | tuple) else [witness]
    if functions and all(map(callable, functions)):
        return max(map(error_of, functions))
    values = finite_table("witness", witness)
    if values.shape != sample.scores.values.shape:
        raise ValueError(
            "witness must be a function, or a value per row and class with shape "
            f"{sample.scores.values.shape}; got shape {values.shape}."
        )
    return error(lambda _, rows: values[sample.positions[rows]])
