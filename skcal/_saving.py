"""The saved form of skcal's objects."""

from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

# Raise this when fitted attributes change meaning, and migrate in __setstate__.
FORMAT_VERSION = 1


class Saveable(BaseEstimator):
    """Saves pandas parameters as plain lists, and refuses a newer format.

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
        state = dict(state)
        for name, (kind, table) in state.pop("_tables", {}).items():
            frame = pd.DataFrame.from_dict(table, orient="tight")
            values = frame if kind == "DataFrame" else frame.iloc[:, 0]
            state[name] = pd.Index(values) if kind == "Index" else values
        super().__setstate__(state)
