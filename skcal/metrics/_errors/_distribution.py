"""The distribution of calibration errors over a sampled family of utilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._estimator import check_predictions
from ..._inputs import check_number
from ...utilities import RandomLinear
from ...utilities._families import bind
from ...utilities._search import member_errors


@dataclass(frozen=True, repr=False, eq=False)
class ErrorDistribution:
    """The result of ``utility_error_distribution``.

    The band holds the whole distribution function of the family's errors on these rows
    with probability ``confidence``. It covers the sampling of utilities, not of rows.

    Attributes
    ----------
    errors : ndarray of shape (n_utilities,)
        Each utility's error, in the family's order, so two models' errors pair up.
    confidence : float
        The level of the band.

    See Also
    --------
    skcal.metrics.utility_error_distribution

    Examples
    --------
    >>> from skcal.metrics import utility_error_distribution
    >>> from skcal.utilities import Linear
    >>> family = Linear([[0, 1], [0, 2], [0, 4], [0, 8]])
    >>> result = utility_error_distribution([0, 1], [0.75, 0.75], utility=family)
    >>> result.errors
    array([0.25, 0.5 , 1.  , 2.  ])
    >>> float(result.ecdf(1.5))
    0.75
    """

    errors: Array
    confidence: float

    def ecdf(self, error: Any) -> Array:
        """Return the share of utilities whose error is at most ``error``."""
        below = np.searchsorted(np.sort(self.errors), error, side="right")
        return below / len(self.errors)

    def band(self, error: Any) -> tuple[Array, Array]:
        """Return the Dvoretzky-Kiefer-Wolfowitz band around ``ecdf``."""
        width = np.sqrt(np.log(2 / (1 - self.confidence)) / (2 * len(self.errors)))
        share = self.ecdf(error)
        return np.maximum(share - width, 0), np.minimum(share + width, 1)

    def quantile(self, share: Any) -> Array:
        """Return the least error that covers the given share of utilities."""
        return np.quantile(self.errors, share, method="inverted_cdf")

    def __repr__(self) -> str:
        median, high, largest = self.quantile([0.5, 0.9, 1])
        return (
            f"Over {len(self.errors):,} utilities the median error is {median:.3g}, "
            f"90% are at most {high:.3g}, and the largest found is {largest:.3g}."
        )


def utility_error_distribution(
    y_true: Any,
    y_proba: Any,
    *,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    features: Any = None,
    input_type: str = "proba",
    utility: Any = None,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> ErrorDistribution:
    """Return the calibration error of every utility in a family.

    The worst case over all linear or rank utilities is intractable, and the largest
    sampled error is only a lower bound on it. The distribution is what to report.
    A family with an integer ``random_state`` is the same for every model.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, features, input_type
        As in [`utility_calibration_error`][skcal.metrics.utility_calibration_error].
    utility : str or utility, default=None
        The family. None is ``RandomLinear()``.
    confidence : float, default=0.95
        The level of the band.
    n_jobs : int, default=None
        Workers for blocks of utilities.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    ErrorDistribution

    See Also
    --------
    utility_calibration_error : The error of the worst member alone.

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import utility_error_distribution
    >>> y = [0, 1] * 50
    >>> bold = utility_error_distribution(y, [0.9] * 100)
    >>> mild = utility_error_distribution(y, [0.6] * 100)
    >>> bool((mild.errors < bold.errors).all())
    True
    """
    level = check_number("confidence", confidence, above=0, below=1)
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        features=features,
        input_type=input_type,
    )
    families = bind(RandomLinear() if utility is None else utility, sample.classes)
    return ErrorDistribution(member_errors(families, sample, n_jobs, verbose), level)
