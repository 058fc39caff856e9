"""A binary map as a table of score ranges."""

import datetime as dt
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from .._arrays import FEW_ENTRIES, PROBA_FLOOR, Array, NumPyNamespace, Scores
from .._estimator import Block, is_map
from .._inputs import (
    ENTRY_TOLERANCE,
    NewRows,
    as_objects,
    check_number,
    check_scores,
    plain_value,
)
from .._models import scores_of
from ..calibrators import MultilabelCalibration
from ..calibrators._groupwise import shrunk
from ._examples import first_maps, made_up_features, named_as_in_fit

# About what a spreadsheet holds.
MAX_ROWS = 1_000_000
MAX_SCORES = 10 * MAX_ROWS
# Of all groups together, for a database.
MAX_GROUP_ROWS = 10_000_000
# To stay within that, a table may hold probabilities below this to an absolute error.
HIGHEST_FLOOR = 1e-5
OWN_COLUMNS = "lower", "upper", "probability"
# In units of the tolerance: how far apart the probabilities of neighbouring trial
# scores may be, and those of one row of the table. STEP + BAND / 2 stays below 1.
STEP, BAND = 0.2, 1.5


def to_table(fitted: Any, *, tolerance: float = 1e-3) -> pd.DataFrame:
    """Tabulate a binary map, to look its probabilities up in a database or spreadsheet.

    A score belongs to the one row with ``lower <= score < upper``. It is the second
    class's probability, or its margin if the map takes logits.

    Parameters
    ----------
    fitted : calibration map
        A map for two classes that needs no ``features``, or a min-max blend of maps.
    tolerance : float, default=1e-3
        The largest error, as a share of the map's own probability. It holds for every
        score, so small probabilities are as exact, relatively, as large ones. Only
        for very many groups is it a share of ``attrs["floor"]``, at most 1e-5, for the
        probabilities below that.

    Returns
    -------
    DataFrame
        Sorted ranges ``lower`` and ``upper`` that cover all scores, and the
        ``probability`` of the second class. A per-group map has such ranges for each
        group, which is in a further column, ``sensitive_features``. Intersections have
        a column for each part, named as in ``fit`` or else numbered.

    See Also
    --------
    to_onnx : Any map or wrapper, as a graph.

    Examples
    --------
    >>> from skcal import HistogramBinning
    >>> from skcal.export import to_table
    >>> scores = [0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9]
    >>> to_table(HistogramBinning(n_bins=2).fit(scores, [0, 1, 0, 0, 1, 0, 1, 1]))
       lower  upper  probability
    0    0.0  0.500         0.25
    1    0.5  1.001         0.75
    """
    check_number("tolerance", tolerance, above=0, at_most=1)
    check_is_fitted(fitted)
    name = type(fitted).__name__
    if not (maps := first_maps(fitted)):
        raise TypeError(
            f"to_table takes a map from scores to probabilities; got {name}. For a "
            "wrapper, pass its calibrator_, or use to_onnx."
        )
    if isinstance(maps[0], MultilabelCalibration):
        raise ValueError(
            "to_table takes a map of one score, and MultilabelCalibration has one for "
            "each label. Use to_onnx."
        )
    if len(fitted.classes_) != 2:
        raise ValueError(
            f"to_table takes a map for two classes; this {name} has "
            f"{len(fitted.classes_)}. Use to_onnx."
        )
    if any(made_up_features(each) is not None for each in maps):
        raise ValueError(
            f"This {name} depends on features, and not on the score alone. Use to_onnx."
        )
    if not (is_map(fitted) and len(getattr(fitted, "groups_", ()))):
        maps = [getattr(each, "pooled_calibrator_", each) for each in maps]
        return _ranges(fitted, maps, tolerance)
    groups = as_objects(fitted.groups_).tolist()
    # Each group's share of the rows reaches this far down, at this tolerance.
    floor = np.exp(1.5 - BAND * np.log1p(tolerance) * MAX_GROUP_ROWS / len(groups))
    floor = min(floor, HIGHEST_FLOOR) * (floor > PROBA_FLOOR)
    tables, size = [], 0
    for own, share in zip(fitted.calibrators_, fitted.own_weights_, strict=True):
        pair = [fitted.pooled_calibrator_, own]
        tables.append(_ranges(fitted, pair, tolerance, share, floor))
        size += len(tables[-1])
        _check_size(
            size * len(groups) / max(len(tables), 10),
            MAX_GROUP_ROWS,
            tolerance,
            MAX_GROUP_ROWS,
        )
    table = pd.concat(tables, ignore_index=True)
    for name, values in _group_columns(fitted, groups).items():
        table[name] = values.repeat(list(map(len, tables))).array
    table.attrs["floor"] = float(floor)
    return table


def _group_columns(fitted: Any, groups: list[Any]) -> pd.DataFrame:
    """Return a column for each part of the groups' names, of a type that SQL has."""
    parts = pd.DataFrame(
        [each if isinstance(each, tuple) else [each] for each in groups]
    )
    parts = parts.map(lambda v: v if isinstance(v, dt.date) else plain_value(v))
    for at, column in parts.items():
        if any(isinstance(each, int) and abs(each) >= 2**63 for each in column):
            parts[at] = column.astype(str)
    names = [str(each) for each in getattr(fitted, "_group_columns", None) or ()]
    if len({*map(str.casefold, names)} - {*OWN_COLUMNS}) != parts.shape[1]:
        names = [f"sensitive_features_{at}" for at in parts]
    return parts.set_axis(names if len(names) > 1 else ["sensitive_features"], axis=1)


