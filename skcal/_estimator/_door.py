"""The one way in for scores with their rows."""

from collections.abc import Callable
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
from .._misreads import (
    check_column_names,
    check_column_order,
    check_one_model,
    check_stated_order,
)
from .._noise import needs_weight_type, read_for_audit

# The weight type of a metric that has no such argument, and so must not ask for it.
NOT_OFFERED = "not offered"


def resolve_classes(
    labels: Array,
    n_columns: int,
    classes: Any = None,
    *,
    scores: Any = None,
    y: Any = None,
    argument: str = "classes",
) -> Array:
    """Return the label of each column: as declared, or where only one reading fits.

    ``scores`` and ``y`` are the caller's own containers, whose column names and order
    of categories must not disagree.
    """
    if classes is not None:
        resolved = check_classes(classes, n_columns, argument)
    else:
        resolved = default_classes(np.sort(pd.unique(labels)), n_columns, argument)
        check_stated_order(y, scores, resolved, argument)
    origin = "inferred" if classes is None else "declared"
    check_column_names(scores, resolved, argument, origin=origin)
    return resolved


def check_sample(
    scores: Scores,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    classes: Any = None,
    names: tuple[str, str, str] = ("X", "y", "classes"),
    weight_type: str = "auto",
    **metadata: Any,
) -> Sample:
    """Join the checked scores of ``X`` with the rest of their rows.

    The caller goes on to read the weights, for a fit or for an audit.
    """
    # Scores of any origin have rows to count, and a pandas object an index too.
    indexed = X if isinstance(X, pd.DataFrame | pd.Series) else scores
    rows = check_rows(indexed, y, sample_weight, names=names[:2], **metadata)
    labels = counted_labels(rows.y, rows.weight, scores.n_classes)
    resolved = resolve_classes(
        labels, scores.n_classes, classes, scores=X, y=y, argument=names[2]
    )
    sample = Sample.of(rows, scores, resolved, names[2])
    if classes is None:
        check_one_model(sample, names[2], weight_type)
        check_column_order(sample, names[2], weight_type)
    return sample


def check_predictions(
    y_true: Any,
    y_proba: Any,
    labels: Any = None,
    sample_weight: Any = None,
    *,
    input_type: str = "proba",
    weight_type: str = NOT_OFFERED,
    read_weights: Callable[[Sample, str], Sample] = read_for_audit,
    **metadata: Any,
) -> Sample:
    """Check the arguments that every metric takes."""
    is_offered = weight_type != NOT_OFFERED
    weight_type = weight_type if is_offered else "auto"
    sample = check_sample(
        check_scores(y_proba, input_type, name="y_proba"),
        y_proba,
        y_true,
        sample_weight,
        classes=labels,
        names=("y_proba", "y_true", "labels"),
        weight_type=weight_type,
        **metadata,
    )
    if not is_offered and needs_weight_type(sample):
        weight_type = "sampling"
    return read_weights(sample, weight_type)
