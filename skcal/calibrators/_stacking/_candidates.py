"""The default candidates of a stack."""

from typing import Any, NamedTuple

from ..._inputs import Sample
from .._chain import ChainedCalibration
from .._dirichlet import DirichletCalibration
from .._intercept import InterceptScaling
from .._isotonic import IsotonicCalibration
from .._patching import UtilityPatching
from .._spline import MANY_CLASSES, SplineScaling, affords_spline
from .._temperature import TemperatureScaling
from .._vector import VectorScaling

PASSTHROUGH = "passthrough"
# Up to this many classes, free biases and a curve per class cost little time.
FEW_CLASSES = 9
# Above MANY_CLASSES a matrix may have a low rank, and above this there is none.
MAX_MATRIX_CLASSES = 2000
LEAST_MATRIX_RANK = 32
# The rows per class that each kind of map needs before it gains anything.
ROWS_FOR_MATRIX = 3
ROWS_FOR_LARGE_MATRIX = 10
ROWS_FOR_CLASS_CURVES = 100
# Fewer rows than this cannot tell more than a handful of candidates apart.
ROWS_FOR_CHOICE = 500
# A map that needs so many rows has its full say with this share more.
PHASE_IN = 0.5
# On more entries than this, patching or an isotonic fit takes as long as all else.
MAX_SEARCHED_ENTRIES = 2**22
# How likely a candidate seems before any row is seen, relative to the others.
TRUST_UNCHANGED = 2.0
TRUST_CLASS_BLIND = 4.0


class Candidate(NamedTuple):
    """A map, and the share of the blend in which it may take part."""

    calibrator: Any
    admission: float


def default_candidates(sample: Sample) -> list[Candidate]:
    """Return the maps that can pay for themselves on a sample of this size.

    Chains that start alike share those fits.
    """
    n_classes = sample.n_classes
    if n_classes > MANY_CLASSES or round(sample.size) <= ROWS_FOR_MATRIX * n_classes:
        return _wide_candidates(sample)
    few = n_classes <= FEW_CLASSES
    flexible = _phased_in(sample, ROWS_FOR_MATRIX * n_classes)
    choice = _phased_in(sample, ROWS_FOR_CHOICE)
    curves = min(choice, _phased_in(sample, ROWS_FOR_CLASS_CURVES * n_classes))
    spline, matrix = SplineScaling(), _linear(flexible)
    free = [spline, DirichletCalibration(alpha=0.1)]
    isotonic = ChainedCalibration([*free, IsotonicCalibration()])
    # A few isotonic curves take no longer than a second spline, and correct much more.
    bent = max(choice, 1 - flexible) if few else 1
    return [
        *admitted([PASSTHROUGH, matrix]),
        *admitted([TemperatureScaling()], 1 if n_classes > 2 else 1 - flexible),
        *admitted([TemperatureScaling(fit_intercept=True)], few * flexible),
        *admitted([spline, ChainedCalibration(free)], flexible),
        *admitted([ChainedCalibration([matrix, spline])], bent),
        *admitted([isotonic], flexible if few else curves),
        *admitted([UtilityPatching(init=ChainedCalibration([spline, matrix]))], choice),
        *admitted([SplineScaling(per_class=True)], curves),
    ]


def _wide_candidates(sample: Sample) -> list[Candidate]:
    """Return the candidates for very many classes, or very few rows of each."""
    n_classes, n_rows = sample.n_classes, round(sample.size)
    full = _phased_in(sample, ROWS_FOR_LARGE_MATRIX * n_classes)
    # With more rows, the penalty leaves something of more directions. With half of
    # them, a full matrix is no slower.
    rank = max(LEAST_MATRIX_RANK, n_rows // n_classes)
    max_rank = rank if 2 * rank < n_classes else None
    linear = _linear(full * (n_classes <= MAX_MATRIX_CLASSES), max_rank)
    candidates = admitted([PASSTHROUGH, TemperatureScaling(), linear])
    if not affords_spline(sample):
        return candidates
    bent = ChainedCalibration([linear, SplineScaling()])
    small = n_rows * n_classes <= MAX_SEARCHED_ENTRIES
    return [
        *candidates,
        *admitted([SplineScaling()], n_classes > MANY_CLASSES),
        *admitted([bent]),
        *admitted(
            [UtilityPatching(init=bent)], small * _phased_in(sample, ROWS_FOR_CHOICE)
        ),
    ]


def monotone_candidates(sample: Sample) -> list[Candidate]:
    """Return default candidates that all pass ``keeps_order``."""
    binary = sample.n_classes == 2
    maps: list[Any] = [PASSTHROUGH, TemperatureScaling()]
    if not affords_spline(sample):
        return admitted(maps)
    maps.append(SplineScaling())
    if binary:
        maps += [TemperatureScaling(fit_intercept=True), SplineScaling(per_class=True)]
    curve = ChainedCalibration([maps[-1], IsotonicCalibration(per_class=binary)])
    small = binary or round(sample.size) * sample.n_classes <= MAX_SEARCHED_ENTRIES
    return admitted(maps) + admitted([curve], small)


def admitted(maps: list[Any], admission: float = 1.0) -> list[Candidate]:
    """Return the maps as candidates, or nothing if they are not admitted at all."""
    return [Candidate(each, float(admission)) for each in maps if admission]


def _linear(
    freedom: float, max_rank: int | None = None
) -> VectorScaling | DirichletCalibration:
    """Go from vector scaling at 0 to Dirichlet calibration at 1, by the penalty."""
    if not freedom:
        return VectorScaling()
    return DirichletCalibration(alpha_off_diagonal=1 / freedom, max_rank=max_rank)


def _phased_in(sample: Sample, start: float) -> float:
    """Rise from 0 at ``start`` rows to 1, so that no one row changes the blend much."""
    return min(max((round(sample.size) / start - 1) / PHASE_IN, 0.0), 1.0)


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
