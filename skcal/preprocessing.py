"""A network's outputs and votes, as the rows that maps and metrics take."""

from collections.abc import Set
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ._arrays import Array
from ._inputs import (
    as_floats,
    check_integer,
    check_length,
    check_same_order,
    listed,
)
from ._misreads import check_vote_names

__all__ = ["expand_votes", "flatten_outputs"]

# Soft labels repeat each row of scores once per class: 8 GB of float32 at most.
MAX_EXPANDED_ENTRIES = 2_000_000_000


def flatten_outputs(
    scores: Any, y: Any, *, class_axis: int = -1, ignore_index: Any = None
) -> tuple[Array, Array, Array]:
    """Turn a tagger's or segmenter's outputs into a row per token or pixel.

    Parameters
    ----------
    scores : array-like of shape (n_items, ..., n_classes), or a list of arrays
        Logits or probabilities, such as ``(sentences, tokens, classes)``. A list holds
        an array per item, and their sizes may differ. Scores in the shape of ``y`` are
        those of the second class of a binary problem.
    y : array-like of shape (n_items, ...), or a list of arrays
        Labels, in the shape of ``scores`` without its class axis.
    class_axis : int, default=-1
        The axis of the classes, counting the items as axis 0: 1 for torch's
        ``(images, classes, height, width)``.
    ignore_index : label or collection of labels, default=None
        The label of positions to drop, such as -100 on padding or 255 on void pixels.
        NaN drops the missing labels. Their scores are never looked at.

    Returns
    -------
    X : ndarray of shape (n_rows, n_classes)
        A copy of the kept scores, in their own precision.
    y : ndarray of shape (n_rows,)
        Their labels.
    groups : ndarray of shape (n_rows,)
        The number of each row's item. Pass it as ``groups`` to maps, metrics and
        splitters, so that an item stays in one fold and counts as one source of noise.

    See Also
    --------
    skcal.preprocessing.expand_votes : For several labels per item.

    Examples
    --------
    >>> import numpy as np
    >>> from skcal.preprocessing import flatten_outputs
    >>> logits, tags = np.zeros((2, 3, 5)), [[4, 0, -100], [1, -100, -100]]
    >>> X, y, groups = flatten_outputs(logits, tags, ignore_index=-100)
    >>> X.shape, y, groups
    ((3, 5), array([4, 0, 1]), array([0, 0, 1]))
    """
    class_axis = check_integer("class_axis", class_axis, at_least=-64)
    if _is_listed(scores) or _is_listed(y):
        check_length("y", len(y), len(scores))
        batches = [
            (as_floats(item, "scores")[None], _as_labels(labels)[None])
            for item, labels in zip(scores, y, strict=True)
        ]
    else:
        batches = [(as_floats(scores, "scores"), _as_labels(y))]
    if all(each.shape == labels.shape for each, labels in batches):
        _refuse_one_hot([labels for _, labels in batches], class_axis)
        batches = [(each[..., None], labels) for each, labels in batches]
        class_axis = -1

    parts, n_items = [], 0
    for each, labels in batches:
        each, labels = _classes_last(each, labels, class_axis)
        kept = np.nonzero(~_is_ignored(labels, ignore_index))
        if len(kept[0]):
            parts.append((each[kept], labels[kept], n_items + kept[0]))
        n_items += len(labels)
    if not parts:
        raise ValueError(
            f"No position is left with ignore_index={ignore_index!r}. Pass at least "
            "one labelled position."
        )
    if len(widths := {X.shape[1] for X, _, _ in parts}) > 1:
        raise ValueError(
            f"The items have scores for {listed(sorted(widths))} classes. Give every "
            "item a score for each class."
        )
    X, y, groups = (
        each[0] if len(each) == 1 else np.concatenate(each)
        for each in zip(*parts, strict=True)
    )
    return X, y, groups


def _as_labels(y: Any) -> Array:
    """Convert to an array, without letting NumPy turn NaN or -100 into text."""
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        as_given = np.asarray(y, dtype=object)
        if pd.api.types.infer_dtype(as_given.ravel(), skipna=False) != "string":
            return as_given
    return labels


def _is_ignored(labels: Array, ignore_index: Any) -> Array:
    ignored = np.zeros(labels.shape, dtype=bool)
    if ignore_index is None:
        return ignored
    marks = list(ignore_index) if isinstance(ignore_index, Set) else ignore_index
    missing = pd.isna(labels)
    for mark in _as_labels(marks).ravel().tolist():
        if pd.isna(mark):
            ignored |= missing
        elif labels.dtype == object:
            ignored[~missing] |= labels[~missing] == mark
        elif labels.size and isinstance(mark, str) != (labels.dtype.kind in "UT"):
            raise ValueError(
                f"ignore_index holds {mark!r}, which no label of type {labels.dtype} "
                "can equal. Spell it as it is in y."
            )
        else:
            ignored |= labels == mark
    return ignored


def _is_listed(items: Any) -> bool:
    """Tell whether the items come one by one, so that their sizes may differ."""
    if isinstance(items, list | tuple):
        return True
    return np.ndim(items) == 1 and len(items) > 0 and np.ndim(next(iter(items))) > 0


