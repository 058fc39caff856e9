"""Any classifier, with its probabilities recalibrated."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._arrays import PROBA_FLOOR, Array, Tensor, like_input, to_numpy
from ._estimator import (
    PREDICTION_METADATA,
    PredictsByGroup,
    atomic_fit,
    routing_enabled,
)
from ._inputs import (
    NewRows,
    OwnWeight,
    Rows,
    check_new_rows,
    check_option,
    check_population_columns,
    check_rows,
    choose_populations,
    encode_labels,
    is_multilabel,
    population_columns,
)
from ._misreads import label_names
from ._models import (
    HeldOutScores,
    check_ensemble,
    check_model,
    declared_names,
    features_or_X,
    fit_serving,
    intersects,
    mean_calibrated,
    mirror_input,
    mirror_tags,
    refuse_non_classes,
    scores_of,
    split_rows,
    unwrap,
    uses_features,
    weight_keyword,
)
from ._noise import WEIGHT_TYPES, as_evidence, needs_weight_type, read_for_audit
from ._softmax import Source
from .calibrators import (
    MultilabelCalibration,
    StackedCalibration,
)
from .calibrators._multicalibration import blind_to

__all__ = ["RecalibratedClassifier"]

# What a later correction needs of the source is measured on no more than this.
SOURCE_ROWS, SOURCE_ENTRIES = 50_000, 2**22


def _has_intervals(wrapper: Any) -> bool:
    calibrator = getattr(wrapper, "calibrator_", wrapper.calibrator)
    steps, last, _ = unwrap(calibrator)
    return not steps and hasattr(last, "predict_interval")


class RecalibratedClassifier(MetaEstimatorMixin, PredictsByGroup):
    """Fit a classifier, and a calibration map on its out-of-fold scores.

    ``X`` reaches the estimator untouched, so it may be text, a sparse matrix or a
    DataFrame. ``transform`` gives the calibrated probabilities, and ``fit_transform``
    those of models that did not train on each row.

    Parameters
    ----------
    estimator : classifier
        Anything with ``predict_proba`` or ``decision_function``. A
        ``FrozenEstimator`` is not refitted and needs no folds;
        fit on rows that it has not seen. A search is run once, and its choice is
        calibrated.
    calibrator : calibration map, default=None
        None is [`StackedCalibration`][skcal.StackedCalibration]. Its ``input_type`` and
        ``classes`` are set for you.
    cv : int, splitter or iterable of splits, default=5
        The folds for the out-of-fold scores. An integer deals runs of neighbouring rows
        to the folds in turn, and keeps ``groups`` and exact copies whole. The test sets
        of a splitter need not partition the rows; a row counts once. One whose scores
        would mislead the map is refused.
    ensemble : "auto" or bool, default="auto"
        Whether to predict by the mean of the folds' calibrated models, which share one
        map, or by a fit to all rows. ``"auto"`` makes that fit too, and averages unless
        the folds' models agree or cannot be averaged.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        How the map reads ``sample_weight``; ``"auto"`` leaves that to the map.
    response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
        ``"auto"`` prefers ``predict_proba``. Margins are read as logits.
    sensitive_column : str, int or list of them, default=None
        The columns of ``X`` that hold group membership, for a calibrator that uses it.
        ``Multicalibration`` reads them only if its ``columns`` name them.
    n_jobs : int, default=None
        Workers for the folds.
    verbose : bool, default=False
        Whether to show a progress bar over the folds.

    Attributes
    ----------
    estimator_ : classifier
        The estimator, fitted to all rows, unless ``ensemble`` is True.
    estimators_ : list of classifiers
        The folds' models, if they are the ones that predict.
    calibrator_ : calibration map
        The fitted map.
    classes_ : ndarray of shape (n_classes,)
        The label of each output column.
    source_prior_ : ndarray of shape (n_classes,)
        The class shares of the calibration rows, which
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
    _source: tuple[Any, ...] | None = None

    def __init__(
        self,
        estimator: Any,
        calibrator: Any = None,
        *,
        cv: Any = 5,
        ensemble: bool | str = "auto",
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
        given = {
            "sensitive_features": sensitive_features,
            "groups": groups,
            "features": features,
        }
        self._fit(X, y, sample_weight, given, params)
        return self

    @atomic_fit
    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Array:
        """Fit, and return each row's probabilities from a model that did not see it.

        The next step of a pipeline so trains on probabilities like those of new rows,
        and the result differs from ``fit(X, y).transform(X)``. A row that every fold
        trains on gets the shares of the classes. ``fit_params`` are as in ``fit``.
        """
        sample_weight = fit_params.pop("sample_weight", None)
        given = {
            name: fit_params.pop(name, None)
            for name in ("groups", *PREDICTION_METADATA)
        }
        rows, held_out = self._fit(X, y, sample_weight, given, fit_params)
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if is_frozen and not uses_features(self.calibrator_):
            return self._proba(X, **given)
        proba = np.tile(self._class_shares(rows), (len(rows), 1))
        entries = held_out.first_entries()
        proba[held_out.rows.positions[entries]] = self._out_of_fold(held_out, entries)
        if not rows.weight.all() and not get_tags(self.estimator).input_tags.pairwise:
            unseen = rows.take(rows.weight == 0)
            metadata = {
                "features": unseen.features,
                "sensitive_features": unseen.sensitive_features,
            }
            proba[unseen.positions] = to_numpy(self._proba(unseen.X, **metadata))
        return like_input(proba, X)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        given: dict[str, Any],
        params: dict[str, Any],
    ) -> tuple[Rows, HeldOutScores]:
        methods = ("auto", "predict_proba", "decision_function")
        check_option("response_method", self.response_method, methods)
        check_option("weight_type", self.weight_type, WEIGHT_TYPES)
        membership = choose_populations(
            X, self.sensitive_column, given["sensitive_features"]
        )
        self._group_columns = population_columns(given["sensitive_features"])
        self._own_features = False
        multilabel = is_multilabel_map(self.calibrator) or is_multilabel(y)
        metadata: dict[str, Any] = given | {
            "sensitive_features": membership,
            "intersect": intersects(self),
        }
        rows = check_rows(X, y, sample_weight, multilabel=multilabel, **metadata)
        names = label_names(rows.y.shape[1], None, y, None) if multilabel else None
        held_out = self._fit_models(rows, y, sample_weight, params).for_maps(
            self.estimator
        )
        if names is not None:
            held_out = held_out._replace(classes=names)
        self.classes_, self.response_method_ = held_out.classes, held_out.method
        entries = held_out.first_entries()
        self.calibrator_ = held_out.fit_calibrator(
            self._map_for(rows), entries, self.weight_type
        )
        self._own_features = rows.whole_features is not None and uses_features(
            self.calibrator_
        )
        if not multilabel:
            self._record_source(held_out, entries)
        mirror_input(self, self._models()[0])
        return rows, held_out

    def _map_for(self, rows: Rows) -> Any:
        """Return the unfitted map for these rows."""
        calibrator = self.calibrator
        if rows.y.ndim == 2:
            return (
                calibrator
                if is_multilabel_map(calibrator)
                else MultilabelCalibration(calibrator)
            )
        if calibrator is None:
            return StackedCalibration()
        return blind_to(calibrator, self.sensitive_column, rows)

    def _class_shares(self, rows: Rows) -> Array:
        if rows.y.ndim == 2:
            return np.average(rows.y, axis=0, weights=rows.weight)
        return self.source_prior_

    def _out_of_fold(self, held_out: HeldOutScores, entries: Array) -> Array:
        """Calibrate held-out scores; a map of features must not know them either."""
        if not uses_features(self.calibrator_):
            return held_out.calibrated(self.calibrator_, entries)
        rows = held_out.rows.take(entries)
        # A row that no fold holds out keeps the probabilities of the whole map.
        proba = held_out.calibrated(self.calibrator_, entries)
        for train, test in split_rows(replace(rows, whole_X=rows.whole_features), None):
            fitted = held_out.fit_calibrator(
                self.calibrator_, entries[train], self.weight_type
            )
            proba[test] = held_out.calibrated(fitted, entries[test])
        return proba

    def predict_proba(
        self, X: Any, *, sensitive_features: Any = None, features: Any = None
    ) -> Array:
        """Return calibrated probabilities, with columns as in ``classes_``.

        Only a per-group calibrator needs ``sensitive_features``, here and in the other
        methods that predict, and not even that if ``sensitive_column`` is set.
        """
        scored = self._scored(X, sensitive_features, features)
        multilabel = is_multilabel_map(self.calibrator_)
        return like_input(
            mean_calibrated(self.calibrator_, scored, self.classes_, multilabel), X
        )

    @available_if(_has_intervals)
    def predict_interval(
        self, X: Any, confidence: float = 0.9, *, features: Any = None
    ) -> tuple[Array, Array]:
        """Return the intervals of [`IntervalCalibration`][skcal.IntervalCalibration].

        Where several models predict, their ends are averaged as their probabilities
        are.
        """
        scored = self._scored(X, None, features)
        ends = [
            unwrap(self.calibrator_).model.predict_interval(
                each, confidence, features=scored.features
            )
            for each in scored.X
        ]
        lower, upper = (
            like_input(sum(each) / len(ends), X) for each in zip(*ends, strict=True)
        )
        return lower, upper

    def _scored(self, X: Any, sensitive_features: Any, features: Any) -> NewRows:
        """Return what the map reads of new rows, with a list of each model's scores."""
        check_is_fitted(self)
        check_population_columns(sensitive_features, self._group_columns)
        membership = choose_populations(X, self.sensitive_column, sensitive_features)
        rows = check_new_rows(X, sensitive_features, features)
        return NewRows(self._scores(rows), membership, self._map_features(rows))

    def _scores(self, rows: NewRows) -> list[Tensor]:
        method, multilabel = self.response_method_, is_multilabel_map(self.calibrator_)
        return [
            scores_of(model, rows, method, self.classes_, multilabel=multilabel)
            for model in self._models()
        ]

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata to the estimator and the splitter."""

        def to(callee: str) -> MethodMapping:
            mapping = MethodMapping().add(caller="fit", callee=callee)
            return mapping.add(caller="fit_transform", callee=callee)

        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if not isinstance(self.estimator, FrozenEstimator | None):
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

    def _fit_models(
        self, rows: Rows, y: Any, sample_weight: Any, params: dict[str, Any]
    ) -> HeldOutScores:
        """Fit the estimator, and score rows with copies that did not train on them."""
        ensemble = check_ensemble(self.ensemble)
        if isinstance(self.estimator, FrozenEstimator):
            if ensemble is True:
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
            return HeldOutScores.of_frozen(
                self.estimator, rows.with_weight(), self.response_method
            )

        check_model(self.estimator)
        if rows.y.ndim == 1:
            refuse_non_classes(y, rows.with_weight())
        fit_params, split_params = self._route(rows, params)
        held_out, refit, averaged = fit_serving(
            self.estimator,
            replace(rows, arguments=fit_params),
            self.cv,
            split_params,
            ensemble=ensemble,
            weight_type=self.weight_type,
            method=self.response_method,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        if refit is not None:
            self.estimator_ = refit
        if averaged:
            self.estimators_ = averaged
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
        to_fit = routed["estimator"]["fit"].items()
        fit_params = {k: OwnWeight if v is rows.weight else v for k, v in to_fit}
        return fit_params, dict(routed["splitter"]["split"])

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

    def _record_source(self, held_out: HeldOutScores, entries: Array) -> None:
        """Note what a correction for new class shares must know of these rows."""
        rows = held_out.rows.take(entries)
        codes = encode_labels(rows.y, self.classes_)
        shares = np.bincount(codes, rows.weight, len(self.classes_)) / rows.size
        shares[shares == 0] = 0.5 / max(rows.size, len(rows))
        self.source_prior_ = shares / shares.sum()
        n_rows = min(len(rows), max(SOURCE_ENTRIES // len(shares), 1), SOURCE_ROWS)
        some = np.sort(np.random.default_rng(0).permutation(len(rows))[:n_rows])
        sample = held_out.take(entries[some]).as_sample()
        reading = "sampling" if needs_weight_type(sample) else self.weight_type
        weight = as_evidence(read_for_audit(sample, reading)).weight
        source = Source(float(weight.sum()))
        # A map of features knows its own rows too well to be measured on them.
        if not uses_features(self.calibrator_):
            proba = to_numpy(held_out.calibrated(self.calibrator_, entries[some]))
            source = Source.of(
                np.maximum(proba, PROBA_FLOOR), sample.y, weight, self.source_prior_
            )
        self._source = tuple(source)

    def _models(self) -> list[Any]:
        return getattr(self, "estimators_", None) or [self.estimator_]

    def __sklearn_tags__(self) -> Tags:
        return mirror_tags(super().__sklearn_tags__(), self.estimator)


def is_multilabel_map(calibrator: Any) -> bool:
    """Tell whether a calibrator gives a probability for each of several labels."""
    return isinstance(unwrap(calibrator).model, MultilabelCalibration)
