"""Calibration tasks: held-out class probabilities with their labels.

A data folder holds ``.npz`` files with ``y`` and either ``logits`` or ``proba`` (a
model's outputs) or ``X`` (a table, on which five kinds of model are trained). Without a
folder, the tables are those that scikit-learn ships.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Memory
from scipy.special import softmax
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

MAX_TRAINING_ROWS = 5_000
MAX_SCORED_ROWS = 20_000
MODELS = {
    "forest": RandomForestClassifier(random_state=0),
    "boosting": HistGradientBoostingClassifier(random_state=0),
    "bayes": GaussianNB(),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)),
    "svm": make_pipeline(StandardScaler(), SVC()),
}


class Task(NamedTuple):
    """Rows that share a ``block`` are dependent, and stay on one side of a split."""

    name: str
    proba: np.ndarray
    y: np.ndarray
    block: np.ndarray

    def split(self, seed: int, size: int | None = None) -> tuple[np.ndarray, ...]:
        """Return calibration and test rows: random halves, the first cut to size."""
        generator = np.random.default_rng(seed)
        blocks = generator.permutation(np.unique(self.block))
        in_first = np.isin(self.block, blocks[: len(blocks) // 2])
        calibration = generator.permutation(np.flatnonzero(in_first))
        return calibration[:size], np.flatnonzero(~in_first)


def load_outputs(path: Path) -> Task:
    """Read a file of model outputs."""
    data = np.load(path)
    if "logits" in data:
        proba = softmax(data["logits"].astype(np.float64), axis=1)
    else:
        proba = data["proba"] / data["proba"].sum(axis=1, keepdims=True, dtype=float)
    block = data["window"] if "window" in data else np.arange(len(proba))
    return Task(path.stem, proba, data["y"], block)


def score_table(X: np.ndarray, y: np.ndarray, model: str) -> tuple[np.ndarray, ...]:
    """Train a model on a third of a table and score the other rows."""
    n_train = min(len(y) // 3, MAX_TRAINING_ROWS)
    X_train, X_rest, y_train, y_rest = train_test_split(
        X.astype(np.float64),
        y,
        train_size=n_train,
        test_size=min(len(y) - n_train, MAX_SCORED_ROWS),
        stratify=y,
        random_state=0,
    )
    fitted = MODELS[model].fit(X_train, y_train)
    if hasattr(fitted, "predict_proba"):
        return fitted.predict_proba(X_rest), y_rest
    margin = fitted.decision_function(X_rest)
    logits = margin if margin.ndim == 2 else np.column_stack([0 * margin, margin])
    return softmax(logits, axis=1), y_rest


def load_tasks(folder: Path | None, cache: Path | None = None) -> Iterator[Task]:
    """Yield every task in a folder, or those on scikit-learn's bundled tables."""
    tables = {}
    if folder is None:
        for name in ("breast_cancer", "digits", "wine"):
            tables[name] = getattr(datasets, f"load_{name}")(return_X_y=True)
    elif not (paths := sorted(folder.glob("*.npz"))):
        raise SystemExit(f"{folder} holds no .npz files.")
    else:
        for path in paths:
            data = np.load(path)
            if "X" in data:
                tables[path.stem] = data["X"], data["y"]
            else:
                yield load_outputs(path)
    score = Memory(cache, verbose=0).cache(score_table)
    for name, (X, y) in tables.items():
        for model in MODELS:
            proba, labels = score(X, y, model)
            yield Task(f"{name}/{model}", proba, labels, np.arange(len(labels)))
