"""Confidence bounds on the true utility calibration error."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..._estimator import check_predictions
from ..._inputs import Sample, check_number, check_seed, readable
from ..._noise import warn_of_few_clusters, with_unseen
from ...utilities._families import families_of
from ...utilities._search import worst_members
from ._null_errors import Mistakes, null_errors

# Draws beyond the quantile that is read off: 399 draws in all at 95%.
TAIL_DRAWS = 20
MAX_CONFIDENCE = 0.999


@dataclass(frozen=True, repr=False)
class ErrorBounds:
    """The result of [`utility_error_bounds`][skcal.metrics.utility_error_bounds].

    It prints as a sentence.

    Attributes
    ----------
    error : float
        The observed error, which tends to overstate the true one.
    lower, upper : float
        The true error lies between them, in the units of the payoffs.
    confidence : float
        The chance that both bounds hold at once.

    See Also
    --------
    skcal.metrics.utility_error_bounds

    Examples
    --------
    >>> from skcal.metrics import utility_error_bounds
    >>> bounds = utility_error_bounds([0, 1] * 500, [0.75] * 1000)
    >>> bounds.lower < bounds.error < bounds.upper
    True
    """

    error: float
    lower: float
    upper: float
    confidence: float

    def __repr__(self) -> str:
        least = f"at least {readable(self.lower)} and " if self.lower else ""
        return (
            f"With {100 * self.confidence:g}% confidence the true error is {least}at "
            f"most {readable(self.upper)}; the observed error is "
            f"{readable(self.error)}."
        )


def utility_error_bounds(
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
    confidence: float = 0.95,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> ErrorBounds:
    """Bound the true utility calibration error from both sides.

    The observed error differs from the true one by at most the error of the sampling
    noise alone, over all members and intervals. The margin is the larger of two
    quantiles of that: from random multipliers on the residuals of each row or group,
    and from labels redrawn from the predictions. The upper bound also leaves room for
    events that were too rare to occur in these rows.

    The bounds assume nothing of the model but that it was not fitted to these rows.
    Their level is approximate, and holds for the population that the rows were drawn
    from. For a sampled family they cover its members alone.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight
        As in [`audit_utility`][skcal.metrics.audit_utility].
    groups, weight_type, features, input_type
        As in [`audit_utility`][skcal.metrics.audit_utility].
    utility : str or utility, default=None
        See [`skcal.utilities`][skcal.utilities].
    confidence : float, default=0.95
        The level, at most 0.999. The work grows as ``1 / (1 - confidence)``.
    random_state, n_jobs, verbose
        As in [`audit_utility`][skcal.metrics.audit_utility].

    Returns
    -------
    ErrorBounds

    See Also
    --------
    audit_utility : Where the error is, and whether it is more than noise.
    utility_error_posterior : A best guess at the true error, with a narrower interval.

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026, define the error.

    Examples
    --------
    >>> import numpy as np
    >>> from skcal.metrics import utility_error_bounds
    >>> rng = np.random.default_rng(1)
    >>> risk = rng.random(20_000)
    >>> bounds = utility_error_bounds(rng.random(20_000) < risk, risk)
    >>> bounds.lower, bounds.upper < 0.02
    (0.0, True)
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
    seed = check_seed(random_state)
    return bounds_of_sample(sample, utility, confidence, seed, n_jobs, verbose)


def bounds_of_sample(
    sample: Sample,
    utility: Any,
    confidence: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> ErrorBounds:
    """Bound the error of a checked sample."""
    level = check_number("confidence", confidence, above=0, at_most=MAX_CONFIDENCE)
    families = families_of(utility, sample)
    worst = worst_members(families, sample)[0]
    n_draws = max(math.ceil(TAIL_DRAWS / (1 - level) - 1e-6) - 1, 199)
    null = null_errors(
        families, sample, n_draws, seed, n_jobs, verbose, or_observed=True
    )
    margin = float(np.quantile(null, level, method="weibull"))

    member, _ = worst.locate(sample)
    step = (
        worst.family.mistake_size(member, sample)
        * Mistakes.of(worst.family, member, sample).share
    )
    upper = worst.error + with_unseen(margin, ndtri((1 + level) / 2), step)
    return ErrorBounds(worst.error, max(worst.error - margin, 0.0), float(upper), level)
