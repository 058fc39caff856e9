"""Several models on the same rows: paired differences, and what each one earns."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from .._inputs import Sample
from .._noise import Observations, mean_interval, ratio, weights_follow_labels
from ..decision._rule import Rule
from ..losses import BRIER_LOSS, LOG_LOSS, Loss
from ..metrics._errors import Costs
from ..metrics._validation import auc_terms, class_events
from ..utilities import Decision
from ..utilities._units import read_units

ENDS = ["estimate", "lower", "upper"]
Interval = tuple[float, float, float]


def differences(
    samples: dict[Any, Sample], decision: Decision | None, confidence: float
) -> pd.DataFrame:
    """Tabulate each model's statistics less the first one's."""
    (_, first), *others = samples.items()
    rows = {
        (name, statistic): interval
        for name, sample in others
        for statistic, interval in _paired(sample, first, decision, confidence)
    }
    return _table(rows, ["model", "statistic"])


def money(
    samples: dict[Any, Sample], decision: Decision, confidence: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each rule's cost per row, and what each model saves against each other."""
    first = next(iter(samples.values()))
    costs = {name: Costs.of(sample, decision) for name, sample in samples.items()}
    action, fixed = _best_fixed_action(first, decision)
    costs.setdefault(f"always {action}", fixed)
    means = {
        name: _interval(first, *each[1:], confidence) for name, each in costs.items()
    }
    savings = {
        (name, other): _cost_difference(first, costs[other], costs[name], confidence)
        for name, other in permutations(costs, 2)
        if name in samples
    }
    return _table(means, ["model"]), _table(savings, ["model", "against"])


def _table(rows: dict[Any, Interval], names: list[str]) -> pd.DataFrame:
    index = pd.Index(list(rows), tupleize_cols=len(names) > 1).set_names(names)
    return pd.DataFrame(list(rows.values()), index, ENDS)


def _interval(
    sample: Sample, values: Array, mistake_size: float, confidence: float
) -> Interval:
    by_label = weights_follow_labels(sample)
    return mean_interval(
        Observations.of(sample), values, mistake_size, confidence, by_label
    )


def _cost_difference(
    sample: Sample, one: Costs, other: Costs, confidence: float
) -> Interval:
    mistake_size = max(one.mistake_size, other.mistake_size)
    return _interval(sample, one.incurred - other.incurred, mistake_size, confidence)


def _best_fixed_action(sample: Sample, decision: Decision) -> tuple[Any, Costs]:
    """Return the one action that would have cost least in these rows."""
    (table, rates), actions = Rule.of(decision, sample.classes)
    terms, units = np.array([table, *rates.values()]), np.ones((len(sample), 1))
    if rates:
        columns = read_units(sample.whole_features, tuple(rates), sample.positions)
        units = np.hstack([units, columns])
    by_class = [
        np.bincount(sample.y, sample.weight * u, sample.n_classes) for u in units.T
    ]
    best = np.einsum("kc,kca->a", by_class, terms).argmin()
    incurred = np.vecdot(units, terms[:, sample.y, best].T)
    spans = abs(units) @ np.ptp(terms[..., best], axis=1)
    mistake_size = float(ratio(sample.weight @ spans**2, sample.weight @ spans, 0.0))
    return actions[best], Costs(incurred, incurred, mistake_size)


def _paired(
    sample: Sample, first: Sample, decision: Decision | None, confidence: float
) -> Iterator[tuple[str, Interval]]:
    """Yield the difference in each statistic: the event's, if there is one."""
    pair: tuple[Sample, ...] = sample, first
    if sample.pos_label is not None:
        events = [next(class_events(each)) for each in pair]
        pair = tuple(_two_classes(each.sample, each.proba, each.hit) for each in events)
        if 0 < events[0].rate < 1:
            (auc, terms), (base, base_terms) = map(auc_terms, events)
            table = (terms - base_terms).T + (auc - base)
            gap, lower, upper = _mean_of_table(pair, table.__getitem__, confidence)
            yield "auc", (gap, max(lower, -1.0), min(upper, 1.0))
    for name, loss in ("log_loss", LOG_LOSS), ("brier", BRIER_LOSS):
        yield name, _mean_of_table(pair, _excess_loss(loss, *pair), confidence)
    if decision is not None:
        costs = (Costs.of(each, decision) for each in (sample, first))
        yield "cost", _cost_difference(first, next(costs), next(costs), confidence)


def _two_classes(sample: Sample, proba: Array, hit: Array) -> Sample:
    both = sample.with_proba(np.column_stack([1 - proba, proba]))
    return replace(both, y=hit.astype(np.intp), classes=np.arange(2), positive=None)


def _excess_loss(loss: Loss, sample: Sample, first: Sample) -> Callable[[slice], Array]:
    def table(rows: slice) -> Array:
        own, base = (loss.table(each.scores.proba(rows)) for each in (sample, first))
        return loss.scale(sample.n_classes) * (own - base)

    return table


def _mean_of_table(
    pair: tuple[Sample, ...], table_of: Callable[[slice], Array], confidence: float
) -> Interval:
    """Estimate the mean of a value that is given for each row and class.

    A typical mistake is one that either model expects, and none is quite impossible.
    """
    sample = pair[0]
    values, powers = np.empty(len(sample)), np.zeros(2)
    for rows in sample.scores.blocks():
        table = table_of(rows)
        values[rows] = table[np.arange(len(table)), sample.y[rows]]
        chance = sum(each.scores.proba(rows) for each in pair) / 2
        size = abs(table - np.vecdot(chance, table)[:, None])
        mass = sample.weight[rows, None] * (
            chance + 1 / (len(sample) * sample.n_classes)
        )
        powers += [(mass * size**k).sum() for k in (3, 2)]
    return _interval(
        sample, values, float(ratio(powers[0], powers[1], 0.0)), confidence
    )
