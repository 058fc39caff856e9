"""The zero-sum game of a matrix: exactly by a linear program, or nearly by Newton."""

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dposv
from scipy.optimize import linprog

from .._arrays import Array
from ._solve import as_distribution

TOLERANCES = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
# Newton's method needs about ten steps. It starts from a softmin this many tolerances
# wide, and halves that whenever a step promises less than CLOSE of it.
MAX_STEPS, FIRST_WIDTH, CLOSE = 40, 10.0, 1e-3
BARRIER, MAX_HALVINGS = 0.03, 20


def solve_matrix_game(
    payoffs: Array, choice: Array | None = None
) -> tuple[Array, Array]:
    """Return the columns' mix with the largest least payoff, and the rows' reply.

    Where the column player makes several choices whose payoffs add up, ``choice``
    numbers the one that each column belongs to, and the mix sums to 1 in each.
    """
    n_rows, n_columns = payoffs.shape
    choice = np.zeros(n_columns, dtype=np.intp) if choice is None else choice
    entries = np.ones(n_columns), (choice, np.arange(n_columns))
    result = linprog(
        np.append(np.zeros(n_columns), -1),
        A_ub=sparse.csr_array(np.column_stack([-payoffs, np.ones(n_rows)])),
        b_ub=np.zeros(n_rows),
        A_eq=sparse.csr_array(entries, shape=(choice.max() + 1, n_columns + 1)),
        b_eq=np.ones(choice.max() + 1),
        bounds=np.column_stack(
            [np.append(np.zeros(n_columns), -np.inf), np.full(n_columns + 1, np.inf)]
        ),
        options=TOLERANCES,
    )
    if not result.success:
        raise RuntimeError(
            f"The linear program for the worst case failed: {result.message} Use fewer "
            "groups or bins, a smaller ambiguity set or a larger tol."
        )
    mix = np.maximum(result.x[:-1], 0)
    return mix / np.bincount(choice, mix)[choice], as_distribution(
        -result.ineqlin.marginals
    )


def nearly_best_mix(costs: Array, tolerance: float) -> Array | None:
    """Return a mix whose worst cost is within ``tolerance`` of the least, or None.

    ``costs`` is indexed by row, action and choice, and the mix by the last two.
    Newton's method finds the rows' weights in a smoothed game, where each choice takes
    a softmin of its actions and a logarithmic barrier keeps the weights positive.
    """
    n_rows, _, n_choices = costs.shape
    flat = costs.reshape(n_rows, -1)

    def reply(weights: Array, width: float) -> tuple[float, float, Array]:
        """Return the smoothed value, a lower bound on the exact one, and the mix."""
        mean = (weights @ flat).reshape(costs.shape[1:])
        least = mean.min(axis=0)
        mix = np.exp(np.maximum((least - mean) * (n_choices / width), -60))
        total = mix.sum(axis=0)
        blur = BARRIER * np.log(weights).mean() - np.log(total).mean()
        return least.sum() + width * blur, least.sum(), mix / total

    weights, width = np.full(n_rows, 1 / n_rows), FIRST_WIDTH * tolerance
    value, lower_bound, mix = reply(weights, width)
    for _ in range(MAX_STEPS):
        weighted = costs * mix
        by_choice = weighted.sum(axis=1)
        paid, pull = by_choice.sum(axis=1), BARRIER * width / n_rows / weights
        if paid.max() - lower_bound <= tolerance:
            return mix
        spread = weighted.reshape(flat.shape) @ flat.T - by_choice @ by_choice.T
        curvature = spread * (n_choices / width) + np.diag(pull / weights)
        sides = np.column_stack([paid + pull, np.ones(n_rows)])
        _, solved, singular = dposv(curvature, sides)
        if singular:
            break
        step = solved[:, 0] - solved[:, 1] * np.divide(*solved.sum(axis=0))
        is_close = step @ sides[:, 0] < CLOSE * width
        step /= max(1, 1.1 * (-step / weights).max())
        for _ in range(MAX_HALVINGS):
            if (trial := reply(weights + step, width))[0] >= value:
                break
            step /= 2
        weights, width = weights + step, width / (1 + is_close)
        value, lower_bound, mix = reply(weights, width) if is_close else trial
    return None
