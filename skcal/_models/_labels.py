"""Labels that a classifier would learn as classes, and that are none."""

from typing import Any

import numpy as np
import pandas as pd

from .._inputs import UNSEEN, Rows, Table, Vocabulary, ignore_index, listed
from ._scores import classes_of
from ._unwrapping import unwrap

# Amounts have more values than this, of which many occur once.
MANY_CLASSES, SINGLE_SHARE = 50, 0.25
# Class numbers start near 0, and a small sample holds at least half of them.
LATEST_START, SPARSEST_NUMBERING = 0.2, 2
# Each fold fits a model, and all held-out scores are kept: 4 GB at this limit.
MAX_FITTED_CLASSES, MAX_SCORES = 10_000, 500_000_000
AS_CATEGORIES = "If they are classes, pass y as text or as a categorical."


def refuse_non_classes(y: Any, rows: Rows) -> None:
    """Refuse amounts, and an ignore index. ``y`` is the caller's own container."""
    if (labels := rows.y).dtype.kind not in "iuf":
        return
    classes, counts = np.unique(labels, return_counts=True)
    first, last, n_classes = int(classes[0]), int(classes[-1]), len(classes)
    numbered = (
        0 <= first <= max(1, LATEST_START * n_classes)
        and last <= SPARSEST_NUMBERING * n_classes
    )
    if numbered or _is_categorical(y):
        return
    # Of two labels neither is a mark, since one class is nothing to learn.
    if n_classes > 2 and (mark := ignore_index(classes, n_classes)) is not None:
        raise ValueError(
            f"y holds the class numbers {listed(classes[classes != mark])}, and "
            f"{mark}. If that marks rows without a label, drop them. {AS_CATEGORIES}"
        )
    consecutive = last - first == n_classes - 1
    # X may be another model's scores, of which a few rows show only some classes.
    width = sum(getattr(rows.whole_X, "shape", ())[1:2])
    number_columns = first >= 0 and width / 2 < last < width
    if (
        not (consecutive or number_columns)
        and n_classes > MANY_CLASSES
        and (counts == 1).mean() >= SINGLE_SHARE
    ):
        raise ValueError(
            f"y holds {n_classes:,} distinct numbers in {len(labels):,} rows, "
            f"{(counts == 1).sum():,} of them once, and looks like amounts. Bin it, or "
            f"use a regressor. {AS_CATEGORIES}"
        )


def refuse_too_many_scores(n_rows: int, n_classes: int, *, is_frozen: bool) -> None:
    """Refuse, before any work, what would outgrow memory."""
    if n_classes > MAX_FITTED_CLASSES and not is_frozen:
        raise ValueError(
            f"y has {n_classes:,} classes, and a model is fitted to at most "
            f"{MAX_FITTED_CLASSES:,}. If y holds no identifiers or amounts, fit the "
            "model yourself, and calibrate it on other rows in a FrozenEstimator."
        )
    if n_rows * n_classes > MAX_SCORES:
        raise ValueError(
            f"{n_rows:,} rows of {n_classes:,} classes are more than the "
            f"{MAX_SCORES:,} scores that may be held. Calibrate a fitted model on at "
            f"most {MAX_SCORES // n_classes:,} rows, in a FrozenEstimator."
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
