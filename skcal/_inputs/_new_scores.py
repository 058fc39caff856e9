"""Scores to predict from, which stay on their device if they are dispatched."""

from typing import Any

from .._arrays import Scores, TensorScores, dispatched, namespace
from ._multilabel import check_label_scores
from ._score_checks import SUM_TOLERANCE, check_scores


def check_new_scores(
    X: Any, input_type: str = "proba", *, name: str = "X", multilabel: bool = False
) -> Scores:
    """Check scores to predict from; the rows of ``multilabel`` ones have any sum."""
    is_logits, xp = input_type == "logits", None
    if dispatched(X):
        X, xp = X.detach() if hasattr(X, "detach") else X, namespace(X)
        shaped = X.ndim in ((2,) if multilabel else (1, 2)) and 0 not in X.shape
        if shaped and xp.isdtype(X.dtype, "real floating"):
            scores = (TensorScores if multilabel else TensorScores.of)(X, is_logits)
            if _plainly_valid(scores, multilabel):
                return scores
    # NumPy's checks name the cause, or find that rounding explains it.
    checked = (
        Scores(check_label_scores(X, input_type, name), is_logits)
        if multilabel
        else check_scores(X, input_type, name=name)
    )
    return (
        checked if xp is None else TensorScores(xp.constant(checked.values), is_logits)
    )


def _plainly_valid(scores: TensorScores, multilabel: bool) -> bool:
    values, xp = scores.values, namespace(scores.values)
    if scores.is_logits:
        return bool(xp.all(xp.isfinite(xp.row_max(values))))
    if multilabel:
        return bool(xp.min(values) >= 0) and bool(xp.max(values) <= 1)
    near_one = xp.abs(xp.row_sums(values) - 1) <= SUM_TOLERANCE / 2
    return bool(xp.min(values) >= 0) and bool(xp.all(near_one))
