"""Draws of a utility's residuals, as a calibrated model would leave them.

Two kinds of draws stand for chance. Labels redrawn from the predictions are exact for
independent rows, even where no event occurred. Multipliers on the observed residuals of
whole clusters see any dependence, but only in the events that did occur. Where both
apply, the larger noise counts.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from ..._arrays import Array
from ..._estimator import run_parallel
from ..._inputs import Sample
from ..._noise import (
    Observations,
    class_weights,
    label_slots,
    redrawn_labels,
    weights_follow_labels,
)
from ...utilities._base import Family, Member
from ...utilities._intervals import Ordering, residuals

# With this many, pooling neighbouring rows changes the noise by 1% to 2%.
MAX_STEPS = 2048


@dataclass(frozen=True)
class Relabelled:
    """Sets of labels drawn from the predictions, with the weights that they get."""

    sample: Sample
    labels: Array
    weight: Array

    @classmethod
    def draw(cls, sample: Sample, n_sets: int, seed: Any) -> "Relabelled":
        """Draw labels as the rows were sampled."""
        return cls(sample, *redrawn_labels(sample, n_sets, seed))

    def __len__(self) -> int:
        return np.broadcast_shapes(self.labels.shape, self.weight.shape)[0]

    def residuals(self, family: Family, member: Member) -> Array:
        """Return the weighted residuals of each set, as ``(n_sets, n_rows)``."""
        return self.of_outcomes(member, family.outcomes(self.sample, self.labels))

    def of_outcomes(self, member: Member, outcomes: Array) -> Array:
        """Return the same, given what the member's family makes of the labels."""
        if self.labels.ndim == 2:
            return residuals(member, outcomes, self.weight)
        return ((member.realize(outcomes) - member.predicted) * self.weight).sum(axis=1)


@dataclass(frozen=True)
class Multiplied:
    """Sets of random factors on the observed residuals, one for each unit of rows.

    ``factors`` is ``(n_units, n_sets)``. ``variance_ratio`` is each set's guess at the
    ratio of the true variance between clusters to the measured one.
    """

    sample: Sample
    units: Array
    factors: Array
    variance_ratio: Array
    max_steps: ClassVar[float] = MAX_STEPS

    @classmethod
    def draw(cls, sample: Sample, n_sets: int, seed: Any) -> "Multiplied":
        """Draw normal factors, centred so that a real error is not taken for noise."""
        generator, observations = np.random.default_rng(seed), Observations.of(sample)
        units, factors = observations.multipliers(generator, n_sets)
        freedom = observations.degrees_of_freedom
        return cls(
            sample, units, factors, freedom / generator.chisquare(freedom, n_sets)
        )

    def __len__(self) -> int:
        return len(self.variance_ratio)

    def residuals(self, family: Family, member: Member) -> Array:
        """Return the weighted residuals of each set, as ``(n_sets, n_rows)``."""
        residual, scale = self.observed(family, member)
        return (self.factors * scale).T[:, self.units] * residual

    def observed(self, family: Family, member: Member) -> tuple[Array, Array]:
        """Return the member's weighted residuals, and what to scale each set by."""
        sample = self.sample
        gap = member.realize(family.outcomes(sample, sample.y)) - member.predicted
        # Expected events that did not occur would have been as noisy as the others.
        seen = sample.weight @ gap**2
        expected = sample.weight @ family.variances(member, sample)
        missing = max(expected / seen, 1.0) if seen else 1.0
        # Only the variance beyond that of independent rows is in doubt.
        known = 1 / Observations.of(sample).design_effect(gap)
        scale = np.sqrt(missing * (known + (1 - known) * self.variance_ratio))
        return gap * sample.weight, scale

    def reach(self, residual: Array) -> Array:
        """Bound each set's sum over any rows."""
        total, mass = (np.bincount(self.units, r) for r in (residual, abs(residual)))
        return (mass @ abs(self.factors) + abs(total @ self.factors)) / 2

    def prefix_sums(self, member: Member, residual: Array) -> tuple[Array, Array]:
        """Sum the residuals in order of prediction: as they are, and in each set."""
        ordering = Ordering.of(member)
        edges = np.append(0, np.flatnonzero(ordering.ends) + 1)
        ordered = residual[ordering.order]
        if len(edges) > self.max_steps + 1:
            mass = np.append(0, abs(ordered).cumsum())[edges]
            kept = np.searchsorted(mass, np.linspace(0, mass[-1], MAX_STEPS))
            edges = edges[np.unique([0, *kept, len(edges) - 1])]
        steps = sparse.csr_array(
            (ordered, self.units[ordering.order], np.append(0, edges)),
            shape=(len(edges), len(self.factors)),
        )
        if len(ordered) > np.prod(steps.shape) / 16:
            steps = steps.toarray()
        signal = np.append(0, ordered.cumsum())[edges]
        sums = steps @ self.factors
        return signal, sums.cumsum(axis=0, out=sums).T


