"""Weights as the caller gives them; ``_noise`` says what they are worth."""

from typing import Any

import numpy as np

from .._arrays import Array
from ._containers import check_length
from ._score_checks import as_floats


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return the weights in float64, as a copy."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weight = as_floats(sample_weight, "sample_weight").astype(np.float64, copy=False)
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
    return weight.copy()
