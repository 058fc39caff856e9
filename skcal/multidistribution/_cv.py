"""Choosing the ambiguity set on held-out rows."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._arrays import Array, to_numpy
from .._estimator import atomic_fit, run_parallel
from .._inputs import Membership, Rows, check_number, encode_labels
from .._misreads import Split
from .._models import unwrap
from .._noise import Observations
from ..ambiguity import AmbiguitySet, ChiSquareBall, Simplex
from ..ambiguity._sets import check_ambiguity
from ..calibrators import BaseCalibrator
from ..losses import get_loss
from ._estimator import MinMaxEstimator
from ._selection import HeldOutLosses, choose_candidate
from ._training import Training, blended_proba

DEFAULT_RADII = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)


class MultiDistributionCalibratorCV(MinMaxEstimator):
    """A min-max fit that is only as robust as held-out rows show to be worthwhile.

    Each candidate set is fitted on the training folds and scored by its worst group's
    out-of-fold loss. The winner has the largest gain over the first candidate, by
    default the pooled fit, after a discount for noise. It is refitted on all rows.

    Parameters
    ----------
    estimator : classifier or calibration map
        As in [`MultiDistributionCalibrator`][skcal.MultiDistributionCalibrator].
    ambiguities : list of AmbiguitySet, default=None
        The candidates, from least to most robust. None is chi-square balls of radius
        0, 0.1, 0.3, 1, 3 and 10, then the simplex (unless ``over="rows"``).
    cv : int, splitter or iterable of splits, default=5
        An integer deals rows to folds as for a map, by group and class.
    caution : float, default=0.45
        How many standard errors count against a candidate's gain over the first. More
        guards better against noise, and gives up more of the real gains.
    loss : {"log", "brier"}, default="log"
        The loss to fit and to compare.
    objective : {"risk", "regret"}, default="risk"
        With regret, each group's baseline is also subtracted from its held-out loss.
    baseline : {"held_out", "fit"}, default="held_out"
        What regret is measured from.
    over : {"groups", "classes", "rows"}, default="groups"
        What is reweighted. Classes are compared by the worst class. Rows are compared
        by the worst group, so they need groups too.
    shrinkage, intersect
        As in [`MultiDistributionCalibrator`][skcal.MultiDistributionCalibrator]. Each
        fold pools its own rows, and a set of radius 0 is the plain pooled fit.
    sensitive_column : str, int or list of them, default=None
        The columns of ``X`` that give the groups, instead of ``sensitive_features``.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        What ``sample_weight`` holds; see [`BaseCalibrator`][skcal.BaseCalibrator].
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
        The chosen set. The other attributes of
        [`MultiDistributionCalibrator`][skcal.MultiDistributionCalibrator] describe its
        fit to all rows.
    best_index_ : int
        Its position among the candidates.
    cv_results_ : dict
        An entry per candidate under ``"ambiguity"``, ``"worst_group_loss"``,
        ``"mean_loss"``, ``"gain"`` and ``"gain_standard_error"``. The gain is the fall
        in worst-group loss from the first candidate, averaged over the uncertainty in
        which group is worst. It converts to a DataFrame.

    See Also
    --------
    skcal.MultiDistributionCalibrator
    skcal.plot.RobustnessDisplay

    References
    ----------
    Verma, Fischer and Nalisnick, "On Calibration in Multi-Distribution Learning",
    FAccT 2025.

    Examples
    --------
    >>> from skcal import HistogramBinning, MultiDistributionCalibratorCV
    >>> y = [1] * 100 + [0] * 900 + [1] * 140 + [0] * 60
    >>> site = ["large"] * 1000 + ["small"] * 200
    >>> fair = MultiDistributionCalibratorCV(HistogramBinning())
    >>> _ = fair.fit([0.3] * 1200, y, sensitive_features=site)
    >>> fair.cv_results_["worst_group_loss"][[0, -1]].round(1)
    array([1.2, 0.7])
    >>> fair.predict_proba([0.3]).round(1)
    array([[0.5, 0.5]])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        ambiguities: Any = None,
        cv: Any = 5,
        caution: float = 0.45,
        loss: str = "log",
        objective: str = "risk",
        baseline: str = "held_out",
        over: str = "groups",
        shrinkage: float | str = "auto",
        intersect: bool = True,
        sensitive_column: Any = None,
        weight_type: str = "auto",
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
        self.baseline = baseline
        self.over = over
        self.shrinkage = shrinkage
        self.intersect = intersect
        self.sensitive_column = sensitive_column
        self.weight_type = weight_type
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
        *,
        features: Any = None,
    ) -> Self:
        """Choose an ambiguity set, then fit it to all rows.

        Parameters
        ----------
        X : array-like
            What ``estimator`` takes: scores for a map, features for a model.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, as ``weight_type`` says.
        sensitive_features : array-like or DataFrame, default=None
            The group of each row. Several columns give their intersections,
            unless ``intersect=False``.
        groups : array-like of shape (n_samples,), default=None
            Equal for rows that are not independent; not the groups to be fair to.
        features : array-like or DataFrame, default=None
            The rows' own columns, for a map that uses them.

        Returns
        -------
        self
        """
        caution = check_number("caution", self.caution, at_least=0)
        training = self._training(
            X, y, sample_weight, sensitive_features, groups, features
        )
        reweighted = training.populations(self.over).names
        candidates = [self._check_set(each, reweighted) for each in self._candidates()]
        compared = training.populations(
            "classes" if self.over == "classes" else "groups"
        )
        folds = training.learner.folds(self.cv, compared.cells, training.read_rows)

        held_out = HeldOutLosses(len(candidates), len(compared))
        if len(compared) > 1 or self.over == "rows":
            self._cross_validate(held_out, training, compared, candidates, folds)
        self.best_index_, results = choose_candidate(held_out, caution)
        scale = training.learner.loss.scale(len(training.learner.classes))
        results = {name: scale * each for name, each in results.items()}
        self.cv_results_ = {"ambiguity": candidates, **results}
        self._solve(training, candidates[self.best_index_])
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

    def _needs_populations(self) -> bool:
        return self.over != "classes"

    def _cross_validate(
        self,
        held_out: HeldOutLosses,
        training: Training,
        compared: Membership,
        candidates: list[AmbiguitySet],
        folds: list[Split],
    ) -> None:
        # Workers need no splits, and a generator of them cannot be copied.
        settings = clone(copy(self).set_params(cv=None, ambiguities=None))
        last = unwrap(settings.estimator).model
        if isinstance(last, BaseCalibrator):
            # A fold may lack a class, and could not tell the columns by itself.
            last.set_params(classes=training.learner.classes)
        # Unlike maps, most classifiers cannot be fitted to a single class.
        fewest = 1 if isinstance(last, BaseCalibrator) else 2
        usable = [f for f in folds if len(set(training.learner.y[f[0] > 0])) >= fewest]
        if not usable:
            raise ValueError(
                "No split of cv has test rows, and training rows of enough classes. "
                "Pass more rows, or use MultiDistributionCalibrator with one set."
            )
        tasks = [
            (settings, training.read_rows, compared, candidates, *f) for f in usable
        ]
        try:
            outcomes = run_parallel(
                _score_fold, tasks, self.n_jobs, self.verbose, "Folds"
            )
        except ValueError as error:
            y = training.learner.y
            if all(set(y[train > 0]) == set(y) for train, _ in usable):
                raise
            raise ValueError(
                f"Some fold of cv lacks a class, and the estimator failed: {error} "
                "Pass a splitter that trains on every class in each fold."
            ) from error
        losses, weight, baselines = zip(*outcomes, strict=True)
        tested = np.concatenate([np.flatnonzero(each) for each in weight])
        rows = training.learner.rows.take(tested).reweighted(
            np.concatenate([w[w > 0] for w in weight])
        )
        every = np.hstack(losses)
        codes = compared.codes[:, tested]
        evidence = Observations.of(rows).effective_weights(
            *((every[-1] - every[0], each) for each in codes)
        )
        for each, subtracted in zip(codes, np.hstack(baselines), strict=True):
            held_out.record(every, evidence, each, subtracted)


