"""Fitting a model or a calibrator, with all that it takes of its rows."""

from dataclasses import replace
from typing import Any

from sklearn.utils.metadata_routing import get_routing_for_object

from .._arrays import dispatched, namespace
from .._estimator import fit_arguments, keep_groups_apart, routing_enabled
from .._inputs import Rows
from ._scores import model_input


def fit_model(model: Any, rows: Rows, X: Any = None) -> Any:
    """Fit a model to the rows' features, or to ``X``, with all else that it takes.

    With routing on, the rows' ``arguments`` must hold what the model requests.
    """
    keep_groups_apart(model, rows)
    params = rows.fit_arguments
    if not routing_enabled():
        params |= fit_arguments(model, replace(rows, table=None))
    elif rows.groups is not None and get_routing_for_object(model).consumes(
        "fit", ["groups"]
    ):
        params["groups"] = rows.groups
    X = model_input(model, rows, rows) if X is None else X
    # A model of tensors may take its labels only as a tensor.
    as_tensor = dispatched(X) and rows.y.dtype.kind in "biuf"
    model.fit(X, namespace(X).constant(rows.y) if as_tensor else rows.y, **params)
    return model
