"""Utility patching, with its updates."""

from ._map import Patch, UtilityPatching

__all__ = ["Patch", "UtilityPatching"]
