"""Whether a frozen model was trained on the rows that it is to be calibrated on."""

from typing import Any

import numpy as np

from .._arrays import Array, Scores
from .._inputs import Rows
from ._likeness import as_numbers_of
from ._unwrapping import reads_scores, unwrap

PROBED_ROWS = 2000
# Mistakes are counted against those of always guessing the commonest class.
FLAWLESS, UNSURE = 0.02, 0.1
# A plain forest must make this share of them: less if it has as many rows as the model.
HARD, HARD_AT_EQUAL_SIZE = 0.3, 0.04
FEWEST_MISTAKES = 10
# With fewer rows of each class, a plain forest fails where a better model need not.
ROWS_PER_CLASS = 20


def refuse_memorised(model: Any, rows: Rows, proba: Scores, codes: Array) -> None:
    """Refuse rows on which a model is flawless, though they are hard to predict.

    A good model can be flawless too. So it must also have had no more rows than these,
    or expect many mistakes that it does not make, as an ensemble of trees does.
    """
    some = np.random.default_rng(0).permutation(len(rows))[:PROBED_ROWS]
    y, scores = codes[some], proba.take(some).proba()
    guessing = len(y) - np.bincount(y).max()
    if (
        guessing < FEWEST_MISTAKES
        or (scores.argmax(axis=1) != y).sum() > FLAWLESS * guessing
    ):
        return
    n_trained = _training_size(unwrap(model).model)
    expected = (1 - scores.max(axis=1)).sum()
    is_unsure = expected >= max(
        UNSURE * guessing, FEWEST_MISTAKES
    ) and guessing >= ROWS_PER_CLASS * (proba.n_classes - 1)
    if reads_scores(model) or not (is_unsure or n_trained <= 4 * len(rows)):
        return
    hard = HARD_AT_EQUAL_SIZE if n_trained <= 1.25 * len(y) else HARD
    mistakes = _mistakes_of_a_forest(rows.take(some), y, unwrap(model).steps)
    if mistakes >= max(hard * guessing, FEWEST_MISTAKES):
        raise ValueError(
            f"The frozen {type(unwrap(model).model).__name__} is right on nearly all "
            "of these rows, of which a model that has not seen them gets "
            f"{mistakes / len(y):.0%} wrong. So it was trained on them, and a map "
            "would make it overconfident. Calibrate on other rows, or leave out "
            "FrozenEstimator. If they are new to it, fit a map to its scores directly."
        )


def _training_size(model: Any) -> float:
    """Return how many rows a model of trees, neighbours or kernels was fitted to."""
    members = np.ravel(getattr(model, "estimators_", [])[:1])
    if hasattr(first := members[0] if len(members) else model, "tree_"):
        # A bootstrap holds 63% of the rows.
        return first.tree_.n_node_samples[0] / (
            0.63 if getattr(model, "bootstrap", False) else 1
        )
    return getattr(model, "n_samples_fit_", getattr(model, "shape_fit_", [np.inf])[0])


def _mistakes_of_a_forest(rows: Rows, y: Array, steps: list[Any]) -> int:
    """Count a small forest's held-out mistakes; 0 if it could not read the rows."""
    from sklearn.ensemble import RandomForestClassifier

    X = rows.X
    for step in steps:
        X = step.transform(X)
    shape: tuple[int, ...] = getattr(X, "shape", ())
    values = as_numbers_of(rows.with_X(X))
    if len(shape) != 2 or values.shape[1] != shape[1]:
        return 0
    forest = RandomForestClassifier(30, random_state=0)
    # Copies of a row would make it look easy.
    _, distinct = np.unique(values, axis=0, return_index=True)
    fold, mistakes = np.arange(len(distinct)) % 4, 0
    for number in range(min(4, len(distinct) - 1)):
        train, test = distinct[fold != number], distinct[fold == number]
        mistakes += (
            forest.fit(values[train], y[train]).predict(values[test]) != y[test]
        ).sum()
    return int(mistakes)
