"""The one loop that gets a classifier's scores on rows it did not train on."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils import get_tags

from ._parallel import run_parallel
from ._scores import Array
from ._validation import check_integer, check_labels, check_length, check_weights
from ._wrapping import align_columns, count_rows, index_rows, take_metadata, take_rows

Split = tuple[Array, Array]


@dataclass(frozen=True)
class TrainingSet:
    """The arguments of ``fit``; ``used`` lists the rows of positive weight."""

    X: Any
    y: Array
    weight: Array | None
    used: Array

    @classmethod
    def checked(cls, X: Any, y: Any, sample_weight: Any) -> "TrainingSet":
        """Check labels and weights, and leave ``X`` to the estimator."""
        labels = check_labels(y)
        check_length("y", len(labels), count_rows(X))
        if not len(labels):
            raise ValueError("X and y are empty. Pass at least one row per class.")
        if sample_weight is None:
            return cls(X, labels, None, np.arange(len(labels)))
        weight = check_weights(sample_weight, len(labels))
        return cls(X, labels, weight, np.flatnonzero(weight))

    def fit(self, model: Any, params: dict[str, Any], rows: Array | None = None) -> Any:
        """Fit a model to some rows, or by default to all that have weight."""
        if rows is None:
            if len(np.unique(self.y[self.used])) < 2:
                raise ValueError(
                    "y holds only one class. A classifier needs rows of two or more."
                )
            # A kernel must keep the columns that new rows will come with.
            if len(self.used) == len(self.y) or get_tags(model).input_tags.pairwise:
                model.fit(self.X, self.y, **params)
                return model
            rows = self.used
        X = take_rows(model, self.X, rows, rows)
        model.fit(X, self.y[rows], **take_metadata(params, rows, len(self.y)))
        return model

    def splits(self, cv: Any, params: dict[str, Any]) -> list[Split]:
        """Split the rows that have weight, keeping folds that can train and test."""
        if isinstance(cv, str):
            raise ValueError(
                f"cv must be an integer, a splitter or a list of splits; got {cv!r}. "
                "Wrap a model that is already fitted in sklearn.frozen.FrozenEstimator."
            )
        y = self.y[self.used]
        params = take_metadata(params, self.used, len(self.y))
        if cv is None or isinstance(cv, Integral):
            if params.get("groups") is not None:
                raise ValueError(
                    f"cv={cv} ignores groups. Pass cv=GroupKFold() to keep them "
                    "apart; for fairness groups, pass sensitive_features instead."
                )
            n_folds = 5 if cv is None else check_integer("cv", cv, at_least=2)
            pairs = [(self.used[a], self.used[b]) for a, b in _stratified(y, n_folds)]
        elif hasattr(cv, "split") and not hasattr(cv, "test_fold"):
            X = self.X if len(y) == len(self.y) else index_rows(self.X, self.used)
            pairs = [(self.used[a], self.used[b]) for a, b in cv.split(X, y, **params)]
        else:
            # Ready-made splits number all rows.
            every, unused = np.arange(len(self.y)), np.ones(len(self.y), dtype=bool)
            unused[self.used] = False
            pairs = [
                (every[a][~unused[a]], every[b][~unused[b]])
                for a, b in check_cv(cv).split(self.X, self.y)
            ]
        usable = [(a, b) for a, b in pairs if len(b) and len(np.unique(self.y[a])) > 1]
        if not usable:
            raise ValueError(
                "No fold has held-out rows and two classes to train on. Add rows, "
                "shuffle the folds, or calibrate a FrozenEstimator."
            )
        return usable


def _stratified(y: Array, n_folds: int) -> list[Split]:
    """Make stratified folds in which a class of one row is always trained on."""
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if counts.max() < 2:
        return []
    alone = counts[codes] == 1
    rest = np.flatnonzero(~alone)
    with warnings.catch_warnings():
        # Small classes are fine here: columns are aligned by label.
        warnings.filterwarnings("ignore", "The least populated class")
        warnings.filterwarnings("ignore", "The number of unique classes")
        folds = list(
            StratifiedKFold(min(n_folds, counts.max())).split(rest, codes[rest])
        )
    return [(np.union1d(rest[a], np.flatnonzero(alone)), rest[b]) for a, b in folds]


class HeldOutScores(NamedTuple):
    """Scores from ``method``, for the ``rows`` of each fold's test set in turn."""

    scores: Array
    rows: Array
    classes: Array
    method: str

    @property
    def input_type(self) -> str:
        """What a map must be told that the scores are."""
        return "proba" if self.method == "predict_proba" else "logits"

    def first_entries(self) -> Array:
        """Return where each row is first scored, in row order.

        Repeated splits score a row again, and that makes it no more evidence.
        """
        return np.unique(self.rows, return_index=True)[1]

    @classmethod
    def of_frozen(cls, model: Any, data: TrainingSet, method: str) -> "HeldOutScores":
        """Score all rows with a model that was fitted elsewhere."""
        classes, method = classes_of(model), response_method_of(model, method)
        scores = class_scores(model, data.X, method, classes)
        return cls(scores[data.used], data.used, classes, method)

    @classmethod
    def of_folds(
        cls,
        model: Any,
        data: TrainingSet,
        splits: list[Split],
        classes: Array,
        method: str,
        fit_params: dict[str, Any],
        n_jobs: int | None,
        verbose: bool,
    ) -> "HeldOutScores":
        """Fit a copy of the model once per fold and score that fold's test rows."""
        tasks = [(model, data, fit_params, *split, classes, method) for split in splits]
        results = run_parallel(_score_fold, tasks, n_jobs, verbose, "Folds")
        scores, methods = zip(*results, strict=True)
        rows = np.concatenate([test for _, test in splits])
        return cls(np.concatenate(scores), rows, classes, methods[0])


