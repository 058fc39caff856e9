"""Held-out cost: of selecting a map by UC, and of DecisionClassifier against a peer.

"select" gives each rule's cost and log loss over those of selecting by log loss, in one
search over the same maps. "stakes" does so where a loss grows with an amount, and the
model underrates the large ones. "threshold" compares with TunedThresholdClassifierCV.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from sklearn import config_context, datasets
from sklearn.base import clone
from sklearn.metrics import confusion_matrix, log_loss, make_scorer
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from tasks import MODELS, Task, load_tasks

import skcal
from skcal import model_selection
from skcal.metrics import expected_cost
from skcal.utilities import Decision


def compare_rules(
    maps: dict, decision: Decision, train: tuple, test: tuple, classes: range
) -> list[dict]:
    """Choose a map by each rule; a part holds scores, labels and features."""
    warnings.simplefilter("ignore")
    (P, y, F), (P_new, y_new, F_new) = train, test
    given = {} if F is None else {"features": F}
    declared = [clone(each).set_params(classes=classes) for each in maps.values()]
    scoring = {
        "uc": model_selection.utility_calibration_scorer(decision),
        "loss": model_selection.calibration_scorer(log_loss),
    }
    search = GridSearchCV(
        Pipeline([("map", declared[0])]),
        {"map": declared},
        scoring=scoring,
        refit=False,
    )
    with config_context(enable_metadata_routing=True):
        results = search.fit(P, y, **given).cv_results_
    names = list(maps)
    picks = {
        "log loss": names[results["mean_test_loss"].argmax()],
        "least UC": names[results["mean_test_uc"].argmax()],
        "best_calibrated": names[
            model_selection.best_calibrated("uc", loss="loss")(results)
        ],
        "compare_calibrators": model_selection.compare_calibrators(
            None, P, y, calibrators=maps, utility=decision, classes=classes, **given
        ).recommended,
    }
    figures = {}
    for name in set(picks.values()):
        proba = P_new
        if name in maps:
            fitted = declared[names.index(name)].fit(P, y, **given)
            proba = fitted.predict_proba(P_new, features=F_new)
        cost = expected_cost(
            y_new, proba, costs=decision, labels=classes, features=F_new
        )
        figures[name] = np.log([cost, log_loss(y_new, proba, labels=classes)])
    return [
        {
            "rule": rule,
            "cost": cost,
            "log loss": loss,
            "moved": name != picks["log loss"],
        }
        for rule, name in picks.items()
        for cost, loss in [figures[name] - figures[picks["log loss"]]]
    ]


def maps_for(decision: Decision) -> dict:
    return {
        "temperature": skcal.TemperatureScaling(),
        "vector": skcal.VectorScaling(),
        "Dirichlet": skcal.DirichletCalibration(),
        "isotonic": skcal.IsotonicCalibration(),
        "patching": skcal.UtilityPatching(utility=decision),
    }


def on_task(task: Task, seed: int) -> list[dict]:
    """Each class has its own cost of being missed, from 1 to 8."""
    n_classes = task.proba.shape[1]
    missed = 8 ** np.random.default_rng(seed).random(n_classes)
    decision = Decision(missed[:, None] * (1 - np.eye(n_classes)))
    parts = [
        (task.proba[at], task.y[at], None)
        for at in task.split(seed, (1000, 4000)[seed % 2])
    ]
    return compare_rules(maps_for(decision), decision, *parts, range(n_classes))


def on_stakes(seed: int, n_rows: int) -> list[dict]:
    """Score payments without their amount, with which fraud grows; a check costs 5."""
    rng = np.random.default_rng(seed)
    decision = Decision([[0, 5], [0, 5]], per_unit={0: [[0, 0], [1, 0]]})
    parts = []
    for size in n_rows, 100_000:
        z, scale = rng.normal(-3.5, 1.3, size), rng.normal(size=size)
        y = rng.random(size) < special.expit(z + scale - 0.5)
        p = special.expit(1.3 * z + 0.7)
        parts.append(
            (np.column_stack([1 - p, p]), 1 * y, np.exp(3 + 1.3 * scale)[:, None])
        )
    return compare_rules(maps_for(decision), decision, *parts, range(2))


def on_table(X: np.ndarray, y: np.ndarray, model: str, seed: int) -> list[dict]:
    """Missing an event costs 2, 5 or 10 false alarms."""
    warnings.simplefilter("ignore")
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = np.split(order, [min(len(y) // 2, (1000, 5000)[seed % 2])])
    costs = np.array([[0, 1], [(2, 5, 10)[seed % 3], 0]])
    # The search calls its scorer 500 times, so the way of writing it sets the time.
    documented = make_scorer(lambda *pair: -(confusion_matrix(*pair) * costs).sum())
    quick = make_scorer(lambda y, action: -costs[y, action].mean())
    figures = []
    for each in (
        skcal.DecisionClassifier(MODELS[model], costs=costs),
        TunedThresholdClassifierCV(MODELS[model], scoring=documented),
        TunedThresholdClassifierCV(MODELS[model], scoring=quick),
    ):
        start = time.process_time()
        each.fit(X[train], y[train])
        seconds = time.process_time() - start
        figures.append([costs[y[test], each.predict(X[test])].mean(), seconds])
    (cost, seconds), (_, quickest) = np.log(np.divide(figures[0], figures[1:]))
    return [{"rule": model, "cost": cost, "time": seconds, "quick scorer": quickest}]


def binary_tables(folder: Path | None) -> list[tuple[np.ndarray, np.ndarray]]:
    if folder is None:
        return [datasets.load_breast_cancer(return_X_y=True)]
    files = map(np.load, sorted(folder.rglob("*.npz")))
    return [
        (data["X"].astype(float), data["y"].astype(int))
        for data in files
        if {"X", "y"} <= set(data) and data["y"].max() == 1
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["select", "stakes", "threshold"])
    parser.add_argument("--data", type=Path, help="a folder of .npz files")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(6))
    parser.add_argument("--rows", type=int, default=10_000, help="for the stakes")
    parser.add_argument(
        "--models", nargs="+", default=["logistic", "boosting", "forest"]
    )
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    for part in args.parts:
        if part == "select":
            tasks = (
                t for t in load_tasks(args.data, args.cache) if t.proba.shape[1] <= 11
            )
            jobs = (delayed(on_task)(t, seed) for t in tasks for seed in args.seeds)
        elif part == "stakes":
            jobs = (delayed(on_stakes)(seed, args.rows) for seed in args.seeds)
        else:
            jobs = (
                delayed(on_table)(*table, model, seed)
                for table in binary_tables(args.data)
                for model in args.models
                for seed in args.seeds
            )
        runs = pd.DataFrame([row for rows in Parallel(args.jobs)(jobs) for row in rows])
        by_rule = runs.groupby("rule", sort=False)
        table = by_rule.mean().apply(lambda x: x if x.name == "moved" else np.exp(x))
        table = table.assign(cost_se=by_rule["cost"].sem(), runs=by_rule.size())
        print(part, table.round(4), sep="\n")


if __name__ == "__main__":
    main()
