"""The one way to ask a model for scores, and the checks of what it gives."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils import get_tags

from .._arrays import Array, Tensor, dispatched, namespace, to_numpy
from .._estimator import taken_by
from .._inputs import NewRows, Rows, as_array, as_floats, check_scores, encode_labels
from ._label_scores import label_columns
from ._unwrapping import unwrap

NATIVE_MEND = (
    "For a native booster or a network, wrap its scikit-learn class, such as "
    "LGBMClassifier, or fit a map such as StackedCalibration to its held-out scores."
)
ONE_VS_ONE = (
    "decision_function must give one margin per class, not one-vs-one margins. Set "
    "decision_function_shape='ovr' on the support vector machine."
)
PROBED_ROWS = 200


def model_input(model: Any, rows: Rows, train: Rows) -> Any:
    """Return the rows' part of ``X``; of a kernel, only the training rows' columns."""
    X = rows.X
    if not get_tags(model).input_tags.pairwise:
        return X
    kernel = X.tocsr() if sparse.issparse(X) else np.asarray(X)
    if kernel.ndim != 2 or kernel.shape[1] != rows.n_input_rows:
        raise ValueError("A precomputed kernel or distance matrix X must be square.")
    return kernel[:, train.positions]


def check_model(model: Any) -> None:
    """Require an estimator that scikit-learn can copy and fit."""
    if isinstance(model, type):
        raise TypeError(f"Pass an instance, {model.__name__}(), and not the class.")
    if not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise TypeError(
            f"{type(model).__name__} is not a scikit-learn classifier, with fit and "
            f"predict_proba or decision_function. {NATIVE_MEND}"
        )


def classes_of(model: Any) -> Array:
    """Return the classes of what should be a fitted classifier."""
    if not hasattr(model, "classes_"):
        raise ValueError(
            f"{type(model).__name__} has no classes_. Pass a classifier, and fit it "
            "before freezing it. It needs predict_proba or decision_function. "
            f"{NATIVE_MEND}"
        )
    return np.asarray(to_numpy(model.classes_))


def response_method_of(model: Any, requested: str) -> str:
    """Return the name of the method that gives a fitted model's scores."""
    names = (
        ["predict_proba", "decision_function"] if requested == "auto" else [requested]
    )
    for name in names:
        if hasattr(model, name):
            return name
    raise ValueError(
        f"{type(model).__name__} has no {' or '.join(names)}. Wrap a classifier that "
        "gives class scores, or change response_method."
    )


def scores_of(
    model: Any,
    rows: Rows | NewRows,
    method: str = "predict_proba",
    classes: Array | None = None,
    *,
    train: Rows | None = None,
    multilabel: bool = False,
) -> Tensor:
    """Ask a fitted model for its scores: a column for each of ``classes``, or its own.

    Classes that it never saw get no mass, and a dispatched tensor stays on its device.
    ``train`` gives the columns of a kernel.
    """
    scores = _respond(model, rows, method, train)
    if multilabel:
        return label_columns(model, scores, method)
    if not dispatched(scores):
        scores = np.asanyarray(to_numpy(scores))
    if method == "predict_proba":
        scores = _renormalised(scores)
    return class_columns(
        model, scores, method, classes_of(model) if classes is None else classes
    )


def _respond(model: Any, rows: Rows | NewRows, method: str, train: Rows | None) -> Any:
    """Call a method, giving each step what it takes, with routing on or off."""
    X = model_input(model, rows, train) if isinstance(rows, Rows) and train else rows.X
    if rows.sensitive_features is None and rows.features is None:
        return getattr(model, method)(X)

    def taken(step: Any, name: str) -> dict[str, Any]:
        # A step that reads its populations from X may have others than the caller.
        has_own = getattr(step, "sensitive_column", None) is not None
        populations = None if has_own else rows.sensitive_features
        given = {"sensitive_features": populations, "features": rows.features}
        return taken_by(getattr(step, name), given)

    steps, last, _ = unwrap(model)
    early, final = [taken(step, "transform") for step in steps], taken(last, method)
    if not (final or any(early)):
        return getattr(model, method)(X)
    for step, params in zip(steps, early, strict=True):
        X = step.transform(X, **params)
    return getattr(last, method)(X, **final)


