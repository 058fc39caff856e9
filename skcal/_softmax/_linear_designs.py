"""Designs that are linear in the log-probabilities: a diagonal or a full matrix."""

from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, svd

from .._arrays import NARROW, Array, Scores
from .._inputs import Sample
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

    def slopes(self, coef: Array) -> Array:
        """Return the vector or the matrix that multiplies the features."""
        return 1 + coef[:, 0]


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

    def slopes(self, coef: Array) -> Array:
        return np.eye(len(coef)) + coef


class LowRank(Diagonal):
    """A diagonal, and for each class a coefficient on each of a few main directions.

    ``directions`` has orthonormal columns, so the penalty is that of the full matrix.
    """

    def __init__(
        self,
        log_features: LogFeatures,
        ridge: float,
        off_ridge: float,
        directions: Array,
    ) -> None:
        n_classes, rank = directions.shape
        super().__init__(log_features, ridge, n_classes)
        self.directions = directions
        self.ridge = np.hstack([self.ridge, np.full((n_classes, rank), off_ridge)])
        self.block_entries = max(self.block_entries, 4 * rank * n_classes)

    def features(self, block: Scores, dtype: type[np.floating]) -> Any:
        x = self.log_features(block, dtype)
        return x, _product(x, self.directions.astype(dtype))

    def logits(self, features: Any, coef: Array) -> Array:
        logits = super().logits(features[0], coef)
        if coef[:, 1:].any():
            logits += _product(coef[:, 1:], features[1].T).T
        return logits

    def adjoint(self, features: Any, rows: Array, power: int = 1) -> Array:
        across = _product(rows.T, features[1] ** power)
        return np.hstack([super().adjoint(features[0], rows, power), across])

    def slopes(self, coef: Array) -> Array:
        return np.diag(1 + coef[:, 0]) + coef[:, 1:] @ self.directions.T


def main_directions(sample: Sample, log_features: LogFeatures, rank: int) -> Array:
    """Return about the leading right singular vectors of the features, from one pass.

    This is the range finder of Halko, Martinsson and Tropp (SIAM Review, 2011).
    """
    scores, dtype = sample.scores, sample.scores.fit_dtype
    probes = (
        np.random.default_rng(0).normal(size=(sample.n_classes, rank)).astype(dtype)
    )
    sketch = np.zeros(probes.shape)
    for rows in scores.blocks(4 * rank * sample.n_classes):
        x = log_features(scores.take(rows), dtype)
        sketch += _product(
            x.T, _product(x, probes) * sample.weight[rows, None].astype(dtype)
        )
    return svd(sketch, full_matrices=False)[0]


def _product(left: Array, right: Array) -> Array:
    """Return ``left @ right``, stored by column, from the BLAS that L-BFGS-B uses.

    NumPy and SciPy each ship one, and taking turns makes their idle threads compete.
    """
    gemm = get_blas_funcs("gemm", (left, right))
    flip_a, flip_b = not left.flags.f_contiguous, not right.flags.f_contiguous
    a, b = left.T if flip_a else left, right.T if flip_b else right
    return gemm(1, a, b, trans_a=flip_a, trans_b=flip_b)
