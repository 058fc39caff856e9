"""The mixtures that nature may choose, and what it pays to leave the shares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, rel_entr

from .._arrays import Array
from ..ambiguity import AmbiguitySet
from ..ambiguity._base import Region


@dataclass(frozen=True)
class Adversary:
    """Picks weights in a set, and earns their mean loss less a divergence.

    It pays ``price`` times the Kullback-Leibler divergence from the shares, and leaves
    each population at least ``floor`` times the weight that it starts with.
    """

    ambiguity: AmbiguitySet
    shares: Array
    price: float = 0.0
    floor: float = 0.0

    @property
    def has_no_choice(self) -> bool:
        """Whether the shares are the only mixture."""
        return len(self.shares) == 1 or self.ambiguity._is_pooled()

    @cached_property
    def start(self) -> Array:
        """The member of the set that is nearest the shares."""
        if self.has_no_choice:
            return self.shares
        return self.ambiguity._nearest(self.shares)

    @cached_property
    def region(self) -> Region:
        """The set as cvxpy sees it; what one program has widened serves the next."""
        return self.ambiguity._region(self.shares)

    def cost(self, weights: Array) -> float:
        """Return what it pays for some weights."""
        return self.price and self.price * float(rel_entr(weights, self.shares).sum())

    def surely_allows(self, weights: Array) -> bool:
        """Tell whether it is known, without a solver, to be free to pick these."""
        above = bool((weights >= self.floor * self.start).all())
        return above and self.ambiguity._surely_holds(weights, self.shares)

    def variable(self) -> tuple[Any, list[Any], Any]:
        """Return cvxpy weights, their constraints, and their divergence if it costs."""
        import cvxpy as cp

        weights, constraints = self.region.variable()
        if self.floor:
            constraints.append(weights >= self.floor * self.start)
        divergence = cp.sum(cp.rel_entr(weights, self.shares)) if self.price else 0
        return weights, constraints, divergence

    def worst_case(self, losses: Array) -> float:
        """Return the most that it can earn from populations with these losses."""
        if self.has_no_choice or not self.price:
            return self.ambiguity._largest_mean(losses, self.shares)
        weights = self._tilted(losses)
        if not self.surely_allows(weights):
            import cvxpy as cp

            def gain(variable: Any) -> Any:
                cost = self.price * cp.sum(cp.rel_entr(variable, self.shares))
                unit = max(np.ptp(losses), self.price)
                return ((losses - losses.min()) @ variable - cost) / unit

            least = self.floor * self.start if self.floor else None
            weights = self.region.maximise(gain, least)
        return float(weights @ losses) - self.cost(weights)

    def _tilted(self, losses: Array) -> Array:
        """Return the best weights above the floor, whatever the set."""
        logits = np.log(self.shares) + losses / self.price
        tilted, least = np.exp(logits - logsumexp(logits)), self.floor * self.start
        factor = brentq(
            lambda f: np.maximum(f * tilted, least).sum() - 1, 0, 2, xtol=1e-15
        )
        return np.maximum(factor * tilted, least)