def _ranges(
    fitted: Any,
    maps: list[Any],
    tolerance: float,
    own_share: float | None = None,
    floor: float = 0.0,
) -> pd.DataFrame:
    """Tabulate a map, or a group's blend of the pooled map and its own."""
    reader = first_maps(fitted)[0]
    is_logits = reader.input_type_ == "logits"

    def trial(scores: Array) -> tuple[Array, Array]:
        # A few rows would round in another way than a batch, and shift the jumps.
        n_scores, scores = len(scores), np.resize(scores, max(len(scores), FEW_ENTRIES))
        checked = replace(
            check_scores(scores, reader.input_type_), impossible=reader._impossible
        )
        pieces, outputs = _pieces(maps, checked)
        if own_share is None:
            both = checked.values
            X = named_as_in_fit(
                reader, both if reader.n_features_in_ == 2 else both[:, 1:]
            )
            proba = scores_of(fitted, NewRows(X))
        else:
            pooled, own = np.maximum(outputs, PROBA_FLOOR)
            proba = shrunk(own, pooled, own_share)
        return proba[:n_scores, 1], pieces[:n_scores]

    scores, proba = _resolve(trial, _first_scores(is_logits), tolerance, floor)
    band = np.floor(_level(proba, floor) / (BAND * np.log1p(tolerance)))
    starts = np.flatnonzero(np.diff(band, prepend=np.inf))
    _check_size(len(starts), MAX_ROWS, tolerance)
    low, high = np.minimum.reduceat(proba, starts), np.maximum.reduceat(proba, starts)
    edges = np.append(scores[starts], np.inf if is_logits else 1 + ENTRY_TOLERANCE)
    middle = np.where(high < floor, (low + high) / 2, low * np.sqrt(high / low))
    return pd.DataFrame(
        {"lower": edges[:-1], "upper": edges[1:], "probability": middle}
    )


def _level(proba: Array, floor: float) -> Array:
    """Return the logarithm, which goes on in a straight line below the floor."""
    below = np.minimum(proba / floor - 1, 0) if floor else 0
    return np.log(np.maximum(proba, floor)) + below


def _first_scores(is_logits: bool) -> Array:
    """Return a grid that is fine in the middle and in both tails."""
    if not is_logits:
        grid = [np.linspace(0, 1, 2**13 + 1), expit(np.linspace(-750, 40, 2**14))]
        return np.unique(np.concatenate(grid))
    sizes = np.append(np.geomspace(1e-9, 1e9, 2**14), np.finfo(float).max)
    return np.concatenate([[-np.inf], -sizes[::-1], [0], sizes])


def _resolve(
    trial: Callable[[Array], tuple[Array, Array]],
    scores: Array,
    tolerance: float,
    floor: float,
) -> tuple[Array, Array]:
    """Halve each gap between scores until the map hardly moves or jumps within it."""
    tried = np.array([scores, *trial(scores)])
    # Neighbours that move a little lie on a slope, which the table has to follow.
    rise = abs(np.diff(_level(tried[1], floor)))
    _check_size(rise[rise < 0.1].sum() / (BAND * tolerance), MAX_ROWS, tolerance)
    found, left, right = [tried], tried[:, :-1], tried[:, 1:]
    while True:
        middle = left[0] / 2 + right[0] / 2
        moves = abs(_level(right[1], floor) - _level(left[1], floor)) > STEP * np.log1p(
            tolerance
        )
        split = (
            (moves | (left[2] != right[2])) & (left[0] < middle) & (middle < right[0])
        )
        if not split.any():
            break
        _check_size(
            sum(each.shape[1] for each in found) + split.sum(), MAX_SCORES, tolerance
        )
        tried = np.array([middle[split], *trial(middle[split])])
        found.append(tried)
        left = np.hstack([left[:, split], tried])
        right = np.hstack([tried, right[:, split]])
    scores, proba, _ = np.hstack(found)
    order = scores.argsort()
    return scores[order], proba[order]


def _check_size(
    size: float, limit: int, tolerance: float, rows: int = MAX_ROWS
) -> None:
    if size > limit:
        raise ValueError(
            f"At a tolerance of {tolerance:g} the table would outgrow the limit of "
            f"about {rows:,} rows. Raise tolerance, or use to_onnx."
        )


def _pieces(maps: list[Any], scores: Scores) -> tuple[Array, list[Array]]:
    """Label each score by the bins and patches that it falls in, beside the outputs.

    Probabilities alone would not show a narrow piece between two equal ones.
    """
    xp = _Watcher(len(scores))
    block = Block(xp, scores)
    with np.errstate(divide="ignore", over="ignore"):
        outputs = [block.output(each) for each in maps]
    return xp.pieces, outputs


class _Watcher(NumPyNamespace):
    """NumPy's operations, which keep a checksum of the choices made for each row."""

    def __init__(self, n_rows: int) -> None:
        super().__init__(np, "cpu")
        self.pieces, self.generator = np.zeros(n_rows), np.random.default_rng(0)

    def between(self, x: Array, low: float, high: float) -> Array:
        self._note(x > low, x < high)
        return super().between(x, low, high)

    def row_dots(self, x: Array, factors: Array) -> Array:
        # A predicted utility turns where the class that pays more changes.
        self._note(factors[:, 1] > factors[:, 0])
        return super().row_dots(x, factors)

    def find_rows(self, table: Array, codes: Array) -> Array:
        for known, code in zip(table.reshape(len(table), -1).T, codes.T, strict=True):
            known = np.sort(known)
            self._note(known.searchsorted(code), known.searchsorted(code, "right"))
        return super().find_rows(table, codes)

    def _note(self, *choices: Array) -> None:
        for choice in choices:
            self.pieces += self.generator.integers(1, 2**20) * choice.ravel()
