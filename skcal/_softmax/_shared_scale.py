"""One temperature for all classes, with or without biases, as a softmax regression."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._arrays import Array, Scores, normalised, softmax_inplace
from .._inputs import Sample
from ..losses import LOG_LOSS
from ._softmax_problem import Design, SoftmaxProblem
from ._temperature_search import FLATTEST, IMPOSSIBLE, fit_temperature, typical_gap
from ._totals import missed_and_wasted

# Zeros are read as a logit this many times as low as the lowest other one.
BELOW_LOWEST = 1.25
# Smoothing shifts the totals, so it must gain this many nats to be preferred to that.
SMOOTHING_MARGIN = 2.0
# More biases than this are given a rough start.
MANY_BIASES = 40
# Rows whose logits vary less than this are all alike, and leave the scale open.
LEAST_VARIANCE = 1e-8

# The logits with 0 for impossible classes, and where those are, if there are any.
Features = tuple[Array, Array | None]


class Affine(NamedTuple):
    """``softmax(max(logits, floor) / temperature + bias)``, mixed with the uniform."""

    temperature: float
    smoothing: float
    bias: Array
    floor: float
    bound: str | None


class SharedScale(Design):
    """One scale for all classes, relative to the temperature ``unit``."""

    lowest_coef: float

    def __init__(
        self, sample: Sample, unit: float, lowest: float, biased: bool, floor: float
    ) -> None:
        self.unit, self.lowest_coef, self.floor = unit, lowest - 1, floor
        self.present = np.bincount(sample.y, minlength=sample.n_classes) > 0
        self.ridge = np.zeros((1, 1))
        self.bias_ridge = ~self.present / sample.size if biased else None

    def features(self, block: Scores, dtype: type[np.floating]) -> Features:
        logits, impossible = block.log_scores(dtype=dtype), None
        if self.floor > -np.inf:
            np.maximum(logits, self.floor, out=logits)
        elif logits.min() <= IMPOSSIBLE:
            impossible = logits <= IMPOSSIBLE
            logits[impossible] = 0
        logits *= 1 / self.unit
        return logits, impossible

    def logits(self, features: Features, coef: Array) -> Array:
        logits = features[0] * (1 + coef[0, 0])
        if features[1] is not None:
            logits[features[1]] = IMPOSSIBLE
        return logits

    def adjoint(self, features: Features, rows: Array, power: int = 1) -> Array:
        powered = features[0] if power == 1 else features[0] ** power
        return np.einsum("ij,ij->j", rows, powered)[:, None]

    def penalty_gradient(self, coef: Array, bias: Array) -> tuple[Array, Array]:
        if self.bias_ridge is None or not self.bias_ridge.any():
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
        self,
        sample: Sample,
        biased: bool,
        keep: Callable[[Affine], None],
        floor: float = -np.inf,
    ) -> None:
        """Take what to call with a fit, to install it."""
        pooled, gap = fit_temperature(sample), typical_gap(sample) or 1.0
        # Scores that one temperature can only flatten may still rank well.
        unit = gap if pooled.bound == "flat" else pooled.value
        self.smoothing, self.bound = pooled.smoothing, None
        if floor > -np.inf:
            unit, gap, self.smoothing = -floor, -floor, 0.0
        lowest = min(FLATTEST * unit / gap, 1.0)

        def store(coef: Array, bias: Array) -> None:
            scale = 1 + float(coef[0, 0])
            bound = self.bound or ("flat" if scale < 1.01 * lowest else None)
            bias = bias - bias.mean() if len(bias) else np.zeros(sample.n_classes)
            keep(Affine(unit / scale, self.smoothing, bias, floor, bound))

        design = SharedScale(sample, unit, lowest, biased, floor)
        super().__init__(design, sample, store)
        if self.smoothing:
            self.exact_for = ()
            self.counted = ~pooled.impossible

    def fit(self) -> Array:
        parameters = super().fit()
        if not self.is_separated(parameters):
            return parameters
        # A normal prior on the standardised scale bounds it, and so the biases. It
        # widens with the rows, since many are seldom separable by chance.
        size = self.sample.size
        self.design.ridge += self._variance() / (2 * size * np.log1p(size) ** 2)
        self.bound = "separable"
        return super().fit()

    def _variance(self) -> float:
        """Return the variance of a difference of two logits, which no bias changes."""
        share = self.sample.weight / self.sample.size
        mean, square = np.zeros((2, self.sample.n_classes))
        for rows, (logits, _) in self._blocks():
            centred = logits - logits.mean(axis=1, keepdims=True, dtype=np.float64)
            mean += share[rows] @ centred
            square += share[rows] @ centred**2
        return max(2 * (square - mean**2).sum() / (len(mean) - 1), LEAST_VARIANCE)

    def _start(self, weight: Array) -> Array:
        """Match the classes' totals roughly: L-BFGS-B is slow on far, rare classes."""
        parameters = super()._start(weight)
        if self.n_bias > MANY_BIASES:
            sample = replace(self.sample, weight=weight)
            prior = np.where(self.design.present, 0.02, 2)
            for _ in range(2):
                blocks = self._logit_blocks(parameters)
                missed, wasted = missed_and_wasted(
                    sample, ((rows, softmax_inplace(x)) for rows, _, x in blocks)
                )
                parameters[1:] += np.log((missed + prior) / (wasted + prior))
        return parameters

    def _reachable(self, targets: Array, features: Features) -> Array:
        if targets.ndim == 1 or features[1] is None:
            return targets
        return normalised(np.where(features[1], 0, targets))

    def _output(self, logits: Array) -> Array:
        proba = super()._output(logits)
        if self.smoothing:
            proba *= 1 - self.smoothing
            proba += self.smoothing / logits.shape[1]
        return proba


def fit_affine(sample: Sample) -> Affine:
    """Fit a temperature and free biases, once for all maps that share ``sample``.

    Zeros that come true are either a few accidents, which smoothing covers, or just the
    lowest score, as a tree's are. The likelihood tells which.
    """
    if "affine" not in sample.shared:
        fits: list[Affine] = []
        problem = TemperatureProblem(sample, True, fits.append)
        parameters = problem.fit()
        if fit_temperature(sample).impossible.any():
            floor = BELOW_LOWEST * lowest_logit(sample.scores) or -1.0
            floored = TemperatureProblem(sample, True, fits.append, floor)
            losses = floored.row_losses(floored.fit(), LOG_LOSS)
            losses -= problem.row_losses(parameters, LOG_LOSS)
            if sample.weight @ losses > SMOOTHING_MARGIN:
                fits.pop()
        sample.shared["affine"] = fits[-1]
    return sample.shared["affine"]


def lowest_logit(scores: Scores) -> float:
    """Return how far below its row's maximum any possible class lies, at most."""
    blocks = (scores.log_scores(rows) for rows in scores.blocks())
    return float(min(x.min(where=x > IMPOSSIBLE, initial=0) for x in blocks))
