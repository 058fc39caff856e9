"""Designs that are linear in the log-probabilities: a diagonal or a full matrix."""

import numpy as np
from scipy.linalg import get_blas_funcs

from .._arrays import NARROW, Array, Scores
from ._log_features import LogFeatures
from ._softmax_problem import Design


class Diagonal(Design):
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


class BiasOnly(Diagonal):
    """No coefficient at all, which leaves the biases."""

    def __init__(self, log_features: LogFeatures, ridge: float, n_classes: int) -> None:
        super().__init__(log_features, ridge, n_classes)
        self.ridge = np.empty((n_classes, 0))

    def logits(self, features: Array, coef: Array) -> Array:
        return features.copy(order="K")

    def adjoint(self, features: Array, rows: Array, power: int = 1) -> Array:
        return np.empty(self.ridge.shape)


class Full(Diagonal):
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
        if not coef.any():
            return features.copy(order="K")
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
