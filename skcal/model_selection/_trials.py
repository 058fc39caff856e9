"""What a map is fitted to and tested on, in each fold of a comparison."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, to_numpy
from .._estimator import run_parallel, unrouted
from .._inputs import Rows
from .._misreads import Split
from .._models import HeldOutScores, as_chosen, scores_of, split_observations


class Fold(NamedTuple):
    """A map is fitted to the ``entries`` of ``training``, and applied to ``scores``.

    Those are each served model's, for the entries ``test`` of the outer scores.
    """

    training: HeldOutScores
    entries: Array
    test: Array
    scores: list[Array]


def single_folds(
    held_out: HeldOutScores, splits: list[Split], is_refitted: bool
) -> list[Fold]:
    """Let one model's scores serve each fold, and the other folds' train its map."""
    tests = _in_turn(splits) if is_refitted else [test for _, test in splits]
    entries = held_out.first_entries()
    # The first fold of a time series has no earlier scores to calibrate on.
    folds = [
        Fold(held_out, entries[seen], test, [held_out.scores[test]])
        for (train, _), test in zip(splits, tests, strict=True)
        if (seen := np.isin(held_out.numbers[entries], train)).any()
    ]
    if not folds:
        raise ValueError(
            "No fold has held-out scores among its training rows to calibrate on. Use "
            "a splitter with several folds, such as KFold."
        )
    return folds


def averaged_folds(
    estimator: Any,
    rows: Rows,
    splits: list[Split],
    held_out: HeldOutScores,
    weight_type: str,
    n_jobs: int | None,
    verbose: bool,
) -> list[Fold]:
    """Fit the wrapper's own folds within each fold, whose models then serve it."""
    n_folds = int(np.clip(len(splits), 3, 5))
    tasks = [
        (
            estimator,
            model,
            *map(rows.take, split),
            entries,
            held_out.scores[entries],
            held_out.classes,
            n_folds,
            weight_type,
        )
        for split, entries, model in zip(
            splits, _in_turn(splits), held_out.models, strict=True
        )
    ]
    return run_parallel(_averaged_fold, tasks, n_jobs, verbose, "Wrappers")


def _averaged_fold(
    estimator: Any,
    fitted: Any,
    train: Rows,
    test: Rows,
    entries: Array,
    own_scores: Array,
    classes: Array,
    n_folds: int,
    weight_type: str,
) -> Fold:
    chosen = estimator if fitted is None else as_chosen(estimator, fitted)
    train, splits = split_observations(train, n_folds, {}, weight_type)
    with unrouted():
        inner = HeldOutScores.of_folds(
            chosen, train, splits, classes, "auto", None, False, "auto"
        )
    # With no models to average, the fold's own fit to all its rows serves.
    scores = [
        to_numpy(scores_of(each, test, inner.method, classes))
        for each in inner.kept_models
    ] or [own_scores]
    return Fold(
        inner._replace(models=()).for_maps(estimator),
        inner.first_entries(),
        entries,
        scores,
    )


def _in_turn(splits: list[Split]) -> list[Array]:
    """Return where each fold's test rows stand among those of all folds."""
    ends = np.cumsum([len(test) for _, test in splits])
    return np.split(np.arange(ends[-1]), ends[:-1])
