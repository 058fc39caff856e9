"""Discrimination, overall fit and calibration, as a validation study reports them."""

import reprlib
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from sklearn.exceptions import UndefinedMetricWarning

from ..._arrays import Array
from ..._estimator import check_predictions
from ..._inputs import Sample, check_number, warn
from ..._noise import (
    clopper_pearson,
    padded_interval,
    quantiles,
    ratio,
    warn_of_few_clusters,
)
from ...losses import LOG_LOSS_CLIP
from ._events import Event, Row, by_class
from ._loess import Loess
from ._log_odds import intercept_and_slope

STATISTICS = [
    "auc",
    "log_loss",
    "brier",
    "scaled_brier",
    "observed_expected",
    "intercept",
    "slope",
    "ici",
    "e50",
    "e90",
]
# Draws of the smooth curve's noise, and the quantiles of the predictions to read it at.
N_CURVES, N_POINTS = 400, 100


def validation_statistics(
    y_true: Any,
    y_proba: Any,
    *,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    weight_type: str = "auto",
    input_type: str = "proba",
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Return the statistics of a validation study, each with a confidence interval.

    They describe ``pos_label``, or else each of several classes against the rest.

    | Row | Definition | Ideal |
    |---|---|---|
    | ``auc`` | the area under the ROC curve | 1 |
    | ``log_loss`` | as in scikit-learn | 0 |
    | ``brier`` | ``mean((y - p) ** 2)`` | 0 |
    | ``scaled_brier`` | 1 less its ratio to that of the base rate | 1 |
    | ``observed_expected`` | ``sum(y) / sum(p)`` | 1 |
    | ``intercept`` | of a logistic fit with ``logit(p)`` as offset | 0 |
    | ``slope`` | of an unpenalised logistic fit on ``logit(p)`` | 1 |
    | ``ici`` | the mean distance from ``p`` to a loess curve of ``y`` on ``p`` | 0 |
    | ``e50``, ``e90`` | the median and 90th percentile of that distance | 0 |

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, groups, weight_type, input_type
        As in [`audit_utility`][skcal.metrics.audit_utility].
    confidence : float, default=0.95
        The level of each interval.

    Returns
    -------
    DataFrame
        Columns ``estimate``, ``lower`` and ``upper``, and a row per statistic. With
        more than two classes it is indexed by class first. What the rows cannot
        give is NaN; a warning and ``attrs["notes"]`` say why.

    See Also
    --------
    reliability_table : Observed against predicted rates, by bin or rating grade.
    net_benefit : The gain from acting on the predictions.
    skcal.report.validate : All of these on one page.

    References
    ----------
    Van Calster et al., "Evaluation of performance measures in predictive artificial
    intelligence models to support medical decisions", The Lancet Digital Health, 2025.

    Examples
    --------
    >>> from skcal.metrics import validation_statistics
    >>> y = [1] * 20 + [0] * 80 + [1] * 80 + [0] * 20
    >>> table = validation_statistics(y, [0.1] * 100 + [0.9] * 100)
    >>> table.loc[["auc", "slope"]].round(2)
               estimate  lower  upper
    statistic
    auc            0.80   0.74   0.85
    slope          0.63   0.47   0.79
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        of_one_event=True,
        groups=groups,
        weight_type=weight_type,
        input_type=input_type,
    )
    table = sample_statistics(sample, confidence)
    warn_of_few_clusters(sample)
    if notes := table.attrs["notes"]:
        warn(" ".join(notes), UndefinedMetricWarning)
    return table


def sample_statistics(sample: Sample, confidence: float) -> pd.DataFrame:
    """Tabulate a checked sample, with notes on what is missing in ``attrs``."""
    level = check_number("confidence", confidence, above=0, below=1)
    concerned = defaultdict(list)

    def tabulate(event: Event) -> pd.DataFrame:
        rows, notes = _statistics(event, level)
        for note in notes:
            concerned[note].append(event.label)
        table = pd.DataFrame(rows, ["estimate", "lower", "upper"]).T
        return table.reindex(pd.Index(STATISTICS, name="statistic"))

    table = by_class(sample, tabulate)
    table.attrs["notes"] = [
        f"Class{'es' * (len(names) > 1)} {reprlib.repr(names)[1:-1]}: {note}"
        for note, names in concerned.items()
    ]
    return table


def _statistics(event: Event, confidence: float) -> tuple[dict[str, Row], list[str]]:
    """Return the statistics that exist, and why the others do not."""
    hit, proba, notes = event.hit, event.proba, []
    critical = event.observations.critical_value(confidence)
    # What each row adds to a mean if it is a miss, and if it is a hit.
    outcome = np.array([[0.0], [1.0]])
    squares, expected = np.square(outcome - proba), float(event.share @ proba)
    losses = -np.log(np.maximum([1 - proba, proba], LOG_LOSS_CLIP))
    rows = {
        "log_loss": _ratio_of_means(event, losses, 1.0, critical),
        "brier": np.minimum(_ratio_of_means(event, squares, 1.0, critical), 1),
        **_distances(event, confidence),
    }
    if expected > 1e-100:
        total, lower, upper = _ratio_of_means(event, outcome, proba, critical)
        rows["observed_expected"] = total, min(lower, total), upper
    else:
        notes.append("every probability is 0, so observed_expected is missing.")
    if hit.all() or not hit.any():
        notes.append(
            f"it occurs in {'every' if hit.any() else 'no'} row, so auc, scaled_brier, "
            "intercept and slope are missing."
        )
        return rows, notes

    spread = np.square(outcome - event.rate)
    unexplained, low, high = _ratio_of_means(event, squares, spread, critical)
    rows["scaled_brier"] = 1 - unexplained, 1 - high, 1 - low
    rows["auc"] = _auc(event, confidence)
    rows |= intercept_and_slope(event, confidence, notes)
    return rows, notes


