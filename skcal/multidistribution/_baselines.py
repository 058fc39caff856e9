"""What regret is measured from, and whether training losses mean anything at all."""

import numpy as np
from scipy.special import ndtr, ndtri

from .._arrays import Array
from .._estimator import run_parallel
from .._inputs import Membership, as_objects, warn
from .._misreads import Split
from .._models import share_rows, shuffled
from ._copies import labelled_copies
from ._learners import Learner, ModelLearner

BASELINES = ("fit", "held_out")
N_FOLDS = 3
# In a group's own fit, all other rows together count as this many. So many of them at
# most are read, which keeps the fits to small groups quick.
OTHER_ROWS, OTHER_ROWS_READ = 300, 2000
# Fewer held-out rows than this cannot show even their own noise.
FEWEST_ROWS = 20
# A fit to n rows understates its loss by about 1 / 2n per parameter.
SMALL_GROUP, ROWS_PER_PARAMETER = 100, 25
# A model memorises if its held-out loss is clearly above twice its training loss.
MEMORISED_RATIO, MEMORISED_GAP = 2, 0.03
# A few confident mistakes must neither decide that nor drown it in noise.
LARGEST_EXCESS = 3


def own_losses(
    learner: Learner, targets: Array, membership: Membership, n_jobs: int | None
) -> Array:
    """Return the training loss of a fit to each population's targets alone."""
    tasks = []
    for name, rows in zip(
        as_objects(membership.names), membership.members(), strict=True
    ):
        if targets.ndim == 1:
            tasks.append((learner.take(rows), name, len(rows)))
        else:
            source, labels, share = labelled_copies(targets[rows], learner.y[rows])
            copies = learner.relabelled(rows[source], labels, share)
            tasks.append((copies, name, len(rows)))
    return np.array(run_parallel(_own_loss, tasks, n_jobs))


def held_out_gains(
    learner: Learner, membership: Membership, n_jobs: int | None
) -> Array:
    """Return what each population gains from a fit of its own, beyond noise."""
    if len(membership) == 1:
        return np.zeros(1)
    # Folds that balanced each group's classes would pass its noise off as a gain.
    key, same = learner.fold_keys()
    folds = share_rows(
        learner.rows, N_FOLDS, lambda: (shuffled(key), same), membership.cells
    )
    held_out = [learner.held_out_losses(train, test > 0) for train, test in folds]
    order = np.lexsort((key, learner.y))
    tasks = [(learner, rows, order, folds, held_out) for rows in membership.members()]
    gain, error = np.transpose(run_parallel(_own_gain, tasks, n_jobs))
    # One chance result would steer the whole fit. So the chance that any is taken for a
    # gain is held to that of a single group passing one standard error.
    n_errors = -ndtri(ndtr(-1) / len(membership))
    return np.maximum(gain - n_errors * error, 0)


def _own_loss(learner: Learner, group: object, n_rows: int) -> float:
    try:
        return learner.own_loss()
    except ValueError as error:
        raise ValueError(
            f"objective='regret' fits each group by itself, which failed for group "
            f"{group!r} with {n_rows} row(s): {error} Use baseline='held_out', "
            "or merge small groups."
        ) from error


def _own_gain(
    learner: Learner, rows: Array, order: Array, folds: list[Split], pooled: list[Array]
) -> tuple[float, float]:
    """Return a group's held-out gain from its own fit, and its standard error."""
    weight = learner.weight
    own = np.zeros(len(weight), dtype=bool)
    own[rows] = True
    if weight[own].sum() < FEWEST_ROWS * learner.row_weight:
        return 0.0, 0.0
    others = order[~own[order]]
    others = others[:: -(-len(others) // OTHER_ROWS_READ)]
    factor = own.astype(float)
    factor[others] = (
        min(OTHER_ROWS * learner.row_weight, weight[~own].sum()) / weight[others].sum()
    )
    gains, held = np.zeros((2, len(weight)))
    for (train, test), before in zip(folds, pooled, strict=True):
        if (tested := own & (test > 0)).any():
            after = learner.held_out_losses(train * factor, tested)
            gains[tested] += test[tested] * np.nan_to_num(before[own[test > 0]] - after)
            held[tested] += test[tested]
    if not held.any():
        return 0.0, 0.0
    return _mean_and_error(learner, gains / np.where(held, held, 1), held)


def _mean_and_error(
    learner: Learner, values: Array, weight: Array
) -> tuple[float, float]:
    values, positive = values[weight > 0], weight[weight > 0]
    mean = np.average(values, weights=positive)
    variance = np.average((values - mean) ** 2, weights=positive)
    return float(mean), float(
        np.sqrt(variance / learner.effective_size(values, weight))
    )


def warn_of_small_populations(learner: Learner, groups: Array, sizes: Array) -> None:
    """Warn if a fit to the smallest group alone would mostly measure its noise."""
    needed = max(SMALL_GROUP, ROWS_PER_PARAMETER * learner.n_parameters())
    if len(groups) > 1 and round(sizes.min()) < needed:
        smallest = as_objects(groups)[sizes.argmin()]
        warn(
            f"Group {smallest!r} has {sizes.min():.0f} row(s), "
            f"and baseline='fit' needs about {needed:,}. A small group's own fit "
            "overfits, which inflates its regret and draws the weight to it. Use "
            "baseline='held_out'.",
        )


def refuse_memorising(learner: Learner) -> None:
    """Refuse a whole model whose training losses say nothing of new rows."""
    if not isinstance(learner, ModelLearner):
        return
    losses = learner.row_losses(learner.pooled)
    folds = learner.folds(5, np.zeros_like(learner.y))
    if not folds or folds[0][1].sum() < FEWEST_ROWS * learner.row_weight:
        return
    (train, test), held_out = folds[0], np.zeros(len(losses))
    if (proba := learner.try_held_out(train, test > 0)) is None:
        return
    held_out[test > 0] = np.nan_to_num(learner.known_losses(proba, test > 0))
    seen, unseen = (np.average(each, weights=test) for each in (losses, held_out))
    excess = np.minimum(held_out - losses, LARGEST_EXCESS)
    gap, error = _mean_and_error(learner, excess, test)
    if unseen > MEMORISED_RATIO * seen and gap - 2 * error > MEMORISED_GAP:
        raise ValueError(
            f"{type(learner.estimator).__name__} memorises its rows: its loss is "
            f"{seen:.3f} on rows that it trained on and {unseen:.3f} when they are "
            "held out, so training losses cannot give Q*. Fit the map alone, with "
            "RecalibratedClassifier(model, MultiDistributionCalibrator(VectorScaling()"
            ")), or regularise the model."
        )
