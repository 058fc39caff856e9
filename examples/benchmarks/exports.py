"""Every supported pipeline in ONNX Runtime against skcal, on fresh rows.

The rows have gaps and unseen categories, and the export sees one clean example row. A
row is "off" if it differs by over 1e-4, or if just one of the two refuses it.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from onnxruntime import InferenceSession
from sklearn import ensemble
from sklearn import preprocessing as sk
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import skcal
from skcal.export import to_onnx

NUMBERS, TEXTS = ["size", "income", "visits", "member"], ["shop", "zone"]


def table(n_rows: int, n_classes: int, seed: int, fresh: bool = False) -> tuple:
    """Return rows and labels; fresh rows have new shops, and gaps where none were."""
    rng = np.random.default_rng(seed)
    shops = np.array([f"shop {k}" for k in range(14)] + ["web"] * fresh)
    shop = np.minimum(rng.geometric(0.2, n_rows), len(shops)) - 1
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows).astype(np.float32),
            "income": rng.gamma(4, 800, n_rows).round(2),
            "visits": rng.poisson(3, n_rows),
            "member": rng.random(n_rows) < 0.4,
            "shop": shops[shop],
            "zone": rng.choice(["north", "süd", "west"], n_rows),
        }
    )
    gaps = rng.random((4, n_rows)) < [[0.1], [0.1], [0.02 * fresh], [0.02 * fresh]]
    z = X["size"] + X["income"] / 2000 + X["member"] + np.sin(shop) - X["visits"] / 3
    z += 1.5 * gaps[0] - gaps[1] + rng.logistic(size=n_rows)
    for name, gap in zip(["income", "shop", "size", "zone"], gaps, strict=True):
        X[name] = X[name].mask(gap)
    return X, np.digitize(z, [1.0] if n_classes == 2 else [0.0, 2.0])


def preprocessors() -> dict[str, Any]:
    def both(numbers: list, texts: list, **settings: Any) -> Any:
        parts = (make_pipeline(*numbers), NUMBERS), (make_pipeline(*texts), TEXTS)
        return make_column_transformer(*parts, **settings)

    unknown = {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    rare = {"handle_unknown": "infrequent_if_exist", "min_frequency": 0.03}
    return {
        "mean, standard, one-hot": both(
            [SimpleImputer(), sk.StandardScaler()],
            [
                SimpleImputer(strategy="most_frequent"),
                sk.OneHotEncoder(handle_unknown="ignore"),
            ],
            sparse_threshold=0,
        ),
        "median, flags, min-max, rare": both(
            [
                SimpleImputer(strategy="median", add_indicator=True),
                sk.MinMaxScaler(clip=True),
            ],
            [sk.OneHotEncoder(drop="first", **rare)],
            sparse_threshold=1,
        ),
        "constant, robust, ordinal": both(
            [SimpleImputer(strategy="constant"), sk.RobustScaler()],
            [SimpleImputer(strategy="constant"), sk.OrdinalEncoder(**unknown)],
        ),
        "max-abs, target": both(
            [SimpleImputer(), sk.MaxAbsScaler()], [sk.TargetEncoder()]
        ),
        "no imputer, strict one-hot": both(
            [sk.StandardScaler()], [sk.OneHotEncoder(sparse_output=False)]
        ),
    }


def models(n_trees: int) -> dict[str, Any]:
    return {
        "linear": LogisticRegression(),
        "forest": ensemble.RandomForestClassifier(
            n_trees, min_samples_leaf=3, random_state=0
        ),
        "histogram": ensemble.HistGradientBoostingClassifier(max_iter=n_trees),
        "LightGBM": LGBMClassifier(n_estimators=n_trees, n_jobs=1, verbose=-1),
        "XGBoost": XGBClassifier(
            n_estimators=n_trees, n_jobs=1, enable_categorical=True
        ),
    }


def pipelines(n_trees: int) -> Iterator[tuple[str, str, Any]]:
    for steps, name in product([*preprocessors(), "category columns"], models(0)):
        model = models(n_trees)[name]
        if steps in preprocessors():
            # These two refuse gaps, and sparse rows, in their fit.
            if (name, steps.split(",")[0]) not in [
                ("linear", "no imputer"),
                ("histogram", "median"),
            ]:
                yield steps, name, make_pipeline(preprocessors()[steps], model)
        elif name not in ("linear", "forest"):
            yield steps, name, model


def served(graph: Any, X: pd.DataFrame) -> np.ndarray:
    feed = {
        name: X[[name]].astype(object).fillna("").to_numpy()
        if name in TEXTS
        else X[[name]].to_numpy(float)
        for name in X
    }
    return InferenceSession(graph.SerializeToString()).run(["probabilities"], feed)[0]


def predicted(model: Any, X: pd.DataFrame) -> np.ndarray:
    """Return skcal's answers, with NaN for each kind of row that it refuses."""
    proba = np.full((len(X), len(model.classes_)), np.nan)
    kinds = X.isna().assign(new=X["shop"] == "web")
    for _, rows in X.groupby([kinds[name] for name in kinds]):
        if rows["shop"].dtype == "category" and "web" not in set(rows["shop"]):
            rows = rows.assign(shop=rows["shop"].cat.remove_categories("web"))
        try:
            proba[rows.index] = model.predict_proba(rows)
        except ValueError:
            continue
    return proba


def compare(
    steps: str,
    estimator: Any,
    calibrator: Any,
    n_classes: int,
    n_rows: int,
    cv: int = 5,
) -> dict[str, float]:
    (X, y), (new, _) = table(1500, n_classes, 0), table(n_rows, n_classes, 1, True)
    if steps == "category columns":
        X, new = (each.astype(dict.fromkeys(TEXTS, "category")) for each in (X, new))
    with warnings.catch_warnings(action="ignore"):
        model = skcal.RecalibratedClassifier(estimator, calibrator, cv=cv).fit(X, y)
        expected = predicted(model, new)
    start = time.process_time()
    graph = to_onnx(model, X.dropna()[:1])
    seconds = time.process_time() - start
    proba = served(graph, new)
    gaps = np.nan_to_num(abs(proba - expected)).max(axis=1)
    differ = np.isnan(proba[:, 0]) != np.isnan(expected[:, 0])
    return {
        "models": len(getattr(model, "estimators_", [None])),
        "refused": np.isnan(expected[:, 0]).sum(),
        "off": ((gaps > 1e-4) | differ).sum(),
        "largest gap": gaps.max(),
        "seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--trees", type=int, default=30)
    parser.add_argument("--classes", type=int, nargs="+", default=[2, 3])
    parser.add_argument("--only", help="a part of the name of the steps")
    args = parser.parse_args()
    results = {
        (n_classes, steps, name): compare(steps, each, None, n_classes, args.rows)
        for n_classes in args.classes
        for steps, name, each in pipelines(args.trees)
        if (args.only or "") in steps
    }
    print(pd.DataFrame(results).T.to_string(float_format="{:.4g}".format))


if __name__ == "__main__":
    main()
