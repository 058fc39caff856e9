"""A cross-validated comparison of calibration maps."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from .._data import (
    Array,
    Rows,
    Sample,
    check_rows,
    check_sample,
    check_scores,
    count_rows,
)
from .._estimator import class_scores, run_parallel, unrouted, uses_features
from .._folds import HeldOutScores, split_rows
from ..calibrators import (
    BaseCalibrator,
    DirichletCalibration,
    IsotonicCalibration,
    StackedCalibration,
    TemperatureScaling,
    UtilityPatching,
    VectorScaling,
)
from ..losses import BRIER_LOSS, LOG_LOSS
from ..metrics import calibration_disparity, worst_group_loss
from ..metrics._audit import audit_sample
from ..metrics._binned import binned_error
from ..metrics._costs import mean_costs
from ..utilities import Decision
from ..utilities._families import bind, pinned
from ._comparison import UNCALIBRATED, CalibratorComparison

# Averaged over folds, this many draws in each fix the noise floor to a few percent.
FLOOR_DRAWS = 20


def compare_calibrators(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    calibrators: Any = None,
    utility: Any = "combined",
    sensitive_features: Any = None,
    cv: Any = 5,
    n_jobs: int | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    input_type: str = "proba",
    classes: Any = None,
    verbose: bool = False,
) -> CalibratorComparison:
    """Cross-validate calibration maps, and no recalibration, on one model.

    The estimator is fitted once per fold, which scores every row out of fold. Each map
    is then tested on one fold's scores after a fit to those of that fold's training
    rows. The recommended map is the one that :func:`best_calibrated` would choose.

    Parameters
    ----------
    estimator : classifier or None
        None means that ``X`` holds scores that the model did not train on.
    X : array-like
        Features, or class scores.
    y : array-like of shape (n_samples,)
        Labels.
    calibrators : list or dict of calibration maps, default=None
        The maps, in a dict to name them. None is temperature, vector, Dirichlet (up to
        200 classes), isotonic, patching for ``utility``, and stacked.
    utility : str or utility, default="combined"
        The utility to audit. A :class:`~skcal.utilities.Decision` adds its costs.
    sensitive_features : array-like, default=None
        Group membership, which adds worst-group loss and disparity and reaches the
        maps that take it.
    cv : int, splitter or iterable of splits, default=5
        An integer gives stratified folds without shuffling.
    n_jobs : int, default=None
        Workers for the folds and maps.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the fits and the metrics.
    groups : array-like of shape (n_samples,), default=None
        Equal for rows that are not independent. They reach every fold and map.
    input_type : {"proba", "logits"}, default="proba"
        What ``X`` holds if ``estimator`` is None.
    classes : array-like, default=None
        The label of each column of ``X`` if ``estimator`` is None.
    verbose : bool, default=False
        Whether to show progress bars.

    Returns
    -------
    CalibratorComparison

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcal import TemperatureScaling
    >>> from skcal.model_selection import compare_calibrators
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> maps = [TemperatureScaling()]
    >>> compare_calibrators(GaussianNB(), X, y, calibrators=maps).recommended
    'TemperatureScaling'
    """
    utility = pinned(utility)
    every = check_rows(
        count_rows(X),
        y,
        sample_weight,
        groups=groups,
        sensitive_features=sensitive_features,
        features=X,
    )
    rows = every.with_weight()
    splits = split_rows(rows, cv, {} if groups is None else {"groups": every.groups})
    if estimator is None:
        _refuse_own_declarations(calibrators, input_type, classes)
        held_out = _given_scores(every, input_type, classes)
    elif input_type != "proba" or classes is not None:
        raise ValueError(
            "input_type and classes describe saved scores. Leave them out, or pass "
            "estimator=None."
        )
    elif isinstance(estimator, FrozenEstimator):
        held_out = HeldOutScores.of_frozen(estimator, rows, "auto")
    else:
        with unrouted():
            held_out = HeldOutScores.of_folds(
                estimator, rows, splits, np.unique(rows.y), "auto", n_jobs, verbose
            )
    bind(utility, held_out.classes)
    maps = {UNCALIBRATED: None} | _named(calibrators, utility, len(held_out.classes))

    if estimator is None or isinstance(estimator, FrozenEstimator):
        tests = [test for _, test in splits]
    else:
        ends = np.cumsum([len(test) for _, test in splits])
        tests = np.split(np.arange(ends[-1]), ends[:-1])
    entries = held_out.first_entries()
    # The first fold of a time series has no earlier scores to calibrate on.
    folds = [
        (entries[seen], test)
        for (train, _), test in zip(splits, tests, strict=True)
        if (
            seen := np.isin(held_out.rows.positions[entries], rows.positions[train])
        ).any()
    ]
    if not folds:
        raise ValueError(
            "No fold has held-out scores among its training rows to calibrate on. Use "
            "a splitter with several folds, such as KFold."
        )
    tasks = [
        (calibrator, held_out, utility, *fold)
        for calibrator in maps.values()
        for fold in folds
    ]
    results = run_parallel(_try_map, tasks, n_jobs, verbose, "Maps and folds")

    index = pd.MultiIndex.from_product(
        [maps, range(len(folds))], names=["calibrator", "fold"]
    )
    tested = held_out.rows.take(np.concatenate([test for _, test in folds]))
    # Repeated splits test a row again, and the pooled audits need each row once.
    first = np.unique(tested.positions, return_index=True)[1]
    tested = tested.take(first)
    pooled = {}
    for number, name in enumerate(maps):
        own = results[number * len(folds) : (number + 1) * len(folds)]
        scores = check_scores(np.concatenate([proba for _, proba in own])[first])
        pooled[name] = Sample.of(tested, scores, held_out.classes)
    by_fold = pd.DataFrame([metrics for metrics, _ in results], index)
    return CalibratorComparison._summarise(
        by_fold, pooled, utility, tested.sensitive_features
    )


def _refuse_own_declarations(calibrators: Any, input_type: str, classes: Any) -> None:
    """Keep a map's own reading of the scores from being overruled in silence."""
    maps = calibrators.values() if isinstance(calibrators, dict) else calibrators
    for each in maps if isinstance(maps, Iterable) else ():
        if isinstance(each, BaseCalibrator):
            own_type, own_classes = each._declared_input()
            if own_type not in ("proba", input_type) or not (
                own_classes is None or np.array_equal(own_classes, classes)
            ):
                raise ValueError(
                    f"{each!r} declares its own input_type or classes. Pass them to "
                    "compare_calibrators, which reads the scores for every map."
                )


