"""The default candidates of a stack."""

from typing import Any

from ..._inputs import Sample
from .._chain import ChainedCalibration
from .._dirichlet import DirichletCalibration
from .._intercept import InterceptScaling
from .._isotonic import IsotonicCalibration
from .._patching import UtilityPatching
from .._spline import SplineScaling
from .._temperature import TemperatureScaling
from .._vector import VectorScaling

PASSTHROUGH = "passthrough"
# Above this many classes a full matrix is fitted once per fold, or not at all.
MANY_CLASSES = 200
MAX_MATRIX_CLASSES = 2000
# The rows per class that each kind of map needs before it gains anything.
ROWS_FOR_MATRIX = 3
ROWS_FOR_LARGE_MATRIX = 10
ROWS_FOR_CLASS_CURVES = 100
# Fewer rows than this cannot tell more than a handful of candidates apart.
ROWS_FOR_CHOICE = 500
# On more entries than this, a spline or patching takes as long as all else together.
MAX_CURVE_ENTRIES = 2**22
# How likely a candidate seems before any row is seen, relative to the others.
TRUST_UNCHANGED = 2.0
TRUST_CLASS_BLIND = 4.0


def default_candidates(sample: Sample) -> list[Any]:
    """Return the maps that can pay for themselves on a sample of this size.

    Chains that start alike share those fits.
    """
    n_classes, n_rows = sample.n_classes, round(sample.size)
    spline = SplineScaling()
    candidates: list[Any] = [PASSTHROUGH, TemperatureScaling()]
    if n_classes > MANY_CLASSES or n_rows < ROWS_FOR_MATRIX * n_classes:
        full = n_classes <= min(MAX_MATRIX_CLASSES, n_rows / ROWS_FOR_LARGE_MATRIX)
        linear = DirichletCalibration() if full else VectorScaling()
        if n_rows * n_classes > MAX_CURVE_ENTRIES:
            return [*candidates, linear]
        bent = ChainedCalibration([linear, spline])
        patched = UtilityPatching(init=bent) if n_rows >= ROWS_FOR_CHOICE else bent
        return [*candidates, linear, patched]

    matrix, free_matrix = DirichletCalibration(), DirichletCalibration(alpha=0.1)
    flexible = [
        spline,
        matrix,
        ChainedCalibration([matrix, spline]),
        ChainedCalibration([spline, free_matrix]),
    ]
    if n_rows < ROWS_FOR_CHOICE:
        # On so few rows the spline is close to a temperature.
        return [PASSTHROUGH, *flexible]
    candidates += [
        *flexible,
        UtilityPatching(init=ChainedCalibration([spline, matrix])),
    ]
    if n_rows >= ROWS_FOR_CLASS_CURVES * n_classes:
        candidates += [
            SplineScaling(per_class=True),
            ChainedCalibration([spline, free_matrix, IsotonicCalibration(strict=True)]),
        ]
    return candidates


def monotone_candidates(sample: Sample) -> list[Any]:
    """Return default candidates that all pass ``keeps_order``."""
    n_classes, n_rows = sample.n_classes, round(sample.size)
    candidates: list[Any] = [PASSTHROUGH, TemperatureScaling()]
    if n_classes > 2 and n_rows * n_classes > MAX_CURVE_ENTRIES:
        return candidates
    candidates.append(SplineScaling())
    if n_classes == 2:
        platt = TemperatureScaling(fit_intercept=True)
        candidates += [platt, SplineScaling(per_class=True)]
    if n_rows >= ROWS_FOR_CHOICE:
        curve = IsotonicCalibration(strict=True, per_class=n_classes == 2)
        candidates.append(ChainedCalibration([candidates[-1], curve]))
    return candidates


def keeps_order(candidate: Any, binary: bool) -> bool:
    """Tell whether a map surely keeps the order of binary rows, or else of classes."""
    kind = type(candidate)
    if kind is ChainedCalibration:
        return all(keeps_order(each, binary) for each in candidate.calibrators)
    if kind is TemperatureScaling:
        return binary or not candidate.fit_intercept
    if kind is SplineScaling:
        return binary or not candidate.per_class
    if kind is IsotonicCalibration:
        return candidate.strict and (binary or not candidate.per_class)
    return binary if kind is InterceptScaling else candidate == PASSTHROUGH


def trust(candidate: Any) -> float:
    """Favour the maps that have no parameter per class, and so little to overfit."""
    if candidate == PASSTHROUGH:
        return TRUST_UNCHANGED
    return TRUST_CLASS_BLIND if keeps_order(candidate, binary=False) else 1.0
