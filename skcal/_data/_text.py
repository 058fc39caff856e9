"""Numbers and names as people read them."""

from typing import Any


def readable(value: float) -> str:
    """Write three significant digits, and large amounts without an exponent."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value + 0.0:.3g}"


def name_of(label: Any) -> str:
    """Write a class, a group or an intersection of groups."""
    return ", ".join(map(str, label if isinstance(label, tuple) else (label,)))