def _given_scores(rows: Rows, input_type: str, classes: Any) -> HeldOutScores:
    scores = check_scores(rows.table, input_type)
    classes = check_sample(
        scores, rows.y, classes=classes, container=rows.table
    ).classes
    method = "decision_function" if scores.is_logits else "predict_proba"
    rows = replace(rows.with_weight(), table=None)
    return HeldOutScores(scores.values[rows.positions], rows, classes, method)


def _named(calibrators: Any, utility: Any, n_classes: int) -> dict[str, Any]:
    if calibrators is None:
        calibrators = [
            TemperatureScaling(),
            VectorScaling(),
            *([DirichletCalibration()] if n_classes <= 200 else []),
            IsotonicCalibration(),
            UtilityPatching(utility=utility),
            StackedCalibration(),
        ]
    if isinstance(calibrators, dict):
        names, maps = list(map(str, calibrators)), list(calibrators.values())
    elif isinstance(calibrators, list | tuple):
        maps = list(calibrators)
        kinds = Counter(type(each) for each in maps)
        names = [
            type(each).__name__
            if kinds[type(each)] == 1
            else " ".join(repr(each).split())
            for each in maps
        ]
    else:
        raise TypeError(f"calibrators must be a list or a dict; got {calibrators!r}.")
    if len({UNCALIBRATED, *names}) <= len(names) or any(each is None for each in maps):
        raise ValueError(
            f"Each calibrator must be a map with its own name; got {names}. Pass a "
            f"dict. A row named {UNCALIBRATED!r} is always included."
        )
    return dict(zip(names, maps, strict=True))


def _try_map(
    calibrator: Any,
    held_out: HeldOutScores,
    utility: Any,
    train: Array,
    test: Array,
) -> tuple[dict[str, float], Array]:
    """Fit a map to some held-out scores; return its metrics and output on others."""
    rows, scores = held_out.rows.take(test), held_out.scores[test]
    if calibrator is None:
        proba = check_scores(scores, held_out.input_type).proba()
    else:
        fitted = held_out.fit_calibrator(calibrator, train)
        proba = class_scores(
            fitted,
            scores,
            "predict_proba",
            held_out.classes,
            sensitive_features=rows.sensitive_features,
            features=rows.features if uses_features(fitted) else None,
        )
    sample = Sample.of(rows, check_scores(proba), held_out.classes)
    return _metrics(sample, utility, rows.sensitive_features), proba


def _metrics(
    sample: Sample, utility: Any, membership: Array | None
) -> dict[str, float]:
    proba, y = sample.scores.proba(), sample.classes[sample.y]
    shared: dict[str, Any] = {"labels": sample.classes, "sample_weight": sample.weight}
    audit = audit_sample(sample, utility, n_resamples=FLOOR_DRAWS)
    correct = proba.argmax(axis=1) == sample.y
    metrics = {
        "accuracy": float(np.average(correct, weights=sample.weight)),
        "log_loss": LOG_LOSS.mean(sample),
        "brier": BRIER_LOSS.mean(sample),
        "binned_top_class": binned_error(sample),
        "binned_class_wise": binned_error(sample, "class_wise"),
        "uc": audit.error,
        "uc_noise_floor": audit.noise_floor,
    }
    if isinstance(utility, Decision):
        costs = mean_costs(sample, utility.costs)
        metrics["predicted_cost"], metrics["realized_cost"] = costs
    if membership is not None:
        shared["sensitive_features"] = membership
        metrics["worst_group_loss"] = worst_group_loss(y, proba, **shared)
        metrics["disparity"] = calibration_disparity(
            y, proba, utility=utility, **shared
        )
    return metrics
