"""Losses and calibration errors across groups."""

from functools import partial
from typing import Any

import numpy as np

from ..._estimator import check_predictions
from ..._inputs import Sample, check_flag, check_seed
from ..._noise import warn_of_few_clusters
from ...losses import get_loss
from ...utilities._families import families_of, pinned
from ...utilities._search import family_error
from .._audits import audit_sample
from ._tabulation import by_population, split_populations


def worst_group_loss(
    y_true: Any,
    y_proba: Any,
    *,
    sensitive_features: Any,
    intersect: bool = True,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    input_type: str = "proba",
    loss: str = "log",
) -> float:
    """Return the largest mean loss of any group.

    A small group's mean is noisy, so this maximum errs high;
    [`group_report`][skcal.metrics.group_report] shows sizes and intervals.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, input_type
        As in [`utility_calibration_error`][skcal.metrics.utility_calibration_error].
    sensitive_features : array-like or DataFrame
        The group of each row. Several columns give their intersections.
    intersect : bool, default=True
        If False, each value of each column is a group instead, and the groups overlap.
    loss : {"log", "brier"}, default="log"
        The Brier score is summed over classes, and halved if there are two.

    Returns
    -------
    float

    See Also
    --------
    group_report : Every group's loss, with an interval.

    Examples
    --------
    >>> from skcal.metrics import worst_group_loss
    >>> y, proba, site = [0, 0, 1, 1], [0.25] * 4, ["a", "a", "b", "b"]
    >>> worst_group_loss(y, proba, sensitive_features=site, loss="brier")
    0.5625
    """
    proper = get_loss(loss)
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        sensitive_features=sensitive_features,
        intersect=intersect,
        input_type=input_type,
    )
    return float(sample.membership.means(proper.of_rows(sample), sample.weight).max())


def calibration_disparity(
    y_true: Any,
    y_proba: Any,
    *,
    sensitive_features: Any,
    intersect: bool = True,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    weight_type: str = "auto",
    features: Any = None,
    input_type: str = "proba",
    utility: Any = None,
    subtract_noise: bool = True,
    n_resamples: int = 199,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> float:
    """Return the largest minus the smallest utility calibration error of a group.

    Groups that are equally badly calibrated have no disparity, so read this beside
    the errors themselves in [`group_report`][skcal.metrics.group_report].

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight
        As in [`audit_utility`][skcal.metrics.audit_utility].
    groups, weight_type, features, input_type, utility
        As in [`audit_utility`][skcal.metrics.audit_utility].
    sensitive_features : array-like or DataFrame
        The group of each row. Several columns give their intersections.
    intersect : bool, default=True
        If False, each value of each column is a group instead, and the groups overlap.
    subtract_noise : bool, default=True
        Whether to count only the part of each error above the group's noise floor.
        Otherwise a small group looks miscalibrated merely for being small.
    n_resamples, random_state
        For the noise floors, as in [`audit_utility`][skcal.metrics.audit_utility].
    n_jobs : int, default=None
        Workers for the groups. The result does not depend on it.

    Returns
    -------
    float

    See Also
    --------
    group_report : Every group's error, with its noise floor.

    References
    ----------
    Verma, Fischer and Nalisnick, "On Calibration in Multi-Distribution Learning",
    FAccT 2025.

    Examples
    --------
    >>> from skcal.metrics import calibration_disparity
    >>> y, site = [0, 1, 1, 1, 0, 0, 1, 1] * 500, (["a"] * 4 + ["b"] * 4) * 500
    >>> round(calibration_disparity(y, [0.75] * 4000, sensitive_features=site), 2)
    0.24
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        sensitive_features=sensitive_features,
        intersect=intersect,
        groups=groups,
        weight_type=weight_type,
        features=features,
        input_type=input_type,
    )
    utility, measure = pinned(utility), _error
    if check_flag("subtract_noise", subtract_noise):
        warn_of_few_clusters(*split_populations(sample))
        draws: dict[str, Any] = {
            "n_resamples": n_resamples,
            "random_state": check_seed(random_state),
        }
        measure = partial(_error_above_noise, **draws)
    table = by_population(sample, partial(measure, utility), n_jobs)
    return float(np.ptp(table["error"]))


def _error(utility: Any, sample: Sample) -> dict[str, float]:
    return {"error": family_error(families_of(utility, sample), sample)}


def _error_above_noise(utility: Any, sample: Sample, **draws: Any) -> dict[str, float]:
    audit = audit_sample(sample, utility, **draws)
    return {"error": max(audit.error - audit.noise_floor, 0.0)}
