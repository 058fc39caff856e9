"""Any classifier, with its probabilities recalibrated."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from ._arrays import Array, Tensor, like_input, to_numpy
from ._estimator import PredictsByGroup, atomic_fit, routing_enabled
from ._inputs import (
    NewRows,
    Rows,
    check_flag,
    check_new_rows,
    check_option,
    check_population_columns,
    check_rows,
    choose_populations,
    encode_labels,
    is_multilabel,
    population_columns,
    refuse_two_spellings,
)
from ._misreads import label_names
from ._models import (
    HeldOutScores,
    check_model,
    classes_of,
    declared_names,
    features_or_X,
    fit_model,
    mirror_input,
    mirror_tags,
    response_method_of,
    scores_of,
    split_rows,
    unwrap,
    uses_features,
    weight_keyword,
)
from ._noise import WEIGHT_TYPES
from .calibrators import (
    MultilabelCalibration,
    SplineScaling,
    StackedCalibration,
    TemperatureScaling,
)
from .multidistribution._estimator import held_min_max

__all__ = ["RecalibratedClassifier"]


class RecalibratedClassifier(MetaEstimatorMixin, PredictsByGroup):
    """Fit a classifier, and a calibration map on its out-of-fold scores.

    ``X`` reaches the estimator untouched, so it may be text, a sparse matrix or a
    DataFrame. ``transform`` gives the calibrated probabilities.

    Parameters
    ----------
    estimator : classifier
        Anything with ``predict_proba`` or ``decision_function``. A
        ``FrozenEstimator`` is not refitted and needs no folds;
        fit on rows that it has not seen.
    calibrator : calibration map, default=None
        None is [`StackedCalibration`][skcal.StackedCalibration]. Its ``input_type`` and
        ``classes`` are set for you.
    cv : int, splitter or iterable of splits, default=5
        The folds for the out-of-fold scores. An integer gives stratified folds without
        shuffling, which keep ``groups`` whole. The test sets need not partition the
        rows; a row counts once.
    ensemble : bool, default=False
        Whether to keep the folds' models and average their calibrated probabilities,
        instead of refitting on all rows. They share one map.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        How the map reads ``sample_weight``; ``"auto"`` leaves that to the map.
    response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
        ``"auto"`` prefers ``predict_proba``. Margins are read as logits.
    sensitive_column : str, int or list of them, default=None
        The columns of ``X`` that hold group membership, for a calibrator that uses it.
    n_jobs : int, default=None
        Workers for the folds.
    verbose : bool, default=False
        Whether to show a progress bar over the folds.

    Attributes
    ----------
    estimator_ : classifier
        The estimator, fitted to all rows, unless ``ensemble`` is set.
    estimators_ : list of classifiers
        The model of each fold, if ``ensemble`` is set.
    calibrator_ : calibration map
        The fitted map.
    classes_ : ndarray of shape (n_classes,)
        The label of each output column.
    source_prior_ : ndarray of shape (n_classes,)
        The class shares that the map was fitted for, which
        [`LabelShiftCorrection`][skcal.LabelShiftCorrection] starts from. A class with
        no row counts as half a row.
    response_method_ : str
        The method of ``estimator_`` that gives the scores.

    See Also
    --------
    skcal.StackedCalibration
    skcal.model_selection.compare_calibrators

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from skcal import RecalibratedClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> RecalibratedClassifier(SVC()).fit(X, y).predict_proba(X[:1]).round(0)
    array([[1., 0., 0.]])
    """

    _own_features = False

    def __init__(
        self,
        estimator: Any,
        calibrator: Any = None,
        *,
        cv: Any = 5,
        ensemble: bool = False,
        weight_type: str = "auto",
        response_method: str = "auto",
        sensitive_column: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.calibrator = calibrator
        self.cv = cv
        self.ensemble = ensemble
        self.weight_type = weight_type
        self.response_method = response_method
        self.sensitive_column = sensitive_column
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        groups: Any = None,
        features: Any = None,
        **params: Any,
    ) -> Self:
        """Fit the estimator and the map.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Whatever the estimator takes.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Labels. For a multilabel matrix of 0 and 1, which may be sparse, the
            calibrator becomes the shared map of a
            [`MultilabelCalibration`][skcal.MultilabelCalibration], and ``predict``
            marks the labels whose probability is above one half.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the map and the estimator; in a pipeline, its final step.
        sensitive_features : array-like, default=None
            Group membership. Calibrators that use no groups ignore it, so that one
            search can hold both kinds.
        groups : array-like of shape (n_samples,), default=None
            Equal for rows that are not independent. They reach the folds, the map and
            any search inside, with metadata routing on or off.
        features : array-like or DataFrame, default=None
            The columns for a map that uses them. If given here, they must be given at
            prediction too. If not, the map reads ``X``, here and there.
        **params
            Arguments of the estimator's ``fit``. With metadata routing on, they go to
            whichever of the estimator and the splitter requests them.

        Returns
        -------
        self
        """
        methods = ("auto", "predict_proba", "decision_function")
        check_option("response_method", self.response_method, methods)
        check_option("weight_type", self.weight_type, WEIGHT_TYPES)
        membership = choose_populations(X, self.sensitive_column, sensitive_features)
        self._group_columns, self._own_features = population_columns(membership), False
        multilabel = is_multilabel_map(self.calibrator) or is_multilabel(y)
        rows = check_rows(
            X,
            y,
            sample_weight,
            groups=groups,
            sensitive_features=membership,
            features=features,
            multilabel=multilabel,
        )
        names = label_names(rows.y.shape[1], None, y, None) if multilabel else None
        held_out = self._held_out_scores(rows, params).for_maps(self.estimator)
        calibrator = self.calibrator
        if names is not None:
            held_out = held_out._replace(classes=names)
            if not is_multilabel_map(calibrator):
                calibrator = MultilabelCalibration(calibrator)
        elif calibrator is None:
            calibrator = StackedCalibration()
        self.classes_, self.response_method_ = held_out.classes, held_out.method
        entries = held_out.first_entries()
        self.calibrator_ = held_out.fit_calibrator(
            calibrator, entries, self.weight_type
        )
        self._own_features = features is not None and uses_features(self.calibrator_)
        if not multilabel:
            self.source_prior_ = self._source_prior(held_out, entries)
        mirror_input(self, self._models()[0])
        return self

    def predict_proba(
        self, X: Any, *, sensitive_features: Any = None, features: Any = None
    ) -> Array:
        """Return calibrated probabilities, with columns as in ``classes_``.

        Only a per-group calibrator needs ``sensitive_features``, here and in the other
        methods that predict, and not even that if ``sensitive_column`` is set.
        """
        check_is_fitted(self)
        check_population_columns(sensitive_features, self._group_columns)
        membership = choose_populations(X, self.sensitive_column, sensitive_features)
        rows = check_new_rows(X, sensitive_features, features)
        for_map, multilabel = (
            self._map_features(rows),
            is_multilabel_map(self.calibrator_),
        )

        def calibrated(model: Any) -> Tensor:
            method, classes = self.response_method_, self.classes_
            scores = scores_of(model, rows, method, classes, multilabel=multilabel)
            if multilabel:
                return self.calibrator_.predict_proba(scores)
            scored = NewRows(scores, membership, for_map)
            return scores_of(self.calibrator_, scored, classes=classes)

        first, *others = self._models()
        if not others:
            return like_input(calibrated(first), X)
        total = sum(map(calibrated, others), calibrated(first))
        return like_input(total / (1 + len(others)), X)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata to the estimator and the splitter."""

        def to(callee: str) -> MethodMapping:
            mapping = MethodMapping().add(caller="fit", callee=callee)
            return mapping.add(caller="fit_transform", callee=callee)

        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if not isinstance(self.estimator, FrozenEstimator):
            router.add(estimator=self.estimator, method_mapping=to("fit"))
            router.add(splitter=self.cv, method_mapping=to("split"))
        return router

    def _accuracy(self, X: Any, y: Any, sample_weight: Any, **metadata: Any) -> float:
        if is_multilabel_map(self.calibrator_):
            label_names(len(self.classes_), declared_names(self), y, None)
        return super()._accuracy(X, y, sample_weight, **metadata)

    def _most_probable(self, proba: Tensor) -> Tensor:
        if is_multilabel_map(self.calibrator_):
            return self.calibrator_._most_probable(proba)
        return super()._most_probable(proba)

    def _held_out_scores(self, rows: Rows, params: dict[str, Any]) -> HeldOutScores:
        """Fit the estimator, and score rows with copies that did not train on them."""
        ensemble, method = check_flag("ensemble", self.ensemble), self.response_method
        if isinstance(self.estimator, FrozenEstimator):
            if ensemble:
                raise ValueError(
                    "ensemble=True averages the models of the folds, and a frozen "
                    "estimator has none. Leave out ensemble, or unfreeze it."
                )
            if params:
                raise TypeError(
                    f"A frozen estimator is not fitted, so {sorted(params)} would go "
                    "unused. Leave them out."
                )
            self.estimator_ = self.estimator
            return HeldOutScores.of_frozen(self.estimator, rows.with_weight(), method)

        check_model(self.estimator)
        fit_params, split_params = self._route(rows, params)
        every = replace(rows, arguments=fit_params)
        rows = every.with_weight()
        if len(classes := np.unique(rows.y)) < 2:
            raise ValueError(
                "y holds only one class. A classifier needs rows of two or more."
            )
        refuse_two_spellings("y", classes)
        if not ensemble:
            # A kernel must keep the columns that new rows will come with.
            pairwise = get_tags(self.estimator).input_tags.pairwise
            self.estimator_ = fit_model(
                clone(self.estimator),
                every if pairwise else rows,
                rows.whole_X if pairwise else None,
            )
            if rows.y.ndim == 1:
                classes = classes_of(self.estimator_)
                method = response_method_of(self.estimator_, method)
        elif get_tags(self.estimator).input_tags.pairwise:
            raise ValueError(
                "With ensemble=True each model would need its own columns of the "
                "precomputed kernel. Leave out ensemble."
            )
        splits = split_rows(rows, self.cv, split_params)
        held_out = HeldOutScores.of_folds(
            self.estimator,
            rows,
            splits,
            classes,
            method,
            self.n_jobs,
            self.verbose,
            ensemble,
        )
        if ensemble:
            self.estimators_ = list(held_out.models)
        return held_out

    def _route(
        self, rows: Rows, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the arguments of the estimator's fit and of the splitter."""
        if not routing_enabled():
            # A splitter that ignores the groups says so, if it is given them.
            return params, {} if rows.groups is None else {"groups": rows.groups}
        given = {
            "sample_weight": rows.weight if rows.weighted else None,
            "sensitive_features": rows.sensitive_features,
            "groups": rows.groups,
        }
        given = {name: value for name, value in given.items() if value is not None}
        if rows.weighted and not get_routing_for_object(self.estimator).consumes(
            "fit", ["sample_weight"]
        ):
            # This refuses weights that could go nowhere.
            weight_keyword(self.estimator)
        routed = process_routing(self, "fit", **given, **params)
        return dict(routed["estimator"]["fit"]), dict(routed["splitter"]["split"])

    def _map_features(self, rows: NewRows) -> Any:
        """Return what the map read in fit: the caller's features, or else ``X``."""
        if not self._own_features:
            needed = uses_features(self.calibrator_)
            return features_or_X(self.estimator, rows.X, None) if needed else None
        if rows.features is None:
            raise ValueError(
                "The map was fitted with features=, and X cannot stand in for them. "
                "Pass features= here too. In a search, turn metadata routing on and "
                "use a scorer from skcal.model_selection."
            )
        return rows.features

    def _uses_features(self) -> bool:
        return self._own_features or uses_features(self.estimator)

    def _source_prior(self, held_out: HeldOutScores, entries: Array) -> Array:
        """Return the class shares at which the calibrated probabilities are right."""
        rows, fitted = held_out.rows.take(entries), self.calibrator_
        labels, weight = rows.y, rows.weight
        robust = held_min_max(fitted)
        by_class = robust is not None and robust.over == "classes"
        if robust is not None and by_class:
            # Its probabilities are those of the worst-case shares.
            labels, weight = robust.groups_, robust.group_weights_
        codes = encode_labels(labels, self.classes_)
        shares = np.bincount(codes, weight, len(self.classes_)) / weight.sum()
        shares[shares == 0] = 0.5 / max(rows.size, len(rows))
        free = robust is fitted or type(fitted) in (TemperatureScaling, SplineScaling)
        if free and not by_class and not uses_features(fitted):
            # Their mean output need not be the labels' shares, and a correction would
            # take the difference for a shift.
            some = slice(None, None, 1 + len(rows) * len(shares) // 10**6)
            proba = to_numpy(fitted.predict_proba(held_out.scores[entries[some]]))
            mean = np.average(proba, axis=0, weights=weight[some])
            if (abs(mean - shares) > 4 * np.sqrt(shares / len(proba))).any():
                return mean
        return shares / shares.sum()

    def _models(self) -> list[Any]:
        return getattr(self, "estimators_", None) or [self.estimator_]

    def __sklearn_tags__(self) -> Tags:
        return mirror_tags(super().__sklearn_tags__(), self.estimator)


def is_multilabel_map(calibrator: Any) -> bool:
    """Tell whether a calibrator gives a probability for each of several labels."""
    return isinstance(unwrap(calibrator).model, MultilabelCalibration)
