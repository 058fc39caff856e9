"""One class against the rest, and intervals that hold when its events are few."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import betainc, logit, logsumexp, ndtri

from ..._arrays import Array
from ..._inputs import Sample, positive_column
from ..._noise import Observations, clopper_pearson, ratio, weights_follow_labels
from ...utilities import ClassWise
from ...utilities._families import bind
from ...utilities._search import members

# An estimate, with its lower and upper end.
Row = tuple[float, float, float]


@dataclass(frozen=True)
class Event:
    """Something that occurs in the ``hit`` rows, and its predicted chance in each."""

    sample: Sample
    hit: Array
    proba: Array
    label: Any = None

    @property
    def observations(self) -> Observations:
        """What the rows are worth as evidence."""
        return Observations.of(self.sample)

    @property
    def share(self) -> Array:
        """The weights, scaled to sum to 1."""
        return self.observations.share

    @cached_property
    def rate(self) -> float:
        """The weighted share of hits."""
        return float(np.average(self.hit, weights=self.sample.weight))

    @cached_property
    def log_odds(self) -> Array:
        """The predicted log odds, from the logits where a probability is saturated."""
        log_odds, sample = logit(self.proba), self.sample
        rows = np.flatnonzero((log_odds > 10) | (log_odds < -700))
        if sample.scores.is_logits and self.label is not None and len(rows):
            column, scores = (
                sample.classes.tolist().index(self.label),
                sample.scores.take(rows),
            )
            for at in scores.blocks():
                logits = scores.log_scores(at)
                others = logsumexp(np.delete(logits, column, axis=1), axis=1)
                log_odds[rows[at]] = logits[:, column] - others
        return log_odds

    @cached_property
    def unit_shares(self) -> Array:
        """The share that one more miss, and one more hit, would carry."""
        shares = np.array([self.observations.step(m) for m in (~self.hit, self.hit)])
        if weights_follow_labels(self.sample):
            return shares
        # A few events cannot show how heavy the next one may be.
        return np.maximum(shares, self.observations.step(np.ones_like(self.hit)))

    @cached_property
    def inflation(self) -> float:
        """By what factor the clusters raise the variance of the rate.

        A lone event shows no correlation, so that of the predictions counts as one more
        cluster's evidence.
        """
        measured = self.observations.design_effect(self.hit - self.proba)
        excess = max(self.observations.design_effect(self.proba) - measured, 0)
        return measured + excess / (self.n_carrying + 1)

    @cached_property
    def n_carrying(self) -> float:
        """The number of independent units in which the rarer outcome occurs."""
        is_rare = np.average(self.hit, weights=self.observations.count) < 0.5
        return self.observations.n_units(self.hit == is_rare)

    @cached_property
    def steps(self) -> Array:
        """The share of one more independent miss, and of one more such hit."""
        return self.unit_shares * self.inflation


def class_events(sample: Sample, label: Any = None) -> Iterator[Event]:
    """Yield each class, or just ``label``, or else the sample's event."""
    label = sample.pos_label if label is None else label
    (family,) = bind(ClassWise(label), sample.classes)
    first = 0 if label is None else positive_column(label, sample.classes)
    for member in members(family, sample):
        name = sample.classes.item(first + member.position)
        yield Event(sample, member.realize(sample.y), member.predicted, name)


def total_p_value(event: Event) -> float:
    """Test whether an event occurs as often as predicted, over all rows."""
    whole = np.zeros(len(event.hit), dtype=np.intp)
    return float(BinnedEvent.of(event, whole).p_values()[0])


def by_class(sample: Sample, tabulate: Callable[[Event], pd.DataFrame]) -> pd.DataFrame:
    """Tabulate the sample's event, or stack the tables of all classes."""
    tables = {event.label: tabulate(event) for event in class_events(sample)}
    return (
        pd.concat(tables, names=["class"]) if len(tables) > 1 else tables.popitem()[1]
    )


class BinnedEvent(NamedTuple):
    """An event by bin, as binomial trials.

    ``hits`` and ``misses`` are effective counts. A hit weighs ``tilt`` misses, so the
    odds among the rows are ``tilt`` times lower than those of the population.
    """

    observations: Observations
    predicted: Array
    observed: Array
    hits: Array
    misses: Array
    tilt: Array

    @classmethod
    def of(cls, event: Event, bins: Array) -> "BinnedEvent":
        """Count in bins that are numbered from 0, none of them empty."""
        cells, size = 2 * bins + event.hit, 2 * (bins.max() + 1)
        observations = event.observations
        mass, squares = (
            np.bincount(cells, event.share * factor, size).reshape(-1, 2)
            for factor in (1, observations.unit_share)
        )
        unit, total = ratio(squares, mass, event.unit_shares), mass.sum(axis=1)
        if not weights_follow_labels(event.sample):
            # A bin's few events would differ in weight from its other rows by chance.
            unit[:] = (squares.sum(axis=1) / total)[:, None]
        inflation = observations.cell_design_effects(event.hit - event.proba, bins)
        misses, hits = (mass / unit).T / inflation
        predicted = (np.bincount(bins, event.share * event.proba) / total).clip(0, 1)
        tilt = unit[:, 1] / unit[:, 0]
        return cls(observations, predicted, mass[:, 1] / total, hits, misses, tilt)

    def interval(self, confidence: float) -> Array:
        """Return the lower and upper ends for each bin's true rate."""
        tail = self.observations.tail(confidence)
        return _scale_odds(clopper_pearson(self.hits, self.misses, tail), self.tilt)

    def band(self, confidence: float) -> Array:
        """Return the ends between which a calibrated model's rate would fall."""
        tail = max(self.observations.tail(confidence), 1e-15)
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
        if self.observations.are_clustered:
            tail = stats.t.cdf(ndtri(tail), self.observations.degrees_of_freedom)
        return np.minimum(2 * tail, 1)


def _scale_odds(chance: Array, factor: Array) -> Array:
    return chance * factor / (chance * factor + (1 - chance))
