"""The one reader of each thing that a user passes."""

from ._containers import (
    as_array,
    as_narwhals,
    check_length,
    check_same_order,
    column_names,
    count_rows,
    index_rows,
)
from ._features import (
    Layout,
    as_numbers,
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
    ignore_index,
    positive_column,
)
from ._masks import zeros_are_masks
from ._membership import Membership, population_index
from ._multilabel import check_label_scores, is_multilabel
from ._new_scores import check_new_scores
from ._parameters import (
    check_bins,
    check_draws,
    check_flag,
    check_integer,
    check_number,
    check_option,
    check_seed,
)
from ._populations import (
    HOW_TO_PASS_GROUPS,
    MAX_POPULATIONS,
    as_objects,
    check_population_columns,
    check_populations,
    choose_populations,
    population_columns,
    read_membership,
    rows_by_code,
)
from ._rows import NewRows, OwnWeight, Rows, check_features, check_new_rows, check_rows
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
from ._table import Table, row_keys
from ._text import in_money, listed, name_of, readable
from ._vocabulary import (
    UNSEEN,
    Vocabulary,
    factorize,
    plain_value,
    refuse_two_spellings,
    spelling,
)
from ._warnings import Held, held_warnings, warn, warnings_once
from ._weights import check_weights

__all__ = [
    "ENTRY_TOLERANCE",
    "HOW_TO_PASS_GROUPS",
    "INPUT_TYPES",
    "MAX_POPULATIONS",
    "UNSEEN",
    "Held",
    "Layout",
    "Membership",
    "NewRows",
    "OwnWeight",
    "Rows",
    "Sample",
    "Table",
    "Vocabulary",
    "as_array",
    "as_floats",
    "as_narwhals",
    "as_numbers",
    "as_objects",
    "check_bins",
    "check_classes",
    "check_draws",
    "check_features",
    "check_flag",
    "check_integer",
    "check_label_scores",
    "check_labels",
    "check_length",
    "check_new_rows",
    "check_new_scores",
    "check_number",
    "check_option",
    "check_population_columns",
    "check_populations",
    "check_rows",
    "check_same_order",
    "check_scores",
    "check_seed",
    "check_weights",
    "choose_populations",
    "column_names",
    "count_rows",
    "counted_labels",
    "default_classes",
    "encode_features",
    "encode_labels",
    "factorize",
    "held_warnings",
    "ignore_index",
    "impossible_level",
    "in_money",
    "index_rows",
    "is_multilabel",
    "layout_positions",
    "listed",
    "name_of",
    "plain_value",
    "plainly_probabilities",
    "population_columns",
    "population_index",
    "positive_column",
    "read_layout",
    "read_membership",
    "readable",
    "refuse_two_spellings",
    "row_keys",
    "rows_by_code",
    "spelling",
    "sum_tolerance",
    "warn",
    "warnings_once",
    "zeros_are_masks",
]
