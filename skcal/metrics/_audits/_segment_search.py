"""The segments of a table: conditions on its columns, and their conjunctions."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._arrays import Array, row_blocks
from ..._inputs import Sample, encode_features, read_layout
from ..._noise import quantiles

FEWEST_ROWS = 20
MAX_SEGMENTS = 100_000
# Segments times rows times utilities, which sets the time.
MAX_WORK = 10**10
# Conditions times rows, which sets the memory.
MAX_CONDITION_ENTRIES = 10**9
# A cut may move by this share of the weight, to become a round number.
CUT_SLACK = 0.005
MEMBERSHIP_ENTRIES = 2**20
# A search that may screen its columns stays within this work, and these segments.
SCREENED_WORK, SCREENED_SEGMENTS = 2 * 10**8, 20_000


class Condition(NamedTuple):
    """A condition on one column, and the mask of the rows that meet it."""

    column: int
    text: str
    rows: Array


@dataclass(frozen=True)
class Segments:
    """Each row of ``terms`` lists the conditions that make one segment.

    ``holds`` is ``(n_conditions, n_rows)``. Condition 0 holds everywhere: it pads
    ``terms``, and makes the first segment, that of all rows. ``note`` says what was
    left out.
    """

    conditions: list[str]
    holds: Array
    terms: Array
    note: str = ""

    def __len__(self) -> int:
        return len(self.terms)

    def names(self) -> list[str]:
        """Write each segment as text."""
        return [
            " and ".join(self.conditions[term] for term in terms if term) or "all rows"
            for terms in self.terms.tolist()
        ]

    def take(self, chosen: Array) -> "Segments":
        """Select some segments."""
        return Segments(self.conditions, self.holds, self.terms[chosen])

    def rows_of(self, position: int) -> Array:
        """Mark the rows of one segment."""
        return self.holds[self.terms[position]].all(axis=0)

    def sums(self, values: Array, rows: Array | None = None) -> Array:
        """Add up ``(n_rows, k)`` values, or those of some rows, in each segment."""
        rows = np.arange(len(values)) if rows is None else rows
        total = np.zeros((len(self), values.shape[1]), values.dtype)
        entries = max(MEMBERSHIP_ENTRIES, 128 * len(self))
        for block in row_blocks(len(rows), len(self), entries):
            inside = _all_hold(self.holds.take(rows[block], axis=1), self.terms)
            total += inside.astype(values.dtype) @ values[rows[block]]
        return total

    def squared_sums(self, values: Array, units: Array) -> Array:
        """Add up the values of each unit in each segment, and then their squares."""
        by_unit = sparse.csc_array((values, units, np.arange(len(units) + 1)))
        parts = (
            by_unit @ _all_hold(self.holds, self.terms[block]).T
            for block in row_blocks(len(self), len(units), MEMBERSHIP_ENTRIES)
        )
        return np.concatenate([np.square(part).sum(axis=0) for part in parts])


def _all_hold(holds: Array, terms: Array) -> Array:
    inside = holds[terms[:, 0]]
    for conditions in terms.T[1:]:
        inside &= holds[conditions]
    return inside


def segment_layout(features: Any, columns: Any) -> Any:
    """Return how the columns that make segments are read."""
    if features is None:
        raise ValueError(
            "features is missing. Pass the columns that segments are made of. In a "
            "search over maps, enable metadata routing to pass them."
        )
    return read_layout(features, columns)


def find_segments(
    sample: Sample, counts: Array, columns: Any, max_depth: int, n_utilities: int
) -> Segments:
    """List the segments whose ``counts`` add up to ``FEWEST_ROWS`` or more.

    The search never sees the labels, so one null distribution serves all of it.
    """
    found: list[Condition] = []
    by_column: Counter[int] = Counter()
    n_pairs = 0
    for condition in _conditions(sample, counts, columns):
        n_pairs += (len(found) - by_column[condition.column]) * (max_depth > 1)
        by_column[condition.column] += 1
        found.append(condition)
        _check_size(1 + len(found) + n_pairs, 1 + len(found), len(sample), n_utilities)
    return _joined(found, len(found), counts, max_depth, n_utilities)


def screen_segments(
    sample: Sample, counts: Array, columns: Any, n_utilities: int, risk: Array
) -> Segments:
    """List as many segments of up to two conditions as a report can afford.

    Columns count as far as they bear on the predicted ``risk``, which keeps the labels
    out of the choice. Single conditions come before any pairs.
    """
    most = int(
        np.clip(SCREENED_WORK / (len(sample) * n_utilities), 100, SCREENED_SEGMENTS)
    )
    share = sample.weight / sample.size
    centred, n_columns = share * (risk - share @ risk), 0
    ranked: list[tuple[float, int, list[Condition]]] = []
    for column, group in groupby(
        _conditions(sample, counts, columns), lambda c: c.column
    ):
        own, n_columns = list(group), n_columns + 1
        bearing = sum((centred @ each.rows) ** 2 / (share @ each.rows) for each in own)
        # Only what may be searched is held, however wide the table.
        heapq.heappush(ranked, (float(bearing), -column, own))
        if len(ranked) > most // 2:
            heapq.heappop(ranked)
    kept = [own for _, _, own in sorted(ranked, reverse=True)]
    sizes = np.array([len(own) for own in kept], dtype=int)
    n_alone = max(int((sizes.cumsum() < most).sum()), min(len(kept), 1))
    pairs = (sizes * (sizes.cumsum() - sizes)).cumsum()[:n_alone]
    n_paired = int((sizes[:n_alone].sum() + pairs < most).sum())
    paired, alone = (
        sorted((c for own in part for c in own), key=lambda c: c.column)
        for part in (kept[:n_paired], kept[n_paired:n_alone])
    )
    segments = _joined(paired + alone, len(paired), counts, 2, n_utilities)
    if n_paired == n_columns or n_columns == 1:
        return segments
    note = (
        f"The table is too wide for a full search, so its {n_columns:,} columns were "
        f"screened by their bearing on the predictions: {n_alone:,} were searched "
        f"alone, and {n_paired:,} in pairs. Pass columns= to choose them."
    )
    return replace(segments, note=note)


def _joined(
    found: list[Condition],
    n_joined: int,
    counts: Array,
    max_depth: int,
    n_utilities: int,
) -> Segments:
    """Return each condition as a segment, and the conjunctions of the first ones."""
    texts = ["", *(each.text for each in found)]
    table = np.array([np.ones(len(counts), dtype=bool), *(each.rows for each in found)])
    column_of = [-1, *(each.column for each in found[:n_joined])]
    counts = counts[:, None]
    levels = [np.arange(len(texts))[:, None]]
    alone = Segments(texts, table, levels[0]).sums(counts)[:, 0]
    parents, sizes = levels[0][1 : len(column_of)], alone[1 : len(column_of)]
    # Conditions are in order of column, and a segment takes each column once.
    next_column = np.searchsorted(column_of, column_of, side="right")
    while len(levels) < max_depth:
        first = next_column[parents[:, -1]]
        if not (n_children := len(column_of) - first).any():
            break
        n_segments = sum(map(len, levels)) + int(n_children.sum())
        _check_size(n_segments, len(texts), len(counts), n_utilities)
        parent, added = np.nonzero(np.arange(len(column_of)) >= first[:, None])
        children = np.column_stack([parents[parent], added])
        size = Segments(texts, table, children).sums(counts)[:, 0]
        narrower = size < np.minimum(sizes[parent], alone[added]) * (1 - 1e-12)
        kept = narrower & (size >= FEWEST_ROWS)
        parents, sizes = children[kept], size[kept]
        levels.append(parents)
    padded = [
        np.pad(each, [(0, 0), (0, len(levels) - each.shape[1])]) for each in levels
    ]
    return Segments(texts, table, np.concatenate(padded))


def _check_size(
    n_segments: int, n_conditions: int, n_rows: int, n_utilities: int
) -> None:
    if n_segments > MAX_SEGMENTS:
        cause = f"the limit of {MAX_SEGMENTS:,} segments"
    elif n_segments * n_rows * n_utilities > MAX_WORK:
        cause = f"the limit of {MAX_WORK:,} for segments x rows x utilities"
    elif n_conditions * n_rows > MAX_CONDITION_ENTRIES:
        cause = f"the limit of {MAX_CONDITION_ENTRIES:,} for conditions x rows"
    else:
        return
    raise ValueError(
        f"The search has {n_segments:,} segments or more, {n_rows:,} rows and "
        f"{n_utilities:,} utilities, which is above {cause}. Choose fewer columns=, "
        "lower max_depth, name one utility such as 'top_class', or pass fewer rows."
    )


def _conditions(sample: Sample, counts: Array, columns: Any) -> Iterator[Condition]:
    """Yield each distinct condition that enough rows meet."""
    seen = {hash(np.packbits(np.ones(len(sample), dtype=bool)).tobytes())}
    layout = segment_layout(sample.features, columns)
    table = encode_features(sample.features, layout)
    table = table.tocsc() if sparse.issparse(table) else table
    for at, name in enumerate(layout["names"]):
        name = name if layout["named"] and isinstance(name, str) else f"x{name}"
        values = table[:, [at]]
        values = (values.toarray() if sparse.issparse(values) else values).ravel()
        known = ~np.isnan(values)
        codes = np.empty(len(values), dtype=np.intp)
        if (categories := layout["categories"][at]) is None:
            texts, codes[known] = _thirds(name, values[known], sample.weight[known])
        else:
            texts = [f"{name} == {each!r}" for each in categories]
            codes[known] = values[known]
        codes[~known] = len(texts)
        texts.append(f"{name} is missing")
        for code in np.flatnonzero(np.bincount(codes, counts) >= FEWEST_ROWS):
            # One-hot columns of two categories say everything twice.
            if (
                key := hash(np.packbits(inside := codes == code).tobytes())
            ) not in seen:
                seen.add(key)
                yield Condition(at, texts[code], inside)


def _thirds(name: str, values: Array, weight: Array) -> tuple[list[str], Array]:
    """Cut numbers near their tertiles, exactly where the texts say."""
    levels, codes = np.unique(values, return_inverse=True)
    if len(levels) <= 3:
        return [f"{name} == {_written(level)}" for level in levels], codes
    below = np.bincount(codes, weight).cumsum() / weight.sum()
    tertiles = np.searchsorted(levels, quantiles(values, weight, [1 / 3, 2 / 3]))
    # A cut at the largest value would part nothing.
    cuts = np.unique(
        [_round(levels, below, at) for at in tertiles.clip(max=len(levels) - 2)]
    )
    edges = [_written(cut) for cut in cuts]
    between = [f"{low} < {name} <= {high}" for low, high in pairwise(edges)]
    texts = [f"{name} <= {edges[0]}", *between, f"{name} > {edges[-1]}"]
    return texts, np.searchsorted(cuts, values)


def _round(levels: Array, below: Array, at: int) -> float:
    """Return the shortest number that parts the rows almost as ``levels[at]`` does."""
    for digits in range(2, 17):
        cut = float(f"{levels[at]:.{digits}g}")
        last = np.searchsorted(levels, cut, side="right") - 1
        if 0 <= last < len(levels) - 1 and abs(below[last] - below[at]) <= CUT_SLACK:
            return cut
    return float(levels[at])


def _written(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")
