"""Trees as one node of a graph, with their thresholds in float64.

Converters round thresholds to float32, which sends some rows down the wrong branch.
Here only the sum of the leaves is rounded.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import ndonnx as ndx
import numpy as np
import spox.opset.ai.onnx.ml.v3 as ml

from .._arrays import Array, Tensor
from ..calibrators._multicalibration import parsed
from ._graph import refusal

# A graph takes about 60 bytes a node, and no file may pass 2 GB.
MAX_NODES = 10**7


class Tree(NamedTuple):
    """A tree's nodes, the root first; a leaf has a negative ``left``.

    A row goes left if its value is at most ``cut``, or for a node in ``sets``, if it is
    in that set. A leaf adds its row of ``value`` to the outputs from ``target`` on.
    """

    feature: Array
    cut: Array
    left: Array
    right: Array
    missing_left: Array
    value: Array
    target: int
    sets: dict[int, list[int]]

    @property
    def splits(self) -> Array:
        """The nodes that compare with a cut."""
        return np.setdiff1d(np.flatnonzero(self.left >= 0), list(self.sets)).astype(int)


# ONNX Runtime 1.22 misreads trees whose splits are all on categories, so they get this
# one for company. It has a cut, and adds nothing.
IDLE = Tree(
    feature=np.zeros(3),
    cut=np.zeros(3),
    left=np.array([1, -1, -1]),
    right=np.array([2, -1, -1]),
    missing_left=np.zeros(3),
    value=np.zeros((3, 1)),
    target=0,
    sets={},
)


def summed_leaves(matrix: Tensor, trees: Iterable[Tree], width: int) -> Tensor:
    """Return each row's sum over the trees, with ``width`` columns."""
    fields, n_nodes = defaultdict(list), 0
    trees = list(trees)
    if not any(len(tree.splits) for tree in trees):
        trees.append(IDLE)
    for number, tree in enumerate(trees):
        if (n_nodes := n_nodes + len(tree.left)) > MAX_NODES:
            raise refusal(
                f"A model of over {MAX_NODES:,} nodes", "Fit fewer or smaller trees."
            )
        for name, values in _attributes(tree, number).items():
            fields[name].append(values)
    given: dict[str, Any] = {k: np.concatenate(v) for k, v in fields.items()}
    given = {k: v if k.endswith("tensor") else v.tolist() for k, v in given.items()}
    total = ml.tree_ensemble_regressor(matrix.unwrap_spox(), n_targets=width, **given)
    return ndx.reshape(ndx.astype(ndx.asarray(total), ndx.float64), (-1, width))


def _attributes(tree: Tree, number: int) -> dict[str, Array]:
    """Return one tree's part of the attributes of ONNX's TreeEnsembleRegressor."""
    is_leaf = tree.left < 0
    links = (
        np.array([tree.feature, tree.left, tree.right, tree.missing_left]) * ~is_leaf
    )
    cut, modes = (
        np.where(is_leaf, 0.0, tree.cut),
        np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
    )
    further: list[list[int]] = []
    further_cuts: list[int] = []
    # A set of categories is a chain of tests that share their left branch.
    for node, codes in tree.sets.items():
        feature, left, right, missing_left = links[:, node]
        first, *others = codes or [-1]
        chain = [len(cut) + len(further) + step for step in range(len(others))] + [
            right
        ]
        modes[node], cut[node], links[2, node] = "BRANCH_EQ", first, chain[0]
        further += [[feature, left, following, missing_left] for following in chain[1:]]
        further_cuts += others
    links = np.hstack([links, np.reshape(further, (-1, 4)).T]).astype(np.int64)
    leaf, column = np.nonzero((tree.value != 0) & is_leaf[:, None])
    if not len(leaf):
        leaf, column = np.array([[is_leaf.argmax()], [0]])
    return {
        "nodes_treeids": np.full(links.shape[1], number),
        "nodes_nodeids": np.arange(links.shape[1]),
        "nodes_modes": np.append(modes, np.repeat("BRANCH_EQ", len(further))),
        "nodes_values_as_tensor": np.append(cut, further_cuts),
        "nodes_featureids": links[0],
        "nodes_truenodeids": links[1],
        "nodes_falsenodeids": links[2],
        "nodes_missing_value_tracks_true": links[3],
        "target_treeids": np.full(len(leaf), number),
        "target_nodeids": leaf,
        "target_ids": tree.target + column,
        "target_weights_as_tensor": tree.value[leaf, column].astype(float),
    }


def lightgbm_trees(described: dict[str, Any]) -> Iterator[Tree]:
    """Read the trees of a LightGBM booster's ``dump_model``."""
    for tree in described["tree_info"]:
        nodes, rows, sets = [tree["tree_structure"]], [], {}
        for number, node in enumerate(nodes):
            if "leaf_value" in node:
                rows.append([0, 0, -1, -1, 0, node["leaf_value"]])
                continue
            cut, missing_left = node["threshold"], False
            if node["decision_type"] != "<=":
                sets[number], cut = [int(code) for code in str(cut).split("||")], 0
            else:
                # A tree that saw no missing value reads one as 0.
                saw_none = node["missing_type"] == "None"
                missing_left = cut >= 0 if saw_none else node["default_left"]
            rows.append(
                [
                    node["split_feature"],
                    cut,
                    len(nodes),
                    len(nodes) + 1,
                    missing_left,
                    0,
                ]
            )
            nodes += [node["left_child"], node["right_child"]]
        feature, cut, left, right, missing, value = np.array(rows, dtype=float).T
        target = tree["tree_index"] % described["num_tree_per_iteration"]
        yield Tree(feature, cut, left, right, missing, value[:, None], target, sets)


def traced_margins(matrix: Tensor, models: list[str]) -> Tensor:
    """Trace ``tree_margins``."""
    described = [parsed(model).dump_model() for model in models]
    trees = (tree for each in described for tree in lightgbm_trees(each))
    return summed_leaves(matrix, trees, described[0]["num_tree_per_iteration"]) / len(
        models
    )
