"""From the arguments of ``fit`` to a game, and from its solution to estimators."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._arrays import PROBA_FLOOR, Array, Tensor, namespace, to_numpy
from .._estimator import is_map, is_plain, routing_enabled, unrouted
from .._inputs import Membership, NewRows, Rows, refuse_two_spellings
from .._models import model_input, unwrap, weight_keyword
from .._noise import read_for_fit
from ..calibrators._base import check_map
from ..losses import Loss
from ._baselines import held_out_gains, own_losses
from ._game import Game
from ._learners import Learner, ModelLearner, Player, map_learner, member_proba
from ._logistic import LogisticLearner, is_ridge_logistic
from ._shrinkage import Pooling, partially_pooled


def check_estimator(estimator: Any) -> None:
    """Require a classifier that gives probabilities and takes weights."""
    if isinstance(estimator, type) or not hasattr(estimator, "predict_proba"):
        raise TypeError(
            "estimator must be a classifier instance with predict_proba, or a "
            f"calibration map; got {estimator!r}. For a model that gives only margins, "
            "use RecalibratedClassifier(model, MultiDistributionCalibrator(map))."
        )
    if unwrap(estimator).is_frozen:
        raise TypeError(
            "A frozen estimator cannot be refitted to weights. Use "
            "RecalibratedClassifier(frozen, MultiDistributionCalibrator(map))."
        )
    weight_keyword(estimator)
    if is_map(last := unwrap(estimator).model):
        check_map("estimator", last)


class Training:
    """An estimator's learner on the caller's rows.

    Weights reach only a pipeline's final step, so the steps before it are fitted once
    and shared by all members.
    """

    def __init__(
        self, estimator: Any, rows: Rows, loss: Loss, weight_type: str | None
    ) -> None:
        """Take the caller's ``weight_type``, or None if it has been applied."""
        self.steps: list[Pipeline] = []
        self.rows, estimator = rows.with_weight(), clone(estimator)
        if get_tags(estimator).input_tags.pairwise and len(self.rows) < len(rows):
            raise ValueError(
                "A precomputed kernel cannot lose the rows whose sample_weight is "
                "zero. Drop those rows and columns from X."
            )
        # A map learns its classes from the rows without weight too.
        rows = rows if is_plain(estimator, "fit", "predict_proba") else self.rows
        X = model_input(estimator, rows, rows)
        while type(estimator) is Pipeline:
            self.steps.append(estimator)
            if len(estimator) > 1:
                head = estimator[:-1]
                X = _fit_head(head, X, rows.y, rows.weight)
                estimator.steps[:-1] = head.steps
            estimator = estimator[-1]
        if is_plain(estimator, "fit", "predict_proba"):
            sample = estimator._read_sample(
                X,
                rows.y,
                rows.weight,
                weight_type=weight_type or "counts",
                groups=rows.groups,
                sensitive_features=rows.sensitive_features,
                intersect=rows.intersect,
                features=rows.features if estimator._uses_features() else None,
            )
            if weight_type is None:
                sample = replace(
                    sample, weight=rows.weight, unit_weight=rows.unit_weight
                )
            self.learner: Learner = map_learner(estimator, sample, loss)
        else:
            refuse_two_spellings("y", pd.unique(rows.y))
            rows = rows if weight_type is None else read_for_fit(rows, weight_type)
            kind = (
                LogisticLearner if is_ridge_logistic(estimator, loss) else ModelLearner
            )
            rows = replace(rows.with_X(X), sensitive_features=None)
            self.learner = kind(estimator, rows, loss)

    @property
    def read_rows(self) -> Rows:
        """The caller's rows of positive weight, as the learner reads them."""
        read, y = self.learner.rows, self.learner.classes[self.learner.y]
        return replace(
            self.rows,
            y=y,
            weight=read.weight,
            unit_weight=read.unit_weight,
            weighted=True,
        )

    def populations(self, over: str) -> Membership:
        """Return what is reweighted."""
        if over == "rows":
            return Membership(self.rows.positions, np.arange(len(self.rows))[None])
        if over == "classes":
            present, codes = np.unique(self.learner.y, return_inverse=True)
            return Membership(self.learner.classes[present], codes[None])
        return self.rows.membership

    def game(
        self,
        membership: Membership,
        over: str,
        baseline: str | None,
        shrinkage: float | str,
        n_jobs: int | None,
    ) -> tuple[Game, Array]:
        """Set up the game, and return with it the baselines of the observed losses."""
        learner, is_regret = self.learner, baseline is not None
        if shrinkage and over == "groups" and len(membership) > 1:
            pooling = partially_pooled(learner, membership, shrinkage, is_regret)
        else:
            pooling = Pooling(learner, learner.y)
        player, targets, price, floor = pooling
        aimed = observed = np.zeros(len(membership))
        if is_regret:
            # The pooled fit has the same regret on the targets as on the labels.
            proba = learner.proba(learner.pooled)
            aimed, observed = (
                membership.means(learner.loss.expected(proba, each), learner.weight)
                for each in (targets, learner.y)
            )
            if baseline == "fit":
                gains = aimed - own_losses(learner, targets, membership, n_jobs)
            else:
                gains = held_out_gains(learner, membership, n_jobs)
            aimed, observed = aimed - gains, observed - gains
        terms: dict[str, Any] = {
            "by_row": over == "rows",
            "price": price,
            "floor": floor,
        }
        return Game(player, membership, aimed, **terms), observed

    def estimators(self, player: Player, members: list[Any]) -> list[Any]:
        """Return a player's members as estimators that take the caller's ``X``."""
        estimators = []
        for member in members:
            fitted = player.fitted_estimator(member)
            for pipeline in reversed(self.steps):
                steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], fitted)]
                fitted = Pipeline(**pipeline.get_params(deep=False) | {"steps": steps})
            estimators.append(fitted)
        return estimators

    def proba(self, estimators: list[Any], mix: Array) -> Array:
        """Return a blend's probabilities of the training rows, from the whole input."""
        rows = NewRows(self.rows.whole_X, features=self.rows.whole_features)
        proba = blended_proba(estimators, mix, rows, self.learner.classes)
        return to_numpy(proba)[self.rows.positions]


def _fit_head(head: Pipeline, X: Any, labels: Array, weight: Array) -> Any:
    """Fit a pipeline's earlier steps, with the weights if any requests them."""
    if routing_enabled() and head.get_metadata_routing().consumes(
        "fit_transform", ["sample_weight"]
    ):
        return head.fit_transform(X, labels, sample_weight=weight)
    with unrouted():
        return head.fit_transform(X, labels)


def blended_proba(
    estimators: list[Any],
    mix: Array,
    rows: Rows | NewRows,
    classes: Array,
    train: Rows | None = None,
) -> Tensor:
    """Average the probabilities of fitted estimators."""
    proba = float(mix[0]) * member_proba(estimators[0], rows, classes, train)
    for share, fitted in zip(mix[1:].tolist(), estimators[1:], strict=True):
        proba += share * member_proba(fitted, rows, classes, train)
    return namespace(proba).at_least(proba, PROBA_FLOOR)
