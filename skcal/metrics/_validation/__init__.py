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
from ._events import Event, class_events, total_p_value
from ._net_benefit import benefit_table, net_benefit
from ._published import MIN_CELL, published_curves, published_smooth, rounded_outward
from ._reliability_table import place_in_bins, rate_table, reliability_table
from ._statistics import auc_terms, sample_statistics, validation_statistics

__all__ = [
    "MIN_CELL",
    "RARE",
    "Event",
    "Reliability",
    "ResidualCurve",
    "auc_terms",
    "benefit_table",
    "class_events",
    "net_benefit",
    "place_in_bins",
    "published_curves",
    "published_smooth",
    "rate_table",
    "reliability",
    "reliability_table",
    "residual_curve",
    "rounded_outward",
    "sample_statistics",
    "smooth_reliability",
    "total_p_value",
    "validation_statistics",
    "worst_utility",
]
