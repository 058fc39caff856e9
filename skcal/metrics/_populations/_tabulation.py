"""The one way to measure each population, and to label the results."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from ..._estimator import run_parallel
from ..._inputs import Sample


def split_populations(sample: Sample) -> list[Sample]:
    """Return the rows of each population, in sorted order."""
    return [sample.take(rows) for rows in sample.membership.members()]


def by_population(
    sample: Sample,
    measure: Callable[[Sample], Mapping[str, Any]],
    n_jobs: int | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Tabulate what ``measure`` finds in each population; intersections are tuples."""
    tasks = [(part,) for part in split_populations(sample)]
    records = run_parallel(measure, tasks, n_jobs, verbose, "Groups")
    index = pd.Index(sample.membership.names, name="group", tupleize_cols=False)
    return pd.DataFrame(records, index)
