"""The one place where cvxpy problems are solved and their status is read."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._arrays import Array
from .._inputs import warn

# Clarabel ships with cvxpy, covers every cone used here and aims for 1e-8. Where it
# stalls on exponential cones, shorter steps or unscaled rows usually get through.
ATTEMPTS: tuple[dict[str, Any], ...] = (
    {},
    {"max_step_fraction": 0.8},
    {"max_step_fraction": 0.9, "equilibrate_enable": False},
    {"tol_gap_abs": 1e-7, "tol_gap_rel": 1e-7, "tol_feas": 1e-7},
)


def try_solve(problem: Any, **settings: Any) -> str:
    """Solve once and return cvxpy's status, which is ``"solver_error"`` on failure."""
    import cvxpy as cp

    cp.Problem.register_solve("skcal", _solve_silently)
    try:
        return problem.solve(method="skcal", **settings)
    except cp.SolverError:
        return cp.SOLVER_ERROR


def _solve_silently(problem: Any, ignore_dpp: bool = False, **settings: Any) -> str:
    """Take the steps of cvxpy's own ``solve``, without its warning on the status.

    Callers act on the status, and say what it means for the fit.
    """
    import cvxpy as cp

    data, chain, inverse = problem.get_problem_data(
        cp.CLARABEL, ignore_dpp=ignore_dpp, solver_opts=settings
    )
    # A warm start would reuse the solver of the last call, and its scaling.
    raw = chain.solve_via_data(problem, data, False, False, settings)
    solution = chain.invert(raw, inverse)
    if solution.status != cp.SOLVER_ERROR:
        problem.unpack(solution)
    return solution.status


def solve(problem: Any, goal: str, **settings: Any) -> None:
    """Solve a problem over an ambiguity set; warn or raise unless that succeeds."""
    import cvxpy as cp

    nearly = None
    for attempt in ATTEMPTS:
        status = try_solve(problem, **settings, **attempt)
        if status == cp.OPTIMAL:
            return
        if status == cp.INFEASIBLE:
            raise ValueError(
                "The ambiguity set is empty: no weights that are non-negative and sum "
                "to 1 meet its constraints. Loosen them."
            )
        if status == cp.OPTIMAL_INACCURATE:
            nearly = attempt
    # cvxpy also fills in values after "user_limit", but those can be anything.
    if nearly is None or try_solve(problem, **settings, **nearly) not in (
        cp.OPTIMAL,
        cp.OPTIMAL_INACCURATE,
    ):
        raise RuntimeError(
            f"cvxpy could not find {goal}: its status is {status!r}. Merge very small "
            "groups, or use an ambiguity set with less extreme numbers."
        )
    warn(
        f"cvxpy found {goal} only roughly: its status is 'optimal_inaccurate', so the "
        "weights may lie slightly outside the ambiguity set. Merge very small groups, "
        "or use a set with less extreme numbers.",
        ConvergenceWarning,
    )


def as_distribution(values: Any) -> Array:
    """Remove the solver's rounding from values that should lie on the simplex."""
    clipped = np.maximum(np.asarray(values, dtype=np.float64), 0)
    return clipped / clipped.sum()
