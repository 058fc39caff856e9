"""Which rows belong to which declared populations, which may overlap."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from ._populations import as_objects, read_membership, rows_by_code


@dataclass(frozen=True)
class Membership:
    """Each row's place among ``names``, in one or several partitions of the rows.

    ``codes`` has shape ``(n_partitions, n_rows)``. Populations of different partitions
    overlap, and are named by their column and their value.
    """

    names: Array
    codes: Array
    columns: tuple[Any, ...] = ()

    @classmethod
    def of(
        cls, values: Any, n_rows: int, columns: tuple[Any, ...], intersect: bool
    ) -> "Membership":
        """Read a value or a tuple of them for each row."""
        names, codes = read_membership(values, n_rows)
        if intersect or not isinstance(names[0], tuple):
            return cls(names, codes[None], columns)
        pairs: list[tuple[Any, Any]] = []
        partitions = []
        for at, cells in enumerate(zip(*names, strict=True)):
            levels, level = read_membership(pd.Series(cells), len(names))
            partitions.append(len(pairs) + level[codes])
            pairs += [(columns[at] if columns else at, v) for v in as_objects(levels)]
        return cls(np.fromiter(pairs, object), np.array(partitions), columns)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def overlaps(self) -> bool:
        """Whether each row belongs to several populations."""
        return len(self.codes) > 1

    @property
    def cells(self) -> Array:
        """A number for each row, which rows of the same populations share."""
        if not self.overlaps:
            return self.codes[0]
        return np.unique(self.codes, axis=1, return_inverse=True)[1].ravel()

    @property
    def levels(self) -> tuple[Any, ...]:
        """What to call the parts of a name, after the caller's columns."""
        return ("column", "group") if self.overlaps else self.columns

    def totals(self, values: Array) -> Array:
        """Add up the values of each population's rows."""
        return np.sum([np.bincount(at, values, len(self)) for at in self.codes], axis=0)

    def means(self, values: Array, weight: Array) -> Array:
        """Return the weighted mean of each population's values."""
        return self.totals(weight * values) / self.totals(weight)

    def by_row(self, values: Array) -> Array:
        """Give each row the mean of its populations' values."""
        return values[self.codes].mean(axis=0)

    def members(self) -> list[Array]:
        """Return the positions of each population's rows."""
        return [at % self.codes.shape[1] for at in rows_by_code(self.codes.ravel())]

    def take(self, rows: Array) -> tuple["Membership", Array]:
        """Select rows, and return also which populations they still hold."""
        codes = self.codes[:, rows]
        present, places = np.unique(codes, return_inverse=True)
        names, places = self.names[present], places.reshape(codes.shape)
        return replace(self, names=names, codes=places), present


def population_index(names: Array, levels: tuple[Any, ...]) -> pd.Index:
    """Return the names as a table's index, with a level for each part of a name."""
    if not isinstance(names[0], tuple):
        return pd.Index(names, name=(*levels, "group")[0])
    whole = len(levels) == len(names[0])
    return pd.MultiIndex.from_tuples(names, names=levels if whole else None)
