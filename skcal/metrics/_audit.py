"""Where a utility is furthest off, and whether that is more than noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import (
    Array,
    Sample,
    check_integer,
    check_predictions,
    check_seed,
    readable,
)
from .._estimator import run_parallel
from ..utilities._base import Family
from ..utilities._families import bind
from ..utilities._search import relabelled_errors, worst_members
from ._resampling import draw_labels, independent_rows, seeded_batches

SIGNIFICANCE = 0.05


@dataclass(frozen=True, repr=False)
class UtilityAudit:
    """The result of :func:`audit_utility`; it prints as a sentence.

    The numbers are utilities, so under a cost matrix they are negated costs. The
    sentence speaks of costs.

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
        The chance that such a model's error, over the whole family, is as large.
    quantity : str
        What the worst member predicts, in words.
    is_cost : bool
        Whether the utility is a negated cost.
    counted_rows : int or None
        The number of observations, if whole-number weights were read as counts.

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

    def __repr__(self) -> str:
        sign, verb = (-1, "incur") if self.is_cost else (1, "get")
        values = sign * np.array(
            [*self.interval[::sign], self.predicted, self.realized]
        )
        # Next to a cost of 2,500, one of 1e-06 reads better as 0.
        values[abs(values) < 1e-4 * abs(values).max()] = 0
        low, high, predicted, realized = map(readable, values)
        where = low if low == high else f"{low} to {high}"
        share = f"{self.share:.0%}" if self.share >= 0.01 else f"{self.share:.2%}"
        verdict = "is not noise" if self.p_value <= SIGNIFICANCE else "could be noise"
        rows = self.counted_rows
        counted = f"; weights counted as {rows:,} rows" if rows else ""
        return (
            f"For the {share} of cases where you expect a {self.quantity} of {where}, "
            f"you predict {predicted} and {verb} {realized}, and that {verdict} (error "
            f"{readable(self.error)}, noise floor {readable(self.noise_floor)}, "
            f"p = {self.p_value:.2g}{counted})."
        )


def audit_utility(
    y_true: Any,
    y_proba: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    utility: Any = "combined",
    n_resamples: int = 199,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> UtilityAudit:
    """Find the worst utility and interval, and test whether the error is real.

    Labels are redrawn from the predictions and the same search is run on each draw.
    The p-value is therefore valid for the whole family at any sample size, if the rows
    are independent and the model was not fitted to them.

    Parameters
    ----------
    y_true, y_proba, labels, utility
        As in :func:`utility_calibration_error`.
    sample_weight : array-like of shape (n_samples,), default=None
        Whole numbers count as repeated rows. With any other weights, each row is one
        observation; divide survey weights by their mean to have them read so.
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

    Examples
    --------
    >>> from skcal.metrics import audit_utility
    >>> from skcal.utilities import Decision
    >>> costs = Decision([[0, 100], [800, 100]])
    >>> audit_utility([0] * 80 + [1] * 20, [0.05] * 100, utility=costs)
    For the 100% of cases where you expect a cost of 40, you predict 40 and incur 160,
    and that is not noise (error 120, noise floor ..., p = 0.005).
    """
    return audit_sample(
        check_predictions(y_true, y_proba, labels, sample_weight),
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
    check_integer("n_resamples", n_resamples, at_least=1)
    n_rows, sample = len(sample), independent_rows(sample)
    families = bind(utility, sample.classes)
    worst = worst_members(families, sample)[0]
    member, interval = worst.locate(sample)
    weight, predicted = sample.weight[interval.rows], member.predicted[interval.rows]
    realized = member.realize(worst.family.outcomes(sample, sample.y))[interval.rows]

    batches = seeded_batches(n_resamples, len(sample), check_seed(random_state))
    tasks = [(families, sample, *batch) for batch in batches]
    null = np.concatenate(run_parallel(_null_errors, tasks, n_jobs, verbose, "Draws"))
    as_large = np.count_nonzero(null >= worst.error - 1e-12 * member.magnitude)
    return UtilityAudit(
        error=worst.error,
        utility=worst.family.utility(worst.position),
        interval=(float(predicted.min()), float(predicted.max())),
        share=float(weight.sum() / sample.size),
        predicted=float(np.average(predicted, weights=weight)),
        realized=float(np.average(realized, weights=weight)),
        noise_floor=float(null.mean()),
        p_value=float((1 + as_large) / (1 + n_resamples)),
        quantity=worst.family.describe(worst.position),
        is_cost=worst.family.is_cost,
        counted_rows=len(sample) if len(sample) > n_rows else None,
    )


def _null_errors(
    families: list[Family], sample: Sample, n_sets: int, seed: np.random.SeedSequence
) -> Array:
    return relabelled_errors(families, sample, draw_labels(sample, n_sets, seed))
