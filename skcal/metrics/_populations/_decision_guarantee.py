"""Whether a min-max guarantee carries over to the decisions of a cost matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from ..._arrays import Array, grid_codes
from ..._estimator import check_predictions, run_parallel
from ..._inputs import (
    Sample,
    check_bins,
    check_draws,
    check_seed,
    rows_by_code,
)
from ..._noise import Observations, quantile_edges, warn_of_few_clusters, with_unseen
from ...ambiguity._matrix_game import nearly_best_mix, solve_matrix_game
from ...utilities import Decision
from ...utilities._tables import cheapest_action, check_costs
from .._audits import Mistakes
from ._tabulation import split_populations

# A rule fitted to smaller cells overfits by more than the bootstrap can see.
SMALLEST_CELL = 30
# Relative to the largest cost that is paid, the linear program is no more exact than
# the first of these, and takes every cost above the second for that.
ROUNDING, PROHIBITIVE = 1e-7, 1e6
# The linear program has an entry per group, cell and action.
MAX_ENTRIES = 20_000_000
# Above this many cells times actions, it pays to drop the hopeless ones first.
MANY_CHOICES = 10_000
# A resample's rule may miss its best cost by this share of a group's standard error.
RESAMPLE_TOLERANCE = 0.05


@dataclass(frozen=True, repr=False, eq=False)
class DecisionGuarantee:
    """The result of ``decision_guarantee``; it prints as a sentence.

    Attributes
    ----------
    holds : bool
        Whether no rule was found that beats acting on the model by more than noise.
    worst_cost : float
        The worst group's mean cost when each row gets its cheapest expected action.
    best_worst_cost : float
        The least worst-group cost of a rule that sees only the predictions.
    noise : float
        How much of the difference sampling and the search for the rule can explain.
    groups : ndarray of shape (n_groups,)
        The sorted groups.
    group_costs, best_group_costs : ndarray of shape (n_groups,)
        Each group's cost when acting on the model, and under the best rule.

    See Also
    --------
    skcal.metrics.decision_guarantee

    Examples
    --------
    >>> from skcal.metrics import decision_guarantee
    >>> y, site, costs = [0, 1, 0, 1], ["a", "a", "b", "b"], [[0, 1], [1, 0]]
    >>> proba = [0.1, 0.9, 0.2, 0.8]
    >>> decision_guarantee(y, proba, sensitive_features=site, costs=costs).holds
    True
    """

    holds: bool
    worst_cost: float
    best_worst_cost: float
    noise: float
    groups: Array
    group_costs: Array
    best_group_costs: Array

    def __repr__(self) -> str:
        verdict = "is not refuted" if self.holds else "does not hold"
        return (
            f"For these costs the min-max guarantee {verdict}: acting on the model "
            f"costs the worst group {self.worst_cost:.4g}, and the best rule on the "
            f"same predictions {self.best_worst_cost:.4g} (noise {self.noise:.2g})."
        )


def decision_guarantee(
    y_true: Any,
    y_proba: Any,
    *,
    sensitive_features: Any,
    costs: Any,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    weight_type: str = "auto",
    input_type: str = "proba",
    n_bins: int = 10,
    n_resamples: int = 199,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> DecisionGuarantee:
    """Check whether acting on a model is also min-max for a cost matrix.

    A predictor that is min-max for log loss or the Brier score gives min-max decisions
    only if the same mixture of groups is hardest under both that loss and the costs.
    This compares the worst-group cost of taking the cheapest expected action with the
    least that a rule can reach from the same predictions, without seeing the group.

    The rival rule comes from a linear program, and may randomise. It sees each distinct
    prediction if there are few. Otherwise it sees the model's action, the runner-up,
    and a bin of the margin between their expected costs. The null hypothesis is that
    no such rule has a lower worst-group cost. A failed check is evidence; a passed one
    may only mean that the rows are too few. Groups times cells of predictions times
    actions may be at most 20 million.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, groups, weight_type, input_type
        As in [`audit_utility`][skcal.metrics.audit_utility].
    sensitive_features : array-like or DataFrame
        The group of each row. Several columns give their intersections.
    costs : array-like or DataFrame of shape (n_classes, n_actions)
        Rows are true classes. It may be a ``Decision`` without ``per_unit``.
    n_bins : int, default=10
        The most bins for each pair of actions.
    n_resamples : int, default=199
        Bootstrap draws for a one-sided 95% allowance for noise. 0 takes the rows to be
        the whole population.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draws.
    n_jobs : int, default=None
        Workers for the draws. The result does not depend on it.

    Returns
    -------
    DecisionGuarantee

    See Also
    --------
    group_report : Loss and calibration by group.

    References
    ----------
    Verma, Fischer and Nalisnick, "On Calibration in Multi-Distribution Learning",
    FAccT 2025.

    Examples
    --------
    With 20% and 70% positives, the min-max prediction is 0.5. If a miss costs twice a
    false alarm, everyone is treated, and the low-risk site pays for it.

    >>> from skcal.metrics import decision_guarantee
    >>> y = [1] * 200 + [0] * 800 + [1] * 700 + [0] * 300
    >>> site = ["north"] * 1000 + ["south"] * 1000
    >>> costs = [[0, 1], [2, 0]]
    >>> decision_guarantee(y, [0.5] * 2000, sensitive_features=site, costs=costs)
    For these costs the min-max guarantee does not hold: acting on the model costs the
    worst group 0.8, and the best rule on the same predictions 0.6667 (noise ...).
    """
    check_bins("n_bins", n_bins)
    check_draws("n_resamples", n_resamples, at_least=0)
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        sensitive_features=sensitive_features,
        groups=groups,
        weight_type=weight_type,
        input_type=input_type,
    )
    if isinstance(costs, Decision):
        if costs.per_unit:
            raise ValueError(
                "decision_guarantee takes one cost table for all rows. Leave out "
                "per_unit, or compare the groups' expected_cost."
            )
        costs = costs.costs
    matrix, _ = check_costs(costs, sample.classes)
    if n_resamples and groups is not None:
        warn_of_few_clusters(*split_populations(sample))
    seed = check_seed(random_state)
    return _check_rules(sample, matrix, n_bins, n_resamples, seed, n_jobs)


def _check_rules(
    sample: Sample,
    matrix: Array,
    n_bins: int,
    n_resamples: int,
    seed: int,
    n_jobs: int | None,
) -> DecisionGuarantee:
    populations, codes = sample.membership.names, sample.membership.cells
    action, cell = _cells(sample, matrix, n_bins)
    if len(populations) * (cell.max() + 1) * matrix.shape[1] > MAX_ENTRIES:
        raise ValueError(
            f"{len(populations):,} groups, {cell.max() + 1:,} cells of predictions and "
            f"{matrix.shape[1]:,} actions are too many to search for the best rule: "
            f"their product may be at most {MAX_ENTRIES:,}. Merge groups or actions, "
            "or lower n_bins."
        )

    # Rows of one kind are interchangeable, so their order cannot affect the draws.
    observations = Observations.of(sample)
    kinds, kind = np.unique(
        np.column_stack([codes, cell, sample.y, action, sample.unit_weight]),
        axis=0,
        return_inverse=True,
    )
    kind = kind.ravel()
    mass = np.bincount(kind, sample.weight)
    # The scale is what is paid: a cost that rules an action out would swamp the rest.
    extra = matrix - (lowest := matrix.min())
    unit = extra[sample.y, action].max() or np.ptp(matrix) or 1.0
    table = _Table(kinds, mass, np.minimum(extra / unit, PROHIBITIVE))
    acted, by_rule = table.observed
    rule = _best_rule(by_rule, table.n_cells)
    best = by_rule @ rule
    gain = acted.max() - best.max()
    if gain <= ROUNDING:
        best = acted

    noise = 0.0
    if n_resamples:
        seeds = np.random.SeedSequence(seed).spawn(n_resamples)

        def allowance(drawn: Observations, kind: Array) -> float:
            tasks = [(table, drawn, kind, each) for each in seeds]
            return max(np.quantile(run_parallel(_optimism, tasks, n_jobs), 0.95), 0.0)

        noise = allowance(Observations(mass, kinds[:, 4]), np.arange(len(kinds)))
        worst = sample.take(codes == acted.argmax())
        if observations.are_clustered:
            # The spread between few clusters is itself uncertain.
            widening = Observations.of(worst).critical_value(0.9) / ndtri(0.95)
            noise = max(noise, allowance(observations, kind) * widening)
        # A rule gains by ignoring a rare event that happened not to occur.
        if (mistakes := Mistakes.of_top_class(worst)).are_few:
            taken = rule.reshape(table.n_cells, -1).max(axis=0) > 10 / PROHIBITIVE
            taken[action] = True
            step = mistakes.share * table.costs[:, taken].max()
            noise = float(with_unseen(noise, ndtri(0.95), step))
    return DecisionGuarantee(
        holds=bool(gain <= noise + ROUNDING),
        worst_cost=float(lowest + unit * acted.max()),
        best_worst_cost=float(lowest + unit * best.max()),
        noise=float(unit * noise),
        groups=populations,
        group_costs=lowest + unit * acted,
        best_group_costs=lowest + unit * best,
    )


def _cells(sample: Sample, costs: Array, n_bins: int) -> tuple[Array, Array]:
    """Return each row's action, and what a rival rule gets to see of its prediction."""
    n_actions, scores = costs.shape[1], sample.scores
    action, runner_up = np.empty((2, len(sample)), dtype=np.intp)
    margin, distinct = np.empty(len(sample)), np.zeros(len(sample))
    # A sum of whole numbers is exact, so equal predictions get equal keys.
    mixer = np.random.default_rng(0).integers(2**40, size=sample.n_classes)
    for rows in scores.blocks():
        proba = scores.proba(rows)
        expected, each = proba @ costs, np.arange(len(proba))
        action[rows] = cheapest_action(proba, costs)
        least = expected[each, action[rows]]
        expected[each, action[rows]] = expected.max() + np.ptp(costs)
        runner_up[rows] = expected.argmin(axis=1)
        margin[rows] = expected.min(axis=1) - least
        distinct[rows] = grid_codes(proba) @ mixer
    values, cell = np.unique(distinct + 1j * action, return_inverse=True)
    if len(values) <= n_bins * 2:
        return action, cell

    _, pair = np.unique(action * n_actions + runner_up, return_inverse=True)
    count = Observations.of(sample).count
    rare = np.bincount(pair, count)[pair] < SMALLEST_CELL
    runner_up[rare] = n_actions
    _, pair = np.unique(action * (n_actions + 1) + runner_up, return_inverse=True)
    cell = pair * n_bins
    for part in rows_by_code(pair):
        weight = sample.weight[part]
        bins = int(min(n_bins, count[part].sum() // SMALLEST_CELL))
        edges = quantile_edges(margin[part], weight, bins)
        cell[part] += np.searchsorted(edges, margin[part])
    return action, np.unique(cell, return_inverse=True)[1]


class _Table:
    """The kinds of rows, with their total weights."""

    def __init__(self, kinds: Array, mass: Array, costs: Array) -> None:
        self.population, self.cell, self.y, self.action = kinds[:, :4].astype(np.intp).T
        self.costs = costs
        self.n_populations, self.n_cells = (
            self.population.max() + 1,
            self.cell.max() + 1,
        )
        self.observed = acted, _ = self.population_costs(mass)
        worst = self.population == acted.argmax()
        squares = (costs[self.y, self.action] - acted.max()) ** 2 * mass * kinds[:, 4]
        # The standard error of the worst group's cost, were its rows independent.
        self.worst_error = np.sqrt(squares[worst].sum()) / mass[worst].sum()

    def population_costs(self, mass: Array) -> tuple[Array, Any]:
        """Return each population's cost under the model, and per cell and action."""
        mass = mass / np.bincount(self.population, mass)[self.population]
        acted = np.bincount(self.population, mass * self.costs[self.y, self.action])
        joint = sparse.csr_array(
            (mass, (self.population * self.n_cells + self.cell, self.y)),
            shape=(self.n_populations * self.n_cells, len(self.costs)),
        )
        return acted, (joint @ self.costs).reshape(self.n_populations, -1)


def _best_rule(by_rule: Array, n_cells: int) -> Array:
    """Return the chance of each action in each cell that minimises the worst cost."""
    size = by_rule.shape[1]
    kept = np.arange(size) if size <= MANY_CHOICES else _contenders(by_rule, n_cells)
    rule, _ = solve_matrix_game(-by_rule[:, kept], kept // (size // n_cells))
    return np.bincount(kept, rule, size)


def _contenders(by_rule: Array, n_cells: int) -> Array:
    """Return each cell's best action overall, and those that some group prefers."""
    costs = by_rule.reshape(len(by_rule), n_cells, -1)
    best = np.arange(n_cells), costs.sum(axis=0).argmin(axis=1)
    kept: Any = (costs < costs[:, *best, None]).any(axis=0)
    kept[best] = True
    return np.flatnonzero(kept)


def _optimism(
    table: _Table, drawn: Observations, kind: Array, seed: np.random.SeedSequence
) -> float:
    """Return how far a resample overstates the gain of the rule fitted to it."""
    # The Bayesian bootstrap never empties a population.
    (factors,) = drawn.bootstrap(np.random.default_rng(seed), 1)
    acted, by_rule = table.population_costs(np.bincount(kind, drawn.weight * factors))
    true_acted, true_by_rule = table.observed
    # Small groups may be far noisier than the one that decides the verdict.
    error = min(np.median(abs(acted - true_acted)), table.worst_error)
    slack = RESAMPLE_TOLERANCE * error
    costs = by_rule.reshape(len(acted), table.n_cells, -1).transpose(0, 2, 1)
    if slack > ROUNDING and (mix := nearly_best_mix(costs.copy(), slack)) is not None:
        rule = mix.T.ravel()
    else:
        rule, slack = _best_rule(by_rule, table.n_cells), 0.0
    seeming = acted.max() - (by_rule @ rule).max() + slack
    return float(seeming - (true_acted.max() - (true_by_rule @ rule).max()))
