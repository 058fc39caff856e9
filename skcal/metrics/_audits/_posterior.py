"""A posterior for the true calibration error, corrected for the search's upward bias.

Write S for the summed residuals over all utilities and intervals, and |S| for their
largest absolute value, which is the observed error. The Bayesian bootstrap draws the
sampling noise G of S. |S + G| is not a draw of the true error: noise raises a maximum,
and S already holds noise. So each draw asks instead which true error would have
produced the observed one: it is c|S| where |cS + G| = |S|, and 0 if the noise alone
reaches |S|. With clusters or very many rows, normal multipliers stand in for the
bootstrap's weights.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from ..._arrays import Array
from ..._estimator import check_predictions, run_parallel
from ..._inputs import (
    Sample,
    check_draws,
    check_number,
    check_same_order,
    check_seed,
)
from ..._noise import Observations, warn_of_few_clusters, with_unseen
from ...utilities._base import Family, Member
from ...utilities._families import families_of
from ...utilities._intervals import residuals
from ...utilities._search import Finding, members, worst_members
from ._draws import Multiplied, batches_by_unit, seeded_batches
from ._null_errors import MANY_ROWS, Mistakes, null_errors


@dataclass(frozen=True, repr=False, eq=False)
class ErrorPosterior:
    """The result of [`utility_error_posterior`][skcal.metrics.utility_error_posterior].

    Attributes
    ----------
    error : float
        The observed error, which overstates the true one.
    draws : ndarray of shape (n_draws,)
        Draws of the true error. Many are 0 if noise alone can explain the data.

    See Also
    --------
    skcal.metrics.utility_error_posterior

    Examples
    --------
    >>> from skcal.metrics import utility_error_posterior
    >>> posterior = utility_error_posterior([0, 1] * 500, [0.75] * 1000)
    >>> posterior.probability_below(0.1)
    0.0
    """

    error: float
    draws: Array

    @property
    def mean(self) -> float:
        """The posterior mean of the true error."""
        return float(self.draws.mean())

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """Return the central credible interval."""
        tail = (1 - check_number("confidence", confidence, above=0, below=1)) / 2
        low, high = np.quantile(self.draws, [tail, 1 - tail])
        return float(low), float(high)

    def probability_below(self, error: float) -> float:
        """Return the probability that the true error is at most ``error``."""
        return float(np.mean(self.draws <= error))

    def __repr__(self) -> str:
        low, high = self.interval()
        return (
            f"The true error is about {self.mean:.3g} (95% credible interval {low:.3g} "
            f"to {high:.3g}); the observed error is {self.error:.3g}."
        )


@dataclass(frozen=True, repr=False, eq=False)
class ErrorComparison:
    """The result of [`compare_utility_errors`][skcal.metrics.compare_utility_errors].

    Attributes
    ----------
    first, second : ErrorPosterior
        The posteriors of ``y_proba`` and ``other_proba``, with paired draws.

    See Also
    --------
    skcal.metrics.compare_utility_errors

    Examples
    --------
    >>> from skcal.metrics import compare_utility_errors
    >>> same = [0.6] * 100
    >>> compare_utility_errors([0, 1] * 50, same, other_proba=same).probability_better
    0.5
    """

    first: ErrorPosterior
    second: ErrorPosterior

    @property
    def probability_better(self) -> float:
        """The probability that the first true error is smaller; ties count half."""
        return float(np.sign(self.second.draws - self.first.draws).mean() + 1) / 2

    def __repr__(self) -> str:
        return (
            f"The first model is better calibrated with probability "
            f"{self.probability_better:.2f} (true errors about {self.first.mean:.3g} "
            f"and {self.second.mean:.3g})."
        )


def utility_error_posterior(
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
    n_draws: int = 1000,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> ErrorPosterior:
    """Return an approximate posterior for a model's true calibration error.

    It is a Bayesian bootstrap in which each draw is corrected for the upward bias of
    the worst-interval search, so a calibrated model's interval reaches down to 0. The
    tails are then widened, so that intervals keep their level where the error is near
    the noise or events are rare.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, groups, weight_type
        As in [`audit_utility`][skcal.metrics.audit_utility].
    features, input_type, utility, random_state, n_jobs, verbose
        As in [`audit_utility`][skcal.metrics.audit_utility].
    n_draws : int, default=1000
        The number of posterior draws.

    Returns
    -------
    ErrorPosterior

    See Also
    --------
    utility_error_bounds : Confidence bounds on the true error.

    Examples
    --------
    >>> from skcal.metrics import utility_error_posterior
    >>> low, high = utility_error_posterior([0, 1] * 500, [0.75] * 1000).interval()
    >>> round(low, 2), round(high, 2)
    (0.22, 0.28)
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
    families, seed = families_of(utility, sample), check_seed(random_state)
    warn_of_few_clusters(sample)
    return sample_posterior(families, sample, n_draws, seed, n_jobs, verbose)


