"""Ambiguity sets: the mixtures of groups that a min-max fit guards against."""

from ._base import AmbiguitySet
from ._sets import ChiSquareBall, CVaR, KLBall, Simplex, TotalVariationBall
from ._wasserstein import WassersteinBall

__all__ = [
    "AmbiguitySet",
    "CVaR",
    "ChiSquareBall",
    "KLBall",
    "Simplex",
    "TotalVariationBall",
    "WassersteinBall",
]
