"""Any other step or model inside a graph, through skl2onnx and onnxmltools."""

import sys
from contextlib import ExitStack
from importlib import import_module
from typing import Any
from unittest.mock import patch

import ndonnx as ndx
import numpy as np
import onnx
import spox
from sklearn import linear_model

from .._arrays import Tensor
from ._frame import N_CUTS, Frame
from ._graph import GRAPH, Record, open_session, refusal

OPSETS = {"": 21, "ai.onnx.ml": 3}
TYPES = {
    ndx.float64: "DoubleTensorType",
    ndx.float32: "FloatTensorType",
    ndx.utf8: "StringTensorType",
}
BOOSTERS = {
    "lightgbm": ("LGBMClassifier", "LightGbm", "convert_lightgbm"),
    "xgboost": ("XGBClassifier", "XGBoost", "convert_xgboost"),
}
# What a float32 sum over a forest's trees leaves of a probability of 0.
FOREST_ZERO = 1e-5
N_WORDS = 200


def _skl2onnx() -> Any:
    """Import it, though version 1.20 names two classes that scikit-learn 1.10 lacks."""
    with ExitStack() as placeholders:
        for name in "PassiveAggressiveClassifier", "PassiveAggressiveRegressor":
            if not hasattr(linear_model, name):
                placeholders.enter_context(
                    patch.object(linear_model, name, type(name, (), {}), create=True)
                )
        return import_module("skl2onnx")


def converted_step(step: Any, frame: Frame, record: Record) -> Tensor:
    """Return what a transformer makes of some columns, in float64."""
    graph, x = _convert(step, frame, {}, record)
    _note_constants(graph, frame)
    width = np.shape(step.transform(frame.example))[1]
    return ndx.reshape(_run(graph, x), (-1, width))


