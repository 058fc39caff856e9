"""The min-max estimator."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._arrays import Array, is_tensor, like_input, to_numpy
from .._estimator import ProbabilityEstimator, atomic_fit, is_map
from .._inputs import (
    HOW_TO_PASS_GROUPS,
    MAX_POPULATIONS,
    NewRows,
    check_flag,
    check_integer,
    check_number,
    check_option,
    check_rows,
    choose_populations,
    population_index,
    warn,
    warnings_once,
)
from .._models import mirror_input, mirror_tags, reads_scores, unwrap, uses_features
from .._noise import WEIGHT_TYPES
from ..ambiguity import AmbiguitySet, Simplex
from ..ambiguity._sets import check_ambiguity
from ..calibrators import BaseCalibrator
from ..calibrators._multicalibration import blind_to
from ..losses import get_loss
from ._baselines import BASELINES, refuse_memorising, warn_of_small_populations
from ._learners import Learner
from ._training import Training, blended_proba, check_estimator

FEW_ROWS_PER_CLASS = 100
# What float32 passes and the clip of the log loss can add to a measured gap.
GAP_ROUNDING = 1e-6


class MinMaxEstimator(ProbabilityEstimator):
    """What the plain and the cross-validated estimator share."""

    estimator: Any
    loss: str
    objective: str
    baseline: str
    over: str
    shrinkage: float | str
    intersect: bool
    sensitive_column: Any
    tol: float
    max_iter: int
    n_jobs: int | None
    verbose: bool

    def predict_proba(self, X: Any, *, features: Any = None) -> Array:
        """Return the min-max probabilities, which do not depend on a row's group.

        Parameters
        ----------
        X : array-like
            What ``estimator`` takes.
        features : array-like or DataFrame, default=None
            As in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self, "estimators_")
        # A model was fitted to NumPy's arrays, and may take no others.
        given = X if not is_tensor(X) or self._reads_scores() else to_numpy(X)
        proba = blended_proba(
            self.estimators_,
            self.estimator_weights_,
            NewRows(given, features=features),
            self.classes_,
        )
        return like_input(proba, X)

    @property
    def summary_(self) -> pd.DataFrame:
        """Q* as a table, with each group's training loss before and after."""
        check_is_fitted(self, "estimators_")
        columns = {
            "rows": self._group_rows,
            "share": self.group_shares_,
            "weight": self.group_weights_,
            "pooled_loss": self._pooled_losses,
            "loss": self.group_losses_,
        }
        index = population_index(self.groups_, tuple(self._group_levels))
        return pd.DataFrame(columns, index)

    def _check_parameters(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )
        check_estimator(self.estimator)
        get_loss(self.loss)
        check_option("objective", self.objective, ("risk", "regret"))
        check_option("baseline", self.baseline, BASELINES)
        check_option("over", self.over, ("groups", "classes", "rows"))
        if self.shrinkage != "auto":
            if isinstance(self.shrinkage, str):
                raise ValueError(
                    f"shrinkage must be 'auto' or a number; got {self.shrinkage!r}."
                )
            check_number("shrinkage", self.shrinkage, at_least=0)
        check_number("tol", self.tol, above=0)
        check_integer("max_iter", self.max_iter, at_least=1)
        check_flag("verbose", self.verbose)
        if self.objective == "regret" and self.over != "groups":
            raise ValueError(
                f"objective='regret' needs over='groups': fitted by itself, each of "
                f"the {self.over} has one label and no loss. Use objective='risk'."
            )

    def _regret_baseline(self) -> str | None:
        return self.baseline if self.objective == "regret" else None

    def _reads_scores(self) -> bool:
        return reads_scores(self.estimator)

    def _uses_features(self) -> bool:
        return uses_features(self.estimator)

    def _training(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        sensitive_features: Any,
        groups: Any,
        features: Any,
    ) -> Training:
        """Check the arguments of ``fit``."""
        self._check_parameters(y)
        if self.sensitive_column is not None and is_map(self.estimator):
            raise ValueError(
                "sensitive_column cannot be read around a calibration map, whose X "
                "holds only scores. Set it on RecalibratedClassifier, or pass "
                "sensitive_features."
            )
        membership = choose_populations(X, self.sensitive_column, sensitive_features)
        if membership is None and self._needs_populations():
            raise ValueError(
                f"{type(self).__name__} got no groups, so it has no worst group to "
                f"fit for. {HOW_TO_PASS_GROUPS} To guard against other shifts, use "
                "MultiDistributionCalibrator with over='classes' or over='rows'."
            )
        rows = check_rows(
            to_numpy(X),
            y,
            sample_weight,
            groups=groups,
            sensitive_features=membership if self._needs_populations() else None,
            features=features,
            intersect=self.intersect,
        )
        check_option("weight_type", self.weight_type, WEIGHT_TYPES)
        estimator = self.estimator
        if not unwrap(estimator).steps:
            estimator = blind_to(estimator, self.sensitive_column, rows)
        training = Training(estimator, rows, get_loss(self.loss), self.weight_type)
        with warnings_once():
            refuse_memorising(training.learner)
        return training

    def _needs_populations(self) -> bool:
        return self.over == "groups"

    def _check_set(self, ambiguity: AmbiguitySet, groups: Array) -> AmbiguitySet:
        if self.over == "rows" and type(ambiguity) is Simplex:
            raise ValueError(
                "The simplex over rows puts all weight on the worst single row, so one "
                "noisy label would decide the fit. With over='rows', pass "
                "ambiguity=CVaR(alpha), KLBall(radius) or ChiSquareBall(radius)."
            )
        if len(groups) > MAX_POPULATIONS and not ambiguity._has_closed_form():
            raise ValueError(
                f"{type(ambiguity).__name__} needs a cvxpy variable for each of "
                f"{len(groups):,} {self.over}, above the limit of "
                f"{MAX_POPULATIONS:,}. Give it a worst_case method, or use CVaR, "
                "KLBall or ChiSquareBall."
            )
        return ambiguity._for_populations(groups)

    def _solve(self, training: Training, ambiguity: AmbiguitySet) -> None:
        """Play the game on all rows, and measure what its answer really does."""
        learner, membership = training.learner, training.populations(self.over)
        ambiguity = self._check_set(ambiguity, membership.names)
        tol, baseline = max(self.tol, learner.resolution), self._regret_baseline()
        shrinkage = 0 if ambiguity._is_pooled() else self.shrinkage
        with warnings_once() as caught:
            game, baselines = training.game(
                membership, self.over, baseline, shrinkage, self.n_jobs
            )
            adversary = game.adversary(ambiguity)
            saddle = game.play(adversary, tol, self.max_iter, verbose=self.verbose)
            saddle = game.sharpen(saddle, adversary, tol, self.max_iter)
        pooled = training.estimators(learner, [learner.pooled])
        self.estimators_ = training.estimators(game.learner, saddle.blend.members)
        self.estimator_weights_ = saddle.blend.mix
        self.classes_ = learner.classes
        mirror_input(self, self.estimators_[0])

        pooled_losses = learner.loss(training.proba(pooled, np.ones(1)), learner.y)
        proba = training.proba(self.estimators_, self.estimator_weights_)
        losses = learner.loss(proba, learner.y)
        self.ambiguity_ = deepcopy(ambiguity)
        self.groups_, self.group_shares_ = membership.names, game.shares
        scale = learner.loss.scale(len(self.classes_))
        self.group_weights_, self.group_baselines_ = saddle.weights, scale * baselines
        self.group_losses_ = scale * game.population_means(losses)
        self._pooled_losses = scale * game.population_means(pooled_losses)
        self._group_rows = membership.totals(np.ones(len(losses))).astype(int)
        self._group_levels = list(membership.levels)
        self.worst_case_loss_ = ambiguity._largest_mean(
            self.group_losses_ - self.group_baselines_, game.shares
        )
        upper = saddle.blend.bound
        # Out-of-fold losses, and those of sampled labels, cannot be measured again.
        if isinstance(player := game.learner, Learner) and not learner.resolution:
            aimed = game.population_means(learner.loss.expected(proba, player.targets))
            upper = adversary.worst_case(aimed - game.baselines) + saddle.blend.penalty
        self.duality_gap_ = scale * max(upper - saddle.entropy, 0.0)
        self.certified_ = bool(
            player.exact
            and not any(issubclass(kind, ConvergenceWarning) for _, kind in caught)
            and upper - saddle.entropy > -GAP_ROUNDING
            # Cross-fitted steps, as in TargetEncoder, predict on other features.
            and abs(upper - saddle.blend.bound) <= GAP_ROUNDING
        )
        size, factor = learner.effective_size(losses), saddle.weights / game.shares
        self.effective_sample_size_ = float(
            size / np.average(membership.by_row(factor) ** 2, weights=learner.weight)
        )
        self.n_iter_ = saddle.n_fits
        saddle.warn_if_unfinished(tol)
        if not game.price:
            if baseline == "fit":
                sizes = size * game.shares * len(membership.codes)
                warn_of_small_populations(learner, membership.names, sizes)
            self._warn_of_few_rows(size)
        last = unwrap(self.estimators_[self.estimator_weights_.argmax()]).model
        if isinstance(last, BaseCalibrator):
            last._warn_of_bounds()

    def _warn_of_few_rows(self, size: float) -> None:
        """Say if Q* leaves little of the rows; a set chosen out of fold need not."""

    def __sklearn_tags__(self) -> Tags:
        tags = mirror_tags(super().__sklearn_tags__(), self.estimator)
        inner = get_tags(self.estimator).classifier_tags
        if inner is not None:
            tags.classifier_tags.multi_class = inner.multi_class
            tags.classifier_tags.poor_score = inner.poor_score
        # Probabilities are float64 whatever X is.
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


