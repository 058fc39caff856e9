"""Scores that stay in their own array library, under scikit-learn's dispatch."""

from collections.abc import Iterator
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
from sklearn import get_config

from ._blocks import BLOCK_ENTRIES, Array, row_blocks
from ._conversion import is_tensor
from ._namespace import Namespace, Tensor
from ._numpy_namespace import NUMPY
from ._scores import EXACT_SUM, Scores

# Tensor libraries pay more for a call than NumPy does, and less for missing the cache.
TENSOR_BLOCK_FACTOR = 4


def namespace(array: Tensor) -> Namespace:
    """Return the operations for an array's library and device."""
    return NUMPY if isinstance(array, np.ndarray) else library_namespace(array)


@singledispatch
def library_namespace(array: Tensor) -> Namespace:
    """Return the operations for a tensor; export registers those of its graphs."""
    from array_api_compat import array_namespace, device

    library, place = array_namespace(array), device(array)
    if "float64" not in library.__array_namespace_info__().dtypes(device=place):
        raise TypeError(
            "skcal predicts in float64, which this array's library or device, "
            f"{place}, lacks. Pass a NumPy array, or move the array to the CPU. In "
            "JAX, call jax.config.update('jax_enable_x64', True)."
        )
    return Namespace(library, place)


def dispatched(X: Any) -> bool:
    """Tell whether ``X`` is a tensor for which tensors are to come back."""
    return is_tensor(X) and bool(get_config()["array_api_dispatch"])


def like_input(proba: Tensor, X: Any) -> Tensor:
    """Return probabilities as a tensor if ``X`` is dispatched; float32 if ``X`` is."""
    if not dispatched(X):
        return proba
    xp = namespace(X)
    # Half precision would turn the smallest probabilities into zeros.
    narrow = xp.isdtype(X.dtype, "real floating") and X.dtype != xp.float64
    proba = xp.constant(proba) if isinstance(proba, np.ndarray) else proba
    return xp.astype(proba, xp.float32 if narrow else xp.float64, copy=False)


class TensorScores(Scores):
    """``Scores`` whose values are a tensor. They are read in float64, to predict."""

    values: Tensor

    @classmethod
    def of(cls, values: Tensor, is_logits: bool) -> "TensorScores":
        """Take valid scores; a single column is the second of two classes."""
        xp = namespace(values)
        if values.ndim == 1 or values.shape[1] == 1:
            second = xp.astype(xp.reshape(values, (-1, 1)), xp.float64)
            first = xp.zeros_like(second) if is_logits else 1 - second
            values = xp.concat([first, second], axis=1)
        return cls(values, is_logits)

    def __len__(self) -> int:
        return self.values.shape[0]

    def blocks(self, entries: int = BLOCK_ENTRIES) -> Iterator[slice]:
        return row_blocks(len(self), self.n_classes, TENSOR_BLOCK_FACTOR * entries)

    def take(self, rows: Array | slice) -> "TensorScores":
        return replace(self, values=take_rows(self.values, rows))

    def proba(self, rows: slice = slice(None), *, widen: bool = True) -> Tensor:
        xp = namespace(self.values)
        if self.is_logits:
            return xp.softmax(self.log_scores(rows))
        proba = xp.at_least(self._wide(rows), 0.0)
        sums = xp.row_sums(proba)
        return xp.where(xp.abs(sums - 1) > EXACT_SUM, proba / sums, proba)

    def raw_logits(self) -> Tensor:
        return self.values

    def log_scores(self, rows: slice = slice(None), dtype: Any = None) -> Tensor:
        xp = namespace(self.values)
        logits = self._wide(rows) if self.is_logits else xp.log(self.proba(rows))
        logits = logits - xp.row_max(logits)
        if self.impossible == -np.inf:
            return logits
        return xp.where(logits < float(self.impossible), -np.inf, logits)

    def _wide(self, rows: slice) -> Tensor:
        xp = namespace(self.values)
        values = self.values if rows == slice(None) else self.values[rows, :]
        return xp.astype(values, xp.float64, copy=False)


def take_rows(tensor: Tensor, rows: Array | slice) -> Tensor:
    """Select a tensor's rows by slice, mask or position."""
    xp = namespace(tensor)
    return xp.take(tensor, xp.constant(np.arange(tensor.shape[0])[rows]), axis=0)
