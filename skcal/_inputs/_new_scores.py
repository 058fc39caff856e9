"""Scores to predict from, which stay on their device if they are dispatched."""

from typing import Any

from .._arrays import Scores, TensorScores, dispatched, namespace
from ._score_checks import SUM_TOLERANCE, check_scores


def check_new_scores(X: Any, input_type: str = "proba", *, name: str = "X") -> Scores:
    """Check scores to predict from; a dispatched tensor stays on its device."""
    if not dispatched(X):
        return check_scores(X, input_type, name=name)
    X, is_logits = X.detach() if hasattr(X, "detach") else X, input_type == "logits"
    xp = namespace(X)
    usual = (
        X.ndim in (1, 2) and 0 not in X.shape and xp.isdtype(X.dtype, "real floating")
    )
    if usual and _plainly_valid(scores := TensorScores.of(X, is_logits)):
        return scores
    # NumPy's checks name the cause, or find that rounding explains it.
    return TensorScores(
        xp.constant(check_scores(X, input_type, name=name).values), is_logits
    )


def _plainly_valid(scores: TensorScores) -> bool:
    values, xp = scores.values, namespace(scores.values)
    if scores.is_logits:
        return bool(xp.all(xp.isfinite(xp.row_max(values))))
    near_one = xp.abs(xp.row_sums(values) - 1) <= SUM_TOLERANCE / 2
    return bool(xp.min(values) >= 0) and bool(xp.all(near_one))
