"""Choosing the best calibrated candidate without rewarding an uninformative one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array
from .._inputs import check_number

TOLERANCE = 0.01


def best_calibrated(
    metric: str, *, loss: str, tolerance: float = TOLERANCE
) -> Callable[[dict[str, Any]], int]:
    """Make a ``refit=`` rule: the best calibrated candidate near the best loss.

    Calibration alone favours a constant predictor, which a proper loss rules out. The
    rule raises an error if any candidate's score is NaN.

    Parameters
    ----------
    metric : str
        The key of the calibration scorer in ``scoring``.
    loss : str
        The key of a proper loss, such as ``"neg_log_loss"``, in ``scoring``.
    tolerance : float, default=0.01
        How much more loss than the best a candidate may have, as a share of the best.
        Keep it below the share by which the model beats the base rates.

    Returns
    -------
    rule : callable
        Takes ``cv_results_`` and returns the index of a candidate.

    See Also
    --------
    skcal.model_selection.utility_calibration_scorer

    Examples
    --------
    >>> from skcal.model_selection import best_calibrated
    >>> results = {
    ...     "mean_test_uc": [-0.001, -0.03, -0.02],
    ...     "mean_test_loss": [-0.69, -0.300, -0.302],
    ... }
    >>> best_calibrated("uc", loss="loss")(results)
    2
    """
    return BestCalibrated(
        metric, loss, check_number("tolerance", tolerance, at_least=0)
    )


def choose(errors: Array, losses: Array, tolerance: float = TOLERANCE) -> int:
    """Return the least error among the losses near the least; then the least loss."""
    near = np.flatnonzero(losses <= losses.min() + tolerance * abs(losses.min()))
    return int(near[np.lexsort((losses[near], errors[near]))[0]])


@dataclass(frozen=True, repr=False)
class BestCalibrated:
    """The rule that [`best_calibrated`][skcal.model_selection.best_calibrated] returns.

    See Also
    --------
    skcal.model_selection.best_calibrated

    Examples
    --------
    >>> from skcal.model_selection import best_calibrated
    >>> best_calibrated("uc", loss="loss")
    best_calibrated('uc', loss='loss', tolerance=0.01)
    """

    metric: str
    loss: str
    tolerance: float

    def __call__(self, cv_results: dict[str, Any]) -> int:
        """Return the index of the chosen candidate."""
        errors, losses = (_errors(cv_results, key) for key in (self.metric, self.loss))
        return choose(errors, losses, self.tolerance)

    def __repr__(self) -> str:
        return (
            f"best_calibrated({self.metric!r}, loss={self.loss!r}, "
            f"tolerance={self.tolerance})"
        )


def _errors(cv_results: dict[str, Any], name: str) -> Array:
    prefix = "mean_test_"
    if prefix + name not in cv_results:
        known = [
            key.removeprefix(prefix) for key in cv_results if key.startswith(prefix)
        ]
        raise ValueError(
            f"best_calibrated needs a score named {name!r}, and the search has "
            f"{known}. Pass scoring= as a dict with both the metric and the loss."
        )
    scores = np.asarray(cv_results[prefix + name], dtype=np.float64)
    if len(failed := np.flatnonzero(~np.isfinite(scores))):
        raise ValueError(
            f"The {name!r} score is NaN or infinite for candidates {failed.tolist()}, "
            "so none can be chosen. Search with error_score='raise' to see why."
        )
    return -scores
