"""Fair bets against predicted utilities, whose total wealth is evidence of drift.

Scale a row's payoff to x in [0, 1], with predicted mean v. A bet that its log-odds are
off by d multiplies its wealth by ``(1 + x * (e^d - 1)) / (1 + v * (e^d - 1))``. That
has mean 1 if v is right, and is the likelihood ratio if x is 0 or 1. A stake of 1 is
split in advance over populations, utilities, bets and times of entry, so the total is a
non-negative martingale. By Ville's inequality it reaches 1 / alpha with chance at most
alpha.

Accounts are an array of shape ``(7, 1 + n_populations, n_utilities, n_bets)``. They are
saved, so a change to the bets or the stakes needs a migration.
"""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import sparse
from scipy.special import logit

from .._arrays import Array, row_blocks
from .._inputs import Sample
from ..utilities._base import Family, Member
from ..utilities._search import members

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
    sample: Sample,
    population: Array | None,
    batch: int,
) -> Array:
    """Enter the stakes that are due, play a batch, and return the changed accounts."""
    present, totals = _totals(families, sample, population)
    gain, news = totals[..., 3:], totals[..., :3, None].transpose(2, 0, 1, 3)
    now = accounts[:, present]
    entry = np.log(_unplayed(now[SEEN]) - _unplayed(now[SEEN] + news[0]))
    is_better = entry > now[BEST]
    now[SEEN] += news[0]
    now[WEALTH] = np.logaddexp(now[WEALTH], entry) + gain
    now[BEST] = np.maximum(now[BEST], entry) + gain
    now[SINCE, is_better] = batch
    now[ROWS:] = np.where(is_better, 0, now[ROWS:]) + news
    accounts[:, present] = now
    return accounts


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
    if own[WEALTH, shift] >= min(own[WEALTH, bet] - 2, 0.75 * own[WEALTH, bet]):
        bet = shift
    family, position = [(f, at) for f in families for at in range(f.size)][utility]
    sign = -1 if family.is_cost else 1
    if TILT[bet]:
        direction = "too extreme" if TILT[bet] < 0 else "too moderate"
    else:
        direction = "too low" if sign * OFFSET[bet] > 0 else "too high"
    since, rows = int(own[SINCE, bet]), int(own[ROWS, bet])
    predicted, realized = (sign * own[PREDICTED:, bet] / rows + 0.0).tolist()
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
    families: list[Family], sample: Sample, population: Array | None
) -> tuple[Array, Array]:
    """Return the accounts that have rows, and each one's sums for each utility."""
    present, belongs = np.zeros(1, dtype=int), np.ones((1, len(sample)))
    if population is not None:
        present, codes = np.unique(np.append(0, population), return_inverse=True)
        pairs = np.column_stack([0 * population, codes[1:]]).ravel()
        starts = np.arange(0, len(pairs) + 1, 2)
        belongs = sparse.csc_array((np.ones(len(pairs)), pairs, starts))
    totals = [
        sum(belongs[:, rows] @ part for rows, part in _play(family, member, sample))
        for family in families
        for member in members(family, sample)
    ]
    return present, np.stack(totals, axis=1)


def _play(
    family: Family, member: Member, sample: Sample
) -> Iterator[tuple[slice, Array]]:
    """Yield, by block: 1, predicted and realised utility, and each bet's log-gain."""
    realized = member.realize(family.outcomes(sample, sample.y))
    units = family.units(sample)
    for rows in row_blocks(len(sample), len(STAKE)):
        both = np.array([member.predicted[rows], realized[rows]], dtype=float)
        scaled = both
        if not family.is_indicator:
            proba = sample.scores.proba(rows)
            payoffs = family.payoffs(member.position, proba, units[rows])
            low, high = payoffs.min(axis=1), payoffs.max(axis=1)
            scaled = (both - low) / np.where(high > low, high - low, np.inf)
        v, x = scaled.clip(0, 1)
        part = np.ones((3 + len(STAKE), len(v)))
        part[1:3], gain = both, part[3:]
        np.multiply.outer(TILT, logit(v.clip(SUREST, 1 - SUREST)), out=gain)
        gain += OFFSET[:, None]
        odds = np.expm1(gain)
        # The factor above, as 1 + (x - v) * odds / (1 + v * odds), in place.
        np.multiply(odds, v, out=gain)
        gain += 1
        odds *= x - v
        odds /= gain
        np.log1p(odds, out=gain)
        yield rows, part.T
