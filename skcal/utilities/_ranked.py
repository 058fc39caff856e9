"""Utilities that pay by the rank of the true class."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .._arrays import Array, Tensor, namespace
from .._inputs import Sample, check_integer
from ._base import Family, Member, Utility, outcome_shares
from ._fixed import PayoffTable
from ._ranking import descending, label_ranks, ranking, top_mass
from ._tables import finite_table


class TopClass(Utility):
    """A payoff of 1 if the most probable class is true, which audits confidence.

    See Also
    --------
    skcal.utilities.TopK
    skcal.utilities.ClassWise

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import utility_calibration_error
    >>> from skcal.utilities import TopClass
    >>> utility_calibration_error([0, 1], [0.75, 0.75], utility=TopClass())
    0.25
    """

    def _bind(self, classes: Array) -> list[Family]:
        return [Top(np.array([1]))]


class TopK(Utility):
    """A payoff of 1 if the true class is among the ``k`` most probable.

    Equal probabilities rank by column order.

    Parameters
    ----------
    k : int, default=None
        At most the number of classes. None is the family of every k.

    See Also
    --------
    skcal.utilities.TopClass
    skcal.utilities.Rank

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import utility_calibration_error
    >>> from skcal.utilities import TopK
    >>> proba = [[0.5, 0.25, 0.25]] * 4
    >>> utility_calibration_error([0, 1, 2, 2], proba, utility=TopK(2))
    0.25
    """

    def __init__(self, k: int | None = None) -> None:
        self.k = k

    def _bind(self, classes: Array) -> list[Family]:
        if self.k is None:
            return [Top(np.arange(1, len(classes) + 1))]
        if check_integer("k", self.k, at_least=1) > len(classes):
            raise ValueError(
                f"k must be at most the {len(classes)} classes; got {self.k}."
            )
        return [Top(np.array([self.k]))]


class Top(Family):
    """The mass of the most probable classes, for each of ``ks``."""

    is_indicator = True

    def __init__(self, ks: Array) -> None:
        self.ks, self.size = ks, len(ks)

    def utility(self, position: int) -> Utility:
        k = int(self.ks[position])
        return TopClass() if k == 1 else TopK(k)

    def describe(self, position: int) -> str:
        k = self.ks[position]
        return "top-class accuracy" if k == 1 else f"top-{k} accuracy"

    def payoffs(self, position: int, proba: Tensor, units: Tensor = None) -> Tensor:
        return namespace(proba).in_top(proba, int(self.ks[position]))

    def outcomes(self, sample: Sample, labels: Array) -> Array:
        return label_ranks(sample, labels)

    def evaluate(self, sample: Sample, positions: Array) -> Iterator[Member]:
        ks = self.ks[positions]
        for position, k, mass in zip(positions, ks, top_mass(sample, ks), strict=True):
            predicted = mass if k < sample.n_classes else np.ones(len(sample))
            yield Member(position, predicted, partial(np.greater, int(k)))

    def bounds(self, sample: Sample, outcomes: Array) -> Array:
        misses = 1 - outcome_shares(sample, outcomes).cumsum(axis=-1)
        return np.maximum(misses + 1e-9, ranking(sample).tail)[..., self.ks - 1]


class Rank(Utility):
    """A payoff that depends on the rank of the true class.

    Parameters
    ----------
    values : array-like of shape (n_classes,) or (n_utilities, n_classes)
        The payoff when the true class is the most probable, the second, and so on.
        Several rows make a family. Equal probabilities rank by column order.

    See Also
    --------
    skcal.utilities.TopK
    skcal.utilities.DCG

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import utility_calibration_error
    >>> from skcal.utilities import Rank
    >>> proba = [[0.5, 0.25, 0.25]] * 4
    >>> utility_calibration_error([0, 1, 2, 2], proba, utility=Rank([8, 4, 0]))
    2.0
    """

    def __init__(self, values: Any) -> None:
        self.values = values

    def _bind(self, classes: Array) -> list[Family]:
        table = np.atleast_2d(finite_table("values", self.values))
        if table.shape[1:] != (len(classes),) or not len(table):
            raise ValueError(
                f"values must have one payoff for each of the {len(classes)} ranks, or "
                f"rows of them; got shape {np.shape(self.values)}. Pad with zeros."
            )
        return [_RankTable(table)]


class DCG(Utility):
    """Discounted cumulative gain: a payoff of ``1 / log2(1 + rank)``, ranks from 1.

    See Also
    --------
    skcal.utilities.Rank

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import utility_calibration_error
    >>> from skcal.utilities import DCG
    >>> proba = [[0.5, 0.25, 0.25]] * 4
    >>> round(utility_calibration_error([0, 1, 2, 2], proba, utility=DCG()), 3)
    0.125
    """

    def _bind(self, classes: Array) -> list[Family]:
        return [_Gain(1 / np.log2(2 + np.arange(len(classes)))[None])]


class _RankTable(PayoffTable):
    def utility(self, position: int) -> Utility:
        return Rank(self.table[position].copy())

    def payoffs(self, position: int, proba: Tensor, units: Tensor = None) -> Tensor:
        xp = namespace(proba)
        return xp.lookup(self.table[position], xp.ranks(proba))

    def outcomes(self, sample: Sample, labels: Array) -> Array:
        return label_ranks(sample, labels)

    def _outcome_proba(self, sample: Sample, rows: slice) -> Array:
        return descending(sample.scores.proba(rows, widen=False)).astype(np.float64)


class _Gain(_RankTable):
    def utility(self, position: int) -> Utility:
        return DCG()

    def describe(self, position: int) -> str:
        return "discounted gain"
