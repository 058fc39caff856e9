"""The base class of calibration maps."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, validate_data

from .._fitting import ProbabilityEstimator, atomic_fit
from .._saving import FORMAT_VERSION
from .._scores import BLOCK_ENTRIES, PROBA_FLOOR, Array, Sample, Scores
from .._validation import (
    check_column_names,
    check_option,
    check_sample,
    check_scores,
    impossible_level,
)
from ..losses import Loss


class WeightedProblem(ABC):
    """A map's fit to one sample, with everything but the row weights held fixed.

    Min-max fits solve it many times. Parameters are flat arrays, and a convex blend of
    valid parameters is valid.
    """

    # Names of the losses that are convex in the parameters and minimised exactly.
    exact_for: tuple[str, ...]

    @abstractmethod
    def solve(self, weight: Array, loss: Loss, start: Array | None = None) -> Array:
        """Minimise the weighted mean loss plus the penalty; weights may be zero."""

    @abstractmethod
    def row_losses(self, parameters: Array, loss: Loss) -> Array:
        """Return the loss of each row of the sample."""

    @abstractmethod
    def penalty(self, parameters: Array) -> float:
        """Return the penalty, on the scale of a mean loss."""

    @abstractmethod
    def install(self, parameters: Array) -> None:
        """Store the parameters in the map that posed this problem."""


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

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The label of each input and output column.
    input_type_ : str
        The input type that the map was fitted on and expects.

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

    __metadata_request__fit: ClassVar = {"sample_weight": True}

    def __init__(self, *, input_type: str = "proba", classes: Any = None) -> None:
        self.input_type = input_type
        self.classes = classes

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the map to scores that the model did not train on.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_classes) or (n_samples,)
            Class scores.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, which count as repeated rows.

        Returns
        -------
        self
        """
        self._fit(self._read_sample(X, y, sample_weight))
        self._warn_of_bounds()
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return calibrated probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_classes) or (n_samples,)
            Class scores, of the type that the map was fitted on.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Positive float64 rows that sum to 1, with columns as in ``classes_``.
        """
        return self._predict(self._read_new_scores(X))

    def _fit_map(self, proba: Array, y: Array, sample_weight: Array) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _fit_map.")

    def _apply_map(self, proba: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_map.")

    # skcal's own maps override _fit and _apply instead, to read scores in blocks.

    def _fit(self, sample: Sample) -> None:
        proba = np.array(sample.scores.proba())
        self._fit_map(proba, sample.y.copy(), sample.weight.copy())

    def _apply(self, block: Scores) -> Array:
        """Map one block of rows to probabilities."""
        mapped = np.asarray(self._apply_map(np.array(block.proba())), dtype=np.float64)
        if not (
            mapped.shape == (len(block), block.n_classes)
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

    def _warn_of_bounds(self) -> None:
        """Warn the caller of ``fit``; a map fitted inside another stays silent."""

    def _nested_maps(self) -> list["BaseCalibrator"]:
        """Return the unfitted maps that read this map's own input."""
        return []

    def _block_entries(self) -> int:
        return BLOCK_ENTRIES

    def _predict(self, scores: Scores) -> Array:
        proba = np.empty((len(scores), scores.n_classes))
        for rows in scores.blocks(self._block_entries()):
            np.maximum(self._apply(scores.take(rows)), PROBA_FLOOR, out=proba[rows])
        return proba

    def _read_scores(self, X: Any, *, reset: bool) -> Scores:
        scores = check_scores(X, self.input_type_)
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
        if reset or hasattr(X, "columns") or hasattr(self, "feature_names_in_"):
            # Only the names: a binary problem may come as one column or as two.
            validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)
        if scores.is_logits:
            return Scores(scores.values, is_logits=True, impossible=self._impossible)
        return scores

    def _read_new_scores(self, X: Any) -> Scores:
        if not hasattr(self, "classes_"):
            check_is_fitted(self, "classes_")
        return self._read_scores(X, reset=False)

    def _read_sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        """Check the arguments of ``fit`` and record what they say about the input."""
        self.input_type_, classes = self._declared_input()
        sample = check_sample(
            self._read_scores(X, reset=True),
            y,
            sample_weight,
            classes=classes,
            container=X,
        )
        self.classes_ = sample.classes
        return sample

    def _declared_input(self) -> tuple[str, Any]:
        """Return the input type and classes, declared here or on a nested map."""
        maps = list(self._with_nested_maps())
        types = {
            check_option("input_type", each.input_type, ("proba", "logits"))
            for each in maps
        }
        declared = [each.classes for each in maps if each.classes is not None]
        if any(list(other) != list(declared[0]) for other in declared[1:]):
            raise ValueError(
                "Nested maps declare different classes. Pass classes= to the outer "
                "map only."
            )
        input_type = "logits" if "logits" in types else "proba"
        return input_type, declared[0] if declared else None

    def _with_nested_maps(self) -> Iterator["BaseCalibrator"]:
        yield self
        for nested in self._nested_maps():
            yield from nested._with_nested_maps()


Map = TypeVar("Map", bound=BaseCalibrator)


def check_map(name: str, calibrator: Any) -> BaseCalibrator:
    """Require a calibration map where one map is nested in another."""
    if not isinstance(calibrator, BaseCalibrator):
        raise TypeError(
            f"{name} takes calibration maps such as TemperatureScaling(); got "
            f"{calibrator!r}. Join several with ChainedCalibration, and derive your "
            "own from BaseCalibrator."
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


def _settings(value: Any) -> Any:
    """Return a key that is equal only for maps that are sure to fit alike."""
    if isinstance(value, BaseCalibrator):
        parameters = value.get_params(deep=False)
        return type(value), *((k, _settings(v)) for k, v in parameters.items())
    if isinstance(value, list | tuple):
        return tuple(map(_settings, value))
    if value is None or isinstance(value, str | int | float):
        return value
    return "object", id(value)


def fit_nested(calibrator: Map, sample: Sample) -> Map:
    """Fit a copy of a map to a checked sample, once however often it is asked for."""
    key = ("fitted", _settings(calibrator))
    if key not in sample.shared:
        fitted = clone(calibrator)
        fitted.input_type_ = "logits" if sample.scores.is_logits else "proba"
        fitted.classes_, fitted.n_features_in_ = sample.classes, sample.n_classes
        fitted._impossible = sample.scores.impossible
        fitted._format_version = FORMAT_VERSION
        fitted._fit(sample)
        # Holding the original keeps the ids in the key from being reused.
        sample.shared[key] = calibrator, fitted
    return sample.shared[key][1]


def mapped_sample(calibrator: BaseCalibrator, sample: Sample) -> Sample:
    """Return ``sample`` with the scores that a map fitted to it gives."""
    key = ("mapped", _settings(calibrator))
    if key not in sample.shared:
        proba = fit_nested(calibrator, sample)._predict(sample.scores)
        sample.shared[key] = sample.with_proba(proba)
    return sample.shared[key]
