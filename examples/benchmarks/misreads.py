"""False alarms and detections of the checks on the order and meaning of columns.

Each trial draws rows of a task, and passes them to a metric as they are or spoilt.
Every other trial has names for labels where all classes are drawn, and every other
pair has logits for probabilities: a network's own, or else log probabilities.

Usage: python examples/benchmarks/misreads.py [FOLDER] [--cache DIR] [--trials 20]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd
from joblib import Memory
from scipy.special import softmax
from tasks import MODELS, load_tasks, score_table

from skcal import TemperatureScaling
from skcal.metrics import expected_cost

SIZES = (25, 50, 100, 400, 2000, np.inf)
CLEAN = ("clean", "a class absent", "two classes left", "biased", "uninformative")
SPOILT = ("all columns moved", "two columns swapped", "negated", "three judges")


def logarithm(proba: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(proba if proba.ndim == 2 else np.column_stack([1 - proba, proba]))


def outputs(
    folder: Path | None, cache: Path | None
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the name, logits and labels of each task, and of those in ``extra``."""
    for task in load_tasks(folder, cache):
        is_saved = folder is not None and "/" not in task.name
        saved = np.load(folder / f"{task.name}.npz") if is_saved else {}
        logits = saved["logits"] if "logits" in saved else logarithm(task.proba)
        yield task.name, logits, task.y
    score = Memory(cache, verbose=0).cache(score_table)
    for path in sorted(folder.glob("extra/*.npz")) if folder else ():
        saved = np.load(path)
        if "logits" in saved:
            kept = saved["y"] >= 0
            yield path.stem, saved["logits"][kept], saved["y"][kept]
        elif "proba" in saved:
            yield path.stem, logarithm(saved["proba"]), saved["y"]
        elif "y" in saved:
            for model in MODELS:
                proba, y = score(saved["X"], saved["y"], model)
                yield f"{path.stem}/{model}", logarithm(proba), y


def draw(
    kind: str, logits: np.ndarray, y: np.ndarray, size: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return some rows of one kind, or None if the task has no such rows."""
    n_classes, rows = logits.shape[1], rng.permutation(len(y))
    if (n_classes == 2) != (kind == "three judges") and kind in (
        "a class absent",
        "two classes left",
        "three judges",
    ):
        return None
    if kind == "a class absent":
        rows = rows[y[rows] != rng.integers(1, n_classes)]
    elif kind == "two classes left":
        rows = rows[np.isin(y[rows], [0, rng.integers(1, n_classes)])]
    rows = rows[: int(min(size, len(rows)))]
    if not (y[rows] == 0).any():
        # Without class 0, the labels do not say which columns are theirs.
        rows[0] = rng.choice(np.flatnonzero(y == 0))
    logits, y = logits[rows].astype(np.float32), y[rows]
    if kind == "biased":
        logits += rng.normal(0, 3, n_classes)
    elif kind == "uninformative":
        y = rng.permutation(y)
    elif kind == "all columns moved":
        cycle = rng.permutation(n_classes)
        logits[:, cycle] = logits[:, np.roll(cycle, 1)]
    elif kind == "two columns swapped":
        pair = rng.choice(n_classes, 2, replace=False)
        logits[:, pair] = logits[:, pair[::-1]]
    elif kind == "negated":
        logits = -logits.clip(logits[np.isfinite(logits)].min())
    elif kind == "three judges":
        margin = (logits[:, 1] - logits[:, 0]).clip(-30, 30)
        logits = margin[:, None] + rng.normal(0, margin.std() / 2, (len(y), 3))
    return logits, y


def is_refused(logits: np.ndarray, y: np.ndarray, names: bool, proba: bool) -> bool:
    n_classes = logits.shape[1]
    if names and len(np.unique(y)) == n_classes:
        y = np.array([f"class {k:04}" for k in range(n_classes)])[y]
    try:
        expected_cost(
            y,
            softmax(logits, axis=1) if proba else logits,
            costs=np.ones((n_classes, 1)),
            input_type="proba" if proba else "logits",
        )
    except ValueError as error:
        if "opposed" in str(error) or "judges" in str(error):
            return True
        raise
    return False


def refusals(folder: Path | None, cache: Path | None, n_trials: int) -> pd.DataFrame:
    rng, lines = np.random.default_rng(0), []
    for name, logits, y in outputs(folder, cache):
        for kind in CLEAN + SPOILT:
            for size in SIZES:
                for trial in range(n_trials if size < 2000 else 2):
                    if rows := draw(kind, logits, y, size, rng):
                        proba = kind != "three judges" and trial % 4 in (1, 2)
                        refused = is_refused(*rows, trial % 2 == 1, proba)
                        lines.append((name, kind, size, refused))
    return pd.DataFrame(lines, columns=["task", "input", "rows", "refused"])


def milliseconds() -> pd.DataFrame:
    """Time a temperature fit with the checks, and with classes that turn them off."""
    rng, lines = np.random.default_rng(0), []
    for n_classes, n_rows in (2, 1000), (2, 10**6), (10, 10**4), (1000, 10**4):
        logits = rng.normal(0, 3, (n_rows, n_classes)).astype(np.float32)
        y = (logits / 1.5 + rng.gumbel(size=logits.shape)).argmax(axis=1)
        times = []
        for classes in None, np.arange(n_classes):
            fit = TemperatureScaling(input_type="logits", classes=classes).fit
            calls = repeat("fit(logits, y)", number=1, repeat=9, globals=locals())
            times.append(1000 * min(calls))
        lines.append((n_classes, n_rows, *times))
    return pd.DataFrame(lines, columns=["classes", "rows", "checked", "declared"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    trials = refusals(options.folder, options.cache, options.trials)
    clean = trials[trials["input"].isin(CLEAN)]
    print(f"False alarms: {clean['refused'].sum()} in {len(clean):,} trials")
    if clean["refused"].any():
        print(clean[clean["refused"]].to_string(index=False))
    shares = trials.pivot_table("refused", "input", "rows").reindex([*CLEAN, *SPOILT])
    print(f"\nPercent refused, on {trials['task'].nunique()} tasks")
    print((100 * shares).round(1).to_string())
    print("\nMilliseconds for a temperature fit")
    print(milliseconds().round(1).to_string(index=False))
