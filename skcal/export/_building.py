"""A graph from its traced parts: its inputs, outputs and metadata."""

import json
from functools import reduce
from operator import and_
from typing import Any

import ndonnx as ndx
import numpy as np
import onnx
import pandas as pd

from .._arrays import Array, Tensor
from .._models import classes_of, unwrap, uses_features
from ..decision import DecisionClassifier
from ._check import Check
from ._examples import first_maps, made_up_scores, named_as_in_fit
from ._graph import GRAPH, refusal
from ._inputs import MISSING, Input, as_text
from ._tracing import Tracer

TOLERANCE = 1e-6
# Other libraries compute in float32, and so do the sums of a graph's trees.
MODEL_TOLERANCE = 1e-4


def checked_graph(
    fitted: Any, X: Any, features: Any, tolerance: float | None
) -> onnx.ModelProto:
    """Trace a fitted estimator, and return its graph if that passes the check."""
    readers, classes = first_maps(fitted), classes_of(fitted)
    if X is None and not readers:
        raise ValueError(
            f"{type(fitted).__name__} holds a model, so to_onnx needs example rows. "
            "Pass some rows of its input as X."
        )
    if X is None:
        scores = made_up_scores(readers[0], (unwrap(fitted).readers[0].n_features_in_,))
        X = named_as_in_fit(readers[0], scores)
    elif readers:
        readers[0]._read_new_scores(X)
    tracer = Tracer({"X": (main := Input("X", X))})
    if features is not None and uses_features(fitted):
        tracer.inputs["features"] = Input("features", features)
    proba = tracer.scores(fitted, main, "predict_proba", classes)
    last = unwrap(fitted).model
    units = tracer.units(fitted) if isinstance(last, DecisionClassifier) else None

    check = Check(fitted, tracer.inputs, scores=bool(readers))
    marks = tracer.record.valid + [
        m for each in tracer.inputs.values() for m in each.valid
    ]
    if marks:
        proba = ndx.where(reduce(and_, marks), proba, np.nan)
    is_narrow = main.dtype in (np.float32, np.float16)
    outputs = {"probabilities": ndx.astype(proba, ndx.float32) if is_narrow else proba}
    if isinstance(last, DecisionClassifier):
        outputs |= _decisions(last, proba, units)
    model = _built(tracer.inputs, outputs, classes)

    record = tracer.record
    tolerance = tolerance or (
        MODEL_TOLERANCE if record.models or record.converted else TOLERANCE
    )
    check.run(model, record, tolerance)
    if readers and main.dtype in (np.float32, np.float64):
        scores = made_up_scores(readers[0], main.shape).astype(main.dtype)
        if not np.array_equal(scores, main.feed(main.table)["X"]):
            made_up = Input("X", named_as_in_fit(readers[0], scores))
            Check(fitted, tracer.inputs | {"X": made_up}, scores=True).run(
                model, record, tolerance
            )
    return model


def _decisions(fitted: Any, proba: Tensor, units: Tensor) -> dict[str, Tensor]:
    """Return each row's action and review; a refused row has no action."""
    actions, refused = fitted.actions_, ndx.isnan(GRAPH.row_sums(proba))[:, 0]
    if units is not None:
        refused = refused | ~ndx.isfinite(GRAPH.row_sums(units))[:, 0]
    if actions.dtype.kind in "uO":
        # Numbers stay numbers, whatever held them.
        actions = pd.Series(actions.tolist()).to_numpy()
    none = {"b": False, "i": np.iinfo(np.int64).min, "f": np.nan}.get(
        actions.dtype.kind
    )
    names = (
        [*map(as_text, actions), MISSING] if none is None else [*actions.tolist(), none]
    )
    chosen = ndx.where(refused, len(actions), fitted._rule.actions(proba, units))
    return {
        "action": GRAPH.lookup(np.array(names), chosen),
        "needs_review": refused | fitted._is_reviewed(proba, units),
    }


def _built(
    inputs: dict[str, Input], outputs: dict[str, Tensor], classes: Array
) -> onnx.ModelProto:
    arguments = [pair for each in inputs.values() for pair in each.arguments.items()]
    names = [*(name for name, _ in arguments), *outputs]
    if len(set(names)) < len(names):
        name = next(each for each in names if names.count(each) > 1)
        raise refusal(
            f"The column {name!r}, whose name another input or output has,",
            "Rename it, and fit again.",
        )
    try:
        model = ndx.build(dict(arguments), outputs)
    except Exception as error:
        # The nodes are named only now, and spox keeps the type of this error private.
        if taken := [each for each in names if f"name {each} was" in str(error)]:
            raise refusal(
                f"The column {taken[0]!r}, whose name a node of the graph has,",
                "Rename it, and fit again.",
            ) from error
        raise
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = "N"
    model.producer_name = "skcal"
    metadata = {"classes": classes.tolist()}
    metadata |= {f"{k}_columns": v.names for k, v in inputs.items() if v.names}
    onnx.helper.set_model_props(
        model, {k: json.dumps(v, default=str) for k, v in metadata.items()}
    )
    return model
