"""The saved form of skcal's objects."""

from inspect import signature
from types import ModuleType
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

from ._plain import from_plain, to_plain

# Raise this when fitted attributes change meaning, and migrate in __setstate__.
FORMAT_VERSION = 2


def publish(*modules: ModuleType) -> None:
    """Make public objects save under their public path, so that files can move."""
    for module in modules:
        for name in module.__all__:
            if "._" in (value := getattr(module, name)).__module__:
                value.__module__ = module.__name__


class Saveable(BaseEstimator):
    """Saves its state as plain values, and opens every older format."""

    def __getstate__(self) -> dict[str, Any]:
        return to_plain(dict(super().__getstate__()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state.get("_format_version", FORMAT_VERSION)
        if saved > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {saved}, and this "
                f"skcal reads formats up to {FORMAT_VERSION}. Upgrade skcal."
            )
        # A parameter that is newer than the file gets its default.
        defaults = {
            name: parameter.default
            for cls in reversed(type(self).__mro__)
            for name, parameter in signature(cls.__init__).parameters.items()  # type: ignore[misc]
            if cls.__module__.startswith("skcal")
            and parameter.default is not parameter.empty
        }
        state = defaults | from_plain(state)
        # Format 1 kept its pandas parameters apart.
        for name, (kind, table) in state.pop("_tables", {}).items():
            frame = pd.DataFrame.from_dict(table, orient="tight")
            values = frame if kind == "DataFrame" else frame.iloc[:, 0]
            state[name] = pd.Index(values) if kind == "Index" else values
        super().__setstate__(state)
