"""Columns of scores that are in another order than their classes, or negated.

An assignment proposes the column that each class follows. The rows of the classes that
it moves then test that reading against the given one, by ranks within columns, so that
no offset or scale of the scores matters.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import betaln

from .._arrays import Array, Scores
from .._inputs import Sample, listed
from ._probe import (
    MOST_PER_CLASS,
    SEED,
    SURE,
    class_counts,
    evidence_weights,
    joint_design_effect,
    log_likelihood_ratio,
    margins,
    some_of_each_class,
    total_entropy,
)

# The assignment reads about this many scores, but some rows of each class that it has.
PROBED_ENTRIES, FEWEST_PER_CLASS = 2**14, 16
# Of more classes than this, it has only the most suspect, up to so many rows.
MOST_CLASSES, SUSPECT_ROWS = 32, 512
# A class is suspect if this share of other columns beat its own, in a few of its rows.
BEATEN, N_SCREENED_ROWS, N_RIVALS = 0.2, 6, 12
MOST_SCREENED_CLASSES = 2000
# The other reading must explain this share of the labels' entropy: an AUC of 0.57.
LEAST_EXPLAINED = 0.01
# The column of an absent class may well tell two similar classes apart a little.
LEAST_EXPLAINED_BY_ABSENT = 0.3
# The given reading must explain less than this share of what the other does.
MOST_GIVEN = 0.25


class _Reading(NamedTuple):
    """Some classes, the column that each would follow, and in which direction."""

    labels: Array
    columns: Array
    sign: int = 1


def check_column_order(sample: Sample, argument: str, weight_type: str) -> None:
    """Refuse scores whose labels clearly follow the columns in another order."""
    counts = class_counts(sample)
    labels, columns = np.flatnonzero(counts), np.arange(sample.n_classes)
    if sample.n_classes > MOST_CLASSES:
        labels, columns = _suspects(sample, counts)
    if len(labels) < 2:
        return
    wanted = np.zeros(sample.n_classes)
    wanted[labels] = per_class = np.clip(
        PROBED_ENTRIES // (len(labels) * sample.n_classes),
        FEWEST_PER_CLASS,
        MOST_PER_CLASS,
    )
    rows = some_of_each_class(sample, wanted)
    logits, y = _finite_logits(sample.scores.take(rows)), sample.y[rows]
    totals = np.bincount(y, sample.weight[rows], sample.n_classes)
    if len(labels := np.flatnonzero(totals)) < 2:
        return
    shares = (y == labels[:, None]) * sample.weight[rows] / totals[labels, None]
    lift, is_own = _lift(logits[:, columns], shares), labels[:, None] == columns
    assigned = linear_sum_assignment(lift + 1e-6 * is_own, maximize=True)
    followed = columns[assigned[1]]
    n_rows = np.maximum(totals[labels], np.bincount(y)[labels])
    as_given, as_assigned = lift[is_own], lift[assigned]

    def refuse_if_clear(reading: _Reading, promise: float, choices: float) -> None:
        # A promise is over twice the log likelihood ratio, and far cheaper.
        if promise < 1.5 * (SURE + choices):
            return
        wanted = np.zeros(sample.n_classes)
        wanted[reading.labels] = max(per_class, SUSPECT_ROWS / 2 / len(reading.labels))
        rows = some_of_each_class(sample, wanted)
        if _is_clear(reading, sample, rows, SURE + choices, weight_type):
            raise _opposed(reading, sample.classes, argument)

    # Each reading comes with the logarithm of the number that it was chosen from.
    readings = [
        (
            _Reading(labels[moved], followed[moved]),
            n_rows[moved] @ np.square(as_assigned - as_given)[moved],
            moved.sum() * np.log(sample.n_classes),
        )
        for moved in _moves(labels, followed)
    ]
    if len(labels) > 2 and (fall := -n_rows @ as_given) > 0:
        n_left = np.count_nonzero(counts) - len(labels)
        subsets = -betaln(n_left + 1, len(labels) + 1)
        negated = _Reading(labels, labels, -1), 4 * fall**2 / n_rows.sum(), subsets
        # Either fault looks a little like the other, so the likelier comes first.
        readings.insert(0 if fall > n_rows @ as_assigned else len(readings), negated)
    for each in readings:
        refuse_if_clear(*each)


def _is_clear(
    reading: _Reading, sample: Sample, rows: Array, needed: float, weight_type: str
) -> bool:
    """Tell whether these rows follow a reading, and hardly the given one."""
    probe, weight = sample.take(rows), evidence_weights(sample, rows, weight_type)
    drawn = np.isin(reading.labels, probe.y)
    if drawn.sum() < 2:
        return False
    own, other = reading.labels[drawn], reading.columns[drawn]
    logits, y = _finite_logits(probe.scores), np.searchsorted(own, probe.y)
    scores = margins(reading.sign * logits[:, other], weight)
    gain = log_likelihood_ratio(scores, y, weight)
    absent = (class_counts(sample)[other] == 0).mean()
    least = max(LEAST_EXPLAINED, LEAST_EXPLAINED_BY_ABSENT * absent)
    if gain < max(needed, least * total_entropy(np.bincount(y, weight))):
        return False
    given = log_likelihood_ratio(margins(logits[:, own], weight), y, weight)
    effect = joint_design_effect(probe, y, scores, weight)
    return given < MOST_GIVEN * gain and gain - given > needed * effect


def _suspects(sample: Sample, counts: Array) -> tuple[Array, Array]:
    """Return the classes that least follow their own columns, and the columns to try.

    A class that does follow its column keeps it, however like another class it is.
    """
    wanted = np.zeros(len(counts))
    commonest = np.argsort(-counts, kind="stable")[:MOST_SCREENED_CLASSES]
    wanted[commonest] = max(N_SCREENED_ROWS, MOST_SCREENED_CLASSES / len(counts))
    rows = some_of_each_class(sample, wanted)
    generator, scores, y = np.random.default_rng(SEED), sample.scores, sample.y[rows]
    typical = scores.take(generator.choice(rows, 32))
    centre = _finite_logits(typical).mean(axis=0)
    # Single entries are read, since whole rows would cost as much as a fit.
    rivals = generator.choice(len(counts), N_RIVALS, replace=False)
    columns = np.vstack([y, np.broadcast_to(rivals[:, None], (N_RIVALS, len(y)))])
    at = rows if scores.index is None else scores.index[rows]
    values = scores.values[at[:, None], columns.T].T.astype(np.float64)
    if not scores.is_logits:
        with np.errstate(divide="ignore"):
            values = np.log(values.clip(0))
    values -= centre[columns]
    beaten = ((values[1:] > values[0]) + 0.5 * (values[1:] == values[0])).mean(axis=0)
    screened = np.bincount(y, minlength=len(counts))
    beaten = np.bincount(y, beaten, len(counts)) / screened.clip(1)
    suspect, n_rows = beaten > BEATEN, counts.clip(max=FEWEST_PER_CLASS)
    # A class with one row follows some column whatever the order.
    labels = np.flatnonzero(suspect & (counts > 1))
    labels = labels[np.argsort(-(beaten * n_rows)[labels], kind="stable")]
    labels = labels[n_rows[labels].cumsum() <= SUSPECT_ROWS]
    return labels, np.flatnonzero(suspect | (screened == 0))


def _finite_logits(scores: Scores) -> Array:
    """Return logits with a row maximum of 0, and with zeros and far tails drawn in."""
    logits = scores.log_scores()
    some = logits[:: 1 + logits.size // 2048].ravel()
    some = np.sort(some[(some < 0) & (some > -1e8)])
    floor = 2 * some[len(some) // 20] if len(some) else -1
    return np.maximum(logits, floor, out=logits)


def _lift(logits: Array, shares: Array) -> Array:
    """Return by how many standard deviations each class's rows raise each column."""
    # The root keeps long tails from deciding the means.
    values = -np.sqrt(-logits)
    means = shares @ values
    values -= means.mean(axis=0)
    spread = np.sqrt(shares.mean(axis=0) @ np.square(values))
    return (means - means.mean(axis=0)) / (spread + 1e-12 * abs(means).max() + 1e-100)


