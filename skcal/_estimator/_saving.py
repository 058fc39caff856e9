"""The saved form of skcal's objects."""

from functools import cache
from inspect import signature
from types import ModuleType
from typing import Any

from sklearn.base import BaseEstimator

from ._old_formats import migrated
from ._plain import from_plain, to_plain

# Raise this when fitted attributes change meaning, and migrate in _old_formats.py.
FORMAT_VERSION = 4


def publish(*modules: ModuleType) -> None:
    """Make public objects save under their public path, so that files can move."""
    for module in modules:
        for name in module.__all__:
            if "._" in (value := getattr(module, name)).__module__:
                value.__module__ = module.__name__


class Saveable(BaseEstimator):
    """Saves its state as plain values, and opens every older format."""

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        # A stack asks hundreds of times in one fit.
        return super()._get_param_names()

    def __getstate__(self) -> dict[str, Any]:
        return to_plain(dict(super().__getstate__()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state.get("_format_version", FORMAT_VERSION)
        if saved > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {saved}, and this "
                f"skcal reads formats up to {FORMAT_VERSION}. Upgrade skcal."
            )
        # Saving it again must not migrate it twice.
        current = (
            {"_format_version": FORMAT_VERSION} if "_format_version" in state else {}
        )
        # A parameter that is newer than the file gets its default.
        defaults = {
            name: parameter.default
            for cls in reversed(type(self).__mro__)
            for name, parameter in signature(cls.__init__).parameters.items()  # type: ignore[misc]
            if cls.__module__.startswith("skcal")
            and parameter.default is not parameter.empty
        }
        state = migrated(type(self), from_plain(state), saved)
        super().__setstate__(defaults | state | current)
