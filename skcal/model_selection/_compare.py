"""A cross-validated comparison of calibration maps."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from .._arrays import Array
from .._estimator import run_parallel, unrouted
from .._inputs import (
    NewRows,
    Sample,
    check_rows,
    check_scores,
    positive_column,
    refuse_two_spellings,
)
from .._models import (
    HeldOutScores,
    check_ensemble,
    intersects,
    mean_calibrated,
    refuse_non_classes,
    refuse_own_declarations,
    split_observations,
    uses_features,
)
from .._noise import Observations, read_for_audit
from ..calibrators import (
    DirichletCalibration,
    IsotonicCalibration,
    StackedCalibration,
    TemperatureScaling,
    UtilityPatching,
    VectorScaling,
)
from ..losses import BRIER_LOSS, LOG_LOSS
from ..metrics._audits import audit_sample
from ..metrics._errors import binned_error, mean_costs
from ..metrics._validation import MIN_CELL
from ..utilities import ClassWise, Decision
from ..utilities._families import bind, default_utility, pinned
from ._comparison import (
    UNCALIBRATED,
    CalibratorComparison,
    population_errors,
    population_figures,
)
from ._trials import Fold, averaged_folds, single_folds

# Averaged over folds, this many draws in each fix the noise floor to a few percent.
FLOOR_DRAWS = 20
# Below this spread, one of the folds' models scores much as their mean does.
WORTH_NESTING = 0.05


def compare_calibrators(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    calibrators: Any = None,
    utility: Any = None,
    sensitive_features: Any = None,
    cv: Any = 5,
    ensemble: bool | str = "auto",
    n_jobs: int | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    weight_type: str = "auto",
    features: Any = None,
    params: dict[str, Any] | None = None,
    input_type: str = "proba",
    classes: Any = None,
    pos_label: Any = None,
    verbose: bool = False,
) -> CalibratorComparison:
    """Cross-validate calibration maps, and no recalibration, on one model.

    Each map is judged as ``RecalibratedClassifier`` would serve it, and beside the
    model by itself. The estimator is fitted once per fold, which scores every row out
    of fold. If those models agree, a map is tested on one fold's scores after a fit to
    those of that fold's training rows.

    The model is left alone unless some map's gain is clear of noise: it lowers the
    held-out log loss in a paired test, or it takes more than the noise floor off an
    error that the audit finds. The choice is then that of
    [`best_calibrated`][skcal.model_selection.best_calibrated], with the folds pooled
    and the tests paired by row.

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
        200 classes), isotonic, patching for ``utility``, and stacked. Others, such as
        ``Multicalibration``, are tried on request.
    utility : str or utility, default=None
        The utility to audit. A ``Decision`` adds its costs.
    sensitive_features : array-like, default=None
        Group membership, which adds worst-group loss and disparity and reaches the
        maps that take it.
    cv : int, splitter or iterable of splits, default=5
        As in [`RecalibratedClassifier`][skcal.RecalibratedClassifier].
    ensemble : "auto" or bool, default="auto"
        As there. Where the wrapper would average its folds' models, it is fitted within
        each fold, which takes ``cv`` more fits each. False judges one model per fold.
    n_jobs : int, default=None
        Workers for the folds and maps.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the fits and the metrics.
    groups : array-like of shape (n_samples,), default=None
        Equal for rows that are not independent. They reach every fold and map, and
        noise is counted by them.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        As in [`audit_utility`][skcal.metrics.audit_utility]; it reaches the maps too.
    features : array-like or DataFrame, default=None
        The columns for maps that use them and for costs that vary by row. By default
        they are ``X``, unless that holds scores.
    params : dict, default=None
        Arguments of the estimator's ``fit``, as in ``cross_validate`` without metadata
        routing. Those with an entry per row are cut to each fold.
    input_type : {"proba", "logits"}, default="proba"
        What ``X`` holds if ``estimator`` is None.
    classes : array-like, default=None
        The label of each column of ``X`` if ``estimator`` is None.
    pos_label : class label, default=None
        The class that the default utility, the sentences and the pictures are about. A
        single column of saved scores is its probability. None is the second of two.
    verbose : bool, default=False
        Whether to show progress bars.

    Returns
    -------
    CalibratorComparison

    See Also
    --------
    skcal.report.validate : A full check of one set of predictions.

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
    names_no_class = utility is None or utility in ("combined", "class_wise")
    utility = pinned(utility)
    every = check_rows(
        X,
        y,
        sample_weight,
        groups=groups,
        sensitive_features=sensitive_features,
        features=features,
        intersect=intersects(*_listed(calibrators)),
    )
    is_refitted = estimator is not None and not isinstance(estimator, FrozenEstimator)
    rows = replace(every, arguments=_check_params(params, is_refitted)).with_weight()
    rows = read_for_audit(rows, weight_type)
    split_params = {} if groups is None else {"groups": every.groups}
    rows, splits = split_observations(rows, cv, split_params, weight_type)
    ensemble = check_ensemble(ensemble)
    if estimator is None:
        refuse_own_declarations(
            _listed(calibrators), input_type, classes, "compare_calibrators"
        )
        held_out = HeldOutScores.of_scores(
            rows, y, sample_weight, groups, input_type, classes, pos_label
        )
    elif input_type != "proba" or classes is not None:
        raise ValueError(
            "input_type and classes describe saved scores. Leave them out, or pass "
            "estimator=None."
        )
    elif isinstance(estimator, FrozenEstimator):
        held_out = HeldOutScores.of_frozen(estimator, rows, "auto")
    else:
        refuse_two_spellings("y", np.unique(rows.y))
        refuse_non_classes(y, rows)
        with unrouted():
            held_out = HeldOutScores.of_folds(
                estimator,
                rows,
                splits,
                np.unique(rows.y),
                "auto",
                n_jobs,
                verbose,
                ensemble,
                rebalance=False,
            )
    held_out = held_out.for_maps(estimator)
    positive = (
        None if pos_label is None else positive_column(pos_label, held_out.classes)
    )
    if utility is None:
        utility = default_utility(held_out.classes, pos_label)
    bind(utility, held_out.classes)
    maps = {UNCALIBRATED: None} | _named(calibrators, utility, len(held_out.classes))

    if is_refitted and (ensemble is True or held_out.spread > WORTH_NESTING):
        folds = averaged_folds(
            estimator, rows, splits, held_out, weight_type, n_jobs, verbose
        )
    else:
        folds = single_folds(held_out, splits, is_refitted)
    tasks = [
        (calibrator, held_out, utility, weight_type, fold)
        for calibrator in maps.values()
        for fold in folds
    ]
    results = run_parallel(_try_map, tasks, n_jobs, verbose, "Maps and folds")

    index = pd.MultiIndex.from_product(
        [maps, range(len(folds))], names=["calibrator", "fold"]
    )
    entries = np.concatenate([fold.test for fold in folds])
    # Repeated splits test a row again, and the pooled audits need each row once.
    first = np.unique(held_out.numbers[entries], return_index=True)[1]
    tested = held_out.rows.take(entries[first])
    pooled = {}
    for number, name in enumerate(maps):
        own = results[number * len(folds) : (number + 1) * len(folds)]
        scores = check_scores(np.concatenate([proba for _, proba in own])[first])
        pooled[name] = replace(
            Sample.of(tested, scores, held_out.classes), positive=positive
        )
    by_fold = pd.DataFrame([metrics for metrics, _ in results], index)
    event = pooled[UNCALIBRATED].pos_label
    drawn = ClassWise(event) if names_no_class and event is not None else None
    sizes = [Observations.of(held_out.rows.take(fold.test)).number for fold in folds]
    is_large = pd.Series(np.tile(sizes, len(maps)) >= MIN_CELL, index)
    return CalibratorComparison._summarise(by_fold, pooled, utility, drawn, is_large)


