"""The supported steps of a pipeline, traced from their fitted values in float64."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import ndonnx as ndx
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import preprocessing as sk
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from .._arrays import Tensor
from .._inputs import column_names, listed
from .._models import unwrap
from ._converters import converted_step
from ._frame import Column, Frame
from ._graph import GRAPH, Record
from ._inputs import as_text


def transformed(step: Any, frame: Frame, record: Record) -> Frame:
    """Return what one step makes of some columns."""
    try:
        example = step.transform(frame.example)
    except (TypeError, ValueError) as error:
        raise _unfit_example(step, frame, error) from error
    trace = STEPS.get(type(step))
    columns = trace and trace(step, frame, record)
    if columns is None:
        columns = Frame.of(converted_step(step, frame, record)).columns
    return Frame(columns, example)


def _unfit_example(step: Any, frame: Frame, error: Exception) -> ValueError:
    blank = [
        each.source.label(each.position)
        for each in frame.columns
        if each.source is not None and each.source.table[each.position].isna().all()
    ]
    hint = f" The columns {listed(blank)} have no value in any row." if blank else ""
    return ValueError(
        f"{type(step).__name__} fails on the first example row.{hint} Pass rows that "
        "the model can predict, with text in each column that held text in fit. It "
        f"failed with: {error}"
    )


def _pipeline(step: Any, frame: Frame, record: Record) -> list[Column]:
    for each in unwrap(step).readers:
        frame = transformed(each, frame, record)
    return frame.columns


def _by_column(step: Any, frame: Frame, record: Record) -> list[Column] | None:
    names, columns = column_names(frame.example), list[Column]()
    for name, part, keys in step.transformers_:
        output = step.output_indices_[name]
        if output.start == output.stop:
            continue
        places = _positions(keys, names, len(frame.columns))
        example = frame.example
        example = (
            example.iloc[:, places] if hasattr(example, "iloc") else example[:, places]
        )
        if np.isscalar(keys):
            example = np.asarray(example)[:, 0]
        own = Frame([frame.columns[at] for at in places], example)
        own = own if isinstance(part, str) else transformed(part, own, record)
        if (weight := (step.transformer_weights or {}).get(name)) is not None:
            own = Frame.of(own.matrix() * float(weight))
        columns += own.columns
    return columns


def _positions(keys: Any, names: list[Any], width: int) -> list[int]:
    """Read the column keys of a ``ColumnTransformer``."""
    places = pd.Series(range(width), names or None)
    ends = [keys.start, keys.stop] if isinstance(keys, slice) else np.atleast_1d(keys)
    by_name = any(isinstance(each, str) for each in ends)
    keys = keys if isinstance(keys, slice) else list(ends)
    return (places.loc if by_name else places.iloc)[keys].tolist()


def _function(step: Any, frame: Frame, record: Record) -> list[Column] | None:
    return frame.columns if step.func is None else None


def _imputer(step: Any, frame: Frame, record: Record) -> list[Column]:
    mark, fills, columns = step.missing_values, step.statistics_, list(frame.columns)
    flagged = step.indicator_.features_.tolist() if step.add_indicator else []
    flags, numeric = {}, []
    for at, column in enumerate(columns):
        if not (column.is_text or isinstance(fills[at], str)):
            numeric.append(at)
            continue
        columns[at] = replace(column, filled=(*column.filled, (mark, fills[at])))
        if at in flagged:
            x = column.alone()
            is_gap = x == as_text(mark) if column.is_text else _is_gap(x, mark)
            flags[at] = Column(ndx.astype(is_gap, ndx.float64))
    if numeric:
        part = Frame([columns[at] for at in numeric], None)
        x, values = part.matrix(), np.array(fills[numeric], dtype=float)
        if _is_single(step, frame):
            values = values.astype(np.float32).astype(float)
        is_gap = _is_gap(x, mark)
        filled = part.holding(ndx.where(is_gap, GRAPH.constant(values), x))
        marks = ndx.astype(is_gap, ndx.float64)
        for n, at in enumerate(numeric):
            columns[at], flags[at] = filled[n], Column(marks, n)
            filled[n].note_gap(mark)
            filled[n].note([values[n], *[mark] * isinstance(mark, Real)])
    # A column without a value in the fit is dropped.
    kept = [
        each for each, fill in zip(columns, fills, strict=True) if not pd.isna(fill)
    ]
    return kept + [flags[at] for at in flagged]


def _is_gap(x: Tensor, mark: Any) -> Tensor:
    if isinstance(mark, str):
        return GRAPH.zeros_like(x) != 0
    return ndx.isnan(x) if pd.isna(mark) else x == float(mark)


def _is_single(step: Any, frame: Frame) -> bool:
    """Tell whether a step computes in float32."""
    output = step.transform(frame.example)
    return bool(
        (output if sparse.issparse(output) else np.asarray(output)).dtype == np.float32
    )


def _scaler(step: Any, frame: Frame, record: Record) -> list[Column]:
    """Repeat the step's own operations, so that no row changes its side of a split."""
    stages: list[tuple[Any, Any]]
    if isinstance(step, sk.MinMaxScaler):
        stages = [(np.multiply, step.scale_), (np.add, step.min_)]
    else:
        centre = getattr(
            step, "center_", step.mean_ if getattr(step, "with_mean", 0) else None
        )
        stages = [(np.subtract, centre), (np.divide, step.scale_)]
        if frame.is_sparse and step.scale_ is not None:
            stages = [(np.multiply, 1 / step.scale_)]
    stages = [
        (operation, np.asarray(by, float)) for operation, by in stages if by is not None
    ]
    if is_single := _is_single(step, frame):
        stages = _as_in_float32(step, frame, stages)
    x = frame.matrix()
    line = np.array(
        [[each.offset, each.offset + each.scale] for each in frame.columns]
    ).T
    for operation, by in stages:
        x, line = (
            getattr(ndx, operation.__name__)(x, GRAPH.constant(by)),
            operation(line, by),
        )
        x = GRAPH.single(x) if is_single else x
    if getattr(step, "clip", False):
        low, high = getattr(step, "feature_range", (-1, 1))
        x = ndx.where(x < low, float(low), ndx.where(x > high, float(high), x))
    columns = [
        replace(column, offset=start, scale=end - start)
        for column, (start, end) in zip(frame.holding(x), line.T, strict=True)
    ]
    for column in columns:
        column.note([-2, 0.3, 2])
    return columns


