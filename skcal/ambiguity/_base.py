"""The base class of ambiguity sets."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import Array
from .._estimator import Saveable
from ._solve import as_distribution, solve

SHORTCUTS = (
    "worst_case",
    "_worst_case",
    "_is_pooled",
    "_surely_holds",
    "_holds_alone",
    "_region",
)


class Region:
    """A set as cvxpy sees it. A large one shows a part, and widens it where needed."""

    def __init__(self, ambiguity: "AmbiguitySet", shares: Array) -> None:
        self.ambiguity, self.shares = ambiguity, shares
        # The number of widenings, by which a compiled program knows that it is stale.
        self.version = 0

    def variable(self) -> tuple[Any, list[Any]]:
        """Return cvxpy weights and all the constraints that keep them in the set."""
        import cvxpy as cp

        weights = cp.Variable(len(self.shares), nonneg=True)
        if self.ambiguity._is_pooled():
            # A ball of radius 0 has no interior, which interior-point solvers need.
            return weights, [weights == self.shares]
        own = self.constraints(weights)
        if not isinstance(own, list | tuple) or not all(
            isinstance(each, cp.constraints.constraint.Constraint) and each.is_dcp()
            for each in own
        ):
            raise ValueError(
                f"{type(self.ambiguity).__name__}.constraints must return a list of "
                f"cvxpy constraints that are convex by cvxpy's rules; got {own!r}."
            )
        return weights, [cp.sum(weights) == 1, *own]

    def constraints(self, weights: Any) -> list[Any]:
        """Return the constraints of the part that is shown."""
        return self.ambiguity.constraints(weights, self.shares.copy())

    def widen(self, constraints: list[Any]) -> bool:
        """Show more, if that improves the solved program with these constraints."""
        return False

    def maximise(self, gain: Callable[[Any], Any], least: Array | None = None) -> Array:
        """Return the weights, none below ``least``, with the largest concave gain."""
        import cvxpy as cp

        while True:
            weights, constraints = self.variable()
            constraints += [] if least is None else [weights >= least]
            problem = cp.Problem(cp.Maximize(gain(weights)), constraints)
            solve(problem, "the worst case over the ambiguity set")
            if not self.widen(constraints):
                return as_distribution(weights.value)


class AmbiguitySet(Saveable):
    """Base class of convex sets of mixture weights.

    A subclass defines ``constraints``. Like an estimator, it stores the arguments of
    ``__init__`` unchanged, so that it can be cloned and searched over. It may also
    override ``worst_case`` with a closed form, which ``over="rows"`` needs on large
    samples.

    See Also
    --------
    skcal.MultiDistributionCalibrator

    Examples
    --------
    >>> from skcal.ambiguity import AmbiguitySet
    >>> class KeepAtLeast(AmbiguitySet):
    ...     def __init__(self, fraction=0.5):
    ...         self.fraction = fraction
    ...
    ...     def constraints(self, weights, shares):
    ...         return [weights >= self.fraction * shares]
    >>> KeepAtLeast().worst_case([0.2, 0.9], shares=[0.8, 0.2]).round(3)
    array([0.4, 0.6])
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A parent's shortcuts describe the parent's constraints, not the new ones.
        if "constraints" in vars(cls):
            for name in SHORTCUTS:
                if name not in vars(cls):
                    setattr(cls, name, getattr(AmbiguitySet, name))

    def constraints(self, weights: Any, shares: Array) -> list[Any]:
        """Return the convex constraints that define the set.

        Parameters
        ----------
        weights : cvxpy.Variable of shape (n_groups,)
            Mixture weights in the order of the sorted groups. They are already
            non-negative and sum to 1.
        shares : ndarray of shape (n_groups,)
            The observed share of each group; positive, with sum 1.

        Returns
        -------
        list of cvxpy.Constraint
        """
        raise NotImplementedError(f"{type(self).__name__} must define constraints.")

    def worst_case(self, losses: Any, shares: Any) -> Array:
        """Return the weights in the set that give the largest mean loss.

        Parameters
        ----------
        losses : array-like of shape (n_groups,)
            The loss of each group.
        shares : array-like of shape (n_groups,)
            The observed share or size of each group.

        Returns
        -------
        ndarray of shape (n_groups,)
        """
        losses = np.asarray(losses, dtype=np.float64)
        if losses.ndim != 1 or not losses.size or not np.isfinite(losses).all():
            raise ValueError("losses must hold one finite number for each group.")
        return self._worst_case(losses, check_shares(shares, len(losses), "shares"))

    def _worst_case(self, losses: Array, shares: Array) -> Array:
        scaled = (losses - losses.min()) / (np.ptp(losses) or 1)
        return self._region(shares).maximise(lambda weights: scaled @ weights)

    def _nearest(self, shares: Array) -> Array:
        """Return the member nearest the shares, which a user's set need not hold."""
        if self._surely_holds(shares, shares):
            return shares
        import cvxpy as cp

        weights, constraints = Region(self, shares).variable()
        problem = cp.Problem(cp.Minimize(cp.norm(weights - shares)), constraints)
        solve(problem, "a member of the ambiguity set")
        nearest = as_distribution(weights.value)
        return shares if np.allclose(nearest, shares, rtol=0, atol=1e-8) else nearest

    def _surely_holds(self, weights: Array, shares: Array) -> bool:
        """Tell whether some weights are known, without a solver, to be in the set."""
        return False

    def _holds_alone(self, shares: Array) -> Array:
        """Tell for each group whether the set may give it all the weight."""
        corners = (1.0 * (np.arange(len(shares)) == i) for i in range(len(shares)))
        return np.array(
            [
                self._surely_holds(corner, shares)
                or self._largest_mean(corner, shares) > 1 - 1e-6
                for corner in corners
            ]
        )

    def _is_pooled(self) -> bool:
        """Tell whether the set is known to hold the shares and nothing else."""
        return False

    def _for_populations(self, groups: Array) -> "AmbiguitySet":
        """Return the set with whatever it holds per group in the order given."""
        return self

    def _has_closed_form(self) -> bool:
        return any(
            getattr(type(self), name) is not getattr(AmbiguitySet, name)
            for name in ("worst_case", "_worst_case")
        )

    def _largest_mean(self, losses: Array, shares: Array) -> float:
        if len(shares) == 1:
            return float(losses[0])
        return float(self.worst_case(losses, shares) @ losses)

    def _region(self, shares: Array) -> Region:
        return Region(self, shares)


def check_shares(shares: Any, n_groups: int, name: str) -> Array:
    """Require a positive number per group, and scale the numbers to sum to 1."""
    values = np.asarray(shares, dtype=np.float64)
    if values.shape != (n_groups,) or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(
            f"{name} must hold one positive number for each of the {n_groups} groups. "
            "Leave out groups that have no share."
        )
    return values / values.sum()
