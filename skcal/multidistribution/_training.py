"""From the arguments of ``fit`` to a game, and from its solution to estimators."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._parallel import run_parallel
from .._scores import PROBA_FLOOR, Array
from .._validation import check_groups, check_labels, check_length, check_weights
from .._wrapping import (
    count_rows,
    final_step,
    routing_enabled,
    take_rows,
    unrouted,
    weight_keyword,
)
from ..calibrators import BaseCalibrator
from ..calibrators._groupwise import NESTED, GroupwiseCalibration, rows_by_group
from ..losses import Loss
from ._game import Blend, Game
from ._learners import Learner, ModelLearner, map_learner, member_proba
from ._logistic import LogisticLearner, is_ridge_logistic


def is_map(estimator: Any) -> bool:
    """Tell whether an estimator reads class scores in the way all maps share."""
    return isinstance(estimator, BaseCalibrator) and all(
        getattr(type(estimator), name) is getattr(BaseCalibrator, name)
        for name in ("fit", "predict_proba")
    )


def check_estimator(estimator: Any) -> None:
    """Require a classifier that gives probabilities and takes weights."""
    if isinstance(estimator, type) or not hasattr(estimator, "predict_proba"):
        raise TypeError(
            "estimator must be a classifier instance with predict_proba, or a "
            f"calibration map; got {estimator!r}. For a model that gives only margins, "
            "use RecalibratedClassifier(model, MultiDistributionCalibrator(map))."
        )
    if isinstance(final_step(estimator), FrozenEstimator):
        raise TypeError(
            "A frozen estimator cannot be refitted to weights. Use "
            "RecalibratedClassifier(frozen, MultiDistributionCalibrator(map))."
        )
    weight_keyword(estimator)
    if isinstance(final_step(estimator), GroupwiseCalibration):
        raise TypeError(NESTED)


class Training:
    """An estimator's learner on the caller's rows.

    Weights reach only a pipeline's final step, so the steps before it are fitted once
    and shared by all members.
    """

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        loss: Loss,
        *,
        is_fold: bool = False,
    ) -> None:
        # A fold's weights are parts of checked ones, so they are not scaled up again.
        self.steps: list[Pipeline] = []
        estimator = clone(estimator)
        if is_map(estimator):
            sample = estimator._read_sample(X, y, sample_weight)
            if is_fold:
                sample = sample.reweighted(sample_weight)
            self.learner: Learner = map_learner(estimator, sample, loss)
            self.n_rows, self.rows = count_rows(X), sample.rows
            self.labels = check_labels(np.ravel(y) if np.ndim(y) == 2 else y)
            return

        self.labels = labels = check_labels(y)
        self.n_rows = count_rows(X)
        check_length("y", len(labels), self.n_rows)
        if not self.n_rows:
            raise ValueError("X has 0 samples. Pass at least one row.")
        weight = sample_weight if is_fold else check_weights(sample_weight, self.n_rows)
        self.rows = np.flatnonzero(weight)
        if len(self.rows) < self.n_rows:
            if get_tags(estimator).input_tags.pairwise:
                raise ValueError(
                    "A precomputed kernel cannot lose the rows whose sample_weight is "
                    "zero. Drop those rows and columns from X."
                )
            X = take_rows(estimator, X, self.rows, self.rows)
            labels, weight = labels[self.rows], weight[self.rows]
        while type(estimator) is Pipeline:
            self.steps.append(estimator)
            if len(estimator) > 1:
                head = estimator[:-1]
                X = _fit_head(head, X, labels, weight)
                estimator.steps[:-1] = head.steps
            estimator = estimator[-1]
        if is_map(estimator):
            sample = estimator._read_sample(X, labels, weight).reweighted(weight)
            self.learner = map_learner(estimator, sample, loss)
        else:
            kind = (
                LogisticLearner if is_ridge_logistic(estimator, loss) else ModelLearner
            )
            self.learner = kind(estimator, X, labels, weight, loss)

    def groups(self, over: str, membership: Any) -> tuple[Array, Array | None]:
        """Return the groups' names and each row's group, or None if rows are groups."""
        if over == "rows":
            return self.rows, None
        if over == "classes":
            present, codes = np.unique(self.learner.y, return_inverse=True)
            return self.learner.classes[present], codes
        if membership is None:
            return np.array(["all"]), np.zeros(len(self.rows), dtype=np.intp)
        return check_groups(membership, self.n_rows, self.rows)

    def game(
        self, groups: Array, codes: Array | None, objective: str, n_jobs: int | None
    ) -> Game:
        """Set up the game; for regret, fit each group by itself first."""
        if objective == "risk" or codes is None:
            return Game(self.learner, codes, np.zeros(len(groups)))
        tasks = [
            (self.learner.take(rows), group)
            for group, rows in zip(groups.tolist(), rows_by_group(codes), strict=True)
        ]
        baselines = run_parallel(_own_loss, tasks, n_jobs)
        return Game(self.learner, codes, np.array(baselines))

    def estimators(self, blend: Blend) -> list[Any]:
        """Return the blend's members as estimators that take the caller's ``X``."""
        estimators = []
        for member in blend.members:
            fitted = self.learner.fitted_estimator(member)
            for pipeline in reversed(self.steps):
                steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], fitted)]
                fitted = Pipeline(**pipeline.get_params(deep=False) | {"steps": steps})
            estimators.append(fitted)
        return estimators


def _fit_head(head: Pipeline, X: Any, labels: Array, weight: Array) -> Any:
    """Fit a pipeline's earlier steps, with the weights if any requests them."""
    if routing_enabled() and head.get_metadata_routing().consumes(
        "fit_transform", ["sample_weight"]
    ):
        return head.fit_transform(X, labels, sample_weight=weight)
    with unrouted():
        return head.fit_transform(X, labels)


def _own_loss(learner: Learner, group: Any) -> float:
    try:
        return learner.own_loss()
    except ValueError as error:
        raise ValueError(
            f"objective='regret' fits each group by itself, which failed for group "
            f"{group!r} with {len(learner.y)} row(s): {error} Merge small groups, or "
            "use objective='risk'."
        ) from error


def blended_proba(estimators: list[Any], mix: Array, X: Any, classes: Array) -> Array:
    """Average the probabilities of fitted estimators."""
    proba = mix[0] * member_proba(estimators[0], X, classes)
    for share, fitted in zip(mix[1:], estimators[1:], strict=True):
        proba += share * member_proba(fitted, X, classes)
    return np.maximum(proba, PROBA_FLOOR, out=proba)