def held_min_max(model: Any) -> MinMaxEstimator | None:
    """Return the min-max estimator that a model is, or holds once it is fitted."""
    inner = unwrap(model).model
    if isinstance(inner, MinMaxEstimator):
        return inner
    for name in ("calibrator_", "estimator_"):
        held = getattr(inner, name, None)
        if held is not None and (found := held_min_max(held)) is not None:
            return found
    return None


class MultiDistributionCalibrator(MinMaxEstimator):
    """Fit a map or a classifier to minimise its worst loss over mixtures of groups.

    The best answer to the mixture Q* of largest entropy is the min-max predictor. Q* is
    found by a few weighted fits of ``estimator``, and the result is a blend of them.

    By default the game is played on partially pooled estimates of each group's law,
    so a small group's noise does not steer it. Where groups do not differ, the result
    is about the pooled fit. The predictor is not calibrated within each group.

    Parameters
    ----------
    estimator : classifier or calibration map
        It needs ``predict_proba``, and a ``fit`` that takes ``sample_weight``. In a
        pipeline the weights go to the final step. Q* comes from training losses, so
        a model that memorises, such as a forest, is refused: fit only its map.
    ambiguity : AmbiguitySet, default=None
        The mixtures to guard against. None is ``Simplex()``: the worst group.
    loss : {"log", "brier"}, default="log"
        The Brier score is summed over classes, and halved if there are two.
    objective : {"risk", "regret"}, default="risk"
        Regret subtracts from each group the loss of ``estimator`` fitted to that group
        alone, so that a group does not count as worst merely for being noisy.
    baseline : {"held_out", "fit"}, default="held_out"
        How regret finds that loss. ``"held_out"`` takes the pooled fit's loss less what
        the group gains out of fold from its own fit, beyond what noise explains.
        ``"fit"`` takes the training loss of its own fit, which flatters a small group.
    over : {"groups", "classes", "rows"}, default="groups"
        What is reweighted. Classes guard against label shift, and rows against any
        shift within ``ambiguity``; neither uses group membership.
    shrinkage : "auto" or float, default="auto"
        How far each group's labels are pooled, with ``over="groups"``. ``"auto"``
        learns how much the groups differ. A number gives a group of ``n`` rows
        ``n / (n + shrinkage)`` of its own labels, and the rest of the pooled fit. 0 is
        the exact program on the observed labels.
    intersect : bool, default=True
        Whether several columns give their intersections. If False, each value of each
        column is a group, and the groups overlap.
    sensitive_column : str, int or list of them, default=None
        The columns of ``X`` that give the groups, instead of ``sensitive_features``.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        What ``sample_weight`` holds; see [`BaseCalibrator`][skcal.BaseCalibrator].
    tol : float, default=1e-4
        The duality gap at which to stop.
    max_iter : int, default=100
        The most weighted fits to make.
    n_jobs : int, default=None
        Workers for the fits to single groups that regret needs.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    summary_ : DataFrame
        A row per group: its ``rows``, its ``share``, its ``weight`` in Q*, and its
        training loss under the pooled fit, ``pooled_loss``, and this one, ``loss``.
    groups_ : ndarray of shape (n_groups,)
        The sorted groups: tuples for intersections, ``(column, value)`` with
        ``intersect=False``, and positions for ``over="rows"``.
    group_weights_ : ndarray of shape (n_groups,)
        Q*, a mixture whose entropy is within the gap of the largest. Where groups are
        alike, quite different mixtures come that close.
    group_shares_ : ndarray of shape (n_groups,)
        The observed mixture. Overlapping groups divide each row's weight between them.
    group_losses_ : ndarray of shape (n_groups,)
        The measured training loss of each group.
    group_baselines_ : ndarray of shape (n_groups,)
        What regret subtracts from those losses; zeros for risk.
    worst_case_loss_ : float
        The measured training loss, or regret, of the worst mixture in the set.
    duality_gap_ : float
        How far the worst case, plus any penalty of ``estimator``, lies above the
        largest entropy found. With shrinkage both are on the pooled laws, and allow for
        the penalty and the floor on the weights.
    certified_ : bool
        Whether the gap proves that no other parameters do better by more. That needs
        fits that are exact and convex: scaling maps and ridge or unpenalised
        ``LogisticRegression`` with log loss, or ``HistogramBinning`` with either loss.
    effective_sample_size_ : float
        The number of equally weighted rows that would be as informative as Q*.
    n_iter_ : int
        The number of weighted fits.
    estimators_ : list of estimators
        The fitted members: one if parameters could be blended, otherwise several.
    estimator_weights_ : ndarray
        The weight of each member's probabilities.
    ambiguity_ : AmbiguitySet
        The set that was used.
    classes_ : ndarray of shape (n_classes,)
        The label of each output column.

    See Also
    --------
    skcal.MultiDistributionCalibratorCV
    skcal.metrics.group_report

    References
    ----------
    Verma, Fischer and Nalisnick, "On Calibration in Multi-Distribution Learning",
    FAccT 2025.

    Examples
    --------
    Two sites get the same score, but one has 20% positives and the other 70%.

    >>> from skcal import HistogramBinning, MultiDistributionCalibrator
    >>> y = [1] * 20 + [0] * 80 + [1] * 70 + [0] * 30
    >>> site = ["north"] * 100 + ["south"] * 100
    >>> fair = MultiDistributionCalibrator(HistogramBinning(), shrinkage=0, tol=1e-7)
    >>> _ = fair.fit([0.3] * 200, y, sensitive_features=site)
    >>> fair.group_weights_.round(2), fair.predict_proba([0.3]).round(2)
    (array([0.4, 0.6]), array([[0.5, 0.5]]))
    """

    def __init__(
        self,
        estimator: Any,
        *,
        ambiguity: AmbiguitySet | None = None,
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
        self.ambiguity = ambiguity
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
        *,
        groups: Any = None,
        features: Any = None,
    ) -> Self:
        """Find Q* and the min-max predictor.

        Parameters
        ----------
        X : array-like
            What ``estimator`` takes: scores for a map, features for a model.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, as ``weight_type`` says. A pipeline's earlier steps get them
            only by requesting them through metadata routing.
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
        ambiguity = check_ambiguity(self.ambiguity)
        training = self._training(
            X, y, sample_weight, sensitive_features, groups, features
        )
        self._solve(training, ambiguity)
        return self

    def _warn_of_few_rows(self, size: float) -> None:
        effective = self.effective_sample_size_
        if effective < min(FEW_ROWS_PER_CLASS * len(self.classes_), 0.499 * size):
            by_group = self.over == "groups"
            remedy = "shrinkage='auto'" if by_group else "MultiDistributionCalibratorCV"
            warn(
                f"Q* rests on about {effective:.0f} effective rows of {size:.0f}, so "
                "the fit may be worse than a pooled one on new data, even for the "
                f"worst group. Use {remedy}, or ambiguity=ChiSquareBall(1)."
            )
