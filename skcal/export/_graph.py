"""The operations on the arrays of a graph that is being traced."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ndonnx as ndx
import numpy as np
import onnx
import onnxruntime
import spox.opset.ai.onnx.v21 as op

from .._arrays import Array, Namespace, Tensor, library_namespace


@dataclass
class Record:
    """What tracing has met so far.

    ``valid`` holds columns that mark the rows that a step accepts. ``models`` names
    other libraries' estimators, and ``converted`` those among them that skl2onnx wrote.
    """

    valid: list[Tensor] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    converted: list[str] = field(default_factory=list)


def refusal(name: str, remedy: str) -> ValueError:
    """Build the error for what has no graph."""
    return ValueError(f"{name} cannot be exported to ONNX. {remedy}")


def open_session(graph: onnx.ModelProto) -> onnxruntime.InferenceSession:
    """Load a graph into ONNX Runtime, which then reports only by its exceptions."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(graph.SerializeToString(), options, providers)


class GraphNamespace(Namespace):
    """ONNX's own operators, where ndonnx would write several nodes or a branch.

    One row through ONNX Runtime takes about the same time for every node.
    """

    def constant(self, values: Array | Tensor) -> Tensor:
        # What NumPy reads from features, a graph has traced.
        return values if isinstance(values, ndx.Array) else super().constant(values)

    def through_numpy(
        self, name: str, function: Callable[[Array], Array], x: Tensor
    ) -> Tensor:
        raise refusal(
            name,
            "It is Python code. Use skcal's own maps and utilities, or to_table for "
            "two classes.",
        )

    def with_features(
        self, change: Callable[[Tensor, Any], Tensor], x: Tensor, features: Any
    ) -> Tensor:
        return change(x, features)

    def full_like(self, x: Tensor, fill: float) -> Tensor:
        # ndonnx forgets the number of columns.
        return ndx.reshape(ndx.full_like(x, fill), (-1, *x.shape[1:]))

    def zeros_like(self, x: Tensor) -> Tensor:
        return self.full_like(x, 0.0)

    def softmax(self, x: Tensor) -> Tensor:
        return ndx.asarray(op.softmax(x.unwrap_spox(), axis=1))

    def row_max(self, x: Tensor) -> Tensor:
        return ndx.asarray(op.reduce_max(x.unwrap_spox(), op.const([1])))

    def row_min(self, x: Tensor) -> Tensor:
        """Return the smallest entry of each row, as a column."""
        return ndx.asarray(op.reduce_min(x.unwrap_spox(), op.const([1])))

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        return ndx.asarray(op.matmul(left.unwrap_spox(), right.unwrap_spox()))

    def lookup(self, table: Array, index: Tensor) -> Tensor:
        return ndx.asarray(
            op.gather(self.constant(table).unwrap_spox(), index.unwrap_spox())
        )

    def positions(self, column: Tensor, levels: Array) -> Tensor:
        """Return each number's place among distinct levels, or -1; NaN stays."""
        order = levels.argsort()
        at = self.bins(levels[order][1:], column)
        is_known = self.lookup(levels[order], at) == column
        found = ndx.where(is_known, self.lookup(order.astype(float), at), -1.0)
        return ndx.where(ndx.isnan(column), np.nan, found)

    def never_empty(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Apply a function with one more row, as some operators crash on none."""
        blank = np.full((1, x.shape[1]), "" if x.dtype == ndx.utf8 else 0.0)
        output = function(
            ndx.concat([x, ndx.astype(ndx.asarray(blank), x.dtype)], axis=0)
        )
        ends = (op.const([at]) for at in (0, -1, 0))
        return ndx.asarray(op.slice(output.unwrap_spox(), *ends))

    def sort(self, x: Tensor, **settings: Any) -> Tensor:
        ordered = self.never_empty(partial(ndx.sort, **settings), x)
        return ndx.reshape(ordered, (-1, x.shape[1]))

    def argsort(self, x: Tensor, **settings: Any) -> Tensor:
        order = self.never_empty(partial(ndx.argsort, **settings), x)
        return ndx.reshape(order, (-1, x.shape[1]))

    def single(self, x: Tensor) -> Tensor:
        """Round to float32, and stay in float64."""
        return ndx.astype(ndx.astype(x, ndx.float32), ndx.float64)

    def blend(self, weights: Array, parts: Sequence[Tensor]) -> Tensor:
        if len(parts) < 3:
            return super().blend(weights, parts)
        shape = -1, len(parts), parts[0].shape[1]
        stacked = ndx.reshape(ndx.concat(list(parts), axis=1), shape)
        return ndx.sum(stacked * self.constant(weights[:, None]), axis=1)


GRAPH = GraphNamespace(ndx, None)
library_namespace.register(ndx.Array, lambda array: GRAPH)
