"""Whether the folds' models see the mix of classes that the final model sees.

``codes`` numbers the class of each row from 0. A split lists the rows to train on and
those to hold out.
"""

import numpy as np

from .._arrays import Array, Scores
from .._inputs import listed
from ._swapped_columns import SEED

Split = tuple[Array, Array]

# A fold may lack classes that hold this share of the rows, and be typical enough.
RARE = 0.02
# A leak counts above this share of the signal, and of what random folds leak.
LEAK_OF_SIGNAL, LEAK_OF_CHANCE = 0.05, 0.2
CV_MEND = (
    "Pass an integer cv, or a splitter that stratifies or shuffles, or calibrate a "
    "FrozenEstimator."
)


def typical_splits(splits: list[Split], codes: Array, classes: Array) -> list[Split]:
    """Leave out folds that never train on a common class, if the others can do."""
    totals = np.bincount(codes)
    shares = totals / len(codes)
    splits = [(train, test) for train, test in splits if len(test)]
    trained = _class_counts([train for train, _ in splits], codes) > 0
    tested = _class_counts([test for _, test in splits], codes)
    usable = trained.sum(axis=1) > 1
    typical = usable & (~trained @ shares <= RARE)
    if not usable.any():
        raise ValueError(
            "No fold has held-out rows and two classes to train on. Add rows, "
            "shuffle the folds, or calibrate a FrozenEstimator."
        )
    every, kept = tested.sum(axis=0), tested[typical].sum(axis=0)
    common = shares >= min(RARE, np.sort(shares)[-2])
    if typical.any() and (2 * kept / kept.sum() >= every / every.sum())[common].all():
        return [splits[k] for k in np.flatnonzero(typical)]
    unseen = (tested * ~trained).sum(axis=0)
    if unseen.sum() > RARE * every.sum():
        raise ValueError(
            f"{unseen.sum():,} of {every.sum():,} held-out rows are in folds that "
            f"never train on their class, among {listed(classes[unseen > 0])}. Those "
            f"scores are unlike the final model's, and mislead the map. {CV_MEND}"
        )
    return [splits[k] for k in np.flatnonzero(usable)]


def leaks_labels(splits: list[Split], codes: Array, scores: Scores) -> bool:
    """Tell whether the folds' base rates distort the held-out ``scores`` noticeably.

    Holding rows out lowers their classes' share of the training rows, so each fold's
    model leans against its own held-out labels. Where the model is weak, that even
    reverses its scores: leave-one-out is the worst case.
    """
    trained = _class_counts([train for train, _ in splits], codes)
    tested = _class_counts([test for _, test in splits], codes)
    priors = trained / trained.sum(axis=1, keepdims=True)
    n_tested, mix = tested.sum(), tested.sum(axis=0) / tested.sum()
    expected = tested.sum(axis=1, keepdims=True) * mix
    leak = ((expected - tested) * priors).sum() / n_tested
    if leak <= LEAK_OF_CHANCE * (1 - mix @ mix) / len(codes):
        return False
    y, signal = np.concatenate([codes[test] for _, test in splits]), 0.0
    for rows in scores.blocks():
        proba = scores.proba(rows)
        signal += proba[np.arange(len(proba)), y[rows]].sum() - (proba @ mix).sum()
    return bool(leak > LEAK_OF_SIGNAL * signal / n_tested)


def rebalanced(splits: list[Split], codes: Array) -> list[Split]:
    """Drop training rows until every fold has the whole sample's mix of classes."""
    totals = np.bincount(codes)
    trained = _class_counts([train for train, _ in splits], codes)
    common = (totals >= min(RARE * len(codes), np.sort(totals)[-2])) & (trained > 0)
    scales = np.where(common, trained / totals, 1).min(axis=1)
    # Folds of a like size get equal counts, or rounding would leak the label again.
    scales[scales < 1.25 * scales.min()] = scales.min()
    if (scales * len(codes) / trained.sum(axis=1)).min() < 0.45:
        raise ValueError(
            "The folds hold out very different mixes of classes, as when rows are "
            "sorted by label. Their models are unlike the final one, and would mislead "
            f"the map. {CV_MEND} If cv is such already, some class has too few "
            "distinct rows."
        )
    generator, balanced = np.random.default_rng(SEED), []
    for (train, test), scale, counts in zip(splits, scales, trained, strict=True):
        order = np.lexsort((generator.random(len(train)), codes[train]))
        rank = order.argsort() - (counts.cumsum() - counts)[codes[train]]
        quota = np.rint(scale * totals).clip(1)
        balanced.append((train[rank < quota[codes[train]]], test))
    return balanced


def _class_counts(parts: list[Array], codes: Array) -> Array:
    n_classes = codes.max() + 1
    counts = [np.bincount(codes[part], minlength=n_classes) for part in parts]
    return np.reshape(counts, (-1, n_classes))
