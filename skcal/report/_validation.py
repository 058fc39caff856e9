"""One call for everything that the reviewer of a risk model asks for."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._estimator import check_predictions
from .._inputs import Sample, check_number, check_same_order, check_seed, name_of
from .._noise import warn_of_few_clusters
from ..losses import LOG_LOSS
from ..metrics import ErrorBounds, SegmentAudit, UtilityAudit
from ..metrics._audits import (
    MAX_CONFIDENCE,
    SIGNIFICANCE,
    audit_sample,
    audit_sample_segments,
    bounds_of_sample,
)
from ..metrics._populations import by_population
from ..metrics._validation import (
    Event,
    benefit_table,
    class_events,
    place_in_bins,
    rate_table,
    reliability,
    residual_curve,
    sample_statistics,
    smooth_reliability,
)
from ..plot._figures import class_picture, curve_picture, group_picture, segment_picture
from ..utilities import ClassWise
from ..utilities._families import bind, pinned
from ..utilities._search import members
from ._findings import describe_rows, findings
from ._page import Page

# Enough to find one bad group among 500 at the 5% level.
MAX_GROUP_DRAWS = 20_000
MAX_GROUPS_DRAWN = 60
FROM_AUDIT = ("quantity", "error", "noise_floor", "p_value")


@dataclass(frozen=True, repr=False, eq=False)
class ValidationReport(Page):
    """The result of [`validate`][skcal.report.validate]; a notebook shows its page.

    Attributes
    ----------
    statistics : DataFrame
        As from [`validation_statistics`][skcal.metrics.validation_statistics].
    audit : UtilityAudit
        Where ``utility`` is furthest off, and whether that is noise.
    bounds : ErrorBounds
        The least and the most that its true error can be.
    label : class label
        The class of the next two tables: the second of two, or else the one whose
        ``ici`` is most clearly above 0.
    reliability : DataFrame
        As from [`reliability_table`][skcal.metrics.reliability_table].
    net_benefit : DataFrame
        As from [`net_benefit`][skcal.metrics.net_benefit].
    groups : DataFrame or None
        A row per value of ``sensitive_features``, the most clearly miscalibrated first.
        ``rows``, ``predicted``, ``observed``, ``lower`` and ``upper`` are as in
        ``reliability``; with more than two classes they are about the top class being
        right. ``log_loss`` follows, and the audit's ``quantity``, ``error``,
        ``noise_floor`` and ``p_value``, which has Holm's correction for their number.
    segments : SegmentAudit or None
        With ``features``, as from [`audit_segments`][skcal.metrics.audit_segments].
    confidence : float
        The level of the intervals and bounds.

    See Also
    --------
    skcal.report.validate

    Examples
    --------
    >>> from skcal.report import validate
    >>> report = validate([0, 0, 0, 1] * 100, [0.1, 0.2, 0.6, 0.5] * 100)
    >>> float(report.statistics.loc["observed_expected", "estimate"].round(2))
    0.71
    """

    statistics: pd.DataFrame
    audit: UtilityAudit
    bounds: ErrorBounds
    label: Any
    reliability: pd.DataFrame
    net_benefit: pd.DataFrame
    groups: pd.DataFrame | None
    segments: SegmentAudit | None
    confidence: float
    _rows: str = ""
    _curves: dict[str, Any] = field(default_factory=dict)

    _template = "validation.html"

    def summary(self) -> str:
        """Return the findings in plain words, a paragraph per line."""
        return "\n".join([self._rows, *findings(self)])

    def __repr__(self) -> str:
        return self.summary()

    def _pictures(self) -> dict[str, bytes]:
        pictures = {
            "class": class_picture(self._curves["class"], self.net_benefit),
            "utility": curve_picture({None: self._curves["utility"]}),
        }
        if self.groups is not None:
            pictures["groups"] = group_picture(self.groups.head(MAX_GROUPS_DRAWN))
        if self.segments is not None:
            pictures["segments"] = segment_picture(self.segments)
        return pictures


def validate(
    y_true: Any,
    y_proba: Any,
    *,
    sensitive_features: Any = None,
    features: Any = None,
    utility: Any = None,
    thresholds: Any = None,
    bins: Any = None,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    weight_type: str = "auto",
    input_type: str = "proba",
    confidence: float = 0.95,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> ValidationReport:
    """Validate predicted probabilities on rows that the model was not fitted to.

    The result holds the usual statistics, the reliability and decision curves, a test
    of calibration with bounds on the error, and the groups and segments that fail. It
    sums them up in plain words, and writes them as one offline page.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, groups, weight_type, input_type
        As in [`audit_utility`][skcal.metrics.audit_utility].
    sensitive_features : array-like or DataFrame, default=None
        Populations to report on. Several columns give their intersections.
    features : array-like or DataFrame, default=None
        Columns to search for segments that fail, and for costs that vary by row.
    utility : str or utility, default=None
        What to test and to bound, overall and in each group.
    thresholds : array-like, default=None
        As in [`net_benefit`][skcal.metrics.net_benefit].
    bins : int or array-like, default=None
        As in [`reliability_table`][skcal.metrics.reliability_table]. None is ten bins:
        of equal weight for two classes, and of equal width for more.
    confidence : float, default=0.95
        The level of the intervals and bounds. Tests are judged at 5%.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draws.
    n_jobs : int, default=None
        Workers for the draws. The result does not depend on it.

    Returns
    -------
    ValidationReport

    See Also
    --------
    skcal.model_selection.compare_calibrators : Chooses a map to mend what is found.

    Examples
    --------
    >>> import numpy as np
    >>> from skcal.report import validate
    >>> rng = np.random.default_rng(0)
    >>> risk = rng.uniform(0, 0.5, 2000)
    >>> report = validate(rng.random(2000) < 1.5 * risk, risk)
    >>> print(report.summary())
    2,000 rows...
    The probabilities are miscalibrated...
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        of_one_event=True,
        groups=groups,
        sensitive_features=sensitive_features,
        features=features,
        weight_type=weight_type,
        input_type=input_type,
    )
    level = check_number("confidence", confidence, above=0, at_most=MAX_CONFIDENCE)
    seed = check_seed(random_state)
    check_same_order(y_true=y_true, y_proba=y_proba, bins=bins)
    is_binary, utility = sample.pos_label is not None, pinned(utility)
    warn_of_few_clusters(sample)

    statistics = sample_statistics(sample, level)
    label = sample.pos_label
    if not is_binary:
        distances = statistics.xs("ici", level="statistic")
        label = distances.sort_values(["lower", "estimate"]).index.tolist()[-1]
    if bins is None:
        bins = 10 if is_binary else np.arange(1, 10) / 10
    (event,) = class_events(sample, label)
    rates = rate_table(event, *place_in_bins(event, bins), level)
    net_benefit = benefit_table(event, thresholds, level)

    draws: dict[str, Any] = {"random_state": seed, "n_jobs": n_jobs}
    audit = audit_sample(sample, utility, **draws)
    curves = {
        "class": smooth_reliability(sample, ClassWise(label), level),
        "utility": (
            reliability(sample, audit.utility),
            residual_curve(sample, audit.utility),
        ),
    }
    bounds = bounds_of_sample(sample, utility, level, seed, n_jobs)
    by_group = segments = None
    if sensitive_features is not None:
        by_group = _population_table(
            event if is_binary else _top_class(sample), utility, level, draws
        )
    if features is not None:
        segments = audit_sample_segments(sample, utility, **draws)
    tables = rates, net_benefit, by_group, segments
    return ValidationReport(
        statistics, audit, bounds, label, *tables, level, describe_rows(event), curves
    )


