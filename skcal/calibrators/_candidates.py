"""The default candidates of a stack."""

from typing import Any

from .._scores import Sample
from ._chain import ChainedCalibration
from ._isotonic import IsotonicCalibration
from ._matrix import DirichletCalibration, VectorScaling
from ._patching import UtilityPatching
from ._spline import SplineScaling
from ._temperature import TemperatureScaling

PASSTHROUGH = "passthrough"
# Beyond these, a full matrix costs far more time than it gains.
MAX_MATRIX_CLASSES = 200
MIN_MATRIX_ROWS_PER_CLASS = 3
# A curve for each class needs rows of each class.
MIN_CURVE_ROWS_PER_CLASS = 100


def default_candidates(sample: Sample) -> list[Any]:
    """Return the maps that can pay for themselves on a sample of this size.

    Chains that start alike share those fits.
    """
    rows_per_class = sample.size / sample.n_classes + 1e-6
    spline = SplineScaling()
    if (
        sample.n_classes > MAX_MATRIX_CLASSES
        or rows_per_class < MIN_MATRIX_ROWS_PER_CLASS
    ):
        vector = VectorScaling()
        bent = ChainedCalibration([vector, spline])
        return [PASSTHROUGH, TemperatureScaling(), vector, UtilityPatching(init=bent)]

    matrix, free_matrix = DirichletCalibration(), DirichletCalibration(alpha=0.1)
    candidates = [
        PASSTHROUGH,
        TemperatureScaling(),
        TemperatureScaling(fit_intercept=True),
        spline,
        matrix,
        ChainedCalibration([matrix, spline]),
        ChainedCalibration([spline, free_matrix]),
        UtilityPatching(init=ChainedCalibration([spline, matrix])),
    ]
    if rows_per_class >= MIN_CURVE_ROWS_PER_CLASS:
        candidates += [
            SplineScaling(per_class=True),
            ChainedCalibration([spline, free_matrix, IsotonicCalibration(strict=True)]),
        ]
    return candidates
