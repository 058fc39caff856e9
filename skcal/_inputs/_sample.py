"""Rows together with their scores: what every map and metric works on."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from .._arrays import Array, Scores
from ._labels import encode_labels
from ._rows import Rows

# The correlation within groups is measured on the top class and this many common ones.
N_PROBED_CLASSES = 4


@dataclass(frozen=True, kw_only=True)
class Sample(Rows):
    """Rows of positive weight with their scores.

    ``y`` holds column indices into ``classes``. ``shared`` lets maps and audits of the
    same sample reuse each other's work; every changed copy starts without it.
    """

    scores: Scores
    classes: Array
    # Whether the weights were sampling weights before ``as_evidence`` scaled them.
    sampled: bool = False
    shared: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls, rows: Rows, scores: Scores, classes: Array, argument: str = "classes"
    ) -> "Sample":
        """Give each row its scores, and drop the rows of zero weight."""
        given = {each.name: getattr(rows, each.name) for each in fields(Rows)}
        counted = slice(None) if rows.weight.all() else rows.weight > 0
        given["y"] = np.zeros(len(rows), dtype=np.intp)
        given["y"][counted] = encode_labels(rows.y[counted], classes, argument)
        return cls(**given, scores=scores, classes=classes).with_weight()

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.classes)

    def take(self, rows: Array | slice) -> Self:
        """Select rows by slice, mask or position."""
        return replace(super().take(rows), scores=self.scores.take(rows))

    def with_proba(self, proba: Array) -> Self:
        """Replace the scores with valid probabilities."""
        return replace(self, scores=Scores(proba))

    def as_evidence(self) -> Self:
        """Scale the weights so that they add up to the effective sample size."""
        if self.groups is None and self.weight_type != "sampling":
            return self
        weight = self.evidence(*(() if self.groups is None else self._residuals()))
        return replace(
            self,
            weight=weight,
            weight_type="counts",
            sampled=self.sampled or self.weight_type == "sampling",
        )

    def _residuals(self) -> list[tuple[Array, Array]]:
        """Return residuals and predictions, of the top class and of common classes."""
        shares = np.bincount(self.y, self.weight, self.n_classes)
        common = np.argsort(-shares, kind="stable")[:N_PROBED_CLASSES]
        predicted, hit = np.empty((2, 1 + len(common), len(self)))
        for rows in self.scores.blocks():
            proba, y = self.scores.proba(rows), self.y[rows]
            predicted[:, rows] = np.vstack([proba.max(axis=1), proba[:, common].T])
            hit[:, rows] = np.vstack([proba.argmax(axis=1) == y, common[:, None] == y])
        return list(zip(hit - predicted, predicted, strict=True))
