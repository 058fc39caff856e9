"""Which segments of the rows the probabilities fail, and whether that is noise."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._arrays import Array
from ..._estimator import check_predictions
from ..._inputs import (
    Sample,
    check_draws,
    check_integer,
    check_seed,
    readable,
)
from ..._noise import (
    Observations,
    quantile_bins,
    ratio,
    read_for_fit,
    warn_of_few_clusters,
    weights_follow_labels,
)
from ...utilities._base import Family, Member
from ...utilities._families import default_utility, families_of
from ...utilities._intervals import residuals
from ...utilities._search import members
from .._validation import MIN_CELL
from ._audit import SIGNIFICANCE
from ._draws import Draws, Flipped, Relabelled, null_statistics, p_value
from ._segment_search import Segments, find_segments, screen_segments

N_BANDS = 10
# No segment counts as less noisy than this many mistakes, or one would be an alarm.
FEWEST_MISTAKES = 5
MAX_CLASSES_ONE_BY_ONE = 10
MAX_DISTINCT = 25


@dataclass(frozen=True, repr=False)
class SegmentAudit:
    """The result of [`audit_segments`][skcal.metrics.audit_segments].

    It prints as a sentence about the worst segment.

    Attributes
    ----------
    p_value : float
        The chance that a model calibrated in every segment shows one as far off.
    segments : DataFrame
        Every segment, worst first, with these columns:

        - ``segment``: its conditions, as text. ``rows``: how many meet them.
        - ``predicted``, ``realized``: their means of ``quantity``, which names the
          utility that is furthest off there. Costs are given as costs.
        - ``z``: the error in standard deviations of the segment's noise.
        - ``p_value``: the chance of such a ``z`` anywhere in the search.
        - ``low``, ``high``, ``gap``: the range of predictions that holds the error,
          and the mean of realised less predicted in it. They show an error whose two
          directions cancel in the means. For under five rows, they are NaN.
        - ``is_copy``: whether it fails, but mostly through rows of worse segments.
          After 25 distinct ones, all count as copies.

    See Also
    --------
    skcal.metrics.audit_segments

    Examples
    --------
    >>> from skcal.metrics import audit_segments
    >>> site = {"site": ["north"] * 100 + ["south"] * 100}
    >>> audit = audit_segments([0, 1] * 50 + [1] * 100, [0.5] * 200, features=site)
    >>> audit.segments[["segment", "rows", "predicted", "realized"]]
               segment  rows  predicted  realized
    0  site == 'south'   100        0.5      1.00
    1         all rows   200        0.5      0.75
    2  site == 'north'   100        0.5      0.50
    """

    p_value: float
    segments: pd.DataFrame
    _note: str = ""

    def _without_copies(self) -> pd.DataFrame:
        # Older files have no such column.
        return self.segments[~self.segments.get("is_copy", self.segments["z"] < 0)]

    @staticmethod
    def _sentence(worst: pd.Series) -> str:
        where = "Over all" if worst.segment == "all rows" else "In the"
        which = "" if worst.segment == "all rows" else f" where {worst.segment}"
        inside = ""
        if abs(worst.realized - worst.predicted) < abs(worst.gap) / 2:
            inside = (
                f", but predictions of {readable(worst.low)} to {readable(worst.high)} "
                f"are too {'low' if worst.gap > 0 else 'high'} by "
                f"{readable(abs(worst.gap))}"
            )
        return (
            f"{where} {worst.rows:,} rows{which}, you predict a {worst.quantity} of "
            f"{readable(worst.predicted)} and get {readable(worst.realized)}{inside}"
        )

    def __repr__(self) -> str:
        worst = self.segments.iloc[0]
        verdict = "is not noise" if self.p_value <= SIGNIFICANCE else "could be noise"
        return (
            f"{self._sentence(worst)}. That {verdict} (z = {worst.z:.1f}, "
            f"p = {self.p_value:.2g} over {len(self.segments):,} segments)."
        )


def audit_segments(
    y_true: Any,
    y_proba: Any,
    *,
    features: Any,
    columns: Any = None,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    weight_type: str = "auto",
    groups: Any = None,
    input_type: str = "proba",
    utility: Any = None,
    max_depth: int = 2,
    n_resamples: int = 199,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> SegmentAudit:
    """Find the segments that the probabilities fail, with one p-value for the search.

    A segment joins up to ``max_depth`` conditions, and has at least 20 rows. A
    condition is a category, a third of a numeric column, or a missing value. The
    statistic ``z`` is the segment's largest summed residual over an interval of
    predicted utility, on a grid of ten bands, divided by the standard deviation of its
    total. It is compared with the largest ``z`` of all segments and utilities in draws
    from a calibrated model. The model must not have been fitted to these rows.

    A search is refused above 100,000 segments, above 1e10 for segments x rows x
    utilities, or above 1e9 for conditions x rows.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, weight_type, groups, input_type
        As in [`audit_utility`][skcal.metrics.audit_utility].
    features : DataFrame, array-like or sparse matrix of shape (n_samples, n_columns)
        The columns that segments are made of; the model need not use them. Strings and
        categorical types are categories. Unnamed columns are called x0, x1, ...
    columns : list of str or int, default=None
        The columns of ``features`` to search. None is all.
    utility : str or utility, default=None
        See [`skcal.utilities`][skcal.utilities]. Of the default for several classes,
        the search affords the top class and, up to ten classes, each one's probability.
    max_depth : int, default=2
        The most conditions in a segment.
    n_resamples, random_state, n_jobs, verbose
        As in [`audit_utility`][skcal.metrics.audit_utility].

    Returns
    -------
    SegmentAudit

    See Also
    --------
    skcal.Multicalibration : Corrects the segments.
    skcal.plot.SegmentDisplay : Draws the worst ones.
    group_report : Errors in groups that you declare.

    Examples
    --------
    >>> from skcal.metrics import audit_segments
    >>> y = [0, 1] * 100 + [1, 1, 1, 1, 0] * 20
    >>> audit_segments(y, [0.5] * 300, features={"age": [30] * 200 + [70] * 100})
    In the 100 rows where age == 70, you predict a probability (class 1) of 0.5 and get
    0.8. That is not noise (z = ..., p = 0.005 over 3 segments).
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        groups=groups,
        features=features,
        weight_type=weight_type,
        input_type=input_type,
    )
    warn_of_few_clusters(sample)
    depth = check_integer("max_depth", max_depth, at_least=1)
    return audit_sample_segments(
        sample,
        *pose_search(sample, utility, columns, depth),
        n_resamples=n_resamples,
        random_state=random_state,
        n_jobs=n_jobs,
        verbose=verbose,
    )


