"""Tracing a fitted estimator: each map by its own ``_apply``, and what joins them."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby
from operator import and_, or_
from typing import Any

import ndonnx as ndx
import numpy as np

from .._arrays import PROBA_FLOOR, Array, Tensor, TensorScores
from .._estimator import Block, ProbabilityEstimator
from .._inputs import (
    ENTRY_TOLERANCE,
    NewRows,
    Table,
    as_objects,
    index_rows,
    sum_tolerance,
)
from .._models import class_columns, reads_scores, scores_of, unwrap
from ..calibrators import BaseCalibrator, GroupwiseCalibration, MultilabelCalibration
from ..calibrators._groupwise import shrunk
from ..calibrators._multicalibration import tree_margins
from ..classifier import RecalibratedClassifier, is_multilabel_map
from ..multidistribution._estimator import MinMaxEstimator
from ..shift import LabelShiftCorrection
from ._converters import predicted, predicted_labels, transformed
from ._examples import made_up_features, made_up_groups
from ._graph import GRAPH, refusal
from ._inputs import Input
from ._trees import traced_margins

# Every row passes through every group's map.
MAX_EXPORTED_GROUPS = 1000

tree_margins.register(ndx.Array, traced_margins)


@dataclass
class Tracer:
    """One export: the graph's inputs, and whether a converter took part."""

    inputs: dict[str, Input]
    converted: bool = False
    # The input and the columns that give a row's group, once a wrapper names them.
    membership: tuple[Input, list[int]] | None = None
    # What a wrapper hands on as features: its own ``X``.
    features: Input | Tensor | None = None

    def scores(
        self, model: Any, X: Input | Tensor, method: str, classes: Array
    ) -> Tensor:
        """Trace ``scores_of``: a model, or a pipeline, search or frozen one."""
        given, (last, X) = X, self._last_step(model, X)
        if isinstance(last, ProbabilityEstimator):
            return class_columns(last, self.proba(last, X), method, classes)
        self.converted = True
        scores = predicted(last, _whole(X), method)
        if isinstance(given, Input):
            answer = scores_of(
                model, NewRows(index_rows(given.example, np.arange(1))), method
            )
            if answer.dtype == np.float32:
                # The map was fitted to zeros where the model's float32 underflows.
                scores = ndx.astype(ndx.astype(scores, ndx.float32), ndx.float64)
        return class_columns(last, scores, method, classes)

    def proba(self, fitted: Any, X: Input | Tensor) -> Tensor:
        """Trace the ``predict_proba`` of one of skcal's estimators."""
        owner = next(
            kind for kind in type(fitted).__mro__ if "predict_proba" in vars(kind)
        )
        if owner not in TRACES:
            raise refusal(
                f"{owner.__name__}.predict_proba",
                "It is Python code. Export the class that it derives from, or use "
                "to_table for two classes.",
            )
        return TRACES[owner](self, fitted, X)

    def _last_step(self, model: Any, X: Input | Tensor) -> tuple[Any, Input | Tensor]:
        """Return a pipeline's last step, and what the steps before it make of ``X``."""
        head, last, _ = unwrap(model)
        for ours, run in groupby(
            head, lambda step: isinstance(step, ProbabilityEstimator)
        ):
            if ours:
                X = reduce(lambda X, step: self.proba(step, X), run, X)
            else:
                X, self.converted = transformed(list(run), X), True
        return last, X

    def _map(self, fitted: Any, X: Input | Tensor) -> Tensor:
        block, valid = read_scores(X, fitted.input_type_, fitted._impossible)
        return _finished(block.output(fitted, self._features(fitted)), valid)

    def _per_group(self, fitted: Any, X: Input | Tensor) -> Tensor:
        block, valid = read_scores(X, fitted.input_type_, fitted._impossible)
        features = self._features(fitted)
        proba = pooled = block.output(fitted.pooled_calibrator_, features)
        if len(fitted.groups_) > MAX_EXPORTED_GROUPS:
            raise refusal(
                f"GroupwiseCalibration with {len(fitted.groups_):,} groups",
                f"The limit is {MAX_EXPORTED_GROUPS:,}. Merge small groups, or export "
                "each of calibrators_ by itself.",
            )
        known = []
        for group, own, share in zip(
            as_objects(fitted.groups_).tolist(),
            fitted.calibrators_,
            fitted.own_weights_.tolist(),
            strict=True,
        ):
            table, positions = self._membership(fitted.groups_)
            values = group if isinstance(group, tuple) else [group]
            known.append(reduce(and_, map(table.equals, positions, values)))
            blend = shrunk(block.output(own, features), pooled, share)
            proba = ndx.where(known[-1], blend, proba)
        if known and fitted.unknown_group != "pooled":
            valid = valid & reduce(or_, known)
        return _finished(proba, valid)

    def _recalibrated(self, fitted: Any, X: Input | Tensor) -> Tensor:
        models, parts = fitted._models(), []
        outer = self.membership, self.features
        for model in models:
            if is_multilabel_map(fitted.calibrator_):
                last, rows = self._last_step(model, X)
                scores = predicted_labels(last, _whole(rows), fitted.response_method_)
                self.converted = True
            else:
                scores = self.scores(model, X, fitted.response_method_, fitted.classes_)
            if fitted.sensitive_column is not None:
                table = _as_input(X, "sensitive_column")
                self.membership = (
                    table,
                    Table(table.example, "X").positions(
                        fitted.sensitive_column, "sensitive_column"
                    ),
                )
            if not reads_scores(model):
                self.features = None if fitted._own_features else X
            parts.append(
                self.scores(
                    fitted.calibrator_, scores, "predict_proba", fitted.classes_
                )
            )
            self.membership, self.features = outer
        return GRAPH.blend(np.full(len(parts), 1 / len(parts)), parts)

    def _min_max(self, fitted: Any, X: Input | Tensor) -> Tensor:
        parts = [
            self.scores(each, X, "predict_proba", fitted.classes_)
            for each in fitted.estimators_
        ]
        return GRAPH.at_least(
            GRAPH.blend(fitted.estimator_weights_, parts), PROBA_FLOOR
        )

    def _multilabel(self, fitted: Any, X: Input | Tensor) -> Tensor:
        proba = fitted._apply(_whole(X), partial(self.proba, fitted.calibrator_))
        # One bad score spoils its row, as it does for any other map.
        return ndx.where(ndx.isnan(GRAPH.row_sums(proba)), np.nan, proba)

    def _label_shift(self, fitted: Any, X: Input | Tensor) -> Tensor:
        if fitted.estimator is not None:
            X = self.scores(fitted.estimator, X, "predict_proba", fitted.classes_)
        return self.proba(fitted.calibrator_, X)

    def _features(self, fitted: Any) -> Input | None:
        """Return where a map's features are; the first call may add an input."""
        if not fitted._uses_features():
            return None
        if "features" not in self.inputs:
            if self.features is not None:
                return _as_input(self.features, "A map that reads features")
            if (example := made_up_features(fitted)) is not None:
                self.inputs["features"] = Input(example)
        return self.inputs.get("features")

    def _membership(self, groups: Array) -> tuple[Input, list[int]]:
        """Return where the groups are; the first call may add an input for them."""
        if self.membership is not None:
            return self.membership
        if "sensitive_features" not in self.inputs:
            self.inputs["sensitive_features"] = Input(made_up_groups(groups))
        table = self.inputs["sensitive_features"]
        return table, list(range(len(table.kinds)))


