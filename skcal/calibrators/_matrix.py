"""Vector scaling and Dirichlet calibration: linear maps of log-probabilities."""

import warnings
from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs
from sklearn.exceptions import ConvergenceWarning

from .._scores import NARROW, Array, Sample, Scores, softmax_inplace
from .._validation import check_number
from ._base import BaseCalibrator
from ._log_features import LogFeatures, fit_log_features
from ._softmax_problem import Design, SoftmaxProblem

MAX_DIRICHLET_CLASSES = 5000


class _Diagonal(Design):
    """Each class has a coefficient on its own log-probability."""

    def __init__(self, log_features: LogFeatures, ridge: float, n_classes: int) -> None:
        self.log_features = log_features
        self.ridge = np.full((n_classes, 1), ridge)
        self.bias_ridge = np.full(n_classes, ridge)

    def features(self, block: Scores, dtype: type[np.floating]) -> Array:
        return self.log_features(block, dtype)

    def logits(self, features: Array, coef: Array) -> Array:
        return features * (1 + coef[:, 0])

    def adjoint(self, features: Array, rows: Array, power: int = 1) -> Array:
        powered = features if power == 1 else features**power
        return np.einsum("ij,ij->j", rows, powered)[:, None]


class _Full(_Diagonal):
    """Each class has a coefficient on every log-probability."""

    def __init__(
        self, log_features: LogFeatures, ridge: float, off_ridge: float, n_classes: int
    ) -> None:
        super().__init__(log_features, ridge, n_classes)
        self.ridge = np.full((n_classes, n_classes), off_ridge)
        np.fill_diagonal(self.ridge, ridge)
        # Matrix products need tall blocks to outweigh adding up their results.
        self.block_entries = max(
            self.block_entries, min(4 * n_classes, 2048) * n_classes
        )

    def logits(self, features: Array, coef: Array) -> Array:
        by_column = features.shape[1] < NARROW
        logits = (
            _product(features, coef.T) if by_column else _product(coef, features.T).T
        )
        logits += features
        return logits

    def adjoint(self, features: Array, rows: Array, power: int = 1) -> Array:
        return _product((features if power == 1 else features**power).T, rows).T


def _product(left: Array, right: Array) -> Array:
    """Return ``left @ right``, stored by column, from the BLAS that L-BFGS-B uses.

    NumPy and SciPy each ship one, and taking turns makes their idle threads compete.
    """
    gemm = get_blas_funcs("gemm", (left, right))
    flip_a, flip_b = not left.flags.f_contiguous, not right.flags.f_contiguous
    a, b = left.T if flip_a else left, right.T if flip_b else right
    return gemm(1, a, b, trans_a=flip_a, trans_b=flip_b)


