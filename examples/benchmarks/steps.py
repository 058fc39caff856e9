"""What one more row changes, at each size where a default map changes its method.

Usage: python examples/benchmarks/steps.py [DATA_FOLDER] [--steps NAME ...]
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from tasks import Task, load_tasks

from skcal import StackedCalibration, UtilityPatching

TEST_ROWS = 10_000
# Small samples get more splits, for about this many rows in all: each is noisier.
ROWS_IN_ALL, MOST_SPLITS = 1000, 8


class Step(NamedTuple):
    """The last number of rows before a change, and the class counts that meet it."""

    rows: Callable[[int], int]
    classes: range
    simulated: tuple[int, ...]
    maps: tuple[type, ...] = (StackedCalibration,)


# Nothing changes at 6 rows per class, which shows the noise of one row among so few.
BOTH = StackedCalibration, UtilityPatching
STEPS = {
    "3 per class": Step(lambda c: 3 * c, range(10, 201), (20,)),
    "none, 6 per class": Step(lambda c: 6 * c, range(10, 201), (20,)),
    "500": Step(lambda c: 500, range(2, 5001), (2, 4)),
    "100 per class": Step(lambda c: 100 * c, range(6, 27), (10,)),
    "2,000": Step(lambda c: 2000, range(2, 11), (2, 4), BOTH),
    "10,000": Step(lambda c: 10_000, range(2, 3), (2,)),
    "20,000": Step(lambda c: 20_000, range(3, 11), (4,), BOTH),
    "10 per class": Step(lambda c: 10 * c, range(201, 2001), (250,)),
    "4 million scores": Step(lambda c: 2**22 // c, range(201, 5001), (1000,), BOTH),
}


def simulated(n_classes: int, n_rows: int) -> Iterator[Task]:
    """Yield scores with a fault that takes a flexible map to mend."""
    generator = np.random.default_rng(0)
    z = generator.normal(0, np.log(2 * n_classes) / 2 + 0.8, (n_rows, n_classes))
    y = (z + generator.gumbel(size=z.shape)).argmax(axis=1)

    def task(name: str, logits: np.ndarray, labels: np.ndarray) -> Task:
        name = f"{name}, {n_classes} classes"
        return Task(name, softmax(logits, axis=1), labels, np.arange(n_rows))

    lead = np.log(softmax(z, axis=1))
    yield task("bent", np.maximum(3 * lead, lead - 4), y)
    if n_classes <= 20:
        tail = (z[:, :1] > 1) * generator.uniform(0, 25, (n_rows, 1))
        yield task("long-tailed", z + (tail - 4) * np.eye(n_classes)[0], y)
        sharp = (z + 0.3 * np.eye(n_classes)[0]).argmax(axis=1)
        yield task("sharp", z, np.where(generator.random(n_rows) < 0.05, y, sharp))


def either_side(task: Task, kind: type, n_rows: int) -> np.ndarray:
    """Return the held-out log loss after fits to ``n_rows`` rows, and to one more."""
    classes, losses = np.arange(task.proba.shape[1]), []
    for seed in range(np.clip(ROWS_IN_ALL // n_rows, 1, MOST_SPLITS)):
        order = np.concatenate(task.split(seed))
        test = order[max(n_rows + 1, len(order) // 2) :][:TEST_ROWS]
        for train in order[:n_rows], order[: n_rows + 1]:
            fitted = kind(classes=classes).fit(task.proba[train], task.y[train])
            proba = fitted.predict_proba(task.proba[test])
            losses.append(-np.log(proba[np.arange(len(test)), task.y[test]]).mean())
    return np.reshape(losses, (-1, 2)).mean(axis=0)


def measure(step: Step, real: list[Task]) -> Iterator[dict]:
    """Yield a record for each map on each task that has the rows for a step."""
    made = [t for c in step.simulated for t in simulated(c, step.rows(c) + TEST_ROWS)]
    for source, tasks in [("real", real), ("simulated", made)]:
        for task in tasks:
            n_classes = task.proba.shape[1]
            n_rows = step.rows(n_classes)
            if n_classes not in step.classes or len(task.y) < 1.3 * n_rows:
                continue
            for kind in step.maps:
                before, after = either_side(task, kind, n_rows)
                names = {"map": kind.__name__, "scores": source, "task": task.name}
                yield names | {"before": before, "after": after}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="default: bundled tables")
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=list(STEPS))
    parser.add_argument("--cache", type=Path, help="a folder for base models' scores")
    arguments = parser.parse_args()

    real = list(load_tasks(arguments.data, arguments.cache))
    print("The log loss with one more row, over that without it\n")
    print("| Rows | Map | Scores | Tasks | Mean | Lowest | Highest | Furthest from 1 |")
    print("|---|---|---|--:|--:|--:|--:|---|")
    for name in arguments.steps:
        runs = pd.DataFrame(measure(STEPS[name], real)).set_index("task")
        for (kind, source), part in runs.groupby(["map", "scores"]):
            change = np.log(part["after"] / part["before"])
            ratios = np.exp([change.mean(), change.min(), change.max()])
            figures = [f"{ratio:.4f}" for ratio in ratios]
            cells = name, kind, source, len(part), *figures, change.abs().idxmax()
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
