"""Columns of scores that are in another order than their classes."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._arrays import Array
from .._inputs import Sample, listed, warn

# The check looks at this many rows, so that its cost does not grow with the sample.
PROBED_ROWS = 1000
MOST_PROBED_CLASSES = 30
# Not 0: data simulated from that seed would decide which of its rows are drawn.
SEED = 482_613_907
# Unrelated scores pass this many standard errors a few times in a million.
SURE = 4.5


def warn_of_swapped_columns(sample: Sample, argument: str) -> None:
    """Warn where the labels clearly follow the columns in another order."""
    if sample.n_classes > MOST_PROBED_CLASSES:
        return
    probe = sample.take(_some_of_each_class(sample))
    means, variances = _class_means(probe)
    measured = np.flatnonzero(np.isfinite(variances[:, 0]))
    among = np.ix_(measured, measured)
    owner = measured[linear_sum_assignment(means[among].T, maximize=True)[1]]
    column, owner = measured[owner != measured], owner[owner != measured]
    if not len(column):
        return
    gain = means[owner, column] - means[column, column]
    noise = np.sqrt(variances[owner, column] + variances[column, column])
    sure = gain > np.maximum(SURE * noise, 1e-6 * means[owner, column])
    # The owner must stand out from all other classes too, or no order would be right.
    runner_up = np.sort(means[measured][:, column], axis=0)[-2]
    sure &= means[owner, column] - runner_up > gain / 2
    if sure.sum() < 2:
        return
    names, column, owner = sample.classes, column[sure], owner[sure]
    if sample.n_classes == 2:
        problem = (
            f"those read as {listed(names[1:])} are higher where the label is "
            f"{listed(names[:1])}. A single column is the second class"
        )
    else:
        problem = (
            f"the columns read as {listed(names[column])} are higher where the labels "
            f"are {listed(names[owner])}. The columns are read in the order"
        )
    warn(
        f"The scores are opposed to the labels: {problem} of {listed(names)}. Pass "
        f"{argument}= with the label of each column, which also ends this warning."
    )


def _some_of_each_class(sample: Sample) -> Array:
    """Return a few rows of each class, no two of them from one group."""
    wanted = PROBED_ROWS / sample.n_classes
    counts = np.bincount(sample.y)
    generator, rarest = (
        np.random.default_rng(SEED),
        max(counts[counts > 0].min(), wanted),
    )
    # Thin all rows as far as the rarest class allows, and then the common classes.
    n_drawn = round(len(sample) * wanted / rarest)
    rows = np.arange(n_drawn)
    if n_drawn < len(sample):
        rows = np.sort(generator.choice(len(sample), n_drawn, replace=False))
    rows = rows[generator.random(n_drawn) * counts[sample.y[rows]] < rarest]
    if sample.clusters is None:
        return rows
    cells = sample.clusters[rows] * sample.n_classes + sample.y[rows]
    return rows[np.unique(cells, return_index=True)[1]]


def _class_means(sample: Sample) -> tuple[Array, Array]:
    """Return each class's mean probabilities, and the variance of those means.

    It is infinite for a class with too few rows to tell.
    """
    proba = sample.scores.proba()
    shares = (sample.y == np.arange(sample.n_classes)[:, None]) * sample.weight
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    means, inverse_size = shares @ proba, np.square(shares).sum(axis=1, keepdims=True)
    # The variance over all classes is the right one if the scores say nothing.
    own = shares @ np.square(proba - means[sample.y])
    variances = np.maximum(own, proba.var(axis=0)) * inverse_size
    return means, np.where((inverse_size > 0) & (inverse_size < 0.2), variances, np.inf)
