"""Fair bets against predicted utilities, whose total wealth is evidence of drift.

Scale a row's payoff to x in [0, 1], with predicted mean v. A bet that its log-odds are
off by d multiplies its wealth by ``(1 + x * (e^d - 1)) / (1 + v * (e^d - 1))``. That
has mean 1 if v is right, and is the likelihood ratio if x is 0 or 1. A stake of 1 is
split in advance over populations, utilities, bets and times of entry, so the total is a
non-negative martingale. By Ville's inequality it reaches 1 / alpha with chance at most
alpha.

A tolerance moves v that far in the bet's direction, so the bet is no better than fair
while v is that close. A cluster's rows add up their gains and settle once. That sum is
scaled down where the worst labels would lose more than the bet may risk.

Accounts are an array of shape ``(7, 1 + n_populations, n_utilities, n_bets)``. They are
saved, so a change to the bets or the stakes needs a migration.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit

from .._arrays import Array, row_blocks
from .._inputs import Sample
from .._noise import ratio
from ..utilities._base import Family, Member
from ..utilities._search import members
from ._units import Units

# The rows seen; the log-wealth of all entries so far, and of the best one; and that
# entry's batch, rows, and sums of predicted and realised utility.
SEEN, WEALTH, BEST, SINCE, ROWS, PREDICTED, REALIZED = range(7)

SHIFTS = np.outer([1, -1], [0.1, 0.2, 0.3, 0.45, 0.7, 1.2]).ravel()
SLOPES = (0.5, 0.67, 0.8, 0.9, 1.11, 1.25, 1.5)
# The log-odds that a slope leaves alone, and their stakes: rare events turn far from 0.
PIVOTS = {0.0: 0.8, -2.5: 0.1, 2.5: 0.1}
# A bet's d is OFFSET + TILT * logit(v).
OFFSET, TILT, STAKE = np.array(
    [(shift, 0, 0.5 / len(SHIFTS)) for shift in SHIFTS]
    + [
        ((1 - slope) * pivot, slope - 1, 0.5 * PIVOTS[pivot] / len(SLOPES))
        for slope, pivot in product(SLOPES, PIVOTS)
    ]
).T
# This bounds what one supposedly impossible row can win.
SUREST = 1e-6
# The share of its wealth that a bet may lose on one cluster or heavy row.
RISK = np.tanh(4 * np.hypot(OFFSET, TILT)).clip(max=0.95)


def new_accounts(n_accounts: int, n_utilities: int, held: Array | None) -> Array:
    """Return a copy of the accounts held, with empty ones for new populations."""
    accounts = np.zeros((7, n_accounts, n_utilities, len(STAKE)))
    accounts[WEALTH] = accounts[BEST] = -np.inf
    if held is not None:
        accounts[:, : held.shape[1]] = held
    return accounts


def settle(
    accounts: Array,
    families: list[Family],
    units: Units,
    population: Array | None,
    batch: int,
    tolerance: float,
) -> None:
    """Enter the stakes that are due and play a batch, changing the accounts."""
    present, totals = _totals(families, units, population, tolerance)
    gain, (seen, *news) = totals[..., 4:], totals[..., :4, None].transpose(2, 0, 1, 3)
    now = accounts[:, present]
    entry = np.log(_unplayed(now[SEEN]) - _unplayed(now[SEEN] + seen))
    is_better = entry > now[BEST]
    now[SEEN] += seen
    now[WEALTH] = np.logaddexp(now[WEALTH], entry) + gain
    now[BEST] = np.maximum(now[BEST], entry) + gain
    now[SINCE, is_better] = batch
    now[ROWS:] = np.where(is_better, 0, now[ROWS:]) + news
    accounts[:, present] = now


def log_evidence(accounts: Array, families: list[Family]) -> float:
    """Return the logarithm of the total wealth, stakes not yet played included."""
    stakes = _stakes(accounts, families)
    wealth = np.log(stakes) + accounts[WEALTH]
    unplayed = 1 - (stakes * (1 - _unplayed(accounts[SEEN]))).sum()
    top = max(wealth.max(), 0)
    return float(top + np.log(np.exp(wealth - top).sum() + unplayed * np.exp(-top)))


def best_bet(
    accounts: Array, families: list[Family]
) -> tuple[int, str, str, int, int, float, float]:
    """Return the richest bet's account, then what a ``Drift`` says about it."""
    wealth = np.log(_stakes(accounts, families)) + accounts[WEALTH]
    account, utility, bet = np.unravel_index(wealth.argmax(), wealth.shape)
    own = accounts[:, account, utility]
    # Over a narrow range of predictions a slope is a shift, which is plainer.
    shift = own[WEALTH, : len(SHIFTS)].argmax()
    # A slope also stands in for a shift beyond the largest.
    enough = 0.33 if abs(SHIFTS[shift]) == SHIFTS.max() else 0.75
    if own[WEALTH, shift] >= min(own[WEALTH, bet] - 2, enough * own[WEALTH, bet]):
        bet = shift
    family, position = [(f, at) for f in families for at in range(f.size)][utility]
    sign = -1 if family.is_cost else 1
    if TILT[bet]:
        direction = "too extreme" if TILT[bet] < 0 else "too moderate"
    else:
        direction = "too low" if sign * OFFSET[bet] > 0 else "too high"
    since, rows = int(own[SINCE, bet]), max(round(own[ROWS, bet]), 1)
    means = ratio(own[PREDICTED:, bet], own[ROWS, bet], 0)
    predicted, realized = (sign * means + 0.0).tolist()
    quantity = family.describe(position)
    return int(account), quantity, direction, since, rows, predicted, realized


