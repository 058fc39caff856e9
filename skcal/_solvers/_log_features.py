"""The log-probabilities on which vector, matrix and spline maps act."""

from typing import NamedTuple

import numpy as np

from .._data import PROBA_FLOOR, Array, Sample, Scores
from ._shared_scale import TemperatureProblem
from ._temperature_search import Temperature, fit_temperature, tempered


class LogFeatures(NamedTuple):
    """Log-probabilities after a temperature and a uniform share ``smoothing``."""

    temperature: float = 1.0
    smoothing: float = 0.0

    def __call__(self, block: Scores, dtype: type[np.floating] = np.float64) -> Array:
        proba = tempered(block, self.temperature, self.smoothing, dtype=dtype)
        if not self.smoothing:
            np.maximum(proba, PROBA_FLOOR, out=proba)
        return np.log(proba, out=proba)


def fit_log_features(sample: Sample) -> LogFeatures:
    """Fit a temperature and mix in one uniform row, which bounds the features."""
    temperature, smoothing, bound = fit_temperature(sample)
    if bound == "flat":
        # Badly biased scores may rank well, and flattening them would lose that.
        fits: list[Temperature] = []
        TemperatureProblem(sample, True, lambda fit, _: fits.append(fit)).fit()
        temperature = fits[-1].value
    kept = (1 - smoothing) * sample.size / (sample.size + 1)
    return LogFeatures(temperature, 1 - kept)
