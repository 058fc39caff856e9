"""Certified automation: how often the bound fails, and the share that is automated.

Each file of model outputs is a population, whose rows are drawn with replacement, so
the true error of any rule is known. max_error is a share of the model's own error.
MAPIE controls the precision of "the top class is right", at each setting of
MAPIE_SETTINGS.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from sklearn.ensemble import HistGradientBoostingClassifier
from tasks import Task, load_outputs, load_tasks

from skcal import DecisionClassifier
from skcal.utilities import Decision

NETWORKS = [
    "agnews_gpt2",
    "cifar10_resnet20_ce",
    "cifar10_vgg19_ce",
    "iemocap_wav2vec",
    "imdb_cleanlab",
    "20news_cleanlab",
    "pathmnist_resnet50",
]
# The shares of the rows at whose confidence a threshold lies, and the procedure.
MAPIE_SETTINGS = {
    "default": (None, "bonferroni_holm"),
    "Holm, 10": (np.arange(1, 11) / 10, "bonferroni_holm"),
    "Holm, 25": (np.arange(1, 26) / 25, "bonferroni_holm"),
    **{
        f"sequence from {start}%": (np.arange(start, 101, 2) / 100, "fixed_sequence")
        for start in (20, 30, 40, 50)
    },
}
DESIGNS = [
    "populations",
    "clusters",
    "survey weights",
    "downsampled",
    "amounts",
    "model",
]


def outcome(wrong: np.ndarray, accepted: np.ndarray, limit: float) -> dict:
    fails = accepted.any() and wrong[accepted].mean() > limit
    return {"automated": accepted.mean(), "fails": float(fails)}


def mapie_threshold(
    confidence: np.ndarray, right: np.ndarray, limit: float, setting: str
) -> float:
    from mapie.risk_control import BinaryClassificationController

    shares, method = MAPIE_SETTINGS[setting]
    grid = (
        {}
        if shares is None
        else {"list_predict_params": np.quantile(confidence, 1 - shares)}
    )
    controller = BinaryClassificationController(
        lambda p: np.column_stack([1 - p, p]),
        "precision",
        1 - limit,
        fwer_method=method,
        **grid,
    )
    try:
        found = controller.calibrate(confidence, right.astype(int)).best_predict_param
    except ValueError:
        return np.inf
    return np.inf if found is None else found


def on_network(task: Task, n_labels: int, seed: int, peers: bool) -> dict:
    warnings.simplefilter("ignore")
    rows = np.random.default_rng(seed).integers(len(task.y), size=n_labels)
    wrong, top = task.proba.argmax(axis=1) != task.y, task.proba.max(axis=1)
    limit = wrong.mean() * (0.25, 0.4, 0.6)[seed % 3]
    model = DecisionClassifier(
        None, max_error=limit, classes=range(task.proba.shape[1])
    )
    model.fit(task.proba[rows], task.y[rows])
    own = model.predict(task.proba) != task.y, ~model.needs_review(task.proba)
    results = {"skcal": outcome(*own, limit)}
    for name in MAPIE_SETTINGS if peers else ():
        accepted = top >= mapie_threshold(top[rows], ~wrong[rows], limit, name)
        results[f"MAPIE, {name}"] = outcome(wrong, accepted, limit)
    return results


def on_design(name: str, n_labels: int, seed: int) -> dict:
    """Simulate rows whose true risk is known; the last 20,000 judge the rule."""
    warnings.simplefilter("ignore")
    rng, n_all = np.random.default_rng(seed), 5 * n_labels + 20_000
    z, luck, rows = rng.normal(-1, 3, n_all), rng.random(n_all), np.arange(n_labels)
    site, amount = rng.random(n_all) < 0.3, np.exp(rng.normal(0, 1.3, n_all))
    given, settings = {}, {"max_error": 0.06}
    if name == "clusters":
        given["groups"] = groups = rows // 10
        for each, share in (z, 0.5), (luck, 0.7):
            each[rows] = np.where(
                rng.random(n_labels) < share, each[n_labels + groups], each[rows]
            )
    risk = special.expit(z / (1 + 0.6 * site * (name == "populations")))
    y, X, new = luck < risk, special.expit(1.5 * z), slice(-20_000, None)
    if name == "populations":
        given["sensitive_features"], settings["max_error"] = site[rows], 0.1
    elif name == "survey weights":
        chance = special.expit(rng.normal(0.5 * abs(z) - 1.5, 0.7))
        rows = np.flatnonzero(rng.random(n_all) < chance)[:n_labels]
        given["sample_weight"] = 1 / chance[rows]
    elif name == "downsampled":
        rows = np.flatnonzero(y | (rng.random(n_all) < 0.25))[:n_labels]
        given["sample_weight"] = np.where(y[rows], 1.0, 4.0)
    elif name == "amounts":
        stakes = Decision([[0, 1], [0, 0]], per_unit={0: [[0, 0], [1, 0]]})
        given["features"], settings["costs"] = amount[rows, None], stakes
    estimator = None
    if name == "model":
        X = np.column_stack([z, rng.normal(size=(n_all, 3))])
        estimator = HistGradientBoostingClassifier(max_iter=40)
    model = DecisionClassifier(estimator, **settings).fit(X[rows], y[rows], **given)
    features = {"features": amount[new, None]} if name == "amounts" else {}
    missed = risk[new] * (amount[new] if features else 1)
    cost = np.where(model.predict(X[new], **features), 1 - risk[new], missed)
    accepted = ~model.needs_review(X[new], **features)
    parts = (site[new], ~site[new]) if name == "populations" else (True,)
    fails = max(
        outcome(cost, accepted & part, settings["max_error"])["fails"] for part in parts
    )
    return {name: {"automated": accepted.mean(), "fails": fails}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of .npz files")
    parser.add_argument("--trials", type=int, default=60, help="per file and size")
    parser.add_argument("--simulations", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--labels", type=int, nargs="+", default=[500, 2000])
    parser.add_argument("--designs", nargs="*", default=DESIGNS)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    tasks = (
        [load_outputs(args.data / f"{name}.npz") for name in NETWORKS]
        if args.data
        else [next(load_tasks(None))]
    )
    for n_labels in args.labels:
        jobs = [
            delayed(on_network)(task, n_labels, args.seed + seed, not args.no_peers)
            for task in tasks
            for seed in range(args.trials)
        ] + [
            delayed(on_design)(name, n_labels, args.seed + seed)
            for name in args.designs
            for seed in range(args.simulations)
        ]
        results = [
            {"rule": name, **figures}
            for result in Parallel(args.jobs)(jobs)
            for name, figures in result.items()
        ]
        table = pd.DataFrame(results).groupby("rule", sort=False).mean()
        print(f"{n_labels} labels", table.round(3), sep="\n")


if __name__ == "__main__":
    main()