def _score_fold(
    settings: MultiDistributionCalibratorCV,
    rows: Rows,
    compared: Membership,
    candidates: list[AmbiguitySet],
    train_weight: Array,
    test_weight: Array,
) -> tuple[Array, Array, Array]:
    """Fit every candidate on one fold.

    Return the held-out losses, each row's weight, and held-out baselines.
    """
    estimator, loss = settings.estimator, get_loss(settings.loss)
    train = rows.reweighted(train_weight)
    training, over = Training(estimator, train, loss, weight_type=None), settings.over
    membership, present = compared.take(train_weight > 0)
    if over == "rows":
        membership = training.populations(over)
    game, trained_baselines = training.game(
        membership, over, settings._regret_baseline(), settings.shrinkage, 1
    )
    classes = training.learner.classes
    test = replace(rows.reweighted(test_weight), sensitive_features=None)
    # No candidate can predict a class that the fold lacks, so it cannot rank them.
    known = np.isin(test.y, classes)
    y_test = encode_labels(test.y[known], classes)
    row_losses, tol = [], max(settings.tol, training.learner.resolution)
    for candidate in candidates:
        ambiguity, learner = (
            candidate._for_populations(membership.names),
            training.learner,
        )
        if ambiguity._is_pooled():
            members, mix = training.estimators(learner, [learner.pooled]), np.ones(1)
        else:
            adversary = game.adversary(ambiguity)
            saddle = game.play(adversary, tol, settings.max_iter, certify=False)
            saddle.warn_if_unfinished(tol)
            members = training.estimators(game.learner, saddle.blend.members)
            mix = saddle.blend.mix
        proba = to_numpy(blended_proba(members, mix, test, classes, train))
        row_losses.append(loss(proba[known], y_test))
    baselines = np.zeros(len(compared))
    if over != "rows":
        baselines[present] = trained_baselines
    test_weight = test_weight * np.isin(rows.y, classes)
    return (
        np.array(row_losses),
        test_weight,
        baselines[compared.codes[:, test_weight > 0]],
    )
