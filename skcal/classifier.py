"""Any classifier, with its probabilities recalibrated."""

from typing import Any, ClassVar, Self

from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from ._fitting import ProbabilityEstimator, atomic_fit
from ._out_of_fold import (
    HeldOutScores,
    TrainingSet,
    class_scores,
    classes_of,
    response_method_of,
)
from ._scores import Array
from ._validation import (
    check_group_columns,
    check_option,
    choose_groups,
    group_columns,
    group_of_each_row,
)
from ._wrapping import (
    fit_arguments,
    mirror_input,
    mirror_tags,
    routing_enabled,
)
from .calibrators import StackedCalibration
from .calibrators._outer import calibrated_proba, fit_calibrator

__all__ = ["RecalibratedClassifier"]

GROUPS_REQUEST = {"sensitive_features": True}


class RecalibratedClassifier(MetaEstimatorMixin, ProbabilityEstimator):
    """Fit a classifier, and a calibration map on its out-of-fold scores.

    ``X`` reaches the estimator untouched, so it may be text, a sparse matrix or a
    DataFrame. ``transform`` gives the calibrated probabilities.

    Parameters
    ----------
    estimator : classifier
        Anything with ``predict_proba`` or ``decision_function``. A
        :class:`~sklearn.frozen.FrozenEstimator` is not refitted and needs no folds;
        fit on rows that it has not seen.
    calibrator : calibration map, default=None
        None is :class:`StackedCalibration`. Its ``input_type`` and ``classes`` are set
        for you.
    cv : int, splitter or iterable of splits, default=5
        The folds for the out-of-fold scores. An integer gives stratified folds without
        shuffling. The test sets need not partition the rows; a row counts once.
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
        The estimator, fitted to all rows.
    calibrator_ : calibration map
        The fitted map.
    classes_ : ndarray of shape (n_classes,)
        The label of each output column.
    response_method_ : str
        The method of ``estimator_`` that gives the scores.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from skcal import RecalibratedClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> RecalibratedClassifier(SVC()).fit(X, y).predict_proba(X[:1]).round(0)
    array([[1., 0., 0.]])
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True, **GROUPS_REQUEST}
    __metadata_request__transform: ClassVar = GROUPS_REQUEST
    __metadata_request__predict: ClassVar = GROUPS_REQUEST
    __metadata_request__predict_proba: ClassVar = GROUPS_REQUEST
    __metadata_request__predict_log_proba: ClassVar = GROUPS_REQUEST

    def __init__(
        self,
        estimator: Any,
        calibrator: Any = None,
        *,
        cv: Any = 5,
        response_method: str = "auto",
        sensitive_column: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.calibrator = calibrator
        self.cv = cv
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
        **params: Any,
    ) -> Self:
        """Fit the estimator and the map.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Whatever the estimator takes.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the map and the estimator; in a pipeline, its final step.
        sensitive_features : array-like, default=None
            Group membership. Calibrators that use no groups ignore it, so that one
            search can hold both kinds.
        **params
            ``groups`` for the splitter, and arguments of the estimator's ``fit``. With
            metadata routing on, they go to whichever requests them.

        Returns
        -------
        self
        """
        methods = ("auto", "predict_proba", "decision_function")
        check_option("response_method", self.response_method, methods)
        data = TrainingSet.checked(X, y, sample_weight)
        groups = choose_groups(X, self.sensitive_column, sensitive_features)
        calibrator = (
            StackedCalibration() if self.calibrator is None else self.calibrator
        )
        self._group_columns = group_columns(groups)
        groups = group_of_each_row(groups, len(data.y))
        fit_params, split_params = self._route(data.weight, groups, params)

        if isinstance(self.estimator, FrozenEstimator):
            self.estimator_ = self.estimator
            held_out = HeldOutScores.of_frozen(
                self.estimator, data, self.response_method
            )
        else:
            self.estimator_ = data.fit(clone(self.estimator), fit_params)
            held_out = HeldOutScores.of_folds(
                self.estimator,
                data,
                data.splits(self.cv, split_params),
                classes_of(self.estimator_),
                response_method_of(self.estimator_, self.response_method),
                fit_params,
                self.n_jobs,
                self.verbose,
            )
        self.classes_, self.response_method_ = held_out.classes, held_out.method
        entries = held_out.first_entries()
        rows = held_out.rows[entries]
        self.calibrator_ = fit_calibrator(
            calibrator,
            held_out.scores[entries],
            data.y[rows],
            input_type=held_out.input_type,
            classes=self.classes_,
            weight=None if data.weight is None else data.weight[rows],
            groups=None if groups is None else groups[rows],
        )
        mirror_input(self, self.estimator_)
        return self

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> Array:
        """Return calibrated probabilities, with columns as in ``classes_``.

        Only a per-group calibrator needs ``sensitive_features``, here and in the other
        methods that predict, and not even that if ``sensitive_column`` is set.
        """
        check_is_fitted(self)
        check_group_columns(sensitive_features, self._group_columns)
        scores = class_scores(self.estimator_, X, self.response_method_, self.classes_)
        return calibrated_proba(
            self.calibrator_,
            scores,
            self.classes_,
            choose_groups(X, self.sensitive_column, sensitive_features),
        )

    def transform(self, X: Any, *, sensitive_features: Any = None) -> Array:
        """Return the probabilities, in the container chosen with ``set_output``."""
        return self.predict_proba(X, sensitive_features=sensitive_features)

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Array:
        """Fit, and return the probabilities of the training rows.

        The estimator has seen these rows, so they are not out-of-fold predictions.
        """
        groups = params.get("sensitive_features")
        return self.fit(X, y, **params).predict_proba(X, sensitive_features=groups)

    def predict(self, X: Any, *, sensitive_features: Any = None) -> Array:
        """Return the most probable class of each row, after calibration."""
        proba = self.predict_proba(X, sensitive_features=sensitive_features)
        return self._most_probable(proba)

    def predict_log_proba(self, X: Any, *, sensitive_features: Any = None) -> Array:
        """Return the logarithm of the probabilities, which is always finite."""
        return self._log(self.predict_proba(X, sensitive_features=sensitive_features))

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

    def _route(
        self, weight: Array | None, groups: Any, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the keyword arguments of the estimator's fit and of the splitter."""
        if isinstance(self.estimator, FrozenEstimator):
            if unused := set(params) - {"groups"}:
                raise TypeError(
                    f"A frozen estimator is not fitted, so {sorted(unused)} would go "
                    "unused. Leave them out."
                )
            return {}, {}
        # Also with routing on, where it refuses weights that would go nowhere.
        own = fit_arguments(self.estimator, weight, groups)
        if routing_enabled():
            metadata = {"sample_weight": weight, "sensitive_features": groups}
            given = {k: v for k, v in metadata.items() if v is not None}
            routed = process_routing(self, "fit", **given, **params)
            return dict(routed["estimator"]["fit"]), dict(routed["splitter"]["split"])
        split_params = {"groups": params.pop("groups")} if "groups" in params else {}
        return params | own, split_params

    def __sklearn_tags__(self) -> Tags:
        return mirror_tags(super().__sklearn_tags__(), self.estimator)
