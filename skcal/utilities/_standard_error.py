"""How large a utility's mean residual is by chance, as a fit sees its rows."""

import numpy as np

from .._inputs import Sample, design_effect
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

    That size allows for sampling weights and groups as they affect a typical row.
    """
    grouped = sample.clusters is not None and sample.clusters.any()
    if not (grouped or sample.sampled):
        return 1.0
    residual = member.realize(family.outcomes(sample, sample.y)) - member.predicted
    weight, effect = sample.weight, 1.0
    if sample.sampled and (squares := weight * residual**2).any():
        # The noisy rows may be the light ones, as are events beside sampled non-events.
        effect = np.average(weight, weights=squares) / np.average(
            weight, weights=weight
        )
    if grouped:
        assert sample.clusters is not None
        measured = design_effect(residual, member.predicted, weight, sample.clusters)
        effect = max(effect, measured) if measured > 1 else effect
    return float(effect)
