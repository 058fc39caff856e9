"""Partial pooling: the laws on which the game is played in place of the labels."""

from typing import NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._arrays import PROBA_FLOOR, Array, normalised
from .._inputs import Membership
from .._models import is_search
from .._noise import Observations, centred_in_bins
from ..calibrators import BaseCalibrator, ChainedCalibration, IsotonicCalibration
from ..losses import LOG_LOSS
from ._copies import CopiesPlayer, LabelsPlayer
from ._departures import population_laws
from ._learners import (
    CrossFittedLearner,
    Learner,
    MapLearner,
    ModelLearner,
    ParametricMapLearner,
    Player,
)

N_FOLDS = 3
# A population's own labels count for half at this many rows for each parameter.
ROWS_PER_PARAMETER = 125
# Each population keeps this much of its share, which settles ties in its favour.
FLOOR = 0.05
LEAST_PRICE = 1e-4
# A model is overconfident if its held-out loss is above this times what it expects.
OVERCONFIDENT = 1.06


class Pooling(NamedTuple):
    """Each row's law or label, who fits to them, and what restrains the weights."""

    player: Player
    targets: Array
    price: float = 0.0
    floor: float = 0.0


def partially_pooled(
    learner: Learner, membership: Membership, shrinkage: float | str, for_regret: bool
) -> Pooling:
    """Estimate each population's law, and the noise in a typical one's loss."""
    fitted, y = learner.proba(learner.pooled), learner.y
    held_out = _held_out_proba(learner, fitted, membership.cells)
    losses = learner.loss(held_out, y)
    evidence = _evidence(learner, membership, held_out, losses)
    if _takes_only_labels(learner) or _fixes_labels(membership, y):
        return Pooling(learner, y, _price(losses, evidence, membership), FLOOR)

    # The laws are the estimator's own output, so a fit to them is regularised twice.
    # That corrects one that overfits. Any other must give back its own pooled fit.
    is_cautious = _is_cautious(learner, held_out)
    is_anchored = is_cautious and learner.merges
    proba = fitted if is_anchored else held_out
    if isinstance(shrinkage, str):
        laws = population_laws(proba, y, evidence, membership, learner.inputs(proba))
        shrinkage = ROWS_PER_PARAMETER * learner.n_parameters()
    else:
        laws = proba.copy()
    if for_regret:
        # Regret is a difference of two fits' losses, whose noise mostly cancels.
        losses = learner.loss(proba, y) - learner.loss(laws, y)
    sizes = membership.totals(evidence)
    # A row's label is trusted only as far as its smallest population allows.
    own = (sizes / (sizes + shrinkage))[membership.codes].min(axis=0)
    laws[proba <= 2 * PROBA_FLOOR] = 0
    laws *= 1 - own[:, None]
    laws[np.arange(len(y)), y] += own
    laws = normalised(laws)

    pull = is_anchored * float(np.average(1 - own, weights=evidence))
    player: Player | None = learner.with_targets(laws, pull)
    if player is None:
        keeps_labels = is_cautious or _mistakes_copies(learner)
        player = (LabelsPlayer if keeps_labels else CopiesPlayer)(learner, laws)
    return Pooling(player, laws, _price(losses, evidence, membership), FLOOR)


def _held_out_proba(learner: Learner, fitted: Array, cells: Array) -> Array:
    """Return the pooled fit's probabilities, out of fold wherever that can be had."""
    # A parametric map fits too little noise to be worth the folds.
    if isinstance(learner, CrossFittedLearner | ParametricMapLearner):
        return fitted
    total, held = np.zeros(fitted.shape), np.zeros((len(fitted), 1))
    for train, test in learner.folds(N_FOLDS, cells):
        if (part := learner.try_held_out(train, test > 0)) is not None and part.all():
            total[test > 0] += test[test > 0, None] * part
            held[:, 0] += test
    return np.divide(total, held, out=fitted.copy(), where=held > 0)


def _evidence(
    learner: Learner, membership: Membership, proba: Array, losses: Array
) -> Array:
    """Return how many independent rows each is worth, within its population."""
    common = np.bincount(learner.y, learner.weight).argmax()
    level = np.zeros(len(losses))
    measures = (
        (centred_in_bins(values, learner.weight, codes), level)
        for values in (losses, (learner.y == common) - proba[:, common])
        for codes in membership.codes
    )
    return Observations.of(learner.rows).effective_weights(*measures)


def _price(losses: Array, evidence: Array, membership: Membership) -> float:
    """Return the standard error of the mean loss of a population of mean size."""
    centred = losses - membership.by_row(membership.means(losses, evidence))
    variance = np.average(centred**2, weights=evidence)
    error = np.sqrt(variance / membership.totals(evidence).mean())
    return max(float(error), LEAST_PRICE)


def _is_cautious(learner: Learner, held_out: Array) -> bool:
    """Tell whether it shrinks its fits, and enough not to be overconfident."""
    if not isinstance(learner, ModelLearner):
        return learner.merges or isinstance(learner, CrossFittedLearner)
    loss, expected = (
        learner.weight @ each
        for each in (LOG_LOSS(held_out, learner.y), LOG_LOSS.entropy(held_out))
    )
    return learner.may_shrink() and bool(loss < OVERCONFIDENT * expected)


def _mistakes_copies(learner: Learner) -> bool:
    """Tell whether it would take weighted copies of a row for rows of their own."""
    if not isinstance(learner, ModelLearner):
        return isinstance(learner, MapLearner) and _smooths_each_step(learner.reader)
    # Inner steps and scorers miss the copies' weights, and inner folds part them.
    return any(
        isinstance(part, Pipeline) or (hasattr(part, "cv") and not is_search(part))
        for part in (learner.estimator, *learner.estimator.get_params().values())
    )


def _smooths_each_step(reader: BaseCalibrator) -> bool:
    """Tell whether a map gives each step prior rows; laws make a step of every row."""
    if isinstance(reader, ChainedCalibration):
        return any(map(_smooths_each_step, reader.calibrators))
    return isinstance(reader, IsotonicCalibration) and reader.strict


def _takes_only_labels(learner: Learner) -> bool:
    """Tell whether rows cannot be copied, as those of a precomputed kernel cannot."""
    return (
        isinstance(learner, ModelLearner)
        and get_tags(learner.estimator).input_tags.pairwise
    )


def _fixes_labels(membership: Membership, y: Array) -> bool:
    """Tell whether the label is part of the populations, and so has no noise in any."""
    return any(
        len(np.unique(codes * (y.max() + 1) + y)) == len(np.unique(codes))
        for codes in membership.codes
    )
