"""Independent pieces of work, run through joblib with an optional progress bar."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

Result = TypeVar("Result")


def run_parallel(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    verbose: bool = False,
    description: str = "",
) -> list[Result]:
    """Call ``function`` on each tuple of arguments, and return the results in order."""
    if effective_n_jobs(n_jobs) == 1:
        return [function(*task) for task in progress(tasks, verbose, description)]
    # Only a bar needs results as they come, and not every backend can give them so.
    parallel = Parallel(n_jobs=n_jobs, return_as="generator" if verbose else "list")
    results: Iterable[Result] = parallel(delayed(function)(*task) for task in tasks)
    return list(progress(results, verbose, description, total=len(tasks)))


def progress(
    steps: Iterable[Any], verbose: bool, description: str, total: int | None = None
) -> Iterable[Any]:
    """Show a progress bar over ``steps`` on request."""
    if not verbose:
        return steps
    from tqdm.auto import tqdm

    return tqdm(steps, desc=description, total=total)
