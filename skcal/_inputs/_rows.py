"""Everything that belongs to a row besides its scores, sliced in one place."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from .._arrays import Array
from ._containers import check_length, check_same_order, count_rows, index_rows
from ._labels import check_labels
from ._membership import Membership
from ._multilabel import check_label_matrix
from ._parameters import check_flag
from ._populations import check_populations, read_membership
from ._table import Table
from ._weights import check_weights


class OwnWeight:
    """Stands among the arguments of a fit for the weights, which folds may change."""


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Some of the caller's ``n_input_rows``: those at ``positions``.

    A model reads ``X``, and a map or an audit reads ``features``. Both may be large, so
    they stay as the caller passed them until these rows' part is asked for.

    ``unit_weight`` is what one observation in each row weighs, so that a row stands for
    ``weight / unit_weight`` of them. ``weighted`` tells whether the weights are more
    than a default of ones. ``groups`` and ``sensitive_features`` are the keywords to
    hand on, and ``clusters`` and ``membership`` what they mean. ``shared`` lets maps
    and audits of the same rows reuse each other's work; a changed copy starts afresh.
    """

    y: Array
    weight: Array
    unit_weight: Array
    positions: Array
    n_input_rows: int
    groups: Array | None = None
    sensitive_features: Array | None = None
    population_columns: tuple[Any, ...] = ()
    intersect: bool = True
    weighted: bool = False
    whole_X: Any = None
    whole_features: Any = None
    arguments: dict[str, Any] = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def size(self) -> float:
        """The total weight; in a map's fit, the effective sample size."""
        return float(self.weight.sum())

    @cached_property
    def X(self) -> Any:
        """What a model reads of these rows, in the caller's container, or None."""
        return self._part_of(self.whole_X)

    @cached_property
    def features(self) -> Any:
        """What a map or an audit reads of them, in the caller's container, or None."""
        return self._part_of(self.whole_features)

    @property
    def fit_arguments(self) -> dict[str, Any]:
        """The keywords for a model's ``fit``; those with an entry per row are cut."""

        def per_row(value: Any) -> bool:
            shape = getattr(value, "shape", ())
            return (isinstance(value, list | tuple) or bool(shape)) and count_rows(
                value
            ) == self.n_input_rows

        cut = {
            k: self._part_of(v) if per_row(v) else v for k, v in self.arguments.items()
        }
        return {k: self.weight if v is OwnWeight else v for k, v in cut.items()}

    @cached_property
    def clusters(self) -> Array | None:
        """The number of each row's cluster, from 0 in order of appearance, or None."""
        return None if self.groups is None else pd.factorize(self.groups)[0]

    @property
    def is_clustered(self) -> bool:
        """Whether there are clusters to keep apart, and rows that share one."""
        return self.clusters is not None and 0 < self.clusters.max() < len(self) - 1

    @cached_property
    def membership(self) -> Membership:
        """The populations: the columns' intersections, or else each one's values."""
        return Membership.of(
            self.sensitive_features, len(self), self.population_columns, self.intersect
        )

    def take(self, rows: Array | slice) -> Self:
        """Select rows by slice, mask or position."""
        names = (
            "y",
            "weight",
            "unit_weight",
            "positions",
            "groups",
            "sensitive_features",
        )
        parts = {n: v[rows] for n in names if (v := getattr(self, n)) is not None}
        return replace(self, **parts)

    def reweighted(self, weight: Array) -> Self:
        """Replace the weights, dropping the rows that get none."""
        return replace(self, weight=weight, weighted=True).with_weight()

    def with_weight(self) -> Self:
        """Drop the rows of zero weight."""
        return self if self.weight.all() else self.take(self.weight > 0)

    def with_X(self, X: Any) -> Self:
        """Make these all the rows of another ``X``."""
        return replace(
            self,
            whole_X=X,
            whole_features=self.features,
            positions=np.arange(len(self)),
            n_input_rows=len(self),
            arguments=self.fit_arguments,
        )

    def _part_of(self, whole: Any) -> Any:
        if whole is None or np.array_equal(
            self.positions, np.arange(self.n_input_rows)
        ):
            return whole
        return index_rows(whole, self.positions)


class NewRows(NamedTuple):
    """Rows to predict for, as the caller passed them."""

    X: Any
    sensitive_features: Any = None
    features: Any = None


def check_rows(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    sensitive_features: Any = None,
    features: Any = None,
    names: tuple[str, str] = ("X", "y"),
    multilabel: bool = False,
    intersect: bool = True,
) -> Rows:
    """Check what the caller says of each row of ``X``.

    Rows of zero weight are still there, and each row is one observation until the
    weights are read. A ``multilabel`` ``y`` has a column of 0 and 1 for each label.
    """
    n_rows, (X_name, y_name) = count_rows(X), names
    labels = (check_label_matrix if multilabel else check_labels)(y, y_name)
    check_length(y_name, len(labels), n_rows)
    if not n_rows:
        raise ValueError(
            "X and y are empty: 0 samples. Pass at least one row per class."
        )
    weight = check_weights(sample_weight, n_rows)
    check_same_order(
        **{X_name: X, y_name: y},
        sample_weight=sample_weight,
        groups=groups,
        sensitive_features=sensitive_features,
        features=features,
    )
    if groups is not None:
        values, codes = read_membership(groups, n_rows, "groups")
        groups = values[codes]
    columns: tuple[Any, ...] = ()
    if sensitive_features is not None:
        values, codes = check_populations(
            sensitive_features, n_rows, weight > 0, intersect
        )
        columns = tuple(Table(sensitive_features, "sensitive_features").names)
        sensitive_features = values[codes]
    return Rows(
        y=labels,
        weight=weight,
        unit_weight=weight,
        positions=np.arange(n_rows),
        n_input_rows=n_rows,
        groups=groups,
        sensitive_features=sensitive_features,
        population_columns=columns,
        intersect=check_flag("intersect", intersect),
        weighted=sample_weight is not None,
        whole_X=X,
        whole_features=check_features(features, X),
    )


def check_features(features: Any, X: Any) -> Any:
    """Require a row of features for each row of ``X``, if there are any."""
    if features is None:
        return None
    check_same_order(X=X, features=features)
    if isinstance(features, dict):
        table = Table(features)
        features = pd.DataFrame(
            {table.name(at): table.column(at) for at in range(table.width)}
        )
        if isinstance(X, pd.DataFrame | pd.Series) and len(X) == len(features):
            # Its new index must not seem to contradict that of X.
            features.index = X.index
    check_length("features", count_rows(features), count_rows(X))
    return features


def check_new_rows(X: Any, sensitive_features: Any, features: Any) -> NewRows:
    """Require that what comes with ``X`` is about the same rows."""
    if sensitive_features is not None:
        check_same_order(X=X, sensitive_features=sensitive_features)
    return NewRows(X, sensitive_features, check_features(features, X))
