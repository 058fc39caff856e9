"""Probabilities for new class shares, without new labels."""

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._arrays import PROBA_FLOOR, Array, to_numpy
from ._estimator import PredictsByGroup, atomic_fit, resolve_classes
from ._inputs import (
    Sample,
    as_floats,
    check_labels,
    check_new_rows,
    check_rows,
    check_scores,
    listed,
    warn,
)
from ._misreads import names_its_classes
from ._models import (
    classes_of,
    mirror_input,
    mirror_tags,
    reads_scores,
    scores_of,
    unwrap,
    uses_features,
)
from ._noise import FEWEST_CLUSTERS, Observations
from ._softmax import Source, estimate_shares
from .calibrators import (
    ChainedCalibration,
    GroupwiseCalibration,
    InterceptScaling,
    IntervalCalibration,
)
from .calibrators._stacking import lacks_class_bias
from .classifier import RecalibratedClassifier
from .multidistribution._estimator import MinMaxEstimator
from .utilities._tables import by_class, finite_table

__all__ = ["LabelShiftCorrection"]

# The shares count as unknown if classes with this much of the mass are in doubt.
UNIDENTIFIED_MASS = 0.1
# The calibration rows that are taken to stand behind shares that come without a count.
ASSUMED_ROWS, ASSUMED_ROWS_PER_CLASS = 1000, 50


