"""Choosing the best calibrated candidate without rewarding an uninformative one."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np

from .._inputs import check_number
from .._noise import Observations
from ._evidence import TOLERANCE, Paired, choose


def best_calibrated(
    metric: str, *, loss: str, tolerance: float = TOLERANCE
) -> Callable[[dict[str, Any]], int]:
    """Make a ``refit=`` rule: the best loss, unless another is better calibrated.

    A fold's calibration error is mostly noise, and least for a constant predictor. So
    the rule starts from the candidate with the best proper loss. It leaves that only
    for one whose error is lower in a paired t test over the splits, at 5% for all
    candidates together, and whose loss is not clearly worse. One split shows no noise,
    so the loss alone then decides. The rule raises an error if any score is NaN.

    List simple candidates first: a loss within 0.2% and one standard error of the best
    is a tie, which goes to an earlier candidate that has no more error.

    Parameters
    ----------
    metric : str
        The key of the calibration scorer in ``scoring``.
    loss : str
        The key of a proper loss, such as ``"neg_log_loss"``, in ``scoring``.
    tolerance : float, default=0.01
        How much more loss than the best a candidate may have, as a share of the best.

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
    ...     "split0_test_uc": [-0.001, -0.050, -0.020],
    ...     "split1_test_uc": [-0.002, -0.061, -0.030],
    ...     "mean_test_uc": [-0.0015, -0.0555, -0.025],
    ...     "split0_test_loss": [-0.69, -0.296, -0.304],
    ...     "split1_test_loss": [-0.69, -0.304, -0.300],
    ...     "mean_test_loss": [-0.69, -0.300, -0.302],
    ... }
    >>> best_calibrated("uc", loss="loss")(results)
    2
    """
    return BestCalibrated(
        metric, loss, check_number("tolerance", tolerance, at_least=0)
    )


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


def _errors(cv_results: dict[str, Any], name: str) -> Paired:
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
    keys = takewhile(
        cv_results.__contains__, (f"split{k}_test_{name}" for k in count())
    )
    by_split = np.array([cv_results[key] for key in keys] or [scores], np.float64)
    weight = np.ones(len(by_split))
    return Paired(-scores, -by_split, Observations(weight, weight))
