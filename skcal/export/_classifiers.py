"""The supported models, traced from their coefficients and trees."""

import json
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import ndonnx as ndx
import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neural_network import MLPClassifier

from .._arrays import Array, Tensor
from .._inputs import UNSEEN
from .._models import unwrap
from ._converters import converted_scores
from ._frame import Column, Frame
from ._graph import GRAPH, Record, refusal
from ._transformers import transformed
from ._trees import Tree, lightgbm_trees, summed_leaves


def predicted(model: Any, frame: Frame, method: str, record: Record) -> Tensor:
    """Return a classifier's probabilities or margins, in float64."""
    kind = type(model)
    record.models.append(kind.__name__)
    # A subclass may predict in its own way, and the libraries need not be installed.
    is_own = kind.__module__.split(".")[0] in ("sklearn", "lightgbm", "xgboost")
    trace = MODELS.get(kind.__name__) if is_own else None
    scores = trace and trace(model, frame, method, record)
    if scores is None:
        scores = converted_scores(model, frame, method, record)
    if np.asarray(getattr(model, method)(frame.example)).dtype == np.float32:
        # The map was fitted to zeros where the model's float32 underflows.
        return GRAPH.single(scores)
    return scores


def predicted_labels(model: Any, frame: Frame, method: str, record: Record) -> Tensor:
    """Return a multilabel model's probability or margin for each label."""
    if isinstance(model, MLPClassifier):
        return predicted(model, frame, method, record)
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
            first = ndx.astype(
                frame.columns[0].alone() == frame.columns[0].alone(), ndx.float64
            )
            columns.append(GRAPH.full_like(first, high if seen[0] == 1 else low))
            continue
        head, last, _ = unwrap(member)
        own = frame
        for step in head:
            own = transformed(step, own, record)
        columns.append(
            ndx.reshape(predicted(last, own, method, record)[:, -1], (-1, 1))
        )
    return ndx.concat(columns, axis=1)


def _linked(margins: Tensor, method: str) -> Tensor:
    """Return the margins, or their softmax; one margin is the second of two classes."""
    if method == "decision_function":
        return margins
    if margins.shape[1] == 1:
        margins = ndx.concat([GRAPH.zeros_like(margins), margins], axis=1)
    return GRAPH.softmax(margins)


def _summed(frame: Frame, matrix: Tensor, trees: Iterable[Tree], width: int) -> Tensor:
    """Sum the trees' leaves, and have the check try their split points."""
    trees = list(trees)
    splits = [(tree.feature[tree.splits], tree.cut[tree.splits]) for tree in trees[:50]]
    features, cuts = map(np.concatenate, zip(*splits, strict=True))
    frame.note_cuts(features.astype(int), cuts)
    return summed_leaves(matrix, trees, width)


def _linear(model: Any, frame: Frame, method: str, record: Record) -> Tensor:
    if not isinstance(model.coef_, np.ndarray):
        return None
    coef = np.atleast_2d(model.coef_).astype(float)
    if method == "predict_proba":
        # One row may be too sure of its class to show the link of this loss.
        if getattr(model, "loss", None) == "modified_huber":
            return None
        margins = model.decision_function(frame.example).reshape(1, -1)
        logits = np.append(0, margins) if len(coef) == 1 else margins
        # Some solvers and losses have another link.
        if not np.allclose(
            softmax(logits), model.predict_proba(frame.example), 1e-4, 0
        ):
            return None
    bias = GRAPH.constant(np.broadcast_to(model.intercept_, len(coef)).astype(float))
    return _linked(GRAPH.linear(frame.matrix(), coef) + bias, method)


def _forest(model: Any, frame: Frame, method: str, record: Record) -> Tensor:
    trees = [
        Tree(
            t.feature,
            t.threshold,
            t.children_left,
            t.children_right,
            t.missing_go_to_left,
            t.value[:, 0],
            0,
            {},
        )
        for t in (each.tree_ for each in getattr(model, "estimators_", [model]))
    ]
    total = _summed(frame, GRAPH.single(frame.matrix()), trees, len(model.classes_))
    return total / len(trees)


def _histogram_booster(model: Any, frame: Frame, method: str, record: Record) -> Tensor:
    if (columns := model._preprocessor) is not None:
        # It encodes its categories itself, and puts them first.
        is_category, encoder = (
            model.is_categorical_,
            columns.named_transformers_["encoder"],
        )
        example = pd.DataFrame(frame.example).loc[:, is_category]
        own = [frame.columns[at] for at in np.flatnonzero(is_category)]
        codes = transformed(encoder, Frame(own, example), record).columns
        frame = Frame(
            codes + [frame.columns[at] for at in np.flatnonzero(~is_category)], None
        )

    def read(predictor: Any, target: int) -> Tree:
        nodes = predictor.nodes
        is_leaf = nodes["is_leaf"].astype(bool)
        sets = {
            int(at): np.flatnonzero(
                np.unpackbits(bits.view(np.uint8), bitorder="little")
            ).tolist()
            for at in np.flatnonzero(nodes["is_categorical"].astype(bool) & ~is_leaf)
            for bits in [predictor.raw_left_cat_bitsets[nodes["bitset_idx"][at]]]
        }
        left = np.where(is_leaf, -1, nodes["left"].astype(int))
        links = left, nodes["right"].astype(int), nodes["missing_go_to_left"]
        return Tree(
            nodes["feature_idx"],
            nodes["num_threshold"],
            *links,
            nodes["value"][:, None],
            target,
            sets,
        )

    trees = (
        read(each, at) for stage in model._predictors for at, each in enumerate(stage)
    )
    total = _summed(frame, frame.matrix(), trees, model.n_trees_per_iteration_)
    return _linked(total + GRAPH.constant(model._baseline_prediction), method)