def _ratio_of_means(event: Event, top: Any, bottom: Any, critical: float) -> Any:
    """Estimate a ratio of positive means, whose terms are given for both outcomes."""

    def observed(values: Any) -> Array:
        both = np.broadcast_to(values, (2, len(event.hit)))
        return np.where(event.hit, both[1], both[0])

    scale = event.share @ observed(bottom)
    estimate = event.share @ observed(top) / scale
    influence = (top - estimate * bottom) / scale
    variance = event.observations.cautious_variance(observed(influence))
    # A typical step is one that the predictions expect, and none is quite impossible.
    chance = (
        np.array([1 - event.proba, event.proba]) + 1 / event.observations.number
    ) * event.share
    pulls = np.maximum(-influence, 0), np.maximum(influence, 0)
    down, up = (
        ratio(event.steps @ np.vecdot(chance, pull**2), (chance * pull).sum(), 0.0)
        for pull in pulls
    )
    return estimate, *padded_interval(estimate, variance, down, up, critical, True)


def auc_terms(event: Event) -> tuple[float, Array]:
    """Return the AUC, and each row's influence on it as a miss and as a hit."""
    is_exact = event.sample.scores.is_logits
    values, level = np.unique(
        event.log_odds if is_exact else event.proba, return_inverse=True
    )
    # Renormalising can leave equal probabilities a few units of rounding apart.
    level = np.append(0, ~np.isclose(values[:-1], values[1:], 1e-15, 0)).cumsum()[level]
    mass = np.bincount(2 * level + event.hit, event.share, 2 * level.max() + 2)
    mass = mass.reshape(-1, 2)
    totals = mass.sum(axis=0)
    misses_below, hits_below = ((mass.cumsum(axis=0) - mass / 2) / totals).T
    auc = min(float(mass[:, 1] @ misses_below / totals[1]), 1.0)
    placements = np.array([1 - hits_below[level], misses_below[level]])
    return auc, (placements - auc) / totals[:, None]


def _auc(event: Event, confidence: float) -> Row:
    """Take the AUC as a proportion with DeLong's variance, plus one random row's."""
    auc, (as_miss, as_hit) = auc_terms(event)
    influence = np.where(event.hit, as_hit, as_miss)
    totals = np.bincount(event.hit, event.share)
    step = min((event.steps / totals).max(), 1.0)
    variance = event.observations.cautious_variance(influence)
    variance += step**2 * ((auc - 0.5) ** 2 + 1 / 12)
    centre = (auc + step / 2) / (1 + step)
    trials = centre * (1 - centre) / variance
    tail = ndtr(-event.observations.critical_value(confidence, influence))
    lower, upper = clopper_pearson(trials * auc, trials * (1 - auc), tail)
    return auc, lower, upper


def _distances(event: Event, confidence: float) -> dict[str, Row]:
    """Summarise the distance to the smooth curve.

    Noise inflates a distance. So the margin covers both how much the summary moves with
    the curve, and what noise alone would give: a calibrated model's interval reaches 0.
    """
    proba, share = event.proba, event.share
    curve = Loess.of(event.sample, proba, event.hit, proba * (1 - proba))
    distance = abs(
        (proba + np.interp(proba, curve.knots, curve.gap)).clip(0, 1) - proba
    )
    estimates = np.array([share @ distance, *quantiles(distance, share, [0.5, 0.9])])

    def summaries(gaps: Array) -> Array:
        sizes = np.sort(abs(gaps)).T
        return np.array(
            [sizes.mean(axis=0), *sizes[[N_POINTS // 2, N_POINTS * 9 // 10]]]
        )

    points = quantiles(proba, share, (np.arange(N_POINTS) + 0.5) / N_POINTS)
    between = np.array(
        [np.interp(points, curve.knots, e) for e in np.eye(len(curve.gap))]
    )
    normal = np.random.default_rng(0).standard_normal((N_CURVES, N_POINTS))
    gap, margin = curve.gap[None] @ between, np.zeros(3)
    for covariance in (curve.seen, curve.expected):
        values, vectors = np.linalg.eigh(between.T @ covariance @ between)
        noise = normal @ (vectors * np.sqrt(values.clip(0))) @ vectors.T
        moved = np.maximum(
            summaries(noise), abs(summaries(gap + noise) - summaries(gap))
        )
        margin = np.maximum(margin, np.quantile(moved, confidence, axis=1))
    margin *= event.observations.critical_value(confidence) / ndtri(
        (1 + confidence) / 2
    )
    ends = np.clip([estimates, estimates - margin, estimates + margin], 0, 1)
    return dict(zip(("ici", "e50", "e90"), ends.T, strict=True))
