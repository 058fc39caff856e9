"""Losses and calibration errors across groups."""

from typing import Any

import numpy as np

from ..._arrays import Array
from ..._estimator import check_predictions, run_parallel
from ..._inputs import Sample, check_flag, check_seed, rows_by_group
from ...losses import get_loss
from ...utilities._families import bind, pinned
from ...utilities._search import family_error
from .._audits import audit_sample, warn_of_few_groups


def check_grouped(
    y_true: Any,
    y_proba: Any,
    sensitive_features: Any,
    labels: Any,
    sample_weight: Any,
    **metadata: Any,
) -> tuple[Sample, Array, Array]:
    """Return the checked sample, the sorted groups and each row's group."""
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        sensitive_features=sensitive_features,
        **metadata,
    )
    return sample, *sample.populations()


def worst_group_loss(
    y_true: Any,
    y_proba: Any,
    *,
    sensitive_features: Any,
    labels: Any = None,
    sample_weight: Any = None,
    input_type: str = "proba",
    loss: str = "log",
) -> float:
    """Return the largest mean loss of any group.

    A small group's mean is noisy, so this maximum errs high;
    [`group_report`][skcal.metrics.group_report] shows sizes and intervals.

    Parameters
    ----------
    y_true, y_proba, labels, sample_weight, input_type
        As in [`utility_calibration_error`][skcal.metrics.utility_calibration_error].
    sensitive_features : array-like or DataFrame
        The group of each row. Several columns give their intersections.
    loss : {"log", "brier"}, default="log"
        The Brier score is summed over classes, also when there are two.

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
    1.125
    """
    proper = get_loss(loss)
    sample, _, codes = check_grouped(
        y_true,
        y_proba,
        sensitive_features,
        labels,
        sample_weight,
        input_type=input_type,
    )
    totals = np.bincount(codes, sample.weight * proper.of_rows(sample))
    return float((totals / np.bincount(codes, sample.weight)).max())


def calibration_disparity(
    y_true: Any,
    y_proba: Any,
    *,
    sensitive_features: Any,
    labels: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    weight_type: str = "auto",
    features: Any = None,
    input_type: str = "proba",
    utility: Any = "combined",
    subtract_noise: bool = False,
    n_resamples: int = 199,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> float:
    """Return the largest minus the smallest utility calibration error of a group.

    Groups that are equally badly calibrated have no disparity, so read this beside
    the errors themselves in [`group_report`][skcal.metrics.group_report].

    Parameters
    ----------
    y_true, y_proba, labels, sample_weight
        As in [`audit_utility`][skcal.metrics.audit_utility].
    groups, weight_type, features, input_type, utility
        As in [`audit_utility`][skcal.metrics.audit_utility].
    sensitive_features : array-like or DataFrame
        The group of each row. Several columns give their intersections.
    subtract_noise : bool, default=False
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
    Verma, Fischer and Nalisnick, "On Calibration in Multi-Distribution Learning".

    Examples
    --------
    >>> from skcal.metrics import calibration_disparity
    >>> y, site = [0, 1, 1, 1, 0, 0, 1, 1], ["a"] * 4 + ["b"] * 4
    >>> calibration_disparity(y, [0.75] * 8, sensitive_features=site)
    0.25
    """
    sample, _, codes = check_grouped(
        y_true,
        y_proba,
        sensitive_features,
        labels,
        sample_weight,
        groups=groups,
        weight_type=weight_type,
        features=features,
        input_type=input_type,
    )
    parts = [sample.take(rows) for rows in rows_by_group(codes)]
    seed = check_seed(random_state)
    utility = pinned(utility)
    if check_flag("subtract_noise", subtract_noise):
        warn_of_few_groups(*parts)
        tasks = [(part, utility, n_resamples, seed) for part in parts]
        return float(np.ptp(run_parallel(_error_above_noise, tasks, n_jobs)))
    families = bind(utility, sample.classes)
    errors = run_parallel(family_error, [(families, part) for part in parts], n_jobs)
    return float(np.ptp(errors))


def _error_above_noise(
    sample: Sample, utility: Any, n_resamples: int, seed: int
) -> float:
    audit = audit_sample(sample, utility, n_resamples=n_resamples, random_state=seed)
    return max(audit.error - audit.noise_floor, 0.0)
