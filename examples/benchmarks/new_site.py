"""Which map to fit to a few labels from a new site.

Each table's first column of ``groups`` is the site. A model is trained and calibrated
on the other sites. Each map is fitted to some of the new site's rows, and scored on the
rest. With ``--cache``, another version of skcal can run on the same scores and draws.

Usage: python examples/benchmarks/new_site.py TABLE.npz [TABLE.npz ...]
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from tasks import MAX_TRAINING_ROWS, MODELS

import skcal

SIZES = (25, 50, 100, 500)
FEWEST_TEST_ROWS = 20
MAPS = {
    "intercept": ("InterceptScaling", {}),
    "alpha=1": ("InterceptScaling", {"alpha": 1}),
    "Platt": ("TemperatureScaling", {"fit_intercept": True}),
    "vector": ("VectorScaling", {}),
    "isotonic": ("IsotonicCalibration", {}),
    "default": ("StackedCalibration", {}),
}


def score_site(path: Path, site: int, model: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities and labels of one site, from a model of the others."""
    data = np.load(path)
    X, y = data["X"].astype(float), data["y"]
    is_new = np.unique(data["groups"][:, 0], return_inverse=True)[1] == site
    train = np.random.default_rng(0).permutation(np.flatnonzero(~is_new))
    train = train[:MAX_TRAINING_ROWS]
    fitted = skcal.RecalibratedClassifier(MODELS[model], skcal.VectorScaling(), cv=3)
    return fitted.fit(X[train], y[train]).predict_proba(X[is_new]), y[is_new]


def losses(
    proba: np.ndarray, y: np.ndarray, seed: list[int], maps: list[str]
) -> Iterator[dict]:
    order = np.random.default_rng(seed).permutation(len(y))
    for size in (size for size in SIZES if size + FEWEST_TEST_ROWS <= len(y)):
        train, test = order[:size], order[size:]
        outputs = {"none": proba[test]}
        for name in maps:
            cls, parameters = MAPS[name]
            with warnings.catch_warnings():
                # So few rows are often separable.
                warnings.simplefilter("ignore")
                update = getattr(skcal, cls)(classes=[0, 1], **parameters)
                update.fit(proba[train], y[train])
            outputs[name] = update.predict_proba(proba[test])
        yield {"labels": size} | {
            name: -np.log(each[np.arange(len(test)), y[test]].clip(2e-16)).mean()
            for name, each in outputs.items()
        }


def main(paths: list[Path], n_draws: int, maps: list[str], cache: Path | None) -> None:
    score, rows = Memory(cache, verbose=0).cache(score_site), []
    for path in paths:
        n_sites = len(np.unique(np.load(path)["groups"][:, 0]))
        for site in range(n_sites):
            for number, model in enumerate(("logistic", "boosting")):
                proba, y = score(path, site, model)
                for draw in range(-(-n_draws // (2 * n_sites))):
                    measured = losses(proba, y, [site, number, draw], maps)
                    rows += [{"table": path.stem} | row for row in measured]
    means = pd.DataFrame(rows).groupby(["table", "labels"]).mean()
    print("Mean log loss over that with no update")
    print(means.div(means.pop("none"), axis=0).round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--draws", type=int, default=64, help="per table and size")
    parser.add_argument("--maps", nargs="+", choices=MAPS, default=list(MAPS))
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    main(arguments.paths, arguments.draws, arguments.maps, arguments.cache)
