"""The base class of calibration maps."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays import (
    BLOCK_ENTRIES,
    NUMPY,
    PROBA_FLOOR,
    Array,
    Scores,
    Tensor,
    like_input,
    namespace,
)
from .._estimator import Block, ProbabilityEstimator, atomic_fit, check_sample, takes
from .._inputs import (
    INPUT_TYPES,
    Sample,
    check_features,
    check_new_scores,
    check_option,
    check_scores,
    impossible_level,
    index_rows,
    plainly_probabilities,
    zeros_are_masks,
)
from .._misreads import check_column_names
from .._noise import as_evidence, read_for_fit
from .._softmax import WeightedProblem

SHORT_ROW = 6


class BaseCalibrator(ProbabilityEstimator):
    """Base class of calibration maps: classifiers whose ``X`` holds class scores.

    A subclass defines two methods, and inherits input checks, label handling, weights,
    blocked prediction and the scikit-learn API:

    - ``_fit_map(proba, y, sample_weight)`` stores what it learns in attributes that
      end in an underscore. ``proba`` is a float64 ``(n, n_classes)`` matrix, ``y``
      holds column indices, and the weights are positive and count as repeated rows.
    - ``_apply_map(proba)`` returns non-negative values of the same shape, treating
      each row by itself. The rows are normalised afterwards.

    Parameters
    ----------
    input_type : {"proba", "logits"}, default="proba"
        What ``X`` holds. A single column is the second class of a binary problem.
    classes : array-like, default=None
        The label of each column. By default the sorted labels of ``y`` if there is
        one per column, or else column indices if the labels are integers from 0.
        scikit-learn's own scorers, such as ``"neg_log_loss"``, assume sorted classes;
        with another order, use ``calibration_scorer(log_loss)``.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        What ``sample_weight`` holds. Counts are repeated rows. With sampling weights,
        such as those of a survey, each row is one observation and the scale of the
        weights does not matter. ``"auto"`` tells them apart from the rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The label of each input and output column.
    input_type_ : str
        The input type that the map was fitted on and expects.

    See Also
    --------
    skcal.ChainedCalibration
    skcal.RecalibratedClassifier

    Examples
    --------
    >>> import numpy as np
    >>> from skcal import BaseCalibrator
    >>> class PriorShift(BaseCalibrator):
    ...     def _fit_map(self, proba, y, sample_weight):
    ...         seen = np.bincount(y, sample_weight, minlength=proba.shape[1])
    ...         self.ratio_ = seen / (sample_weight @ proba)
    ...
    ...     def _apply_map(self, proba):
    ...         return proba * self.ratio_
    >>> PriorShift().fit([0.5] * 4, ["no", "no", "no", "yes"]).transform([0.5])
    array([[0.75, 0.25]])
    """

    _keeps_masks = False

    def __init__(
        self,
        *,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        self.input_type = input_type
        self.classes = classes
        self.weight_type = weight_type

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        features: Any = None,
    ) -> Self:
        """Fit the map to scores that the model did not train on.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_classes) or (n_samples,)
            Class scores.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, read as ``weight_type`` says.
        groups : array-like of shape (n_samples,), default=None
            Equal for rows that are not independent. No fold splits a group, and the
            sample size shrinks by the correlation within groups.
        features : array-like or DataFrame, default=None
            The rows' own columns, for a map that uses them.

        Returns
        -------
        self
        """
        self._fit(
            self._read_sample(X, y, sample_weight, groups=groups, features=features)
        )
        self._warn_of_bounds()
        return self

    def predict_proba(self, X: Any, *, features: Any = None) -> Array:
        """Return calibrated probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_classes) or (n_samples,)
            Class scores, of the type that the map was fitted on.
        features : array-like or DataFrame, default=None
            As in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Positive float64 rows that sum to 1, with columns as in ``classes_``.
            Under scikit-learn's ``array_api_dispatch``, a tensor gives a tensor.
        """
        scores = self._read_new_scores(X)
        return like_input(self._predict(scores, check_features(features, X)), X)

    def _fit_map(self, proba: Array, y: Array, sample_weight: Array) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _fit_map.")

    def _apply_map(self, proba: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_map.")

    # skcal's own maps override _fit and _apply instead, to read scores in blocks.

    def _fit(self, sample: Sample) -> None:
        proba = np.array(sample.scores.proba())
        self._fit_map(proba, sample.y.copy(), sample.weight.copy())

    def _apply(self, block: Block, features: Any) -> Tensor:
        """Map one block of rows to probabilities, with the operations of ``block.xp``.

        This one definition serves NumPy, tensors and export.
        """
        name = f"{type(self).__name__}._apply_map"
        return block.xp.through_numpy(name, self._checked_map, block.proba())

    def _checked_map(self, proba: Array) -> Array:
        mapped = np.asarray(
            self._apply_map(np.array(proba, order="C")), dtype=np.float64
        )
        if not (
            mapped.shape == proba.shape
            and np.isfinite(mapped).all()
            and mapped.min() >= 0
            and mapped.any(axis=1).all()
        ):
            raise ValueError(
                f"{type(self).__name__}._apply_map must return finite, non-negative "
                "values in the shape of its input, with no row of zeros."
            )
        return mapped / mapped.sum(axis=1, keepdims=True)

    def _weighted_problem(self, sample: Sample) -> WeightedProblem | None:
        """Pose the fit for many weightings of ``sample``, if the map can."""
        return None

    def _cross_fitted(self, sample: Sample) -> Callable[[Any, Array], Array] | None:
        """Prepare fits of a map too flexible to be judged by its training losses.

        The result fits a copy of the map to weights, and returns out-of-fold output.
        """
        return None

    def _warn_of_bounds(self) -> None:
        """Warn the caller of ``fit``; a map fitted inside another stays silent."""

    def _nested_maps(self) -> list["BaseCalibrator"]:
        """Return the unfitted maps that read this map's own input."""
        return []

    def _reads_scores(self) -> bool:
        return True

    def _uses_features(self) -> bool:
        # Every map's fit names them, but a user's own does so for a reason.
        if not self.fit.__module__.startswith("skcal.") and takes(self.fit, "features"):
            return True
        return any(each._uses_features() for each in self._nested_maps())

    def _block_entries(self) -> int:
        return BLOCK_ENTRIES

    # Zeros have no logarithm and huge logits overflow; both end as probability 0.
    @np.errstate(divide="ignore", over="ignore")
    def _predict(self, scores: Scores, features: Any = None) -> Tensor:
        xp, n_rows = namespace(scores.values), len(scores)
        if 0 < n_rows * scores.n_classes <= BLOCK_ENTRIES // 4:
            mapped = Block(xp, scores).through(self, features)
            return xp.at_least(
                np.ascontiguousarray(mapped) if xp is NUMPY else mapped, PROBA_FLOOR
            )

        def mapped_rows(rows: slice) -> Tensor:
            part = None if features is None else index_rows(features, rows)
            return Block(xp, scores.take(rows)).through(self, part)

        blocks = scores.blocks(self._block_entries())
        if xp is not NUMPY:
            # Some libraries' arrays cannot be written to.
            return xp.concat(
                [xp.at_least(mapped_rows(at), PROBA_FLOOR) for at in blocks]
            )
        proba = np.empty((n_rows, scores.n_classes))
        # Along very short rows, NumPy would spend its time between them.
        order: Any = "F" if scores.n_classes <= SHORT_ROW else "K"
        for rows in blocks:
            np.maximum(mapped_rows(rows), PROBA_FLOOR, out=proba[rows], order=order)
        return proba

    def _read_scores(self, X: Any, *, reset: bool) -> Scores:
        scores = (check_scores if reset else check_new_scores)(X, self.input_type_)
        if not reset and scores.n_classes != len(self.classes_):
            raise ValueError(
                f"X has scores for {scores.n_classes} classes, but "
                f"{type(self).__name__} is expecting {len(self.classes_)} features as "
                "input, one per class. Reshape your data to (n_rows, n_classes)."
            )
        if reset:
            self.n_features_in_ = (*np.shape(X), 1)[1]
            self._impossible = impossible_level(scores)
        elif not isinstance(X, np.ndarray):
            check_column_names(X, self.classes_)
        if reset or not isinstance(X, np.ndarray) or hasattr(self, "feature_names_in_"):
            # Only the names: a binary problem may come as one column or as two.
            validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)
        if scores.is_logits:
            return type(scores)(
                scores.values, is_logits=True, impossible=self._impossible
            )
        return scores

    def _read_new_scores(self, X: Any) -> Scores:
        if not hasattr(self, "classes_"):
            check_is_fitted(self, "classes_")
        return self._read_scores(X, reset=False)

    def _read_sample(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        weight_type: str = "auto",
        **metadata: Any,
    ) -> Sample:
        """Check the arguments of ``fit`` and record what they say about the input."""
        self.input_type_, classes = self._declared_input()
        scores = self._read_scores(X, reset=True)
        if self.input_type_ != self.input_type and plainly_probabilities(scores):
            raise ValueError(
                f"A map inside {type(self).__name__} has input_type='logits', but X "
                "holds probabilities. Set input_type on the outer map only."
            )
        reading = self._declared_weights(weight_type)
        sample = check_sample(
            scores,
            X,
            y,
            sample_weight,
            classes=classes,
            weight_type=reading,
            **metadata,
        )
        self.classes_, self._keeps_masks = sample.classes, zeros_are_masks(sample)
        return as_evidence(read_for_fit(sample, reading))

    def _declared_weights(self, outer: str) -> str:
        """Return the outermost ``weight_type`` that is not left to the rows."""
        types = outer, *(each.weight_type for each in self._with_nested_maps())
        return next((each for each in types if each != "auto"), "auto")

    def _declared_input(self) -> tuple[str, Any]:
        """Return the input type and classes, declared here or on a nested map."""
        maps = list(self._with_nested_maps())
        types = {
            check_option("input_type", each.input_type, INPUT_TYPES) for each in maps
        }
        declared = [each.classes for each in maps if each.classes is not None]
        if any(list(other) != list(declared[0]) for other in declared[1:]):
            raise ValueError(
                "Nested maps declare different classes. Pass classes= to the outer "
                "map only."
            )
        input_type = "logits" if "logits" in types else "proba"
        return input_type, declared[0] if declared else None

    def _declare_input(self, input_type: str, classes: Array) -> None:
        """Tell an unfitted copy, and the maps in it, what its scores will be."""
        for each in self._with_nested_maps():
            each.input_type, each.classes = input_type, classes

    def _with_nested_maps(self) -> Iterator["BaseCalibrator"]:
        yield self
        for nested in self._nested_maps():
            yield from nested._with_nested_maps()


def check_map(name: str, calibrator: Any) -> BaseCalibrator:
    """Require a calibration map where one map is nested in another."""
    if not isinstance(calibrator, BaseCalibrator):
        remedy = (
            "Join several with ChainedCalibration, and derive your own from "
            "BaseCalibrator."
        )
        if isinstance(calibrator, ProbabilityEstimator):
            remedy = f"Make {type(calibrator).__name__} outermost."
        raise TypeError(
            f"{name} takes calibration maps such as TemperatureScaling(); got "
            f"{calibrator!r}. {remedy}"
        )
    if takes(calibrator.predict_proba, "sensitive_features"):
        raise TypeError(
            f"{type(calibrator).__name__} cannot be nested in another map or in a "
            "min-max fit, which would not pass it the groups. Make it outermost."
        )
    return calibrator


def check_maps(
    name: str, calibrators: Any, also: str | None = None
) -> list[BaseCalibrator]:
    """Return the maps in a non-empty list, which may also hold the word ``also``."""
    if not isinstance(calibrators, list | tuple) or not calibrators:
        raise ValueError(
            f"{name} must be a non-empty list of calibration maps; got {calibrators!r}."
        )
    return [check_map(name, each) for each in calibrators if not also or each != also]
