"""How large a calibration error chance alone would give."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array
from ..._estimator import run_parallel
from ..._inputs import Sample
from ..._noise import Observations, label_slots
from ...utilities._base import Family, Member
from ...utilities._families import bind
from ...utilities._intervals import Ordering
from ...utilities._search import members, relabelled_errors
from ._draws import (
    Draws,
    Multiplied,
    Relabelled,
    batches_by_unit,
    kinds_of_draws,
    largest_noise,
    null_statistics,
)

# Above this, drawing every label of every set takes seconds.
MANY_ROWS = 50_000
# From this many mistakes on, a sum of residuals is as good as normal.
MANY_MISTAKES = 100
# Below this many, the mistakes that occurred say too little of those that might have.
FEW_MISTAKES = 20


def null_errors(
    families: list[Family],
    sample: Sample,
    n_draws: int,
    seed: int,
    n_jobs: int | None = None,
    verbose: bool = False,
    *,
    or_observed: bool = False,
) -> Array:
    """Return the sorted errors of a calibrated model on these observations.

    ``or_observed`` raises them to the noise in the observed residuals, which is the
    noise of a model that is not calibrated.
    """
    kinds, nulls = kinds_of_draws(sample), []
    if Multiplied in kinds or or_observed:
        nulls.append(_multiplied_errors(families, sample, n_draws, seed, n_jobs))
    if Relabelled in kinds:
        nulls.append(_redrawn_errors(families, sample, n_draws, seed, n_jobs, verbose))
    return largest_noise(nulls)


def _redrawn_errors(
    families: list[Family],
    sample: Sample,
    n_draws: int,
    seed: int,
    n_jobs: int | None,
    verbose: bool,
) -> Array:
    if sample.n_classes == 2 and len(sample) > MANY_ROWS and label_slots(sample) == 1:
        # One set of labels shows the variance of all, and multipliers are far cheaper.
        # Its seed is spawned, in case the caller drew the real labels with this one.
        drawn = Relabelled.draw(sample, 1, np.random.SeedSequence(seed).spawn(1)[0])
        weight = drawn.weight.ravel()
        twin = replace(
            sample, y=drawn.labels[0], weight=weight, unit_weight=weight, groups=None
        )
        if Mistakes.of_top_class(twin).number >= MANY_MISTAKES:
            return _multiplied_errors(families, twin, n_draws, seed + 1, n_jobs)
    statistic = partial(_relabelled_errors, families)
    return null_statistics(
        statistic, sample, n_draws, seed, n_jobs, verbose, [Relabelled]
    )


def _relabelled_errors(families: list[Family], draws: Draws) -> Array:
    assert isinstance(draws, Relabelled)
    sample = draws.sample
    if draws.weight.ndim == 1:
        return relabelled_errors(families, sample, draws.labels)
    # A family's bounds assume one weight per row, so every member is scanned.
    best = np.zeros(len(draws))
    for family in families:
        outcomes = family.outcomes(sample, draws.labels)
        for member in members(family, sample):
            residual = draws.of_outcomes(member, outcomes)
            sums = Ordering.of(member).prefix_sums(residual)
            best = np.maximum(best, np.ptp(sums, axis=1))
    return best / sample.size


def _multiplied_errors(
    families: list[Family], sample: Sample, n_draws: int, seed: int, n_jobs: int | None
) -> Array:
    tasks = [
        (families, sample, *batch) for batch in batches_by_unit(sample, n_draws, seed)
    ]
    return np.concatenate(run_parallel(_multiplied_batch, tasks, n_jobs))


def _multiplied_batch(
    families: list[Family], sample: Sample, n_sets: int, seed: Any
) -> Array:
    draws = Multiplied.draw(sample, n_sets, seed)
    best = np.zeros(len(draws))
    for family in families:
        for member in members(family, sample):
            residual, scale = draws.observed(family, member)
            if (scale * draws.reach(residual) > best).any():
                ranges = np.ptp(draws.prefix_sums(member, residual)[1], axis=1)
                best = np.maximum(best, scale * ranges)
    return best / sample.size


class Mistakes(NamedTuple):
    """The outcomes far from their prediction, which carry most of the noise.

    ``number`` is how many independent ones the residuals are worth, and ``share`` the
    part of all weight that one more would carry.
    """

    number: float
    share: float

    @classmethod
    def of(cls, family: Family, member: Member, sample: Sample) -> "Mistakes":
        """Count one utility's mistakes among observations."""
        realized = member.realize(family.outcomes(sample, sample.y))
        gap = (realized - member.predicted) / (
            family.mistake_size(member, sample) or 1.0
        )
        observations = Observations.of(sample)
        share = observations.step(abs(gap) > 0.5) * observations.design_effect(gap)
        return cls(float(observations.share @ gap**2 / share), share)

    @classmethod
    def of_top_class(cls, sample: Sample) -> "Mistakes":
        """Count the mistakes of the most probable class."""
        (family,) = bind("top_class", sample.classes)
        return cls.of(family, next(members(family, sample)), sample)

    @property
    def are_few(self) -> bool:
        """Whether they are too few, or too rare, to show their own spread."""
        is_rare = self.number * self.share < 0.05
        return self.number < (MANY_MISTAKES if is_rare else FEW_MISTAKES)
