"""The zero-sum game of a matrix, as a linear program."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from .._arrays import Array
from ._solve import as_distribution

TOLERANCES = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}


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