def _top_class(sample: Sample) -> Event:
    (family,) = bind("top_class", sample.classes)
    (member,) = members(family, sample)
    return Event(
        sample, member.realize(family.outcomes(sample, sample.y)), member.predicted
    )


def _population_table(
    event: Event, utility: Any, confidence: float, draws: dict[str, Any]
) -> pd.DataFrame:
    names, codes = event.sample.membership.names, event.sample.membership.cells
    index = pd.Index(map(name_of, names.tolist()), name="group")
    table = rate_table(event, codes, index, confidence).loc[:, :"upper"]
    # Only a group that beats every draw needs enough of them to survive the correction.
    enough = min(round(2 * len(names) / SIGNIFICANCE), MAX_GROUP_DRAWS)

    def measure(part: Sample) -> dict[str, Any]:
        audit = audit_sample(part, utility, **draws)
        if audit.p_value <= 0.01 and enough > 199:
            audit = audit_sample(part, utility, n_resamples=enough, **draws)
        found = {name: getattr(audit, name) for name in FROM_AUDIT}
        return {"log_loss": LOG_LOSS.mean(part), **found}

    audits = by_population(event.sample, measure).set_axis(index)
    table = pd.concat([table, audits], axis=1)
    excess = table["error"] - table["noise_floor"]
    table = table.iloc[np.lexsort((-excess, table["p_value"]))]
    holm = table["p_value"] * np.arange(len(table), 0, -1)
    return table.assign(p_value=holm.cummax().clip(upper=1))