def _check_params(params: Any, is_refitted: bool) -> dict[str, Any]:
    if params and not is_refitted:
        raise ValueError(
            f"params={sorted(params)} would go unused, since saved scores and a frozen "
            "estimator are not fitted. Leave them out."
        )
    for name in params or ():
        if (short := name.split("__")[-1]) in ("sample_weight", "groups"):
            raise ValueError(
                f"params has {name!r}, which the maps and metrics would not see. Pass "
                f"{short}= to compare_calibrators, which hands it to the estimator too."
            )
    return dict(params or {})


def _listed(calibrators: Any) -> Iterable[Any]:
    maps = calibrators.values() if isinstance(calibrators, dict) else calibrators
    return maps if isinstance(maps, Iterable) else ()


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
    weight_type: str,
    fold: Fold,
) -> tuple[dict[str, float], Array]:
    """Fit a map to a fold's training scores; return its metrics and held-out output."""
    rows = held_out.rows.take(fold.test)
    if calibrator is None:
        proba = check_scores(held_out.scores[fold.test], held_out.input_type).proba()
    else:
        fitted = fold.training.fit_calibrator(calibrator, fold.entries, weight_type)
        features = rows.features if uses_features(fitted) else None
        scored = NewRows(fold.scores, rows.sensitive_features, features)
        proba = mean_calibrated(fitted, scored, held_out.classes)
    sample = Sample.of(rows, check_scores(proba), held_out.classes)
    return _metrics(sample, utility), proba


def _metrics(sample: Sample, utility: Any) -> dict[str, float]:
    audit = audit_sample(sample, utility, n_resamples=FLOOR_DRAWS)
    correct = sample.scores.proba().argmax(axis=1) == sample.y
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
        costs = mean_costs(sample, utility)
        metrics["predicted_cost"], metrics["realized_cost"] = costs
    if sample.sensitive_features is not None:
        metrics |= population_figures(
            population_errors(sample, utility, n_resamples=FLOOR_DRAWS)
        )
    return metrics
