"""Choosing the ambiguity set on held-out rows."""

import warnings
from collections.abc import Iterator
from copy import copy
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import check_cv

from .._fitting import atomic_fit
from .._parallel import run_parallel
from .._scores import Array
from .._validation import check_integer, check_number, encode_labels
from .._wrapping import final_step, take_rows
from ..ambiguity import AmbiguitySet, ChiSquareBall, Simplex
from ..ambiguity._sets import check_ambiguity
from ..calibrators import BaseCalibrator
from ..losses import get_loss
from ._estimator import MinMaxEstimator, warnings_once
from ._folds import feature_contents, held_out_fractions, score_contents
from ._learners import MapLearner
from ._selection import HeldOutLosses, choose_candidate
from ._training import Training, blended_proba

DEFAULT_RADII = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)


class _Fold(NamedTuple):
    """Positions in the caller's input, with the weight and group that each has."""

    rows: Array
    weight: Array
    codes: Array


class MultiDistributionCalibratorCV(MinMaxEstimator):
    """A min-max fit that is only as robust as held-out rows show to be worthwhile.

    Each candidate set is fitted on the training folds and scored by its worst group's
    out-of-fold loss. The winner has the largest gain over the first candidate, by
    default the pooled fit, after a discount for noise. It is refitted on all rows.

    Parameters
    ----------
    estimator : classifier or calibration map
        As in :class:`MultiDistributionCalibrator`.
    ambiguities : list of AmbiguitySet, default=None
        The candidates, from least to most robust. None is chi-square balls of radius
        0, 0.1, 0.3, 1, 3 and 10, then the simplex (unless ``over="rows"``).
    cv : int, splitter or iterable of splits, default=5
        An integer gives folds stratified by group and class.
    caution : float, default=0.45
        How many standard errors count against a candidate's gain over the first. More
        guards better against noise, and gives up more of the real gains.
    loss : {"log", "brier"}, default="log"
        The loss to fit and to compare.
    objective : {"risk", "regret"}, default="risk"
        With regret, each group's baseline is also subtracted from its held-out loss.
    over : {"groups", "classes", "rows"}, default="groups"
        What is reweighted. Classes are compared by the worst class. Rows are compared
        by the worst group, so they need groups too.
    sensitive_column : str, int or list of them, default=None
        The columns of ``X`` that give the groups, instead of ``sensitive_features``.
    tol : float, default=1e-4
        The duality gap at which each fit stops.
    max_iter : int, default=100
        The most weighted fits to make for one candidate on one fold.
    n_jobs : int, default=None
        Workers for the folds.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    ambiguity_ : AmbiguitySet
        The chosen set. The other attributes of :class:`MultiDistributionCalibrator`
        describe its fit to all rows.
    best_index_ : int
        Its position among the candidates.
    cv_results_ : dict
        An entry per candidate under ``"ambiguity"``, ``"worst_group_loss"``,
        ``"mean_loss"``, ``"gain"`` and ``"gain_standard_error"``. The gain is the fall
        in worst-group loss from the first candidate, averaged over the uncertainty in
        which group is worst. It converts to a DataFrame.

    Examples
    --------
    >>> from skcal import HistogramBinning, MultiDistributionCalibratorCV
    >>> y = [1] * 100 + [0] * 900 + [1] * 140 + [0] * 60
    >>> site = ["large"] * 1000 + ["small"] * 200
    >>> fair = MultiDistributionCalibratorCV(HistogramBinning())
    >>> _ = fair.fit([0.3] * 1200, y, sensitive_features=site)
    >>> fair.cv_results_["worst_group_loss"][[0, -1]].round(1)
    array([1.2, 0.7])
    >>> fair.predict_proba([0.3]).round(2)
    array([[0.5, 0.5]])
    """

    __metadata_request__fit: ClassVar = {
        "sample_weight": True,
        "sensitive_features": True,
        "groups": True,
    }

    def __init__(
        self,
        estimator: Any,
        *,
        ambiguities: Any = None,
        cv: Any = 5,
        caution: float = 0.45,
        loss: str = "log",
        objective: str = "risk",
        over: str = "groups",
        sensitive_column: Any = None,
        tol: float = 1e-4,
        max_iter: int = 100,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.ambiguities = ambiguities
        self.cv = cv
        self.caution = caution
        self.loss = loss
        self.objective = objective
        self.over = over
        self.sensitive_column = sensitive_column
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        sensitive_features: Any = None,
        groups: Any = None,
    ) -> Self:
        """Choose an ambiguity set, then fit it to all rows.

        Parameters
        ----------
        X : array-like
            What ``estimator`` takes: scores for a map, features for a model.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, which count as repeated rows.
        sensitive_features : array-like or DataFrame, default=None
            The group of each row. Several columns give their intersections.
        groups : array-like of shape (n_samples,), default=None
            For a splitter such as ``GroupKFold``; not the groups to be fair to.

        Returns
        -------
        self
        """
        self._check_parameters(y)
        caution = check_number("caution", self.caution, at_least=0)
        membership = self._membership(X, sensitive_features)
        if self.over == "rows" and membership is None:
            raise ValueError(
                "Sets over rows are compared by the worst group's held-out loss. Pass "
                "sensitive_features, or use MultiDistributionCalibrator with one set."
            )
        training = Training(self.estimator, X, y, sample_weight, get_loss(self.loss))
        reweighted, _ = training.groups(self.over, membership)
        candidates = [self._check_set(each, reweighted) for each in self._candidates()]
        names, codes = training.groups(
            "classes" if self.over == "classes" else "groups", membership
        )
        assert codes is not None
        folds = list(self._folds(training, X, codes, groups))

        held_out = HeldOutLosses(len(candidates), len(names))
        if len(names) > 1 or self.over == "rows":
            self._cross_validate(held_out, training, X, names, candidates, folds)
        self.best_index_, results = choose_candidate(held_out, caution)
        self.cv_results_ = {"ambiguity": candidates, **results}
        self._solve(training, X, membership, candidates[self.best_index_])
        self._warn_without_groups(membership)
        return self

    def _candidates(self) -> list[AmbiguitySet]:
        if self.ambiguities is None:
            balls: list[AmbiguitySet] = [ChiSquareBall(each) for each in DEFAULT_RADII]
            return balls if self.over == "rows" else [*balls, Simplex()]
        if not isinstance(self.ambiguities, list | tuple) or not self.ambiguities:
            raise ValueError(
                "ambiguities must be a list of ambiguity sets, from least to most "
                f"robust; got {self.ambiguities!r}."
            )
        return [check_ambiguity(each, "ambiguities") for each in self.ambiguities]

    def _folds(
        self, training: Training, X: Any, codes: Array, groups: Any
    ) -> Iterator[tuple[_Fold, _Fold]]:
        learner = training.learner

        def part(fraction: Array) -> _Fold:
            used = np.flatnonzero(fraction)
            weight = (learner.weight * fraction)[used]
            return _Fold(training.rows[used], weight, codes[used])

        if isinstance(self.cv, Integral) or self.cv is None:
            if groups is not None:
                raise ValueError(
                    "groups is for a splitter such as cv=GroupKFold(), and an integer "
                    "cv would ignore it. The groups to be fair to are "
                    "sensitive_features."
                )
            n_folds = check_integer("cv", 5 if self.cv is None else self.cv, at_least=2)
            if isinstance(learner, MapLearner):
                contents = score_contents(learner.sample)
            else:
                contents = feature_contents(X, training.n_rows)[training.rows]
            _, strata = np.unique(
                codes * len(learner.classes) + learner.y, return_inverse=True
            )
            for held in held_out_fractions(strata, contents, learner.weight, n_folds):
                yield part(1 - held), part(held)
            return
        for split in check_cv(self.cv).split(X, training.labels, groups):
            positions = np.arange(training.n_rows)
            train, test = (
                np.bincount(positions[rows], minlength=training.n_rows)[training.rows]
                for rows in split
            )
            yield part(train), part(test)

    def _cross_validate(
        self,
        held_out: HeldOutLosses,
        training: Training,
        X: Any,
        names: Array,
        candidates: list[AmbiguitySet],
        folds: list[tuple[_Fold, _Fold]],
    ) -> None:
        # Workers need no splits, and a generator of them cannot be copied.
        settings = clone(copy(self).set_params(cv=None, ambiguities=None))
        last = final_step(settings.estimator)
        if isinstance(last, BaseCalibrator):
            # A fold may lack a class, and could not tell the columns by itself.
            last.set_params(classes=training.learner.classes)
        # Unlike maps, most classifiers cannot be fitted to a single class.
        fewest = 1 if isinstance(last, BaseCalibrator) else 2
        usable = [
            (train, test)
            for train, test in folds
            if len(test.rows) and len(set(training.labels[train.rows])) >= fewest
        ]
        if not usable:
            raise ValueError(
                "No split of cv has test rows, and training rows of enough classes. "
                "Pass more rows, or use MultiDistributionCalibrator with one set."
            )
        tasks = [(settings, X, training.labels, names, candidates, *f) for f in usable]
        outcomes = run_parallel(_score_fold, tasks, self.n_jobs, self.verbose, "Folds")
        with warnings_once() as caught:
            for losses, raised in outcomes:
                held_out.add(losses)
                caught += raised


