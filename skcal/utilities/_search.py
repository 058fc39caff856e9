"""The search over a family for its worst member, shared by metrics and patching."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs

from .._arrays import Array
from .._estimator import run_parallel
from .._inputs import Sample
from ._base import Family, Member, chunk_size
from ._intervals import Interval, Ordering, residuals, worst_interval
from ._ranking import HEAD

N_SUSPECTS = 12


class Finding(NamedTuple):
    """A member of a family and its calibration error."""

    error: float
    family: Family
    position: int

    def locate(self, sample: Sample) -> tuple[Member, Interval]:
        """Evaluate the member on a sample, and find its worst interval there."""
        (member,) = self.family.evaluate(sample, np.array([self.position]))
        outcomes = self.family.outcomes(sample, sample.y)
        return member, worst_interval(
            member, residuals(member, outcomes, sample.weight)
        )


def members(family: Family, sample: Sample) -> Iterator[Member]:
    """Evaluate every member of a family, a chunk at a time."""
    for positions in _chunks(np.arange(family.size), chunk_size(sample)):
        yield from family.evaluate(sample, positions)


def family_error(families: list[Family], sample: Sample) -> float:
    """Return the exact calibration error of the worst member."""
    return worst_members(families, sample)[0].error


def worst_members(families: list[Family], sample: Sample) -> list[Finding]:
    """Return the worst member, followed by the others that had to be scanned."""
    findings: list[Finding] = []
    best = np.full(1, -1.0)
    for family in families:
        outcomes = family.outcomes(sample, sample.y)
        findings += [
            Finding(float(errors[0]), family, position)
            for position, errors in _scan_unless_bounded(family, sample, outcomes, best)
        ]
    return _leader_first(findings)


def recheck(findings: list[Finding], sample: Sample) -> list[Finding]:
    """Measure the same members on another sample, and put the worst first."""
    measured = []
    for family, group in groupby(findings, key=lambda finding: finding.family):
        positions = np.array([finding.position for finding in group])
        for chunk in _chunks(positions, chunk_size(sample)):
            # In this order, one sort of the rows serves both.
            evaluated = list(family.evaluate(sample, chunk))
            outcomes = family.outcomes(sample, sample.y)
            measured += [
                Finding(
                    float(_error(member, outcomes, sample)), family, member.position
                )
                for member in evaluated
            ]
    return _leader_first(measured)


def likely_offenders(findings: list[Finding], families: list[Family]) -> list[Finding]:
    """Pick each family's worst members, and a spread of the others that were scanned.

    The worst are often near copies, such as top-30 and top-31, that one patch corrects.
    """
    suspects = []
    for family in families:
        own = [finding for finding in findings if finding.family is family]
        spread = np.geomspace(1, max(len(own), 1), 2 * N_SUSPECTS).astype(int) - 1
        worst = np.argsort([-f.error for f in own], kind="stable")[:N_SUSPECTS]
        suspects += [own[index] for index in np.union1d(spread, worst) if own]
    return suspects


def _leader_first(findings: list[Finding]) -> list[Finding]:
    """Lead with the first of near-equal members, so that rounding does not choose."""
    worst = max(finding.error for finding in findings)
    leader = next(f for f in findings if f.error >= worst * (1 - 1e-9))
    return [leader._replace(error=worst), *(f for f in findings if f is not leader)]


def relabelled_errors(families: list[Family], sample: Sample, labels: Array) -> Array:
    """Return the worst member's error for each row of ``(n_sets, n_rows)`` labels."""
    best = np.zeros(len(labels))
    for family in families:
        for _ in _scan_unless_bounded(
            family, sample, family.outcomes(sample, labels), best
        ):
            pass
    return best


def _scan_unless_bounded(
    family: Family, sample: Sample, outcomes: Array, best: Array
) -> Iterator[tuple[int, Array]]:
    """Raise ``best`` in place, skipping the members whose bound cannot beat it."""
    bounds = np.atleast_2d(family.bounds(sample, outcomes))
    outcomes = np.atleast_2d(outcomes)
    waiting = np.argsort(-bounds.mean(axis=0).astype(np.float32), kind="stable")
    # Nothing is ruled out yet, and top-k members past the head cost a second sort.
    step = min(chunk_size(sample), HEAD)
    while len(waiting := waiting[(bounds[:, waiting] > best[:, None]).any(axis=0)]):
        for member in family.evaluate(sample, waiting[:step]):
            open_sets = bounds[:, member.position] > best
            if not open_sets.any():
                continue
            chosen = outcomes if open_sets.all() else outcomes[open_sets]
            errors = _error(member, chosen, sample)
            best[open_sets] = np.maximum(best[open_sets], errors)
            yield int(member.position), errors
        waiting, step = waiting[step:], chunk_size(sample)


def member_errors(
    families: list[Family], sample: Sample, n_jobs: int | None, verbose: bool
) -> Array:
    """Return the calibration error of every member, in order."""
    tasks = []
    for family in families:
        outcomes = family.outcomes(sample, sample.y)
        step = min(chunk_size(sample), -(-family.size // effective_n_jobs(n_jobs)))
        tasks += [
            (family, sample.take(slice(None)), outcomes, positions)
            for positions in _chunks(np.arange(family.size), step)
        ]
    errors = run_parallel(_chunk_errors, tasks, n_jobs, verbose, "Utility blocks")
    return np.concatenate(errors)


def _chunk_errors(
    family: Family, sample: Sample, outcomes: Array, positions: Array
) -> list[Array]:
    # A copy of the sample, so that what it caches goes when the chunk is done.
    evaluated = family.evaluate(sample.take(slice(None)), positions)
    return [_error(member, outcomes, sample) for member in evaluated]


def _error(member: Member, outcomes: Array, sample: Sample) -> Array:
    sums = Ordering.of(member).prefix_sums(residuals(member, outcomes, sample.weight))
    return np.ptp(sums, axis=-1) / sample.size


def _chunks(positions: Array, step: int) -> list[Array]:
    return [positions[start : start + step] for start in range(0, len(positions), step)]
