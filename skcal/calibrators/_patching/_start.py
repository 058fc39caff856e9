"""The default start of patching."""

import numpy as np

from ..._estimator import fit_nested, mapped_sample
from ..._inputs import Sample
from ..._softmax import LogFeatures, summed_loss
from .._base import BaseCalibrator
from .._chain import ChainedCalibration
from .._dirichlet import DirichletCalibration
from .._spline import SplineScaling, affords_spline
from .._temperature import TemperatureScaling
from .._vector import VectorScaling

MAX_MATRIX_CLASSES = 50
# Overfitting gains half a nat per parameter. A nat for each, and these, are beyond it.
DECISIVE_GAIN = 30.0


def default_start(sample: Sample) -> tuple[BaseCalibrator, float]:
    """Return a map that removes smooth errors, which patches only approximate.

    Unless its gain is plain, it is blended by held-out loss with a temperature and the
    unchanged scores. The share of those scores in the blend is returned too.
    """
    # The stack has patching among its own candidates.
    from .._stacking import PASSTHROUGH, StackedCalibration

    smooth, n_parameters = _smooth_maps(sample)
    plain = TemperatureScaling()
    # Patching goes on from this output, so it is kept.
    own = mapped_sample(smooth, sample).scores.values[np.arange(len(sample)), sample.y]
    fitted = fit_nested(plain, sample)
    gain = summed_loss(sample, LogFeatures(fitted.temperature_, fitted.smoothing_))
    gain += sample.weight @ np.log(own, dtype=float)
    if gain > DECISIVE_GAIN + n_parameters:
        return smooth, 0.0
    start = StackedCalibration(calibrators=[PASSTHROUGH, plain, smooth])
    fitted = fit_nested(start, sample)
    return start, fitted.weights_[0] * (fitted.calibrators_[0] == PASSTHROUGH)


def _smooth_maps(sample: Sample) -> tuple[BaseCalibrator, int]:
    """Start with vector scaling: a curve that all classes share misreads an offset."""
    n_classes, spline = sample.n_classes, SplineScaling()
    if not affords_spline(sample):
        # Among so many classes, the penalty holds over half of the parameters.
        return VectorScaling(), n_classes
    maps, n_parameters = [VectorScaling(), spline], 2 * n_classes + spline.n_segments
    if n_classes <= MAX_MATRIX_CLASSES:
        maps.append(DirichletCalibration())
        n_parameters += n_classes * (n_classes - 1)
    return ChainedCalibration(maps), n_parameters