def _note_constants(graph: onnx.ModelProto, frame: Frame) -> None:
    """Have the check try the words and the round numbers that a graph holds."""
    words = [
        word.decode(errors="ignore")
        for node in graph.graph.node
        for each in node.attribute
        if each.name in ("pool_strings", "cats_strings", "keys_strings")
        for word in each.strings
    ]
    # A converter splits a text into words by rules of its own.
    texts = words[:: 1 + len(words) // N_WORDS]
    texts += [f"{w} {w.upper()}, {w}-{w}.\t{w}_x é{w} {w}é" for w in texts]
    arrays = map(onnx.numpy_helper.to_array, graph.graph.initializer)
    floats = [each.ravel() for each in arrays if each.dtype.kind == "f"]
    numbers = np.unique(np.concatenate([[], *floats]))
    # Rows do lie exactly on such a threshold, and float32 does not move it.
    numbers = numbers[(numbers % 0.25 == 0) & (abs(numbers) < 1e6)]
    numbers = numbers[:: 1 + len(numbers) // N_CUTS]
    for column in frame.columns:
        column.note(texts if column.is_text else numbers)


def converted_scores(model: Any, frame: Frame, method: str, record: Record) -> Tensor:
    """Return a classifier's probabilities or margins, in float64."""
    _register_boosters()
    wanted = {"raw_scores": True} if method == "decision_function" else {}
    graph, x = _convert(model, frame, wanted | {"zipmap": False}, record)
    link = _take_link(graph)
    for node in _trees(graph):
        given = {each.name: each for each in node.attribute}
        frame.note_cuts(
            np.array(given["nodes_featureids"].ints),
            np.array(given["nodes_values"].floats),
        )
    scores = ndx.reshape(_run(graph, x), (-1, len(model.classes_)))
    margin = ndx.reshape(scores[:, 1], (-1, 1))
    if method == "decision_function":
        return margin if len(model.classes_) == 2 else scores
    if link == "LOGISTIC":
        return GRAPH.softmax(ndx.concat([GRAPH.zeros_like(margin), margin], axis=1))
    if link == "NONE":
        return ndx.where(scores < FOREST_ZERO, 0.0, scores)
    return scores


def _convert(
    model: Any, frame: Frame, options: dict[str, bool], record: Record
) -> tuple[onnx.ModelProto, Tensor]:
    """Return a model's graph and its input: in float64 if it runs, else float32."""
    skl2onnx, name = _skl2onnx(), type(model).__name__
    record.converted.append(name)
    if all(each.is_text and not each.filled for each in frame.columns):
        forms = [ndx.concat([each.block for each in frame.columns], axis=1)]
    elif texts := [each for each in frame.columns if each.is_text and each.source]:
        column = texts[0].source and texts[0].source.label(texts[0].position)
        raise refusal(
            f"{name} on the text column {column!r}",
            "Encode the column first, with one of scikit-learn's encoders.",
        )
    else:
        x = frame.matrix()
        if not _takes_gaps(model, frame):
            # An operator that fails on such a row would fail its whole batch.
            record.valid.append(
                GRAPH.row_sums(ndx.astype(~ndx.isfinite(x), ndx.float64)) == 0
            )
            x = ndx.where(ndx.isfinite(x), x, 0.0)
        forms = [ndx.astype(x, each) for each in (ndx.float64, ndx.float32)]
    for x in forms:
        kind = getattr(skl2onnx.common.data_types, TYPES[x.dtype])
        try:
            graph = skl2onnx.convert_sklearn(
                model,
                initial_types=[("X", kind([None, x.shape[1]]))],
                options={id(model): options} if options else None,
                target_opset=OPSETS,
            )
            open_session(graph)
            spox.inline(graph)
        except Exception as error:
            cause = error
            continue
        # ONNX stores thresholds in float32, so the rows must be rounded likewise.
        if x.dtype != ndx.float64 or not _trees(graph):
            return graph, x
    raise refusal(
        name,
        "Use a supported step, register a converter with skl2onnx, or export the "
        "fitted map alone and feed it the estimator's scores. The conversion failed "
        f"with: {str(cause)[:400]}",
    ) from cause


def _takes_gaps(model: Any, frame: Frame) -> bool:
    """Tell whether a step accepts a row of missing values."""
    gaps = np.full((1, len(frame.columns)), np.nan)
    try:
        (model.predict if hasattr(model, "classes_") else model.transform)(gaps)
    except (TypeError, ValueError):
        return False
    return True


def _run(model: onnx.ModelProto, x: Tensor) -> Tensor:
    """Join a converted graph to the traced one, and return its last output, widened."""

    def last_output(rows: Tensor) -> Tensor:
        return ndx.asarray(list(spox.inline(model)(rows.unwrap_spox()).values())[-1])

    return ndx.astype(GRAPH.never_empty(last_output, x), ndx.float64)


def _trees(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [
        node for node in model.graph.node if node.op_type.startswith("TreeEnsemble")
    ]


def _take_link(model: onnx.ModelProto) -> str | None:
    """Make a binary tree ensemble return its sum, and name the link that it had.

    ONNX Runtime finds one class as 1 less the other, in float32. That blurs the small
    probabilities, which a map may raise by orders of magnitude.
    """
    trees = _trees(model)
    plain = {"Identity", "Cast", "Mul", "TreeEnsembleClassifier"}
    if len(trees) != 1 or not {node.op_type for node in model.graph.node} <= plain:
        return None
    attributes = {each.name: each for each in trees[0].attribute}
    if set(attributes["class_ids"].ints) != {0}:
        return None
    link, attributes["post_transform"].s = attributes["post_transform"].s, b"NONE"
    return link.decode()


def _register_boosters() -> None:
    """Teach skl2onnx those boosting libraries that the caller has imported."""
    skl2onnx = _skl2onnx()
    shape_calculator = skl2onnx.common.shape_calculator
    for library, (name, module, function) in BOOSTERS.items():
        if library in sys.modules:
            converters = import_module(
                f"onnxmltools.convert.{library}.operator_converters.{module}"
            )
            skl2onnx.update_registered_converter(
                getattr(sys.modules[library], name),
                name,
                shape_calculator.calculate_linear_classifier_output_shapes,
                getattr(converters, function),
                options={"nocl": [True, False], "zipmap": [True, False, "columns"]},
            )
