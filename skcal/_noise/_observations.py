"""The independent observations behind weighted and clustered rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtrit

from .._arrays import Array
from .._inputs import Rows, warn
from ._bins import centred_in_bins, quantile_bins, ratio

# Below this, the spread between clusters is too noisy to stand without an assumption.
FEWEST_CLUSTERS = 20
# A fit cuts fewer clusters than this into parts, before it measures their correlation.
FEWEST_PARTS = 30
N_LEVELS = 10
CHANCE_MULTIPLE = 3
# Below this count, a t quantile grows faster than the uncertainty of a variance.
FEWEST_CARRYING = 3
# With this many, pooling the units changes the noise of draws by 1% to 2%.
MAX_POOLS = 2048


@dataclass(frozen=True)
class Observations:
    """The one source of every noise level, interval, test and sample size.

    Each row holds ``count`` observations that weigh ``unit_weight`` each: one for a
    sampling weight, and many in a table of counts. A unit is what is independent of all
    others: a cluster, or else an observation. Nothing here grows with the counts.
    """

    weight: Array
    unit_weight: Array
    clusters: Array | None = None

    @classmethod
    def of(cls, rows: Rows) -> "Observations":
        """Return the observations of some rows, which are worked out once."""
        if "observations" not in rows.shared:
            rows.shared["observations"] = cls(
                rows.weight, rows.unit_weight, rows.clusters
            )
        return rows.shared["observations"]

    @cached_property
    def count(self) -> Array:
        """The number of observations in each row."""
        count = self.weight / self.unit_weight
        whole = np.rint(count)
        return np.where(abs(count - whole) < 1e-9 * count, whole, count)

    @cached_property
    def number(self) -> float:
        """The number of observations."""
        return float(self.count.sum())

    @cached_property
    def share(self) -> Array:
        """Each row's share of the weight."""
        return self.weight / self.weight.sum()

    @cached_property
    def unit_share(self) -> Array:
        """The share of the weight that one observation in each row has."""
        return self.unit_weight / self.weight.sum()

    @cached_property
    def weigh_alike(self) -> bool:
        """Whether all observations have the same weight."""
        return bool(np.ptp(self.unit_weight) <= 1e-9 * self.unit_weight.max())

    @cached_property
    def typical_weight(self) -> float:
        """The total weight over Kish's effective number of observations."""
        if self.weigh_alike:
            return float(self.unit_weight[0])
        return float(self.share @ self.unit_weight)

    @property
    def are_counted(self) -> bool:
        """Whether some row holds several observations."""
        return self.number > len(self.weight)

    @cached_property
    def are_clustered(self) -> bool:
        """Whether there are several clusters, and observations that share one."""
        return self.clusters is not None and bool(
            0 < self.clusters.max() < self.number - 1
        )

    @cached_property
    def units(self) -> Array:
        """Each row's cluster, or else its own number, which its observations share."""
        if self.clusters is not None and self.are_clustered:
            return self.clusters
        return np.arange(len(self.weight))

    @cached_property
    def multiplicity(self) -> Array:
        """The number of units that each number in ``units`` stands for."""
        return np.ones(self.units.max() + 1) if self.are_clustered else self.count

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Kish's effective number of units, less one."""
        return max(float(1 / (self.multiplicity @ self._shares**2)) - 1, 1.0)

    def n_units(self, among: Array) -> float:
        """Return the number of units that the marked rows belong to."""
        return float(self.multiplicity @ (np.bincount(self.units, among) > 0))

    def critical_value(
        self, confidence: float, influence: Array | None = None
    ) -> float:
        """Return how many standard errors a two-sided interval reaches to each side.

        Given a mean's centred ``influence``, only units that carry its variance count.
        """
        freedom = self.degrees_of_freedom
        if influence is not None:
            squares = self._sums(influence) ** 2
            total, fourth = self.multiplicity @ squares, self.multiplicity @ squares**2
            carrying = float(ratio(total**2, fourth, np.inf))
            freedom = min(max(carrying, FEWEST_CARRYING), freedom)
        return float(stdtrit(freedom, (1 + confidence) / 2))

    def tail(self, confidence: float) -> float:
        """Return the tail to cut off at each end; less, if few clusters show noise."""
        if self.are_clustered:
            return float(ndtr(-self.critical_value(confidence)))
        return (1 - confidence) / 2

    def variance_of_mean(self, values: Array) -> Array:
        """Return the variance of the weighted mean of ``(n_rows,)`` or ``(n_rows, k)``.

        It is the sandwich estimate over units, corrected for the pull of a large unit
        on the mean. One observation has infinite variance.
        """
        if self.number <= 1:
            return np.full(values.shape[1:], np.inf)
        sums = np.apply_along_axis(self._sums, 0, values - self.share @ values)
        return (self.multiplicity / self._pull) @ np.square(sums)

    def cautious_variance(self, values: Array) -> Array:
        """Return the variance of a mean, which clusters can raise but not lower."""
        return self._unclustered.variance_of_mean(values) * self.design_effect(values)

    def design_effect(self, values: Array, level: Array | None = None) -> float:
        """Return by what factor, at least 1, clusters raise the variance of a mean.

        An audit counts all the correlation that it sees. A fit gives each row's
        ``level`` of prediction, and counts only what is clear of chance and is no trend
        that all clusters share: it needs to learn that trend, not to test it.
        """
        if level is not None:
            return self._effect_within_levels(values, level)
        if not self.are_clustered:
            return 1.0
        alone = self._unclustered.variance_of_mean(values)
        if alone <= 1e-24 * (self.share @ values**2):
            return 1.0
        return max(float(self.variance_of_mean(values) / alone), 1.0)

    def cell_totals(self, values: Array, cells: Array, n_cells: int) -> Any:
        """Sum the rows' shares of ``values`` by unit and cell, as a sparse matrix.

        For centred values, its Gram matrix is the covariance of the cells' totals.
        """
        entries = (
            self.share * values / np.sqrt(self.multiplicity * self._pull)[self.units]
        )
        return sparse.csr_array(
            (entries, (self.units, cells)), shape=(len(self._pull), n_cells)
        )

    def cell_design_effects(self, values: Array, cells: Array) -> Array:
        """Return the design effect of each cell's mean.

        A cell with few events cannot show its own, so none counts as less than all do.
        """
        if not self.are_clustered:
            return np.ones(cells.max() + 1)
        centred = centred_in_bins(values, self.weight, cells)
        centred[abs(centred) < 1e-12] = 0
        together = (
            self.cell_totals(centred, cells, cells.max() + 1).power(2).sum(axis=0)
        )
        alone = np.bincount(cells, centred**2 * self.share * self.unit_share)
        overall = ratio(together.sum(), alone.sum(), 1.0)
        return np.maximum(ratio(together, alone, 1.0), max(float(overall), 1.0))

    def step(self, among: Array) -> float:
        """Return the share of one more observation like the marked rows', or like any.

        Where events are rare, an interval must leave room for such unseen ones.
        """
        chosen = among if among.any() else slice(None)
        return float(np.average(self.unit_share[chosen], weights=self.share[chosen]))

    def effective_weights(self, *measures: tuple[Array, Array]) -> Array:
        """Return the weights, scaled to add up to a fit's effective sample size.

        Each measure is a value and a level per row; the largest design effect counts.
        """
        effects = (self.design_effect(*each) for each in measures)
        return self.weight / (self.typical_weight * max(effects, default=1.0))

    def multipliers(
        self, generator: np.random.Generator, n_sets: int
    ) -> tuple[Array, Array]:
        """Return each row's pool of units, and ``(n_pools, n_sets)`` normal factors.

        They are centred, so that a real error is not taken for noise.
        """
        pools, multiplicity = self.units, self.multiplicity
        if self.n_pools < len(multiplicity):
            shuffled = np.random.default_rng(0).permutation(len(multiplicity))
            pools, multiplicity = shuffled[pools] % MAX_POOLS, np.ones(MAX_POOLS)
        share = np.bincount(pools, self.share)
        factors = generator.standard_normal((len(share), n_sets))
        factors /= np.sqrt(np.maximum(multiplicity - share, 1e-12))[:, None]
        return pools, factors - share @ factors

    @property
    def n_pools(self) -> int:
        """The number of factors in a set of ``multipliers``."""
        # A count's residual is no noise, and would not cancel in a pool.
        counted = self.are_counted and not self.are_clustered
        return (
            len(self.multiplicity)
            if counted
            else min(len(self.multiplicity), MAX_POOLS)
        )

    def bootstrap(self, generator: np.random.Generator, n_sets: int) -> Array:
        """Return the Bayesian bootstrap's factors on the weights, a row per set."""
        size = n_sets, len(self.multiplicity)
        if self.are_clustered:
            return generator.exponential(size=size)[:, self.units]
        if self.are_counted:
            return generator.gamma(self.count, size=size) / self.count
        return generator.exponential(size=size)

    @cached_property
    def _unclustered(self) -> "Observations":
        return self if self.clusters is None else replace(self, clusters=None)

    @cached_property
    def _shares(self) -> Array:
        return self._sums(np.ones(len(self.weight)))

    @cached_property
    def _pull(self) -> Array:
        """By what factor each unit's pull on the mean shrinks its own residual."""
        return np.maximum(1 - self._shares, 1e-12)

    def _sums(self, values: Array) -> Array:
        """Return what one unit of each number adds to the weighted mean."""
        if self.are_clustered:
            return np.bincount(self.units, self.share * values)
        return self.unit_share * values

    def _effect_within_levels(self, values: Array, level: Array) -> float:
        if self.clusters is None or not self.clusters.any():
            return 1.0
        # A site's own offset costs little knowledge of the trend, so sites are cut up.
        n_clusters, weight = self.clusters.max() + 1, self.effective_weights()
        n_parts = -(-FEWEST_PARTS // n_clusters)
        n_levels = max(min(N_LEVELS, n_clusters // 5), n_parts)
        cell = quantile_bins(level, weight, n_levels)
        centred = centred_in_bins(values, weight, cell)
        part = self.clusters * n_parts + cell * n_parts // n_levels
        sums, variances = (np.bincount(part, weight * centred**k) for k in (1, 2))
        chance = variances.sum() + CHANCE_MULTIPLE * np.sqrt(2 * variances @ variances)
        return (
            float(sums @ sums / variances.sum())
            if sums @ sums > chance + 1e-12
            else 1.0
        )


def warn_of_few_clusters(*samples: Rows) -> None:
    """Say what is assumed if the rows of any sample come from too few clusters."""
    counts = [
        each.clusters.max() + 1
        for each in map(Observations.of, samples)
        if each.clusters is not None and each.clusters.max() < each.number - 1
    ]
    if (fewest := min(counts, default=FEWEST_CLUSTERS)) < FEWEST_CLUSTERS:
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
            f"{FEWEST_CLUSTERS} groups that this needs. {assumed}"
        )
