"""From the arguments of ``fit`` to a game, and from its solution to estimators."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._arrays import PROBA_FLOOR, Array, Tensor, namespace
from .._estimator import is_map, is_plain, routing_enabled, unrouted
from .._inputs import NewRows, Rows, refuse_two_spellings
from .._models import model_input, unwrap, weight_keyword
from .._noise import read_for_fit
from ..calibrators._base import check_map
from ..losses import Loss
from ._baselines import baselines
from ._game import Blend, Game
from ._learners import Learner, ModelLearner, map_learner, member_proba
from ._logistic import LogisticLearner, is_ridge_logistic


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
        """The caller's rows of positive weight, weighted as the learner reads them."""
        read = self.learner.rows
        return replace(
            self.rows, weight=read.weight, unit_weight=read.unit_weight, weighted=True
        )

    def populations(self, over: str) -> tuple[Array, Array | None]:
        """Return the groups' names and each row's group, or None if rows are groups."""
        if over == "rows":
            return self.rows.positions, None
        if over == "classes":
            present, codes = np.unique(self.learner.y, return_inverse=True)
            return self.learner.classes[present], codes
        if self.rows.sensitive_features is None:
            return np.array(["all"]), np.zeros(len(self.rows), dtype=np.intp)
        return self.rows.populations()

    def game(
        self,
        groups: Array,
        codes: Array | None,
        baseline: str | None,
        n_jobs: int | None,
    ) -> Game:
        """Set up the game; risk has no baseline."""
        if baseline is None or codes is None:
            return Game(self.learner, codes, np.zeros(len(groups)))
        losses = baselines(self.learner, baseline, groups, codes, n_jobs)
        return Game(self.learner, codes, losses)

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
