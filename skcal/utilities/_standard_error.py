"""How large a utility's mean residual is by chance, as a fit sees its rows."""

import numpy as np

from .._inputs import Sample
from .._noise import Observations
from ._base import Family, Member


def standard_error(family: Family, member: Member, sample: Sample) -> float:
    """Return the noise in the mean residual, were the predictions calibrated."""
    total = float(sample.weight @ family.variances(member, sample))
    span = member.span
    if (stakes := family.stakes(family.units(sample))) is not None:
        span = float(sample.weight @ stakes[:, 0]) / sample.size
    # Less than one row's payoff is never evidence, however sure the predictions are.
    total = max(total, (span / 2) ** 2) * _own_effect(family, member, sample)
    return max(float(np.sqrt(total)) / sample.size, 1e-6 * member.magnitude)


def _own_effect(family: Family, member: Member, sample: Sample) -> float:
    """Return by what factor the sample's size misstates this utility's variance.

    That size allows for sampling weights and clusters as they affect a typical row.
    """
    observations = Observations.of(sample)
    if sample.groups is None and observations.weigh_alike:
        return 1.0
    residual = member.realize(family.outcomes(sample, sample.y)) - member.predicted
    effect = 1.0
    if (squares := sample.weight * residual**2).any():
        # The noisy rows may be the light ones, as are events beside sampled non-events.
        effect = (
            np.average(sample.unit_weight, weights=squares)
            / observations.typical_weight
        )
    measured = observations.design_effect(residual, member.predicted)
    return float(max(effect, measured) if measured > 1 else effect)
