"""What a weight is: a count of observations, or how much one observation matters.

This is the only place that sees ``weight_type="auto"``. It records its answer in
``Rows.unit_weight``.
"""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from .._arrays import Array, Scores
from .._inputs import Rows, Sample, check_option, row_keys
from ._bins import centred_in_bins
from ._observations import Observations
from ._relabelling import weights_follow_labels

WEIGHT_TYPES = ("auto", "counts", "sampling")
# A fit reads whole weights as repeated rows only if they typically stay below this.
MOST_REPEATS = 5
# Copies show in this many of the least likely rows, of at least twice the fewest.
N_UNLIKELY, FEWEST_UNLIKELY = 50, 10
# None of those counts as more than so many times their median.
HEAVIEST = 10
# Copies are sought among about this many rows, however large the sample.
PROBED_ROWS = 8192
# So few distinct rows of one label, or of none, may be a table of counts.
FEW_CELLS = 50
# The design effect is measured on the top class and this many common ones.
N_PROBED_CLASSES = 4

AnyRows = TypeVar("AnyRows", bound=Rows)


def read_for_audit(rows: AnyRows, weight_type: str) -> AnyRows:
    """Read the weights as sampling weights, unless the rows are a table of counts."""
    check_option("weight_type", weight_type, WEIGHT_TYPES)
    if weight_type == "counts" or (weight_type == "auto" and is_tally(rows)):
        unit_weight = rows.weight / np.rint(rows.weight).clip(1)
        unit_weight[abs(unit_weight - 1) < 1e-9] = 1
        return replace(rows, unit_weight=unit_weight)
    return rows


def read_for_fit(rows: AnyRows, weight_type: str) -> AnyRows:
    """Read the weights so that small whole ones give the fit of repeated rows.

    Where equal scores are no coincidence, neither is then worth more than one row.
    """
    check_option("weight_type", weight_type, WEIGHT_TYPES)
    unit = min(1.0, rows.size / len(rows))
    if weight_type == "sampling":
        return rows
    if weight_type == "auto" and not is_tally(rows):
        if not _are_whole(rows.weight) or weights_follow_labels(rows):
            return rows
        unit = _weight_of_copies(rows) if isinstance(rows, Sample) else 1.0
        if unit == 1 and Observations.of(rows).typical_weight > MOST_REPEATS:
            return rows
    return replace(rows, unit_weight=np.full(len(rows), unit))


def as_evidence(sample: Sample) -> Sample:
    """Scale the weights so that they add up to the effective sample size."""
    observations = Observations.of(sample)
    if sample.groups is None and observations.typical_weight == 1:
        return sample
    measures = () if sample.groups is None else _residuals(sample)
    return replace(
        sample,
        weight=observations.effective_weights(*measures),
        unit_weight=sample.unit_weight / observations.typical_weight,
    )


def _residuals(sample: Sample) -> list[tuple[Array, Array]]:
    """Return residuals and predictions, of the top class and of common classes."""
    shares = np.bincount(sample.y, sample.weight, sample.n_classes)
    common = np.argsort(-shares, kind="stable")[:N_PROBED_CLASSES]
    predicted, hit = np.empty((2, 1 + len(common), len(sample)))
    for rows in sample.scores.blocks():
        proba, y = sample.scores.proba(rows), sample.y[rows]
        predicted[:, rows] = np.vstack([proba.max(axis=1), proba[:, common].T])
        hit[:, rows] = np.vstack([proba.argmax(axis=1) == y, common[:, None] == y])
    return list(zip(hit - predicted, predicted, strict=True))


def _are_whole(weight: Array) -> bool:
    return bool((abs(np.rint(weight) - weight) <= 1e-9 * weight).all())


def is_tally(rows: Rows) -> bool:
    """Tell whether there is a row per prediction and label, with a count as weight.

    The table may be split by population, cluster and features too, or by something
    that the caller did not pass.
    """
    if rows.weight.max() < 1.5 or not _are_whole(rows.weight):
        return False
    if needs_weight_type(rows):
        raise ValueError(
            f"These {len(rows)} rows have large whole weights and the same label, so "
            "they may be a table of counts or single observations. Pass "
            "weight_type='counts', or 'sampling' for survey weights and amounts."
        )
    if not (y := pd.factorize(rows.y)[0]).any():
        return False
    key = score = score_codes(rows)
    for name in None, "sensitive_features", "groups", "features":
        if name and (part := getattr(rows, name)) is not None:
            codes = pd.factorize(row_keys(part) if name == "features" else part)[0]
            key = pd.factorize(key * len(rows) + codes)[0]
        if len(pd.unique(key * len(rows) + y)) == len(rows):
            if labels_share_keys(key, y):
                return True
            break
    return _is_split_tally(rows, score, y)


def needs_weight_type(rows: Rows) -> bool:
    """Tell whether a few large weights have no second label to show what they are."""
    return bool(
        len(rows) <= FEW_CELLS
        and Observations.of(rows).typical_weight > MOST_REPEATS
        and _are_whole(rows.weight)
        and not pd.factorize(rows.y)[0].any()
        and score_codes(rows).max() + 1 == len(rows)
    )


