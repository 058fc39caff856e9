"""What is one piece of evidence in a stream: weights, clusters and repeated rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from .._arrays import Array
from .._inputs import Sample, plain_value, spelling, warn
from .._noise import is_tally, read_for_audit, score_codes

# The latest this many clusters are known again; each takes 8 bytes.
MAX_REMEMBERED = 1_000_000
# With this many distinct scores, two batches are not equal by coincidence.
TELLING_SCORES = 20
# But a fixed fleet has the same scores every day, so the labels must be telling too.
COINCIDENCE = 1e-3
# The log-likelihood ratio at which equal scores count as copies, and one tie's most.
COPIES_SHOWN, ONE_TIE = 12.0, np.log(10)
# The likelihood ratio of a large tie in which one row has a label to itself.
LONE_ROW = 1e-6


class Memory(NamedTuple):
    """What the earlier batches have shown, in plain values that a monitor can save.

    ``weights`` holds the observations' number, their weights' sum and sum of squares,
    and the heaviest. ``clusters`` and ``batches`` hold checksums.
    """

    weight_type: str = "auto"
    weights: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    copies: float = 0.0
    clusters: Array = np.empty(0, dtype=np.uint64)
    batches: Array = np.empty(0, dtype=np.uint64)


@dataclass(frozen=True)
class Units:
    """The fresh rows of a batch, as bets.

    A row holds ``count`` observations of this ``weight``, where a typical one has 1 and
    none has more than ``heaviest``. ``shown`` is its weight in rows of mean weight.
    """

    sample: Sample
    count: Array
    weight: Array
    heaviest: float
    shown: Array
    clusters: Array | None

    @property
    def are_plain(self) -> bool:
        """Whether each observation is a bet of the same size."""
        return self.clusters is None and bool(self.weight.min() > self.heaviest - 1e-9)


def read_batch(
    sample: Sample, given_weight: Array, memory: Memory
) -> tuple[Units | None, Memory]:
    """Return a batch's fresh evidence, if any, and the memory that includes it."""
    # The door scales small weights up, which would set each batch on its own scale.
    sample = replace(sample, weight=given_weight, unit_weight=given_weight)
    if memory.weight_type == "auto" and (given_weight != 1).any():
        memory = memory._replace(
            weight_type="counts" if is_tally(sample) else "sampling"
        )
    sample = read_for_audit(sample, memory.weight_type)
    if sample.groups is not None:
        fresh, memory = _fresh_clusters(sample, memory)
        if not fresh.any():
            return None, memory
        sample = sample.take(fresh)
        clusters = sample.clusters
    else:
        scores = score_codes(sample)
        if scores.max() >= TELLING_SCORES:
            checksum = _checksum(sample)
            if checksum in memory.batches and (
                _chance_of_labels(sample, scores) * len(memory.batches) < COINCIDENCE
            ):
                warn("This batch repeats an earlier one, so it adds no evidence.")
                return None, memory
            memory = memory._replace(batches=np.append(memory.batches, checksum))
        memory = memory._replace(
            copies=_evidence_of_copies(sample, scores, memory.copies)
        )
        clusters = scores if memory.copies >= COPIES_SHOWN else None

    unit, count = sample.unit_weight, sample.weight / sample.unit_weight
    number, total, squares = np.add(
        memory.weights[:3], [count.sum(), count @ unit, count @ unit**2]
    )
    heaviest = max(memory.weights[3], unit.max())
    memory = memory._replace(
        weights=tuple(map(float, (number, total, squares, heaviest)))
    )
    if clusters is not None and clusters.max() + 1 == count.sum():
        clusters = None
    typical, shown = squares / total, sample.weight * number / total
    return Units(
        sample, count, unit / typical, heaviest / typical, shown, clusters
    ), memory


def _fresh_clusters(sample: Sample, memory: Memory) -> tuple[Array, Memory]:
    """Mark the rows of clusters that no earlier batch has bet on."""
    codes, names = pd.factorize(sample.groups)
    # 7 and 7.0 are one cluster.
    plain = (
        int(v) if isinstance(v, float) and v.is_integer() else v
        for v in map(plain_value, names)
    )
    texts = [repr(spelling(each)) for each in plain]
    keys = pd.util.hash_array(np.array(texts, dtype=object))
    is_new = ~np.isin(keys, memory.clusters[pd.Series(memory.clusters).isin(keys)])
    if is_new[codes].mean() < 0.5:
        warn(
            f"{(~is_new[codes]).sum():,} of these {len(codes):,} rows belong to groups "
            "of earlier batches, so they add no evidence. Pass each group's rows in "
            "one batch, and give a new group a new name."
        )
    known = np.append(memory.clusters, keys[is_new])[-MAX_REMEMBERED:]
    return is_new[codes], memory._replace(clusters=known)


def _own_proba(sample: Sample) -> Array:
    blocks = ((sample.scores.proba(at), sample.y[at]) for at in sample.scores.blocks())
    return np.concatenate([proba[np.arange(len(y)), y] for proba, y in blocks])


def _checksum(sample: Sample) -> np.uint64:
    """Return a number that only the same rows share, in whatever order."""
    rows, weights, one = map(
        pd.util.hash_array,
        (_own_proba(sample).round(12) + sample.y, sample.weight, np.ones(1)),
    )
    # Tables of counts differ in nothing but their weights.
    return (rows ^ weights ^ one).sum()


def _chance_of_labels(sample: Sample, scores: Array) -> float:
    """Return the chance that each score gets as many of each label as it did."""
    count = sample.weight / sample.unit_weight
    by_score, by_label = (
        gammaln(1 + np.bincount(cells, count)).sum()
        for cells in (scores, pd.factorize(scores * sample.n_classes + sample.y)[0])
    )
    likelihood = count @ np.log(_own_proba(sample).clip(1e-12))
    return float(np.exp(min(likelihood + by_score - by_label, 0)))


def _evidence_of_copies(sample: Sample, scores: Array, before: float) -> float:
    """Add up how much more often equal scores share their label than chance allows.

    The sum carries over, or batches without a rare event would count all their copies.
    """
    _, first, size = np.unique(scores, return_index=True, return_counts=True)
    if not (tied := size > 1).any():
        return before
    n_others = np.bincount(scores, sample.y != sample.y[first][scores])
    log_ratio = -(size - 1) * np.log(_own_proba(sample)[first].clip(1e-12))
    ratio = np.where(n_others, 0.1, 0.1 + 0.9 * np.exp(log_ratio.clip(max=ONE_TIE)))
    # A drift toward one label makes ties pure too, but only copies leave no row alone.
    ratio[(size >= 10) & (np.minimum(n_others, size - n_others) == 1)] = LONE_ROW
    return float(np.clip(before + np.log(ratio[tied]).sum(), 0, 2 * COPIES_SHOWN))