def audit_sample_segments(
    sample: Sample,
    families: list[Family],
    segments: Segments,
    *,
    n_resamples: int = 199,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> SegmentAudit:
    """Audit the segments of a checked sample."""
    check_draws("n_resamples", n_resamples)
    scales, worst = [], None
    for family, member, residual, bands in _banded_members(families, sample):
        scales.append(_noise(segments, family, member, residual, sample))
        table = _describe(segments, family, member, residual, bands, sample)
        table.insert(3, "z", table.pop("error") / scales[-1])
        if worst is not None:
            table = table.where(table["z"] > worst["z"] * (1 + 1e-9), worst, axis=0)
        worst = table
    assert worst is not None
    statistic = partial(_largest_z, families, segments, scales)
    kinds: Any = [Relabelled, Flipped] if _has_plain_clusters(sample) else None
    seed = check_seed(random_state)
    null = null_statistics(statistic, sample, n_resamples, seed, n_jobs, verbose, kinds)
    # The draws are summed in single precision, and a tie must count against an alarm.
    worst.insert(4, "p_value", p_value(worst["z"].to_numpy() * (1 - 1e-4) - 1e-6, null))
    worst.insert(0, "segment", segments.names())
    order = np.argsort(-worst["z"].round(9).to_numpy(), kind="stable")
    failing = order[worst["p_value"].to_numpy()[order] <= SIGNIFICANCE]
    critical = float(np.quantile(null, 1 - SIGNIFICANCE))
    worst["is_copy"] = np.isin(np.arange(len(worst)), failing)
    distinct = _distinct(families, segments, scales, sample, failing, critical)
    worst.loc[distinct, "is_copy"] = False
    worst = worst.iloc[order].reset_index(drop=True)
    return SegmentAudit(float(worst["p_value"].iloc[0]), worst, segments.note)


def _distinct(
    families: list[Family],
    segments: Segments,
    scales: list[Array],
    sample: Sample,
    failing: Array,
    critical: float,
) -> list[int]:
    """Return the failing segments, worst first, that no worse ones account for.

    Most of such a segment's rows lie outside those, and fail by themselves.
    """
    distinct: list[int] = []
    outside = np.ones(len(sample), dtype=bool)
    while len(failing) and len(distinct) < MAX_DISTINCT:
        distinct.append(int(failing[0]))
        outside &= ~segments.rows_of(failing[0])
        left, whole = (
            segments.take(failing)
            .sums(np.column_stack([outside, np.ones(len(sample))]))
            .T
        )
        failing = failing[left > whole / 2]
        z, banded = np.zeros(len(failing)), _banded_members(families, sample)
        for (_, _, residual, bands), scale in (
            zip(banded, scales, strict=True) if len(z) else ()
        ):
            sums = _largest_sums(
                segments.take(failing), (residual * outside)[:, None], bands
            )
            z = np.maximum(z, sums[:, 0] / scale[failing])
        failing = failing[z > critical]
    return distinct


def _has_plain_clusters(sample: Sample) -> bool:
    return Observations.of(sample).are_clustered and not weights_follow_labels(sample)


def segment_calibration_error(
    y_true: Any,
    y_proba: Any,
    *,
    features: Any,
    columns: Any = None,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    input_type: str = "proba",
    utility: Any = None,
    max_depth: int = 2,
) -> float:
    """Return the largest error in a segment, times the root of its share of the rows.

    The segments and the bands of prediction are those of
    [`audit_segments`][skcal.metrics.audit_segments]. The root gives large and small
    segments about the same noise, so that neither kind decides the result by its size.
    Noise alone makes it positive; the audit tells whether it is real.

    Parameters
    ----------
    y_true, y_proba, features, columns, labels
        As in [`audit_segments`][skcal.metrics.audit_segments].
    pos_label, sample_weight, input_type, utility
        As in [`audit_segments`][skcal.metrics.audit_segments].
    max_depth : int, default=2
        The most conditions in a segment.

    Returns
    -------
    float
        The error, in the units of the payoffs.

    See Also
    --------
    skcal.model_selection.segment_scorer : The same, for a search.

    Examples
    --------
    >>> from skcal.metrics import segment_calibration_error
    >>> y, site = [0, 1] * 150 + [1] * 100, ["north"] * 300 + ["south"] * 100
    >>> segment_calibration_error(y, [0.5] * 400, features=site)
    0.25
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        features=features,
        input_type=input_type,
        read_weights=read_for_fit,
    )
    depth = check_integer("max_depth", max_depth, at_least=1)
    families, segments = pose_search(sample, utility, columns, depth)
    scale = np.sqrt(segments.sums(sample.weight[:, None]) * sample.size)
    return max(
        float((_largest_sums(segments, residual[:, None], bands) / scale).max())
        for _, _, residual, bands in _banded_members(families, sample)
    )


def pose_search(
    sample: Sample, utility: Any, columns: Any, max_depth: int | None
) -> tuple[list[Family], Segments]:
    """Return what to search, or refuse; without ``max_depth``, screen a wide table."""
    if utility is None:
        utility = default_utility(sample.classes, sample.pos_label, lean=True)
        if sample.pos_label is None and sample.n_classes > MAX_CLASSES_ONE_BY_ONE:
            utility = "top_class"
    families, counts = families_of(utility, sample), Observations.of(sample).count
    n_utilities = sum(family.size for family in families)
    if max_depth is None:
        risk = next(members(families[0], sample)).predicted
        return families, screen_segments(sample, counts, columns, n_utilities, risk)
    return families, find_segments(sample, counts, columns, max_depth, n_utilities)


def _banded_members(
    families: list[Family], sample: Sample
) -> Iterator[tuple[Family, Member, Array, list[Array]]]:
    """Yield each utility, its weighted residuals, and its bands of rows."""
    for family in families:
        outcomes = family.outcomes(sample, sample.y)
        for member in members(family, sample):
            # Half by weight and half by variance, which rare events concentrate.
            variance = family.variances(member, sample)
            mass = sample.weight * (
                variance + (sample.weight @ variance / sample.size or 1)
            )
            band = quantile_bins(
                member.predicted, mass, N_BANDS, 1e-12 * member.magnitude
            )
            bands = [np.flatnonzero(band == each) for each in np.unique(band)]
            yield family, member, residuals(member, outcomes, sample.weight), bands


def _largest_sums(segments: Segments, values: Array, bands: list[Array]) -> Array:
    """Return the largest absolute sum over adjacent bands, by segment and column."""
    total, peak, trough = np.zeros((3, len(segments), values.shape[1]), values.dtype)
    for rows in bands:
        total += segments.sums(values, rows)
        np.maximum(peak, total, out=peak)
        np.minimum(trough, total, out=trough)
    return peak - trough


def _largest_z(
    families: list[Family], segments: Segments, scales: list[Array], draws: Draws
) -> Array:
    largest = np.zeros(len(draws))
    banded = _banded_members(families, draws.sample)
    for (family, member, _, bands), scale in zip(banded, scales, strict=True):
        # In units of the whole sample's noise, any payoffs fit single precision.
        values = (draws.residuals(family, member) / scale[0]).T
        sums = _largest_sums(segments, values.astype(np.float32, order="C"), bands)
        largest = np.maximum(largest, (sums * (scale[0] / scale)[:, None]).max(axis=0))
    return largest


def _noise(
    segments: Segments, family: Family, member: Member, residual: Array, sample: Sample
) -> Array:
    """Return the standard deviation of each segment's summed residuals."""
    # A weight that depends on the label says little about what an event would weigh.
    observations, tied = Observations.of(sample), weights_follow_labels(sample)
    unit = np.minimum(sample.unit_weight, sample.unit_weight.min() if tied else np.inf)
    by_row = sample.weight * unit * family.variances(member, sample)
    variance = segments.sums(by_row[:, None])[:, 0]
    if _has_plain_clusters(sample):
        # A segment's own clusters would take its error for noise, so all rows speak.
        units, spread = (
            observations.units,
            sample.weight * np.sqrt(family.variances(member, sample)),
        )
        seen, most = (
            np.square(np.bincount(units, x)).sum() - x @ x for x in (residual, spread)
        )
        pairs = (
            segments.squared_sums(spread, units)
            - segments.sums(spread[:, None] ** 2)[:, 0]
        )
        variance = variance + ratio(seen, most, 0).clip(0, 1) * pairs
    elif tied:
        spread = residual / np.sqrt(observations.multiplicity)[observations.units]
        variance = np.maximum(
            variance, segments.squared_sums(spread, observations.units)
        )
    one_mistake = np.average(unit, weights=observations.count) ** 2
    if not family.is_indicator:
        squares = np.square(residual / sample.weight)
        mass = observations.count * squares
        one_mistake *= np.average(squares, weights=mass) if mass.any() else 0
    rounding = (1e-6 * (member.magnitude or 1) * sample.size) ** 2 / observations.number
    return np.sqrt(np.maximum(variance, max(FEWEST_MISTAKES * one_mistake, rounding)))


def _describe(
    segments: Segments,
    family: Family,
    member: Member,
    residual: Array,
    bands: list[Array],
    sample: Sample,
) -> pd.DataFrame:
    """Tabulate one utility in every segment, with its worst stretch of bands."""
    sign = -1 if family.is_cost else 1
    predicted, bands = sign * member.predicted + 0.0, bands[::sign]
    weight = sample.weight
    values = np.column_stack(
        [Observations.of(sample).count, weight, weight * predicted, sign * residual]
    )
    by_band = [segments.sums(values, rows) for rows in bands]
    count, mass, expected, excess = np.cumsum([0 * by_band[0], *by_band], axis=0).T
    # Rounding must not choose among equal extremes, as it would across empty bands.
    level = (excess / (np.ptp(excess, axis=1, keepdims=True) + 1e-300)).round(9)
    first, last = np.sort([level.argmin(axis=1), level.argmax(axis=1)], axis=0)
    last[last == first] = len(bands)
    each = np.arange(len(segments))
    start = (count <= count[each, first, None]).sum(axis=1) - 1
    error = excess[each, last] - excess[each, first]
    shown = np.where(count[each, last] - count[each, first] < MIN_CELL, np.nan, 1)
    return pd.DataFrame(
        {
            "rows": count[:, -1].astype(int),
            "predicted": expected[:, -1] / mass[:, -1],
            "realized": (expected + excess)[:, -1] / mass[:, -1],
            "error": abs(error),
            "quantity": family.describe(member.position),
            "low": shown * np.array([predicted[rows].min() for rows in bands])[start],
            "high": shown
            * np.array([predicted[rows].max() for rows in bands])[last - 1],
            "gap": shown * error / (mass[each, last] - mass[each, first]),
        }
    )
