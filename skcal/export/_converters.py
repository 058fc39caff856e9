"""Other libraries' estimators inside a graph, through skl2onnx and onnxmltools."""

import sys
from importlib import import_module
from typing import Any

import ndonnx as ndx
import onnx
import skl2onnx
import spox
from skl2onnx.common import data_types, shape_calculator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline

from .._data import Tensor
from ._graph import GRAPH, refusal
from ._inputs import Input

OPSETS = {"": 21, "ai.onnx.ml": 3}
TYPES = {
    ndx.float64: data_types.DoubleTensorType,
    ndx.float32: data_types.FloatTensorType,
    ndx.utf8: data_types.StringTensorType,
}
BOOSTERS = {
    "lightgbm": ("LGBMClassifier", "LightGbm", "convert_lightgbm"),
    "xgboost": ("XGBClassifier", "XGBoost", "convert_xgboost"),
}
# What a float32 sum over a forest's trees leaves of a probability of 0.
FOREST_ZERO = 1e-5


def transformed(steps: list[Any], X: Input | Tensor) -> Tensor:
    """Return what the transformers of a pipeline make of ``X``, in float64."""
    if not isinstance(X, Input):
        inputs = {"X": X}
    elif X.names and isinstance(steps[0], ColumnTransformer):
        inputs = {str(name): X.column(at) for at, name in enumerate(X.names)}
    else:
        inputs = {"X": X.whole()}
    model = _convert(make_pipeline(*steps), inputs, {})
    return ndx.astype(_run(model, inputs), ndx.float64)


def predicted(model: Any, X: Tensor, method: str) -> Tensor:
    """Return a classifier's probabilities or margins for a matrix, in float64."""
    _register_boosters()
    wanted = {"raw_scores": True} if method == "decision_function" else {}
    if hasattr(model, "predict_proba"):
        wanted["zipmap"] = False
    inputs = {"X": X}
    graph = _convert(model, inputs, wanted)
    if _trees(graph):
        # ONNX's trees compare and answer in float32.
        inputs = {"X": ndx.astype(X, ndx.float32)}
        graph = _convert(model, inputs, wanted)
    link = _take_link(graph)
    scores = ndx.astype(_run(graph, inputs), ndx.float64)
    binary = len(model.classes_) == 2
    scores = ndx.reshape(scores, (-1, len(model.classes_)))
    margin = ndx.reshape(scores[:, 1], (-1, 1))
    if method == "decision_function":
        return margin if binary else scores
    if link == "LOGISTIC":
        return GRAPH.softmax(ndx.concat([GRAPH.zeros_like(margin), margin], axis=1))
    if link == "NONE":
        return ndx.where(scores < FOREST_ZERO, 0.0, scores)
    return scores


def _convert(
    model: Any, inputs: dict[str, Tensor], options: dict[str, bool]
) -> onnx.ModelProto:
    types = [(name, TYPES[x.dtype]([None, *x.shape[1:]])) for name, x in inputs.items()]
    try:
        return skl2onnx.convert_sklearn(
            model,
            initial_types=types,
            options={id(model): options} if options else None,
            target_opset=OPSETS,
        )
    except Exception as error:
        names = [
            type(step).__name__ for _, step in getattr(model, "steps", [("", model)])
        ]
        raise refusal(
            " + ".join(names),
            f"skl2onnx says: {str(error).strip()[:300]} Register a converter with it, "
            "or export the fitted map alone and feed it the estimator's scores.",
        ) from error


def _run(model: onnx.ModelProto, inputs: dict[str, Tensor]) -> Tensor:
    """Join a converted graph to the traced one, and return its last output."""
    outputs = spox.inline(model)(*(x.unwrap_spox() for x in inputs.values()))
    return ndx.asarray(list(outputs.values())[-1])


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
