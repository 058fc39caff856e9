"""Numbers and names as people read them."""

from itertools import islice
from typing import Any


def readable(value: float) -> str:
    """Write three significant digits, and large amounts without an exponent."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value + 0.0:.3g}"


def name_of(label: Any) -> str:
    """Write a class, a group or an intersection of groups."""
    return ", ".join(map(str, label if isinstance(label, tuple) else (label,)))


def listed(values: Any, most: int = 6) -> str:
    """Write the first few labels, groups or column names as a list."""
    shown = ", ".join(map(_quoted, islice(values, most)))
    return f"[{shown}, ...]" if len(values) > most else f"[{shown}]"


def _quoted(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_quoted, value))})"
    return repr(str(value)[:60]) if isinstance(value, str) else str(value)


def in_money(cost: float) -> str:
    """Write a cost, or a negative one as the profit that it is."""
    return f"a {'profit' if cost < 0 else 'cost'} of {readable(abs(cost))}"
