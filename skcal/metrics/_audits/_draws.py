"""Where noise comes from: observations, groups, and draws of a calibrated model.

Two kinds of draws stand for chance. Labels redrawn from the predictions are exact for
independent rows, even where no event occurred. Multipliers on the observed residuals of
whole groups see any dependence, but only in the events that did occur. Where both
apply, the larger noise counts.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse, stats

from ..._arrays import Array, grid_codes
from ..._estimator import run_parallel
from ..._inputs import Sample, warn
from ...utilities._base import Family, Member
from ...utilities._intervals import Ordering, residuals

MAX_COUNTED_ROWS = 5_000_000
# Below this, the spread between groups is too noisy to stand without an assumption.
FEWEST_GROUPS = 20
# With this many, pooling groups or neighbouring rows changes the noise by 1% to 2%.
MAX_UNITS = MAX_STEPS = 2048

Result = TypeVar("Result")


def independent_rows(sample: Sample) -> Sample:
    """Return a sample in which every row is one observation: counts are repeated."""
    if not (sample.weight_type == "counts" or _may_be_counts(sample)):
        return sample
    if sample.size > max(MAX_COUNTED_ROWS, 2 * len(sample)):
        raise ValueError(
            f"These weights count as repeated rows, and add up to {sample.size:,.0f}, "
            f"above the limit of {MAX_COUNTED_ROWS:,} for resampling. If they are "
            "survey weights or amounts, pass weight_type='sampling' or divide them by "
            "their mean."
        )
    counts = np.rint(sample.weight).clip(1).astype(np.intp)
    each = sample.weight / counts
    each[abs(each - 1) < 1e-9] = 1
    rows = np.repeat(np.arange(len(sample)), counts)
    return replace(sample.take(rows), weight=each[rows], weight_type="sampling")


def _may_be_counts(sample: Sample) -> bool:
    """Tell whether the weights are whole numbers of which the caller said nothing."""
    if sample.weight_type != "auto" or sample.weight.max() < 1.5:
        return False
    return np.allclose(np.rint(sample.weight), sample.weight, rtol=1e-9, atol=0)


def _is_tally(sample: Sample) -> bool:
    """Tell whether this is plainly a table, with a row per prediction and label."""
    mixer = np.random.default_rng(0).integers(2**40, size=sample.n_classes)
    keys = [
        grid_codes(sample.scores.proba(rows)) @ mixer for rows in sample.scores.blocks()
    ]
    table = pd.DataFrame({"key": np.concatenate(keys), "of": sample.sensitive_features})
    return (
        table.duplicated().mean() > 0.25
        and not table.assign(y=sample.y).duplicated().any()
    )


def under_both_readings(
    compute: Callable[[Sample], Result],
    verdict: Callable[[Result], Any],
    sample: Sample,
) -> Result:
    """Return ``compute(sample)``, and warn if its verdict rests on a guess."""
    result = compute(sample)
    if _may_be_counts(sample) and not _is_tally(sample):
        other = compute(replace(sample, weight_type="sampling"))
        if not np.array_equal(verdict(result), verdict(other)):
            warn(
                f"The whole-number weights were read as {sample.size:,.0f} repeated "
                f"rows. Read as {len(sample):,} observations, they give another "
                "verdict. Pass weight_type='sampling' for survey weights, amounts or "
                "downsampled rows, and weight_type='counts' for repeated rows."
            )
    return result


def units_of(sample: Sample) -> Array:
    """Return each row's independent unit: its group, unless there is only one."""
    if sample.clusters is not None and sample.is_clustered:
        return sample.clusters
    return np.arange(len(sample))


def warn_of_few_groups(*samples: Sample) -> None:
    """Say what is assumed if the rows of any sample come from too few groups."""
    counts = [
        sample.clusters.max() + 1
        for sample in samples
        if sample.clusters is not None and sample.clusters.max() < len(sample) - 1
    ]
    if (fewest := min(counts, default=FEWEST_GROUPS)) < FEWEST_GROUPS:
        assumed = (
            "The rows of a single group are taken to be independent, so the result "
            "holds for that group alone."
            if fewest == 1
            else "The result assumes that the groups' own errors are alike and roughly "
            "normal, and it can understate the noise. To judge just these groups, "
            "leave groups out."
        )
        warn(
            f"Noise is counted by group, and {fewest} is fewer than the "
            f"{FEWEST_GROUPS} groups that this needs. {assumed}"
        )


