"""Signs that a cost table is laid out in another way than it would be read."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from .._inputs import column_names, listed

TRUTH = re.compile(
    r"(true|actual|observed|real)([ _.-]?(class|label|outcome|state))?"
    r"|class(es)?|labels?|outcome|truth|y(_true)?|index|unnamed: 0|",
    re.IGNORECASE,
)
ACTION = re.compile(r"actions?|decisions?|(y_)?pred(icted|iction)?.*", re.IGNORECASE)
IF_TRUE = re.compile(
    r"((cost|loss)[ _.-])?(true|actual(ly)?|observed|real|is|if|when)[ _.:=-]+",
    re.IGNORECASE,
)
PREDICTED = re.compile(r"pred(ict|icted)?[ _.:=-]", re.IGNORECASE)


def check_layout(name: str, table: Any, classes: Array) -> None:
    """Refuse a frame that holds its labels as a column, or is transposed."""
    if not (headers := column_names(table)):
        return
    index = getattr(table, "index", pd.RangeIndex(len(table)))
    if ACTION.fullmatch(str(index.name)):
        raise ValueError(
            f"{name} seems transposed: its index is named {index.name!r}, but the rows "
            "must be the true classes and the columns the actions. Pass its transpose."
        )
    if len(index) and all(PREDICTED.match(str(row)) for row in index):
        raise ValueError(
            f"{name} seems transposed: its index holds {listed(index.tolist())}, but "
            "the rows must be the true classes. Pass its transpose."
        )
    across = str(getattr(table.columns, "name", None))
    if IF_TRUE.match(f"{across} ") and TRUTH.fullmatch(across):
        raise ValueError(
            f"{name} seems transposed: its columns are named {across!r}, but they must "
            "be the actions and the rows the true classes. Pass its transpose."
        )
    if index.name is not None or index.tolist() != list(range(len(classes))):
        return
    if set(headers) != set(index) and _are_classes(headers, classes):
        raise ValueError(
            f"{name} names the classes in its columns and not in its index, so it may "
            "be transposed. Its rows must be the true classes: pass its transpose, or "
            "say that they are by making it a pandas DataFrame with index= the class "
            "labels."
        )
    if len(headers) > 1:
        _check_label_column(name, table, headers, classes)


def _are_classes(headers: list[Any], classes: Array) -> bool:
    """Tell whether the headers are the classes, as in "Fraud" or "actual_fraud"."""
    if set(headers) == set(classes.tolist()):
        return True
    named = {IF_TRUE.sub("", str(each), count=1).strip().casefold() for each in headers}
    return named == {str(each).casefold() for each in classes.tolist()}


def _check_label_column(
    name: str, table: Any, headers: list[Any], classes: Array
) -> None:
    values = np.asarray(table)
    spellings = set(classes.tolist()), set(range(1, len(classes) + 1))
    for at, header in enumerate(headers):
        if not isinstance(header, str) or set(values[:, at]) not in spellings:
            continue
        remedy = (
            f"Make it the index, with set_index({header!r}) or read_csv's index_col"
        )
        if TRUTH.fullmatch(header) or isinstance(values[0, at], str):
            raise ValueError(
                f"The column {header!r} of {name} holds the class labels, and would be "
                f"read as an action. {remedy}."
            )
        if at == 0 and len(headers) > 2 and name == "costs":
            # A real action that costs 0, 1, ... is the best for some classes, not all.
            best = values[:, 0] < values[:, 1:].min(axis=1)
            if best.all() or not best[values[:, 0].argmin()]:
                raise ValueError(
                    f"The column {header!r} of {name} equals the class labels, and "
                    f"would be read as an action. {remedy}. If it is an action, name "
                    "the index, with rename_axis('class')."
                )


def check_unlabelled_order(table: Any, scores: Any, varies: bool) -> None:
    """Refuse a frame whose rows may not follow the columns of the scores."""
    labels, headers = list(getattr(table, "index", ())), column_names(table)
    remedy = "Pass labels=, such as model.classes_, with the label of each column."
    if set(labels) != set(headers) == set(column_names(scores)) != {*range(len(table))}:
        raise ValueError(
            f"The columns of costs, {listed(headers)}, are those of y_proba, so costs "
            "may be transposed. Its rows must be the true classes: pass its transpose, "
            "or make it a pandas DataFrame with index= the class labels."
        )
    if labels != sorted(labels):
        raise ValueError(
            f"The index of costs, {listed(labels)}, is not sorted, so the columns of "
            f"y_proba may be in that order or in sorted order. {remedy} If the index "
            "holds actions, transpose costs."
        )
    if not varies and table.shape[0] == table.shape[1]:
        matrix = np.asarray(table, dtype=float)
        if _has_dominant_action(matrix) and not _has_dominant_action(matrix.T):
            raise ValueError(
                "One action is the cheapest whichever class is true, so costs may be "
                f"transposed: its rows must be the true classes. {remedy}"
            )


def _has_dominant_action(matrix: Array) -> bool:
    return bool((matrix == matrix.min(axis=1, keepdims=True)).all(axis=0).any())
