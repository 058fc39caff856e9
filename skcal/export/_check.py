"""The check of a graph, on probe rows built from what the fitted model knows."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import ndonnx as ndx
import numpy as np
import onnx
import pandas as pd

from .._arrays import Array, to_numpy
from .._inputs import NewRows
from .._models import scores_of, unwrap
from ..classifier import RecalibratedClassifier, is_multilabel_map
from ._examples import MAX_ENTRIES
from ._frame import UNKNOWN, Frame
from ._graph import Record, open_session
from ._inputs import MISSING, Input

# Of a wider table, this many columns are probed one by one.
MAX_PROBED_COLUMNS = 300
N_MIXED_ROWS = 300
MAX_NUMBERS = 40
Tables = dict[str, pd.DataFrame]


class Probe(NamedTuple):
    """One value in one column, in a row that is otherwise an example's."""

    table: Input
    position: int
    value: Any

    def __str__(self) -> str:
        where = f"in column {self.table.label(self.position)!r} of {self.table.name}"
        value = self.value.item() if isinstance(self.value, np.generic) else self.value
        return f"{'a missing value' if pd.isna(value) else repr(value)} {where}"


class Check:
    """What skcal answers for probe rows, which the graph must then answer too.

    The columns of ``scores`` are a map's scores, and have made-up rows of their own.
    """

    def __init__(self, fitted: Any, inputs: dict[str, Input], scores: bool) -> None:
        self.fitted, self.inputs = fitted, inputs
        last = unwrap(fitted).model
        self.multilabel = is_multilabel_map(
            last.calibrator_ if isinstance(last, RecalibratedClassifier) else last
        )
        self.examples = self._repeated(max(len(each.table) for each in inputs.values()))
        self.expected = self._answer(self.examples)
        probed = [each for name, each in inputs.items() if name != "X" or not scores]
        self.probes = [probe for each in probed for probe in _probes(each)]
        self.rows = self._with(self.probes)
        self.answers = self._answers(self.rows)
        for each in probed:
            self._patch(each)

    def _repeated(self, n_rows: int) -> Tables:
        return {
            name: each.table.iloc[np.arange(n_rows) % len(each.table)].reset_index(
                drop=True
            )
            for name, each in self.inputs.items()
        }

    def _with(self, probes: list[Probe], rows: Array | None = None) -> Tables:
        """Return example rows with these values: in ``rows``, or one in each."""
        rows = np.arange(len(probes)) if rows is None else rows
        tables = self._repeated(rows.max(initial=-1) + 1)
        changes: dict[tuple[str, int], dict[int, Any]] = {}
        for row, (table, position, value) in zip(rows.tolist(), probes, strict=True):
            changes.setdefault((table.name, position), {})[row] = value
        for name, table in tables.items():
            columns = dict(table.items())
            for at in columns:
                if (name, at) in changes:
                    columns[at] = _changed(
                        columns[at], changes[name, at], self.inputs[name].is_text[at]
                    )
            tables[name] = pd.DataFrame(columns)
        return tables

    def _answer(self, tables: Tables) -> Array:
        given = {
            k: self.inputs[k].as_given(_trimmed(v, self.inputs[k]))
            for k, v in tables.items()
        }
        return to_numpy(
            scores_of(self.fitted, NewRows(**given), multilabel=self.multilabel)
        )

    def _answers(self, tables: Tables) -> Array:
        """Return skcal's probabilities, with NaN for each row that it refuses."""
        n_rows = len(tables["X"])
        try:
            if n_rows:
                return self._answer(tables)
        except (ArithmeticError, TypeError, ValueError):
            if n_rows > 1:
                halves = slice(n_rows // 2), slice(n_rows // 2, None)
                parts = ({k: v[half] for k, v in tables.items()} for half in halves)
                return np.vstack(list(map(self._answers, parts)))
        return np.full((n_rows, self.expected.shape[1]), np.nan)

    def _patch(self, table: Input) -> None:
        """Make the graph refuse the missing and infinite values that skcal refuses."""
        is_refused, columns = np.isnan(self.answers[:, 0]), Frame.of(table).columns
        tests: list[tuple[Callable[[Any], Any], Any]] = [
            (pd.isna, ndx.isnan),
            (_is_infinite, ndx.isinf),
        ]
        for is_such, marks in tests:
            tried = {
                probe.position: refused
                for probe, refused in zip(self.probes, is_refused, strict=True)
                if probe.table is table and is_such(probe.value)
            }
            places = [at for at, refused in tried.items() if refused]
            if places and len(places) == len(tried) and not any(table.is_text):
                places = list(range(len(columns)))
            for at in filter(table.is_text.__getitem__, places):
                table.valid.append(columns[at].block != MISSING)
            if numeric := [columns[at] for at in places if not table.is_text[at]]:
                table.refuse(marks(Frame(numeric, None).matrix()))

    def run(self, model: onnx.ModelProto, record: Record, tolerance: float) -> None:
        """Raise an error unless the graph gives skcal's answers."""
        session = open_session(model)

        def compare(
            tables: Tables, expected: Array, what: Callable[[int], str]
        ) -> None:
            gaps = self._gaps(session, tables, expected)
            # A model's float32 may put a stray row on the other side of a map's step.
            strays = len(gaps) // 1000 if record.models and not record.converted else 0
            if (gaps > tolerance).sum() > strays or np.isinf(gaps).any():
                row = int((gaps > tolerance).argmax())
                raise self._refusal(
                    record, what(row), gaps[row], expected[row], tolerance
                )

        compare(self.rows, self.answers, lambda row: str(self.probes[row]))
        compare(self.examples, self.expected, "example row {}".format)
        if mixed := self._mixed():
            compare(
                mixed,
                self._answers(mixed),
                lambda _: "a mix of the values that it knows",
            )
        empty = {name: table[:0] for name, table in self.examples.items()}
        compare(empty, self.expected[:0], str)

    def _mixed(self) -> Tables:
        """Return rows that draw each column from its probes, to reach deep splits."""
        pools: dict[tuple[str, int], list[Probe]] = {}
        for probe, answer in zip(self.probes, self.answers, strict=True):
            if not (np.isnan(answer[0]) or _is_infinite(probe.value)):
                pools.setdefault((probe.table.name, probe.position), []).append(probe)
        generator = np.random.default_rng(0)
        drawn = [
            pool[at]
            for pool in pools.values()
            for at in generator.integers(len(pool), size=N_MIXED_ROWS)
        ]
        return (
            self._with(drawn, np.tile(np.arange(N_MIXED_ROWS), len(pools)))
            if pools
            else {}
        )

    def _gaps(self, session: Any, tables: Tables, expected: Array) -> Array:
        """Return how far each row is off: infinitely, if just one side refuses it."""
        step, served = max(MAX_ENTRIES // expected.shape[1], 1), []
        for start in range(0, max(len(expected), 1), step):
            feed: dict[str, Array] = {}
            for name, table in tables.items():
                feed |= self.inputs[name].feed(table[start : start + step])
            try:
                served.append(session.run(["probabilities"], feed)[0])
            except Exception as error:
                raise ValueError(
                    f"The ONNX graph of {type(self.fitted).__name__} fails on "
                    f"{len(expected)} probe rows: {str(error)[-300:]} {REMEDY}"
                ) from error
        proba = np.concatenate(served)
        agree = np.isnan(proba) & np.isnan(expected)
        return np.nan_to_num(
            np.where(agree, 0, abs(proba - expected)), nan=np.inf, posinf=np.inf
        ).max(axis=1)

    def _refusal(
        self, record: Record, what: str, gap: float, expected: Array, tolerance: float
    ) -> ValueError:
        how = f"by {gap:.3g}, where {tolerance:g} is allowed"
        if np.isinf(gap):
            how = (
                "in answering what skcal refuses"
                if np.isnan(expected[0])
                else "in giving NaN"
            )
        steps = ", ".join(dict.fromkeys(record.converted or record.models))
        cause = f" The graph of {steps} does not do what that step does." * bool(steps)
        return ValueError(
            f"For {what}, the ONNX graph differs from {type(self.fitted).__name__}"
            f".predict_proba {how}.{cause} {REMEDY}"
        )


REMEDY = (
    "Use the supported steps of the serving guide at their usual settings, or export "
    "the fitted map alone and feed it the model's scores."
)


def _is_infinite(value: Any) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isinf(value))


def _probes(table: Input) -> Iterator[Probe]:
    """Yield the values to try in each column: known, unknown and missing ones."""
    width = len(table.is_text)
    some = set(
        np.linspace(0, width - 1, min(width, MAX_PROBED_COLUMNS)).astype(int).tolist()
    )
    for at in range(width):
        known, column = table.known[at], table.table[at]
        if table.is_text[at]:
            values = [*dict.fromkeys(known), table.gaps[at]]
            values += [UNKNOWN] * (column.dtype.kind not in "mM")
        elif table.dtype.kind in "biu":
            values = list(dict.fromkeys(known))
        elif at not in some and not table.by_column:
            continue
        else:
            is_coded = isinstance(column.dtype, pd.CategoricalDtype)
            numbers = np.array([*known, *([] if is_coded else [0, 1, -1])], dtype=float)
            numbers = np.unique(numbers[np.isfinite(numbers)])
            is_whole = numbers == numbers.round()
            others = numbers[~is_whole][:: 1 + (~is_whole).sum() // MAX_NUMBERS]
            values = [
                *numbers[is_whole],
                table.gaps.get(at, np.nan),
                *([] if is_coded else [*others, np.inf]),
            ]
        yield from (Probe(table, at, value) for value in values)


def _changed(column: pd.Series, changes: dict[int, Any], is_text: bool) -> pd.Series:
    """Return a column with new values in some rows, in a type that holds them."""
    rows, values = list(changes), list(changes.values())
    if isinstance(column.dtype, pd.CategoricalDtype):
        known = column.cat.categories
        values = [v if is_text or pd.isna(v) else known.dtype.type(v) for v in values]
        # Beside NaN whole numbers would become floats, which XGBoost refuses.
        present = pd.Index([each for each in values if not pd.isna(each)])
        fresh = present.difference(known, sort=False)
        column = column.cat.add_categories(fresh) if len(fresh) else column.copy()
        column.iloc[rows] = values
        return column
    dtype: Any = np.float32 if column.dtype == np.float32 else float
    if is_text or column.dtype == object:
        dtype = object
    if column.dtype.kind in "biu" and np.array(values).dtype.kind in "biu":
        dtype = np.array(values).dtype
    cells = np.array(column.astype(dtype), dtype)
    cells[rows] = values
    return pd.Series(cells, dtype=dtype)


def _trimmed(table: pd.DataFrame, source: Input) -> pd.DataFrame:
    """Drop the made-up categories that these rows lack, which XGBoost would refuse."""
    for at, dtype in source.table.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            column = table[at].cat
            idle = column.categories.difference(dtype.categories).difference(
                table[at].dropna()
            )
            table = table.copy(deep=False)
            table[at] = column.remove_categories(idle) if len(idle) else table[at]
    return table