def variance_of_mean(values: Array, sample: Sample, by_group: bool = True) -> Array:
    """Return the variance of the weighted mean of ``(n_rows,)`` or ``(n_rows, k)``.

    It is the sandwich estimate over independent units, corrected for the pull of a
    large unit on the mean. One row has infinite variance.
    """
    if len(sample) == 1:
        return np.full(values.shape[1:], np.inf)
    share: Array = sample.weight / sample.size
    sums = share * (values - share @ values).T
    if by_group and sample.is_clustered:
        sums = np.apply_along_axis(lambda a: np.bincount(units_of(sample), a), -1, sums)
        share = np.bincount(units_of(sample), share)
    return np.square(sums) @ (1 / np.maximum(1 - share, 1e-12))


def degrees_of_freedom(sample: Sample) -> float:
    """Return Kish's effective number of independent units, less one."""
    share = np.bincount(units_of(sample), sample.weight) / sample.size
    return max(float(1 / (share @ share)) - 1, 1.0)


def critical_value(sample: Sample, confidence: float) -> float:
    """Return how many standard errors a two-sided interval reaches to each side."""
    return float(stats.t.ppf((1 + confidence) / 2, degrees_of_freedom(sample)))


def design_effect(values: Array, sample: Sample) -> float:
    """Return by what factor, at least 1, the groups raise the variance of a mean."""
    if not sample.is_clustered:
        return 1.0
    by_row = variance_of_mean(values, sample, by_group=False)
    if by_row <= 1e-24 * (values @ values) / len(values):
        return 1.0
    return max(float(variance_of_mean(values, sample) / by_row), 1.0)


@dataclass(frozen=True)
class Relabelled:
    """Sets of labels drawn from the predictions, with the weights that they get."""

    sample: Sample
    labels: Array
    weight: Array

    @classmethod
    def draw(cls, sample: Sample, n_sets: int, seed: Any) -> "Relabelled":
        """Draw labels as sampled: a class of twice the weight, half as often."""
        by_class = _class_weights(sample)
        labels = draw_labels(sample, n_sets, seed, by_class)
        if by_class is None:
            return cls(sample, labels, sample.weight)
        weight = by_class[labels]
        return cls(sample, labels, weight * (sample.size / weight.sum(axis=1))[:, None])

    def __len__(self) -> int:
        return len(self.labels)

    def residuals(self, family: Family, member: Member) -> Array:
        """Return the weighted residuals of each set, as ``(n_sets, n_rows)``."""
        return residuals(member, family.outcomes(self.sample, self.labels), self.weight)


@dataclass(frozen=True)
class Multiplied:
    """Sets of random factors on the observed residuals, one for each unit of rows.

    ``factors`` is ``(n_units, n_sets)``. ``doubt`` is each set's guess at the ratio of
    the true variance between groups to the measured one.
    """

    sample: Sample
    units: Array
    factors: Array
    doubt: Array
    max_steps: ClassVar[float] = MAX_STEPS

    @classmethod
    def draw(cls, sample: Sample, n_sets: int, seed: Any) -> "Multiplied":
        """Draw normal factors, centred so that a real error is not taken for noise."""
        generator, units = np.random.default_rng(seed), units_of(sample)
        if units.max() >= MAX_UNITS:
            units = np.random.default_rng(0).permutation(units.max() + 1)[units]
            units %= MAX_UNITS
        share = np.bincount(units, sample.weight) / sample.size
        factors = generator.standard_normal((len(share), n_sets))
        factors /= np.sqrt(np.maximum(1 - share, 1e-12))[:, None]
        freedom = degrees_of_freedom(sample)
        doubt = freedom / generator.chisquare(freedom, n_sets)
        factors -= share @ factors
        return cls(sample, units, factors, doubt)

    def __len__(self) -> int:
        return len(self.doubt)

    def residuals(self, family: Family, member: Member) -> Array:
        """Return the weighted residuals of each set, as ``(n_sets, n_rows)``."""
        residual, scale = self.observed(family, member)
        return (self.factors * scale).T[:, self.units] * residual

    def observed(self, family: Family, member: Member) -> tuple[Array, Array]:
        """Return the member's weighted residuals, and what to scale each set by."""
        sample = self.sample
        gap = member.realize(family.outcomes(sample, sample.y)) - member.predicted
        # Events that were due and did not occur would have been as noisy as the others.
        seen = sample.weight @ gap**2
        due = sample.weight @ family.variances(member, sample)
        missing = max(due / seen, 1.0) if seen else 1.0
        # Only the variance beyond that of independent rows is in doubt.
        known = 1 / design_effect(gap, sample)
        scale = np.sqrt(missing * (known + (1 - known) * self.doubt))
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


