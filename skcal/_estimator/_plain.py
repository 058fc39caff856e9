"""Tables, dates and the like as plain Python values, and back.

skops cannot save pandas' objects or time zones, and pandas' own pickles change between
versions. Each becomes a dict that names its kind under ``TAG``.
"""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from .._inputs import as_narwhals

TAG = "_skcal_kind"


def _objects(items: list[Any], shape: Any) -> Any:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _timestamp(text: str, zone: str | None) -> Any:
    return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)


def _index(items: list[Any], names: list[Any]) -> Any:
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(items, names=names)
    return pd.Index(items, name=names[0], tupleize_cols=False)


BUILDERS: dict[str, Callable[..., Any]] = {
    "DataFrame": pd.DataFrame,
    "Series": lambda items, index, name: pd.Series(items, index, name=name),
    "Index": _index,
    "array": pd.array,
    "objects": _objects,
    "dict": dict,
    "range": range,
    "Timestamp": _timestamp,
    "Timedelta": pd.Timedelta,
    "Period": pd.Period,
    "Interval": pd.Interval,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "Decimal": Decimal,
    "UUID": UUID,
}


def to_plain(value: Any) -> Any:
    """Replace whatever ``BUILDERS`` can rebuild, however deep in containers it lies."""
    if type(value) in (list, tuple):
        return type(value)(map(to_plain, value))
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: to_plain(each) for key, each in value.items()}
    recipe = _recipe(value)
    return value if recipe is None else {TAG: recipe[0], "parts": to_plain(recipe[1:])}


def from_plain(value: Any) -> Any:
    """Undo ``to_plain``."""
    if type(value) in (list, tuple):
        return type(value)(map(from_plain, value))
    if type(value) is not dict:
        return value
    if TAG in value:
        return BUILDERS[value[TAG]](*from_plain(value["parts"]))
    return {key: from_plain(each) for key, each in value.items()}


def _recipe(value: Any) -> tuple[Any, ...] | None:
    """Return the name of a builder and its arguments, unless the value is plain."""
    match value:
        case None | str() | int() | float():
            return None
        case np.ndarray():
            if value.dtype != object or all(type(each) is str for each in value.flat):
                return None
            return "objects", list(value.flat), value.shape
        case pd.DataFrame():
            return "DataFrame", value.to_numpy(object).tolist(), *value.axes
        case pd.Series():
            return "Series", value.tolist(), value.index, value.name
        case pd.Index():
            return "Index", value.tolist(), list(value.names)
        case pd.api.extensions.ExtensionArray():
            return "array", value.tolist()
        case dict() if type(value) is dict:
            return "dict", list(value.items())
        case range():
            return "range", value.start, value.stop, value.step
        case dt.datetime():
            zone = getattr(value.tzinfo, "key", getattr(value.tzinfo, "zone", None))
            return "Timestamp", value.isoformat(), zone
        case dt.timedelta():
            return "Timedelta", str(pd.Timedelta(value))
        case pd.Period():
            return "Period", value.start_time.isoformat(), value.freqstr
        case pd.Interval():
            return "Interval", value.left, value.right, value.closed
        case _ if type(value) in (dt.date, dt.time, Decimal, UUID):
            return type(value).__name__, str(value)
    if isinstance(frame := as_narwhals(value), nw.DataFrame):
        return "DataFrame", frame.rows(), None, frame.columns
    if frame is not None:
        return "array", frame.to_list()
    return None
