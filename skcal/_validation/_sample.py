"""Weights, and scores, labels and weights taken together."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._scores import Array, Sample, Scores
from ._labels import check_labels, encode_labels, resolve_classes
from ._scores import check_scores


def check_length(name: str, length: int, n_rows: int) -> None:
    """Require one entry per row."""
    if length != n_rows:
        raise ValueError(
            f"Inconsistent numbers of samples: {name} has length {length}, but there "
            f"are {n_rows} rows. Pass one entry per row."
        )


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return new float64 weights whose sum is the sample size.

    Weights count as repeated rows, but never as fewer rows than carry weight: weights
    that sum to 1 would otherwise let every penalty swamp the data.
    """
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weight = check_array(
        sample_weight,
        dtype=np.float64,
        ensure_2d=False,
        ensure_all_finite=False,
        input_name="sample_weight",
    )
    if weight.ndim != 1:
        raise ValueError(
            f"sample_weight must be 1-D, one weight per row; got shape {weight.shape}."
        )
    check_length("sample_weight", len(weight), n_rows)
    bad = ~(np.isfinite(weight) & (weight >= 0))
    if bad.any():
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {bad.argmax()} "
            f"has {weight[bad.argmax()]}. Use 0 to leave a row out."
        )
    if not weight.any():
        raise ValueError(
            "Every sample_weight is zero. Give at least one row a positive weight."
        )
    return weight / min(1.0, weight.sum() / np.count_nonzero(weight))


def check_sample(
    scores: Scores,
    y: Any,
    sample_weight: Any = None,
    *,
    classes: Any = None,
    container: Any = None,
    names: tuple[str, str] = ("y", "classes"),
) -> Sample:
    """Join checked scores with labels and weights, dropping rows of zero weight."""
    y_name, argument = names
    labels = check_labels(y, y_name)
    check_length(y_name, len(labels), len(scores))
    weight = check_weights(sample_weight, len(scores))
    resolved = resolve_classes(
        labels, scores.n_classes, classes, scores=container, argument=argument
    )
    codes = encode_labels(labels, resolved, argument)
    sample = Sample(scores, codes, weight, resolved, np.arange(len(codes)), len(codes))
    return sample.reweighted(weight)


def check_predictions(
    y_true: Any, y_proba: Any, labels: Any = None, sample_weight: Any = None
) -> Sample:
    """Check the arguments that every metric takes."""
    return check_sample(
        check_scores(y_proba, name="y_proba"),
        y_true,
        sample_weight,
        classes=labels,
        container=y_proba,
        names=("y_true", "labels"),
    )
