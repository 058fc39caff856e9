"""Families of utilities drawn at random."""

import math
from typing import Any

import numpy as np

from .._arrays import Array
from .._inputs import check_draws, check_integer, check_seed
from ._base import Family, Utility
from ._decision import CostTables
from ._fixed import Linear
from ._ranked import Rank

MAX_PAYOFFS = 250_000_000


class Sampled(Utility):
    """A family that is drawn anew, from its seed, whenever it is used."""

    def __init__(self, n_utilities: int = 100, random_state: Any = 0) -> None:
        self.n_utilities = n_utilities
        self.random_state = random_state

    def _uniform(self, low: float, *shape: int) -> Array:
        count = check_draws("n_utilities", self.n_utilities)
        if count * math.prod(shape) > MAX_PAYOFFS:
            raise ValueError(
                f"{count:,} utilities of {math.prod(shape):,} payoffs each are more "
                f"than the {MAX_PAYOFFS:,} payoffs that may be drawn. Lower "
                "n_utilities."
            )
        generator = np.random.default_rng(check_seed(self.random_state))
        return generator.uniform(low, 1, (count, *shape))


class RandomLinear(Sampled):
    """Linear utilities with payoffs uniform on [-1, 1].

    Parameters
    ----------
    n_utilities : int, default=100
        How many to draw.
    random_state : int, Generator, RandomState or None, default=0
        An integer gives every model the same utilities, which comparisons need.

    See Also
    --------
    skcal.utilities.Linear
    skcal.metrics.utility_error_distribution

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import utility_error_distribution
    >>> from skcal.utilities import RandomLinear
    >>> family = RandomLinear(n_utilities=20)
    >>> utility_error_distribution([0, 1], [0.2, 0.6], utility=family).errors.shape
    (20,)
    """

    def _bind(self, classes: Array) -> list[Family]:
        return Linear(self._uniform(-1, len(classes)))._bind(classes)


class RandomRank(Sampled):
    """Rank utilities with values uniform on [-1, 1], sorted to decrease.

    Parameters
    ----------
    n_utilities : int, default=100
        How many to draw.
    random_state : int, Generator, RandomState or None, default=0
        An integer gives every model the same utilities, which comparisons need.

    See Also
    --------
    skcal.utilities.Rank
    skcal.metrics.utility_error_distribution

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import utility_calibration_error
    >>> from skcal.utilities import RandomRank
    >>> round(utility_calibration_error([0, 1], [0.5, 0.5], utility=RandomRank()), 9)
    0.0
    """

    def _bind(self, classes: Array) -> list[Family]:
        return Rank(np.sort(self._uniform(-1, len(classes)))[:, ::-1])._bind(classes)


class RandomDecision(Sampled):
    """Decisions under cost matrices with entries uniform on [0, 1].

    Parameters
    ----------
    n_utilities : int, default=100
        How many matrices to draw.
    random_state : int, Generator, RandomState or None, default=0
        An integer gives every model the same utilities, which comparisons need.
    n_actions : int, default=3
        The number of actions in each matrix.

    See Also
    --------
    skcal.utilities.Decision
    skcal.metrics.utility_error_distribution

    Examples
    --------
    >>> from skcal.metrics import audit_utility
    >>> from skcal.utilities import RandomDecision
    >>> family = RandomDecision(n_actions=4)
    >>> audit_utility([0, 1], [0.2, 0.6], utility=family).utility.costs.shape
    (2, 4)
    """

    def __init__(
        self, n_utilities: int = 100, random_state: Any = 0, *, n_actions: int = 3
    ) -> None:
        super().__init__(n_utilities, random_state)
        self.n_actions = n_actions

    def _bind(self, classes: Array) -> list[Family]:
        n_actions = check_integer("n_actions", self.n_actions, at_least=1)
        return [CostTables(self._uniform(0, len(classes), n_actions))]