def _refuse_one_hot(batches: list[Array], class_axis: int) -> None:
    def is_one_hot(y: Array) -> bool:
        return (
            y.dtype.kind in "biuf"
            and 0 < abs(class_axis) < y.ndim
            and np.allclose(y.sum(axis=class_axis), 1)
        )

    if batches and all(map(is_one_hot, batches)):
        raise ValueError(
            "y has the shape of scores and sums to 1 over the classes. For one-hot "
            "labels, pass their argmax; for a binary problem, give scores a class axis "
            "of length 1."
        )


def _classes_last(scores: Array, y: Array, class_axis: int) -> tuple[Array, Array]:
    """Return a view of the scores with the classes last, and labels that match it."""

    def fits(axis: int) -> bool:
        before, after = scores.shape[:axis], scores.shape[axis + 1 :]
        return y.shape in (before + after, (*before, 1, *after))

    fitting = [axis for axis in range(1, scores.ndim) if fits(axis)]
    if class_axis not in fitting and class_axis + scores.ndim not in fitting:
        remedy = (
            f"Pass class_axis={fitting[0]}."
            if fitting
            else "Pass one label for each position, and pad both alike."
        )
        raise ValueError(
            f"y must have the shape of scores without class_axis={class_axis}, but "
            f"scores has shape {scores.shape} and y has {y.shape}. {remedy}"
        )
    scores = np.moveaxis(scores, class_axis, -1)
    return scores, y.reshape(scores.shape[:-1])


def expand_votes(scores: Any, votes: Any) -> tuple[Array, Array, Array, Array]:
    """Turn counts of votes, or soft labels, into weighted rows with one label each.

    An item gets a row for each class that has votes. The weighted log loss of these
    rows is the cross-entropy against the votes.

    Parameters
    ----------
    scores : array-like of shape (n_items, n_classes) or (n_items,)
        Logits or probabilities. One column is the second class of a binary problem.
    votes : array-like or sparse matrix of shape (n_items, n_classes) or (n_items,)
        The count or share of votes for each class, in the order of the score columns.
        One column is the second class's share. Items without votes are dropped.

    Returns
    -------
    X : ndarray of shape (n_rows, n_classes) or (n_rows,)
        The scores, repeated; at most 2 billion entries.
    y : ndarray of shape (n_rows,)
        The column that each row votes for.
    sample_weight : ndarray of shape (n_rows,)
        Its votes. Counts make an item with more votes count for more; divide them by
        their row sums first if every item should count alike.
    groups : ndarray of shape (n_rows,)
        The number of each row's item. Pass it as ``groups``, since the votes on one
        item are not independent.

    See Also
    --------
    skcal.preprocessing.flatten_outputs : For tokens and pixels.

    Examples
    --------
    >>> from skcal.preprocessing import expand_votes
    >>> proba, votes = [[0.7, 0.2, 0.1], [0.1, 0.1, 0.8]], [[3, 1, 0], [0, 0, 5]]
    >>> X, y, sample_weight, groups = expand_votes(proba, votes)
    >>> X.shape, y, sample_weight, groups
    ((3, 3), array([0, 1, 2]), array([3., 1., 5.]), array([0, 0, 1]))
    """
    check_same_order(scores=scores, votes=votes)
    check_vote_names(scores, votes)
    scores = as_floats(scores, "scores")
    if scores.ndim not in (1, 2):
        raise ValueError(
            f"scores must have a row per item; got shape {scores.shape}. Reshape it "
            "and votes to (n_items, n_classes)."
        )
    table = _read_votes(votes, len(scores), max((*scores.shape, 1)[1], 2))
    if (entries := table.nnz * scores[0].size) > MAX_EXPANDED_ENTRIES:
        raise ValueError(
            f"These votes would make {entries:,} scores, above the limit of "
            f"{MAX_EXPANDED_ENTRIES:,}. Set small shares to 0, or pass fewer items."
        )
    groups, y = table.row.astype(np.intp), table.col.astype(np.intp)
    return scores[groups], y, table.data, groups


def _read_votes(votes: Any, n_items: int, n_classes: int) -> Any:
    """Return the positive votes as a sparse table, in row order."""
    if not sparse.issparse(votes):
        votes = as_floats(votes, "votes").astype(np.float64, copy=False)
        if n_classes == 2 and votes.shape[1:] in ((), (1,)) and not (votes > 1).any():
            votes = np.column_stack([1 - votes, votes])
    if votes.shape != (n_items, n_classes):
        raise ValueError(
            f"votes must have a row for each of the {n_items} items and a column for "
            f"each of the {n_classes} classes; got shape {votes.shape}. Count the "
            "votes for each class, as pandas.crosstab does."
        )
    table = sparse.coo_array(votes, dtype=np.float64, copy=True)
    table.sum_duplicates()
    table.eliminate_zeros()
    if (bad := ~(np.isfinite(table.data) & (table.data > 0))).any():
        raise ValueError(
            f"votes must be finite and not negative, but row {table.row[bad][0]} has "
            f"{table.data[bad][0]}. Use 0 for no votes."
        )
    if not table.nnz:
        raise ValueError("votes holds no vote. Give at least one item a vote.")
    return table