TRACES = {
    BaseCalibrator: Tracer._map,
    GroupwiseCalibration: Tracer._per_group,
    RecalibratedClassifier: Tracer._recalibrated,
    MinMaxEstimator: Tracer._min_max,
    MultilabelCalibration: Tracer._multilabel,
    LabelShiftCorrection: Tracer._label_shift,
}


def read_scores(
    X: Input | Tensor, input_type: str, impossible: float
) -> tuple[Block, Tensor]:
    """Return the block of some scores, and a column that marks its valid rows."""
    scores = TensorScores.of(_whole(X), input_type == "logits")
    block = Block(GRAPH, replace(scores, impossible=impossible))
    if scores.is_logits:
        return block, GRAPH.row_sums(block.logits()) <= 0
    missing = ndx.abs(GRAPH.row_sums(GRAPH.at_least(scores.values, 0.0)) - 1)
    lowest = GRAPH.row_min(scores.values)
    return block, (missing <= sum_tolerance(scores.n_classes)) & (
        lowest >= -ENTRY_TOLERANCE
    )


def _finished(proba: Tensor, valid: Tensor) -> Tensor:
    # A graph cannot raise, so a row that skcal would refuse comes out as NaN.
    return ndx.where(valid, GRAPH.at_least(proba, PROBA_FLOOR), np.nan)


def _whole(X: Input | Tensor) -> Tensor:
    return X.whole() if isinstance(X, Input) else X


def _as_input(X: Input | Tensor, name: str) -> Input:
    if not isinstance(X, Input):
        raise refusal(
            f"{name} after a transformer",
            "Put the pipeline inside RecalibratedClassifier, not around it.",
        )
    return X
