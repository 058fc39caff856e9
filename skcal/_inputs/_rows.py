"""Everything that belongs to a row besides its scores, sliced in one place."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._arrays import Array
from ._containers import check_length, count_rows, index_rows
from ._features import as_table
from ._labels import check_labels
from ._parameters import check_option
from ._populations import check_groups, read_groups
from ._spellings import warn_of_spellings
from ._weights import WEIGHT_TYPES, check_weights, design_effect


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Some of the caller's ``n_input_rows``: those at ``positions``.

    ``table`` and ``arguments`` stay as the caller passed them, since they may be large;
    ``features`` and ``fit_arguments`` are these rows' part of them. ``weighted`` tells
    whether the weights are more than a default of ones.
    """

    y: Array
    weight: Array
    positions: Array
    n_input_rows: int
    groups: Array | None = None
    sensitive_features: Array | None = None
    weighted: bool = False
    weight_type: str = "auto"
    table: Any = None
    arguments: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def size(self) -> float:
        """The sample size that enters penalties, smoothing and noise levels."""
        return float(self.weight.sum())

    @cached_property
    def features(self) -> Any:
        """The rows' own columns, in the caller's container, or None."""
        return None if self.table is None else self._part_of(self.table)

    @property
    def fit_arguments(self) -> dict[str, Any]:
        """The keywords for a model's ``fit``; those with an entry per row are cut."""

        def per_row(value: Any) -> bool:
            shape = getattr(value, "shape", ())
            return (isinstance(value, list | tuple) or bool(shape)) and count_rows(
                value
            ) == self.n_input_rows

        return {
            k: self._part_of(v) if per_row(v) else v for k, v in self.arguments.items()
        }

    @cached_property
    def clusters(self) -> Array | None:
        """The number of each row's group, from 0 in order of appearance, or None."""
        return None if self.groups is None else pd.factorize(self.groups)[0]

    @property
    def is_clustered(self) -> bool:
        """Whether there are groups to keep apart, and rows that share one."""
        return self.clusters is not None and 0 < self.clusters.max() < len(self) - 1

    def populations(self) -> tuple[Array, Array]:
        """Return the sorted ``sensitive_features`` and each row's place among them."""
        return read_groups(self.sensitive_features, len(self))

    def take(self, rows: Array | slice) -> Self:
        """Select rows by slice, mask or position."""
        names = "y", "weight", "positions", "groups", "sensitive_features"
        parts = {n: v[rows] for n in names if (v := getattr(self, n)) is not None}
        return replace(self, **parts)

    def reweighted(self, weight: Array) -> Self:
        """Replace the weights, dropping the rows that get none."""
        return replace(self, weight=weight, weighted=True).with_weight()

    def with_weight(self) -> Self:
        """Drop the rows of zero weight."""
        return self if self.weight.all() else self.take(self.weight > 0)

    def with_features(self, table: Any) -> Self:
        """Make these all the rows of another table."""
        positions, arguments = np.arange(len(self)), self.fit_arguments
        return replace(
            self,
            table=table,
            positions=positions,
            n_input_rows=len(self),
            arguments=arguments,
        )

    def evidence(self, *measures: tuple[Array, Array]) -> Array:
        """Return the weights, scaled to add up to the effective sample size.

        Each measure is a value and a level per row, for ``design_effect``.
        """
        weight = self.weight
        if self.weight_type == "sampling":
            weight = weight * (weight.sum() / (weight @ weight))
        if self.clusters is None or not self.clusters.any():
            return weight
        return weight / max(design_effect(*m, weight, self.clusters) for m in measures)

    def _part_of(self, whole: Any) -> Any:
        if np.array_equal(self.positions, np.arange(self.n_input_rows)):
            return whole
        return index_rows(whole, self.positions)


def check_rows(
    n_rows: int,
    y: Any,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    sensitive_features: Any = None,
    features: Any = None,
    weight_type: str = "auto",
    y_name: str = "y",
    names_classes: bool = True,
) -> Rows:
    """Check what the caller says of each row. Rows of zero weight are still there.

    ``names_classes`` says that each distinct label will become a class.
    """
    labels = check_labels(y, y_name)
    check_length(y_name, len(labels), n_rows)
    if not n_rows:
        raise ValueError(
            "X and y are empty: 0 samples. Pass at least one row per class."
        )
    if names_classes and labels.dtype.kind in "OUT":
        warn_of_spellings(y_name, pd.unique(labels))
    weight = check_weights(sample_weight, n_rows)
    if groups is not None:
        names, codes = read_groups(groups, n_rows, "groups")
        warn_of_spellings("groups", names)
        groups = names[codes]
    if sensitive_features is not None:
        names, codes = check_groups(sensitive_features, n_rows, weight > 0)
        warn_of_spellings("sensitive_features", names)
        sensitive_features = names[codes]
    return Rows(
        y=labels,
        weight=weight,
        positions=np.arange(n_rows),
        n_input_rows=n_rows,
        groups=groups,
        sensitive_features=sensitive_features,
        weighted=sample_weight is not None,
        weight_type=check_option("weight_type", weight_type, WEIGHT_TYPES),
        table=check_features(features, n_rows),
    )


def check_features(features: Any, n_rows: int) -> Any:
    """Require a row of features for each row of scores, if there are any."""
    if isinstance(features, dict):
        features = as_table(features)
    if features is not None:
        check_length("features", count_rows(features), n_rows)
    return features
