"""Rows together with their scores: what every map and metric works on."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from .._arrays import Array, Scores
from ._labels import encode_labels
from ._rows import Rows


@dataclass(frozen=True, kw_only=True)
class Sample(Rows):
    """Rows of positive weight with their scores.

    ``y`` holds column indices into ``classes``, and ``positive`` is the column that
    the caller named as the event. A fit to a ``rough`` sample is only compared with
    others, so it may stop short of its optimum.
    """

    scores: Scores
    classes: Array
    positive: int | None = None
    rough: bool = False

    @classmethod
    def of(
        cls, rows: Rows, scores: Scores, classes: Array, argument: str = "classes"
    ) -> "Sample":
        """Give each row its scores, and drop the rows of zero weight."""
        given = {f.name: getattr(rows, f.name) for f in fields(Rows) if f.init}
        given["whole_X"] = None
        # Weights that sum to 1 would otherwise pass for a single row.
        if (mean := rows.size / np.count_nonzero(rows.weight)) < 1:
            given |= {name: given[name] / mean for name in ("weight", "unit_weight")}
        counted = slice(None) if rows.weight.all() else rows.weight > 0
        given["y"] = np.zeros(len(rows), dtype=np.intp)
        given["y"][counted] = encode_labels(rows.y[counted], classes, argument)
        return cls(**given, scores=scores, classes=classes).with_weight()

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.classes)

    @property
    def pos_label(self) -> Any:
        """The class that is the event: as named, or the second of two, or None."""
        if self.positive is None:
            return self.classes.item(1) if self.n_classes == 2 else None
        return self.classes.item(self.positive)

    def take(self, rows: Array | slice) -> Self:
        """Select rows by slice, mask or position."""
        return replace(super().take(rows), scores=self.scores.take(rows))

    def with_proba(self, proba: Array) -> Self:
        """Replace the scores with valid probabilities."""
        return replace(self, scores=Scores(proba))
