"""Probabilities, and an order of the rows, that do not know each row's own label."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from .._arrays import Array, Scores, to_numpy
from .._inputs import Sample
from .._models import HeldOutScores, share_rows, split_rows, uses_features
from .._noise import read_for_audit
from .._softmax import score_keys

N_FOLDS = 3


def cross_fitted(
    held_out: HeldOutScores,
    fitted: Any,
    weight_type: str,
    priority: Callable[[Sample], Array],
    refit: Any,
) -> tuple[Sample, Array]:
    """Return the rows with their calibrated probabilities, and their priorities.

    Given a map to ``refit``, each fold gets the probabilities of a fit to the others.
    Those also rank its rows, on the scale of the map that will serve.
    """
    held_out = held_out.take(held_out.first_entries())
    sample = read_for_audit(held_out.as_sample(), weight_type)
    every = np.arange(len(sample))
    served = sample.with_proba(to_numpy(held_out.calibrated(fitted, every)))
    own = priority(served)
    if refit is None or not (folds := _folds(sample, uses_features(fitted))):
        return served, own
    # Equal priorities must not be ranked in the order of the table.
    tie_break = np.random.default_rng(0).permutation(len(sample))
    parts, refit = [], _for_any_group(refit)
    for train, test in folds:
        rows = held_out.rows
        if not np.array_equal(train[train > 0], sample.weight[train > 0]):
            rows = replace(rows, weight=train, weighted=True)
        other = held_out._replace(rows=rows).fit_calibrator(
            refit, every[train > 0], weight_type
        )
        at = every[test > 0]
        proba = to_numpy(held_out.calibrated(other, at))
        order = np.lexsort(
            (tie_break[at], own[at], priority(sample.take(at).with_proba(proba)))
        )
        parts.append((at[order], test[at][order], proba[order], np.sort(own[at])))
    at, weight, proba, ranked = map(np.concatenate, zip(*parts, strict=True))
    return replace(sample.take(at), weight=weight, scores=Scores(proba)), ranked


def _for_any_group(calibrator: Any) -> Any:
    """Let a per-group map serve a group whose rows are all in the held-out fold."""
    names = [k for k in calibrator.get_params() if k.endswith("unknown_group")]
    return clone(calibrator).set_params(**dict.fromkeys(names, "pooled"))


def _folds(sample: Sample, reads_features: bool) -> list[tuple[Array, Array]]:
    """Return each fold's training and held-out weights."""
    if not reads_features:
        return share_rows(sample, N_FOLDS, partial(score_keys, sample))
    splits = split_rows(replace(sample, whole_X=sample.whole_features), N_FOLDS)
    return [
        (
            sample.weight * np.bincount(train, minlength=len(sample)),
            sample.weight * np.bincount(test, minlength=len(sample)),
        )
        for train, test in splits
    ]
