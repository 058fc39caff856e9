"""The tables and curves of a validation study."""

from ._curves import (
    RARE,
    Reliability,
    ResidualCurve,
    reliability,
    residual_curve,
    smooth_reliability,
    worst_utility,
)
from ._events import Event, class_events
from ._net_benefit import benefit_table, net_benefit
from ._reliability_table import place_in_bins, rate_table, reliability_table
from ._statistics import sample_statistics, validation_statistics

__all__ = [
    "RARE",
    "Event",
    "Reliability",
    "ResidualCurve",
    "benefit_table",
    "class_events",
    "net_benefit",
    "place_in_bins",
    "rate_table",
    "reliability",
    "reliability_table",
    "residual_curve",
    "sample_statistics",
    "smooth_reliability",
    "validation_statistics",
    "worst_utility",
]
