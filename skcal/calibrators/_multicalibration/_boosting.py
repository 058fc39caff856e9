"""Boosted corrections to logits, by LightGBM. A model is LightGBM's own text."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, singledispatch
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._arrays import Array, Tensor

LEARNING_RATE = 0.1
ROWS_PER_LEAF = 30
MAX_ROUNDS, PATIENCE = 500, 10
# The share of each categorical column that is trained on as unknown, so that the trees
# learn what to say of a category that they have not seen.
HIDDEN_SHARE = 0.1
SETTINGS = {
    "learning_rate": LEARNING_RATE,
    "num_leaves": 8,
    "lambda_l2": 5,
    "max_delta_step": 5,
    "max_bin": 63,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    # One thread and one algorithm give the same trees on every run.
    "num_threads": 1,
    "force_row_wise": True,
    "verbosity": -1,
}


class Boosted(NamedTuple):
    """A model, its held-out margins, and the training loss that each column saved."""

    model: str
    margins: Array
    gains: Array


def import_lightgbm() -> ModuleType:
    """Import LightGBM on first use."""
    try:
        import lightgbm
    except ImportError as error:
        raise ImportError(
            "Multicalibration needs LightGBM, which comes with the extra "
            'skcal[multicalibration]. Run `pip install ".[multicalibration]"` in a '
            "clone of skcal, or `pip install lightgbm`."
        ) from error
    return lightgbm


def boost(
    matrix: Any,
    n_codes: Array,
    offset: Array,
    y: Array,
    train_weight: Array,
    test_weight: Array,
    seed: int,
) -> Boosted:
    """Add trees to ``offset`` for as long as the held-out rows gain by them."""
    lightgbm, width = import_lightgbm(), offset.shape[1]
    train, test = np.flatnonzero(train_weight), np.flatnonzero(test_weight)
    # LightGBM counts rows, and a row may stand for many or for a part of one.
    rows_per_leaf = max(1, round(ROWS_PER_LEAF / train_weight[train].mean()))
    settings = SETTINGS | {
        "objective": "binary" if width == 1 else "multiclass",
        "num_class": width,
        "min_data_in_leaf": rows_per_leaf,
        "min_data_per_group": rows_per_leaf,
    }
    categorical, generator = np.flatnonzero(n_codes), np.random.default_rng(seed)
    seen, held_out = matrix[train], matrix[test]
    for column in categorical:
        seen[generator.random(len(train)) < HIDDEN_SHARE, column] = n_codes[column] - 1

    def dataset(values: Any, rows: Array, weight: Array) -> Any:
        return lightgbm.Dataset(
            _readable(values),
            y[rows],
            weight=weight[rows],
            init_score=offset[rows].ravel(order="F"),
            categorical_feature=categorical.tolist(),
        )

    # LightGBM keeps the last verbosity for the rest of a thread's life, and cannot be
    # asked for it. In the caller's thread, this fit would silence the caller's models.
    with ThreadPoolExecutor(1) as thread:
        booster = thread.submit(
            lightgbm.train,
            settings,
            dataset(seen, train, train_weight),
            MAX_ROUNDS,
            valid_sets=[dataset(held_out, test, test_weight)],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        ).result()
    # A split's gain is twice the loss that a full step would save.
    gains = booster.feature_importance("gain") * LEARNING_RATE * (1 - LEARNING_RATE / 2)
    return Boosted(booster.model_to_string(), _margins(booster, held_out), gains)


@singledispatch
def tree_margins(matrix: Any, models: list[str]) -> Tensor:
    """Return the mean raw output of the models, with one column for two classes.

    Export registers the same for the arrays of its graphs.
    """
    return np.mean([_margins(parsed(model), matrix) for model in models], axis=0)


@lru_cache(maxsize=128)
def parsed(model: str) -> Any:
    """Return a model as a LightGBM booster."""
    return import_lightgbm().Booster(model_str=model)


def _margins(booster: Any, matrix: Any) -> Array:
    margins = booster.predict(_readable(matrix), raw_score=True, num_threads=1)
    return margins.reshape(matrix.shape[0], -1)


def _readable(matrix: Any) -> Any:
    return sparse.csr_matrix(matrix) if sparse.issparse(matrix) else matrix
