"""The default candidates of a stack."""

from typing import Any

from .._scores import Sample
from ._matrix import VectorScaling
from ._temperature import TemperatureScaling

PASSTHROUGH = "passthrough"


def default_candidates(sample: Sample) -> list[Any]:
    """Return the maps that can pay for themselves on a sample of this size."""
    return [PASSTHROUGH, TemperatureScaling(), VectorScaling()]
