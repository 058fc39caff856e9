"""What the displays share."""

from abc import ABC, abstractmethod
from inspect import signature
from typing import Any, Self
from weakref import WeakKeyDictionary

from .._inputs import Sample, check_new_rows, check_same_order
from .._models import features_or_X, scores_of
from ..metrics._validation import worst_utility
from ._drawing import matplotlib_module

# The default family's member that each of the axes shows, for each set of classes.
_SHOWN: WeakKeyDictionary[Any, dict[tuple[Any, ...], Any]] = WeakKeyDictionary()


def shown_utility(sample: Sample, utility: Any, ax: Any) -> Any:
    """Return the utility to draw; models that share axes share the default's member."""
    if utility is not None or sample.pos_label is not None:
        return utility
    shown, classes = _SHOWN.setdefault(ax, {}), tuple(sample.classes.tolist())
    if classes not in shown or not ax.lines:
        shown[classes] = worst_utility(sample, None)
    return shown[classes]


def new_axes(height: float | None = None) -> Any:
    """Return the axes of a new figure."""
    size = None if height is None else (7.5, height)
    return matplotlib_module("pyplot").subplots(figsize=size, layout="constrained")[1]


class Canvas:
    """A picture, with its axes in ``ax_`` and figure in ``figure_``."""

    def _use_axes(self, ax: Any, height: float | None = None) -> Any:
        ax = new_axes(height) if ax is None else ax
        self.ax_, self.figure_ = ax, ax.figure
        return ax


class Display(Canvas, ABC):
    """A picture of predictions."""

    @classmethod
    @abstractmethod
    def from_predictions(cls, *args: Any, **kwargs: Any) -> Self:
        """Plot predicted probabilities."""

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any, **kwargs: Any) -> Self:
        """Plot a fitted classifier's probabilities on held-out rows.

        Parameters
        ----------
        estimator : fitted classifier
            It must have ``predict_proba``.
        X, y : array-like
            Rows that it did not train on.
        **kwargs
            As in ``from_predictions``, and ``sensitive_features`` or ``features`` if
            the estimator predicts with them. ``features`` defaults to ``X``, unless
            that holds scores.

        Returns
        -------
        display
        """
        given = {n: kwargs.pop(n, None) for n in ("sensitive_features", "features")}
        proba = scores_of(estimator, check_new_rows(X, **given))
        check_same_order(X=X, y=y)
        given["features"] = features_or_X(estimator, X, given["features"])
        taken = signature(cls.from_predictions).parameters
        kwargs |= {name: value for name, value in given.items() if name in taken}
        # Whatever the estimator reads, what it gives is probabilities.
        kwargs.pop("input_type", None)
        return cls.from_predictions(y, proba, labels=estimator.classes_, **kwargs)
