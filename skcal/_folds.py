"""The one place that makes folds and runs them.

An integer ``cv`` has two meanings. A model is refitted on whole rows, in folds that are
stratified by class (``split_rows``). A map or a min-max fit takes weights, and its rows
are dealt to folds by what they hold (``share_rows``). Both keep groups whole.
"""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from ._data import (
    CV_MEND,
    Array,
    Rows,
    Split,
    as_array,
    check_integer,
    check_label_scores,
    check_scores,
    dispatched,
    encode_labels,
    leaks_labels,
    listed,
    namespace,
    rebalanced,
    rows_by_group,
    typical_splits,
    warn,
)
from ._estimator import (
    align_columns,
    check_model,
    check_model_scores,
    class_scores,
    classes_of,
    fit_arguments,
    fit_calibrator,
    keep_groups_apart,
    label_method,
    label_scores,
    model_input,
    refuse_one_vs_one,
    response_method_of,
    routing_enabled,
    run_parallel,
    wants_groups,
)

# With up to this many distinct scores, as from a tree, equal ones are coincidence.
FEW_SCORES = 50


def split_rows(
    rows: Rows, cv: Any, params: dict[str, Any] | None = None, *, shuffle: bool = False
) -> list[Split]:
    """Make a model's folds, keeping those that can train and test."""
    if rows.y.ndim == 2:
        return _split_multilabel(rows, cv, params or {})
    if (n_folds := _count(cv)) is not None:
        pairs = _stratified(rows, n_folds, shuffle)
    else:
        pairs = _from_splitter(rows, cv, params or {})
    codes, classes = pd.factorize(rows.y, sort=True)
    return typical_splits(pairs, codes, classes)


def share_rows(
    rows: Rows,
    cv: Any,
    keys: Callable[[], tuple[Array, Array]],
    strata: Array | None = None,
) -> list[Split]:
    """Make a map's folds, as the training and the held-out weight of each row.

    ``keys`` gives the order in which to deal the rows, and a number that rows share if
    they have the same scores. A single distinct row makes no fold.
    """
    if (n_folds := _count(cv)) is None:
        shares = [
            tuple(np.bincount(part, minlength=len(rows)) for part in split)
            for split in _from_splitter(rows, cv, {}, sees_dropped_rows=True)
        ]
    elif rows.is_clustered:
        fold = _fold_of_groups(rows, n_folds, strata)
        shares = [(fold != k, fold == k) for k in range(n_folds)]
    else:
        shares = [(1 - held, held) for held in _deal(rows, n_folds, *keys(), strata)]
    folds = [
        (rows.weight * a, rows.weight * b) for a, b in shares if a.any() and b.any()
    ]
    if not folds and n_folds is None:
        raise ValueError("No split of cv has both training and held-out rows.")
    return folds


def _count(cv: Any) -> int | None:
    """Return the number of folds, unless ``cv`` is a splitter or a list of splits."""
    if isinstance(cv, str):
        raise ValueError(
            f"cv must be an integer, a splitter or a list of splits; got {cv!r}. "
            "Wrap a model that is already fitted in sklearn.frozen.FrozenEstimator."
        )
    if cv is None or isinstance(cv, Integral):
        return check_integer("cv", 5 if cv is None else cv, at_least=2)
    return None


