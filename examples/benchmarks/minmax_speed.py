"""Time min-max vector scaling against the exact program and one cone program.

python examples/benchmarks/minmax_speed.py [--shrink FACTOR]
"""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from skcal import MultiDistributionCalibrator, VectorScaling
from skcal.ambiguity import ChiSquareBall, CVaR, KLBall

Data = tuple[np.ndarray, np.ndarray, np.ndarray]
N_CLASSES = 10
SIZES = [(100_000, 5, 10), (100_000, 50, 10), (100_000, 1000, 10), (20_000, 10, 100)]


def simulate(n_rows: int, n_groups: int, n_classes: int = N_CLASSES) -> Data:
    """Draw overconfident scores for groups of unequal size, each with its own bias."""
    rng = np.random.default_rng(0)
    group = rng.choice(n_groups, n_rows, p=rng.dirichlet(np.full(n_groups, 5)))
    logits = 2 * rng.normal(size=(n_rows, n_classes))
    shifted = logits + 0.7 * rng.normal(size=(n_groups, n_classes))[group]
    y = (shifted + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return softmax(1.3 * logits, axis=1), y, group


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """Return the least time of some runs, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def min_max(data: Data, alpha: float = 1.0, **settings: Any) -> Any:
    proba, y, group = data
    fair = MultiDistributionCalibrator(VectorScaling(alpha=alpha), **settings)
    fair.fit(proba, y, sensitive_features=group)
    assert fair.certified_
    assert fair.duality_gap_ <= 1e-4
    return fair


def cone_program(data: Data) -> float:
    """Solve unpenalised min-max vector scaling with a cone for each row and class."""
    proba, y, group = data
    scale, bias = cp.Variable((1, N_CLASSES)), cp.Variable((1, N_CLASSES))
    logits = cp.multiply(np.log(proba), scale) + bias
    rows = np.arange(len(y))
    losses = cp.log_sum_exp(logits, axis=1) - logits[rows, y]
    means = sparse.csr_array((1 / np.bincount(group)[group], (group, rows)))
    problem = cp.Problem(cp.Minimize(cp.max(means @ losses)))
    return problem.solve(cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND)


def peak_memory(work: Callable[[], Any]) -> int:
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def row(work: str, data: Data, repeats: int, **settings: Any) -> dict[str, Any]:
    seconds, fair = timed(partial(min_max, data, **settings), repeats)
    one_pass, _ = timed(partial(softmax, data[0], axis=1), 3)
    return {
        "work": work,
        "seconds": seconds,
        "softmax passes": seconds / one_pass,
        "fits": fair.n_iter_,
        "value": fair.worst_case_loss_,
        "note": "",
    }


def main(shrink: int) -> None:
    """Print a row per measurement, with ``shrink`` times fewer rows."""
    warnings.filterwarnings("ignore", r"Q\* rests on")
    data = simulate(max(5000 // shrink, 300), 5)
    rows = [
        row(
            f"{len(data[1]):,} rows, 5 groups, exact, alpha=0",
            data,
            3,
            alpha=0,
            shrinkage=0,
        )
    ]
    direct_seconds, value = timed(partial(cone_program, data), 3)
    difference = abs(value - rows[0]["value"])
    assert difference <= 1e-3, f"the values differ by {difference}"
    rows[0]["note"] = (
        f"{direct_seconds / rows[0]['seconds']:.1f}x faster than the cone program "
        f"({direct_seconds:.2f} s); values differ by {difference:.0e}"
    )

    for n_rows, *others in [*SIZES, (10**6, 50, 10)]:
        size = n_rows // shrink, *others
        data, work = simulate(*size), "{:,} rows, {:,} groups, {} classes".format(*size)
        rows.append(row(work, data, 1))
        exact, _ = timed(partial(min_max, data, shrinkage=0))
        memory = peak_memory(partial(min_max, data)) / data[0].nbytes
        rows[-1]["note"] = (
            f"{rows[-1]['seconds'] / exact:.1f}x the exact program's time; "
            f"peak memory {memory:.1f}x the scores"
        )

    data = simulate(100_000 // shrink, 5)
    for ambiguity in (CVaR(0.5), KLBall(0.1), ChiSquareBall(1)):
        work = f"{len(data[1]):,} rows, over rows, {ambiguity}"
        rows.append(row(work, data, 1, over="rows", ambiguity=ambiguity))

    table = pd.DataFrame(rows).set_index("work")
    formats = {"seconds": "{:.2f}".format, "softmax passes": "{:,.0f}".format}
    print(table.drop(columns="value").to_string(formatters=formats))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shrink", type=int, default=1, help="divides the rows")
    main(parser.parse_args().shrink)
