"""Columns of scores that are named after another column's class."""

import re
from typing import Any

import numpy as np

from .._arrays import Array
from .._inputs import check_classes, column_names, listed, warn

NEGATIONS = {"No", "Non", "Not"}
PROBABILITY = {"P", "Pr", "Prob", "Proba", "Probability", "Of"}


def check_column_names(
    scores: Any, classes: Array, argument: str = "classes", *, origin: str = "fitted"
) -> None:
    """Refuse a frame or series in which a column is named after another's class.

    ``origin`` says whether the classes were "inferred" from the labels, "declared" in
    this call, or "fitted" before it.
    """
    names = column_names(scores, of_series=True)
    # pandas numbers unnamed columns 0, 1, ..., which says nothing about labels.
    if names == list(range(len(names))):
        return
    column_of = {_name_key(label): i for i, label in enumerate(classes.tolist())}
    spellings = [_name_key(name) for name in names]
    if spellings == list(range(len(names))) and set(spellings) != set(column_of):
        return
    # A lone column is the second class.
    positions = range(len(classes) - len(names), len(classes))

    def misplaced(columns: list[int | None]) -> bool:
        return any(c not in (None, i) for c, i in zip(columns, positions, strict=True))

    exact = [column_of.get(each) for each in spellings]
    if not misplaced(exact) and (
        None not in exact or not misplaced(mentioned_columns(names, classes))
    ):
        return
    message = (
        f"The score columns are named {listed(names)}, but would be read as "
        f"{listed(classes[positions])}. Pass {argument}= in column order, or reorder "
        "the columns. A single column is the second class."
    )
    if len(names) > 1 or misplaced(exact) or origin == "inferred":
        raise ValueError(message)
    if origin == "fitted":
        # Saved estimators must go on predicting for such a column.
        warn(message)
    # A lone "fraud_model" may well hold the probability of "ok"; "p_fraud" does not.
    elif {*_words(names[0])} - {*_words(classes[0])} <= PROBABILITY:
        raise ValueError(message)


def names_its_classes(scores: Any, classes: Array) -> bool:
    """Tell whether each column is named after the class as which it is read."""
    names = column_names(scores, of_series=True)
    if not names or names == list(range(len(names))):
        return False
    positions = list(range(len(classes) - len(names), len(classes)))
    return (
        list(map(_name_key, names)) == list(map(_name_key, classes[positions].tolist()))
        or mentioned_columns(names, classes) == positions
    )


def check_vote_names(scores: Any, votes: Any) -> None:
    """Refuse scores and votes whose columns name the same classes in two orders."""
    names, voted = (column_names(each, of_series=True) for each in (scores, votes))
    if _out_of_place(names, voted) or _out_of_place(voted, names):
        raise ValueError(
            f"scores has the columns {listed(names)}, and votes has {listed(voted)}. "
            "Put them in the same order. A single column is the second class."
        )


def _out_of_place(names: list[Any], others: list[Any]) -> bool:
    if len(others) < 2 or len(names) not in (1, len(others)):
        return False
    own, classes = _without_shared_words(names), _without_shared_words(others)
    if set(own) == set(classes):
        return own != classes
    if list(range(len(names))) in (names, others):
        return False
    mentioned = mentioned_columns(names, np.array(classes))
    first = len(others) - len(names)
    return any(column not in (None, at) for at, column in enumerate(mentioned, first))


def _without_shared_words(names: list[Any]) -> list[str]:
    """Reduce "votes_yes" and "votes_no" to "Yes" and "No"."""
    words = [_words(name) for name in names]
    shared = set(words[0]).intersection(*words)
    return [
        " ".join(str(word) for word in each if word not in shared) for each in words
    ]


def _name_key(label: Any) -> Any:
    """Return a key under which 1, 1.0, True and "1" are the same name."""
    try:
        return float(label)
    except (TypeError, ValueError):
        return {"False": 0.0, "True": 1.0}.get(str(label), str(label))


def _words(name: Any) -> tuple[Any, ...]:
    """Cut a name such as "probYes", "p_-1" or "P(not fraud)" into words and numbers."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold()
    words = re.findall(r"(?:(?<![^\W_])-)?\d+(?:\.\d+)?|[^\W\d_]+", text)
    return tuple(_name_key(word.capitalize()) for word in words)


def mentioned_columns(names: list[Any], classes: Array) -> list[int | None]:
    """Return the column of the class that each name mentions, where that is telling."""
    column_of = {_words(label): i for i, label in enumerate(classes.tolist())}
    words = [_words(name) for name in names]
    found: list[int | None] = []
    for each in words:
        runs = [each[a:b] for b in range(len(each), 0, -1) for a in range(b)]
        longest = max((run for run in runs if run in column_of), key=len, default=())
        negated = NEGATIONS & ({*each} - {*longest})
        found.append(None if negated or not longest else column_of[longest])
    named = [column for column in found if column is not None]
    if len(column_of) < len(classes) or len(set(named)) < len(named):
        return [None] * len(names)
    if not any(isinstance(word, str) for label in column_of for word in label):
        # Numbers also count columns, as in "x1", "x2", or name models.
        numbers = [each[-1:] for each in words]
        counting = numbers == [(i,) for i in range(len(names))]
        if counting or len(named) < len(classes):
            return [None] * len(names)
    return found


def label_names(
    n_labels: int, declared: Any, y: Any, scores: Any, argument: str = "classes"
) -> Array:
    """Return each column's label: as declared, as ``y`` names it, or its number."""
    if y is not None and np.shape(y)[1] != n_labels:
        raise ValueError(
            f"The scores have {n_labels} columns and the labels {np.shape(y)[1]}. "
            "Give both a column per label."
        )
    if declared is None:
        declared = column_names(y) or np.arange(n_labels)
    names = check_classes(declared, n_labels, argument)
    place = {label: at for at, label in enumerate(names.tolist())}
    for table in (y, scores):
        own = column_names(table)
        moved = [label for at, label in enumerate(own) if place.get(label, at) != at]
        if not moved and len(own) == n_labels and not place.keys() >= {*own}:
            mentioned = enumerate(mentioned_columns(own, names))
            moved = [own[at] for at, column in mentioned if column not in (None, at)]
        if moved and own != list(range(n_labels)):
            raise ValueError(
                f"The column {moved[0]!r} is not in the same place in the scores, the "
                f"labels and {argument}=. Put the columns in one order."
            )
    return names
