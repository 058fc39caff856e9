"""A model's scores for rows that it did not train on."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax
from sklearn.utils import get_tags

from .._arrays import Array, to_numpy
from .._estimator import check_sample, run_parallel
from .._inputs import NewRows, Rows, Sample, check_scores, encode_labels, listed
from .._misreads import CV_MEND, Split, leaks_labels, rebalanced
from .._noise import ratio
from ._fitting import fit_calibrator
from ._fold_fit import checked_scores, score_fold
from ._labels import refuse_too_many_scores
from ._memorising import refuse_memorised
from ._scores import check_model, classes_of, scores_of
from ._unwrapping import features_or_X, uses_features

# The folds' models are compared on about this many rows.
PROBED_ROWS = 300
# More models than this would cost time, and add nothing to their mean.
MOST_AVERAGED = 10


class HeldOutScores(NamedTuple):
    """Scores from ``method``, for the ``rows`` of each fold's test set in turn.

    ``numbers`` says which of the split rows each one is. ``models`` has each fold's, or
    None where it was not kept. ``spread`` is their variance over their error, or over
    their signal if that is less; it is 0 if they cannot be averaged.
    """

    scores: Array
    rows: Rows
    numbers: Array
    classes: Array
    method: str
    models: tuple[Any, ...] = ()
    spread: float = 0.0

    @property
    def input_type(self) -> str:
        """What a map must be told that the scores are."""
        return "proba" if self.method == "predict_proba" else "logits"

    @property
    def kept_models(self) -> list[Any]:
        """The folds' models that can be averaged."""
        return [each for each in self.models if each is not None]

    def first_entries(self) -> Array:
        """Return where each row is first scored, in row order.

        Repeated splits score a row again, and that makes it no more evidence.
        """
        return np.unique(self.numbers, return_index=True)[1]

    def take(self, entries: Array) -> "HeldOutScores":
        """Select some of the scores."""
        return self._replace(
            scores=self.scores[entries],
            rows=self.rows.take(entries),
            numbers=self.numbers[entries],
        )

    def as_sample(self) -> Sample:
        """Return the scores with their rows, of one label each."""
        return Sample.of(
            self.rows, check_scores(self.scores, self.input_type), self.classes
        )

    def for_maps(self, model: Any) -> "HeldOutScores":
        """Return the same scores with the features that a map after ``model`` reads."""
        features = features_or_X(model, self.rows.whole_X, self.rows.whole_features)
        rows = replace(self.rows, whole_X=None, whole_features=features, arguments={})
        return self._replace(rows=rows)

    def fit_calibrator(self, calibrator: Any, entries: Array, weight_type: str) -> Any:
        """Fit a copy of a calibrator to some of the scores."""
        rows = self.rows.take(entries)
        return fit_calibrator(
            calibrator,
            self.scores[entries],
            rows,
            self.input_type,
            self.classes,
            weight_type,
        )

    def calibrated(self, fitted: Any, entries: Array) -> Array:
        """Return what a fitted calibrator makes of some of the scores."""
        rows = self.rows.take(entries)
        features = rows.features if uses_features(fitted) else None
        scored = NewRows(self.scores[entries], rows.sensitive_features, features)
        return scores_of(
            fitted, scored, classes=self.classes, multilabel=rows.y.ndim == 2
        )

    @classmethod
    def of_scores(
        cls,
        rows: Rows,
        y: Any,
        sample_weight: Any,
        groups: Any,
        input_type: str,
        classes: Any,
        pos_label: Any = None,
    ) -> "HeldOutScores":
        """Take the rows' ``X`` as their scores, given the caller's own containers."""
        scores = check_scores(rows.whole_X, input_type)
        given = {"classes": classes, "groups": groups, "pos_label": pos_label}
        sample = check_sample(scores, rows.whole_X, y, sample_weight, **given)
        method = "decision_function" if scores.is_logits else "predict_proba"
        values = sample.scores.values[rows.positions]
        return cls(values, rows, np.arange(len(rows)), sample.classes, method)

    @classmethod
    def of_frozen(cls, model: Any, rows: Rows, method: str) -> "HeldOutScores":
        """Score all rows with a model that was fitted elsewhere."""
        multilabel = rows.y.ndim == 2
        classes = np.arange(rows.y.shape[1]) if multilabel else classes_of(model)
        refuse_too_many_scores(len(rows), len(classes), is_frozen=True)
        scores, method = checked_scores(model, rows, method, classes)
        held_out = cls(scores, rows, np.arange(len(rows)), classes, method)
        probed = held_out
        if multilabel:
            # The most even label has the most mistakes to show.
            at = rows.y.var(axis=0).argmax()
            rows = replace(rows, y=rows.y[:, at].astype(np.intp))
            probed = cls(scores[:, at], rows, held_out.numbers, np.arange(2), method)
        sample = probed.as_sample()
        refuse_memorised(model, rows, sample.scores, sample.y)
        return held_out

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
        ensemble: bool | str = False,
        rebalance: bool = True,
    ) -> "HeldOutScores":
        """Fit a copy of the model once per fold and score that fold's test rows.

        ``ensemble`` is as the wrapper takes it. To judge a model, turn ``rebalance``
        off: it tells each fold's model of the held-out labels, and would hide that a
        site has another base rate.
        """
        check_model(model)
        numbers = np.concatenate([test for _, test in splits])
        refuse_too_many_scores(len(numbers), len(classes), is_frozen=False)

        def run(splits: list[Split]) -> "HeldOutScores":
            averages = ensemble == "auto" and _can_average(model, rows, splits)
            kept = len(splits) if ensemble is True else MOST_AVERAGED * averages
            tasks = [
                (number, model, rows, split, classes, method, number <= kept)
                for number, split in enumerate(splits, start=1)
            ]
            results = run_parallel(score_fold, tasks, n_jobs, verbose, "Folds")
            scores, methods, fitted = zip(*results, strict=True)
            if ensemble is True and any(each is None for each in fitted):
                number = [each is None for each in fitted].index(True)
                absent = np.setdiff1d(classes, rows.y[splits[number][0]])
                raise ValueError(
                    f"In fold {number + 1} of cv, without the classes "
                    f"{listed(absent)}, the estimator needs other labels and cannot be "
                    f"averaged. Leave out ensemble=True. {CV_MEND}"
                )
            return cls(
                np.concatenate(scores),
                rows.take(numbers),
                numbers,
                classes,
                methods[0],
                fitted,
            )

        held_out = run(splits)
        if rows.y.ndim == 1 and rebalance:
            codes = encode_labels(rows.y, classes)
            if leaks_labels(splits, codes, held_out.as_sample().scores):
                held_out = run(rebalanced(splits, codes))
        if ensemble != "auto" or len(held_out.kept_models) < 2:
            return held_out
        # Folds of clusters differ by whole clusters, and their models seldom agree.
        spread = np.inf if rows.is_clustered else held_out._spread(rows)
        return held_out._replace(spread=spread)

    def _spread(self, rows: Rows) -> float:
        multilabel = rows.y.ndim == 2
        probe = rows.take(slice(None, None, 1 + len(rows) // PROBED_ROWS))
        some = slice(None, None, 1 + len(self.rows) // (10 * PROBED_ROWS))
        scores = [
            to_numpy(
                scores_of(each, probe, self.method, self.classes, multilabel=multilabel)
            )
            for each in self.kept_models
        ]
        held_out, *by_model = _as_chances(
            [self.scores[some], *scores], self.input_type, multilabel
        )
        y = self.rows.y[some]
        if not multilabel:
            y = encode_labels(y, self.classes)[:, None] == np.arange(len(self.classes))
        yardstick = min(np.square(held_out - y).mean(), held_out.var(axis=0).mean())
        return float(ratio(np.var(by_model, axis=0).mean(), yardstick, 0.0))


def _can_average(model: Any, rows: Rows, splits: list[Split]) -> bool:
    """Tell whether the folds' models have seen what a fit to all rows would see."""
    trained = np.bincount(
        np.concatenate([train for train, _ in splits[:MOST_AVERAGED]]),
        minlength=len(rows),
    )
    # Folds that look ahead never train on the latest rows.
    is_whole = (trained > 0).mean() > 0.99 and trained.mean() >= 0.6 * min(
        len(splits), MOST_AVERAGED
    )
    return is_whole and not get_tags(model).input_tags.pairwise


def _as_chances(parts: list[Array], input_type: str, multilabel: bool) -> list[Array]:
    """Return probabilities, after bringing margins to the usual spread of logits."""
    if input_type == "proba":
        return parts
    finite = parts[0][np.isfinite(parts[0])]
    scale = 2 / (finite.std() or 1.0)
    return [
        expit(scale * each) if multilabel else softmax(scale * each, axis=1)
        for each in parts
    ]
