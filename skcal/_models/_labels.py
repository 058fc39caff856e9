"""Labels that a classifier would learn as classes, and that are none."""

from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from .._inputs import UNSEEN, Rows, Table, Vocabulary, listed
from ._scores import classes_of
from ._unwrapping import unwrap

# Amounts have more values than this, of which many occur once.
MANY_CLASSES, SINGLE_SHARE = 50, 0.25
# Class numbers start at 0 or 1, and a small sample leaves out only some of them.
SPARSEST_NUMBERING = 1.6
AS_CATEGORIES = "If they are classes, pass y as text or as a categorical."


def refuse_doubtful_classes(y: Any, labels: Array) -> None:
    """Refuse amounts, and an ignore index. ``y`` is the caller's own container."""
    if labels.dtype.kind not in "iuf":
        return
    classes, counts = np.unique(labels, return_counts=True)
    numbered = classes[0] in (0, 1) and classes[-1] <= SPARSEST_NUMBERING * len(classes)
    consecutive = classes[-1] - classes[0] == len(classes) - 1
    if (numbered and classes[-1] < 99) or consecutive or _is_categorical(y):
        return
    rest, marks = (
        (classes[1:], classes[0]) if classes[0] <= -99 else (classes[:-1], classes[-1])
    )
    if (
        len(rest) > 1
        and np.array_equal(rest, np.arange(len(rest)))
        and abs(marks) >= max(99, 2 * len(rest))
    ):
        raise ValueError(
            f"y holds the class numbers 0 to {len(rest) - 1}, and {marks:g}. If that "
            f"marks rows without a label, drop them. {AS_CATEGORIES}"
        )
    if (
        not numbered
        and len(classes) > MANY_CLASSES
        and (counts == 1).mean() >= SINGLE_SHARE
    ):
        raise ValueError(
            f"y holds {len(classes):,} distinct numbers in {len(labels):,} rows, "
            f"{(counts == 1).sum():,} of them once, and looks like amounts. Bin it, or "
            f"use a regressor. {AS_CATEGORIES}"
        )


def _is_categorical(y: Any) -> bool:
    return isinstance(Table(y, "y").column(0).dtype, pd.CategoricalDtype)


def check_learnt_classes(model: Any, rows: Rows) -> None:
    """Refuse labels that a fit took for no class, as a semi-supervised one takes -1."""
    seen = pd.unique(rows.y)
    known = Vocabulary(classes_of(model).tolist(), "y").find(
        seen.tolist(), any_form=True
    )
    if (known == UNSEEN).any():
        raise ValueError(
            f"{type(unwrap(model).model).__name__} learnt no class for the labels "
            f"{listed(seen[known == UNSEEN])}. If they mark rows without a label, fit "
            "it yourself, wrap it in FrozenEstimator, and calibrate on other, labelled "
            "rows."
        )
