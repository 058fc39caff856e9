"""Labels redrawn from the predictions, as the rows were sampled."""

from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array, normalised
from .._inputs import Rows, Sample
from ._bins import centred_in_bins, quantile_bins
from ._observations import Observations


def redrawn_labels(sample: Sample, n_sets: int, seed: Any) -> tuple[Array, Array]:
    """Return sets of labels, and the weights that they get.

    Both broadcast to ``(n_sets, n_rows)``. Where rows hold counts it is ``(n_sets,
    n_slots, n_rows)``, with a slot for each class or, if fewer, for each observation.
    A class of twice the weight is drawn half as often.
    """
    generator, observations = np.random.default_rng(seed), Observations.of(sample)
    if observations.are_counted:
        count, n_slots = observations.count.astype(np.int64), label_slots(sample)
        slots = np.arange(n_slots)[:, None]
        if n_slots < sample.n_classes:
            labels = _draw_labels(sample, n_sets * n_slots, generator)
            return labels.reshape(n_sets, n_slots, -1), (
                slots < count
            ) * sample.unit_weight
        proba = normalised(sample.scores.proba())
        drawn = generator.multinomial(count, proba, (n_sets, len(sample)))
        labels = np.broadcast_to(slots, (1, n_slots, len(sample)))
        return labels, drawn.mT * sample.unit_weight
    by_class = class_weights(sample)
    labels = _draw_labels(sample, n_sets, generator, by_class)
    if by_class is None:
        return labels, sample.weight
    weight = by_class[labels]
    return labels, weight * (sample.size / weight.sum(axis=1))[:, None]


def label_slots(sample: Sample) -> int:
    """Return how many labels one set of ``redrawn_labels`` holds for each row."""
    return int(min(Observations.of(sample).count.max(), sample.n_classes))


def _draw_labels(
    sample: Sample,
    n_sets: int,
    generator: np.random.Generator,
    by_class: Array | None = None,
) -> Array:
    """Draw ``(n_sets, n_rows)`` labels from the predictions over ``by_class``."""
    labels = np.empty((n_sets, len(sample)), dtype=np.int32)
    for rows in sample.scores.blocks():
        proba = sample.scores.proba(rows)
        cumulative = (proba if by_class is None else proba / by_class).cumsum(axis=1)
        # Laying the rows end to end lets one search serve them all.
        offset = np.arange(len(cumulative))[:, None]
        edges = cumulative / cumulative[:, -1:] + offset
        draws = generator.random((len(cumulative), n_sets)) + offset
        if sample.n_classes == 2:
            labels[:, rows] = (draws >= edges[:, :1]).T
            continue
        drawn = np.searchsorted(edges.ravel(), draws, side="right")
        drawn -= offset * sample.n_classes
        labels[:, rows] = drawn.clip(max=sample.n_classes - 1).T
    return labels


def weights_follow_labels(rows: Rows) -> bool:
    """Tell whether an observation's weight depends on its label, wholly or in part."""
    if "follow_labels" not in rows.shared:
        rows.shared["follow_labels"] = class_weights(rows) is not None or (
            isinstance(rows, Sample) and _correlate_with_labels(rows)
        )
    return rows.shared["follow_labels"]


def class_weights(rows: Rows) -> Array | None:
    """Return each class's weight, if the weights vary and with the label alone."""
    weight = rows.unit_weight
    if np.ptp(weight) <= 1e-6 * weight.max():
        return None
    y = rows.y if isinstance(rows, Sample) else pd.factorize(rows.y)[0]
    # A class with no row was not thinned out, for all that is known.
    by_class = np.full(
        rows.n_classes if isinstance(rows, Sample) else y.max() + 1, weight.min()
    )
    by_class[y] = weight
    return by_class if np.allclose(by_class[y], weight, 1e-6, 0) else None


def _correlate_with_labels(sample: Sample) -> bool:
    """Tell whether weights tell of the labels what the predictions do not."""
    size = np.log(sample.unit_weight)
    if np.ptp(size) <= 1e-6:
        return False
    counts = np.bincount(sample.y, minlength=sample.n_classes)
    excess = np.bincount(sample.y, size - size.mean(), sample.n_classes)
    suspect = int(np.argmax(excess**2 / counts.clip(1)))
    blocks = sample.scores.blocks()
    chance = np.concatenate([sample.scores.proba(rows)[:, suspect] for rows in blocks])
    alike = np.ones(len(sample))
    level = quantile_bins(chance, alike, min(len(sample) // 20, 50))
    hit, size = (
        centred_in_bins(each, alike, level) for each in (sample.y == suspect, size)
    )
    # A correlation within levels of the prediction, beyond four standard errors.
    return bool(len(sample) * (hit @ size) ** 2 > 16 * (hit @ hit) * (size @ size))