class Flipped(Multiplied):
    """Random signs on whole clusters, which need no estimate of their variance."""

    @classmethod
    def draw(cls, sample: Sample, n_sets: int, seed: Any) -> "Multiplied":
        """Draw a sign for each cluster."""
        generator = np.random.default_rng(seed)
        units, factors = Observations.of(sample).multipliers(generator, 1)
        signs = generator.choice([-1.0, 1.0], (len(factors), n_sets))
        return cls(sample, units, signs, np.ones(n_sets))


Draws = Relabelled | Multiplied


def kinds_of_draws(sample: Sample) -> list[type[Draws]]:
    """Return the draws that stand for a calibrated model on these observations."""
    if class_weights(sample) is None and weights_follow_labels(sample):
        return [Multiplied]
    return (
        [Relabelled, Multiplied]
        if Observations.of(sample).are_clustered
        else [Relabelled]
    )


def null_statistics(
    statistic: Callable[[Draws], Array],
    sample: Sample,
    n_draws: int,
    seed: int,
    n_jobs: int | None = None,
    verbose: bool = False,
    kinds: list[type[Draws]] | None = None,
) -> Array:
    """Return the sorted values that a statistic would take were the model calibrated.

    The statistic gives a value, or a row of them, for each set of its draws.
    """
    batches, nulls = (
        seeded_batches(n_draws, len(sample) * label_slots(sample), seed),
        [],
    )
    for kind in kinds or kinds_of_draws(sample):
        tasks = [(statistic, kind, sample, *batch) for batch in batches]
        parts = run_parallel(_of_batch, tasks, n_jobs, verbose, "Draws")
        nulls.append(np.concatenate(parts))
    return largest_noise(nulls)


def _of_batch(
    statistic: Callable[[Draws], Array], kind: type[Draws], *arguments: Any
) -> Array:
    return statistic(kind.draw(*arguments))


def largest_noise(nulls: Iterable[Array]) -> Array:
    """Return the largest of several sets of draws, quantile by quantile."""
    return np.max([np.sort(null, axis=0) for null in nulls], axis=0)


def p_value(observed: Any, null: Array) -> Array:
    """Return the chance of a statistic as large as each observed one."""
    smaller = np.searchsorted(np.sort(null), observed)
    return (1 + len(null) - smaller) / (1 + len(null))


def seeded_batches(
    n_draws: int, n_rows: int, seed: int, most: int = 100
) -> list[tuple[int, np.random.SeedSequence]]:
    """Split draws into batches that fit in memory, whatever the number of workers."""
    step = min(most, max(1, 2**22 // n_rows))
    sizes = [min(step, n_draws - start) for start in range(0, n_draws, step)]
    return list(zip(sizes, np.random.SeedSequence(seed).spawn(len(sizes)), strict=True))


def batches_by_unit(
    sample: Sample, n_draws: int, seed: int
) -> list[tuple[int, np.random.SeedSequence]]:
    """Split multiplied draws whose sums are taken by unit, and never held by row."""
    return seeded_batches(n_draws, Observations.of(sample).n_pools, seed, most=1000)