def _score_fold(
    model: Any,
    data: TrainingSet,
    fit_params: dict[str, Any],
    train: Array,
    test: Array,
    classes: Array,
    method: str,
) -> tuple[Array, str]:
    fitted = data.fit(clone(model), fit_params, train)
    X, method = (
        take_rows(model, data.X, test, train),
        response_method_of(fitted, method),
    )
    return class_scores(fitted, X, method, classes), method


def classes_of(model: Any) -> Array:
    """Return the classes of what should be a fitted classifier."""
    if not hasattr(model, "classes_"):
        raise ValueError(
            f"{type(model).__name__} has no classes_. Pass a classifier, and fit it "
            "before freezing it."
        )
    return np.asarray(model.classes_)


def response_method_of(model: Any, requested: str) -> str:
    """Return the name of the method that gives a fitted model's scores."""
    names = (
        ["predict_proba", "decision_function"] if requested == "auto" else [requested]
    )
    for name in names:
        if hasattr(model, name):
            return name
    raise ValueError(
        f"{type(model).__name__} has no {' or '.join(names)}. Wrap a classifier that "
        "gives class scores, or change response_method."
    )


def class_scores(model: Any, X: Any, method: str, classes: Array) -> Array:
    """Return a column of scores per class; classes the model never saw get no mass."""
    scores, seen = getattr(model, method)(X), np.asarray(model.classes_)
    scores = np.asanyarray(scores)
    if method == "predict_proba":
        return align_columns(scores, seen, classes)
    if len(seen) == 2 and scores.size == len(scores):
        scores = np.column_stack([np.zeros(len(scores)), scores])
    # With three classes, one-vs-one margins have the right shape and the wrong meaning.
    elif scores.shape[1:] != seen.shape or _is_one_vs_one(model):
        raise ValueError(
            "decision_function must give one margin per class, not one-vs-one margins. "
            "Set decision_function_shape='ovr'."
        )
    return align_columns(scores, seen, classes, fill=-np.inf)


def _is_one_vs_one(model: Any) -> bool:
    if hasattr(model, "steps"):
        return _is_one_vs_one(model.steps[-1][1])
    for name in ("best_estimator_", "estimator_", "estimator"):
        if (inner := vars(model).get(name)) is not None:
            # One-vs-rest and one-vs-one ensembles ask their members for binary margins.
            return not hasattr(model, "estimators_") and _is_one_vs_one(inner)
    return getattr(model, "decision_function_shape", None) == "ovo"