def _score_fold(
    settings: MultiDistributionCalibratorCV,
    X: Any,
    labels: Array,
    names: Array,
    candidates: list[AmbiguitySet],
    train: _Fold,
    test: _Fold,
) -> tuple[HeldOutLosses, list[warnings.WarningMessage]]:
    """Fit every candidate on one fold. Warnings are returned, as workers lose them."""
    estimator, loss = settings.estimator, get_loss(settings.loss)
    X_train = take_rows(estimator, X, train.rows, train.rows)
    X_test = take_rows(estimator, X, test.rows, train.rows)
    present, codes = np.unique(train.codes, return_inverse=True)
    over_rows = settings.over == "rows"
    groups = train.rows if over_rows else names[present]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        training = Training(
            estimator, X_train, labels[train.rows], train.weight, loss, is_fold=True
        )
        game = training.game(
            groups, None if over_rows else codes, settings.objective, 1
        )
        classes = training.learner.classes
        # No candidate can predict a class that the fold lacks, so it cannot rank them.
        known = np.isin(labels[test.rows], classes)
        y_test = encode_labels(labels[test.rows][known], classes)
        row_losses = []
        for candidate in candidates:
            saddle = game.play(
                candidate._for_groups(groups),
                settings.tol,
                settings.max_iter,
                certify=False,
            )
            saddle.warn_if_unfinished(settings.tol)
            members = training.estimators(saddle.blend)
            proba = blended_proba(members, saddle.blend.mix, X_test, classes)
            row_losses.append(loss(proba[known], y_test))
    baselines = np.zeros(len(names))
    if not over_rows:
        baselines[present] = game.baselines
    losses = HeldOutLosses(len(candidates), len(names))
    losses.record(
        np.array(row_losses), test.weight[known], test.codes[known], baselines
    )
    return losses, [
        warnings.WarningMessage(each.message, each.category, each.filename, each.lineno)
        for each in caught
    ]
