"""The one reader of each thing that a user passes."""

from ._containers import as_array, check_length, count_rows, index_rows
from ._features import (
    UNSEEN,
    Layout,
    as_table,
    encode_features,
    layout_positions,
    read_layout,
)
from ._labels import (
    check_classes,
    check_labels,
    counted_labels,
    default_classes,
    encode_labels,
)
from ._masks import zeros_are_masks
from ._multilabel import check_label_rows, check_label_scores, is_multilabel
from ._new_scores import check_new_scores
from ._parameters import (
    check_flag,
    check_integer,
    check_number,
    check_option,
    check_seed,
)
from ._populations import (
    MAX_GROUPS,
    check_group_columns,
    check_groups,
    choose_groups,
    column_positions,
    group_columns,
    group_keys,
    read_groups,
    rows_by_group,
    select_columns,
)
from ._rows import Rows, check_features, check_rows
from ._sample import Sample
from ._score_checks import (
    ENTRY_TOLERANCE,
    INPUT_TYPES,
    as_floats,
    check_scores,
    impossible_level,
    plainly_probabilities,
    sum_tolerance,
)
from ._text import listed, name_of, readable
from ._warnings import Held, held_warnings, warn, warnings_once
from ._weights import check_weights, design_effect

__all__ = [
    "ENTRY_TOLERANCE",
    "INPUT_TYPES",
    "MAX_GROUPS",
    "UNSEEN",
    "Held",
    "Layout",
    "Rows",
    "Sample",
    "as_array",
    "as_floats",
    "as_table",
    "check_classes",
    "check_features",
    "check_flag",
    "check_group_columns",
    "check_groups",
    "check_integer",
    "check_label_rows",
    "check_label_scores",
    "check_labels",
    "check_length",
    "check_new_scores",
    "check_number",
    "check_option",
    "check_rows",
    "check_scores",
    "check_seed",
    "check_weights",
    "choose_groups",
    "column_positions",
    "count_rows",
    "counted_labels",
    "default_classes",
    "design_effect",
    "encode_features",
    "encode_labels",
    "group_columns",
    "group_keys",
    "held_warnings",
    "impossible_level",
    "index_rows",
    "is_multilabel",
    "layout_positions",
    "listed",
    "name_of",
    "plainly_probabilities",
    "read_groups",
    "read_layout",
    "readable",
    "rows_by_group",
    "select_columns",
    "sum_tolerance",
    "warn",
    "warnings_once",
    "zeros_are_masks",
]
