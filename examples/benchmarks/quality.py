"""Held-out quality of every skcal map beside scikit-learn, netcal and probmetrics.

Usage: python examples/benchmarks/quality.py [DATA_FOLDER] [--seeds N] [--jobs N]
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from peers import Fit, Predict, available_peers
from sklearn.base import clone
from tasks import Task, load_tasks

import skcal
from skcal.metrics import audit_utility, utility_calibration_error

SIZES = {"200": 200, "1,000": 1000, "all": None}
DEFAULT, RAW, RIVAL = "skcal default", "uncalibrated", "probmetrics logistic"
MAPS = {
    DEFAULT: skcal.StackedCalibration(),
    "skcal temperature": skcal.TemperatureScaling(),
    "skcal vector": skcal.VectorScaling(),
    "skcal Dirichlet": skcal.DirichletCalibration(),
    "skcal spline": skcal.SplineScaling(),
    "skcal isotonic": skcal.IsotonicCalibration(),
    "skcal histogram": skcal.HistogramBinning(),
    "skcal patching": skcal.UtilityPatching(),
}
METRICS = ["log_loss", "brier", "accuracy", "uc"]


def fit_skcal(calibrator: object, proba: np.ndarray, y: np.ndarray) -> Predict:
    model = clone(calibrator).set_params(classes=np.arange(proba.shape[1]))
    return model.fit(proba, y).predict_proba


def measure(proba: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Score predictions; the log loss clips as scikit-learn's does."""
    proba = proba / proba.sum(axis=1, keepdims=True, dtype=np.float64)
    truth = proba[np.arange(len(y)), y]
    return {
        "log_loss": -np.log(truth.clip(np.finfo(float).eps)).mean(),
        "brier": (1 - 2 * truth + np.square(proba).sum(axis=1)).mean(),
        "accuracy": (proba.argmax(axis=1) == y).mean(),
        "uc": utility_calibration_error(y, proba, labels=np.arange(proba.shape[1])),
    }


def run(task: Task, size: str, seed: int, methods: dict[str, Fit]) -> list[dict]:
    warnings.simplefilter("ignore")
    train, test = task.split(seed, SIZES[size])
    new, y, records = task.proba[test], task.y[test], []
    for name, fit in methods.items():
        record = {"task": task.name, "size": size, "seed": seed, "method": name}
        try:
            proba = fit(task.proba[train], task.y[train])(new)
            record |= measure(proba, y)
        except Exception as error:
            if name in MAPS:
                raise
            record["failure"] = repr(error)
        if name == "skcal temperature" and size == "all":
            labels = np.arange(new.shape[1])
            audit = audit_utility(y, proba, labels=labels, n_resamples=20)
            record["noise_floor"] = audit.noise_floor
        records.append(record)
    return records


def unchanged(proba: np.ndarray, y: np.ndarray) -> Predict:
    return np.asarray


def geometric_mean(ratios: pd.DataFrame | pd.Series) -> pd.Series:
    return np.exp(np.log(ratios).mean())


def report(records: pd.DataFrame) -> None:
    means = records.groupby(["size", "task", "method"], sort=False)[METRICS].mean()
    loss = means["log_loss"].unstack()[records["method"].unique()]
    sizes = [size for size in SIZES if size in loss.index.unique("size")]

    print("\nRatio to the default, geometric mean over tasks (accuracy: difference)")
    table = {
        f"log loss, {size}": geometric_mean(
            loss.loc[size].div(loss.loc[size][DEFAULT], axis=0)
        )
        for size in sizes
    }
    full = {metric: means.loc["all", metric].unstack() for metric in METRICS}
    for metric in ("brier", "uc"):
        table[metric] = geometric_mean(full[metric].div(full[metric][DEFAULT], axis=0))
    table["accuracy"] = full["accuracy"].sub(full["accuracy"][DEFAULT], axis=0).mean()
    print(pd.DataFrame(table).loc[loss.columns].round(3).to_string())

    for size in sizes:
        harm = loss.loc[size][DEFAULT] / loss.loc[size][RAW]
        print(
            f"{size} rows, {len(harm)} tasks: the default's log loss is at worst "
            f"{harm.max():.4f} of the uncalibrated ({harm.idxmax()})"
        )
    if RIVAL in loss:
        ratio = (loss.loc["all"][DEFAULT] / loss.loc["all"][RIVAL]).dropna()
        print(
            f"\nAgainst {RIVAL}: {geometric_mean(ratio):.4f} (median "
            f"{ratio.median():.4f}), lower on {(ratio < 1).sum()} of {len(ratio)}."
            f" Lost: {ratio[ratio >= 1].round(4).to_dict()}"
        )
    to_best_peer = loss[DEFAULT] / loss.drop(columns=[RAW, *MAPS]).min(axis=1)
    for size in sizes:
        lost = to_best_peer[size][to_best_peer[size] >= 1].round(4)
        print(f"{size} rows, {len(lost)} lost to the task's best peer:", lost.to_dict())

    floor = records.groupby("task")["noise_floor"].mean()
    real = floor.index[full["uc"]["skcal temperature"][floor.index] > 2 * floor]
    print(f"\nPatching over temperature, on {len(real)} tasks above twice the floor:")
    for metric in ("uc", "log_loss") if len(real) else ():
        ratio = (full[metric]["skcal patching"] / full[metric]["skcal temperature"])[
            real
        ]
        print(f"  {metric}: {geometric_mean(ratio):.4f}, at worst {ratio.max():.4f}")
    if "failure" in records:
        failed = records.dropna(subset="failure").groupby("method")["failure"]
        print(
            "\nFailed runs, left out above:", failed.agg(["count", "first"]), sep="\n"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="default: bundled tables")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="a folder for base models' scores")
    parser.add_argument("--csv", type=Path, help="where to write every run")
    arguments = parser.parse_args()

    maps = {name: partial(fit_skcal, each) for name, each in MAPS.items()}
    methods = {RAW: unchanged} | maps | available_peers()
    runs = Parallel(n_jobs=arguments.jobs, verbose=1)(
        delayed(run)(task, size, seed, methods)
        for task in load_tasks(arguments.data, arguments.cache)
        for size, rows in SIZES.items()
        if rows is None or 2 * rows <= len(task.y)
        for seed in range(arguments.seeds)
    )
    records = pd.DataFrame([record for each in runs for record in each])
    if arguments.csv:
        records.to_csv(arguments.csv, index=False)
    report(records)


if __name__ == "__main__":
    main()
