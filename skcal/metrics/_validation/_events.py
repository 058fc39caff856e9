"""One class against the rest, and intervals that hold when its events are few.

Every function here takes a sample whose rows are single observations.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import betainc, betaincinv, ndtr, ndtri

from ..._arrays import Array
from ..._inputs import Sample
from ...utilities import ClassWise
from ...utilities._families import bind
from ...utilities._search import members
from .._audits import (
    critical_value,
    degrees_of_freedom,
    design_effect,
    units_of,
    variance_of_mean,
)

# Below this count, a t quantile grows faster than the doubt about a variance.
FEWEST_CARRYING = 3

# An estimate, with its lower and upper end.
Row = tuple[float, float, float]


@dataclass(frozen=True)
class Event:
    """Something that occurs in the ``hit`` rows, and its predicted chance in each."""

    sample: Sample
    hit: Array
    proba: Array
    label: Any = None

    @cached_property
    def share(self) -> Array:
        """The weights, scaled to sum to 1."""
        return self.sample.weight / self.sample.size

    @cached_property
    def rate(self) -> float:
        """The weighted share of hits."""
        return float(np.average(self.hit, weights=self.sample.weight))

    @cached_property
    def unit_shares(self) -> Array:
        """The share that one more miss, and one more hit, would carry."""
        mass, squares = (np.bincount(self.hit, self.share**k, 2) for k in (1, 2))
        return ratio(squares, mass, squares.sum())

    @cached_property
    def inflation(self) -> float:
        """By what factor the groups raise the variance of the rate.

        A lone event shows no correlation, so that of the predictions counts as one more
        group's evidence.
        """
        measured = design_effect(self.hit - self.proba, self.sample)
        excess = max(design_effect(self.proba, self.sample) - measured, 0)
        return measured + excess / (self.n_carrying + 1)

    @cached_property
    def n_carrying(self) -> int:
        """The number of independent units in which the rarer outcome occurs."""
        rarer = self.hit == (self.hit.mean() < 0.5)
        return int(np.count_nonzero(np.bincount(units_of(self.sample), rarer)))

    @cached_property
    def steps(self) -> Array:
        """The share of one more independent miss, and of one more such hit."""
        return self.unit_shares * self.inflation


def class_events(sample: Sample, label: Any = None) -> Iterator[Event]:
    """Yield each class, or just ``label``; of two classes, the second."""
    if label is None and sample.n_classes == 2:
        label = sample.classes.item(1)
    (family,) = bind(ClassWise(label), sample.classes)
    for member in members(family, sample):
        name = sample.classes.item(member.position) if label is None else label
        yield Event(sample, member.realize(sample.y), member.predicted, name)


def by_class(sample: Sample, tabulate: Callable[[Event], pd.DataFrame]) -> pd.DataFrame:
    """Tabulate the second of two classes, or stack the tables of more."""
    tables = {event.label: tabulate(event) for event in class_events(sample)}
    return (
        pd.concat(tables, names=["class"]) if len(tables) > 1 else tables.popitem()[1]
    )


def ratio(top: Any, bottom: Any, otherwise: Any) -> Array:
    """Divide, with a stand-in where there is nothing to divide by."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)


def cell_totals(values: Array, cells: Array, n_cells: int, sample: Sample) -> Any:
    """Sum the rows' shares of ``values`` by unit and cell, as a sparse matrix.

    For centred values, its Gram matrix is the covariance of the cells' totals.
    """
    units, share = units_of(sample), sample.weight / sample.size
    pull = np.sqrt(np.maximum(1 - np.bincount(units, share), 1e-12))
    entries = share * values / pull[units]
    return sparse.csr_array((entries, (units, cells)), shape=(len(pull), n_cells))


def cell_inflation(residual: Array, cells: Array, sample: Sample) -> Array:
    """Return by what factor the groups raise the variance of each cell's mean.

    A cell with few events cannot show its own, so none counts as less than all do.
    """
    mass = np.bincount(cells, sample.weight)
    if not sample.is_clustered:
        return np.ones(len(mass))
    centred = residual - (np.bincount(cells, sample.weight * residual) / mass)[cells]
    centred[abs(centred) < 1e-12] = 0
    grouped = cell_totals(centred, cells, len(mass), sample).power(2).sum(axis=0)
    alone = np.bincount(cells, np.square(centred * sample.weight / sample.size))
    overall = ratio(grouped.sum(), alone.sum(), 1.0)
    return np.maximum(ratio(grouped, alone, 1.0), max(float(overall), 1.0))


def normal_tail(sample: Sample, confidence: float) -> float:
    """Return the tail to cut off at each end; less, if few groups show the spread."""
    if sample.is_clustered:
        return float(ndtr(-critical_value(sample, confidence)))
    return (1 - confidence) / 2


