"""The trees of ``Multicalibration`` as one node of a graph.

onnxmltools rounds thresholds to float32, which would send some rows down the wrong
branch. Here only the sum of the leaves is rounded.
"""

from collections import defaultdict
from itertools import count, pairwise
from typing import Any

import ndonnx as ndx
import numpy as np
import spox.opset.ai.onnx.ml.v3 as ml

from .._arrays import Tensor
from ..calibrators._multicalibration import parsed


def traced_margins(matrix: Tensor, models: list[str]) -> Tensor:
    """Trace ``tree_margins``."""
    ensemble = _Ensemble()
    for model in models:
        described = parsed(model).dump_model()
        width = described["num_tree_per_iteration"]
        for tree in described["tree_info"]:
            ensemble.add(tree["tree_structure"], tree["tree_index"] % width)
    fields: dict[str, Any] = dict(ensemble.fields)
    for name in "nodes_values_as_tensor", "target_weights_as_tensor":
        fields[name] = np.array(fields[name], dtype=np.float64)
    total = ml.tree_ensemble_regressor(matrix.unwrap_spox(), n_targets=width, **fields)
    total = ndx.reshape(ndx.astype(ndx.asarray(total), ndx.float64), (-1, width))
    return total / len(models)


class _Ensemble:
    """The attributes of ONNX's TreeEnsembleRegressor, filled from LightGBM's trees."""

    def __init__(self) -> None:
        self.fields: dict[str, list[Any]] = defaultdict(list)
        self.trees = count()

    def add(self, root: dict[str, Any], target: int) -> None:
        tree, numbers = next(self.trees), count(1)
        waiting = [(0, root)]
        for number, node in waiting:
            if "leaf_value" in node:
                self._node(tree, number, "LEAF")
                self._append(
                    target_treeids=tree,
                    target_nodeids=number,
                    target_ids=target,
                    target_weights_as_tensor=node["leaf_value"],
                )
                continue
            left, right = next(numbers), next(numbers)
            waiting += [(left, node["left_child"]), (right, node["right_child"])]
            column, cut = node["split_feature"], node["threshold"]
            if node["decision_type"] == "<=":
                # A tree that saw no missing value reads one as 0.
                nan_left = (
                    node["default_left"] if node["missing_type"] == "NaN" else cut >= 0
                )
                self._node(
                    tree, number, "BRANCH_LEQ", column, cut, left, right, nan_left
                )
                continue
            # A set of categories is a chain of tests that share their left branch.
            codes = [float(code) for code in str(cut).split("||")]
            chain = [number, *(next(numbers) for _ in codes[1:]), right]
            for code, (this, following) in zip(codes, pairwise(chain), strict=True):
                self._node(tree, this, "BRANCH_EQ", column, code, left, following)

    def _node(
        self,
        tree: int,
        number: int,
        mode: str,
        column: int = 0,
        cut: float = 0.0,
        if_true: int = 0,
        if_false: int = 0,
        if_missing: bool = False,
    ) -> None:
        self._append(
            nodes_treeids=tree,
            nodes_nodeids=number,
            nodes_modes=mode,
            nodes_featureids=column,
            nodes_values_as_tensor=cut,
            nodes_truenodeids=if_true,
            nodes_falsenodeids=if_false,
            nodes_missing_value_tracks_true=int(if_missing),
        )

    def _append(self, **values: Any) -> None:
        for name, value in values.items():
            self.fields[name].append(value)
