"""The default candidates of a stack."""

from typing import Any

from .._data import Sample
from ._chain import ChainedCalibration
from ._dirichlet import DirichletCalibration
from ._isotonic import IsotonicCalibration
from ._patching import UtilityPatching
from ._spline import SplineScaling
from ._temperature import TemperatureScaling
from ._vector import VectorScaling

PASSTHROUGH = "passthrough"
# Above this many classes a full matrix is fitted once per fold, or not at all.
MANY_CLASSES = 200
MAX_MATRIX_CLASSES = 2000
# The rows per class that each kind of map needs before it gains anything.
ROWS_FOR_MATRIX = 3
ROWS_FOR_LARGE_MATRIX = 10
ROWS_FOR_CLASS_CURVES = 100
# On more entries than this, a spline takes as long as all else together.
MAX_SPLINE_ENTRIES = 2**22


def default_candidates(sample: Sample) -> list[Any]:
    """Return the maps that can pay for themselves on a sample of this size.

    Chains that start alike share those fits.
    """
    n_classes, n_rows = sample.n_classes, round(sample.size)
    spline = SplineScaling()
    if n_classes > MANY_CLASSES or n_rows < ROWS_FOR_MATRIX * n_classes:
        full = n_classes <= min(MAX_MATRIX_CLASSES, n_rows / ROWS_FOR_LARGE_MATRIX)
        linear = DirichletCalibration() if full else VectorScaling()
        bent = ChainedCalibration([linear, spline])
        start = bent if n_rows * n_classes <= MAX_SPLINE_ENTRIES else linear
        return [PASSTHROUGH, TemperatureScaling(), linear, UtilityPatching(init=start)]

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
    if n_rows >= ROWS_FOR_CLASS_CURVES * n_classes:
        candidates += [
            SplineScaling(per_class=True),
            ChainedCalibration([spline, free_matrix, IsotonicCalibration(strict=True)]),
        ]
    return candidates
