"""The learner's side of the game: a fit to the same rows for any row weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import clone

from .._arrays import PROBA_FLOOR, Array, Tensor, smooth, to_numpy
from .._estimator import FORMAT_VERSION, predict_sample, unrouted
from .._inputs import NewRows, Rows, Sample, check_new_scores, held_warnings, row_keys
from .._misreads import Split
from .._models import as_numbers_of, fit_model, model_input, scores_of, share_rows
from .._noise import Observations
from .._softmax import SoftmaxProblem, WeightedProblem, loss_keys
from ..calibrators import BaseCalibrator
from ..losses import LOG_LOSS, Loss

# Out-of-fold losses differ between fits by about this over the root of the sample size.
REFIT_NOISE = 0.15

AnyRows = TypeVar("AnyRows", bound=Rows)


class Player(ABC):
    """All that the game asks of its learner. A member is whatever ``fit`` returns."""

    rows: Rows
    # Whether fits minimise the weighted loss plus the penalty, which proves the gap.
    exact = False
    # Whether members are arrays of parameters that can be averaged.
    merges = False

    @property
    def weight(self) -> Array:
        """The rows' own weights."""
        return self.rows.weight

    @cached_property
    def pooled(self) -> Any:
        """The member that is fitted to the rows' own weights."""
        return self.fit(self.weight)

    @abstractmethod
    def fit(self, weight: Array, start: Any = None) -> Any:
        """Fit to weights that sum to the sample size, perhaps from another member."""

    @abstractmethod
    def row_losses(self, member: Any) -> Array:
        """Return the loss of each training row."""

    def penalty(self, member: Any) -> float:
        """Return the part of the fit's objective that is not loss, where known."""
        return 0.0

    def fitted_estimator(self, member: Any) -> Any:
        """Turn a member into an estimator that predicts."""
        return member

    def tighten(self) -> bool:
        """Switch to exact fits, and tell whether that changed anything."""
        return False


class Learner(Player):
    """An estimator with its training rows, less those of zero weight.

    ``y`` holds indices into ``classes``.
    """

    y: Array
    # What fits and losses aim at: ``y``, or a law over the classes for each row.
    targets: Array
    classes: Array
    loss: Loss
    # Where a fit that is given no other member starts, if it can.
    start: Any = None
    # The least gap that its fits can resolve.
    resolution = 0.0

    @abstractmethod
    def proba(self, member: Any) -> Array:
        """Return the probabilities of the training rows."""

    def row_losses(self, member: Any) -> Array:
        return self.loss.expected(self.proba(member), self.targets)

    @abstractmethod
    def take(self, rows: Array) -> "Learner":
        """Return the learner of some of the rows."""

    @abstractmethod
    def held_out_proba(self, train_weight: Array, tested: Array) -> Array:
        """Return ``tested`` rows' probabilities under a plain fit to other weights.

        A class that this fit cannot know gets exactly 0.
        """

    @abstractmethod
    def relabelled(self, source: Array, y: Array, share: Array) -> "Learner":
        """Return the learner of copies of rows, each with a label and a share."""

    @abstractmethod
    def inputs(self, proba: Array) -> Array:
        """Return what the estimator reads, as numbers, given its pooled ``proba``."""

    def with_targets(self, targets: Array, pull: float) -> "Learner | None":
        """Return the learner of a law of labels in each row, if it takes such laws.

        Its penalty is centred on ``pull`` times the pooled fit's parameters.
        """
        return None

    def try_held_out(self, train_weight: Array, tested: Array) -> Array | None:
        """Return ``held_out_proba`` quietly, or None if only all rows can be fitted."""
        try:
            # The fit to all rows has raised these warnings already.
            with held_warnings():
                return self.held_out_proba(train_weight, tested)
        except (IndexError, ValueError):
            # So it is with a search that has a list of splits.
            return None

    def held_out_losses(self, train_weight: Array, tested: Array) -> Array:
        """Return ``tested`` rows' losses under a plain fit to other weights."""
        return self.known_losses(self.held_out_proba(train_weight, tested), tested)

    def known_losses(self, proba: Array, tested: Array) -> Array:
        """Return ``tested`` rows' losses; NaN where the fit never saw their class."""
        y = self.y[tested]
        return np.where(proba[np.arange(len(y)), y] > 0, self.loss(proba, y), np.nan)

    @abstractmethod
    def fold_keys(self) -> tuple[Array, Array]:
        """Return the keys by which the rows are dealt to folds."""

    @abstractmethod
    def n_parameters(self) -> int:
        """Count the parameters that a linear fit of this kind would have."""

    def folds(self, cv: Any, codes: Array, rows: Rows | None = None) -> list[Split]:
        """Make folds stratified by group and class; a splitter sees ``rows``."""
        # Classes go in sorted order, so that the order of the columns changes no fold.
        rank = np.unique(self.classes, return_inverse=True)[1]
        strata = np.unique(codes * len(rank) + rank[self.y], return_inverse=True)[1]
        return share_rows(rows or self.rows, cv, self.fold_keys, strata)

    def effective_size(self, values: Array, weight: Array | None = None) -> float:
        """Return how many independent rows a mean of ``values`` is worth."""
        rows = self.rows if weight is None else self.rows.reweighted(weight)
        measure = values, np.zeros(len(rows))
        return float(Observations.of(rows).effective_weights(measure).sum())

    @property
    def row_weight(self) -> float:
        """The weight that is worth one row."""
        return Observations.of(self.rows).typical_weight

    def plain_fit(self) -> Any:
        """Return an estimator fitted to the rows' own weights."""
        return self.fitted_estimator(self.pooled)

    def own_loss(self) -> float:
        """Return the mean loss of a plain fit to these rows."""
        return float(np.average(self.row_losses(self.pooled), weights=self.weight))

    def _aimed_at(self, targets: Array) -> Self:
        """Return a copy for other targets, whose fits start from this pooled fit."""
        start, other = self.pooled, copy(self)
        del other.pooled
        other.targets, other.start = targets, start
        return other


