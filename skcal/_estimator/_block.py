"""A block of new scores on its way through a fitted map, in any array library."""

from typing import Any

import numpy as np

from .._arrays import NARROW, PROBA_FLOOR, Array, Namespace, Scores, Tensor, temper
from ._nesting import has_own_prediction, predict_nested


class Block:
    """Rows of valid scores, with what the maps that read them have worked out so far.

    ``xp`` holds the operations of the rows' array library. The members of a stack share
    starts and features, so each is computed once: change nothing that a method returns,
    but for the result of ``tempered``.
    """

    __slots__ = "_logits", "_proba", "_scores", "_shared", "n_classes", "xp"

    def __init__(
        self, xp: Namespace, scores: Scores | None, proba: Tensor = None
    ) -> None:
        self.xp, self._scores = xp, scores
        self._logits = None
        if scores is not None and scores.is_logits:
            self._logits = scores.log_scores()
        elif scores is not None:
            proba = scores.proba()
        self._proba = proba
        self.n_classes: int = (proba if scores is None else scores.values).shape[1]
        self._shared: dict[Any, Any] = {}

    def proba(self) -> Tensor:
        """Return the probabilities, in float64."""
        if self._proba is None:
            self._proba = self.tempered(1.0)
        return self._proba

    def logits(self) -> Tensor:
        """Return the log-probabilities up to a constant per row; ``-inf`` for 0."""
        if self._logits is None:
            by_column = isinstance(self._proba, np.ndarray) and self.n_classes < NARROW
            self._logits = (
                np.log(self._proba, order="F")
                if by_column
                else self.xp.log(self._proba)
            )
        return self._logits

    def tempered(self, *settings: Any) -> Tensor:
        """Return new probabilities after a temperature, as ``temper`` takes it."""
        return temper(self.xp, self.logits(), *settings)

    def rescaled(self, temperature: float, offset: Array | None) -> Tensor:
        """Return the probabilities after a temperature and offsets, if any."""
        if temperature == 1 and offset is None:
            return self.proba()
        return self.tempered(temperature, 0.0, offset)

    def log_features(
        self,
        temperature: float,
        smoothing: float,
        offset: Array | None = None,
        floor: float = -np.inf,
    ) -> Tensor:
        """Return the logarithm of ``tempered``, which is always finite."""
        key = temperature, smoothing, offset is None or offset.tobytes(), floor
        if key not in self._shared:
            proba = self.tempered(temperature, smoothing, offset, floor)
            positive = proba if smoothing else self.xp.at_least(proba, PROBA_FLOOR)
            self._shared[key] = self.xp.log(positive)
        return self._shared[key]

    def through(self, fitted: Any, features: Any = None) -> Tensor:
        """Apply a map, and take back what it gave to classes that are masked."""
        mapped = fitted._apply(self, features)
        if not fitted._keeps_masks:
            return mapped
        possible = self.logits() > -1e30
        if isinstance(possible, np.ndarray) and possible.all():
            return mapped
        kept = self.xp.times(self.xp.at_least(mapped, PROBA_FLOOR), possible)
        return self.xp.normalised(kept)

    def output(self, fitted: Any, features: Any = None) -> Tensor:
        """Return the probabilities that a nested map gives, which may hold zeros."""
        if fitted not in self._shared:
            self._shared[fitted] = (
                self._ask(fitted, self, features)
                if has_own_prediction(fitted)
                else self.through(fitted, features)
            )
        return self._shared[fitted]

    def after(self, fitted: Any, features: Any = None) -> "Block":
        """Return the block that the next map of a chain reads."""
        if (key := ("after", fitted)) not in self._shared:
            proba = self.xp.at_least(self.output(fitted, features), PROBA_FLOOR)
            self._shared[key] = Block(self.xp, None, proba)
        return self._shared[key]

    @staticmethod
    def _ask(fitted: Any, block: "Block", features: Any) -> Tensor:
        """Hand a subclass's own ``predict_proba`` the kind of input that it fitted."""
        scores = block._scores
        is_logits = scores is not None and scores.is_logits
        return block.xp.through_numpy(
            f"{type(fitted).__name__}.predict_proba",
            lambda values: predict_nested(fitted, Scores(values, is_logits), features),
            scores.raw_logits() if scores is not None and is_logits else block.proba(),
        )
