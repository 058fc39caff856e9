"""Logistic regression as a learner whose gap is a proof."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from .._scores import Array
from ..losses import LOG_LOSS, Loss
from ._learners import ModelLearner

# The default solver stops some 1e-5 above the least loss, too near tol for a proof.
EXACT_SETTINGS = {"solver": "newton-cg", "tol": 1e-7, "max_iter": 200}


def is_ridge_logistic(estimator: Any, loss: Loss) -> bool:
    """Tell whether a fit minimises weighted log loss plus at most a ridge penalty."""
    if type(estimator) is not LogisticRegression or loss is not LOG_LOSS:
        return False
    # scikit-learn 1.8 moved the choice from ``penalty`` to ``l1_ratio`` and ``C``.
    penalty = getattr(estimator, "penalty", "deprecated")
    return (
        (
            penalty in ("l2", None)
            or (penalty == "deprecated" and not estimator.l1_ratio)
        )
        and estimator.class_weight is None
        # liblinear penalises the intercept too.
        and estimator.solver != "liblinear"
        and getattr(estimator, "multi_class", "deprecated") == "deprecated"
    )


class LogisticLearner(ModelLearner):
    """Warm-started fits whose coefficients are averaged and whose penalty counts."""

    merges = True
    tightened = False
    template: Any = None

    def fit(self, weight: Array, start: Any = None) -> Array:
        if start is None:
            model = clone(self.estimator)
        else:
            model = self.fitted_estimator(start).set_params(warm_start=True)
        if self.tightened:
            self._fit_exactly(model, weight)
        else:
            self._fit_copy(model, weight)
        if self.template is None:
            self.template = model
        return np.column_stack([model.coef_, model.intercept_]).ravel().astype(float)

    def row_losses(self, member: Array) -> Array:
        return super().row_losses(self.fitted_estimator(member))

    def penalty(self, member: Array) -> float:
        if getattr(self.estimator, "penalty", "l2") is None:
            return 0.0
        coef = member.reshape(len(self.template.coef_), -1)[:, :-1]
        return float(np.square(coef).sum() / (2 * self.estimator.C * self.weight.sum()))

    def fitted_estimator(self, member: Array) -> LogisticRegression:
        model = deepcopy(self.template)
        table = member.reshape(len(model.coef_), -1)
        model.coef_, model.intercept_ = table[:, :-1].copy(), table[:, -1].copy()
        return model

    def tighten(self) -> bool:
        if self.tightened:
            return False
        self.tightened = self.exact = True
        return True

    def _fit_exactly(self, model: LogisticRegression, weight: Array) -> None:
        X = self.X if sparse.issparse(self.X) else np.asarray(self.X)
        model.set_params(**EXACT_SETTINGS, verbose=0)
        # These settings are not the user's, so failing with them only voids the proof.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X.astype(np.float64, copy=False), self.labels, weight)
        self.exact &= not any("converge" in str(each.message) for each in caught)
