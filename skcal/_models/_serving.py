"""The models that a wrapper serves, and the held-out scores for its map."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from .._arrays import Array, Tensor
from .._inputs import NewRows, Rows, check_flag, check_option, refuse_two_spellings
from .._misreads import Split
from ._fitting import fit_model
from ._folds import count_folds, split_observations
from ._held_out import HeldOutScores
from ._labels import check_learnt_classes
from ._scores import check_model, classes_of, response_method_of, scores_of
from ._splitter_check import is_suspect, refuse_misleading
from ._tuning import arguments_of, as_chosen

# Below this spread, the folds' models gain nothing over the fit to all rows.
AGREEMENT = 0.005
STACKED_ENTRIES = 2**10


class Serving(NamedTuple):
    """The fit to all rows, if any, and the folds' models that predict in its place."""

    held_out: HeldOutScores
    refit: Any
    averaged: list[Any]


def check_ensemble(ensemble: Any) -> bool | str:
    """Require True, False or ``"auto"``."""
    if isinstance(ensemble, str):
        return check_option("ensemble, if not True or False,", ensemble, ["auto"])
    return check_flag("ensemble", ensemble)


def fit_serving(
    estimator: Any,
    every: Rows,
    cv: Any,
    split_params: dict[str, Any],
    *,
    ensemble: bool | str,
    weight_type: str,
    method: str,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Serving:
    """Fit an estimator, and score rows with copies that did not train on them.

    ``every`` row has its place, also without weight.
    """
    check_model(estimator)
    rows, is_kernel = every.with_weight(), get_tags(estimator).input_tags.pairwise
    if len(classes := np.unique(rows.y)) < 2:
        raise ValueError(
            "y holds only one class. A classifier needs rows of two or more."
        )
    refuse_two_spellings("y", classes)
    if ensemble is True and is_kernel:
        raise ValueError(
            "With ensemble=True each model would need its own columns of the "
            "precomputed kernel. Leave out ensemble."
        )
    refit = None
    if ensemble is not True:
        # A kernel must keep the columns that new rows will come with.
        given = (every, every.whole_X) if is_kernel else (rows,)
        refit = fit_model(clone(estimator), *given)
        if rows.y.ndim == 1:
            check_learnt_classes(refit, rows)
            classes, method = classes_of(refit), response_method_of(refit, method)
        chosen = as_chosen(estimator, refit)
        rows = replace(rows, arguments=arguments_of(chosen, estimator, rows.arguments))
        estimator = chosen

    def score(rows: Rows, splits: list[Split], ensemble: bool | str) -> HeldOutScores:
        settings = classes, method, n_jobs, verbose, ensemble
        return HeldOutScores.of_folds(estimator, rows, splits, *settings)

    rows, splits = split_observations(rows, cv, split_params, weight_type)
    held_out = score(rows, splits, ensemble)
    own_folds = count_folds(cv) is None and rows.y.ndim == 1
    if own_folds and is_suspect(rows, splits, own := held_out.as_sample()):
        default = score(
            *split_observations(rows, None, {}, weight_type), ensemble=False
        )
        refuse_misleading(own, default.as_sample())
    averages = ensemble is True or held_out.spread > AGREEMENT
    return Serving(
        held_out._replace(models=()), refit, held_out.kept_models if averages else []
    )


def mean_calibrated(
    calibrator: Any, rows: NewRows, classes: Array, multilabel: bool = False
) -> Tensor:
    """Average what a map makes of each model's scores, which ``rows.X`` lists."""

    def calibrated(scores: Tensor) -> Tensor:
        return scores_of(
            calibrator, rows._replace(X=scores), classes=classes, multilabel=multilabel
        )

    first, *others = rows.X
    if not others:
        return calibrated(first)
    scores_alone = rows.sensitive_features is None and rows.features is None
    if scores_alone and isinstance(first, np.ndarray) and first.size <= STACKED_ENTRIES:
        # On a few rows, a map's time goes to its calls.
        return (
            calibrated(np.concatenate(rows.X))
            .reshape(len(rows.X), *first.shape)
            .mean(axis=0)
        )
    return sum(map(calibrated, others), calibrated(first)) / len(rows.X)
