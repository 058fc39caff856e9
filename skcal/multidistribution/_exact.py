"""The exact min-max program on probability tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from .._arrays import Array
from .._inputs import warn
from ..ambiguity._base import Region, check_shares
from ..ambiguity._sets import check_ambiguity
from ..ambiguity._solve import as_distribution, solve, try_solve
from ..losses import Loss, get_loss

# The weights are only as accurate as the square root of the solver's gap.
TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-10}
# A cell with less than this fraction of its usual mass is empty to the solver.
EMPTY_CELL = 1e-6
LARGEST_GAP = 1e-5


@dataclass(frozen=True, eq=False)
class MaxEntropyMixture:
    """The saddle point that ``max_entropy_mixture`` returns.

    Attributes
    ----------
    weights : ndarray of shape (n_groups,)
        The mixture Q* of largest entropy.
    entropy : float
        Its entropy, which is the smallest worst-case loss of any predictor.
    predictor : ndarray of shape (n_cells, n_classes)
        The min-max prediction for each cell.
    group_losses : ndarray of shape (n_groups,)
        The predictor's loss on each group.
    group_entropies : ndarray of shape (n_groups,)
        The smallest loss that each group could reach by itself.
    duality_gap : float
        The predictor's worst-case loss minus ``entropy``, computed from the tables.

    See Also
    --------
    skcal.max_entropy_mixture

    Examples
    --------
    >>> from skcal import max_entropy_mixture
    >>> round(max_entropy_mixture([[[0.9, 0.1]], [[0.7, 0.3]]]).entropy, 4)
    0.6109
    """

    weights: Array
    entropy: float
    predictor: Array
    group_losses: Array
    group_entropies: Array
    duality_gap: float


def max_entropy_mixture(
    joint: Any, *, loss: str = "log", ambiguity: Any = None, prior: Any = None
) -> MaxEntropyMixture:
    """Find the mixture of groups with most entropy, and the min-max predictor.

    The entropy of a mixture is the smallest loss that any predictor has on it. The
    best predictor for the mixture of largest entropy has the smallest worst-case loss
    over the ambiguity set.

    Parameters
    ----------
    joint : array-like of shape (n_groups, n_cells, n_classes)
        For each group, the probability or count of each cell and class.
    loss : {"log", "brier"}, default="log"
        The Brier score is summed over classes, and halved if there are two.
    ambiguity : AmbiguitySet, default=None
        The mixtures to consider. None is ``Simplex()``.
    prior : array-like of shape (n_groups,), default=None
        The shares on which the set is centred. By default they follow the totals of
        the tables, so they are equal for tables of probabilities.

    Returns
    -------
    MaxEntropyMixture
        With ``weights``, ``entropy``, ``predictor``, ``group_losses``,
        ``group_entropies`` and ``duality_gap``.

    See Also
    --------
    skcal.MultiDistributionCalibrator

    References
    ----------
    Verma, Fischer and Nalisnick, "On Calibration in Multi-Distribution Learning",
    FAccT 2025.

    Examples
    --------
    >>> from skcal import max_entropy_mixture
    >>> saddle = max_entropy_mixture([[[0.8, 0.2]], [[0.3, 0.7]]])
    >>> saddle.weights.round(3), saddle.predictor.round(3), round(saddle.entropy, 5)
    (array([0.4, 0.6]), array([[0.5, 0.5]]), 0.69315)
    """
    scoring, tables = get_loss(loss), _check_tables(joint)
    totals = tables.sum(axis=(1, 2))
    shares = check_shares(totals if prior is None else prior, len(tables), "prior")
    tables = tables / totals[:, None, None]
    ambiguity = check_ambiguity(ambiguity)._for_populations(np.arange(len(tables)))

    usual = tables.sum(axis=2).max(axis=0)
    used = usual > 0
    weights, from_duals = _solve_program(tables[:, used], scoring, ambiguity, shares)
    mixture = np.tensordot(weights, tables, 1)
    dual = np.tile(mixture.sum(axis=0), (len(mixture), 1))
    dual[used] = from_duals
    # Conditioning on Q* is the more accurate, but says nothing where Q* has no mass.
    mass = mixture.sum(axis=1)
    filled = mass > EMPTY_CELL * usual
    conditional = dual.copy()
    conditional[filled] = mixture[filled] / mass[filled, None]

    entropy = _entropy(mixture, scoring)

    def saddle(predictor: Array) -> MaxEntropyMixture:
        losses = np.tensordot(tables, scoring.table(predictor), 2)
        gap = max(ambiguity._largest_mean(losses, shares) - entropy, 0.0)
        own = np.array([_entropy(table, scoring) for table in tables])
        scale = scoring.scale(tables.shape[2])
        return MaxEntropyMixture(
            weights,
            scale * entropy,
            predictor,
            scale * losses,
            scale * own,
            scale * gap,
        )

    result = saddle(conditional)
    if result.duality_gap > LARGEST_GAP / 100:
        result = min(result, saddle(dual), key=lambda each: each.duality_gap)
    if result.duality_gap > LARGEST_GAP:
        warn(
            f"The predictor's worst case is {result.duality_gap:.2g} above the entropy "
            "of the mixture found, so neither is exact. Merge very rare cells.",
            ConvergenceWarning,
        )
    return result


def _check_tables(joint: Any) -> Array:
    tables = np.asarray(joint, dtype=np.float64)
    if tables.ndim != 3 or not tables.size:
        raise ValueError(
            "joint must have shape (n_groups, n_cells, n_classes); got "
            f"{tables.shape}. Without features, use one cell: joint[:, None, :]."
        )
    if not (np.isfinite(tables) & (tables >= 0)).all():
        raise ValueError(
            "joint must hold finite, non-negative probabilities or counts."
        )
    empty = ~tables.any(axis=(1, 2))
    if empty.any():
        raise ValueError(
            f"The table of group {empty.argmax()} is all zeros. Leave that group out."
        )
    return tables


def _solve_program(
    tables: Array, loss: Loss, ambiguity: Any, shares: Array
) -> tuple[Array, Array]:
    """Return Q* and the predictor that the dual values describe."""
    import cvxpy as cp

    # Cells are scaled to a mass near 1, so that rare ones are solved as accurately.
    scale = tables.sum(axis=2).max(axis=0)
    cell, label = np.nonzero(tables.any(axis=0))
    weights, constraints = Region(ambiguity, shares).variable()
    entries = cp.Variable(len(cell))
    link = entries == (tables[:, cell, label] / scale[cell]).T @ weights
    in_cell = sparse.csr_array((np.ones(len(cell)), (cell, np.arange(len(cell)))))
    mass = cp.Variable(len(scale))
    terms, cones = loss.entropy_terms(entries, mass[cell])
    constraints += [link, mass == in_cell @ entries, *cones]
    problem = cp.Problem(cp.Maximize(scale[cell] @ terms), constraints)
    if try_solve(problem, **TIGHT) != cp.OPTIMAL:
        solve(problem, "the mixture of largest entropy")

    # The price of an entry bounds the loss of its label in its cell. Any prediction
    # within these bounds is min-max, in cells that Q* leaves empty as well.
    price = np.full(tables.shape[1:], np.inf)
    price[cell, label] = link.dual_value / scale[cell]
    return as_distribution(weights.value), loss.best_within(price)


def _entropy(table: Array, loss: Loss) -> float:
    mass = table.sum(axis=1)
    filled = mass > 0
    return float(mass[filled] @ loss.entropy(table[filled] / mass[filled, None]))
