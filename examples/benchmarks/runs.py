"""Each method on each split of each task, with finished runs kept between calls."""

import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from peers import Fit
from tasks import Task

import skcal
from skcal.metrics import utility_calibration_error

KEY = ["task", "rows", "seed", "method", "version"]
# On more classes than this a single run takes seconds, so there are fewer of them.
MANY_CLASSES = 200
# skcal's own runs are kept only until its source changes.
SOURCE = joblib.hash(
    [path.read_bytes() for path in sorted(Path(skcal.__file__).parent.rglob("*.py"))]
)


def splits(task: Task, seeds: int, large_seeds: int) -> list[tuple[int, int]]:
    """Return the number of calibration rows, 0 for all, and the seed of each split."""
    if task.proba.shape[1] > MANY_CLASSES:
        return [(200, 0), (0, 0)]
    return [
        (rows, seed)
        for rows, n_seeds in [(200, seeds), (1000, large_seeds), (0, large_seeds)]
        if 2 * rows <= len(task.y)
        for seed in range(n_seeds)
    ]


def measure(proba: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Score predictions; the log loss clips as scikit-learn's does."""
    proba = proba / proba.sum(axis=1, keepdims=True, dtype=np.float64)
    truth = proba[np.arange(len(y)), y]
    return {
        "log_loss": -np.log(truth.clip(np.finfo(float).eps)).mean(),
        "brier": (1 - 2 * truth + np.square(proba).sum(axis=1)).mean(),
        "accuracy": (proba.argmax(axis=1) == y).mean(),
        "uc": utility_calibration_error(
            y, proba, utility="combined", labels=np.arange(proba.shape[1])
        ),
    }


def run(task: Task, fit: Fit, key: dict) -> dict:
    """Fit to one half of a task and measure on the other; only a peer may fail."""
    warnings.simplefilter("ignore")
    key = key | {"classes": task.proba.shape[1]}
    train, test = task.split(key["seed"], key["rows"] or None)
    try:
        predict = fit(task.proba[train], task.y[train])
        return key | measure(predict(task.proba[test]), task.y[test])
    except Exception as error:
        if key["version"]:
            raise
        return key | {"failure": repr(error)}


def run_all(
    tasks: Iterable[Task],
    methods: Callable[[Task], dict[str, Fit]],
    seeds: tuple[int, int],
    jobs: int,
    cache: Path | None,
) -> pd.DataFrame:
    """Return a row per run, making those that the folder ``cache`` does not hold."""
    log = cache and cache / "runs.jsonl"
    lines = log.read_text().splitlines() if log and log.exists() else []
    kept = {tuple(each[k] for k in KEY): each for each in map(json.loads, lines)}
    records = []

    def missing() -> Iterator[tuple]:
        for task in tasks:
            for rows, seed in splits(task, *seeds):
                for name, fit in methods(task).items():
                    version = SOURCE if name.startswith("skcal") else ""
                    if (key := (task.name, rows, seed, name, version)) in kept:
                        records.append(kept[key])
                    else:
                        fields = dict(zip(KEY, key, strict=True))
                        yield joblib.delayed(run)(task, fit, fields)

    for record in joblib.Parallel(jobs, return_as="generator", verbose=1)(missing()):
        records.append(record)
        if log:
            log.parent.mkdir(parents=True, exist_ok=True)
            with log.open("a") as file:
                print(json.dumps(record), file=file)
    return pd.DataFrame(records)
