"""Independent pieces of work, run through joblib with an optional progress bar."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import joblib
from sklearn import config_context, get_config
from sklearn.utils import parallel

from .._inputs import Held, held_warnings, warn

Result = TypeVar("Result")


def run_parallel(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    verbose: bool = False,
    description: str = "",
) -> list[Result]:
    """Call ``function`` on each tuple of arguments, and return the results in order."""
    if joblib.effective_n_jobs(n_jobs) == 1:
        return [function(*task) for task in progress(tasks, verbose, description)]
    backend, _ = joblib.parallel.get_active_backend()
    # scikit-learn's workers reset the warning filters, which threads share.
    library = joblib if getattr(backend, "uses_threads", False) else parallel
    calls = [library.delayed(_work)(function, task, get_config()) for task in tasks]
    if verbose and backend.supports_return_generator:
        finished = library.Parallel(n_jobs, return_as="generator")(calls)
        outcomes = list(progress(finished, verbose, description, len(tasks)))
    else:
        # A backend that returns all results at once has its bar count the starts.
        started = progress(calls, verbose, description)
        outcomes = library.Parallel(n_jobs)(call for call in started)
    for _, held in outcomes:
        for each in held:
            warn(*each)
    return [result for result, _ in outcomes]


def _work(
    function: Callable[..., Result], task: tuple[Any, ...], config: dict[str, Any]
) -> tuple[Result, Held]:
    """Run one task, and return its warnings too, since workers lose them."""
    with config_context(**config), held_warnings() as held:
        return function(*task), held


def progress(
    steps: Iterable[Any], verbose: bool, description: str, total: int | None = None
) -> Iterable[Any]:
    """Show a progress bar over ``steps`` on request."""
    if not verbose:
        return steps
    from tqdm.auto import tqdm

    return tqdm(steps, desc=description, total=total)
