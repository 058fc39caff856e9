"""Logistic regression as a learner whose gap is a proof."""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from .._arrays import Array
from .._inputs import warn
from ..losses import Loss
from ._learners import ModelLearner

# The default solver stops some 1e-5 above the least loss, too near tol for a proof.
EXACT_SETTINGS = {"gtol": 1e-7, "maxiter": 200}
ROUGH_SETTINGS = {"gtol": 5e-4, "maxiter": 30}
MOST_LOSS_LEFT = 1e-6
# The penalty's ratio to the loss, above which shrinking twice costs new rows about 1%.
STRONG_RIDGE = 0.03


def is_ridge_logistic(estimator: Any, loss: Loss) -> bool:
    """Tell whether a fit minimises weighted log loss plus at most a ridge penalty."""
    if type(estimator) is not LogisticRegression or loss.name != "log":
        return False
    return (
        ridge_strength(estimator) is not None
        and estimator.class_weight is None
        # liblinear penalises the intercept too.
        and estimator.solver != "liblinear"
        and getattr(estimator, "multi_class", "deprecated") == "deprecated"
    )


def ridge_strength(estimator: LogisticRegression) -> float | None:
    """Return the factor of half the squared coefficients, unless there is an L1 part.

    scikit-learn 1.8 moved the choice from ``penalty`` to ``l1_ratio``, and 1.10 the
    strength from ``C`` to ``alpha``. An old parameter that is not set holds text.
    """
    settings = estimator.get_params()
    penalty, C = (settings.get(name, "deprecated") for name in ("penalty", "C"))
    if penalty is None:
        return 0.0
    strength = settings["alpha"] if isinstance(C, str) else C and 1 / C
    if penalty == "l2" or strength == 0:
        return strength
    return None if penalty == "l1" or settings["l1_ratio"] else strength


class LogisticLearner(ModelLearner):
    """Warm-started fits whose coefficients are averaged and whose penalty counts."""

    merges = True
    tightened = stopped_early = False
    template: Any = None
    # The coefficients that the ridge pulls toward.
    anchor: Array | float = 0.0

    def fit(self, weight: Array, start: Any = None) -> Array:
        if self.targets.ndim == 2:
            return self._fit_by_newton(weight, self.start if start is None else start)
        if start is None or not self.tightened:
            start = self._fit_roughly(weight, start)
        return self._fit_by_newton(weight, start) if self.tightened else start

    def with_targets(self, targets: Array, pull: float) -> "LogisticLearner":
        # scikit-learn takes only labels, and its fit to them gives the start.
        other = self._aimed_at(targets)
        other.anchor = pull * self.pooled
        return other

    def may_shrink(self) -> bool:
        return self.penalty(self.pooled) > STRONG_RIDGE * self.own_loss()

    def penalty(self, member: Array) -> float:
        coef = (member - self.anchor).reshape(len(self.template.coef_), -1)[:, :-1]
        return float(self._ridge() * np.square(coef).sum() / 2)

    def fitted_estimator(self, member: Array) -> LogisticRegression:
        model = deepcopy(self.template)
        table = member.reshape(len(model.coef_), -1)
        model.coef_, model.intercept_ = table[:, :-1].copy(), table[:, -1].copy()
        return model

    def tighten(self) -> bool:
        if self.tightened or self.stopped_early:
            return False
        self.tightened = self.exact = True
        return True

    def _fit_roughly(self, weight: Array, start: Array | None) -> Array:
        if start is None:
            model = clone(self.estimator)
        else:
            model = self.fitted_estimator(start).set_params(warm_start=True)
        self._fit_copy(model, weight)
        self.stopped_early |= bool(model.n_iter_.max() >= model.max_iter)
        if self.template is None:
            self.template = model
        return np.column_stack([model.coef_, model.intercept_]).ravel().astype(float)

    def _fit_by_newton(self, weight: Array, start: Array) -> Array:
        """Polish the coefficients by Newton's method.

        scikit-learn's solvers warn by a verdict that depends on the features' units.
        """
        X = self.X if sparse.issparse(self.X) else np.asarray(self.X)
        X, n_margins = X.astype(np.float64, copy=False), len(self.template.coef_)
        share, ridge = weight[:, None] / weight.sum(), self._ridge()
        law = self.targets
        if law.ndim == 1:
            law = law[:, None] == np.arange(len(self.classes))
        last: dict[bytes, Array] = {}

        def logits(point: Array) -> Array:
            table = point.reshape(n_margins, -1)
            margins = X @ table[:, :-1].T + table[:, -1]
            return np.pad(margins, ((0, 0), (len(self.classes) - n_margins, 0)))

        def log_proba(point: Array) -> Array:
            if (key := point.tobytes()) not in last:
                last.clear()
                last[key] = log_softmax(logits(point), axis=1)
            return last[key]

        def pull_back(by_logit: Array, point: Array) -> Array:
            by_margin = (share * by_logit)[:, -n_margins:]
            by_coef = (X.T @ by_margin).T + ridge * point.reshape(n_margins, -1)[:, :-1]
            by_bias = by_margin.sum(axis=0) * self.template.fit_intercept
            return np.column_stack([by_coef, by_bias]).ravel()

        def objective(point: Array) -> tuple[float, Array]:
            value = self.penalty(point) - share[:, 0] @ (log_proba(point) * law).sum(1)
            return value, pull_back(np.exp(log_proba(point)) - law, point - self.anchor)

        def curve(point: Array, step: Array) -> Array:
            proba = np.exp(log_proba(point))
            change = proba * logits(step)
            return pull_back(change - proba * change.sum(axis=1, keepdims=True), step)

        best = minimize(
            objective,
            start,
            method="trust-ncg",
            jac=True,
            hessp=curve,
            options=EXACT_SETTINGS if self.tightened else ROUGH_SETTINGS,
        )
        if not self.tightened:
            return best.x
        proba = np.exp(log_proba(best.x))[:, -n_margins:]
        slope = objective(best.x)[1].reshape(n_margins, -1).T
        if self._loss_left(X, slope, share * proba * (1 - proba)) > MOST_LOSS_LEFT:
            self.exact = False
            warn(
                "LogisticRegression did not reach its least loss, so Q* may be wrong "
                "and the gap proves nothing. Put a StandardScaler in front of it.",
                ConvergenceWarning,
            )
        return best.x

    def _loss_left(self, X: Any, gradient: Array, variance: Array) -> float:
        """Return the most that a Newton step on one centred feature would gain."""
        slope, ridge = gradient[:-1], self._ridge()
        squares = (X.power(2) if sparse.issparse(X) else X**2).T @ variance
        curvature = squares * (1 + 1e-12) + ridge + np.finfo(float).tiny
        if self.template.fit_intercept:
            first = X.T @ variance
            mean = first / np.maximum(variance.sum(axis=0), np.finfo(float).tiny)
            slope, curvature = (
                slope - mean * gradient[-1],
                curvature - mean * first,
            )
        return float((slope**2 / (2 * curvature)).max())

    def _ridge(self) -> float:
        return float((ridge_strength(self.estimator) or 0.0) / self.weight.sum())
