"""Signs that a cost table is laid out in another way than it would be read."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from .._inputs import column_names, warn

TRUTH = re.compile(
    r"(true|actual|observed|real)([ _.-]?(class|label|outcome|state))?"
    r"|class(es)?|labels?|outcome|truth|y(_true)?|index|unnamed: 0|",
    re.IGNORECASE,
)
ACTION = re.compile(r"actions?|decisions?|(y_)?pred(icted|iction)?.*", re.IGNORECASE)


def check_layout(name: str, table: Any, classes: Array) -> None:
    """Refuse or warn of a frame that holds its labels as a column, or is transposed."""
    if not (headers := column_names(table)):
        return
    index = getattr(table, "index", pd.RangeIndex(len(table)))
    if ACTION.fullmatch(str(index.name)):
        raise ValueError(
            f"{name} seems transposed: its index is named {index.name!r}, but the rows "
            "must be the true classes and the columns the actions. Pass its transpose."
        )
    if index.name is not None or index.tolist() != list(range(len(classes))):
        return
    if headers != index.tolist() and set(headers) == set(classes.tolist()):
        if set(headers) != set(index):
            warn(
                f"{name} names the classes in its columns and not in its index, so it "
                "may be transposed. Its rows are read as the true classes: say so by "
                "giving it an index of class labels, or pass its transpose."
            )
    elif len(headers) > 1:
        _check_label_column(name, table, headers, classes)


def _check_label_column(
    name: str, table: Any, headers: list[Any], classes: Array
) -> None:
    values = np.asarray(table)
    spellings = set(classes.tolist()), set(range(1, len(classes) + 1))
    for at, header in enumerate(headers):
        if not isinstance(header, str) or set(values[:, at]) not in spellings:
            continue
        mend = f"Make it the index, with set_index({header!r}) or read_csv's index_col"
        if TRUTH.fullmatch(header) or isinstance(values[0, at], str):
            raise ValueError(
                f"The column {header!r} of {name} holds the class labels, and would be "
                f"read as an action. {mend}."
            )
        if at == 0 and len(headers) > 2 and name == "costs":
            # A real action that costs 0, 1, ... is the best for some classes, not all.
            best = values[:, 0] < values[:, 1:].min(axis=1)
            if best.all() or not best[values[:, 0].argmin()]:
                warn(
                    f"The column {header!r} of {name} equals the class labels, and is "
                    f"read as an action. {mend}. If it is an action, name the index, "
                    "with rename_axis('class')."
                )


def check_unlabelled_order(table: pd.DataFrame, varies: bool) -> None:
    """Warn where a table's index is a doubtful guide to the columns of the scores."""
    labels = table.index.tolist()
    mend = "Pass labels=, such as model.classes_, with the label of each column."
    if labels != sorted(labels):
        warn(
            f"The index of costs, {labels[:10]}, is not sorted, and the probabilities "
            f"are read in sorted order, {sorted(labels)[:10]}. {mend} If the index "
            "holds actions, transpose costs."
        )
    elif not varies and table.shape[0] == table.shape[1]:
        matrix = table.to_numpy(dtype=float)
        if _has_dominant_action(matrix) and not _has_dominant_action(matrix.T):
            warn(
                "One action is the cheapest whichever class is true, so costs may be "
                f"transposed: its rows must be the true classes. {mend}"
            )


def _has_dominant_action(matrix: Array) -> bool:
    return bool((matrix == matrix.min(axis=1, keepdims=True)).all(axis=0).any())
