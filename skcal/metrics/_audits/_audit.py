"""Where a utility is furthest off, and whether that is more than noise."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array
from ..._estimator import check_predictions
from ..._inputs import (
    Sample,
    check_draws,
    check_seed,
    name_of,
    readable,
)
from ..._noise import Observations, warn_of_few_clusters
from ...utilities import ClassWise
from ...utilities._families import families_of
from ...utilities._search import members, worst_members
from .._validation import MIN_CELL, class_events, rounded_outward, total_p_value
from ._draws import p_value
from ._null_errors import null_errors

SIGNIFICANCE = 0.05
# Of the default's chance of a false alarm, this much goes to the totals of the classes.
TOTALS_SHARE = 0.1


class _Cases(NamedTuple):
    """Some rows, in the numbers that a sentence gives of them."""

    quantity: str
    share: float
    low: float
    high: float
    predicted: float
    realized: float

    @classmethod
    def of(
        cls,
        quantity: str,
        sample: Sample,
        rows: Array,
        predicted: Array,
        realized: Array,
    ) -> "_Cases":
        weight, predicted = sample.weight[rows], predicted[rows]
        means = np.average([predicted, realized[rows]], axis=1, weights=weight)
        numbers = weight.sum() / sample.size, predicted.min(), predicted.max(), *means
        return cls(quantity, *map(float, numbers))

    def words(self, is_cost: bool) -> str:
        quantity = self.quantity
        if np.isnan(self.predicted):
            return (
                f"fewer than {MIN_CELL} cases, the predicted {quantity} is furthest off"
            )
        if is_cost and min(self.predicted, self.realized) > 0:
            is_cost, quantity = False, quantity.replace("cost", "profit", 1)
        sign, verb = (-1, "incur") if is_cost else (1, "get")
        values = sign * np.array([*(self.low, self.high)[::sign], *self[-2:]])
        if is_cost:
            # Next to a cost of 2,500, one of 1e-06 reads better as 0.
            values[abs(values) < 1e-4 * abs(values[2:]).max()] = 0
        low, high, predicted, realized = _told_apart(values)
        where = low if low == high else f"{low} to {high}"
        share = (
            f"{100 * self.share:.2g}" if self.share < 0.01 else round(100 * self.share)
        )
        return (
            f"the {share}% of cases where you expect a {quantity} of {where}, "
            f"you predict {predicted} and {verb} {realized}"
        )


def _told_apart(values: Array) -> list[str]:
    """Write numbers with enough digits to tell the last two apart, and from 1."""
    predicted, realized = values[-2:]
    pairs = (predicted, realized), (predicted, 1), (realized, 1)
    hidden = [
        abs(a - b)
        for a, b in pairs
        if readable(a) == readable(b) and abs(a - b) > 1e-9 * abs(a)
    ]
    if not hidden:
        return [readable(value) for value in values]
    decimals = max(1 - int(np.floor(np.log10(min(hidden)))), 0)
    return [f"{value + 0.0:,.{decimals}f}" for value in values]


@dataclass(frozen=True, repr=False)
class UtilityAudit:
    """The result of ``audit_utility``; it prints as a sentence.

    The numbers are utilities, so under a cost matrix they are negated costs. The
    sentence speaks of costs. If a family's worst member is an accuracy or a probability
    of two classes, the sentence speaks of the positive class.

    Attributes
    ----------
    error : float
        The calibration error, ``share * abs(realized - predicted)``.
    utility : utility
        The worst member of the family.
    interval : tuple of float
        The least and greatest predicted utility of the worst rows.
    share : float
        Their weighted share of all rows.
    predicted, realized : float
        Their mean predicted and realised utility.
    noise_floor : float
        The mean error of a calibrated model that makes the same predictions.
    p_value : float
        The chance that such a model's error, over the whole family, is as large. The
        default for several classes also tests each one's total, which shows a fault in
        a rare class, and allows for both.
    quantity : str
        What the worst member predicts, in words.
    is_cost : bool
        Whether the utility is a negated cost.
    counted_rows : int or None
        The number of observations, if the weights were read as counts.

    See Also
    --------
    skcal.metrics.audit_utility

    Examples
    --------
    >>> from skcal.metrics import audit_utility
    >>> audit = audit_utility([0, 1] * 100, [0.75] * 200, utility="top_class")
    >>> audit.predicted, audit.realized
    (0.75, 0.5)
    """

    error: float
    utility: Any
    interval: tuple[float, float]
    share: float
    predicted: float
    realized: float
    noise_floor: float
    p_value: float
    quantity: str
    is_cost: bool
    counted_rows: int | None
    _by_second_class: tuple[_Cases, ...] | None = None
    _total_off: str = ""

    def _cases(self) -> _Cases:
        return _Cases(
            self.quantity, self.share, *self.interval, self.predicted, self.realized
        )

    def _finding(self) -> str:
        sides = self._by_second_class or [self._cases()]
        parts = [cases.words(self.is_cost) for cases in sides]
        return self._total_off or f"For {'; for '.join(parts)}"

    def __repr__(self) -> str:
        verdict = "is not noise" if self.p_value <= SIGNIFICANCE else "could be noise"
        rows = self.counted_rows
        counted = f"; weights counted as {rows:,} rows" if rows else ""
        sizes = (
            f"error {readable(self.error)}, noise floor {readable(self.noise_floor)}, "
        )
        return (
            f"{self._finding()}, and that {verdict} ({sizes * (not self._total_off)}"
            f"p = {self.p_value:.2g}{counted})."
        )


def audit_utility(
    y_true: Any,
    y_proba: Any,
    *,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    weight_type: str = "auto",
    features: Any = None,
    input_type: str = "proba",
    utility: Any = None,
    n_resamples: int = 199,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> UtilityAudit:
    """Find the worst utility and interval, and test whether the error is real.

    The null hypothesis is that the model is fully calibrated: each label follows its
    row's probabilities. Labels are redrawn from them and the same search is run on each
    draw. The p-value is therefore valid for the whole family at any sample size, if the
    rows are independent and the model was not fitted to them. A large p-value does not
    show that the error is small: for that, see
    [`utility_error_bounds`][skcal.metrics.utility_error_bounds].

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, features, input_type, utility
        As in [`utility_calibration_error`][skcal.metrics.utility_calibration_error].
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts. Weights may depend on the label, as after
        downsampling.
    groups : array-like of shape (n_samples,), default=None
        Rows that share a value are not independent, such as one patient's. The noise
        is then at least what the spread between groups shows, and the p-value is
        approximate. Fewer than 20 groups give a warning.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        ``"counts"`` are repeated rows. With ``"sampling"`` each row is one observation,
        as for survey weights, amounts and downsampled rows. ``"auto"`` is sampling,
        unless the rows are a table of counts, with one for each prediction and label.
    n_resamples : int, default=199
        The number of draws. The least p-value is ``1 / (n_resamples + 1)``.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draws.
    n_jobs : int, default=None
        Workers for the draws. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    UtilityAudit

    See Also
    --------
    utility_error_bounds : How large the true error can be.
    audit_segments : The same test within segments of the features.

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import audit_utility
    >>> from skcal.utilities import Decision
    >>> costs = Decision([[0, 100], [800, 100]])
    >>> audit_utility([0] * 80 + [1] * 20, [0.05] * 100, utility=costs)
    For the 100% of cases where you expect a cost of 40, you predict 40 and incur 160,
    and that is not noise (error 120, noise floor ..., p = 0.005).
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        groups=groups,
        weight_type=weight_type,
        features=features,
        input_type=input_type,
    )
    warn_of_few_clusters(sample)
    return audit_sample(
        sample,
        utility,
        n_resamples=n_resamples,
        random_state=random_state,
        n_jobs=n_jobs,
        verbose=verbose,
    )


