"""One temperature for all classes, with or without biases, as a softmax regression."""

from collections.abc import Callable

import numpy as np

from .._data import Array, Sample, Scores
from ..losses import Loss
from ._softmax_problem import Design, SoftmaxProblem
from ._temperature_search import (
    FLATTEST,
    IMPOSSIBLE,
    Temperature,
    fit_temperature,
    typical_gap,
)


class SharedScale(Design):
    """One scale for all classes, relative to the temperature ``unit``."""

    lowest_coef: float

    def __init__(
        self, sample: Sample, unit: float, lowest_scale: float, biased: bool
    ) -> None:
        self.unit, self.lowest_coef = unit, lowest_scale - 1
        self.present = np.bincount(sample.y, minlength=sample.n_classes) > 0
        self.ridge = np.zeros((1, 1))
        self.bias_ridge = ~self.present / sample.size if biased else None

    def hold(self, ridge: float) -> None:
        """Penalise every parameter, for a sample on which they would diverge."""
        self.ridge = np.full((1, 1), ridge)
        self.bias_ridge = np.full(len(self.present), ridge)

    def features(self, block: Scores, dtype: type[np.floating]) -> Array:
        logits = np.maximum(block.log_scores(dtype=dtype), IMPOSSIBLE)
        return np.where(logits > IMPOSSIBLE, logits / self.unit, IMPOSSIBLE)

    def logits(self, features: Array, coef: Array) -> Array:
        return features * (1 + coef[0, 0])

    def adjoint(self, features: Array, rows: Array, power: int = 1) -> Array:
        possible = np.where(features > IMPOSSIBLE, features, 0)
        return np.einsum("ij,ij->j", rows, possible**power)[:, None]

    def penalty_gradient(self, coef: Array, bias: Array) -> tuple[Array, Array]:
        if self.bias_ridge is None:
            return super().penalty_gradient(coef, bias)
        # Biases matter only relative to those of the classes that were seen.
        by_coef, by_bias = super().penalty_gradient(
            coef, bias - bias[self.present].mean()
        )
        return by_coef, by_bias - self.present * by_bias.sum() / self.present.sum()


class TemperatureProblem(SoftmaxProblem):
    """The softmax fit on the rows whose true class is possible at all."""

    design: SharedScale
    bound: str | None

    def __init__(
        self, sample: Sample, biased: bool, keep: Callable[[Temperature, Array], None]
    ) -> None:
        """Take what to call with the temperature and the biases, to install them."""
        pooled, gap = fit_temperature(sample), typical_gap(sample) or 1.0
        # Scores that one temperature can only flatten may still rank well.
        unit = gap if pooled.bound == "flat" else pooled.value
        design = SharedScale(sample, unit, min(FLATTEST * unit / gap, 1.0), biased)
        self.smoothing, self.bound = pooled.smoothing, None

        def store(coef: Array, bias: Array) -> None:
            scale = 1 + float(coef[0, 0])
            flat = "flat" if scale < 1.01 * (1 + design.lowest_coef) else None
            bias = bias - bias.mean() if len(bias) else np.zeros(sample.n_classes)
            keep(Temperature(unit / scale, self.smoothing, self.bound or flat), bias)

        super().__init__(design, sample, store)
        self.possible = np.concatenate(
            [
                x[np.arange(len(x)), sample.y[at]] > IMPOSSIBLE
                for at, x in self._blocks()
            ]
        )
        if self.smoothing:
            self.exact_for = ()

    def fit(self) -> Array:
        parameters = super().fit()
        if not self.is_separated(parameters):
            return parameters
        self.design.hold(1 / self.sample.size)
        self.bound = "separable"
        return super().fit()

    def solve(self, weight: Array, loss: Loss, start: Array | None = None) -> Array:
        weight = weight * self.possible
        if not weight.any():
            return np.zeros(1 + self.n_bias)
        return super().solve(weight, loss, start)

    def _output(self, logits: Array) -> Array:
        uniform = self.smoothing / logits.shape[1]
        return (1 - self.smoothing) * super()._output(logits) + uniform
