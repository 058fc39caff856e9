"""Multilabel rows reduced to counts on a fine grid of logits that all labels share."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logit

from ..._arrays import Array, row_blocks
from ..._inputs import Rows
from ._label_lines import Counts

# Cells are 1/64 of a unit wide near the centre, and 1/64 of their distance further out.
CELLS_PER_UNIT = 64
# Finite logits lie within this many cells of the centre; infinite ones are beyond.
REACH = 16 * CELLS_PER_UNIT
N_CELLS = 2 * REACH + 3
BLOCK_ENTRIES = 2**19


def count_cells(scores: Array, is_logits: bool, rows: Rows) -> tuple[Counts, Array]:
    """Return the counts, and the mean logit of each cell that has any."""

    def blocks() -> Iterator[tuple[slice, Array]]:
        for labels in row_blocks(
            scores.shape[1], max(len(rows), N_CELLS), BLOCK_ENTRIES
        ):
            block = scores[rows.positions, labels].astype(np.float64)
            yield labels, block if is_logits else logit(block.clip(0, 1))

    centre, unit = _centre_and_unit((z for _, z in blocks()), rows.weight)
    parts, sums = [], np.zeros(N_CELLS)
    for labels, z in blocks():
        cell = np.arcsinh((z - centre) / unit) * CELLS_PER_UNIT
        cell = np.where(np.isinf(z), np.sign(z) * (REACH + 1), cell.clip(-REACH, REACH))
        cell = np.rint(cell).astype(np.intp) + REACH + 1
        weight = np.broadcast_to(rows.weight[:, None], z.shape)
        sums += np.bincount(cell.ravel(), (weight * z).ravel(), N_CELLS)
        key = (cell + N_CELLS * np.arange(z.shape[1])).ravel()
        total = np.bincount(key, weight.ravel())
        positive = np.bincount(key, (weight * rows.y[:, labels]).ravel())
        met = np.flatnonzero(total)
        parts.append((met + N_CELLS * labels.start, total[met], positive[met]))
    key, total, positive = map(np.concatenate, zip(*parts, strict=True))
    used, cell = np.unique(key % N_CELLS, return_inverse=True)
    counts = Counts(key // N_CELLS, cell, total, positive)
    return counts, sums[used] / np.bincount(cell, total)


def _centre_and_unit(blocks: Iterator[Array], weight: Array) -> tuple[float, float]:
    """Return 0 and 1, unless the logits lie far from 0 or close together."""
    moments = np.zeros(3)
    for z in blocks:
        # Anything larger is a mask.
        counted = abs(z) < 1e6
        z = np.where(counted, z, 0)
        moments += [(weight @ power).sum() for power in (counted, z, z * z)]
    _, mean, square = moments / (moments[0] or 1)
    spread = np.sqrt(max(square - mean**2, 0)) or 1.0
    return float(np.clip(0, mean - 2 * spread, mean + 2 * spread)), min(spread, 1.0)
