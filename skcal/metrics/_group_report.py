"""Loss and calibration by group, beside what a min-max model promises."""

import reprlib
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from .._data import Array, Sample, check_number, check_seed, rows_by_group
from .._estimator import run_parallel
from ..losses import get_loss
from ..multidistribution._estimator import MinMaxEstimator, held_min_max
from ..utilities._families import bind, pinned
from ._audit import audit_sample
from ._decomposition import decompose_sample
from ._groups import check_grouped
from ._posterior import sample_posterior
from ._resampling import independent_rows


def group_report(
    y_true: Any,
    y_proba: Any,
    *,
    sensitive_features: Any,
    labels: Any = None,
    sample_weight: Any = None,
    loss: str = "log",
    utility: Any = "combined",
    model: Any = None,
    calibrator: Any = None,
    confidence: float = 0.95,
    n_resamples: int = 199,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Tabulate each group's loss and calibration, with their uncertainty.

    Parameters
    ----------
    y_true, y_proba, labels, sample_weight, utility
        As in :func:`audit_utility`. Use rows that the model was not fitted to.
    sensitive_features : array-like or DataFrame
        The group of each row. Several columns give their intersections.
    loss : {"log", "brier"}, default="log"
        The Brier score is summed over classes, also when there are two.
    model : estimator, default=None
        The fitted min-max estimator that made ``y_proba``, or a pipeline,
        ``RecalibratedClassifier`` or search that holds one.
    calibrator : calibration map, default=None
        Splits the loss, as in :func:`loss_decomposition`.
    confidence : float, default=0.95
        The level of the intervals.
    n_resamples, random_state
        For the noise floors, p-values and error intervals.
    n_jobs : int, default=None
        Workers for the groups. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    DataFrame
        A row per group, with these columns:

        - ``size``: its total weight.
        - ``loss``, ``loss_low``, ``loss_high``: its mean loss and a t interval.
        - ``calibration``, ``refinement``: the two terms of that loss.
        - ``utility_error``, ``error_low``, ``error_high``: its utility calibration
          error, and a credible interval for the true error, which noise inflates.
        - ``noise_floor``, ``p_value``: as in :func:`audit_utility`, with no
          correction for the number of groups.

        With ``model``, also:

        - ``weight``: its weight in Q*.
        - ``calibration_bound``: the worst-case loss over the model's ambiguity set
          minus the group's refinement. It is NaN if the set does not hold the group
          by itself, since nothing is then promised.
        - ``attrs["entropy_spread"]``: the worst-case loss minus the least mean
          refinement in the set. It bounds both the spread of entropy over the set
          and the calibration term of every mixture in it.

        Both are measured on these rows. A group that the model knows and these rows
        lack enters with its training loss.

    Examples
    --------
    >>> from skcal.metrics import group_report
    >>> y = [1] * 200 + [0] * 800 + [1] * 700 + [0] * 300
    >>> site = ["north"] * 1000 + ["south"] * 1000
    >>> report = group_report(y, [0.5] * 2000, sensitive_features=site)
    >>> report[["size", "loss", "calibration", "utility_error"]].round(2)
             size  loss  calibration  utility_error
    group
    north  1000.0  0.69         0.19            0.3
    south  1000.0  0.69         0.08            0.2
    """
    get_loss(loss)
    confidence = check_number("confidence", confidence, above=0, below=1)
    fair = None if model is None else _min_max_estimator(model)
    sample, groups, codes = check_grouped(
        y_true, y_proba, sensitive_features, labels, sample_weight
    )
    by_class = groups[codes].tolist() == sample.classes[sample.y].tolist()
    if fair is not None and fair.over == "classes" and not by_class:
        raise ValueError(
            "A model fitted with over='classes' has weights only for classes. Pass "
            "sensitive_features=y_true, or leave model out of the report."
        )
    seed = check_seed(random_state)
    settings = loss, pinned(utility), calibrator, confidence
    tasks = [
        (sample.take(rows), *settings, n_resamples, seed)
        for rows in rows_by_group(codes)
    ]
    report = pd.DataFrame(
        run_parallel(_group_row, tasks, n_jobs, verbose, "Groups"),
        index=_index(groups, sensitive_features),
    )
    if fair is not None:
        _add_promises(report, groups, fair, loss)
    return report


def _group_row(
    sample: Sample,
    loss: str,
    utility: Any,
    calibrator: Any,
    confidence: float,
    n_resamples: int,
    seed: int,
) -> dict[str, float]:
    parts = decompose_sample(sample, loss, calibrator)
    margin = _loss_margin(independent_rows(sample), loss, confidence)
    audit = audit_sample(sample, utility, n_resamples=n_resamples, random_state=seed)
    families = bind(utility, sample.classes)
    posterior = sample_posterior(families, sample, n_resamples, seed, None, False)
    # One row says nothing of its own spread.
    low, high = posterior.interval(confidence) if margin < np.inf else (0.0, np.inf)
    return {
        "size": sample.size,
        "loss": parts.loss,
        "loss_low": max(parts.loss - margin, 0.0),
        "loss_high": parts.loss + margin,
        "calibration": parts.calibration,
        "refinement": parts.refinement,
        "utility_error": audit.error,
        "error_low": low,
        "error_high": high,
        "noise_floor": audit.noise_floor,
        "p_value": audit.p_value,
    }


def _loss_margin(sample: Sample, loss: str, confidence: float) -> float:
    """Return half the width of a t interval for the mean of independent rows."""
    if len(sample) < 2:
        return np.inf
    share, losses = sample.weight / sample.size, get_loss(loss).of_rows(sample)
    effective = 1 / np.square(share).sum()
    freedom = max(effective - 1, 1e-3)
    variance = np.square(share * (losses - share @ losses)).sum() * effective / freedom
    return float(stats.t.ppf((1 + confidence) / 2, freedom) * np.sqrt(variance))


def _index(groups: Array, sensitive_features: Any) -> pd.Index:
    names = list(getattr(sensitive_features, "columns", []))
    if isinstance(sensitive_features, dict):
        names = list(sensitive_features)
    if isinstance(groups[0], tuple):
        return pd.MultiIndex.from_tuples(groups, names=names or None)
    name = names[0] if names else getattr(sensitive_features, "name", None)
    return pd.Index(groups, name=name or "group")


def _min_max_estimator(model: Any) -> MinMaxEstimator:
    fair = held_min_max(model)
    if fair is None:
        raise TypeError(
            "model must be a fitted MultiDistributionCalibrator, or a fitted estimator "
            f"that holds one; got {type(model).__name__}. Fit it, or leave model out."
        )
    check_is_fitted(fair)
    if fair.over == "rows":
        raise ValueError(
            "A model fitted with over='rows' has no weights for groups. Leave model "
            "out of the report."
        )
    return fair


def _add_promises(
    report: pd.DataFrame, groups: Array, fair: MinMaxEstimator, loss: str
) -> None:
    position = {group: index for index, group in enumerate(fair.groups_.tolist())}
    known = np.array([group in position for group in groups.tolist()])
    if not known.any():
        raise ValueError(
            f"The model was fitted on the groups {reprlib.repr(list(position))}, and "
            "none of them is in sensitive_features. Give the groups as in fit."
        )
    at = np.array([position[group] for group in groups[known].tolist()])
    if len(at) < len(position) and loss != fair.loss:
        raise ValueError(
            f"These rows lack some of the model's groups, whose losses are known only "
            f"as loss={fair.loss!r}. Report that loss, or leave model out."
        )
    losses, refinements = fair.group_losses_.copy(), fair.group_losses_.copy()
    losses[at] = report["loss"].to_numpy()[known]
    refinements[at] = report["refinement"].to_numpy()[known]

    ambiguity, shares = fair.ambiguity_, fair.group_shares_
    worst = ambiguity._largest_mean(losses, shares)
    inside = np.array(
        [
            ambiguity._largest_mean(1.0 * (np.arange(len(shares)) == i), shares)
            for i in at
        ]
    )
    report["weight"] = report["calibration_bound"] = np.nan
    report.loc[known, "weight"] = fair.group_weights_[at]
    report.loc[known, "calibration_bound"] = np.where(
        inside > 1 - 1e-6, np.maximum(worst - refinements[at], 0), np.nan
    )
    least = -ambiguity._largest_mean(-refinements, shares)
    report.attrs["entropy_spread"] = max(worst - least, 0.0)
