"""Every map, fitted, with the settings that change how it predicts."""

import os
import warnings
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import numpy as np
import onnxruntime
import pandas as pd
from sklearn import config_context

import skcal
from skcal import ambiguity, utilities
from skcal._models import uses_features
from tests.public import CLASSES, build_quick, takes
from tests.simulate import predictions, tied_predictions

N_ROWS = 300


def settings(n_classes, **params):
    """Return each public estimator by its name, so that a new one is tested at once."""
    family = utilities.Union(
        [
            "combined",
            utilities.DCG(),
            utilities.RandomLinear(2),
            utilities.RandomRank(2),
            utilities.RandomDecision(2),
        ]
    )
    costs = utilities.Decision(np.linspace([0, 3, 4], [9, 3, -1], n_classes))
    patching = {"tol": 1e-9, "max_iter": 3, **params}
    every = {name: build_quick(name, **params) for name in CLASSES}
    every["RecalibratedClassifier"].set_params(calibrator=skcal.SplineScaling())
    return every | {
        "DecisionClassifier": skcal.DecisionClassifier(
            None, skcal.VectorScaling(), costs=costs, capacity=0.2, **params
        ),
        "LabelShiftCorrection": skcal.LabelShiftCorrection(
            source_prior=np.ones(n_classes),
            target_prior=np.arange(n_classes) + 1,
            **params,
        ),
        "platt": skcal.TemperatureScaling(fit_intercept=True, **params),
        "plain_matrix": skcal.DirichletCalibration(alpha=0, **params),
        "class_splines": skcal.SplineScaling(per_class=True, **params),
        "strict_isotonic": skcal.IsotonicCalibration(
            per_class=False, strict=True, **params
        ),
        "many_bins": skcal.HistogramBinning(n_bins=700, strategy="uniform", **params),
        "distinct_cells": skcal.HistogramBinning(strategy="distinct", **params),
        "patched_top": skcal.UtilityPatching(utility="top_k", **patching),
        "patched_ranks": skcal.UtilityPatching(utility=utilities.DCG(), **patching),
        "patched_family": skcal.UtilityPatching(utility=family, **patching),
        "row_costs": skcal.UtilityPatching(
            utility=utilities.Decision(costs.costs, per_unit={1: costs.costs[::-1]}),
            **patching,
        ),
        "euclidean_costs": skcal.UtilityPatching(
            utility=costs, init="passthrough", update="euclidean", **patching
        ),
        "blended_minmax": skcal.MultiDistributionCalibrator(
            skcal.IsotonicCalibration(**params),
            ambiguity=ambiguity.KLBall(0.01),
            max_iter=4,
        ),
    }


NAMES = list(settings(2))
# Every setting reads logits of four classes; these take another way with two.
BINARY = [
    "HistogramBinning",
    "Multicalibration",
    "StackedCalibration",
    "distinct_cells",
]
CASES = [(name, 4, "logits") for name in NAMES] + [
    (name, 2, "proba") for name in BINARY
]


def scores(n_classes, input_type="proba", seed=0):
    """Return labels and scores, a third of them with ties and zeros or masks."""
    y, proba = predictions(N_ROWS, n_classes, seed=seed)
    proba[::3] = tied_predictions(N_ROWS, n_classes, seed)[2][::3]
    y[::3] = np.where(
        proba[::3][np.arange(len(y[::3])), y[::3]] > 0,
        y[::3],
        proba[::3].argmax(axis=1),
    )
    if input_type == "proba":
        return y, proba
    with np.errstate(divide="ignore"):
        logits = np.log(proba) + np.arange(N_ROWS)[:, None] % 5
    logits[::2] = np.maximum(logits[::2], -1e9)
    return y, logits


def metadata(method, n_rows=N_ROWS):
    """Return the groups and the features, if a method of an estimator uses them."""
    given = {}
    if takes(method, "sensitive_features"):
        given["sensitive_features"] = np.arange(n_rows) % 2
    if uses_features(method.__self__):
        given["features"] = np.random.default_rng(0).normal(size=(n_rows, 2))
        # The first column tells of the labels of the fit, so corrections are kept.
        given["features"][:, 0] += 2 * np.resize(scores(2)[0], n_rows)
    return given


def quietly_fit(model, X, y, convert=np.asarray):
    given = {k: convert(v) for k, v in metadata(model.fit, X.shape[0]).items()}
    with warnings.catch_warnings():
        # These fits stop early on purpose.
        warnings.simplefilter("ignore")
        return model.fit(X, y, **given)


@cache
def fitted(name, n_classes, input_type="proba"):
    y, X = scores(n_classes, input_type)
    return quietly_fit(settings(n_classes, input_type=input_type)[name], X, y)


def new_scores(n_classes, input_type="proba"):
    """Return unseen rows, then rows of the fit, which sit on its knots and cells."""
    new, old = (scores(n_classes, input_type, seed)[1] for seed in (1, 0))
    if input_type == "proba":
        new[:20] = new[:20].round(3)
    return np.vstack([new[:200], old[:100]])


@contextmanager
def dispatch():
    # skcal hands SciPy no tensor, so SciPy need not have read this at its import.
    with (
        patch.dict(os.environ, SCIPY_ARRAY_API="1"),
        config_context(array_api_dispatch=True),
    ):
        yield


def outputs(graph, **tables):
    """Feed a graph its tables, whole or by column, and return each of its outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, feed = onnxruntime.InferenceSession(graph.SerializeToString(), options), {}
    for each in session.get_inputs():
        if (values := tables.get(each.name)) is None:
            name, _, column = each.name.rpartition(".")
            table = tables[name or "X"]
            values = (
                table[[column]]
                if hasattr(table, "columns")
                else table[:, [int(column[1:])]]
            )
        values = np.asarray(values)
        if "string" in each.type:
            values = np.where(pd.isna(values), "", values.astype(str)).astype(object)
        feed[each.name] = values.astype(float) if "double" in each.type else values
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(names, feed), strict=True))


def run(graph, **tables):
    return outputs(graph, **tables)["probabilities"]