def compare_utility_errors(
    y_true: Any,
    y_proba: Any,
    *,
    other_proba: Any,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    weight_type: str = "auto",
    features: Any = None,
    input_type: str = "proba",
    utility: Any = None,
    n_draws: int = 1000,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> ErrorComparison:
    """Return the probability that one model is better calibrated than another.

    Both models get the same utilities and the same bootstrap weights, so the noise
    that they share on these rows cancels.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, groups, weight_type
        As in [`audit_utility`][skcal.metrics.audit_utility].
    features, input_type, utility, random_state, n_jobs, verbose
        As in [`audit_utility`][skcal.metrics.audit_utility].
    other_proba : array-like
        The second model's probabilities for the same rows and classes.
    n_draws : int, default=1000
        The number of posterior draws.

    Returns
    -------
    ErrorComparison

    See Also
    --------
    utility_error_posterior : The posterior of one model.

    Examples
    --------
    >>> from skcal.metrics import compare_utility_errors
    >>> y, mild, bold = [0, 1] * 500, [0.55] * 1000, [0.9] * 1000
    >>> compare_utility_errors(y, mild, other_proba=bold).probability_better
    1.0
    """
    first = check_predictions(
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
    check_same_order(y_proba=y_proba, other_proba=other_proba)
    second = check_predictions(
        y_true,
        other_proba,
        first.classes,
        sample_weight,
        pos_label=pos_label,
        input_type=input_type,
    )
    families, seed = families_of(utility, first), check_seed(random_state)
    warn_of_few_clusters(first)
    return ErrorComparison(
        *(
            sample_posterior(families, each, n_draws, seed, n_jobs, verbose)
            for each in (first, replace(first, scores=second.scores))
        )
    )


def sample_posterior(
    families: list[Family],
    sample: Sample,
    n_draws: int,
    seed: int,
    n_jobs: int | None,
    verbose: bool,
) -> ErrorPosterior:
    """Draw the posterior of a checked sample."""
    check_draws("n_draws", n_draws)
    worst = worst_members(families, sample)[0]
    if Observations.of(sample).are_clustered or len(sample) > MANY_ROWS:
        kind, batches = Multiplied, batches_by_unit(sample, n_draws, seed)
    else:
        kind, batches = _Bootstrapped, seeded_batches(n_draws, len(sample), seed)
    tasks = [(families, worst, kind, sample, *batch) for batch in batches]
    factors = np.concatenate(run_parallel(_factors, tasks, n_jobs, verbose, "Draws"))
    order = factors.argsort(kind="stable")
    ordered = _widened(factors[order] * worst.error, worst, sample)
    if Mistakes.of(worst.family, worst.locate(sample)[0], sample).are_few:
        # The rest of the error is what a calibrated model would show too.
        rest = worst.error - null_errors(families, sample, n_draws, seed, n_jobs)[::-1]
        lower = slice(n_draws // 2)
        ordered[lower] = np.minimum(ordered, rest.clip(0))[lower]
    # Each draw keeps its rank, so that two models' draws stay paired.
    return ErrorPosterior(worst.error, ordered[order.argsort()])


def _widened(ordered: Array, worst: Finding, sample: Sample) -> Array:
    """Move the tails of sorted draws out to where they keep their level.

    The draws take the observed shape of the error for the true one, and where noise
    has a large part in that shape they are too sure. So their spread is at least a
    standard error plus half of what they take off the observed error.
    """
    member, interval = worst.locate(sample)
    gap = member.realize(worst.family.outcomes(sample, sample.y)) - member.predicted
    inside = np.zeros(len(sample))
    inside[interval.rows] = gap[interval.rows]
    observations = Observations.of(sample)
    variance = observations.variance_of_mean(np.column_stack([gap, inside])).max()
    levels, median = (np.arange(len(ordered)) + 0.5) / len(ordered), np.median(ordered)
    z, t = ndtri(levels), stdtrit(observations.degrees_of_freedom, levels)
    reach = abs(t) * min(np.sqrt(variance), member.span)
    reach += abs(z) * max(worst.error - median, 0) / 2
    reach = np.maximum(reach, abs(ordered - median))
    mistakes = Mistakes.of(worst.family, member, sample)
    above = with_unseen(reach, z, mistakes.share * member.span)
    return (median + np.where(z > 0, above, -reach)).clip(0, member.span)


class _Bootstrapped(Multiplied):
    """The weights of the Bayesian bootstrap, less 1, on every row."""

    max_steps = np.inf

    @classmethod
    def draw(cls, sample: Sample, n_sets: int, seed: Any) -> "_Bootstrapped":
        weights = Observations.of(sample).bootstrap(np.random.default_rng(seed), n_sets)
        weights *= sample.size / (weights @ sample.weight)[:, None]
        factors = np.subtract(weights.T, 1, order="C")
        return cls(sample, np.arange(len(sample)), factors, np.ones(n_sets))

    def observed(self, family: Family, member: Member) -> tuple[Array, Array]:
        outcomes = family.outcomes(self.sample, self.sample.y)
        return residuals(member, outcomes, self.sample.weight), self.variance_ratio


def _factors(
    families: list[Family],
    worst: Finding,
    kind: type[Multiplied],
    sample: Sample,
    n_draws: int,
    seed: Any,
) -> Array:
    """Return, for each draw, the factor c of the module's docstring."""
    if worst.error == 0:
        return np.zeros(n_draws)
    noise = kind.draw(sample, n_draws, seed)
    observed = worst.error * sample.size

    # The worst interval alone caps the factor; every other can only lower it.
    member, interval = worst.locate(sample)
    residual, scale = noise.observed(worst.family, member)
    inside = np.bincount(
        noise.units[interval.rows], residual[interval.rows], len(noise.factors)
    )
    factors = np.maximum(1 - scale * (inside @ noise.factors) / interval.gap, 0)
    for family in families:
        for member in members(family, sample):
            residual, scale = noise.observed(family, member)
            reach = scale * noise.reach(residual)
            reach += factors * (abs(residual).sum() + abs(residual.sum())) / 2
            if len(draws := np.flatnonzero((factors > 0) & (reach > observed))):
                chosen = replace(noise, factors=noise.factors[:, draws] * scale[draws])
                signal, shifts = chosen.prefix_sums(member, residual)
                factors[draws] = _lower_factors(
                    signal, shifts, factors[draws], observed
                )
    return factors


def _lower_factors(
    signal: Array, shifts: Array, factors: Array, observed: float
) -> Array:
    """Lower each factor until none of a member's intervals exceeds ``observed``."""
    reach = np.ptp(shifts, axis=1)
    factors[reach >= observed] = 0
    draws = np.flatnonzero(
        (factors > 0) & (factors * np.ptp(signal) + reach > observed)
    )
    # The range is convex and piecewise linear in the factor, so Newton steps end.
    while len(draws):
        sums = factors[draws, None] * signal + shifts[draws]
        peak, trough = sums.argmax(axis=1), sums.argmin(axis=1)
        excess = np.ptp(sums, axis=1) - observed
        over = excess > 1e-9 * observed
        draws = draws[over]
        factors[draws] -= excess[over] / (signal[peak[over]] - signal[trough[over]])
    return factors
