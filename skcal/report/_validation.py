"""One call for everything that the reviewer of a risk model asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from .._estimator import check_predictions
from .._inputs import Sample, check_number, check_same_order, check_seed, name_of
from .._noise import merged_bins, warn_of_few_clusters
from ..metrics import ErrorBounds, SegmentAudit, UtilityAudit
from ..metrics._audits import (
    MAX_CONFIDENCE,
    audit_sample,
    audit_sample_segments,
    bounds_of_sample,
    pose_search,
    published_audit,
)
from ..metrics._validation import (
    MIN_CELL,
    Event,
    benefit_table,
    class_events,
    place_in_bins,
    published_curves,
    published_smooth,
    rate_table,
    rounded_outward,
    sample_statistics,
    total_p_value,
)
from ..plot._figures import class_picture, curve_picture, group_picture, segment_picture
from ..utilities import ClassWise, Decision
from ..utilities._families import families_of, pinned
from ._differences import differences, money
from ._findings import comparisons, describe_rows, findings
from ._page import Page
from ._populations import population_table
from ._verdicts import MOST_CHECKS, class_tests, report_tests, verdict_table

MAX_GROUPS_DRAWN = 60
MAX_MODELS = 10
MAX_SEARCHED_ROWS = 200_000
UNNAMED = "the model"


@dataclass(frozen=True, repr=False, eq=False)
class ValidationReport(Page):
    """The result of [`validate`][skcal.report.validate]; a notebook shows its page.

    It holds no row's score or label: curves lie on a grid of round numbers, and a grade
    or group of under five rows shows only its size. With several models, the attributes
    from ``statistics`` to ``segments`` are the first one's.

    Attributes
    ----------
    verdicts : DataFrame
        Each clear failure, and the worst finding of each check that passes: ``check``,
        ``subject``, ``finding``, ``p_value`` and ``fails``, after ``model`` if there
        are several. The p-values allow for the whole table.
    statistics : DataFrame
        As from [`validation_statistics`][skcal.metrics.validation_statistics].
    audit : UtilityAudit
        Where ``utility`` is furthest off, and whether that is noise.
    bounds : ErrorBounds
        The least and the most that its true error can be.
    label : class label
        The class of the next two tables: ``pos_label``, or else the one whose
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
    models : dict of ValidationReport, or None
        If ``y_proba`` is a dict, each model's own report.
    differences : DataFrame or None
        Each further model less the first, by model and statistic: ``auc`` for one
        event, ``log_loss``, ``brier``, and ``cost`` under a ``Decision``. The columns
        are ``estimate``, ``lower`` and ``upper``, and the intervals are paired by row.
    costs, savings : DataFrame or None
        Under a ``Decision``, with the same columns: the cost per row of each model and
        of the best fixed action, and how much less each model costs than each of those.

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
    models: dict[Any, "ValidationReport"] | None = None
    differences: pd.DataFrame | None = None
    costs: pd.DataFrame | None = None
    savings: pd.DataFrame | None = None
    _class_tests: tuple[tuple[Any, ...], ...] = ()
    _n_models: int = 1

    _template = "validation.html"

    @property
    def verdicts(self) -> pd.DataFrame:
        """Each clear failure, and the worst finding of each check that passes."""
        if self.models is None:
            return self._own_verdicts()
        tables = {name: each._own_verdicts() for name, each in self.models.items()}
        parts = [
            table.assign(model=[name] * len(table)) for name, table in tables.items()
        ]
        table = pd.concat(parts)[["model", *parts[0].columns[:-1]]]
        return table.sort_values(
            "fails", ascending=False, kind="stable", ignore_index=True
        )

    def summary(self) -> str:
        """Return the findings in plain words, a paragraph per line."""
        if self.models is None:
            return "\n".join([*self._findings(), *comparisons(self)])
        lines = list(comparisons(self))
        for name, each in self.models.items():
            lines += [f"{name_of(name)}:", *each._findings()]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.summary()

    def _own_verdicts(self) -> pd.DataFrame:
        return verdict_table(list(report_tests(self)), self._n_models)

    def _findings(self) -> list[str]:
        return [self._rows, *findings(self)]

    def _parts(self) -> dict[Any, "ValidationReport"]:
        return self.models or {UNNAMED: self}

    def _pictures(self) -> dict[str, bytes]:
        pictures = {}
        for number, each in enumerate(self._parts().values()):
            curves = each._curves
            pictures[f"class {number}"] = class_picture(
                curves["class"], each.net_benefit
            )
            pictures[f"utility {number}"] = curve_picture({None: curves["utility"]})
            if each.groups is not None and len(shown := each.groups.dropna()):
                pictures[f"groups {number}"] = group_picture(
                    shown.head(MAX_GROUPS_DRAWN)
                )
            if each.segments is not None:
                pictures[f"segments {number}"] = segment_picture(each.segments)
        return pictures


