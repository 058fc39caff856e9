"""Which rows to automate: the cut-offs, and the tests that choose one."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._arrays import Array
from .._inputs import Membership, name_of, readable
from .._noise import Observations, quantile_edges
from ._bounds import Cells, Moments
from ._rule import Outcomes

N_CUTOFFS = 50
# The chance of certifying something for which labels are counted.
WANTED_POWER = 0.8
MOST_GROWTH = 1000
# Fewer independent rows than this cannot show that more of them would not help.
FEWEST_TO_TELL = 30
# Of about equally likely starts, the widest leaves the fewest tests to fail.
WIDTH_EXPONENT = 0.1


class RiskCoverage(NamedTuple):
    """The rows whose priority is at most each of ``cutoffs``, and their mean cost."""

    cutoffs: Array
    automated: Array
    error: Array
    bounds: Array
    predicted: Moments
    populations: Array | None
    n_labels: float

    @classmethod
    def of(
        cls,
        rows: Observations,
        costs: Outcomes,
        priority: Array,
        cutoffs: Array,
        membership: Membership | None,
        confidence: float,
    ) -> "RiskCoverage":
        """Bound the mean cost in each population, or in all rows if there are none."""
        level = np.searchsorted(cutoffs, priority)
        whole = Cells(level, np.zeros_like(level), (len(cutoffs), 1))
        parts = [whole]
        if membership is not None:
            parts = [
                Cells(level, codes, (len(cutoffs), len(membership)))
                for codes in membership.codes
            ]
        owner = _partitions(membership)
        observed, predicted = (
            Moments(*(np.choose(owner, field) for field in zip(*each, strict=True)))
            for each in (
                [measure(rows, costs, part) for part in parts]
                for measure in (Moments.observed, Moments.predicted)
            )
        )
        mass, total = (whole.running(rows.share * x)[:, 0] for x in (1, costs.incurred))
        return cls(
            cutoffs,
            mass / mass[-1],
            total / mass.clip(1e-300),
            observed.upper(confidence).clip(max=costs.most.max()),
            predicted,
            None if membership is None else membership.names,
            rows.number,
        )

    def widest_certified(self, limit: float, confidence: float) -> int | None:
        """Test from the cut-off that is likeliest to pass, and widen until one fails.

        A fixed sequence of tests spends the whole chance of error on each.
        """
        start = self._start(limit, confidence)
        passed = int((self.bounds[start:] <= limit).all(axis=1).cumprod().sum())
        return start + passed - 1 if passed else None

    def _start(self, limit: float, confidence: float) -> int:
        power = self.predicted.power(limit, confidence).prod(axis=1)
        return int((power * self.automated**WIDTH_EXPONENT).argmax())

    def labels_needed(self, limit: float, confidence: float, among: slice) -> float:
        """Return how many labels would probably certify one of these cut-offs."""
        for growth in np.geomspace(1.25, MOST_GROWTH, 40):
            power = self.predicted.power(limit, confidence, growth).prod(axis=1)
            if power[among].max() >= WANTED_POWER:
                return float(f"{growth * self.n_labels:.2g}")
        return np.inf

    def advice(
        self, limit: float, confidence: float, needed: float, among: slice
    ) -> str:
        """Say what stands in the way of a certificate, and what would give one."""
        bounds = self.bounds[among]
        shown = bounds[bounds.max(axis=1).argmin()]
        which, caveat = "The lowest bound" if len(bounds) > 1 else "Their bound", ""
        if shown.max() <= limit:
            start = self._start(limit, confidence)
            shown = self.bounds[start]
            which = f"The first test's bound, at {self.automated[start]:.0%} automated,"
            caveat = " A cut-off picked after seeing the bounds would not be certified."
        worst, where, or_merge = shown.argmax(), "", ""
        if self.populations is not None:
            where = f", in the group {name_of(self.populations[worst])}"
            or_merge = " Or merge small groups of sensitive_features."
        mass, unit = self.predicted.mass[-1, worst], self.predicted.unit[-1, worst]
        if needed < np.inf:
            remedy = (
                f"About {needed:,.0f} labels would be needed, not {self.n_labels:,.0f}."
            )
        elif mass <= FEWEST_TO_TELL * unit:
            remedy = "Label more rows: these are too few to tell how many are needed."
        else:
            remedy = (
                "More labels are unlikely to help, since even those rows are expected "
                f"to exceed {readable(limit)}. Raise max_error, or improve the model."
            )
        return f"{which} is {readable(shown.max())}{where}.{caveat} {remedy}{or_merge}"

    def table(self, chosen: int | None) -> pd.DataFrame:
        """Return a row per cut-off."""
        columns = {
            "automated": self.automated,
            "error": self.error,
            "bound": self.bounds.max(axis=1),
            "cutoff": self.cutoffs,
            "chosen": np.arange(len(self.cutoffs)) == chosen,
        }
        return pd.DataFrame(columns)


def _partitions(membership: Membership | None) -> Array:
    """Return the partition of the rows to which each population belongs."""
    if membership is None:
        return np.zeros(1, dtype=np.intp)
    owner = np.zeros(len(membership), dtype=np.intp)
    for partition, codes in enumerate(membership.codes):
        owner[codes] = partition
    return owner


def even_cutoffs(priority: Array, weight: Array) -> Array:
    """Return cut-offs at every 2% of the rows; the last accepts any row."""
    return np.append(quantile_edges(priority, weight, N_CUTOFFS), np.inf)


def cutoff_for(priority: Array, weight: Array, capacity: float) -> float:
    """Return the lowest cut-off with no more than a share of the weight above it."""
    distinct, place = np.unique(priority, return_inverse=True)
    above = 1 - np.bincount(place, weight).cumsum()[:-1] / weight.sum()
    # Rows that differ by rounding alone must fall on one side, in any batch.
    fits = (above <= capacity + 1e-9) & (np.diff(distinct) > 1e-12 * abs(distinct[1:]))
    return float(distinct[fits.argmax() :][:2].mean()) if fits.any() else np.inf
