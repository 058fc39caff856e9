"""The saved form of skcal's objects."""

from inspect import signature
from types import ModuleType
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

# Raise this when fitted attributes change meaning, and migrate in __setstate__.
FORMAT_VERSION = 2


def publish(*modules: ModuleType) -> None:
    """Make public objects save under their public path, so that files can move."""
    for module in modules:
        for name in module.__all__:
            if "._" in (value := getattr(module, name)).__module__:
                value.__module__ = module.__name__


class Saveable(BaseEstimator):
    """Saves pandas parameters as plain lists, and opens every older format.

    skops cannot save pandas objects, and pandas' own pickles change between versions.
    """

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        tables = {
            name: (type(value).__name__, pd.DataFrame(value).to_dict("tight"))
            for name, value in state.items()
            if type(value) in (pd.DataFrame, pd.Series, pd.Index)
        }
        plain = {name: value for name, value in state.items() if name not in tables}
        return plain | {"_tables": tables} if tables else plain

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
        state = defaults | state
        for name, (kind, table) in state.pop("_tables", {}).items():
            frame = pd.DataFrame.from_dict(table, orient="tight")
            values = frame if kind == "DataFrame" else frame.iloc[:, 0]
            state[name] = pd.Index(values) if kind == "Index" else values
        super().__setstate__(state)
