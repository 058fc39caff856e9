"""Multicalibration, with its linear and boosted corrections."""

from ._boosting import parsed, tree_margins
from ._feature_matrix import Coding
from ._map import Multicalibration, blind_to

__all__ = ["Coding", "Multicalibration", "blind_to", "parsed", "tree_margins"]
