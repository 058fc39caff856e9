"""The error that default patching leaves on new rows, and the accuracy that it costs.

Usage: python examples/benchmarks/patching.py [DATA_FOLDER] [--seeds N] [--cache DIR]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from tasks import Task, load_tasks

from skcal import TemperatureScaling, UtilityPatching
from skcal.metrics import audit_utility, utility_calibration_error

# Accuracy on fewer test rows than this moves by more than 0.1 points with each row.
MANY_ROWS = 1000


def run(task: Task, seed: int) -> dict:
    train, test = task.split(seed)
    labels, new, y = np.arange(task.proba.shape[1]), task.proba[test], task.y[test]
    rows = task.proba[train], task.y[train]
    patching = UtilityPatching(classes=labels).fit(*rows)
    patched, start = patching.transform(new), patching.init_.transform(new)
    scaled = TemperatureScaling(classes=labels).fit(*rows).transform(new)
    audit = audit_utility(y, scaled, labels=labels, n_resamples=10, random_state=seed)
    right = [(proba.argmax(axis=1) == y).mean() for proba in (patched, start)]
    return {
        "task": task.name,
        "rows": len(y),
        "floor": audit.noise_floor,
        "temperature": audit.error,
        "start": utility_calibration_error(y, start, utility="combined", labels=labels),
        "patching": utility_calibration_error(
            y, patched, utility="combined", labels=labels
        ),
        "accuracy": 100 * (right[0] - right[1]),
    }


def right_model(n_trials: int, n_rows: int = 2000) -> float:
    """Return the UC of Platt scaling, where that is the truth, over the truth's own."""
    generator, errors = np.random.default_rng(0), []
    for _ in range(n_trials):
        proba = expit(generator.normal(0, 2, (2, n_rows)))
        y = generator.random(proba.shape) < proba
        fitted = TemperatureScaling(fit_intercept=True).fit(proba[0], y[0])
        both = fitted.transform(proba[1]), proba[1]
        errors.append(
            [utility_calibration_error(y[1], each, utility="combined") for each in both]
        )
    return np.divide(*np.mean(errors, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="default: bundled tables")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, default=300, help="of the right model")
    parser.add_argument("--cache", type=Path, help="a folder for base models' scores")
    arguments = parser.parse_args()

    tasks = load_tasks(arguments.data, arguments.cache)
    runs = [run(task, seed) for task in tasks for seed in range(arguments.seeds)]
    means = pd.DataFrame(runs).groupby("task").mean()
    errors = means[["temperature", "start", "patching"]].div(means["floor"], axis=0)
    print(errors.join(means[["accuracy", "rows"]]).round(2).to_string())
    print("\nUC over the noise floor, geometric mean over tasks")
    print(np.exp(np.log(errors).mean()).round(3).to_string())
    print(
        f"Platt scaling where it is exactly right: {right_model(arguments.trials):.3f}"
    )
    print("\nPoints of accuracy against the start, by whether a task has many rows")
    by_size = means["accuracy"].groupby(means["rows"] >= MANY_ROWS)
    print(by_size.agg(["count", "mean", "min", "idxmin"]).round(2).to_string())


if __name__ == "__main__":
    main()
