"""When two classes, populations or categories are the same value.

Spaces, Unicode form, time zone and letter case tell nothing apart. The exception is a
single letter, whose case may be all that it means, unless the letters are flags.
"""

import datetime as dt
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from ._text import listed

# The position of a value that a vocabulary does not hold.
UNSEEN = -1
# Yes and no, true and false, male and female.
FLAGS = set("yntfm")
DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d[\d:.]*(?P<zone>Z|[+-]\d\d:?\d\d)?)?")
MAKE_EQUAL = (
    "If they mean the same, make them equal, as with .str.strip().str.lower(); if "
    "not, give them names or numbers of their own."
)


class Vocabulary:
    """The values known from a fit or from earlier batches, to look new ones up in."""

    def __init__(self, values: Iterable[Any], argument: str) -> None:
        self.values, self.argument = list(map(plain_value, values)), argument
        self._positions = {value: at for at, value in enumerate(self.values)}

    def find(self, values: Iterable[Any], any_form: bool = False) -> Array:
        """Return each value's position, or ``UNSEEN``.

        A value of another form than all known ones, such as a number among text, is an
        error unless ``any_form`` is set.
        """
        positions = [
            self._positions[value]
            if value in self._positions
            else self._respelled(value, any_form)
            for value in map(plain_value, values)
        ]
        return np.array(positions, dtype=np.intp)

    @cached_property
    def _by_spelling(self) -> dict[Any, int]:
        return {spelling(value): at for at, value in enumerate(self.values)}

    @cached_property
    def _forms(self) -> set[Any]:
        return set(map(_form, self.values))

    @cached_property
    def _letters_are_flags(self) -> bool:
        return _are_flags(self._by_spelling)

    def _respelled(self, value: Any, any_form: bool) -> int:
        if (at := self._by_spelling.get(spelling(value))) is not None:
            known = self.values[at]
            # Where two known values differ by spelling alone, spelling has a meaning.
            if len(self._by_spelling) < len(self.values) or _is_ambiguous(
                known, value, self._letters_are_flags
            ):
                raise ValueError(
                    f"{self.argument} holds {listed([value])}, which differs only in "
                    f"spelling from the known {listed([known])}. {MAKE_EQUAL}"
                )
            return at
        if self.values and not any_form and _clashes(_form(value), self._forms):
            raise ValueError(
                f"{self.argument} holds values such as {listed([value])}, and held "
                f"ones such as {listed(self.values[:1])} before. Pass them in the same "
                "form."
            )
        return UNSEEN


def factorize(
    column: Any, argument: str, strict: bool = True, merge: bool = True
) -> tuple[Array, Array]:
    """Return a column's sorted values and each row's place among them; -1 if missing.

    Of several spellings, the commonest without stray spaces stands for all, unless
    ``merge`` is off. Letters in two cases are refused if ``strict``, or stay apart.
    """
    codes, found = pd.factorize(column)
    is_text, found = found.dtype.kind in "OUT", np.asarray(found)
    if merge and is_text and (twins := _twins(found, keep_letters=not strict)):
        counts = np.bincount(codes[codes >= 0]).tolist()
        flags = _are_flags(map(spelling, found))
        found = found.astype(object)
        for places in twins:
            best = min(places, key=lambda at: _untidiness(found[at], counts[at]))
            for at in places:
                if strict and _is_ambiguous(found[best], found[at], flags):
                    raise _two_spellings(argument, found[[best, at]])
                found[at] = found[best]
    order, values = pd.factorize(found, sort=True)
    return np.asarray(pd.Series(values).infer_objects()), np.append(order, -1)[codes]


def refuse_two_spellings(argument: str, distinct: Array, also: str = "") -> None:
    """Refuse values that may be one, where merging them could lose a class."""
    for places in (
        _twins(distinct, keep_letters=True) if distinct.dtype.kind in "OUT" else ()
    ):
        raise _two_spellings(argument, distinct[places[:2]], also)


def plain_value(value: Any) -> Any:
    """Return a number, text or a tuple of them, which any format can save."""
    if type(value) in (str, int, float, bool):
        return value
    if isinstance(value, tuple):
        return tuple(map(plain_value, value))
    if isinstance(value, dt.date | np.datetime64):
        return str(pd.Timestamp(value))
    if isinstance(value, dt.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    return value.item() if isinstance(value, np.number | np.bool_) else str(value)


def spelling(value: Any) -> Any:
    """Return what all spellings of a value have in common."""
    if isinstance(value := plain_value(value), tuple):
        return tuple(map(spelling, value))
    text = _trimmed(value)
    if DATE.fullmatch(text):
        with suppress(ValueError):
            date = dt.datetime.fromisoformat(text)
            return str(date.astimezone(dt.UTC) if date.tzinfo else date)
    return text.casefold()


def _trimmed(value: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(value)).split())


def _twins(distinct: Sequence[Any] | Array, keep_letters: bool) -> list[list[int]]:
    """Return the positions of each set of values that share a spelling."""
    keys = list(map(spelling, distinct))
    if len(set(keys)) == len(keys):
        return []
    by_case, places = keep_letters and not _are_flags(keys), defaultdict(list)
    for at, key in enumerate(keys):
        places[_trimmed(distinct[at]) if by_case and _is_letter(key) else key].append(
            at
        )
    return [each for each in places.values() if len(each) > 1]


def _is_letter(key: Any) -> bool:
    return isinstance(key, str) and len(key) == 1 and key.isalpha()


def _are_flags(spellings: Iterable[Any]) -> bool:
    return set(filter(_is_letter, spellings)) <= FLAGS


def _is_ambiguous(first: Any, second: Any, flags: bool) -> bool:
    """Tell whether values of one spelling are a number and text, or two letters."""
    first, second = plain_value(first), plain_value(second)
    if isinstance(first, tuple):
        return any(
            _is_ambiguous(*pair, flags) for pair in zip(first, second, strict=True)
        )
    if isinstance(first, str) != isinstance(second, str):
        return True
    differ = _trimmed(first) != _trimmed(second)
    return differ and _is_letter(spelling(first)) and not flags


def _untidiness(value: Any, count: int) -> tuple[bool, int, str]:
    return str(value) != _trimmed(value), -count, str(value)


def _form(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_form, value))
    if not isinstance(value, str):
        return "number"
    if date := DATE.fullmatch(value):
        return "instant" if date["zone"] else "date"
    return "text"


def _clashes(form: Any, known: set[Any]) -> bool:
    """Tell whether no value of this form could equal a known one; text may be dates."""
    if isinstance(form, tuple):
        alike = [
            each for each in known if isinstance(each, tuple) and len(each) == len(form)
        ]
        parts = zip(form, zip(*alike, strict=True), strict=False)
        return not alike or any(_clashes(part, set(seen)) for part, seen in parts)
    if form == "text":
        return not known & {"text", "date", "instant"}
    return form not in known and (form == "number" or "text" not in known)


def _two_spellings(argument: str, pair: Array, also: str = "") -> ValueError:
    where = argument[0].lower() + argument[1:]
    problem = f"In {where}, {listed(pair)} differ only in spelling."
    return ValueError(f"{problem} {MAKE_EQUAL} {also}".strip())
