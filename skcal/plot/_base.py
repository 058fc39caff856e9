"""What the displays share."""

from abc import ABC, abstractmethod
from inspect import signature
from typing import Any, Self

from .._estimator import predict_with
from ._drawing import matplotlib_module


class Display(ABC):
    """A picture of predictions, with its axes in ``ax_`` and figure in ``figure_``."""

    @classmethod
    @abstractmethod
    def from_predictions(cls, y_true: Any, y_proba: Any, **kwargs: Any) -> Self:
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
            As in ``from_predictions``, and ``sensitive_features`` if the estimator
            predicts by group.

        Returns
        -------
        display
        """
        groups = kwargs.get("sensitive_features")
        if "sensitive_features" not in signature(cls.from_predictions).parameters:
            kwargs.pop("sensitive_features", None)
        proba = predict_with(estimator, X, sensitive_features=groups)
        return cls.from_predictions(y, proba, labels=estimator.classes_, **kwargs)

    def _use_axes(self, ax: Any, height: float | None = None) -> Any:
        if ax is None:
            size = None if height is None else (7.5, height)
            _, ax = matplotlib_module("pyplot").subplots(
                figsize=size, layout="constrained"
            )
        self.ax_, self.figure_ = ax, ax.figure
        return ax
