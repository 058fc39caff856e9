"""Tracing a fitted estimator: each map by its own ``_apply``, and what joins them."""

from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import and_, or_
from typing import Any, TypeAlias

import ndonnx as ndx
import numpy as np
import pandas as pd

from .._arrays import PROBA_FLOOR, Array, Tensor, TensorScores
from .._estimator import Block, ProbabilityEstimator
from .._inputs import (
    ENTRY_TOLERANCE,
    Table,
    as_objects,
    plain_value,
    sum_tolerance,
)
from .._models import class_columns, reads_scores, unwrap
from ..calibrators import BaseCalibrator, GroupwiseCalibration, MultilabelCalibration
from ..calibrators._groupwise import shrunk
from ..calibrators._multicalibration import tree_margins
from ..classifier import RecalibratedClassifier, is_multilabel_map
from ..multidistribution._estimator import MinMaxEstimator
from ..shift import LabelShiftCorrection
from ._classifiers import predicted, predicted_labels
from ._examples import made_up_features, made_up_groups, made_up_units
from ._frame import Frame
from ._graph import GRAPH, Record, refusal
from ._inputs import Input
from ._transformers import transformed
from ._trees import traced_margins

Rows: TypeAlias = "Input | Frame | Tensor"

# Every row passes through every group's map.
MAX_EXPORTED_GROUPS = 1000

tree_margins.register(ndx.Array, traced_margins)


