"""Other libraries' estimators inside a graph, through skl2onnx and onnxmltools."""

import sys
from importlib import import_module
from typing import Any

import ndonnx as ndx
import numpy as np
import onnx
import spox
from sklearn.compose import ColumnTransformer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from .._arrays import Tensor
from .._models import unwrap
from ._graph import GRAPH, open_session, refusal
from ._inputs import Input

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


def _skl2onnx() -> Any:
    """Import it only for a wrapped model, since it lags behind scikit-learn."""
    try:
        return import_module("skl2onnx")
    except ImportError as error:
        raise ImportError(
            f"Exporting a wrapped model needs skl2onnx, whose import fails: {error}. "
            "Install 'skcal[onnx]' and a scikit-learn that skl2onnx supports (below "
            "1.10 for skl2onnx 1.20), or export the fitted map alone."
        ) from error


def transformed(steps: list[Any], X: Input | Tensor) -> Tensor:
    """Return what the transformers of a pipeline make of ``X``, in float64."""
    if not isinstance(X, Input):
        inputs = {"X": X}
    elif X.names and isinstance(steps[0], ColumnTransformer):
        inputs = {str(name): X.column(at) for at, name in enumerate(X.names)}
    else:
        inputs = {"X": X.whole()}
    return _run(*_convert(make_pipeline(*steps), inputs, {}))


def predicted(model: Any, X: Tensor, method: str) -> Tensor:
    """Return a classifier's probabilities or margins for a matrix, in float64."""
    _register_boosters()
    wanted = {"raw_scores": True} if method == "decision_function" else {}
    # Every other classifier's converter would return a dict for each row.
    if not isinstance(model, LinearSVC):
        wanted["zipmap"] = False
    graph, inputs = _convert(model, {"X": X}, wanted)
    link = _take_link(graph)
    scores = _run(graph, inputs)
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


def predicted_labels(model: Any, X: Tensor, method: str) -> Tensor:
    """Return a multilabel model's probability or margin for each label."""
    if isinstance(model, MLPClassifier):
        return predicted(model, X, method)
    if not isinstance(model, OneVsRestClassifier | MultiOutputClassifier):
        raise refusal(
            f"A multilabel {type(model).__name__}",
            "Wrap it in OneVsRestClassifier, or export the fitted map alone and feed "
            "it the estimator's scores.",
        )
    columns = []
    for member in model.estimators_:
        # One-vs-rest keeps a label that never varied in y_, in place of a model.
        seen = np.unique(member.y_ if hasattr(member, "y_") else member.classes_)
        if len(seen) == 1:
            low, high = (0.0, 1.0) if method == "predict_proba" else (-np.inf, np.inf)
            first = ndx.reshape(X[:, 0], (-1, 1))
            columns.append(GRAPH.full_like(first, high if seen[0] == 1 else low))
            continue
        head, last, _ = unwrap(member)
        scores = predicted(last, transformed(head, X) if head else X, method)
        columns.append(ndx.reshape(scores[:, -1], (-1, 1)))
    return ndx.concat(columns, axis=1)


def _convert(
    model: Any, inputs: dict[str, Tensor], options: dict[str, bool]
) -> tuple[onnx.ModelProto, dict[str, Tensor]]:
    """Return a model's graph and its inputs: in float64 if it runs, else float32."""
    skl2onnx = _skl2onnx()
    for dtype in ndx.float64, ndx.float32:
        cast = {
            k: x if x.dtype == ndx.utf8 else ndx.astype(x, dtype)
            for k, x in inputs.items()
        }
        types = [
            (
                k,
                getattr(skl2onnx.common.data_types, TYPES[x.dtype])(
                    [None, *x.shape[1:]]
                ),
            )
            for k, x in cast.items()
        ]
        try:
            graph = skl2onnx.convert_sklearn(
                model,
                initial_types=types,
                options={id(model): options} if options else None,
                target_opset=OPSETS,
            )
            if dtype == ndx.float64:
                _widen_imputers(graph.graph)
            open_session(graph)
        except Exception as error:
            cause = error
            continue
        # ONNX stores thresholds in float32, so the rows must be rounded likewise.
        if dtype == ndx.float32 or not _trees(graph):
            return graph, cast
    steps = getattr(model, "steps", [("", model)])
    raise refusal(
        " + ".join(type(step).__name__ for _, step in steps),
        "Register a converter with skl2onnx, or export the fitted map alone and feed "
        f"it the estimator's scores. The conversion failed with: {str(cause)[:400]}",
    ) from cause


def _widen_imputers(graph: onnx.GraphProto) -> None:
    """Restate the operator that fills in NaN, which ONNX Runtime has only in float32.

    Scaling in float32 after it would move values across the thresholds of trees.
    """
    for position, node in reversed(list(enumerate(graph.node))):
        given = {each.name: each for each in node.attribute}
        replaced = given.get("replaced_value_float")
        if replaced is None or not np.isnan(replaced.f):
            continue
        (x,), (filled,) = node.input, node.output
        gaps, fill = f"{filled}_gaps", f"{filled}_fill"
        values = np.array(given["imputed_value_floats"].floats, dtype=np.float64)
        graph.initializer.append(onnx.numpy_helper.from_array(values, fill))
        node.CopyFrom(onnx.helper.make_node("Where", [gaps, fill, x], [filled]))
        graph.node.insert(position, onnx.helper.make_node("IsNaN", [x], [gaps]))


def _run(model: onnx.ModelProto, inputs: dict[str, Tensor]) -> Tensor:
    """Join a converted graph to the traced one, and return its last output, widened."""
    outputs = spox.inline(model)(*(x.unwrap_spox() for x in inputs.values()))
    return ndx.astype(ndx.asarray(list(outputs.values())[-1]), ndx.float64)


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
