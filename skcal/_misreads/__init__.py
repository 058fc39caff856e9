"""Checks that valid input was meant otherwise, a kind per file."""

from ._class_mix import CV_MEND, Split, leaks_labels, rebalanced, typical_splits
from ._column_names import (
    check_column_names,
    check_vote_names,
    label_names,
    names_its_classes,
)
from ._cost_tables import check_layout, check_unlabelled_order
from ._judges import check_one_model
from ._stated_order import check_stated_order
from ._swapped_columns import check_column_order

__all__ = [
    "CV_MEND",
    "Split",
    "check_column_names",
    "check_column_order",
    "check_layout",
    "check_one_model",
    "check_stated_order",
    "check_unlabelled_order",
    "check_vote_names",
    "label_names",
    "leaks_labels",
    "names_its_classes",
    "rebalanced",
    "typical_splits",
]