class LabelShiftCorrection(MetaEstimatorMixin, PredictsByGroup):
    """Adjust calibrated probabilities to new class shares, estimated or given.

    Each class's probability is multiplied by its target share over its source share,
    and the row is renormalised. That is right if the model was calibrated at the source
    and each class still looks as it did there.

    Without ``target_prior``, ``fit`` finds the shares under which the unlabelled rows
    are most likely, for up to 5,000 classes. It moves toward them only as far as the
    noise of these rows and of the calibration rows cannot explain. Where the rows
    cannot identify the shares, or contradict label shift, it keeps the source's and
    warns.

    Around a [`RecalibratedClassifier`][skcal.RecalibratedClassifier] it first adds the
    bias that makes each class's total right at the source, so any map will do there.

    Parameters
    ----------
    estimator : FrozenEstimator, default=None
        A calibrated model with ``predict_proba``. With None, ``X`` holds its scores.
    source_prior : array-like, dict, Series or float, default=None
        The class shares, or counts, of the rows that the model was calibrated on. A
        dict or Series is aligned by label, and one number is the share of the second
        of two classes. None takes the shares that a
        [`RecalibratedClassifier`][skcal.RecalibratedClassifier] has recorded.
    target_prior : array-like, dict, Series or float, default=None
        The shares where the model is used, in the same forms. Give the true shares to
        undo undersampling or a case-control design. None estimates them.
    input_type : {"proba", "logits"}, default="proba"
        What ``X`` holds, if there is no estimator.
    classes : array-like, default=None
        The label of each column, if there is no estimator. By default the sorted labels
        of a prior that has labels, or of ``y``, or else 0, 1, ... A single column is
        the second class; if a prior's labels are text, it needs ``classes``.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        What the weights are; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    source_prior_, target_prior_ : ndarray of shape (n_classes,)
        The shares before and after, in the order of ``classes_``.
    classes_ : ndarray of shape (n_classes,)
        The label of each output column.
    calibrator_ : InterceptScaling
        The correction, as a map of probabilities or of the given scores.

    See Also
    --------
    InterceptScaling : The same map from a few labels, for any cause of the shift.
    MultiDistributionCalibrator : With ``over="classes"``, for shares that keep moving.

    Examples
    --------
    >>> from skcal import LabelShiftCorrection
    >>> balanced = LabelShiftCorrection(source_prior=0.5, target_prior=0.1)
    >>> balanced.fit([0.5]).predict_proba([0.5, 0.9])
    array([[0.9, 0.1],
           [0.5, 0.5]])
    >>> unlabelled = [0.1] * 740 + [0.9] * 260
    >>> LabelShiftCorrection(source_prior=0.5).fit(unlabelled).target_prior_.round(2)
    array([0.8, 0.2])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        source_prior: Any = None,
        target_prior: Any = None,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        self.estimator = estimator
        self.source_prior = source_prior
        self.target_prior = target_prior
        self.input_type = input_type
        self.classes = classes
        self.weight_type = weight_type

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        sensitive_features: Any = None,
        features: Any = None,
    ) -> Self:
        """Estimate the class shares of rows from where the model is used.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            The estimator's input, or scores. With ``target_prior``, one row will do.
        y : array-like, default=None
            Not learnt from. It only names columns of scores that nothing else names.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, read as ``weight_type`` says.
        groups : array-like of shape (n_samples,), default=None
            Equal for rows that are not independent, which are then weaker evidence.
        sensitive_features, features : array-like or DataFrame, default=None
            For an estimator that needs them to predict.

        Returns
        -------
        self
        """
        self._check_estimator()
        scores = self._scores(X, sensitive_features, features)
        checked = check_scores(scores, self.input_type)
        self.classes_ = self._classes(scores, checked.n_classes, y)
        self.source_prior_, source = self._source()
        self.calibrator_ = InterceptScaling(
            input_type=self.input_type,
            classes=self.classes_,
            weight_type=self.weight_type,
        )
        unlabelled = self.classes_[np.zeros(len(checked), dtype=int)]
        sample = self.calibrator_._read_sample(scores, unlabelled, sample_weight)
        if self.target_prior is not None:
            target = _check_prior("target_prior", self.target_prior, self.classes_)
            self.target_prior_, step = (
                target,
                float(not np.allclose(target, self.source_prior_)),
            )
        else:
            self._check_totals()
            rows = check_rows(X, unlabelled, groups=groups).take(sample.positions)
            self.target_prior_, step = self._estimate(sample, rows.clusters, source)
        bias = np.log(np.maximum(self.target_prior_, PROBA_FLOOR) / self.source_prior_)
        if source.bias is not None:
            bias += max(step, source.clear_part()) * source.bias
        self.calibrator_.intercept_, self.calibrator_.smoothing_ = (
            bias - bias.mean(),
            0.0,
        )
        mirror_input(
            self, self.calibrator_ if self.estimator is None else self.estimator
        )
        return self

    def predict_proba(
        self, X: Any, *, sensitive_features: Any = None, features: Any = None
    ) -> Array:
        """Return the corrected probabilities, with columns as in ``classes_``."""
        check_is_fitted(self)
        return self.calibrator_.predict_proba(
            self._scores(X, sensitive_features, features)
        )

    def _scores(self, X: Any, sensitive_features: Any, features: Any) -> Any:
        if self.estimator is None:
            return X
        return scores_of(
            self.estimator, check_new_rows(X, sensitive_features, features)
        )

    def _check_estimator(self) -> None:
        if self.estimator is None:
            return
        if not isinstance(self.estimator, FrozenEstimator):
            raise TypeError(
                "LabelShiftCorrection never fits its estimator, and cloning would "
                "reset it. Fit the model, and wrap it in "
                "sklearn.frozen.FrozenEstimator."
            )
        if not hasattr(self.estimator, "predict_proba"):
            raise TypeError(
                "The estimator has no predict_proba. Calibrate it first, with "
                "RecalibratedClassifier."
            )
        if self.input_type != "proba" or self.classes is not None:
            raise ValueError(
                "input_type and classes describe scores in X, but the estimator gives "
                "its own probabilities and classes. Leave them out."
            )

    def _classes(self, scores: Any, n_classes: int, y: Any) -> Array:
        if self.estimator is not None:
            return classes_of(self.estimator)
        # In a pipeline, y is all that says what the step before calls its columns.
        seen = pd.unique(np.ravel(to_numpy(y)))
        named_by_y = len(seen) == n_classes and not pd.isna(seen).any()
        labels = seen if named_by_y else np.arange(n_classes)
        for prior in (self.target_prior, self.source_prior):
            if isinstance(prior, dict | pd.Series) and len(prior) == n_classes:
                named = check_labels(list(prior.keys()), "A prior's labels")
                labels = labels if named.tolist() == list(range(n_classes)) else named
        classes = resolve_classes(labels, n_classes, self.classes, scores=scores, y=y)
        is_open = (
            self.classes is None and not named_by_y and classes.dtype.kind in "OSUT"
        )
        if (
            is_open
            and (*np.shape(scores), 1)[1] == 1
            and not names_its_classes(scores, classes)
        ):
            raise ValueError(
                f"X is one column, and nothing says which of {listed(classes)} it is "
                "about. Pass classes= with that class second."
            )
        return classes

    def _check_totals(self) -> None:
        """Refuse a model whose totals would show a shift on its own source."""
        if self.estimator is None:
            return
        last = unwrap(self.estimator).model
        if isinstance(last, MinMaxEstimator):
            if _is_fitted_for(last, self.source_prior_):
                return
            cause = "is fitted for its worst mixture of groups"
        elif _fits_no_class_bias(last):
            cause = "fits no bias per class"
        else:
            return
        raise ValueError(
            f"{type(last).__name__} {cause}, so its totals need not match "
            "source_prior, and the difference would pass for a shift. Fit it inside "
            "RecalibratedClassifier, use VectorScaling, or pass target_prior."
        )

    def _estimate(
        self, sample: Sample, clusters: Array | None, source: Source
    ) -> tuple[Array, float]:
        """Return the target shares, and how far toward the likeliest ones they lie."""
        proba, prior = sample.scores.proba(), self.source_prior_
        rows = Observations(
            sample.weight, np.minimum(sample.unit_weight, sample.weight), clusters
        )
        commonest = np.argsort(-prior, kind="stable")[:4]
        effect = max(rows.design_effect(proba[:, column]) for column in commonest)
        if rows.are_clustered and len(rows.multiplicity) < FEWEST_CLUSTERS:
            # So few cannot show their spread, and each may be of one class.
            effect = max(sample.size / len(rows.multiplicity), 1.0)
        found = estimate_shares(proba, sample.weight / effect, prior, source)
        target = prior + found.step * (found.shares - prior)
        if (
            max(target @ found.unidentified, prior @ found.unidentified)
            > UNIDENTIFIED_MASS
        ):
            problem = (
                "cannot identify the shares of the classes "
                f"{listed(self.classes_[found.unidentified])}: they are too few, or "
                "the model hardly tells those classes apart"
            )
        elif found.step and found.is_contradicted:
            problem = "fit no mixture of the classes as they were, so more has changed"
        else:
            return target, found.step
        warn(
            f"These rows {problem}. The source shares are kept. Pass target_prior, or "
            "fit InterceptScaling to some labels."
        )
        return prior, 0.0

    def _source(self) -> tuple[Array, Source]:
        """Return the source shares, and what else is known of the calibration rows."""
        model = None if self.estimator is None else unwrap(self.estimator).model
        recorded, given = _recorded_prior(model), self.source_prior
        if given is None and recorded is None:
            raise ValueError(
                "Pass source_prior, the class shares of the rows that the model was "
                "calibrated on. Only a RecalibratedClassifier records them, and one "
                "saved by an earlier release did not."
            )
        prior = _check_prior(
            "source_prior", recorded if given is None else given, self.classes_
        )
        if not prior.all():
            raise ValueError(
                "source_prior gives no share to "
                f"{listed(self.classes_[prior == 0])}, so their probabilities "
                "cannot be rescaled. Give every class a positive share."
            )
        if isinstance(model, RecalibratedClassifier) and model._source is not None:
            source = Source(*model._source)
            if np.allclose(prior, model.source_prior_, atol=0.02):
                return prior, source
            return prior, Source(source.size)
        total = 0 if given is None else pd.Series(given).astype(float).sum()
        # Percentages and small ratios are whole numbers too.
        assumed = max(ASSUMED_ROWS, ASSUMED_ROWS_PER_CLASS * len(prior))
        return prior, Source(float(total) if total > 101 else assumed)

    def _reads_scores(self) -> bool:
        return self.estimator is None or reads_scores(self.estimator)

    def _uses_features(self) -> bool:
        return self.estimator is not None and uses_features(self.estimator)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return mirror_tags(tags, self.estimator)


def _fits_no_class_bias(model: Any) -> bool:
    """Tell whether a fitted map, with all that it holds, treats the classes alike."""
    if isinstance(model, IntervalCalibration):
        return _fits_no_class_bias(unwrap(model.calibrator_).model)
    if isinstance(model, GroupwiseCalibration):
        return _fits_no_class_bias(unwrap(model.pooled_calibrator_).model)
    if isinstance(model, ChainedCalibration):
        return all(
            _fits_no_class_bias(unwrap(each).model) for each in model.calibrators_
        )
    return lacks_class_bias(model)


def _is_fitted_for(model: Any, prior: Array) -> bool:
    """Tell whether a min-max fit's worst case is these class shares."""
    if model.over != "classes":
        return False
    worst = pd.Series(model.group_weights_, model.groups_)
    return np.allclose(worst.reindex(model.classes_), prior, atol=0.02)