def _unplayed(n_rows: Array) -> Array:
    """Return the stake left after so many rows; it runs out slowly, for late drift."""
    return 1 / np.log(math.e + n_rows / 2000)


def _stakes(accounts: Array, families: list[Family]) -> Array:
    """Split the stake: half for all rows, half for however many populations come."""
    by_account = np.ones(accounts.shape[1])
    if len(by_account) > 1:
        number = np.arange(1, len(by_account))
        by_account = np.append(1, 10 / ((9 + number) * (10 + number))) / 2
    sizes = np.array([family.size for family in families])
    by_utility = np.repeat(1 / (sizes * len(sizes)), sizes)
    return by_account[:, None, None] * by_utility[:, None] * STAKE


def _totals(
    families: list[Family], units: Units, population: Array | None, tolerance: float
) -> tuple[Array, Array]:
    """Return the accounts that have rows, and each one's sums for each utility.

    Those are of observations, weight, predicted and realised utility, and log-gains.
    """
    sample = units.sample
    everyone = np.zeros(len(sample), dtype=np.intp)
    present, partitions = np.zeros(1, dtype=int), [everyone]
    if population is not None:
        present, codes = np.unique(np.append(0, population), return_inverse=True)
        partitions.append(codes[1:])
    totals = []
    for family in families:
        for member in members(family, sample):
            realized = member.realize(family.outcomes(sample, sample.y))
            both = np.array([member.predicted, realized], dtype=float)
            sums = np.vstack([units.count, units.shown, units.shown * both]).T
            v, x = _scaled(family, member, sample, both)
            total = np.zeros((len(present), 4 + len(STAKE)))
            for account in partitions:
                total[:, :4] += _summed(sums, account, len(present))
            for rows, gains in _log_gains(v, x, units, partitions, tolerance):
                for account in rows:
                    total[:, 4:] += _summed(gains, account, len(present))
            totals.append(total)
    return present, np.stack(totals, axis=1)


def _summed(values: Array, codes: Array, size: int) -> Array:
    """Add up the rows of a matrix by their codes."""
    if size == 1:
        return values.sum(axis=0, keepdims=True)
    each = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
    return sparse.csc_array(each, shape=(size, len(codes))) @ values


def _scaled(family: Family, member: Member, sample: Sample, payoffs: Array) -> Array:
    """Scale each row's payoffs, so that its worst is 0 and its best 1."""
    if not family.is_indicator:
        ends = [
            [e.min(axis=1), e.max(axis=1)] for e in family.row_payoffs(member, sample)
        ]
        low, high = np.concatenate(ends, axis=1)
        payoffs = (payoffs - low) / np.where(high > low, high - low, np.inf)
    return payoffs.clip(0, 1)


def _log_gains(
    v: Array, x: Array, units: Units, partitions: list[Array], tolerance: float
) -> Iterator[tuple[list[Array], Array]]:
    """Yield the accounts of some units, and each bet's log-gain on each of those."""
    blocks = list(row_blocks(len(v), len(STAKE)))
    if units.clusters is None:
        for rows in blocks:
            gain, risk = _bets(v[rows], x[rows], tolerance, not units.are_plain)
            if not units.are_plain:
                # A weight may tell of its label, so only the heaviest sets the limit.
                gain *= units.weight[rows, None] * _affordable(
                    units.heaviest * risk, risk
                )
            yield (
                [each[rows] for each in partitions],
                units.count[rows, None] * np.log1p(gain),
            )
        return
    weight = units.count * units.weight
    for account in partitions:
        pairs, unit = np.unique(account * len(v) + units.clusters, return_inverse=True)
        gain, risk = np.zeros((2, len(pairs), len(STAKE)))
        for rows in blocks:
            own, at = np.unique(unit[rows], return_inverse=True)
            bets = _bets(v[rows], x[rows], tolerance, True)
            for total, each in zip((gain, risk), bets, strict=True):
                total[own] += _summed(weight[rows, None] * each, at, len(own))
        of_one = risk / np.bincount(unit, weight)[:, None]
        gain *= _affordable(np.maximum(risk, units.heaviest * of_one), of_one)
        yield [pairs // len(v)], np.log1p(gain)


def _affordable(risk: Array, of_one: Array) -> Array:
    """Return what share of a bet keeps its worst loss within its limit or one row's."""
    return np.minimum(ratio(np.maximum(RISK, of_one), risk, 1), 1)


def _bets(v: Array, x: Array, tolerance: float, with_risk: bool) -> tuple[Array, Any]:
    """Return each bet's relative gain on each row, and the most that it could lose."""
    v, x = v[:, None], x[:, None]
    odds = np.expm1(OFFSET + TILT * logit(v.clip(SUREST, 1 - SUREST)))
    if tolerance:
        v = (v + tolerance * np.sign(odds)).clip(0, 1)
    # The factor above is 1 + (x - v) * odds / (1 + v * odds).
    odds /= 1 + v * odds
    return odds * (x - v), odds * (v - (odds < 0)) if with_risk else None