def _renormalised(proba: Any) -> Any:
    """Rescale the rows of a model's output that miss a sum of 1 through rounding.

    A model has a column for every class, so more is forgiven than in scores that the
    caller assembled. In float32, a log-sum-exp can be off by the number of classes.
    """
    if type(proba) is not np.ndarray or proba.ndim != 2 or proba.dtype.kind != "f":
        return proba
    sums = proba.sum(axis=1, keepdims=True)
    if not (off := abs(sums - 1) > 0.005).any():
        return proba
    if proba.shape[1] == 1:
        return proba
    factor = 1.1 if proba.itemsize == 8 else proba.shape[1] + 0.1
    off &= (1 / factor <= sums) & (sums <= factor)
    off &= ((proba >= 0) & (proba <= 1)).all(axis=1, keepdims=True)
    return proba / np.where(off, sums, 1)


def class_columns(model: Any, scores: Tensor, method: str, classes: Array) -> Tensor:
    """Lay out what a model's method returned as a column for each of ``classes``."""
    seen, xp = classes_of(model), namespace(scores)
    if method == "predict_proba":
        return align_columns(scores, seen, classes)
    if len(seen) == 2 and scores.shape[1:] in ((), (1,)):
        margin = xp.astype(xp.reshape(scores, (-1, 1)), xp.float64)
        scores = xp.concat([xp.zeros_like(margin), margin], axis=1)
    elif scores.shape[1:] != seen.shape:
        raise ValueError(ONE_VS_ONE)
    return align_columns(scores, seen, classes, fill=-np.inf)


def check_model_scores(model: Any, scores: Array, method: str) -> None:
    """Refuse scores that no map could read, and say which model gave them."""
    name = f"The output of the estimator's {type(model).__name__}.{method}"
    if method != "predict_proba" or np.isnan(as_floats(scores, name)).any():
        check_scores(scores, "logits", name=name)
        return
    try:
        check_scores(scores, name=name)
    except ValueError as error:
        if np.isposinf(scores).any() or not (scores.min() < 0 or scores.max() > 1):
            raise
        remedy = (
            "set response_method='decision_function'"
            if hasattr(model, "decision_function")
            else "fit a map with input_type='logits' to its held-out margins"
        )
        raise ValueError(
            f"{error} RecalibratedClassifier sets input_type by itself: for a model "
            "whose predict_proba gives margins, as a booster with its own objective "
            f"does, {remedy}."
        ) from None


def refuse_one_vs_one(model: Any, rows: Rows, train: Rows | None = None) -> None:
    """Refuse margins of three pairs, which have the shape of those of three classes.

    They may come from deep in an ensemble, so this asks how they explain ``predict``.
    """
    if len(classes := classes_of(model)) != 3 or not hasattr(model, "predict"):
        return
    probe = rows.take(slice(None, None, 1 + len(rows) // PROBED_ROWS))
    margins, predicted = (
        as_array(_respond(model, probe, method, train))
        for method in ("decision_function", "predict")
    )
    winners = np.where(margins > 0, [0, 0, 1], [1, 2, 2])
    by_votes, by_largest = (
        (classes[choice] != predicted.ravel()).mean()
        for choice in (np.sort(winners, axis=1)[:, 1], margins.argmax(axis=1))
    )
    if by_votes < min(0.3, by_largest / 2 - 0.01):
        raise ValueError(ONE_VS_ONE)


def align_columns(
    scores: Tensor, seen: Array, classes: Array, fill: float = 0.0
) -> Tensor:
    """Reorder columns labelled ``seen`` into ``classes``, filling the absent ones."""
    if np.array_equal(seen, classes):
        return scores
    xp, source = namespace(scores), np.full(len(classes), len(seen))
    source[encode_labels(seen, classes)] = np.arange(len(seen))
    padded = xp.concat([scores, xp.full_like(scores[:, :1], fill)], axis=1)
    return xp.take(padded, xp.constant(source), axis=1)


def label_method(model: Any, requested: str) -> str:
    """Return the name of the method that gives a multilabel model's scores."""
    last = unwrap(model).model
    # Once fitted, one-vs-rest claims every method if its first label never varied.
    is_one_vs_rest = isinstance(last, OneVsRestClassifier)
    return response_method_of(last.estimator if is_one_vs_rest else model, requested)
