"""A temperature fitted together with its smoothing, for zeros that often come true.

No temperature moves a stated certainty, so the smoothing alone sets what it is worth.
That blurs every other row too, which the temperature must then allow for.
"""

import numpy as np
from scipy.optimize import minimize

from .._arrays import Array, row_dots, softmax_inplace
from .._inputs import Sample
from ._shared_scale import SMOOTHING_MARGIN
from ._temperature_search import IMPOSSIBLE, NEGLIGIBLE, Temperature, fit_temperature

# Smoothing may explain every mistake, and then nothing else bounds the temperature.
LARGEST_FACTOR = 20.0


def fit_smoothed_temperature(sample: Sample) -> Temperature:
    """Maximise the likelihood over both, unless the zeros that hit are accidents."""
    plain = fit_temperature(sample)
    if not plain.impossible.any() or not _zeros_beat_chance(sample, plain.impossible):
        return plain
    share, uniform = sample.weight / sample.size, 1 / sample.n_classes

    def objective(point: Array) -> tuple[float, Array]:
        factor, smoothing = np.exp(point)
        own, slope = _true_class(sample, factor / plain.value)
        mixed = (1 - smoothing) * own + smoothing * uniform
        gradient = [(1 - smoothing) * own * slope, smoothing * (uniform - own)]
        return -share @ np.log(mixed), -np.array(gradient) @ (share / mixed)

    start = np.log([1, plain.smoothing])
    reach = 0.0 if plain.bound else np.log(LARGEST_FACTOR)
    result = minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(-reach, reach), (start[1], max(start[1], -1 / sample.size))],
        options={"ftol": 1e-15, "gtol": 1e-9},
    )
    if sample.size * (objective(start)[0] - result.fun) <= SMOOTHING_MARGIN:
        return plain
    factor, smoothing = np.exp(result.x).tolist()
    return plain._replace(value=plain.value / factor, smoothing=smoothing)


def _zeros_beat_chance(sample: Sample, impossible: Array) -> bool:
    """Tell whether classes of probability 0 come true less often than a guess would."""
    scores, by_chance = sample.scores, 0.0
    for rows in scores.blocks():
        zeros = scores.log_scores(rows, scores.fit_dtype) <= IMPOSSIBLE
        by_chance += sample.weight[rows] @ zeros.mean(axis=1)
    return bool(sample.weight @ impossible < by_chance)


def _true_class(sample: Sample, inverse: float) -> Array:
    """Return each label's probability, and its logarithm's slope in log(inverse)."""
    own, slope = result = np.empty((2, len(sample)))
    for rows in sample.scores.blocks():
        logits = np.maximum(sample.scores.log_scores(rows), NEGLIGIBLE / inverse)
        logits *= inverse
        proba = softmax_inplace(logits.copy(order="K"))
        truth = np.arange(len(proba)), sample.y[rows]
        own[rows], slope[rows] = proba[truth], logits[truth] - row_dots(proba, logits)
    return result
