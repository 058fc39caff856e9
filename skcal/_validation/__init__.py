"""The one way in for scores, labels, weights, groups and parameters."""

from ._groups import (
    MAX_GROUPS,
    check_group_columns,
    check_groups,
    choose_groups,
    group_columns,
    group_of_each_row,
    read_groups,
    select_columns,
)
from ._labels import (
    check_classes,
    check_column_names,
    check_labels,
    encode_labels,
    resolve_classes,
)
from ._parameters import (
    check_flag,
    check_integer,
    check_number,
    check_option,
    check_seed,
)
from ._sample import check_length, check_predictions, check_sample, check_weights
from ._scores import check_scores, impossible_level

__all__ = [
    "MAX_GROUPS",
    "check_classes",
    "check_column_names",
    "check_flag",
    "check_group_columns",
    "check_groups",
    "check_integer",
    "check_labels",
    "check_length",
    "check_number",
    "check_option",
    "check_predictions",
    "check_sample",
    "check_scores",
    "check_seed",
    "check_weights",
    "choose_groups",
    "encode_labels",
    "group_columns",
    "group_of_each_row",
    "impossible_level",
    "read_groups",
    "resolve_classes",
    "select_columns",
]
