"""The sets whose worst cases have closed forms."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import rel_entr

from .._arrays import Array
from .._inputs import check_number
from ._base import AmbiguitySet


class Simplex(AmbiguitySet):
    """Every mixture of the groups, so that the worst case is the worst group.

    See Also
    --------
    skcal.ambiguity.CVaR
    skcal.ambiguity.ChiSquareBall

    References
    ----------
    Verma, Fischer and Nalisnick, "On Calibration in Multi-Distribution Learning",
    FAccT 2025.

    Examples
    --------
    >>> from skcal.ambiguity import Simplex
    >>> Simplex().worst_case([0.3, 0.6], shares=[0.5, 0.5])
    array([0., 1.])
    """

    def constraints(self, weights: Any, shares: Array) -> list[Any]:
        """Return no constraints."""
        return []

    def _worst_case(self, losses: Array, shares: Array) -> Array:
        return _on_largest(losses, shares)

    def _surely_holds(self, weights: Array, shares: Array) -> bool:
        return True


class CVaR(AmbiguitySet):
    """Weights of at most ``shares / (1 - alpha)``.

    The worst case is the mean loss of the worst ``1 - alpha`` of the population.

    Parameters
    ----------
    alpha : float in [0, 1)
        0 is the pooled fit, and values near 1 approach the simplex.

    See Also
    --------
    skcal.ambiguity.Simplex
    skcal.ambiguity.KLBall

    Examples
    --------
    >>> from skcal.ambiguity import CVaR
    >>> CVaR(0.2).worst_case([0.3, 0.6], shares=[0.5, 0.5])
    array([0.375, 0.625])
    """

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha

    def constraints(self, weights: Any, shares: Array) -> list[Any]:
        """Return the cap on each weight."""
        return [weights <= np.minimum(shares / self._tail(), 1)]

    def _tail(self) -> float:
        return 1 - check_number("alpha", self.alpha, at_least=0, below=1)

    def _worst_case(self, losses: Array, shares: Array) -> Array:
        return _upper_tail(losses, shares, self._tail()) / self._tail()

    def _is_pooled(self) -> bool:
        return self._tail() == 1

    def _surely_holds(self, weights: Array, shares: Array) -> bool:
        return bool((weights * self._tail() <= shares).all())


class Ball(AmbiguitySet):
    """Weights within a radius of the shares."""

    def __init__(self, radius: float) -> None:
        self.radius = radius

    def _radius(self) -> float:
        return check_number("radius", self.radius, at_least=0)


class KLBall(Ball):
    """Weights with ``sum(weights * log(weights / shares)) <= radius``.

    Parameters
    ----------
    radius : float
        In nats. 0 is the pooled fit; ``-log(min(shares))`` gives the simplex.

    See Also
    --------
    skcal.ambiguity.ChiSquareBall

    References
    ----------
    Duchi, Glynn and Namkoong, "Statistics of robust optimization", Mathematics of
    Operations Research, 2021.

    Examples
    --------
    >>> from skcal.ambiguity import KLBall
    >>> KLBall(0.1).worst_case([0.3, 0.6], shares=[0.5, 0.5]).round(4)
    array([0.2802, 0.7198])
    """

    def constraints(self, weights: Any, shares: Array) -> list[Any]:
        """Return the bound on the Kullback-Leibler divergence."""
        import cvxpy as cp

        if self._radius() >= -np.log(shares.min()):
            return []
        return [cp.sum(cp.rel_entr(weights, shares)) <= self._radius()]

    def _worst_case(self, losses: Array, shares: Array) -> Array:
        return _tilt_to_edge(losses, shares, np.exp, _kl, self._radius())

    def _is_pooled(self) -> bool:
        return self._radius() == 0

    def _surely_holds(self, weights: Array, shares: Array) -> bool:
        return _kl(weights, shares) <= self._radius()


class ChiSquareBall(Ball):
    """Weights with ``sum((weights - shares) ** 2 / shares) <= radius``.

    Every member keeps an effective sample of at least ``n / (1 + radius)`` rows, which
    makes this the natural set for limiting how far a min-max fit can overfit.

    Parameters
    ----------
    radius : float
        0 is the pooled fit; ``1 / min(shares) - 1`` gives the simplex.

    See Also
    --------
    skcal.ambiguity.KLBall
    skcal.MultiDistributionCalibratorCV

    References
    ----------
    Duchi, Glynn and Namkoong, "Statistics of robust optimization", Mathematics of
    Operations Research, 2021.

    Examples
    --------
    >>> from skcal.ambiguity import ChiSquareBall
    >>> ChiSquareBall(0.16).worst_case([0.3, 0.6], shares=[0.5, 0.5])
    array([0.3, 0.7])
    """

    def constraints(self, weights: Any, shares: Array) -> list[Any]:
        """Return the bound on the chi-square divergence."""
        import cvxpy as cp

        if self._radius() >= 1 / shares.min() - 1:
            return []
        standardised = cp.multiply(weights - shares, shares**-0.5)
        return [cp.norm(standardised) <= self._radius() ** 0.5]

    def _worst_case(self, losses: Array, shares: Array) -> Array:
        def ramp(values: Array) -> Array:
            return np.maximum(1 + values, 0)

        return _tilt_to_edge(losses, shares, ramp, _chi_square, self._radius())

    def _is_pooled(self) -> bool:
        return self._radius() == 0

    def _surely_holds(self, weights: Array, shares: Array) -> bool:
        return _chi_square(weights, shares) <= self._radius()


class TotalVariationBall(Ball):
    """Weights with ``sum(abs(weights - shares)) / 2 <= radius``.

    Parameters
    ----------
    radius : float
        The share of the population that may move to other groups. 0 is the pooled
        fit; 1 gives the simplex.

    See Also
    --------
    skcal.ambiguity.WassersteinBall

    Examples
    --------
    >>> from skcal.ambiguity import TotalVariationBall
    >>> TotalVariationBall(0.1).worst_case([0.3, 0.6], shares=[0.5, 0.5])
    array([0.4, 0.6])
    """

    def constraints(self, weights: Any, shares: Array) -> list[Any]:
        """Return the bound on the total variation distance."""
        import cvxpy as cp

        return [cp.norm1(weights - shares) <= 2 * min(self._radius(), 1)]

    def _worst_case(self, losses: Array, shares: Array) -> Array:
        moved = min(self._radius(), 1)
        kept = _upper_tail(losses, shares, 1 - moved)
        return kept + moved * _on_largest(losses, shares)

    def _is_pooled(self) -> bool:
        return self._radius() == 0

    def _surely_holds(self, weights: Array, shares: Array) -> bool:
        return bool(abs(weights - shares).sum() <= 2 * self._radius())


def check_ambiguity(ambiguity: Any, name: str = "ambiguity") -> AmbiguitySet:
    """Require an ambiguity set, where None is the simplex."""
    if ambiguity is None:
        return Simplex()
    if not isinstance(ambiguity, AmbiguitySet):
        raise TypeError(
            f"{name} takes sets from skcal.ambiguity, such as ChiSquareBall(1.0), or "
            f"your own subclass of AmbiguitySet; got {ambiguity!r}."
        )
    # This reads, and so checks, the parameters of the built-in sets.
    ambiguity._is_pooled()
    return ambiguity


def _kl(weights: Array, shares: Array) -> float:
    return float(rel_entr(weights, shares).sum())


def _chi_square(weights: Array, shares: Array) -> float:
    return float(((weights - shares) ** 2 / shares).sum())


def _on_largest(losses: Array, shares: Array) -> Array:
    weights = shares * (losses == losses.max())
    return weights / weights.sum()


def _upper_tail(losses: Array, shares: Array, mass: float) -> Array:
    """Return the part of each share that lies in the ``mass`` with most loss."""
    # Ties are treated alike, so that neither order nor splitting a share matters.
    _, level = np.unique(-losses, return_inverse=True)
    held = np.bincount(level, shares)
    above = np.cumsum(held) - held
    return shares * np.clip((mass - above) / held, 0, 1)[level]


def _tilt_to_edge(
    losses: Array,
    shares: Array,
    tilt: Callable[[Array], Array],
    divergence: Callable[[Array, Array], float],
    radius: float,
) -> Array:
    """Raise the slope in ``shares * tilt(slope * losses)`` until the ball's edge."""
    extreme = _on_largest(losses, shares)
    if radius == 0 or not np.ptp(losses):
        return shares
    if divergence(extreme, shares) <= radius:
        return extreme
    shortfall = (losses - losses.max()) / np.ptp(losses)

    def tilted(log_slope: float) -> Array:
        weights = shares * tilt(np.exp(log_slope) * shortfall)
        return weights / weights.sum()

    def excess(log_slope: float) -> float:
        return divergence(tilted(log_slope), shares) - radius

    # Beyond these slopes, weights or losses differ only by rounding.
    low, high = -40.0, 40.0
    if excess(low) >= 0:
        return shares
    if excess(high) <= 0:
        return tilted(high)
    return tilted(brentq(excess, low, high, xtol=1e-12, maxiter=500))