class MapLearner(Learner):
    """A calibration map, refitted from scratch for each weighting."""

    def __init__(self, reader: BaseCalibrator, sample: Sample, loss: Loss) -> None:
        """Take a map that has read ``sample`` but is not fitted."""
        self.reader, self.sample, self.loss = reader, sample, loss
        self.rows, self.classes = sample, sample.classes
        self.y = self.targets = sample.y

    def fit(self, weight: Array, start: Any = None) -> Any:
        fitted = copy(self.reader)
        fitted._fit(self.sample.reweighted(weight))
        return fitted

    def proba(self, member: Any) -> Array:
        return predict_sample(self.fitted_estimator(member), self.sample)

    def take(self, rows: Array) -> Learner:
        return map_learner(self.reader, self.sample.take(rows), self.loss)

    def held_out_proba(self, train_weight: Array, tested: Array) -> Array:
        return predict_sample(self._fit_part(train_weight), self.sample.take(tested))

    def relabelled(self, source: Array, y: Array, share: Array) -> Learner:
        copies = _copies(self.sample, source, y, share)
        return map_learner(self.reader, copies, self.loss)

    def inputs(self, proba: Array) -> Array:
        if self.sample.whole_features is None:
            return np.log(smooth(proba, self.sample.size))
        return as_numbers_of(self.sample.with_X(self.sample.features))

    def fold_keys(self) -> tuple[Array, Array]:
        return loss_keys(self.sample)

    def n_parameters(self) -> int:
        return 2 * (len(self.classes) - 1)

    def _fit_part(self, weight: Array) -> Any:
        part = self.sample.reweighted(weight)
        return map_learner(self.reader, part, self.loss).plain_fit()


class CrossFittedLearner(MapLearner):
    """A flexible map, whose members come with their out-of-fold probabilities.

    Its start and its folds stay as they are while the weights change.
    """

    def __init__(
        self, learner: MapLearner, refit: Callable[[Any, Array], Array]
    ) -> None:
        super().__init__(learner.reader, learner.sample, learner.loss)
        self.refit, self.resolution = refit, REFIT_NOISE / self.sample.size**0.5

    def fit(self, weight: Array, start: Any = None) -> tuple[Any, Array]:
        # Uneven weights hold less evidence, which the map must know to stop in time.
        evidence = Observations(weight, weight / self.weight).effective_weights()
        fitted = copy(self.reader)
        return fitted, self.refit(fitted, evidence)

    def proba(self, member: tuple[Any, Array]) -> Array:
        return member[1]

    def fitted_estimator(self, member: tuple[Any, Array]) -> Any:
        return member[0]

    def _fit_part(self, weight: Array) -> Any:
        fitted = copy(self.reader)
        self.refit(fitted, weight)
        return fitted


