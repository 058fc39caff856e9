"""Binned calibration errors, as most papers report them."""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from ..._arrays import Array
from ..._estimator import check_predictions
from ..._inputs import (
    Sample,
    check_bins,
    check_option,
    warn,
)
from ..._noise import Observations, quantile_bins, uniform_bins
from ...utilities import ClassWise, TopClass
from ...utilities._base import Member
from ...utilities._families import families_of
from ...utilities._intervals import residuals
from ...utilities._search import members

# Errors that cancel are sought in these few ranges of confidence, to keep noise low.
CONFIDENCE_EDGES = (0.4, 0.65, 0.8, 0.9)


def binned_calibration_error(
    y_true: Any,
    y_proba: Any,
    *,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    input_type: str = "proba",
    kind: str | None = None,
    n_bins: int = 15,
    strategy: str = "uniform",
) -> float:
    """Return the expected calibration error over bins of predicted probability.

    It is the sum over bins of the bin's share of rows times the absolute difference
    between its mean probability and its frequency: the L1 error, without debiasing.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, input_type
        As in [`utility_calibration_error`][skcal.metrics.utility_calibration_error].
    kind : {"top_class", "class_wise", "positive"}, default=None
        Which probability is binned. ``"top_class"`` is the largest, against whether its
        class is true, also with two classes. ``"class_wise"`` is the plain mean over
        classes of the one-vs-rest errors, with no threshold on small probabilities.
        ``"positive"`` is that of ``pos_label``, and the default if there is one, as
        with two classes. Otherwise the default is ``"top_class"``, which warns if the
        errors of different top classes largely cancel.
    n_bins : int, default=15
        The number of bins.
    strategy : {"uniform", "quantile"}, default="uniform"
        ``"uniform"`` bins have equal width and hold their right edge, and the first
        holds 0, as in ``sklearn.calibration.calibration_curve``. ``"quantile"``
        bins have equal weight and end at the inverted-CDF quantiles; equal
        probabilities always share a bin.

    Returns
    -------
    float

    See Also
    --------
    utility_calibration_error : The worst interval, with no bins to choose.
    reliability_table : The bins themselves, with intervals.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger, "On Calibration of Modern Neural Networks", ICML
    2017.

    Examples
    --------
    >>> from skcal.metrics import binned_calibration_error
    >>> binned_calibration_error([0, 0, 1, 1], [0.25, 0.25, 1, 1])
    0.125
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        input_type=input_type,
    )
    if kind is None:
        kind = "top_class" if sample.pos_label is None else "positive"
    if (
        check_option("kind", kind, ("top_class", "class_wise", "positive"))
        == "top_class"
    ):
        other = "positive" if sample.n_classes == 2 else "class_wise"
        warn_of_cancelling(sample, f"Pass kind={other!r}.")
    return binned_error(sample, kind, n_bins, strategy)


def binned_error(
    sample: Sample, kind: str = "top_class", n_bins: int = 15, strategy: str = "uniform"
) -> float:
    """Return the binned error of a checked sample."""
    if kind == "positive" and sample.pos_label is None:
        raise ValueError(
            f"kind='positive' needs two classes; got {sample.n_classes}. Pass "
            "pos_label, or use 'top_class' or 'class_wise'."
        )
    label = sample.pos_label if kind == "positive" else None
    utility = TopClass() if kind == "top_class" else ClassWise(label)
    (family,) = families_of(utility, sample)
    outcomes, total = family.outcomes(sample, sample.y), 0.0
    for member in members(family, sample):
        bins = assign_bins(member, sample.weight, n_bins, strategy)
        total += abs(
            np.bincount(bins, residuals(member, outcomes, sample.weight))
        ).sum()
    return float(total / (family.size * sample.size))


def warn_of_cancelling(sample: Sample, remedy: str) -> None:
    """Warn if pooling the top classes hides most of their error, beyond noise."""
    top, confidence = np.empty(len(sample), np.intp), np.empty(len(sample))
    for rows in sample.scores.blocks():
        proba = sample.scores.proba(rows, widen=False)
        top[rows] = proba.argmax(axis=1)
        confidence[rows] = proba[np.arange(len(proba)), top[rows]]
    n_levels, gap = len(CONFIDENCE_EDGES) + 1, (top == sample.y) - confidence
    cell = top * n_levels + np.searchsorted(CONFIDENCE_EDGES, confidence)
    observations = Observations.of(sample)
    share, squared = observations.share, observations.share * observations.unit_share

    def by_cell(values: Array) -> Array:
        return np.bincount(cell, values, sample.n_classes * n_levels).reshape(
            -1, n_levels
        )

    sums = by_cell(share * gap)
    expected = by_cell(squared * confidence * (1 - confidence))
    variance = np.maximum(expected, by_cell(squared * gap**2))
    filled = variance > 0
    if (
        not filled.any()
        or chdtrc(filled.sum(), (sums[filled] ** 2 / variance[filled]).sum()) > 1e-4
    ):
        return
    pooled = abs(sums.sum(axis=0)).sum()
    apart = np.sqrt((sums**2 - variance).clip(0)).sum()
    if apart > 2 * pooled:
        warn(
            "Errors cancel between classes: where one class is the most probable the "
            "model is too sure, and where another is, not sure enough. The top-class "
            f"view hides most of an error of about {apart:.2g}. {remedy}"
        )


def assign_bins(
    member: Member,
    weight: Array,
    n_bins: int,
    strategy: str,
    limits: tuple[float, float] = (0.0, 1.0),
) -> Array:
    """Return each row's bin of predicted utility; uniform bins divide ``limits``."""
    check_bins("n_bins", n_bins)
    if check_option("strategy", strategy, ("uniform", "quantile")) == "uniform":
        return uniform_bins(member.predicted, n_bins, *limits)
    return quantile_bins(member.predicted, weight, n_bins)
