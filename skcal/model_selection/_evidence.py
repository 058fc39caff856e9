"""The rule of selection: the best proper loss, unless another is clearly better."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .._arrays import Array
from .._inputs import Sample
from .._noise import Observations
from ..metrics._audits import SIGNIFICANCE
from ..utilities._base import Family
from ..utilities._search import worst_members

TOLERANCE = 0.01
# Losses this close, relatively, and within a standard error too, are a tie.
TIE = 2e-3


class Paired(NamedTuple):
    """Each candidate's mean, and its ``terms``: a column of them per candidate.

    Their rows are the ``observations``, which all candidates share: splits, or rows.
    """

    means: Array
    terms: Array
    observations: Observations

    def standard_errors(self, base: int) -> Array:
        """Return the standard error of each candidate's difference from one."""
        differences = self.terms - self.terms[:, [base]]
        return np.sqrt(self.observations.variance_of_mean(differences))

    def clear_sign(self, base: int, level: float) -> Array:
        """Return -1 or 1 where a one-sided test puts a mean below or above one's."""
        critical = stdtrit(self.observations.degrees_of_freedom, 1 - level)
        excess = self.means - self.means[base]
        margin = critical * self.standard_errors(base) + 1e-9 * abs(self.means[base])
        return np.sign(excess) * (abs(excess) > margin)


def choose(
    errors: Paired,
    losses: Paired,
    tolerance: float = TOLERANCE,
    costs: Array | None = None,
) -> int:
    """Return the least loss, or the least error that is clearly below that one's.

    Blunter predictions have less error, and a clearly worse loss gives them away. Lower
    realised ``costs`` clear a candidate of that, since they are a proper loss too.
    """
    leader, least = _first_of_best(errors, losses, tolerance), losses.means.min()
    near = losses.means <= least + tolerance * abs(least)
    is_sharp = losses.clear_sign(leader, SIGNIFICANCE) <= 0
    if costs is not None:
        is_sharp |= costs < costs[leader]
    level = SIGNIFICANCE / max(near.sum() - 1, 1)
    better = np.flatnonzero(near & is_sharp & (errors.clear_sign(leader, level) < 0))
    return int(better[errors.means[better].argmin()]) if len(better) else leader


def _first_of_best(errors: Paired, losses: Paired, tolerance: float) -> int:
    """Return the least loss, or an earlier candidate that ties and has no more error.

    A flexible map that mimics a simple one would otherwise win by the toss of a coin.
    """
    best = int(losses.means.argmin())
    margin = np.minimum(
        losses.standard_errors(best), min(TIE, tolerance) * abs(losses.means[best])
    )
    ties = losses.means <= losses.means[best] + np.nan_to_num(margin)
    return int((ties & (errors.means <= errors.means[best])).argmax())


def error_terms(families: list[Family], sample: Sample) -> Array:
    """Return the signed residuals of the worst interval, whose mean is the error."""
    worst = worst_members(families, sample)[0]
    member, interval = worst.locate(sample)
    gap = member.realize(worst.family.outcomes(sample, sample.y)) - member.predicted
    terms = np.zeros(len(sample))
    terms[interval.rows] = np.sign(interval.gap) * gap[interval.rows]
    return terms
