"""A model's folds: whole rows, stratified by class, with clusters kept whole."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from .._arrays import Array
from .._inputs import Rows, check_integer, rows_by_code, warn
from .._misreads import Split, typical_splits


def split_rows(
    rows: Rows, cv: Any, params: dict[str, Any] | None = None, *, shuffle: bool = False
) -> list[Split]:
    """Make a model's folds, keeping those that can train and test."""
    if rows.y.ndim == 2:
        return _split_multilabel(rows, cv, params or {})
    if (n_folds := count_folds(cv)) is not None:
        pairs = _stratified(rows, n_folds, shuffle)
    else:
        pairs = run_splitter(rows, cv, params or {})
    codes, classes = pd.factorize(rows.y, sort=True)
    return typical_splits(pairs, codes, classes)


def count_folds(cv: Any) -> int | None:
    """Return the number of folds, unless ``cv`` is a splitter or a list of splits."""
    if isinstance(cv, str):
        raise ValueError(
            f"cv must be an integer, a splitter or a list of splits; got {cv!r}. "
            "Wrap a model that is already fitted in sklearn.frozen.FrozenEstimator."
        )
    if cv is None or isinstance(cv, Integral):
        return check_integer("cv", 5 if cv is None else cv, at_least=2)
    return None


def run_splitter(
    rows: Rows, cv: Any, params: dict[str, Any], sees_dropped_rows: bool = False
) -> list[Split]:
    """Run a user's splitter or splits, which may number rows that were dropped."""
    place = np.arange(len(rows))
    if sees_dropped_rows or hasattr(cv, "test_fold") or not hasattr(cv, "split"):
        place = np.full(rows.n_input_rows, -1)
        place[rows.positions] = np.arange(len(rows))
    seen = rows if len(place) == len(rows) else rows.take(place.clip(0))
    params = replace(seen, arguments=params).fit_arguments
    if rows.groups is not None and wants_groups(cv):
        params.setdefault("groups", seen.groups)
    X = next(
        (each for each in (seen.X, seen.features) if each is not None), seen.y[:, None]
    )
    try:
        splitter = check_cv(cv)
        pairs = [(place[a], place[b]) for a, b in splitter.split(X, seen.y, **params)]
    except (IndexError, ValueError) as error:
        raise ValueError(
            f"cv cannot split these {len(place)} rows: {error} A group splitter needs "
            "groups, and a list of splits must number these rows."
        ) from error
    return [(a[a >= 0], b[b >= 0]) for a, b in pairs]


def _stratified(rows: Rows, n_folds: int, shuffle: bool) -> list[Split]:
    """Make stratified folds that always train on a class of one row or cluster."""
    codes = pd.factorize(rows.y)[0]
    if rows.is_clustered:
        assert rows.clusters is not None
        spread = pd.Series(rows.clusters).groupby(codes).transform("nunique").to_numpy()
        alone = np.isin(rows.clusters, rows.clusters[spread == 1])
        if alone.mean() < 0.5 and len(np.unique(rows.clusters[~alone])) > 1:
            fold = np.full(len(rows), -1)
            fold[~alone] = fold_of_clusters(rows.take(~alone), n_folds)
            return _splits_of(fold)
        warn(
            "The folds cannot keep groups apart, since a class occurs in one group "
            "only. They treat the rows as independent; pass cv= to choose others."
        )
    counts = np.bincount(codes)
    if counts.max() < 2:
        return []
    rest, fold = np.flatnonzero(counts[codes] > 1), np.full(len(rows), -1)
    # These are StratifiedKFold's folds, without its warnings about small classes.
    dealt = np.arange(len(rest)) % min(n_folds, counts.max())
    generator, start = np.random.RandomState(0), 0
    for places in rows_by_code(codes[rest]):
        numbers = np.sort(dealt[start : (start := start + len(places))])
        fold[rest[places]] = generator.permutation(numbers) if shuffle else numbers
    return _splits_of(fold)


def _split_multilabel(rows: Rows, cv: Any, params: dict[str, Any]) -> list[Split]:
    """Make folds of rows with several labels, stratified by each row's rarest."""
    if (n_folds := count_folds(cv)) is None:
        pairs = run_splitter(rows, cv, params)
    else:
        by_rarity = rows.y[:, rows.y.sum(axis=0).argsort(kind="stable")]
        rarest = np.where(by_rarity.any(axis=1), 1 + by_rarity.argmax(axis=1), 0)
        # A row that is alone in its stratum would never be held out.
        rarest[np.bincount(rarest)[rarest] == 1] = 0
        pairs = (
            _splits_of(fold_of_clusters(rows, n_folds, rarest))
            if rows.is_clustered
            else _stratified(replace(rows, y=rarest), n_folds, shuffle=False)
        )
    if not (splits := [(a, b) for a, b in pairs if len(a) and len(b)]):
        raise ValueError("No split of cv has both training and held-out rows.")
    return splits


def _splits_of(fold: Array) -> list[Split]:
    return [
        (np.flatnonzero(fold != k), np.flatnonzero(fold == k))
        for k in range(fold.max() + 1)
    ]


def fold_of_clusters(rows: Rows, n_folds: int, strata: Array | None = None) -> Array:
    """Deal whole clusters in turn, by their rarest class and then by their size."""
    assert rows.clusters is not None
    kind = pd.factorize(rows.y if strata is None else strata)[0]
    rarity = np.bincount(kind, rows.weight).argsort(kind="stable").argsort()[kind]
    rarest = pd.Series(rarity).groupby(rows.clusters).min().to_numpy()
    order = np.lexsort((-np.bincount(rows.clusters, rows.weight), rarest))
    return (order.argsort() % n_folds)[rows.clusters]


def wants_groups(cv: Any) -> bool:
    """Tell whether ``cv`` is a splitter that does not say that it ignores groups."""
    if not hasattr(cv, "get_metadata_routing"):
        return hasattr(cv, "split")
    return get_routing_for_object(cv).split.requests.get("groups", False) is not False
