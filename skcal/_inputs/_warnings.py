"""Warnings that point at the caller's line, and can be held without changing filters.

``warnings.catch_warnings`` swaps the filters of every thread, so skcal never uses it.
"""

import inspect
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Held = list[tuple[str, type[Warning]]]

_held: ContextVar[Held | None] = ContextVar("held", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called skcal, unless this thread holds its warnings."""
    if (held := _held.get()) is not None:
        held.append((message, category))
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(
        ("skcal.", "sklearn.", "contextlib")
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def held_warnings() -> Iterator[Held]:
    """Collect this thread's calls of ``warn`` in place of raising them."""
    held: Held = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


@contextmanager
def warnings_once() -> Iterator[Held]:
    """Collect the warnings of many fits, and raise each distinct one afterwards."""
    with held_warnings() as held:
        yield held
    # Messages that differ only in their figures say the same.
    for each in {re.sub(r"\d[\d.,e+-]*", "", w[0]): w for w in held}.values():
        warn(*each)