def _as_in_float32(step: Any, frame: Frame, stages: list[Any]) -> list[Any]:
    """Round the constants too, if this step in this scikit-learn does."""
    rows = (
        np.random.default_rng(0)
        .normal(size=(64, len(frame.columns)))
        .astype(np.float32)
    )
    given = (
        pd.DataFrame(rows, columns=names)
        if (names := column_names(frame.example))
        else rows
    )
    expected = step.transform(sparse.csr_matrix(given) if frame.is_sparse else given)
    for operation, by in stages:
        rows = operation(rows, by).astype(np.float32)
    if np.array_equal(rows, expected.toarray() if frame.is_sparse else expected):
        return stages
    return [
        (operation, by.astype(np.float32).astype(float)) for operation, by in stages
    ]


def _encoder(step: Any, frame: Frame, record: Record) -> list[Column]:
    """Ask the encoder what it makes of every value that a column may hold."""
    columns, start = [], 0
    for at, (column, width) in enumerate(
        zip(frame.columns, _widths(step), strict=True)
    ):
        place, values = column.lookup(step.categories_[at])
        # Only the last few values may be refused, each for a reason of its own.
        n_sure = min(len(values) - 2, len(step.categories_[at]) - 1)
        parts = [values[:n_sure]] * (n_sure > 0) + [
            [each] for each in values[max(n_sure, 0) :]
        ]
        answers = [_encoded(step, frame, at, part) for part in parts]
        is_refused = np.repeat(
            [each is None for each in answers], list(map(len, parts))
        )
        if is_refused.any():
            record.valid.append(~GRAPH.lookup(is_refused, place))
        table = sparse.vstack(
            [
                sparse.csr_array((len(part), width))
                if each is None
                else each[:, start : start + width]
                for part, each in zip(parts, answers, strict=True)
            ],
            format="csr",
        )
        start += width
        if not width:
            continue
        if isinstance(step, sk.OneHotEncoder):
            hot = GRAPH.lookup(table @ np.arange(1.0, width + 1), place)
            block = ndx.astype(
                hot == GRAPH.constant(np.arange(1.0, width + 1)), ndx.float64
            )
        else:
            block = ndx.reshape(GRAPH.lookup(table.toarray(), place), (-1, width))
        columns += [Column(block, n) for n in range(width)]
    return columns


def _widths(step: Any) -> list[int]:
    """Return the number of output columns for each input column."""
    if not isinstance(step, sk.OneHotEncoder):
        n_columns = len(step.categories_)
        return [len(step.get_feature_names_out()) // n_columns] * n_columns
    absent = [None] * len(step.categories_)
    rare = getattr(step, "infrequent_categories_", absent)
    dropped = absent if step.drop_idx_ is None else step.drop_idx_
    return [
        len(every) - (0 if few is None else len(few) - 1) - (drop is not None)
        for every, few, drop in zip(step.categories_, rare, dropped, strict=True)
    ]


def _encoded(step: Any, frame: Frame, at: int, values: list[Any]) -> Any:
    """Return an encoder's output for values of one column, or None if it refuses."""
    table = pd.DataFrame(
        {
            n: pd.Series(
                values if n == at else [known[0]] * len(values),
                dtype=float if known.dtype.kind in "biuf" else object,
            )
            for n, known in enumerate(step.categories_)
        }
    )
    names = getattr(step, "feature_names_in_", None)
    try:
        output = step.transform(
            table if names is None else table.set_axis(names, axis=1)
        )
    except (TypeError, ValueError):
        return None
    return sparse.csr_array(
        output if sparse.issparse(output) else np.asarray(output, float), dtype=float
    )


# A step may return None for a setting that only a converter knows.
STEPS: dict[type, Callable[[Any, Frame, Record], list[Column] | None]] = {
    Pipeline: _pipeline,
    ColumnTransformer: _by_column,
    sk.FunctionTransformer: _function,
    SimpleImputer: _imputer,
    **dict.fromkeys(
        [sk.StandardScaler, sk.MinMaxScaler, sk.MaxAbsScaler, sk.RobustScaler], _scaler
    ),
    **dict.fromkeys([sk.OneHotEncoder, sk.OrdinalEncoder, sk.TargetEncoder], _encoder),
}
