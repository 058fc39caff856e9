"""Held-out log loss of MultilabelCalibration beside a separate Platt fit per label.

A data folder holds ``multilabel_*.npz`` files with ``X``, ``Y`` and ``is_train``.
Without one, the table is simulated.

Usage: python examples/benchmarks/multilabel.py [DATA_FOLDER] [--seeds N] [--cache DIR]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import sparse
from scipy.special import expit, logit
from sklearn.calibration import _sigmoid_calibration
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.preprocessing import scale

from skcal import MultilabelCalibration
from skcal.metrics import multilabel_calibration_error

MAX_TRAINING_ROWS = 3000
# How far from 0 and 1 Platt's input is clipped; a forest's zeros need more.
CLIP = {"logistic": 1e-15, "balanced": 1e-15, "bayes": 1e-15, "forest": 1e-3}


def tables(folder: Path | None) -> Iterator[tuple]:
    if folder is None:
        X, Y = make_multilabel_classification(1500, n_classes=8, random_state=0)
        yield "simulated", X, Y, np.arange(len(Y)) < 500
        return
    if not (paths := sorted(folder.glob("multilabel_*.npz"))):
        raise SystemExit(f"{folder} holds no multilabel_*.npz files.")
    for path in paths:
        data = np.load(path)
        yield path.stem.partition("_")[2], data["X"], data["Y"], data["is_train"]


def score_table(
    X: np.ndarray, Y: np.ndarray, is_train: np.ndarray, model: str
) -> np.ndarray:
    """Train a model on the training rows, and score the others."""
    train = np.random.default_rng(0).permutation(np.flatnonzero(is_train))
    train, rest = train[:MAX_TRAINING_ROWS], np.flatnonzero(~is_train)
    is_binary = X.dtype == np.uint8
    X = sparse.csr_matrix(X, dtype=float) if is_binary else scale(X.astype(float))
    if model == "forest":
        train = train[: MAX_TRAINING_ROWS // 2]
        forest = RandomForestClassifier(30, random_state=0).fit(X[train], Y[train])
        return np.column_stack([1 - p[:, 0] for p in forest.predict_proba(X[rest])])
    binary = {
        "logistic": LogisticRegression(solver="liblinear"),
        "balanced": LogisticRegression(
            solver="liblinear", C=0.1, class_weight="balanced"
        ),
        "bayes": BernoulliNB() if is_binary else GaussianNB(),
    }[model]
    proba, X, new = np.zeros((len(rest), Y.shape[1])), X[train], X[rest]
    for label in np.flatnonzero(Y[train].any(axis=0)):
        proba[:, label] = binary.fit(X, Y[train, label]).predict_proba(new)[:, 1]
    return proba


def platt(z: np.ndarray, Y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Fit scikit-learn's sigmoid, with Platt's smoothed targets, to each label."""
    lines = [_sigmoid_calibration(*pair) for pair in zip(z.T, Y.T * 1.0, strict=True)]
    slope, bias = np.transpose(lines)
    return expit(-slope * new - bias)


def log_loss(Y: np.ndarray, proba: np.ndarray) -> float:
    return -np.log(np.where(Y, proba, 1 - proba).clip(1e-15)).mean()


def run(proba: np.ndarray, Y: np.ndarray, clip: float, seed: int) -> dict[str, float]:
    train, test = np.array_split(np.random.default_rng(seed).permutation(len(Y)), 2)
    z = logit(proba.clip(clip, 1 - clip))
    ours = MultilabelCalibration().fit(proba[train], Y[train]).transform(proba[test])
    rivals = {"Platt": platt(z[train], Y[train], z[test]), "uncalibrated": proba[test]}
    return {
        f"{name} / {rival}": metric(Y[test], ours) / metric(Y[test], other)
        for name, metric in [("loss", log_loss), ("UC", multilabel_calibration_error)]
        for rival, other in rivals.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="a folder for base models' scores")
    arguments = parser.parse_args()

    score, records = Memory(arguments.cache, verbose=0).cache(score_table), {}
    for name, X, Y, is_train in tables(arguments.data):
        for model, clip in CLIP.items():
            proba = score(X, Y, is_train, model)
            for seed in range(arguments.seeds):
                records[name, model, seed] = run(proba, Y[~is_train], clip, seed)
    logs = np.log(pd.DataFrame(records).T).groupby(level=[0, 1]).mean()
    table = logs.groupby(level=0).mean()
    table.loc["all"], table.loc["worst task"] = logs.mean(), logs.max()
    print(np.exp(table).round(3).to_string())


if __name__ == "__main__":
    main()