def score_codes(rows: Rows) -> Array:
    """Return a number that rows of equal scores, or of equal ``X``, share."""
    keys = _score_keys(rows.scores) if isinstance(rows, Sample) else row_keys(rows.X)
    return pd.factorize(keys)[0]


def _is_split_tally(rows: Rows, score: Array, y: Array) -> bool:
    """Tell whether the weights, and not the numbers of rows, hold the labels' odds."""
    _, first, cell, repeats = np.unique(
        score * len(y) + y, return_index=True, return_inverse=True, return_counts=True
    )
    # The weights of a sample drawn by score and label are equal within each of those.
    if (rows.weight == rows.weight[first][cell]).all() or not labels_share_keys(
        score[first], y[first]
    ):
        return False
    n_labels = np.bincount(score[first])[score[first]]
    if (
        n_labels.min() > 1
        and (repeats * n_labels == np.bincount(score)[score[first]]).all()
    ):
        return True
    if not isinstance(rows, Sample):
        return False
    # Empty cells may be left out. A count is still in proportion to its label's chance.
    blocks = ((rows.scores.proba(at), rows.y[at]) for at in rows.scores.blocks())
    own = np.concatenate(
        [proba[np.arange(len(label)), label] for proba, label in blocks]
    )
    size, chance = np.log(rows.weight), np.log(own.clip(1e-9))
    for bins in (score, y) * 10:
        size, chance = (
            centred_in_bins(each, np.ones(len(y)), bins) for each in (size, chance)
        )
    spread = chance @ chance
    slope = size @ chance / max(spread, 1e-12)
    return bool(slope > 0.4 and slope**2 * spread > 16 * np.var(size - slope * chance))


def labels_share_keys(key: Array, y: Array) -> bool:
    """Tell whether, of distinct pairs, the rarer labels mostly share their key.

    In a table of rare events many keys have no event, but each event has company.
    """
    rarer = y != np.bincount(y).argmax()
    return bool((np.bincount(key)[key[rarer]] > 1).mean() >= 0.5)


def _weight_of_copies(sample: Sample) -> float:
    """Return the weight that one distinct row has, or 1 if ties may be coincidence.

    Equal scores with the same unlikely label, and with no other, are one observation.
    This reads only the totals by score and label, so weights equal repeated rows.
    """
    if (probe := _rows_to_probe(sample)) is None:
        return 1.0
    key = np.unique(_score_keys(probe.scores), return_inverse=True)[1]
    _, first, cell = np.unique(
        key * probe.n_classes + probe.y, return_index=True, return_inverse=True
    )
    key, y, weight = key[first], probe.y[first], np.bincount(cell, probe.weight)
    is_lone = np.bincount(key)[key] == 1
    if (
        is_lone.sum() < 2 * FEWEST_UNLIKELY
        or not np.ptp(y)
        or labels_share_keys(key, y)
    ):
        return 1.0
    lone, weight = probe.take(first[is_lone]), weight[is_lone]
    lead = np.concatenate(
        [_lead(lone.scores.log_scores(at), lone.y[at]) for at in lone.scores.blocks()]
    )
    n_unlikely = max((lead < 0).sum(), min(N_UNLIKELY, len(lone) // 2))
    weight = weight[lead.argsort(kind="stable")[:n_unlikely]]
    if (median := np.median(weight)) < 2:
        return 1.0
    weight = np.minimum(weight, HEAVIEST * median)
    return float(weight @ weight / weight.sum())


def _lead(logits: Array, y: Array) -> Array:
    """Return how far each label's logit lies above the best other one."""
    truth = np.arange(len(y)), y
    own, logits[truth] = logits[truth], -np.inf
    return own - logits.max(axis=1)


def _rows_to_probe(sample: Sample) -> Sample | None:
    """Return some rows with all their copies, or None if hardly any row repeats."""
    scores, last = sample.scores, sample.n_classes - 1
    rows = slice(None) if scores.index is None else scores.index
    columns = {last} if last == 1 else {0, last // 2, last}
    rough: Any = sum(
        np.sqrt(at + 2.0) * scores.values[rows, at] for at in sorted(columns)
    )
    if len(sample) > PROBED_ROWS:
        hashed = rough.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        chosen = np.flatnonzero(hashed < np.uint64(2**64 * PROBED_ROWS // len(sample)))
        sample, rough = sample.take(chosen), rough[chosen]
    return sample if len(pd.unique(rough)) < 0.99 * sample.size else None


def _score_keys(scores: Scores) -> Array:
    """Return a number for each row, which rows of equal probabilities share."""
    mixer = np.random.default_rng(0).integers(
        2**63, size=scores.n_classes, dtype=np.uint64
    )
    keys = []
    for rows in scores.blocks():
        logits = scores.log_scores(rows).clip(-1e30).round(9) + 0.0
        keys.append(
            pd.util.hash_array(logits.ravel()).reshape(logits.shape) @ (2 * mixer + 1)
        )
    return np.concatenate(keys)
