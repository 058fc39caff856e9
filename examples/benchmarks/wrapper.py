"""The whole wrapper against CalibratedClassifierCV, both at their defaults.

    python examples/benchmarks/wrapper.py DATA_FOLDER [--rows 3000] [--seeds 0 1]

The folder holds ``.npz`` tables with ``X`` and ``y``. Models use one thread.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from skcal import RecalibratedClassifier

MODELS = {
    "LightGBM": LGBMClassifier(verbose=-1, n_jobs=1),
    "XGBoost": XGBClassifier(n_jobs=1),
    "forest": RandomForestClassifier(random_state=0),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)),
}
MOST_TEST_ROWS = 8000


def measure(wrapper: Callable, model: object, *data: np.ndarray) -> dict[str, float]:
    """Fit a wrapper, and return its loss, its bias for the rarest class and times."""
    X, X_test, y, y_test = data
    start = time.process_time()
    fitted = wrapper(model).fit(X, y)
    seconds = time.process_time() - start
    proba, rarest = fitted.predict_proba(X_test), np.bincount(y).argmin()
    one_row = repeat(
        lambda: fitted.predict_proba(X_test[:1]),
        timer=time.process_time,
        number=2,
        repeat=7,
    )
    return {
        "loss": log_loss(y_test, proba),
        "rarest": proba[:, rarest].mean() / np.mean(y_test == rarest) - 1,
        "fit": seconds,
        "row": min(one_row),
    }


def run(path: Path, models: list[str], n_rows: int, seed: int) -> list[dict]:
    """Return a record for each model on one split of a table."""
    table = np.load(path)
    X, y = table["X"].astype(np.float64), np.unique(table["y"], return_inverse=True)[1]
    n_train = min(n_rows, len(y) // 2)
    sizes = {"train_size": n_train, "test_size": min(len(y) - n_train, MOST_TEST_ROWS)}
    data = train_test_split(X, y, stratify=y, random_state=seed, **sizes)
    records = []
    for name in models:
        ours, theirs = (
            measure(wrapper, MODELS[name], *data)
            for wrapper in (RecalibratedClassifier, CalibratedClassifierCV)
        )
        key = {"table": path.stem, "model": name, "seed": seed}
        records.append(key | ours | {f"{k}_sklearn": v for k, v in theirs.items()})
    return records


def summary(runs: pd.DataFrame) -> pd.Series:
    """Return ratios to scikit-learn, and the relative error in the rarest total."""
    loss = runs["loss"] / runs["loss_sklearn"]
    row = runs["row"] / runs["row_sklearn"]
    return pd.Series(
        {
            "fits": len(runs),
            "log loss": np.exp(np.log(loss).mean()),
            "lower": (loss < 1).mean(),
            "worst": loss.max(),
            "rarest": runs["rarest"].abs().mean(),
            "rarest, worst": runs["rarest"].abs().max(),
            "rarest, sklearn": runs["rarest_sklearn"].abs().mean(),
            "fit": runs["fit"].sum() / runs["fit_sklearn"].sum(),
            "one row": np.exp(np.log(row).mean()),
            "one row, worst": row.max(),
        }
    )


def main() -> None:
    """Print the summary by model, by table and over all fits."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[*MODELS])
    parser.add_argument("--csv", type=Path, help="where to write every run")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    paths = [
        p for p in sorted(options.data.rglob("*.npz")) if {"X", "y"} <= {*np.load(p)}
    ]
    runs = pd.DataFrame(
        record
        for seed in options.seeds
        for path in paths
        for record in run(path, options.models, options.rows, seed)
    )
    if options.csv:
        runs.to_csv(options.csv, index=False)
    parts = [runs.groupby(key).apply(summary) for key in ("model", "table")]
    print(pd.concat([*parts, summary(runs).to_frame("all").T]).round(3).to_string())


if __name__ == "__main__":
    main()