def cautious_variance(influence: Array, sample: Sample) -> Array:
    """Return the variance of a mean, which groups can raise but not lower."""
    by_row = variance_of_mean(influence, sample, by_group=False)
    return by_row * design_effect(influence, sample)


def robust_critical_value(influence: Array, sample: Sample, confidence: float) -> float:
    """Return a t quantile on as many units as carry the variance of a centred mean."""
    squares = np.bincount(units_of(sample), sample.weight * influence) ** 2
    carrying = float(ratio(squares.sum() ** 2, squares @ squares, np.inf))
    freedom = min(max(carrying, FEWEST_CARRYING), degrees_of_freedom(sample))
    return float(stats.t.ppf((1 + confidence) / 2, freedom))


def clopper_pearson(hits: Array, misses: Array, tail: float) -> Array:
    """Return the exact ends for a proportion, from counts that need not be whole."""
    lower = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0)
    upper = np.where(misses > 0, 1 - betaincinv(misses, hits + 1, tail), 1)
    return np.array([lower, upper])


class Tally(NamedTuple):
    """An event by bin, as binomial trials.

    ``hits`` and ``misses`` are effective counts. A hit weighs ``tilt`` misses, so the
    odds among the rows are ``tilt`` times lower than those of the population.
    """

    sample: Sample
    predicted: Array
    observed: Array
    hits: Array
    misses: Array
    tilt: Array

    @classmethod
    def of(cls, event: Event, bins: Array) -> "Tally":
        """Count in bins that are numbered from 0, none of them empty."""
        cells, size = 2 * bins + event.hit, 2 * (bins.max() + 1)
        mass, squares = (
            np.bincount(cells, event.share**k, size).reshape(-1, 2) for k in (1, 2)
        )
        unit, total = ratio(squares, mass, event.unit_shares), mass.sum(axis=1)
        inflation = cell_inflation(event.hit - event.proba, bins, event.sample)
        misses, hits = (mass / unit).T / inflation
        predicted = (np.bincount(bins, event.share * event.proba) / total).clip(0, 1)
        tilt = unit[:, 1] / unit[:, 0]
        return cls(event.sample, predicted, mass[:, 1] / total, hits, misses, tilt)

    def interval(self, confidence: float) -> Array:
        """Return the lower and upper ends for each bin's true rate."""
        tail = normal_tail(self.sample, confidence)
        return _scale_odds(clopper_pearson(self.hits, self.misses, tail), self.tilt)

    def band(self, confidence: float) -> Array:
        """Return the ends between which a calibrated model's rate would fall."""
        tail = max(normal_tail(self.sample, confidence), 1e-15)
        trials = self.hits + self.misses
        chance = _scale_odds(self.predicted, 1 / self.tilt)
        hits = stats.binom.ppf([[tail], [1 - tail]], np.rint(trials).clip(1), chance)
        return _scale_odds(np.minimum(hits / trials, 1), self.tilt)

    def p_values(self) -> Array:
        """Return twice the smaller binomial tail, which agrees with the interval."""
        chance, hits, misses = _scale_odds(self.predicted, 1 / self.tilt), *self[3:5]
        as_many = np.where(hits > 0, betainc(hits, misses + 1, chance), 1)
        as_few = np.where(misses > 0, betainc(misses, hits + 1, 1 - chance), 1)
        tail = np.minimum(as_many, as_few)
        if self.sample.is_clustered:
            tail = stats.t.cdf(ndtri(tail), degrees_of_freedom(self.sample))
        return np.minimum(2 * tail, 1)


def _scale_odds(chance: Array, factor: Array) -> Array:
    return chance * factor / (chance * factor + (1 - chance))


def padded_interval(
    estimate: Any,
    variance: Any,
    down: Any,
    up: Any,
    critical: float,
    positive: bool = False,
) -> Array:
    """Return an interval whose ends allow for one more row that moves the estimate.

    A variance measured on few events is smallest just when too few occurred. So each
    end starts from the estimate and variance after one more step, ``down`` or ``up``.
    A ``positive`` sum is taken to be gamma (Fay and Feuer, 1997), and others normal.
    """
    centre = np.array([estimate - down, estimate + up])
    variance = np.array([variance + down**2, variance + up**2])
    if not positive:
        return centre + critical * np.sqrt(variance) * [[-1], [1]]
    centre, tail = centre.clip(1e-100), ndtr(-critical)
    shape = ratio(centre**2, variance, np.inf).clip(1e-100, 1e30)
    ends = [stats.gamma.ppf(tail, shape[0]), stats.gamma.isf(tail, shape[1])]
    lower, upper = centre * ends / shape
    return np.array([lower, upper if np.isfinite(variance[1]) else np.inf])
