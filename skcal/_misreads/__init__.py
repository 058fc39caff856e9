"""Checks that valid input was meant otherwise, a kind per file."""

from ._class_mix import CV_MEND, Split, leaks_labels, rebalanced, typical_splits
from ._column_names import check_column_names, label_names
from ._cost_tables import check_layout, check_unlabelled_order
from ._swapped_columns import warn_of_swapped_columns

__all__ = [
    "CV_MEND",
    "Split",
    "check_column_names",
    "check_layout",
    "check_unlabelled_order",
    "label_names",
    "leaks_labels",
    "rebalanced",
    "typical_splits",
    "warn_of_swapped_columns",
]
