"""Losses, errors and guarantees across declared populations."""

from ._decision_guarantee import DecisionGuarantee, decision_guarantee
from ._disparity import calibration_disparity, worst_group_loss
from ._group_report import group_report
from ._tabulation import by_population

__all__ = [
    "DecisionGuarantee",
    "by_population",
    "calibration_disparity",
    "decision_guarantee",
    "group_report",
    "worst_group_loss",
]