def validate(
    y_true: Any,
    y_proba: Any,
    *,
    sensitive_features: Any = None,
    features: Any = None,
    columns: Any = None,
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
    y_true, labels, pos_label, sample_weight, groups, weight_type, input_type
        As in [`audit_utility`][skcal.metrics.audit_utility].
    y_proba : array-like, or dict of them
        The probabilities, or those of up to ten models by name, the champion first.
    sensitive_features : array-like or DataFrame, default=None
        Populations to report on. Several columns give their intersections.
    features : array-like or DataFrame, default=None
        Columns to search for segments that fail, and for costs that vary by row.
    columns : list of str or int, default=None
        The columns of ``features`` to search; None is all. Too many for a search of a
        few seconds are screened, and the report says so.
    utility : str or utility, default=None
        What to test and to bound, overall and in each group. A ``Decision`` adds the
        money.
    thresholds : array-like, default=None
        As in [`net_benefit`][skcal.metrics.net_benefit].
    bins : int or array-like, default=None
        As in [`reliability_table`][skcal.metrics.reliability_table]. None is ten bins:
        of equal weight for two classes, and of equal width for more.
    confidence : float, default=0.95
        The level of the intervals and bounds. The verdicts share a level of 5%.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draws.
    n_jobs : int, default=None
        Workers for the draws. The result does not depend on it.

    Returns
    -------
    ValidationReport

    See Also
    --------
    skcal.model_selection.compare_calibrators : Chooses a map to correct what is found.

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
    level = check_number("confidence", confidence, above=0, at_most=MAX_CONFIDENCE)
    seed, utility = check_seed(random_state), pinned(utility)
    is_named = isinstance(y_proba, Mapping)
    given = dict(y_proba) if is_named else {UNNAMED: y_proba}
    if not 1 <= len(given) <= MAX_MODELS:
        raise ValueError(
            f"y_proba holds {len(given)} models. Pass 1 to {MAX_MODELS} of them at a "
            "time."
        )
    if columns is not None and features is None:
        raise ValueError("columns names columns of features. Pass features too.")
    check_same_order(
        y_true=y_true, bins=bins, **{f"y_proba[{k!r}]": v for k, v in given.items()}
    )
    samples = {}
    for name, proba in given.items():
        try:
            samples[name] = check_predictions(
                y_true,
                proba,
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
        except ValueError as error:
            if is_named:
                raise ValueError(f"For the model {name!r}: {error}") from error
            raise
    first = next(iter(samples.values()))
    if any(each.n_classes != first.n_classes for each in samples.values()):
        raise ValueError("The models in y_proba must have the same number of columns.")
    # The weights mean the same, whichever model's scores stand beside them.
    samples = {k: replace(v, unit_weight=first.unit_weight) for k, v in samples.items()}
    warn_of_few_clusters(first)

    # Whatever can be refused is tried before the work.
    families_of(utility, first)
    event = next(class_events(first))
    benefit_table(event, thresholds, level)
    place_in_bins(event, 10 if bins is None else bins)
    tables = (
        money(samples, utility, level)
        if isinstance(utility, Decision)
        else (None, None)
    )
    search = (
        None
        if features is None
        else pose_search(_searched(first), utility, columns, None)
    )

    settings = utility, thresholds, bins, search, level, len(samples), seed, n_jobs
    reports = {name: _report(each, *settings) for name, each in samples.items()}
    decision = utility if isinstance(utility, Decision) else None
    return replace(
        next(iter(reports.values())),
        models=reports if is_named else None,
        differences=differences(samples, decision, level) if len(samples) > 1 else None,
        costs=tables[0],
        savings=tables[1],
    )


def _report(
    sample: Sample,
    utility: Any,
    thresholds: Any,
    bins: Any,
    search: Any,
    level: float,
    n_models: int,
    seed: int,
    n_jobs: int | None,
) -> ValidationReport:
    """Validate one of ``n_models`` models."""
    statistics, label = sample_statistics(sample, level), sample.pos_label
    if label is None:
        distances = statistics.xs("ici", level="statistic")
        label = distances.sort_values(["lower", "estimate"]).index.tolist()[-1]
    if bins is None:
        bins = np.arange(1, 10) / 10 if sample.pos_label is None else 10
    (event,) = class_events(sample, label)
    tested = [
        (
            each.label,
            total_p_value(each),
            min(each.n_carrying, each.observations.degrees_of_freedom),
        )
        for each in class_events(sample)
    ]
    # Each check's least p-value must survive the correction for all of them.
    draws: dict[str, Any] = {"random_state": seed, "n_jobs": n_jobs}
    audit = audit_sample(sample, utility, n_resamples=200 * n_models - 1, **draws)
    curves = {
        "class": published_smooth(sample, ClassWise(label), level),
        "utility": published_curves(sample, audit.utility),
    }
    by_group = segments = None
    if sample.sensitive_features is not None:
        shown = None if sample.pos_label is None else event
        n_tables = 2 * MOST_CHECKS * n_models
        by_group = _hide_small(
            population_table(shown, sample, utility, level, n_tables, seed, n_jobs)
        )
        # A hidden line's rank would tell how surprising its labels are.
        is_small = by_group["rows"] < MIN_CELL
        by_group = pd.concat([by_group[~is_small], by_group[is_small].sort_index()])
    if search is not None:
        segments = audit_sample_segments(
            _searched(sample), *search, n_resamples=400 * n_models - 1, **draws
        )
        if len(sample) > MAX_SEARCHED_ROWS:
            note = (
                f"Segments were searched in a random {MAX_SEARCHED_ROWS:,} of the rows."
            )
            segments = replace(segments, _note=f"{note} {segments._note}".strip())
        table = segments.segments
        table["low"], table["high"] = rounded_outward(table["low"], table["high"])
    return ValidationReport(
        statistics,
        published_audit(audit, sample),
        bounds_of_sample(sample, utility, level, seed, n_jobs),
        label,
        _rates_by_bin(event, bins, level),
        benefit_table(event, thresholds, level),
        by_group,
        segments,
        level,
        describe_rows(event),
        curves,
        _class_tests=tuple(map(tuple, class_tests(statistics, tested, level))),
        _n_models=n_models,
    )


def _searched(sample: Sample) -> Sample:
    """Return the rows in which to search for segments; all models get the same."""
    if len(sample) <= MAX_SEARCHED_ROWS:
        return sample
    rows = np.random.default_rng(0).choice(
        len(sample), MAX_SEARCHED_ROWS, replace=False
    )
    return sample.take(np.sort(rows))


def _rates_by_bin(event: Event, bins: Any, level: float) -> pd.DataFrame:
    place, names = place_in_bins(event, bins)
    if isinstance(names, pd.RangeIndex):
        place = merged_bins(place, event.observations.count, MIN_CELL)
    table = rate_table(event, place, names, level)
    table["min_proba"], table["max_proba"] = rounded_outward(
        table["min_proba"], table["max_proba"]
    )
    return _hide_small(table)


def _hide_small(table: pd.DataFrame) -> pd.DataFrame:
    """Keep only the size of a line whose figures would be those of single rows."""
    return table.where(table["rows"] >= MIN_CELL).assign(rows=table["rows"])
