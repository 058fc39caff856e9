"""Multicalibration, with its linear and boosted corrections."""

from ._boosting import parsed, tree_margins
from ._feature_matrix import Coding
from ._map import Multicalibration

__all__ = ["Coding", "Multicalibration", "parsed", "tree_margins"]
