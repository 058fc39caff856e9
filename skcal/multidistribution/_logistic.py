"""Logistic regression as a learner whose gap is a proof."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from .._data import Array
from ..losses import Loss
from ._learners import ModelLearner

# The default solver stops some 1e-5 above the least loss, too near tol for a proof.
EXACT_SETTINGS = {"solver": "newton-cg", "tol": 1e-7, "max_iter": 200}
MOST_LOSS_LEFT = 1e-6


def is_ridge_logistic(estimator: Any, loss: Loss) -> bool:
    """Tell whether a fit minimises weighted log loss plus at most a ridge penalty."""
    if type(estimator) is not LogisticRegression or loss.name != "log":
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
        coef = member.reshape(len(self.template.coef_), -1)[:, :-1]
        return float(self._ridge() * np.square(coef).sum() / 2)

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
        X = X.astype(np.float64, copy=False)
        # The solver's own verdict depends on the units of the features.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model.fit(X, self.rows.y, weight)
        if self._loss_left(model, X, weight) > MOST_LOSS_LEFT:
            self.exact = False
            warnings.warn(
                "LogisticRegression did not reach its least loss, so Q* may be wrong "
                "and the gap proves nothing. Put a StandardScaler in front of it.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def _loss_left(self, model: LogisticRegression, X: Any, weight: Array) -> float:
        """Return the most that a Newton step on one centred feature would gain."""
        share = weight[:, None] / weight.sum()
        columns = slice(-len(model.coef_), None)
        proba = model.predict_proba(X)[:, columns]
        residual = share * (proba - np.eye(len(self.classes))[self.y, columns])
        variance = share * proba * (1 - proba)
        ridge = self._ridge()
        slope = X.T @ residual + ridge * model.coef_.T
        squares = (X.power(2) if sparse.issparse(X) else X**2).T @ variance
        curvature = squares * (1 + 1e-12) + ridge + np.finfo(float).tiny
        if model.fit_intercept:
            first = X.T @ variance
            mean = first / np.maximum(variance.sum(axis=0), np.finfo(float).tiny)
            slope, curvature = (
                slope - mean * residual.sum(axis=0),
                curvature - mean * first,
            )
        return float((slope**2 / (2 * curvature)).max())

    def _ridge(self) -> float:
        if getattr(self.estimator, "penalty", "l2") is None:
            return 0.0
        return float(1 / (self.estimator.C * self.weight.sum()))
