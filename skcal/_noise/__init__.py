"""What weighted and clustered rows are worth as evidence; weighted bins."""

from ._bins import (
    ON_EDGE,
    centred_in_bins,
    merged_bins,
    quantile_bins,
    quantile_edges,
    quantiles,
    ratio,
    uniform_bins,
)
from ._observations import FEWEST_CLUSTERS, Observations, warn_of_few_clusters
from ._rare_events import clopper_pearson, mean_interval, padded_interval, with_unseen
from ._relabelling import (
    class_weights,
    label_slots,
    redrawn_labels,
    weights_follow_labels,
)
from ._weight_reading import (
    WEIGHT_TYPES,
    as_evidence,
    is_tally,
    labels_share_keys,
    needs_weight_type,
    read_for_audit,
    read_for_fit,
    score_codes,
)

__all__ = [
    "FEWEST_CLUSTERS",
    "ON_EDGE",
    "WEIGHT_TYPES",
    "Observations",
    "as_evidence",
    "centred_in_bins",
    "class_weights",
    "clopper_pearson",
    "is_tally",
    "label_slots",
    "labels_share_keys",
    "mean_interval",
    "merged_bins",
    "needs_weight_type",
    "padded_interval",
    "quantile_bins",
    "quantile_edges",
    "quantiles",
    "ratio",
    "read_for_audit",
    "read_for_fit",
    "redrawn_labels",
    "score_codes",
    "uniform_bins",
    "warn_of_few_clusters",
    "weights_follow_labels",
    "with_unseen",
]
