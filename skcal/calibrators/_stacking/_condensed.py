"""A large binary sample as a few thousand weighted rows."""

from dataclasses import replace

import numpy as np

from ..._inputs import Sample

CELLS_PER_LABEL = 500
# Smaller samples are fitted about as fast as they are condensed.
FEWEST_ROWS = 10_000


def condensed(sample: Sample) -> Sample:
    """Pool the rows of two classes by label, in cells of neighbouring scores.

    Cells narrow toward both ends of each label's scores: there lie the rare events, and
    any sharp boundary between the labels. Each takes the scores of its middle row, so
    exact zeros and ties stay what they are.
    """
    if sample.n_classes > 2 or sample.size <= FEWEST_ROWS:
        return sample
    scores = sample.scores
    margin = np.concatenate(
        [np.subtract(*scores.log_scores(rows).T) for rows in scores.blocks()]
    )
    order = margin.argsort()
    margin, weight, y = margin[order], sample.weight[order], sample.y[order]
    below = np.cumsum(weight)
    by_label = np.array([weight * (1 - y), weight * y])
    # The first share finds a label's lowest score, and the last its highest.
    shares = np.sin(np.linspace(1e-9, np.pi / 2, CELLS_PER_LABEL + 1)) ** 2
    at = [np.searchsorted(each, shares * each[-1]) for each in by_label.cumsum(axis=1)]
    cuts = margin[np.concatenate(at)]
    # A score on a cut has a cell to itself, which sets apart every large tie.
    cuts = np.append(cuts, [-np.inf, np.inf])
    edges = np.union1d(*(np.searchsorted(margin, cuts, s) for s in ("left", "right")))
    starts, ends = edges[:-1], edges[1:]
    counts = np.add.reduceat(by_label, starts, axis=1)
    squares = np.add.reduceat(by_label * sample.unit_weight[order], starts, axis=1)
    middle = np.searchsorted(below, below[ends - 1] - counts.sum(axis=0) / 2)
    label, cell = np.nonzero(counts)
    rows = sample.take(order[middle.clip(starts, ends - 1)[cell]])
    return replace(
        rows,
        y=label,
        weight=counts[label, cell],
        unit_weight=squares[label, cell] / counts[label, cell],
        weighted=True,
        groups=None,
    )
