"""Whether a frozen model was trained on the rows that it is to be calibrated on."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone

from .._arrays import Array, Scores
from .._inputs import Rows, row_keys
from ._likeness import as_numbers_of
from ._unwrapping import reads_scores, unwrap

PROBED_ROWS = 2000
# Mistakes are counted against those of always guessing the commonest class.
NEARLY_FLAWLESS, FLAWLESS, UNSURE = 0.1, 0.02, 0.1
# A new model must make this share of them: less if it has as many rows as the old one.
HARD, HARD_AT_EQUAL_SIZE = 0.3, 0.04
# It must also make so many, and so many times the old one's.
FEWEST_MISTAKES, TIMES_WORSE = 10, 8
# With fewer rows of each class, a new model fails where a better one need not.
ROWS_PER_CLASS = 20
# On its training rows, a bagged model expects 37% of the mistakes of a new one.
BAGGED = 0.25


def refuse_memorised(model: Any, rows: Rows, proba: Scores, codes: Array) -> None:
    """Refuse rows on which a model is flawless, though they are hard to predict.

    A good model can be flawless too. So it must also have had few more rows than these,
    or expect many mistakes that it does not make, as an ensemble of trees does.
    """
    some = np.random.default_rng(0).permutation(len(rows))[:PROBED_ROWS]
    y, scores = codes[some], proba.take(some).proba()
    guessing, own = len(y) - np.bincount(y).max(), (scores.argmax(axis=1) != y).sum()
    too_few = guessing < FEWEST_MISTAKES
    if too_few or own > NEARLY_FLAWLESS * guessing or reads_scores(model):
        return
    steps, last, _ = unwrap(model)
    n_trained, expected = _training_size(last, y), (1 - scores.max(axis=1)).sum()
    # Margins expect nothing, and a penalty makes a linear model unsure of any row.
    is_unsure = (
        not (proba.is_logits or hasattr(last, "coef_"))
        and expected >= max(UNSURE * guessing, FEWEST_MISTAKES)
        and guessing >= ROWS_PER_CLASS * (proba.n_classes - 1)
    )
    most = np.inf
    if n_trained <= 1.25 * len(y):
        fewest = HARD_AT_EQUAL_SIZE * guessing
    elif n_trained <= 4 * len(rows) and own == 0:
        fewest = max(HARD * guessing, 3 * FEWEST_MISTAKES)
    elif is_unsure and own <= FLAWLESS * guessing:
        fewest, most = HARD * guessing, expected / BAGGED
    else:
        return
    fewest = max(fewest, FEWEST_MISTAKES, TIMES_WORSE * (own + 1))

    probe = rows.take(some)
    for step in steps:
        probe = probe.with_X(step.transform(probe.X))
    mistakes = _mistakes_of_a_forest(probe)
    if mistakes >= fewest and n_trained < np.inf:
        # The model may suit these rows better than a forest does, so a copy tries too.
        with suppress(TypeError, ValueError):
            mistakes = min(mistakes, _held_out_mistakes(last, probe))
    if fewest <= mistakes < most:
        raise ValueError(
            f"The frozen {type(last).__name__} is right on nearly all "
            "of these rows, of which a model that has not seen them gets "
            f"{mistakes / len(y):.0%} wrong. So it was trained on them, and a map "
            "would make it overconfident. Calibrate on other rows, or leave out "
            "FrozenEstimator. If they are new to it, fit a map to its scores directly."
        )


def _training_size(model: Any, y: Array) -> float:
    """Return about how many rows trees, neighbours or kernels were fitted to."""
    for name in "_n_samples", "n_samples_fit_", "shape_fit_":
        if hasattr(model, name):
            return np.ravel(getattr(model, name))[0]
    if hasattr(model, "tree_"):
        return model.tree_.n_node_samples[0]
    if hasattr(model, "_predictors"):
        return model._predictors[0][0].nodes["count"][0]
    if len(members := getattr(model, "estimators_", [])):
        first = members.flat[0] if isinstance(members, np.ndarray) else members[0]
        size = _training_size(unwrap(first).model, y)
    elif hasattr(getattr(model, "booster_", None), "dump_model"):
        tree = model.booster_.dump_model(num_iteration=1)["tree_info"][0]
        size = tree["tree_structure"].get("internal_count", np.inf)
    elif hasattr(model, "get_booster") and not hasattr(model, "coef_"):
        # XGBoost keeps only the sum of the rows' curvatures, at the classes' shares.
        trees = model.get_booster()[:1].get_dump(with_stats=True, dump_format="json")
        shares = np.bincount(y) / len(y)
        curvature = float(1 - shares @ shares) * (2 if len(trees) > 1 else 0.5)
        size = sum(json.loads(tree)["cover"] for tree in trees) / curvature
    else:
        return np.inf
    return size / (getattr(model, "subsample", None) or 1)


def _mistakes_of_a_forest(rows: Rows) -> float:
    """Count a small forest's held-out mistakes; infinity if it cannot read the rows."""
    from sklearn.ensemble import RandomForestClassifier

    values = as_numbers_of(rows)
    if getattr(rows.X, "shape", ()) != values.shape:
        return np.inf
    forest = RandomForestClassifier(30, random_state=0)
    return _held_out_mistakes(forest, rows.with_X(values))


def _held_out_mistakes(model: Any, rows: Rows) -> int:
    # Copies of a row would make it look easy.
    distinct = np.sort(np.unique(row_keys(rows.X), return_index=True)[1])
    fold, mistakes = np.arange(len(distinct)) % 4, 0
    for number in range(min(4, len(distinct) - 1)):
        train, test = (rows.take(distinct[k]) for k in (fold != number, fold == number))
        predicted = clone(model).fit(train.X, train.y).predict(test.X)
        mistakes += (predicted != test.y).sum()
    return int(mistakes)
