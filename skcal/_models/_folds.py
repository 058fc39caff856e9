"""A model's folds: whole rows, with every class trained on and clusters kept whole."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from .._arrays import Array
from .._inputs import Rows, check_integer, listed
from .._misreads import Split, typical_splits
from .._noise import is_tally
from ._runs import fold_of_runs


def split_rows(
    rows: Rows, cv: Any, params: dict[str, Any] | None = None
) -> list[Split]:
    """Make a model's folds, keeping those that can train and test."""
    if rows.y.ndim == 2:
        return _split_multilabel(rows, cv, params or {})
    codes, classes = pd.factorize(rows.y, sort=True)
    if (n_folds := count_folds(cv)) is not None:
        pairs = _splits_of(_default_fold(rows, n_folds))
    else:
        pairs = run_splitter(rows, cv, params or {})
    return typical_splits(pairs, codes, classes)


def split_observations(
    rows: Rows, cv: Any, params: dict[str, Any], weight_type: str
) -> tuple[Rows, list[Split]]:
    """Make a model's folds, for which each row of a table of counts is cut in parts.

    Holding a whole count out would hold out all events of its kind of row.
    """
    n_folds = count_folds(cv)
    may_cut = rows.groups is None and rows.y.ndim == 1 and weight_type != "sampling"
    if n_folds is None or not (may_cut and is_tally(rows)):
        return rows, split_rows(rows, cv, params)
    counts, chances = (
        np.rint(rows.weight).astype(np.int64),
        np.full(n_folds, 1 / n_folds),
    )
    parts = np.random.default_rng(0).multinomial(counts, chances)
    row, fold = parts.nonzero()
    rows = rows.take(row).reweighted(parts[row, fold].astype(np.float64))
    return rows, typical_splits(_splits_of(fold), *pd.factorize(rows.y, sort=True))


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


def _default_fold(rows: Rows, n_folds: int) -> Array:
    """Return each row's fold; a class of one row or cluster is always trained on."""
    codes = pd.factorize(rows.y)[0]
    if rows.clusters is None or not rows.is_clustered:
        return fold_of_runs(rows, codes, n_folds)
    spread = pd.Series(rows.clusters).groupby(codes).transform("nunique").to_numpy()
    alone = np.isin(rows.clusters, rows.clusters[spread == 1])
    if alone.mean() >= 0.5 or len(np.unique(rows.clusters[~alone])) < 2:
        raise ValueError(
            f"The classes {listed(np.unique(rows.y[spread == 1]))} each occur in one "
            "group only, and too few other groups are left to hold out. Pass finer "
            "groups, none if the rows are independent, or your own cv."
        )
    fold = np.full(len(rows), -1)
    fold[~alone] = fold_of_clusters(rows.take(~alone), n_folds)
    return fold


def _split_multilabel(rows: Rows, cv: Any, params: dict[str, Any]) -> list[Split]:
    """Make folds of rows with several labels, stratified by each row's rarest."""
    if (n_folds := count_folds(cv)) is None:
        pairs = run_splitter(rows, cv, params)
    else:
        by_rarity = rows.y[:, rows.y.sum(axis=0).argsort(kind="stable")]
        rarest = np.where(by_rarity.any(axis=1), 1 + by_rarity.argmax(axis=1), 0)
        # A row that is alone in its stratum would never be held out.
        rarest[np.bincount(rarest)[rarest] == 1] = 0
        pairs = _splits_of(
            fold_of_clusters(rows, n_folds, rarest)
            if rows.is_clustered
            else fold_of_runs(rows, pd.factorize(rarest)[0], n_folds)
        )
    if not (splits := [(a, b) for a, b in pairs if len(a) and len(b)]):
        raise ValueError(
            "No split of cv has both training and held-out rows. Pass more rows, or "
            "another cv."
        )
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