class _LinearMap(BaseCalibrator):
    """What vector and matrix maps share."""

    alpha: float

    @abstractmethod
    def _design(self, sample: Sample, ridge: float) -> _Diagonal:
        """Build the design, given the penalty on scales and biases."""

    def _log_features(self, sample: Sample) -> LogFeatures:
        return fit_log_features(sample) if self.alpha else LogFeatures()

    def _fit(self, sample: Sample) -> None:
        problem = self._weighted_problem(sample)
        parameters = problem.fit()
        self.n_iter_ = problem.n_iter
        if not self.alpha and problem.is_separated(parameters):
            warnings.warn(
                "The calibration rows are perfectly separable, so the unpenalised map "
                "has no optimum and is overconfident. Use alpha > 0.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _weighted_problem(self, sample: Sample) -> SoftmaxProblem:
        alpha = check_number("alpha", self.alpha, at_least=0)
        design = self._design(sample, alpha * sample.n_classes / sample.size)

        def store(coef: Array, bias: Array) -> None:
            self.temperature_, self.smoothing_ = design.log_features
            diagonal = coef.shape[1] == 1
            self.coef_ = 1 + coef[:, 0] if diagonal else np.eye(len(coef)) + coef
            self.intercept_ = bias.copy()

        return SoftmaxProblem(design, sample, store)

    def _apply(self, block: Scores) -> Array:
        x = LogFeatures(self.temperature_, self.smoothing_)(block)
        logits = x * self.coef_ if self.coef_.ndim == 1 else x @ self.coef_.T
        logits += self.intercept_
        return softmax_inplace(logits)


class VectorScaling(_LinearMap):
    """A scale and a bias per class on log-probabilities.

    With ``x`` the smoothed log-probabilities after temperature scaling, the map is
    ``softmax(coef_ * x + intercept_)``. It minimises the mean log loss plus
    ``alpha * (C / n) * (|coef_ - 1|^2 + |intercept_|^2)`` for C classes and n rows, so
    it falls back on temperature scaling when rows are few. With two classes it is
    beta calibration.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 also skips the temperature and the smoothing,
        and gives the classical map on ``log(max(p, 1e-30))``.
    input_type : {"proba", "logits"}, default="proba"
        What ``X`` holds.
    classes : array-like, default=None
        The label of each column; see :class:`BaseCalibrator`.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (n_classes,)
        The scale and the bias of each class.
    temperature_, smoothing_ : float
        ``x = log((1 - smoothing_) * softmax(logits / temperature_) + smoothing_ / C)``.

    Examples
    --------
    >>> from skcal import VectorScaling
    >>> scores, y = [0.2] * 500 + [0.9] * 500, [0] * 450 + [1] * 350 + [0] * 200
    >>> VectorScaling().fit(scores, y).transform([0.2, 0.9]).round(1)
    array([[0.9, 0.1],
           [0.4, 0.6]])
    """

    def __init__(
        self, *, alpha: float = 1.0, input_type: str = "proba", classes: Any = None
    ) -> None:
        super().__init__(input_type=input_type, classes=classes)
        self.alpha = alpha

    def _design(self, sample: Sample, ridge: float) -> _Diagonal:
        return _Diagonal(self._log_features(sample), ridge, sample.n_classes)


class DirichletCalibration(_LinearMap):
    """A full matrix and a bias on log-probabilities.

    With ``x`` as in :class:`VectorScaling`, the map is
    ``softmax(x @ coef_.T + intercept_)``. The diagonal and the bias are penalised as
    there, and the other entries by ``alpha * alpha_off_diagonal * C * (C - 1) / n``
    times their squares. This is the structured penalty of Berta et al., "Structured
    Matrix Scaling for Multi-Class Calibration". It takes up to 5,000 classes.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 also skips the temperature and the smoothing,
        and gives multinomial logistic regression on ``log(max(p, 1e-30))``.
    alpha_off_diagonal : float, default=1.0
        A further factor on the penalty off the diagonal.
    input_type : {"proba", "logits"}, default="proba"
        What ``X`` holds.
    classes : array-like, default=None
        The label of each column; see :class:`BaseCalibrator`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_classes)
        A row per output class.
    intercept_ : ndarray of shape (n_classes,)
        The bias of each class.
    temperature_, smoothing_ : float
        As in :class:`VectorScaling`.

    Examples
    --------
    >>> from skcal import DirichletCalibration
    >>> scores = [[0.8, 0.1, 0.1]] * 500 + [[0.1, 0.1, 0.8]] * 500
    >>> y = [0, 0, 0, 1, 1] * 100 + [2] * 500
    >>> DirichletCalibration().fit(scores, y).transform([[0.8, 0.1, 0.1]]).round(1)
    array([[0.6, 0.4, 0. ]])
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        alpha_off_diagonal: float = 1.0,
        input_type: str = "proba",
        classes: Any = None,
    ) -> None:
        super().__init__(input_type=input_type, classes=classes)
        self.alpha = alpha
        self.alpha_off_diagonal = alpha_off_diagonal

    def _design(self, sample: Sample, ridge: float) -> _Full:
        n_classes = sample.n_classes
        if n_classes > MAX_DIRICHLET_CLASSES:
            raise ValueError(
                f"DirichletCalibration takes up to {MAX_DIRICHLET_CLASSES:,} classes; "
                f"{n_classes:,} would need {n_classes**2:,} coefficients. Use "
                "VectorScaling or TemperatureScaling."
            )
        factor = check_number("alpha_off_diagonal", self.alpha_off_diagonal, at_least=0)
        off_ridge = ridge * factor * (n_classes - 1)
        return _Full(self._log_features(sample), ridge, off_ridge, n_classes)
