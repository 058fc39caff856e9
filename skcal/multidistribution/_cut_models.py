"""The piecewise-linear model of the entropy that the fits so far define.

A predictor with group losses ``cuts[k]`` and penalty ``offsets[k]`` shows that the
entropy of weights ``w`` is at most ``cuts[k] @ w + offsets[k]``. The model is the least
of these bounds, less what the weights cost. Its peak over the ambiguity set comes with
dual values, a mix of the predictors whose worst case is no higher than that peak.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Array
from ..ambiguity import AmbiguitySet
from ..ambiguity._matrix_game import solve_matrix_game
from ..ambiguity._solve import as_distribution, solve, try_solve
from ._adversary import Adversary

FIRST_CAPACITY = 32
# cvxpy's cached compilation grows with the parameters, and stops paying near here.
MAX_CACHED_PARAMETERS = 9000
MAX_NEW_ATOMS = 25
MAX_IDLE_ATOMS = 40


class Peak(NamedTuple):
    """Where the model is highest, its value there, and the dual mix of the cuts."""

    weights: Array
    value: float
    mix: Array


class PopulationCutModel:
    """The model over a cvxpy variable per group, compiled once for many steps."""

    def __init__(self, adversary: Adversary) -> None:
        self.adversary, self.capacity = adversary, 0

    def peak(self, cuts: Array, offsets: Array, floor: float) -> Peak:
        """Maximise the model, which is known to reach ``floor``."""
        if len(cuts) > self.capacity or self.version != self.adversary.region.version:
            self._compile(len(cuts))
        # Weights sum to 1, so constants fold into the cuts. Spare rows never bind.
        heights = cuts + (offsets - floor)[:, None]
        price = self.adversary.price
        self.unit = max(float(np.median(np.ptp(heights, axis=1))), price) or 1.0
        self.price.value = price / self.unit
        padded = np.full(self.cuts.shape, heights[0].max() / self.unit + 1)
        padded[: len(cuts)] = heights / self.unit
        self.cuts.value, self.floor = padded, floor
        solve(self.highest, "the worst-case weights", ignore_dpp=self.recompiles)
        if self.adversary.region.widen(self.in_set):
            return self.peak(cuts, offsets, floor)
        weights = as_distribution(self.weights.value)
        mix = as_distribution(self.under_cuts.dual_value[: len(cuts)])
        value = (cuts @ weights + offsets).min() - self.adversary.cost(weights)
        return Peak(weights, float(value), mix)

    def nearest_at_level(self, centre: Array, level: float) -> Array | None:
        """Return the weights nearest ``centre`` at which the model reaches a level."""
        self.centre.value = centre
        self.level.value = (level - self.floor) / self.unit
        if try_solve(self.nearest, ignore_dpp=self.recompiles) != "optimal":
            return None
        return as_distribution(self.weights.value)

    def _compile(self, n_cuts: int) -> None:
        import cvxpy as cp

        size = len(self.adversary.shares)
        roomy = max(FIRST_CAPACITY, 2 * n_cuts)
        self.recompiles = (roomy + 1) * size > MAX_CACHED_PARAMETERS
        self.capacity = n_cuts if self.recompiles else roomy
        self.weights, in_set, divergence = self.adversary.variable()
        self.in_set, self.version = in_set, self.adversary.region.version
        self.price = cp.Parameter(nonneg=True)
        cost = self.price * divergence
        self.cuts = cp.Parameter((self.capacity, size))
        self.centre, self.level = cp.Parameter(size), cp.Parameter()
        height = cp.Variable()
        self.under_cuts = height <= self.cuts @ self.weights
        self.highest = cp.Problem(
            cp.Maximize(height - cost), [self.under_cuts, *in_set]
        )
        self.nearest = cp.Problem(
            cp.Minimize(cp.norm(self.weights - self.centre)),
            [self.cuts @ self.weights >= height, height - cost >= self.level, *in_set],
        )


class RowCutModel:
    """The model over blends of a few worst cases, for a weight per row.

    A variable per row would be too many. Each atom is the set's worst case for some
    mix of the cuts, and atoms are added until the best blend of them is near the peak.
    """

    def __init__(self, ambiguity: AmbiguitySet, shares: Array, atoms: Array) -> None:
        self.ambiguity, self.shares = ambiguity, shares
        self.atoms = atoms

    def peak(self, cuts: Array, offsets: Array, floor: float) -> Peak:
        """Nearly maximise the model, which is known to reach ``floor``."""
        atoms = list(self.atoms)
        heights = cuts @ self.atoms.T + (offsets - floor)[:, None]
        for _ in range(MAX_NEW_ATOMS):
            blend, mix = solve_matrix_game(heights)
            value = float((heights @ blend).min())
            atom = self.ambiguity.worst_case(mix @ cuts, self.shares)
            column = cuts @ atom + offsets - floor
            atoms.append(atom)
            heights = np.column_stack([heights, column])
            if mix @ column <= 1.2 * value + 1e-9:
                break
        blend = np.append(blend, 0)
        kept = blend > 0
        kept[-MAX_IDLE_ATOMS:] = True
        self.atoms = np.array([atoms[index] for index in np.flatnonzero(kept)])
        self.cuts, self.offsets = cuts, offsets
        return Peak(blend[kept] @ self.atoms, floor + value, mix)

    def nearest_at_level(self, centre: Array, level: float) -> Array | None:
        """Return the blend nearest ``centre`` at which the model reaches a level."""
        import cvxpy as cp

        atoms = np.vstack([self.atoms, centre])
        steps = (atoms - centre) / np.sqrt(self.shares)
        spectrum, basis = np.linalg.eigh(steps @ steps.T)
        root = np.sqrt(np.maximum(spectrum, 0))[:, None] * basis.T
        margins = self.cuts @ atoms.T + (self.offsets - level)[:, None]
        blend = cp.Variable(len(atoms), nonneg=True)
        problem = cp.Problem(
            cp.Minimize(cp.norm(root @ blend)),
            [cp.sum(blend) == 1, margins @ blend >= 0],
        )
        if try_solve(problem) != "optimal":
            return None
        weights = as_distribution(blend.value) @ atoms
        self.atoms = np.vstack([self.atoms, weights])
        return weights
