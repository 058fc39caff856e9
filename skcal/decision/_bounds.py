"""Upper bounds on the mean cost of the rows below each cut-off, by population.

The bound is a quantile of the Bayesian bootstrap's mean, after one more observation
with the worst outcome (Gaffke, Mathematical Methods of Statistics, 2005). For errors
of equal weight that is Clopper and Pearson's bound. The quantile is read from three
moments.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, logit, ndtr, stdtrit

from .._arrays import Array
from .._noise import Observations, ratio
from ._rule import Outcomes

# Of a population's own intercept and slope on the predicted log-odds.
PRIOR_PRECISION = np.array([2.0, 10.0])
N_NEWTON_STEPS = 6


class Cells(NamedTuple):
    """Each row's first cut-off that accepts it, and its population."""

    level: Array
    population: Array
    shape: tuple[int, int]

    def running(self, values: Array) -> Array:
        """Add up the accepted rows' values, by cut-off and population."""
        cells = self.level * self.shape[1] + self.population
        sums = np.bincount(cells, values, self.shape[0] * self.shape[1])
        return sums.reshape(self.shape).cumsum(axis=0)


class Moments(NamedTuple):
    """The accepted rows, by cut-off and population.

    ``unit`` is the weight of one more independent observation, and ``reach`` how far
    its cost may lie above the ``mean``. ``second`` and ``third`` sum the powers of the
    independent observations' weighted deviations.
    """

    mass: Array
    mean: Array
    unit: Array
    reach: Array
    second: Array
    third: Array
    freedom: Any = np.inf

    @classmethod
    def observed(cls, rows: Observations, costs: Outcomes, cells: Cells) -> "Moments":
        """Measure the costs that were incurred."""
        moments = cls._of(rows, costs, cells, [(1.0, costs.incurred)])
        if not rows.are_clustered:
            return moments
        pair = np.unique(
            rows.units * cells.shape[1] + cells.population, return_inverse=True
        )
        population, own = pair[0] % cells.shape[1], pair[1]
        second, freedom = np.empty((2, *cells.shape))
        for level in range(cells.shape[0]):
            share = rows.share * (cells.level <= level)
            mass, total = (
                np.bincount(own, share),
                np.bincount(own, share * costs.incurred),
            )
            deviation = total - mass * moments.mean[level, population]
            second[level] = np.bincount(population, deviation**2, cells.shape[1])
            squares = np.bincount(population, mass**2, cells.shape[1])
            freedom[level] = ratio(moments.mass[level] ** 2, squares, 0) - 1
        second = np.maximum(second, moments.second)
        return moments._replace(second=second, freedom=freedom.clip(1))

    @classmethod
    def predicted(cls, rows: Observations, costs: Outcomes, cells: Cells) -> "Moments":
        """Predict them, as if each row cost its least or its most."""
        chance = _own_chances(rows, costs, cells)
        outcomes = [(chance, costs.most), (1 - chance, costs.least)]
        return cls._of(rows, costs, cells, outcomes)

    @classmethod
    def _of(
        cls,
        rows: Observations,
        costs: Outcomes,
        cells: Cells,
        outcomes: list[tuple[Any, Array]],
    ) -> "Moments":
        """Sum over each row's ``outcomes``, which are a chance and a cost."""
        share, span = rows.share, costs.most - costs.least
        # Clusters with few errors cannot show their correlation, so all rows speak.
        unit = rows.unit_share * rows.design_effect(costs.incurred - costs.expected)
        centre = np.median(costs.least)

        def power(of_unit: int, of_cost: int) -> Array:
            terms: Any = sum(p * (cost - centre) ** of_cost for p, cost in outcomes)
            return cells.running(share * unit**of_unit * terms)

        def mean_of(values: Array, weight: Array) -> Array:
            return ratio(cells.running(weight * values), cells.running(weight), 0)

        mass = power(0, 0)
        m = ratio(power(0, 1), mass, 0)
        second = power(1, 2) - 2 * m * power(1, 1) + m**2 * power(1, 0)
        third = (
            power(2, 3)
            - 3 * m * power(2, 2)
            + 3 * m**2 * power(2, 1)
            - m**3 * power(2, 0)
        )
        # Weights may follow the label, so that errors weigh more than other rows.
        of_errors = mean_of(unit, share * (costs.incurred > costs.expected))[-1]
        typical = np.maximum(mean_of(unit, share), of_errors)
        reach = mean_of(costs.most - centre, share * span) - m
        return cls(mass, m + centre, typical, reach.clip(0), second.clip(0), third)

    def upper(self, confidence: float, growth: float = 1.0) -> Array:
        """Return the bounds, as they would be with ``growth`` times the rows."""
        mass, unit, second = self.mass, self.unit / growth, self.second / growth
        shift = self.reach * ratio(unit, mass + unit, 0)
        extra = unit * (self.reach - shift)
        third = self.third / growth**2 - 3 * shift * unit * second
        third += extra**3 - mass * unit**2 * shift**3
        divisor = (mass + unit) * (mass + 2 * unit)
        variance = ratio(second + mass * unit * shift**2 + extra**2, divisor, 0)
        skew = ratio(2 * third, divisor * (mass + 3 * unit) * variance**1.5, 0)
        level = ndtr(stdtrit(self.freedom, confidence))
        margin = np.sqrt(variance) * stats.pearson3.ppf(level, skew.clip(-4, 4))
        return np.where(mass > 0, self.mean + shift + margin, np.inf)

    def power(self, limit: float, confidence: float, growth: float = 1.0) -> Array:
        """Return the chance that each bound is within the limit."""
        slack = limit - self.upper(confidence, growth)
        error = ratio(np.sqrt(self.second / growth), self.mass, 0)
        return ndtr(ratio(slack, error, np.where(slack >= 0, np.inf, -np.inf)))


def _own_chances(rows: Observations, costs: Outcomes, cells: Cells) -> Array:
    """Return each row's chance of its worst cost, recalibrated within its population.

    Otherwise the tests would start too wide for the population that is served worst.
    """
    span, own = costs.most - costs.least, cells.population
    chance, outcome = (
        ratio(cost - costs.least, span, 0).clip(0, 1)
        for cost in (costs.expected, costs.incurred)
    )
    if cells.shape[1] == 1:
        return chance
    weight = rows.effective_weights() * (span > 0)
    offset = logit(chance.clip(1e-6, 1 - 1e-6))
    design = np.array(
        [np.ones(len(own)), offset - np.average(offset, weights=chance + 1e-9)]
    )

    def totals(values: Array) -> Array:
        sums = np.apply_along_axis(
            partial(np.bincount, own), -1, weight * values, cells.shape[1]
        )
        return np.moveaxis(sums, -1, 0)

    coef = np.zeros((cells.shape[1], 2))
    for _ in range(N_NEWTON_STEPS):
        gradient = totals(design * (chance - outcome)) + PRIOR_PRECISION * coef
        hessian = totals(design * design[:, None] * chance * (1 - chance))
        step = np.linalg.solve(hessian + np.diag(PRIOR_PRECISION), gradient[..., None])[
            ..., 0
        ]
        coef -= step / abs(step * [1, 4]).max(axis=1, keepdims=True).clip(1)
        chance = expit(offset + np.vecdot(coef[own], design.T))
    return chance
