"""Names of classes, groups and columns that may mean the same thing."""

from typing import Any

from .._arrays import Array
from ._text import listed
from ._warnings import warn

MOST_COMPARED = 100_000


def stray_spelling(distinct: Array) -> str:
    """Say which two values differ only in spaces, letter case or type, if any do."""
    first: dict[Any, Any] = {}
    for value in distinct[:MOST_COMPARED] if distinct.dtype.kind in "OUT" else ():
        if (other := first.setdefault(_tidied(value), value)) is not value:
            return (
                f"{listed([other, value])} differ only in spelling, and count as two "
                "values. If they mean the same, make them equal, as with "
                ".str.strip().str.lower()."
            )
    return ""


def warn_of_spellings(name: str, distinct: Array) -> None:
    """Warn of distinct values that are probably one."""
    if problem := stray_spelling(distinct):
        warn(f"In {name}, {problem}")


def _tidied(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_tidied, value))
    text = " ".join(str(value).split())
    # "a" and "A" are different classes wherever letters are the classes.
    return text.casefold() if len(text) > 1 else text
