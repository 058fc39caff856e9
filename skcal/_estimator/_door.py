"""The one way in for scores with their rows."""

from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array, Scores
from .._inputs import (
    Sample,
    check_classes,
    check_rows,
    check_scores,
    counted_labels,
    default_classes,
)
from .._misreads import check_column_names, warn_of_swapped_columns


def check_sample(
    scores: Scores,
    y: Any,
    sample_weight: Any = None,
    *,
    classes: Any = None,
    container: Any = None,
    names: tuple[str, str] = ("y", "classes"),
    **metadata: Any,
) -> Sample:
    """Join checked scores with the rest of their rows, as ``check_rows`` takes it."""
    y_name, argument = names
    rows = check_rows(
        len(scores), y, sample_weight, y_name=y_name, names_classes=False, **metadata
    )
    labels = counted_labels(rows.y, rows.weight, scores.n_classes)
    resolved = resolve_classes(
        labels, scores.n_classes, classes, scores=container, argument=argument
    )
    sample = Sample.of(rows, scores, resolved, argument)
    if classes is None:
        warn_of_swapped_columns(sample, argument)
    return sample


def check_predictions(
    y_true: Any,
    y_proba: Any,
    labels: Any = None,
    sample_weight: Any = None,
    *,
    input_type: str = "proba",
    **metadata: Any,
) -> Sample:
    """Check the arguments that every metric takes."""
    return check_sample(
        check_scores(y_proba, input_type, name="y_proba"),
        y_true,
        sample_weight,
        classes=labels,
        container=y_proba,
        names=("y_true", "labels"),
        **metadata,
    )


def resolve_classes(
    labels: Array,
    n_columns: int,
    classes: Any = None,
    *,
    scores: Any = None,
    argument: str = "classes",
) -> Array:
    """Return the label of each column: as declared, or where only one reading fits.

    ``scores`` is the caller's own container, whose column names must not disagree.
    """
    if classes is not None:
        resolved = check_classes(classes, n_columns, argument)
    else:
        resolved = default_classes(np.sort(pd.unique(labels)), n_columns, argument)
    check_column_names(scores, resolved, argument)
    return resolved
