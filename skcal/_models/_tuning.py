"""The model that a search has chosen, without the search."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from .._estimator import routing_enabled
from ._unwrapping import is_search, unwrap

# What scikit-learn's self-tuning linear models choose, and from which grid.
CHOICES = {"C_": "Cs", "alpha_": "alphas", "l1_ratio_": "l1_ratios"}


def as_chosen(estimator: Any, fitted: Any) -> Any:
    """Return an unfitted copy in which each search is replaced by its choice.

    Otherwise each fold could choose another model, with scores on another scale.
    """
    if isinstance(fitted, Pipeline):
        pairs = zip(estimator.steps, fitted.steps, strict=True)
        steps = [(name, as_chosen(step, done)) for (name, step), (_, done) in pairs]
        return clone(estimator).set_params(steps=steps)
    if isinstance(estimator, FrozenEstimator) or not hasattr(fitted, "get_params"):
        return estimator
    state = vars(fitted)
    if is_search(fitted) and "best_estimator_" in state:
        return as_chosen(clone(fitted.best_estimator_), fitted.best_estimator_)
    grids = {
        grid: np.unique(state[choice]).tolist()
        for choice, grid in CHOICES.items()
        if choice in state
        and not isinstance(state.get(grid), str | None)
        and np.ravel(state[choice])[0] is not None
    }
    return clone(estimator).set_params(**grids) if grids else estimator


def arguments_of(
    chosen: Any, estimator: Any, arguments: dict[str, Any]
) -> dict[str, Any]:
    """Return those of a search's arguments that it would hand to its choice."""
    _, model, shells = unwrap(estimator)
    if not any(map(is_search, [*shells, model])):
        return arguments
    if not routing_enabled():
        # A search in a pipeline keeps its groups for its own folds.
        kept = chosen.get_params()
        spent = {
            f"{name}__groups"
            for name, step in estimator.get_params().items()
            if is_search(step) and not is_search(kept.get(name))
        }
        return {key: value for key, value in arguments.items() if key not in spent}
    mapping = MethodMapping().add(caller="fit", callee="fit")
    router = MetadataRouter(owner="search").add(
        estimator=chosen, method_mapping=mapping
    )
    return dict(router.route_params(caller="fit", params=arguments)["estimator"]["fit"])
