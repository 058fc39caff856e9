"""The fitted map itself: what each probability becomes."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from .._arrays import Array
from .._inputs import (
    NewRows,
    check_classes,
    check_new_rows,
    check_same_order,
    check_scores,
    encode_labels,
    positive_column,
)
from .._models import reads_scores, scores_of, unwrap, uses_features
from ..calibrators import GroupwiseCalibration
from ..classifier import RecalibratedClassifier
from ..metrics._validation import RARE
from ._base import Display
from ._drawing import (
    add_to_legend,
    draw_diagonal,
    line_style,
    plain,
    stretch_low_end,
    thinned,
)


class CalibrationMapDisplay(Display):
    """Calibrated against original probability, beside the diagonal of no change.

    It is a line if the one probability decides the other, as with two classes. It is a
    cloud if other classes, groups or features also count.

    Parameters
    ----------
    before, after : ndarray of shape (n_points,)
        One probability of each row, on its way into the map and out.
    quantity : str, default="probability"
        What they are, for the axes.
    name : str, default=None
        The entry in the legend.

    Attributes
    ----------
    ax_, figure_, line_ : matplotlib objects

    See Also
    --------
    ReliabilityDisplay : Whether the probabilities come true.

    Examples
    --------
    >>> from skcal import TemperatureScaling
    >>> from skcal.plot import CalibrationMapDisplay
    >>> fitted = TemperatureScaling().fit([0.99] * 400, [0, 1, 1, 1] * 100)
    >>> CalibrationMapDisplay.from_estimator(fitted, [0.5, 0.99]).after.round(2)
    array([0.5 , 0.75])
    """

    def __init__(
        self,
        before: Array,
        after: Array,
        *,
        quantity: str = "probability",
        name: Any = None,
    ) -> None:
        self.before, self.after, self.quantity, self.name = (
            before,
            after,
            quantity,
            name,
        )

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        label: Any = None,
        pos_label: Any = None,
        sensitive_features: Any = None,
        features: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot a fitted map, alone or in a ``RecalibratedClassifier``.

        Parameters
        ----------
        estimator : fitted estimator
            Either may end a pipeline or be the best of a search.
        X : array-like, default=None
            Rows to show, as the estimator takes them. None is a grid on which one class
            has each probability and the others share the rest.
        y : ignored
            A map needs no labels to be drawn.
        sensitive_features, features : array-like, default=None
            Those of ``X``, if the map predicts with them.
        label, pos_label, **kwargs
            As in ``from_predictions``.

        Returns
        -------
        CalibrationMapDisplay
        """
        head, fitted, _ = unwrap(estimator)
        label = pos_label if label is None else label
        is_wrapper = isinstance(fitted, RecalibratedClassifier)
        if not hasattr(fitted, "classes_") or not (is_wrapper or reads_scores(fitted)):
            raise TypeError(
                "estimator must be a fitted calibration map or RecalibratedClassifier; "
                f"got {fitted!r}. Fit one, or pass probabilities to from_predictions."
            )
        if X is None:
            fitted, head = fitted.calibrator_ if is_wrapper else fitted, []
            X = _grid(fitted, label)
            if features is None and sensitive_features is None:
                _refuse_map_of_rows(fitted)
        for step in head:
            X = step.transform(X)
        rows = check_new_rows(X, sensitive_features, features)
        if isinstance(fitted, RecalibratedClassifier):
            before = _original_proba(fitted, rows)
        else:
            before = check_scores(X, _input_type(fitted)).proba()
        after = scores_of(fitted, rows)
        kwargs.pop("input_type", None)
        return cls.from_predictions(
            before, after, label=label, labels=fitted.classes_, **kwargs
        )

    @classmethod
    def from_predictions(
        cls,
        y_proba: Any,
        calibrated_proba: Any,
        *,
        label: Any = None,
        labels: Any = None,
        pos_label: Any = None,
        input_type: str = "proba",
        name: Any = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot the same rows before and after calibration.

        Parameters
        ----------
        y_proba, calibrated_proba : array-like of shape (n_samples, n_classes)
            The two sets of predictions; one column is the second of two classes.
        label : class label, default=None
            The class to show. None is ``pos_label``, the second of two, or else each
            row's most probable class before calibration.
        labels : array-like, default=None
            The label of each column; by default its index.
        pos_label : class label, default=None
            The class whose probability a single column is.
        input_type : {"proba", "logits"}, default="proba"
            What ``y_proba`` holds.
        name, ax, **kwargs
            As in [`ReliabilityDisplay`][skcal.plot.ReliabilityDisplay].

        Returns
        -------
        CalibrationMapDisplay
        """
        check_same_order(y_proba=y_proba, calibrated_proba=calibrated_proba)
        before = check_scores(y_proba, input_type, name="y_proba")
        after = check_scores(calibrated_proba, name="calibrated_proba")
        if (shape := before.values.shape) != after.values.shape:
            raise ValueError(
                f"y_proba has shape {shape} and calibrated_proba {after.values.shape}. "
                "Pass the same rows and classes in both."
            )
        classes = check_classes(
            range(shape[1]) if labels is None else labels, shape[1], "labels"
        )
        is_single = [
            (*np.shape(each), 1)[1] == 1 for each in (y_proba, calibrated_proba)
        ]
        if pos_label is not None and not positive_column(pos_label, classes):
            before, after = (
                replace(each, values=each.values[:, ::-1]) if single else each
                for each, single in zip((before, after), is_single, strict=True)
            )
        column, points = _column(classes, pos_label if label is None else label), []
        for rows in before.blocks():
            old, new = before.proba(rows), after.proba(rows)
            at = np.arange(len(old)), old.argmax(axis=1) if column is None else column
            points.append([old[at], new[at]])
        which = "top class" if column is None else f"class {classes[column]}"
        old, new = np.concatenate(points, axis=1)
        return cls(old, new, quantity=f"probability ({which})", name=name).plot(
            ax, **kwargs
        )

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the map, with ``kwargs`` as the style of the line or the dots."""
        ax, order = self._use_axes(ax), np.argsort(self.before, kind="stable")
        before, after = thinned(np.array([self.before, self.after])[:, order])
        style: dict[str, Any] = {"marker": "o" if len(before) < 10 else ""}
        if abs(np.diff(after)).sum() > 3 * np.ptp(after):
            style = {"linestyle": "", "marker": ".", "markersize": 3, "alpha": 0.4}
        (self.line_,) = ax.plot(before, after, **line_style(kwargs, **style))
        draw_diagonal(ax, before)
        if min(before.mean(), after.mean()) < RARE:
            stretch_low_end(ax, "xy")
        ax.set_xlabel(f"Original {plain(self.quantity)}")
        ax.set_ylabel("Calibrated")
        add_to_legend(ax, self.line_, self.name)
        return self


def _refuse_map_of_rows(fitted: Any) -> None:
    if uses_features(fitted) or isinstance(unwrap(fitted).model, GroupwiseCalibration):
        raise ValueError(
            f"This {type(fitted).__name__} depends on features or groups, so it has no "
            "one curve. Pass rows to show as X."
        )


def _column(classes: Array, label: Any) -> int | None:
    if label is None:
        return 1 if len(classes) == 2 else None
    return int(encode_labels(np.array([label], dtype=object), classes)[0])


def _input_type(fitted: Any) -> str:
    declared = (v for k, v in fitted.get_params().items() if k.endswith("input_type"))
    return "logits" if "logits" in declared else "proba"


def _original_proba(wrapper: Any, rows: NewRows) -> Array:
    method = wrapper.response_method_
    input_type = "proba" if method == "predict_proba" else "logits"
    scores = (scores_of(m, rows, method, wrapper.classes_) for m in wrapper._models())
    return np.mean([check_scores(each, input_type).proba() for each in scores], axis=0)


def _grid(fitted: Any, label: Any) -> Any:
    """Return scores that sweep one probability, finely in the tails."""
    n_classes, column = len(fitted.classes_), _column(fitted.classes_, label)
    chance = np.union1d(expit(np.linspace(-10, 10, 201)), np.arange(1, 400) / 400)
    if column is None:
        chance = chance[chance > 1 / n_classes]
    rows = np.arange(len(chance))
    proba = np.repeat((1 - chance[:, None]) / (n_classes - 1), n_classes, axis=1)
    proba[rows, rows % n_classes if column is None else column] = chance
    scores = np.log(proba) if _input_type(fitted) == "logits" else proba
    if (names := getattr(fitted, "feature_names_in_", None)) is None:
        return scores
    if len(names) == 1:
        scores = np.diff(scores) if _input_type(fitted) == "logits" else scores[:, 1:]
    return pd.DataFrame(scores, columns=names)