def audit_sample(
    sample: Sample,
    utility: Any,
    *,
    n_resamples: int = 199,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> UtilityAudit:
    """Audit a checked sample."""
    check_draws("n_resamples", n_resamples)
    observations = Observations.of(sample)
    families = families_of(utility, sample)
    worst = worst_members(families, sample)[0]
    member, interval = worst.locate(sample)
    realized = member.realize(worst.family.outcomes(sample, sample.y))
    quantity = worst.family.describe(worst.position)
    cases = _Cases.of(quantity, sample, interval.rows, member.predicted, realized)
    seed = check_seed(random_state)
    null = null_errors(families, sample, n_resamples, seed, n_jobs, verbose)
    is_choice = sum(family.size for family in families) > 1
    restated = is_choice and sample.n_classes == 2 and worst.family.is_indicator
    by_top_class = not isinstance(worst.family.utility(worst.position), ClassWise)
    audit = UtilityAudit(
        error=worst.error,
        utility=worst.family.utility(worst.position),
        interval=(cases.low, cases.high),
        share=cases.share,
        predicted=cases.predicted,
        realized=cases.realized,
        noise_floor=float(null.mean()),
        p_value=float(p_value(worst.error - 1e-12 * member.magnitude, null)),
        quantity=cases.quantity,
        is_cost=worst.family.is_cost,
        counted_rows=round(observations.number) if observations.are_counted else None,
        _by_second_class=(
            _by_second_class(sample, interval.rows, by_top_class) if restated else None
        ),
    )
    is_default_family = utility is None and sample.pos_label is None
    return _with_class_totals(audit, sample) if is_default_family else audit


def _with_class_totals(audit: UtilityAudit, sample: Sample) -> UtilityAudit:
    """Also test each class's total, since a rare class's error is never the largest."""
    tests = ((total_p_value(each), each) for each in class_events(sample))
    least, event = min(tests, key=lambda test: test[0])
    own, of_totals = (
        audit.p_value / (1 - TOTALS_SHARE),
        least * sample.n_classes / TOTALS_SHARE,
    )
    audit = replace(audit, p_value=min(own, of_totals, 1.0))
    if not of_totals <= SIGNIFICANCE < own:
        return audit
    rates = readable(float(event.share @ event.proba)), readable(event.rate)
    words = "For class {}, you predict a rate of {} and get {}"
    return replace(audit, _total_off=words.format(name_of(event.label), *rates))


def published_audit(audit: UtilityAudit, sample: Sample) -> UtilityAudit:
    """Return an audit that holds no row's own score or outcome."""
    n_rows = Observations.of(sample).number

    def blurred(cases: _Cases) -> _Cases:
        low, high = map(float, rounded_outward(cases.low, cases.high))
        if cases.share * n_rows < MIN_CELL - 1e-9:
            return _Cases(cases.quantity, cases.share, *[np.nan] * 4)
        return cases._replace(low=low, high=high)

    own = blurred(audit._cases())
    return replace(
        audit,
        interval=(own.low, own.high),
        predicted=own.predicted,
        realized=own.realized,
        _by_second_class=tuple(map(blurred, audit._by_second_class or ())) or None,
    )


def _by_second_class(sample: Sample, rows: Array, split: bool) -> tuple[_Cases, ...]:
    """Restate rows of two classes; a range of confidence is two ranges of risk."""
    (family,) = families_of(None, sample)
    risk = next(members(family, sample)).predicted
    is_high = (risk[rows] > 0.5) & split
    return tuple(
        _Cases.of(
            family.describe(0),
            sample,
            side,
            risk,
            sample.classes[sample.y] == sample.pos_label,
        )
        for side in (rows[~is_high], rows[is_high])
        if len(side)
    )
