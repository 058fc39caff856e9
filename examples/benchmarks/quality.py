"""Held-out quality of every skcal map beside other libraries' calibrators.

Usage: python examples/benchmarks/quality.py [DATA_FOLDER] [--cache FOLDER] [--jobs N]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from peers import Fit, Predict, available_peers, further_peers
from runs import run_all
from sklearn.base import clone
from tasks import Task, load_tasks

import skcal

SIZES = {200: "200", 1000: "1,000", 0: "all"}
DEFAULT, RAW, RIVAL = "skcal default", "uncalibrated", "probmetrics logistic"
MONOTONE = "skcal monotone"
MAPS = {
    DEFAULT: skcal.StackedCalibration(),
    MONOTONE: skcal.StackedCalibration(monotone=True),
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


def unchanged(proba: np.ndarray, y: np.ndarray) -> Predict:
    return np.asarray


def methods(maps: list[str], task: Task) -> dict[str, Fit]:
    ours = {name: partial(fit_skcal, MAPS[name]) for name in maps}
    peers = available_peers() | further_peers(task.proba.shape[1])
    return {RAW: unchanged} | ours | peers


def geometric_mean(ratios: pd.DataFrame | pd.Series) -> pd.Series:
    return np.exp(np.log(ratios).mean())


def print_table(means: pd.DataFrame, sizes: list[int]) -> None:
    """Print each method's ratios to the default, in Markdown."""

    def ratio(metric: str, rows: int) -> pd.Series:
        values = means.loc[rows, metric].unstack()
        return geometric_mean(values.div(values[DEFAULT], axis=0)).map("{:.3f}".format)

    accuracy = means.loc[0, "accuracy"].unstack()
    table = {"Tasks": accuracy.count().astype(str)}
    table |= {f"Log loss, {SIZES[n]} rows": ratio("log_loss", n) for n in sizes}
    table |= {"Brier": ratio("brier", 0), "UC": ratio("uc", 0)}
    points = 100 * accuracy.sub(accuracy[DEFAULT], axis=0).mean()
    table["Accuracy"] = points.map("{:.1f}".format)
    print("\n| Method |", " | ".join(table), "|\n|---|" + "--:|" * len(table))
    for name, cells in pd.DataFrame(table).loc[means.index.unique("method")].iterrows():
        print(f"| {name} |", " | ".join(cells.fillna("")), "|")


def report(records: pd.DataFrame) -> None:
    means = records.groupby(["rows", "task", "method"], sort=False)[METRICS].mean()
    sizes = [rows for rows in SIZES if rows in means.index.unique("rows")]
    print_table(means, sizes)
    binary = records.loc[records["classes"] == 2, "task"]
    for rows in sizes:
        loss = means.loc[rows, "log_loss"].unstack()
        print(f"\nThe default's log loss with {SIZES[rows]} rows, on {len(loss)} tasks")
        harm = loss[DEFAULT] / loss[RAW]
        print(f"  over the uncalibrated: at worst {harm.max():.4f} ({harm.idxmax()})")
        if RIVAL in loss:
            ratio = (loss[DEFAULT] / loss[RIVAL]).dropna()
            print(
                f"  over {RIVAL}: {geometric_mean(ratio):.4f}, median "
                f"{ratio.median():.4f}, lower on {(ratio < 1).sum()} of {len(ratio)}"
            )
        for name, peers in [
            ("general peer", loss.filter(items=available_peers())),
            ("of all peers", loss.drop(columns=[RAW, *MAPS], errors="ignore")),
        ]:
            ratio = loss[DEFAULT] / peers.min(axis=1)
            lost = ratio[ratio >= 1].sort_values().round(4).to_dict()
            print(
                f"  over the best {name}: {geometric_mean(ratio):.4f}, "
                f"{len(lost)} lost {lost}"
            )
        if MONOTONE in loss:
            cost = loss[MONOTONE] / loss[DEFAULT]
            for two, part in cost.groupby(cost.index.isin(binary)):
                print(
                    f"  monotone=True over it, {len(part)} tasks"
                    f"{' of two classes' * two}: {geometric_mean(part):.4f}, median "
                    f"{part.median():.4f}, at worst {part.max():.4f} ({part.idxmax()})"
                )
    if "failure" in records:
        failed = records.dropna(subset="failure").groupby("method")["failure"]
        print("\nFailed runs, left out:", failed.agg(["count", "first"]), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="default: bundled tables")
    parser.add_argument("--seeds", type=int, default=3, help="splits at 200 rows")
    parser.add_argument("--large-seeds", type=int, default=1, help="at other sizes")
    parser.add_argument("--maps", nargs="*", choices=MAPS, default=list(MAPS))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="a folder for scores and runs")
    parser.add_argument("--csv", type=Path, help="where to write every run")
    arguments = parser.parse_args()

    records = run_all(
        load_tasks(arguments.data, arguments.cache),
        partial(methods, [DEFAULT, *arguments.maps]),
        (arguments.seeds, arguments.large_seeds),
        arguments.jobs,
        arguments.cache,
    )
    if arguments.csv:
        records.to_csv(arguments.csv, index=False)
    report(records)


if __name__ == "__main__":
    main()