@dataclass
class Tracer:
    """One export: the graph's inputs, and what has been met on the way."""

    inputs: dict[str, Input]
    record: Record = field(default_factory=Record)
    # The input and the columns that give a row's group, once a wrapper names them.
    membership: tuple[Input, list[int]] | None = None
    # What a wrapper hands on as features: its own ``X``.
    features: "Rows | None" = None

    def scores(self, model: Any, X: Rows, method: str, classes: Array) -> Tensor:
        """Trace ``scores_of``: a model, or a pipeline, search or frozen one."""
        last, X = self._last_step(model, X)
        if isinstance(last, ProbabilityEstimator):
            return class_columns(last, self.proba(last, X), method, classes)
        scores = predicted(last, Frame.of(X), method, self.record)
        return class_columns(last, scores, method, classes)

    def units(self, fitted: Any) -> Tensor:
        """Return the columns by which the costs of a ``DecisionClassifier`` grow."""
        steps, last, _ = unwrap(fitted)
        if not last._rates:
            return None
        if not (last._own_units or "features" in self.inputs):
            if steps:
                raise _outside("Costs that vary by row")
            return self.inputs["X"].amounts(last._rates)
        if "features" not in self.inputs:
            self.inputs["features"] = Input(
                "features", made_up_units(list(last._rates))
            )
        return self.inputs["features"].amounts(last._rates)

    def proba(self, fitted: Any, X: Rows) -> Tensor:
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

    def _last_step(self, model: Any, X: Rows) -> tuple[Any, Rows]:
        """Return a pipeline's last step, and what the steps before it make of ``X``."""
        head, last, _ = unwrap(model)
        for step in head:
            if isinstance(step, ProbabilityEstimator):
                X = self.proba(step, X)
            else:
                X = transformed(step, Frame.of(X), self.record)
        return last, X

    def _map(self, fitted: Any, X: Rows) -> Tensor:
        block, valid = read_scores(X, fitted.input_type_, fitted._impossible)
        return _finished(block.output(fitted, self._features(fitted)), valid)

    def _per_group(self, fitted: Any, X: Rows) -> Tensor:
        block, valid = read_scores(X, fitted.input_type_, fitted._impossible)
        features = self._features(fitted)
        proba = pooled = block.output(fitted.pooled_calibrator_, features)
        if len(fitted.groups_) > MAX_EXPORTED_GROUPS:
            raise refusal(
                f"GroupwiseCalibration with {len(fitted.groups_):,} groups",
                f"The limit is {MAX_EXPORTED_GROUPS:,}. Merge small groups, or export "
                "each of calibrators_ by itself.",
            )
        groups = [
            each if isinstance(each, tuple) else (each,)
            for each in as_objects(fitted.groups_).tolist()
        ]
        table, positions = self._membership(fitted) if groups else (None, [])
        codes, places = [], []
        for position, parts in zip(positions, zip(*groups, strict=True), strict=True):
            place, levels = pd.factorize(
                pd.Series(map(plain_value, parts), dtype=object)
            )
            assert table is not None
            codes.append(table.codes(position, levels.tolist()))
            places.append(place.tolist())
        known = []
        for at, (own, share) in enumerate(
            zip(fitted.calibrators_, fitted.own_weights_.tolist(), strict=True)
        ):
            matches = (
                code == place[at] for code, place in zip(codes, places, strict=True)
            )
            known.append(reduce(and_, matches))
            blend = shrunk(block.output(own, features), pooled, share)
            proba = ndx.where(known[-1], blend, proba)
        if known and fitted.unknown_group != "pooled":
            valid = valid & reduce(or_, known)
        return _finished(proba, valid)

    def _recalibrated(self, fitted: Any, X: Rows) -> Tensor:
        models, parts = fitted._models(), []
        outer = self.membership, self.features
        for model in models:
            if model is None:
                scores = X
            elif is_multilabel_map(fitted.calibrator_):
                last, rows = self._last_step(model, X)
                scores = predicted_labels(
                    last, Frame.of(rows), fitted.response_method_, self.record
                )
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
            if model is not None and not reads_scores(model):
                self.features = None if fitted._own_features else X
            parts.append(
                self.scores(
                    fitted.calibrator_, scores, "predict_proba", fitted.classes_
                )
            )
            self.membership, self.features = outer
        return GRAPH.blend(np.full(len(parts), 1 / len(parts)), parts)

    def _min_max(self, fitted: Any, X: Rows) -> Tensor:
        parts = [
            self.scores(each, X, "predict_proba", fitted.classes_)
            for each in fitted.estimators_
        ]
        return GRAPH.at_least(
            GRAPH.blend(fitted.estimator_weights_, parts), PROBA_FLOOR
        )

    def _multilabel(self, fitted: Any, X: Rows) -> Tensor:
        proba = fitted._apply(_whole(X), partial(self.proba, fitted.calibrator_))
        # One bad score spoils its row, as it does for any other map.
        return ndx.where(ndx.isnan(GRAPH.row_sums(proba)), np.nan, proba)

    def _label_shift(self, fitted: Any, X: Rows) -> Tensor:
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
                self.inputs["features"] = Input("features", example)
        return self.inputs.get("features")

    def _membership(self, fitted: Any) -> tuple[Input, list[int]]:
        """Return where the groups are; the first call may add an input for them."""
        if self.membership is not None:
            return self.membership
        if "sensitive_features" not in self.inputs:
            self.inputs["sensitive_features"] = Input(
                "sensitive_features", made_up_groups(fitted)
            )
        table = self.inputs["sensitive_features"]
        return table, list(range(len(table.is_text)))


TRACES = {
    BaseCalibrator: Tracer._map,
    GroupwiseCalibration: Tracer._per_group,
    RecalibratedClassifier: Tracer._recalibrated,
    MinMaxEstimator: Tracer._min_max,
    MultilabelCalibration: Tracer._multilabel,
    LabelShiftCorrection: Tracer._label_shift,
}


def read_scores(X: Rows, input_type: str, impossible: float) -> tuple[Block, Tensor]:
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


def _whole(X: Rows) -> Tensor:
    if isinstance(X, Frame):
        return X.matrix()
    return X.whole() if isinstance(X, Input) else X


def _as_input(X: Rows, name: str) -> Input:
    if not isinstance(X, Input):
        raise _outside(name)
    return X


def _outside(name: str) -> ValueError:
    return refusal(
        f"{name} after a transformer",
        "Put the pipeline inside the wrapper, not around it.",
    )
