"""Blocked array work, and the array namespaces."""

from ._blocks import (
    BLOCK_ENTRIES,
    NARROW,
    PROBA_FLOOR,
    UTILITY_BLOCK_ENTRIES,
    Array,
    normalised,
    row_blocks,
    row_dots,
    row_sums,
    smooth,
    softmax_inplace,
    widened,
)
from ._conversion import is_tensor, to_numpy
from ._distributions import grid_codes, project_to_simplex, temper
from ._namespace import Namespace, Tensor
from ._numpy_namespace import FEW_ENTRIES, NUMPY, NumPyNamespace, sortable_rows
from ._scores import EXACT_SUM, HUGE_ENTRIES, LARGE_ENTRIES, SCORE_RESOLUTION, Scores
from ._tensors import (
    TensorScores,
    dispatched,
    library_namespace,
    like_input,
    namespace,
    take_rows,
)

__all__ = [
    "BLOCK_ENTRIES",
    "EXACT_SUM",
    "FEW_ENTRIES",
    "HUGE_ENTRIES",
    "LARGE_ENTRIES",
    "NARROW",
    "NUMPY",
    "PROBA_FLOOR",
    "SCORE_RESOLUTION",
    "UTILITY_BLOCK_ENTRIES",
    "Array",
    "Namespace",
    "NumPyNamespace",
    "Scores",
    "Tensor",
    "TensorScores",
    "dispatched",
    "grid_codes",
    "is_tensor",
    "library_namespace",
    "like_input",
    "namespace",
    "normalised",
    "project_to_simplex",
    "row_blocks",
    "row_dots",
    "row_sums",
    "smooth",
    "softmax_inplace",
    "sortable_rows",
    "take_rows",
    "temper",
    "to_numpy",
    "widened",
]
