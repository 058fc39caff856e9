"""The one way in for scores with their rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array, Scores
from .._inputs import (
    Sample,
    check_classes,
    check_labels,
    check_rows,
    check_scores,
    counted_labels,
    default_classes,
    listed,
    positive_column,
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
    pos_label: Any = None,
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
    if pos_label is not None and (*np.shape(X), 1)[1] == 1:
        if classes is None and len(seen := pd.unique(labels)) == 1:
            # Rows without an event still have two classes.
            labels = check_labels([*seen.tolist(), pos_label])
        resolved = resolve_classes(labels, 2, classes, argument=names[2])
        # A single column is the event's, wherever that class stands.
        order = [0, 1] if positive_column(pos_label, resolved) else [1, 0]
        check_column_names(X, resolved[order], "pos_label", origin="declared")
        scores, classes = replace(scores, values=scores.values[:, order]), resolved
    else:
        resolved = resolve_classes(
            labels, scores.n_classes, classes, scores=X, y=y, argument=names[2]
        )
    sample = Sample.of(rows, scores, resolved, names[2])
    if pos_label is not None:
        sample = replace(sample, positive=positive_column(pos_label, resolved))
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
    of_one_event: bool = False,
    read_weights: Callable[[Sample, str], Sample] = read_for_audit,
    **metadata: Any,
) -> Sample:
    """Check the arguments that every metric takes.

    A result ``of_one_event`` depends on which of two classes that is.
    """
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
    is_open = labels is None and sample.positive is None and sample.n_classes == 2
    if of_one_event and is_open and sample.classes.dtype.kind in "OSUT":
        raise ValueError(
            f"The classes are {listed(sample.classes)}, and nothing says which is the "
            "event. Pass pos_label=. A single column of y_proba is then its "
            "probability; two columns are in sorted order, or in that of labels=."
        )
    if not is_offered and needs_weight_type(sample):
        weight_type = "sampling"
    return read_weights(sample, weight_type)