def _with_codes(
    frame: Frame, categories: dict[int, list[Any]], unknown: float = np.nan
) -> Frame:
    """Replace category columns by their codes; a missing value is NaN."""
    columns = list(frame.columns)
    for at, known in categories.items():
        place, values = columns[at].lookup(known)
        code_of = {each: float(code) for code, each in enumerate(known)}
        codes = [
            np.nan if pd.isna(each) else code_of.get(each, unknown) for each in values
        ]
        columns[at] = Column(GRAPH.lookup(np.array(codes), place))
    return Frame(columns, frame.example)


def _category_columns(frame: Frame) -> dict[int, list[Any]]:
    dtypes = getattr(frame.example, "dtypes", ())
    return {
        at: each.categories.tolist()
        for at, each in enumerate(dtypes)
        if isinstance(each, pd.CategoricalDtype)
    }


def _lightgbm(model: Any, frame: Frame, method: str, record: Record) -> Tensor:
    described = model.booster_.dump_model()
    known = model.booster_.pandas_categorical or []
    frame = _with_codes(frame, dict(zip(_category_columns(frame), known, strict=False)))
    trees, width = list(lightgbm_trees(described)), described["num_tree_per_iteration"]
    total = _summed(frame, frame.matrix(), trees, width)
    if described["average_output"]:
        total = total / (len(trees) // width)
    return _linked(total, method)


def _xgboost(model: Any, frame: Frame, method: str, record: Record) -> Tensor:
    learner = json.loads(model.get_booster().save_raw("json"))["learner"]
    booster = learner["gradient_booster"]
    if booster["name"] != "gbtree":
        return None
    described, categories = booster["model"], _category_columns(frame)
    for at, fitted in enumerate(described.get("cats", {}).get("enc", [])):
        # It cuts other text than ASCII short, and then the example must tell.
        if (values := fitted["values"]) and (
            "offsets" not in fitted or min(values) >= 0
        ):
            ends = pairwise(fitted.get("offsets", ()))
            categories[at] = [bytes(values[a:b]).decode() for a, b in ends] or values
    frame = _with_codes(frame, categories, UNSEEN)
    # It refuses an unseen category, or else mistakes it for the next in sorted order.
    if "cats" in described:
        record.valid += [frame.columns[at].block != UNSEEN for at in categories]
    x = GRAPH.single(frame.matrix())
    # An entry that a sparse matrix leaves out is missing, and not 0.
    for absent in [0] * frame.is_sparse + [model.missing] * (
        not pd.isna(model.missing)
    ):
        x = ndx.where(x == float(absent), np.nan, x)

    starts = described["iteration_indptr"]
    n_trees = starts[getattr(model, "best_iteration", -2) + 1]
    trees = list(
        map(_xgboost_tree, described["trees"][:n_trees], described["tree_info"])
    )
    # Versions differ in how they store the base score, so it is read off one row.
    first = {"iteration_range": (0, 1)}
    base = (
        model.predict(frame.example, output_margin=True, **first).astype(float).ravel()
    )
    for tree, leaf in zip(
        trees, model.apply(frame.example, **first).ravel(), strict=False
    ):
        base[tree.target] -= tree.value[int(leaf), 0]
    margins = _summed(frame, x, trees, len(base)) + GRAPH.constant(base)
    if len(base) > 1:
        return GRAPH.softmax(margins)
    # In float32, a small probability of the first class is mostly rounding.
    second = GRAPH.single(1 / GRAPH.single(1 + GRAPH.single(ndx.exp(-margins))))
    return ndx.concat([1 - second, second], axis=1)


def _xgboost_tree(tree: dict[str, Any], target: int) -> Tree:
    left, right, missing_left = (
        np.array(tree[name])
        for name in ("left_children", "right_children", "default_left")
    )
    value: Array = np.array(tree["split_conditions"], dtype=np.float32).astype(float)
    spans = (tree[f"categories_{name}"] for name in ("nodes", "segments", "sizes"))
    sets = {at: tree["categories"][a : a + n] for at, a, n in zip(*spans, strict=True)}
    # Its listed categories go right, and a row goes left only below the cut.
    at = list(sets)
    left[at], right[at], missing_left[at] = right[at], left[at], 1 - missing_left[at]
    feature, cut = np.array(tree["split_indices"]), np.nextafter(value, -np.inf)
    return Tree(feature, cut, left, right, missing_left, value[:, None], target, sets)


# A model may return None for a setting that only a converter knows.
MODELS: dict[str, Callable[[Any, Frame, str, Record], Tensor]] = {
    **dict.fromkeys(
        [
            "LogisticRegression",
            "LogisticRegressionCV",
            "LinearDiscriminantAnalysis",
            "LinearSVC",
            "RidgeClassifier",
            "SGDClassifier",
        ],
        _linear,
    ),
    **dict.fromkeys(
        ["DecisionTreeClassifier", "ExtraTreesClassifier", "RandomForestClassifier"],
        _forest,
    ),
    "HistGradientBoostingClassifier": _histogram_booster,
    "LGBMClassifier": _lightgbm,
    "XGBClassifier": _xgboost,
}