def _recorded_prior(model: Any) -> Array | None:
    """Return the shares at which a model's probabilities are right, if it knows."""
    if isinstance(model, LabelShiftCorrection):
        return model.target_prior_
    last, has_bias = (
        getattr(model, "calibrator_", None),
        getattr(model, "_source", None),
    )
    # These two were not fitted to the labels that the wrapper counted.
    if isinstance(last, FrozenEstimator | LabelShiftCorrection) and not has_bias:
        return getattr(last, "target_prior_", None)
    return getattr(model, "source_prior_", None)


def _check_prior(name: str, prior: Any, classes: Array) -> Array:
    """Return shares in class order that sum to 1."""
    if isinstance(prior, Real) and len(classes) == 2:
        prior = [1 - prior, prior]
    labelled = pd.Series(prior) if isinstance(prior, dict) else prior
    as_floats(labelled, name)
    shares = finite_table(name, by_class(name, labelled, classes))
    if shares.shape != classes.shape:
        raise ValueError(
            f"{name} must have one share for each of the {len(classes)} classes; got "
            f"shape {shares.shape}."
        )
    are_counts = shares.any() and (shares == shares.round()).all()
    if shares.min() < 0 or not (are_counts or abs(shares.sum() - 1) < 0.0101):
        raise ValueError(
            f"{name} must hold shares from 0 to 1 that sum to 1, or whole counts; got "
            f"{listed(shares)}, which sum to {shares.sum():.4g}."
        )
    return shares / shares.sum()