def _from_splitter(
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
    X = seen.y[:, None] if seen.table is None else seen.features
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
    """Make stratified folds that always train on a class of one row or group."""
    codes = pd.factorize(rows.y)[0]
    if rows.is_clustered:
        assert rows.clusters is not None
        spread = pd.Series(rows.clusters).groupby(codes).transform("nunique").to_numpy()
        alone = np.isin(rows.clusters, rows.clusters[spread == 1])
        if alone.mean() < 0.5 and len(np.unique(rows.clusters[~alone])) > 1:
            fold = np.full(len(rows), -1)
            fold[~alone] = _fold_of_groups(rows.take(~alone), n_folds)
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
    for places in rows_by_group(codes[rest]):
        numbers = np.sort(dealt[start : (start := start + len(places))])
        fold[rest[places]] = generator.permutation(numbers) if shuffle else numbers
    return _splits_of(fold)


def _split_multilabel(rows: Rows, cv: Any, params: dict[str, Any]) -> list[Split]:
    """Make folds of rows with several labels, stratified by each row's rarest."""
    if (n_folds := _count(cv)) is None:
        pairs = _from_splitter(rows, cv, params)
    else:
        by_rarity = rows.y[:, rows.y.sum(axis=0).argsort(kind="stable")]
        rarest = np.where(by_rarity.any(axis=1), 1 + by_rarity.argmax(axis=1), 0)
        # A row that is alone in its stratum would never be held out.
        rarest[np.bincount(rarest)[rarest] == 1] = 0
        pairs = (
            _splits_of(_fold_of_groups(rows, n_folds, rarest))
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


def _fold_of_groups(rows: Rows, n_folds: int, strata: Array | None = None) -> Array:
    """Deal whole groups in turn, in order of their rarest class and then their size."""
    assert rows.clusters is not None
    kind = pd.factorize(rows.y if strata is None else strata)[0]
    rarity = np.bincount(kind, rows.weight).argsort(kind="stable").argsort()[kind]
    rarest = pd.Series(rarity).groupby(rows.clusters).min().to_numpy()
    order = np.lexsort((-np.bincount(rows.clusters, rows.weight), rarest))
    return (order.argsort() % n_folds)[rows.clusters]


def _deal(
    rows: Rows, n_folds: int, order: Array, same: Array, strata: Array | None
) -> Array:
    """Return the share of each row that each fold holds out, whatever the rows' order.

    Distinct rows are dealt in turn, and those with the same scores go together, such as
    one item's votes: otherwise they would leak into their own test. Discrete scores
    repeat by chance instead. Their copies are spread at random, or no fold would be
    typical.
    """
    strata = np.zeros(len(rows), dtype=np.intp) if strata is None else strata
    order, same = (np.unique(key, return_inverse=True)[1] for key in (order, same))
    cell = strata * len(rows) + order
    together = (same.max() >= FEW_SCORES) & (
        np.bincount(same, rows.weight) <= rows.size / 20
    )[same]
    cell = np.where(together, pd.Series(cell).groupby(same).transform("min"), cell)
    cell = np.unique(cell, return_inverse=True)[1]
    label = np.where(together, 0, np.unique(rows.y, return_inverse=True)[1])
    cells, first, cell = np.unique(
        cell * len(rows) + label, return_index=True, return_inverse=True
    )
    copies = np.maximum(np.rint(np.bincount(cell, rows.weight)), 1).astype(np.int64)
    several_labels = np.bincount(cells // len(rows))[cells // len(rows)] > 1
    common = copies > np.maximum(
        5, np.bincount(strata, rows.weight)[strata[first]] / 50
    )
    spread = (several_labels | common) & ~together[first]
    shares = np.eye(n_folds)[np.arange(len(cells)) % n_folds]
    drawn = np.random.default_rng(0).multinomial(
        copies[spread], np.full(n_folds, 1 / n_folds)
    )
    shares[spread] = drawn / copies[spread, None]
    return shares[cell].T


def shuffled(key: Array, seed: int = 0) -> Array:
    """Return a key with the same ties, in a random order.

    Where a key's order tells of the labels, dealing in that order would copy one fold's
    noise to the others, and a flexible fit would seem to gain by following it.
    """
    distinct, rank = np.unique(key, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct))[rank]


def feature_keys(rows: Rows) -> tuple[Array, Array]:
    """Return the keys by which to deal a model's rows: equal rows stay together."""
    X = rows.features
    if sparse.issparse(X):
        order = X @ np.random.default_rng(0).random(X.shape[1])
    else:
        try:
            table = (
                X if isinstance(X, pd.DataFrame) else as_array(X).reshape(len(rows), -1)
            )
            frame = pd.DataFrame(table).infer_objects()
            order = pd.util.hash_pandas_object(frame, index=False).to_numpy()
        except (TypeError, ValueError):
            # Rows such as dicts cannot be hashed, and count as distinct.
            order = np.arange(len(rows))
    return order, np.zeros(len(rows))


def fit_model(model: Any, rows: Rows, X: Any = None) -> Any:
    """Fit a model to the rows' features, or to ``X``, with all else that it takes.

    With routing on, the rows' ``arguments`` must hold what the model requests.
    """
    keep_groups_apart(model, rows)
    params = rows.fit_arguments
    if not routing_enabled():
        params |= fit_arguments(model, replace(rows, table=None))
    elif rows.groups is not None and get_routing_for_object(model).consumes(
        "fit", ["groups"]
    ):
        params["groups"] = rows.groups
    X = model_input(model, rows, rows) if X is None else X
    # A model of tensors may take its labels only as a tensor.
    as_tensor = dispatched(X) and rows.y.dtype.kind in "biuf"
    model.fit(X, namespace(X).constant(rows.y) if as_tensor else rows.y, **params)
    return model


class HeldOutScores(NamedTuple):
    """Scores from ``method``, for the ``rows`` of each fold's test set in turn."""

    scores: Array
    rows: Rows
    classes: Array
    method: str
    models: tuple[Any, ...] = ()

    @property
    def input_type(self) -> str:
        """What a map must be told that the scores are."""
        return "proba" if self.method == "predict_proba" else "logits"

    def first_entries(self) -> Array:
        """Return where each row is first scored, in row order.

        Repeated splits score a row again, and that makes it no more evidence.
        """
        return np.unique(self.rows.positions, return_index=True)[1]

    def fit_calibrator(self, calibrator: Any, entries: Array) -> Any:
        """Fit a copy of a calibrator to some of the scores."""
        rows = self.rows.take(entries)
        return fit_calibrator(
            calibrator, self.scores[entries], rows, self.input_type, self.classes
        )

    @classmethod
    def of_frozen(cls, model: Any, rows: Rows, method: str) -> "HeldOutScores":
        """Score all rows with a model that was fitted elsewhere."""
        if rows.y.ndim == 2:
            method = label_method(model, method)
            scores = _label_scores_of(model, rows.features, method, rows)
            return cls(scores, rows, np.arange(rows.y.shape[1]), method)
        classes, method = classes_of(model), response_method_of(model, method)
        scores = class_scores(
            model,
            rows.features,
            method,
            classes,
            sensitive_features=rows.sensitive_features,
            features=rows.fit_arguments.get("features"),
        )
        _check_scores_of(model, scores, method, rows)
        return cls(scores, rows, classes, method)

    @classmethod
    def of_folds(
        cls,
        model: Any,
        rows: Rows,
        splits: list[Split],
        classes: Array,
        method: str,
        n_jobs: int | None,
        verbose: bool,
        keep_models: bool = False,
        rebalance: bool = True,
    ) -> "HeldOutScores":
        """Fit a copy of the model once per fold and score that fold's test rows.

        To judge a model, turn ``rebalance`` off: it tells each fold's model of the
        held-out labels, and would hide that a site has another base rate.
        """
        check_model(model)
        tested = rows.take(np.concatenate([test for _, test in splits]))

        def run(splits: list[Split]) -> "HeldOutScores":
            tasks = [
                (number, model, rows, split, classes, method, keep_models)
                for number, split in enumerate(splits, start=1)
            ]
            results = run_parallel(_score_fold, tasks, n_jobs, verbose, "Folds")
            scores, methods, models = zip(*results, strict=True)
            return cls(np.concatenate(scores), tested, classes, methods[0], models)

        if rows.y.ndim == 2 or not rebalance:
            return run(splits)
        held_out, codes = run(splits), encode_labels(rows.y, classes)
        scores = check_scores(held_out.scores, held_out.input_type)
        if leaks_labels(splits, codes, scores):
            return run(rebalanced(splits, codes))
        return held_out


def _score_fold(
    number: int,
    model: Any,
    rows: Rows,
    split: Split,
    classes: Array,
    method: str,
    keep_model: bool,
) -> tuple[Array, str, Any]:
    """Return a fold's held-out scores, their method, and its model if that is kept."""
    train, test = map(rows.take, split)
    if rows.y.ndim == 2:
        fitted = fit_model(clone(model), train)
        X, method = model_input(model, test, train), label_method(fitted, method)
        scores = _label_scores_of(fitted, X, method, test)
        return scores, method, fitted if keep_model else None
    seen = classes[np.isin(classes, pd.unique(train.y))]
    where = f"In fold {number} of cv, with {len(train):,} training rows"
    try:
        fitted, columns = fit_model(clone(model), train), classes
    except ValueError as error:
        if len(seen) == len(classes):
            error.add_note(f"{where}.")
            raise
        # XGBoost takes only the labels 0, 1, ... without a gap.
        if keep_model or "Invalid classes" not in str(error):
            absent = listed(np.setdiff1d(classes, seen))
            raise ValueError(
                f"{where} but none of the classes {absent}, the estimator failed: "
                f"{error} {CV_MEND}"
            ) from error
        renumbered = replace(train, y=encode_labels(train.y, seen))
        fitted, columns = fit_model(clone(model), renumbered), np.arange(len(seen))
    X, method = model_input(model, test, train), response_method_of(fitted, method)
    try:
        scores = class_scores(
            fitted,
            X,
            method,
            columns,
            sensitive_features=test.sensitive_features,
            features=test.fit_arguments.get("features"),
        )
        _check_scores_of(fitted, scores, method, train, train)
    except ValueError as error:
        raise ValueError(f"{where}, the estimator's scores fail. {error}") from error
    if columns is not classes:
        fill = 0.0 if method == "predict_proba" else -np.inf
        scores = align_columns(scores, seen, classes, fill)
    return scores, method, fitted if keep_model else None


def _label_scores_of(model: Any, X: Any, method: str, rows: Rows) -> Array:
    scores = label_scores(model, X, method)
    name = f"The output of the estimator's {type(model).__name__}.{method}"
    if scores.shape != rows.y.shape:
        raise ValueError(
            f"{name} has shape {scores.shape}, but the multilabel y needs "
            f"{rows.y.shape}, with a column per label. Wrap a multilabel model."
        )
    input_type = "proba" if method == "predict_proba" else "logits"
    return check_label_scores(scores, input_type, name)


def _check_scores_of(
    model: Any, scores: Array, method: str, rows: Rows, train: Rows | None = None
) -> None:
    check_model_scores(model, scores, method)
    if method == "decision_function":
        refuse_one_vs_one(model, rows, train)