def _moves(labels: Array, followed: Array) -> Iterator[Array]:
    """Yield a mask of all the moved classes, and then one of each cycle among them."""
    moved = labels != followed
    if moved.sum() < 2:
        return
    yield moved
    column_of = dict(zip(labels[moved], followed[moved], strict=True))
    while column_of:
        cycle = [next(iter(column_of))]
        while cycle[-1] in column_of:
            cycle.append(column_of.pop(cycle[-1]))
        if cycle[0] == cycle[-1] and len(cycle) <= moved.sum():
            yield np.isin(labels, cycle)


def _opposed(reading: _Reading, classes: Array, argument: str) -> ValueError:
    own, other, sign = reading
    if len(classes) == 2:
        problem = (
            f"those read as {listed(classes[1:])} are higher where the label is "
            f"{listed(classes[:1])}. A single column is the second class of "
            f"{listed(classes)}. Reverse the scores, or pass"
        )
    elif sign < 0:
        problem = (
            "each column is lowest where the label is the class as which it is read, "
            f"in the order {listed(classes)}. Negate distances or losses, or pass"
        )
    else:
        problem = (
            f"the columns read as {listed(classes[other])} are highest where the "
            f"labels are {listed(classes[own])}. They are read in sorted order, "
            f"{listed(classes)}. Reorder them, or pass"
        )
    message = (
        f"The scores are opposed to the labels: {problem} {argument}= with the label "
        "of each column, which settles the order."
    )
    if len(classes) > 2 and classes[:2].tolist() == [-1, 0]:
        message += " If -1 marks rows without a label, drop them."
    return ValueError(message)
