"""Loss and calibration by group, beside what a min-max model promises."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from ..._arrays import Array
from ..._estimator import check_predictions, fit_nested, predict_sample
from ..._inputs import (
    UNSEEN,
    Membership,
    Sample,
    Vocabulary,
    as_objects,
    check_number,
    check_seed,
    listed,
    population_index,
)
from ..._noise import Observations, as_evidence, warn_of_few_clusters, with_unseen
from ...losses import get_loss
from ...multidistribution._estimator import MinMaxEstimator, held_min_max
from ...utilities._families import families_of, pinned
from .._audits import Mistakes, audit_sample, sample_posterior
from .._errors import decompose_sample, splitting_map
from ._tabulation import by_population, split_populations


def group_report(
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
    loss: str = "log",
    utility: Any = None,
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
    y_true, y_proba, labels, pos_label, sample_weight
        As in [`audit_utility`][skcal.metrics.audit_utility].
    groups, weight_type, features, input_type, utility
        As in [`audit_utility`][skcal.metrics.audit_utility]. Use rows that the model
        was not fitted to.
    sensitive_features : array-like or DataFrame
        The group of each row. Several columns give their intersections.
    intersect : bool, default=True
        If False, each value of each column is a group instead, and the groups overlap.
    loss : {"log", "brier"}, default="log"
        The Brier score is summed over classes, and halved if there are two.
    model : estimator, default=None
        The fitted min-max estimator that made ``y_proba``, or a pipeline,
        ``RecalibratedClassifier`` or search that holds one.
    calibrator : calibration map, default=None
        Splits the loss, as in [`loss_decomposition`][skcal.metrics.loss_decomposition].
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
        - ``loss``, ``loss_low``, ``loss_high``: its mean loss and a t interval, whose
          upper end is raised where mistakes are few.
        - ``calibration``, ``refinement``: the two terms of that loss.
        - ``utility_error``, ``error_low``, ``error_high``: its utility calibration
          error, and a credible interval for the true error, which noise inflates.
        - ``noise_floor``, ``p_value``: as in
          [`audit_utility`][skcal.metrics.audit_utility], with no correction for the
          number of groups.

        With ``model``, also:

        - ``weight``: its weight in Q*.
        - ``calibration_bound``: an upper confidence bound on its calibration term.
          It is the worst-case loss over the model's ambiguity set, minus the group's
          loss, plus the most that ``calibrator`` could remove from that loss. It is
          NaN if the set does not hold the group by itself, since nothing is then
          promised.
        - ``attrs["entropy_spread"]``: the worst-case loss minus the least mean
          refinement in the set, with the same allowance for noise. It bounds the
          spread over the set of the entropy given the predictions, and the
          calibration term of every mixture in it.

        Both are measured on these rows, and cover only the miscalibration that
        ``calibrator`` can express. A group that the model knows and these rows lack
        enters with its training loss.

    See Also
    --------
    decision_guarantee : Whether a min-max guarantee carries over to decisions.

    References
    ----------
    Verma, Fischer and Nalisnick, "On Calibration in Multi-Distribution Learning",
    FAccT 2025. The bound is the first step of the proof of proposition 4.1.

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
    membership = sample.membership
    names = membership.names
    by_class = names[membership.codes[0]].tolist() == sample.classes[sample.y].tolist()
    if fair is not None and fair.over == "classes" and not by_class:
        raise ValueError(
            "A model fitted with over='classes' has weights only for classes. Pass "
            "sensitive_features=y_true, or leave model out of the report."
        )
    if groups is not None:
        warn_of_few_clusters(*split_populations(sample))
    measure = partial(
        _measure,
        loss=loss,
        utility=pinned(utility),
        calibrator=calibrator,
        confidence=confidence,
        n_resamples=n_resamples,
        seed=check_seed(random_state),
        bounded=fair is not None,
    )
    report = by_population(sample, measure, n_jobs, verbose)
    report.index = population_index(names, membership.levels)
    if fair is not None:
        _add_promises(report, _named_as_in_fit(membership, fair), fair, loss)
    return report


def _measure(
    sample: Sample,
    loss: str,
    utility: Any,
    calibrator: Any,
    confidence: float,
    n_resamples: int,
    seed: int,
    bounded: bool,
) -> dict[str, float]:
    parts = decompose_sample(sample, loss, calibrator)
    below, above = _loss_margins(sample, loss, confidence)
    audit = audit_sample(sample, utility, n_resamples=n_resamples, random_state=seed)
    families = families_of(utility, sample)
    posterior = sample_posterior(families, sample, n_resamples, seed, None, False)
    # One row says nothing of its own spread.
    low, high = posterior.interval(confidence) if below < np.inf else (0.0, np.inf)
    row = {
        "size": sample.size,
        "loss": parts.loss,
        "loss_low": max(parts.loss - below, 0.0),
        "loss_high": parts.loss + above,
        "calibration": parts.calibration,
        "refinement": parts.refinement,
        "utility_error": audit.error,
        "error_low": low,
        "error_high": high,
        "noise_floor": audit.noise_floor,
        "p_value": audit.p_value,
    }
    if bounded:
        most = _largest_gain(sample, loss, calibrator, confidence)
        row["calibration_high"] = max(most, parts.calibration)
    return row


def _loss_margins(sample: Sample, loss: str, confidence: float) -> tuple[float, float]:
    """Return how far a t interval for the mean loss reaches down and up."""
    proper, observations = get_loss(loss), Observations.of(sample)
    t = observations.critical_value(confidence)
    margin = float(t * np.sqrt(observations.variance_of_mean(proper.of_rows(sample))))
    mistakes = Mistakes.of_top_class(sample)
    if not mistakes.are_few:
        return margin, margin
    # One more mistake costs about the loss of a row's second most probable class.
    runner_up = np.concatenate(
        [
            sample.scores.proba(rows).argpartition(-2)[:, -2]
            for rows in sample.scores.blocks()
        ]
    )
    step = mistakes.share * proper.mean(replace(sample, y=runner_up))
    return margin, float(with_unseen(margin, ndtri((1 + confidence) / 2), step))


def _largest_gain(
    sample: Sample, loss: str, calibrator: Any, confidence: float
) -> float:
    """Return an upper confidence bound on the loss that the calibrator could remove."""
    proper, observations = get_loss(loss), Observations.of(sample)
    if observations.number == 1:
        return np.inf
    # A gain measured on the training rows errs high, and one out of fold errs low.
    fitted = fit_nested(
        splitting_map(calibrator, sample.n_classes), as_evidence(sample)
    )
    recalibrated = sample.with_proba(predict_sample(fitted, sample))
    gains = proper.of_rows(sample) - proper.of_rows(recalibrated)
    gain = max(np.average(gains, weights=sample.weight), 0.0)
    t = observations.critical_value(confidence)
    # A small gain g has a variance of about 2 g / n, which vanishes with its estimate.
    by_root = np.sqrt(gain) + t * np.sqrt(Mistakes.of_top_class(sample).share / 2)
    return float(
        max(by_root**2, gain + t * np.sqrt(observations.variance_of_mean(gains)))
    )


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


def _named_as_in_fit(membership: Membership, fair: MinMaxEstimator) -> Array:
    """Return the groups' names, with unnamed columns taken for the fit's, in order."""
    if fair.intersect or not membership.overlaps:
        return membership.names
    given, fitted = (
        list(dict.fromkeys(each[0] for each in names if isinstance(each, tuple)))
        for names in (membership.names, fair.groups_)
    )
    if given != list(range(len(fitted))):
        return membership.names
    return np.fromiter(((fitted[at], value) for at, value in membership.names), object)


def _add_promises(
    report: pd.DataFrame, populations: Array, fair: MinMaxEstimator, loss: str
) -> None:
    at = Vocabulary(fair.groups_, "sensitive_features").find(populations, any_form=True)
    at, known = at[at != UNSEEN], at != UNSEEN
    if not known.any():
        raise ValueError(
            f"The model was fitted on the groups {listed(as_objects(fair.groups_))}, "
            "and none of them is in sensitive_features. Give the groups as in fit, "
            f"with intersect={fair.intersect}."
        )
    if len(at) < len(fair.groups_) and loss != fair.loss:
        raise ValueError(
            f"These rows lack some of the model's groups, whose losses are known only "
            f"as loss={fair.loss!r}. Report that loss, or leave model out."
        )
    losses, refinements = fair.group_losses_.copy(), fair.group_losses_.copy()
    losses[at] = report["loss"].to_numpy()[known]
    refinements[at] = losses[at] - report.pop("calibration_high").to_numpy()[known]

    ambiguity, shares = fair.ambiguity_, fair.group_shares_
    worst = ambiguity._largest_mean(losses, shares)
    alone = ambiguity._holds_alone(shares)[at]
    report["weight"] = report["calibration_bound"] = np.nan
    report.loc[known, "weight"] = fair.group_weights_[at]
    report.loc[known, "calibration_bound"] = np.where(
        alone, np.maximum(worst - refinements[at], 0), np.nan
    )
    least = -np.inf
    if np.isfinite(refinements).all():
        least = -ambiguity._largest_mean(-refinements, shares)
    report.attrs["entropy_spread"] = max(worst - least, 0.0)