Draws = Relabelled | Multiplied


def kinds_of_draws(sample: Sample) -> list[type[Draws]]:
    """Return the draws that stand for a calibrated model on these observations."""
    if _class_weights(sample) is None and _correlate_with_labels(sample):
        return [Multiplied]
    return [Relabelled, Multiplied] if sample.is_clustered else [Relabelled]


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
    batches, nulls = seeded_batches(n_draws, len(sample), seed), []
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
    n_draws: int, seed: int
) -> list[tuple[int, np.random.SeedSequence]]:
    """Split multiplied draws whose sums are taken by unit, and never held by row."""
    return seeded_batches(n_draws, MAX_UNITS, seed, most=1000)


def draw_labels(
    sample: Sample, n_sets: int, seed: Any, by_class: Array | None = None
) -> Array:
    """Draw ``(n_sets, n_rows)`` labels from the predictions over ``by_class``."""
    generator = np.random.default_rng(seed)
    labels = np.empty((n_sets, len(sample)), dtype=np.int32)
    for rows in sample.scores.blocks():
        proba = sample.scores.proba(rows)
        cumulative = (proba if by_class is None else proba / by_class).cumsum(axis=1)
        # Laying the rows end to end lets one search serve them all.
        offset = np.arange(len(cumulative))[:, None]
        edges = cumulative / cumulative[:, -1:] + offset
        draws = generator.random((len(cumulative), n_sets)) + offset
        if sample.n_classes == 2:
            labels[:, rows] = (draws >= edges[:, :1]).T
            continue
        drawn = np.searchsorted(edges.ravel(), draws, side="right")
        drawn -= offset * sample.n_classes
        labels[:, rows] = drawn.clip(max=sample.n_classes - 1).T
    return labels


def weights_follow_labels(sample: Sample) -> bool:
    """Tell whether a row's weight depends on its label, wholly or in part."""
    return _class_weights(sample) is not None or _correlate_with_labels(sample)


def _class_weights(sample: Sample) -> Array | None:
    """Return each class's weight, if the weights vary and with the label alone."""
    weight = sample.weight
    if np.ptp(weight) <= 1e-6 * weight.max():
        return None
    # A class with no row was not thinned out, for all that is known.
    by_class = np.full(sample.n_classes, weight.min())
    by_class[sample.y] = weight
    return by_class if np.allclose(by_class[sample.y], weight, 1e-6, 0) else None


def _correlate_with_labels(sample: Sample) -> bool:
    """Tell whether weights tell of the labels what the predictions do not."""
    size = np.log(sample.weight)
    if np.ptp(size) <= 1e-6:
        return False
    counts = np.bincount(sample.y, minlength=sample.n_classes)
    excess = np.bincount(sample.y, size - size.mean(), sample.n_classes)
    suspect = int(np.argmax(excess**2 / counts.clip(1)))
    blocks = sample.scores.blocks()
    chance = np.concatenate([sample.scores.proba(rows)[:, suspect] for rows in blocks])
    edges = np.quantile(chance, np.linspace(0, 1, min(len(sample) // 20, 50) + 1)[1:-1])
    level = np.searchsorted(edges, chance)
    hit, size = (
        values - np.bincount(level, values)[level] / np.bincount(level)[level]
        for values in (sample.y == suspect, size)
    )
    # A correlation within levels of the prediction, beyond four standard errors.
    return bool(len(sample) * (hit @ size) ** 2 > 16 * (hit @ hit) * (size @ size))