class ParametricMapLearner(MapLearner):
    """A map that holds its preprocessing and penalty fixed while weights change."""

    merges = True

    def __init__(
        self, learner: MapLearner, template: BaseCalibrator, problem: WeightedProblem
    ) -> None:
        super().__init__(learner.reader, learner.sample, learner.loss)
        self.template, self.problem = template, problem
        self.exact = self.loss.name in problem.exact_for

    def fit(self, weight: Array, start: Any = None) -> Array:
        start = self.start if start is None else start
        return self.problem.solve(weight, self.loss, start)

    def with_targets(self, targets: Array, pull: float) -> Learner:
        other = self._aimed_at(targets)
        other.problem = self.problem.with_targets(targets, pull * self.pooled)
        return other

    def diverges(self) -> bool:
        """Tell whether separable rows leave an unpenalised map without an optimum."""
        problem = self.problem
        if not isinstance(problem, SoftmaxProblem) or problem.design.ridge.any():
            return False
        self.start = problem.solve(self.weight, LOG_LOSS)
        return problem.is_separated(self.start)

    def row_losses(self, member: Array) -> Array:
        return self.problem.row_losses(member, self.loss)

    def penalty(self, member: Array) -> float:
        return self.problem.penalty(member)

    def fitted_estimator(self, member: Array) -> BaseCalibrator:
        self.problem.install(member)
        return deepcopy(self.template)


def map_learner(reader: BaseCalibrator, sample: Sample, loss: Loss) -> MapLearner:
    """Return the fastest learner that a map supports."""
    reader._format_version = FORMAT_VERSION
    learner, template = MapLearner(reader, sample, loss), copy(reader)
    if (refit := template._cross_fitted(sample)) is not None:
        return CrossFittedLearner(learner, refit)
    problem = template._weighted_problem(sample)
    if problem is None:
        return learner
    parametric = ParametricMapLearner(learner, template, problem)
    # The map's own fit bounds its parameters on separable rows, and says so.
    return learner if parametric.diverges() else parametric


class ModelLearner(Learner):
    """Any classifier that takes weights."""

    def __init__(self, estimator: Any, rows: Rows, loss: Loss) -> None:
        self.estimator, self.rows, self.loss = estimator, rows, loss
        self.classes, self.y = np.unique(rows.y, return_inverse=True)
        self.X, self.targets = model_input(estimator, rows, rows), self.y

    def fit(self, weight: Array, start: Any = None) -> Any:
        return self._fit_copy(clone(self.estimator), weight)

    def proba(self, member: Any) -> Array:
        rows = NewRows(self.X, features=self.rows.features)
        return to_numpy(member_proba(self.fitted_estimator(member), rows, self.classes))

    def take(self, rows: Array) -> Learner:
        return type(self)(self.estimator, self.rows.take(rows), self.loss)

    def held_out_proba(self, train_weight: Array, tested: Array) -> Array:
        train, test = self.rows.reweighted(train_weight), self.rows.take(tested)
        part = type(self)(self.estimator, train, self.loss)
        if len(part.classes) == 1:
            return np.zeros((len(test), len(self.classes)))
        proba = to_numpy(member_proba(part.plain_fit(), test, self.classes, train))
        return np.maximum(proba, PROBA_FLOOR) * np.isin(self.classes, part.classes)

    def relabelled(self, source: Array, y: Array, share: Array) -> Learner:
        copies = _copies(self.rows, source, self.classes[y], share)
        return type(self)(self.estimator, copies, self.loss)

    def inputs(self, proba: Array) -> Array:
        return as_numbers_of(self.rows)

    def fold_keys(self) -> tuple[Array, Array]:
        return row_keys(self.rows.X), np.zeros(len(self.rows))

    def n_parameters(self) -> int:
        n_columns = (*getattr(self.X, "shape", ()), 1, 1)[1]
        return (n_columns + 1) * (len(self.classes) - 1)

    def own_loss(self) -> float:
        # Most classifiers refuse a single class, which a constant predicts perfectly.
        return super().own_loss() if len(self.classes) > 1 else 0.0

    def may_shrink(self) -> bool:
        """Tell whether its fits may be much less confident than their targets."""
        return True

    def _fit_copy(self, estimator: Any, weight: Array) -> Any:
        # The weights are skcal's own, so the user has made no request for them.
        rows = replace(self.rows, weight=weight.copy(), weighted=True)
        with unrouted():
            return fit_model(estimator, rows, self.X)


def _copies(rows: AnyRows, source: Array, y: Array, share: Array) -> AnyRows:
    """Return copies of rows, which no fold of the estimator's own may part."""
    copies = rows.take(source)
    clusters = source if rows.clusters is None else rows.clusters[source]
    return replace(copies, y=y, weight=copies.weight * share, groups=clusters)


def member_proba(
    fitted: Any, rows: Rows | NewRows, classes: Array, train: Rows | None = None
) -> Tensor:
    """Return a fitted estimator's checked float64 probabilities for ``classes``."""
    proba = scores_of(fitted, rows, classes=classes, train=train)
    if len(classes) == 1:
        return np.ones((proba.shape[0], 1))
    name = f"The output of {type(fitted).__name__}.predict_proba"
    return check_new_scores(proba, name=name).proba()
