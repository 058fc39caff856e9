"""Handing a row's weight, groups and features to whichever estimator takes them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from inspect import Parameter, signature
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from .._inputs import Rows

PREDICTION_METADATA = ("sensitive_features", "features")
ROW_METADATA = ("sample_weight", "groups", *PREDICTION_METADATA)
ROUTED_METHODS = (
    "fit",
    "score",
    "transform",
    "predict",
    "predict_proba",
    "predict_log_proba",
)


def request_row_metadata(cls: type) -> None:
    """Request what each method's signature takes, unless the class says otherwise."""
    for method in ROUTED_METHODS:
        key = f"__metadata_request__{method}"
        declared = {
            name
            for base in cls.__mro__
            for attribute, requests in vars(base).items()
            if attribute.endswith(key) and attribute != f"_skcal{key}"
            for name in requests
        }
        parameters = signature(getattr(cls, method, lambda: None)).parameters
        inherited = getattr(cls, f"_skcal{key}", {})
        # A parent's request must be taken back where an override lacks the keyword.
        requests = {
            name: takes(getattr(cls, method), name, parent=inherited.get(name, False))
            for name in ROW_METADATA
            if name not in declared and (name in parameters or name in inherited)
        }
        setattr(cls, f"_skcal{key}", requests)


def takes(method: Callable[..., Any], name: str, parent: bool = False) -> bool:
    """Tell whether a method names a keyword, or forwards it to a ``parent``."""
    parameters = signature(method).parameters
    forwards = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
    return name in parameters or (parent and forwards)


def taken_by(method: Callable[..., Any], metadata: dict[str, Any]) -> dict[str, Any]:
    """Return the metadata that is given, and that the method takes."""
    return {k: v for k, v in metadata.items() if v is not None and takes(method, k)}


def routing_enabled() -> bool:
    """Tell whether scikit-learn's metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


def unrouted() -> AbstractContextManager[None]:
    """Turn routing off, so that skcal's own weights reach a model unrequested."""
    return config_context(enable_metadata_routing=False)


def final_step(estimator: Any) -> Any:
    """Return the last step of a pipeline, however nested, or the estimator itself."""
    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    return estimator


def fit_keyword(estimator: Any, name: str) -> str | None:
    """Return the keyword under which ``fit`` takes ``name`` while routing is off.

    For a pipeline it is the one that reaches the final step. None means there is none.
    """
    if isinstance(estimator, Pipeline):
        step_name, step = estimator.steps[-1]
        keyword = fit_keyword(step, name)
        return keyword and f"{step_name}__{keyword}"
    if takes(estimator.fit, name):
        return name
    forwards = takes(estimator.fit, name, parent=True)
    # A subclass that forwards its keywords takes what its parent does.
    if forwards and getattr(estimator, "_skcal__metadata_request__fit", {}).get(name):
        return name
    if name == "groups" and is_search(estimator):
        return name if wants_groups(estimator.cv) else None
    # Searches, ensembles and other meta-estimators hand their keywords on unchanged.
    members = [each for _, each in getattr(estimator, "estimators", [])]
    members = [
        m
        for m in members or [getattr(estimator, "estimator", None)]
        if hasattr(m, "fit")
    ]
    keywords = {fit_keyword(member, name) for member in members} if forwards else set()
    return keywords.pop() if len(keywords) == 1 else None


def weight_keyword(estimator: Any) -> str:
    """Return the keyword for sample weights, which are never dropped silently."""
    keyword = fit_keyword(estimator, "sample_weight")
    if keyword is None:
        raise ValueError(
            f"{type(final_step(estimator)).__name__}.fit takes no sample_weight, and "
            "this fit needs weights. Use an estimator that takes sample_weight."
        )
    return keyword


def is_search(estimator: Any) -> bool:
    """Tell whether an estimator cross-validates another, and can be given groups."""
    wraps = hasattr(estimator, "cv") and hasattr(estimator, "estimator")
    return wraps and hasattr(estimator, "scoring")


def wants_groups(cv: Any) -> bool:
    """Tell whether ``cv`` is a splitter that does not say that it ignores groups."""
    if not hasattr(cv, "get_metadata_routing"):
        return hasattr(cv, "split")
    return get_routing_for_object(cv).split.requests.get("groups", False) is not False


def fit_arguments(estimator: Any, rows: Rows) -> dict[str, Any]:
    """Return the keywords that hand over the weights, and all else that is taken."""
    params = {weight_keyword(estimator): rows.weight} if rows.weighted else {}
    for name in ("groups", *PREDICTION_METADATA):
        if name == "features" and not uses_features(estimator):
            continue
        if (value := getattr(rows, name)) is not None and (
            keyword := fit_keyword(estimator, name)
        ):
            params[keyword] = value
    return params


def inner_estimators(estimator: Any) -> list[Any]:
    """Return what a pipeline, a search or a frozen model hands ``X`` to, in turn."""
    if isinstance(estimator, Pipeline):
        steps = [
            step for _, step in estimator.steps if step not in (None, "passthrough")
        ]
        return [each for step in steps for each in inner_estimators(step)]
    if isinstance(estimator, FrozenEstimator):
        return inner_estimators(estimator.estimator)
    if is_search(estimator) and hasattr(estimator, "refit"):
        return inner_estimators(
            getattr(estimator, "best_estimator_", estimator.estimator)
        )
    return [estimator]


def reads_scores(estimator: Any) -> bool:
    """Tell whether the estimator's ``X`` holds class scores."""
    return bool(getattr(inner_estimators(estimator)[0], "_reads_scores", bool)())


def uses_features(estimator: Any) -> bool:
    """Tell whether some map inside the estimator needs the keyword ``features``."""
    return any(
        getattr(each, "_uses_features", bool)() for each in inner_estimators(estimator)
    )


def predict_with(
    fitted: Any, X: Any, method: str = "predict_proba", **metadata: Any
) -> Any:
    """Predict, giving each step the metadata that it takes, with routing on or off."""
    if any(value is not None for value in metadata.values()):
        *head, last = inner_estimators(fitted)
        given = [taken_by(step.transform, metadata) for step in head]
        if (final := taken_by(getattr(last, method), metadata)) or any(given):
            for step, params in zip(head, given, strict=True):
                X = step.transform(X, **params)
            return getattr(last, method)(X, **final)
    return getattr(fitted, method)(X)


def keep_groups_apart(estimator: Any, rows: Rows) -> None:
    """Give the searches in an unfitted copy grouped folds in place of an integer."""
    inner = final_step(estimator)
    if (
        rows.clusters is None
        or isinstance(inner, FrozenEstimator)
        or not is_search(inner)
    ):
        return
    if inner.cv is None or isinstance(inner.cv, Integral):
        n_folds = min(int(inner.cv or 5), int(rows.clusters.max()) + 1)
        # Smaller classes than that are more than scikit-learn's splitter can stratify.
        if 2 <= n_folds <= np.unique(rows.y, return_counts=True)[1].max():
            inner.cv = StratifiedGroupKFold(n_folds)
