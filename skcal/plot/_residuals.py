"""The cumulative residual curve, whose largest rise or fall is the error."""

from typing import Any, Self

from .._estimator import check_predictions
from ..metrics._validation import residual_curve
from ._base import Display, new_axes, shown_utility
from ._drawing import draw_residuals


class CumulativeResidualDisplay(Display):
    """Realised less predicted utility, summed in order of predicted utility.

    The curve needs no bins and is flat for a calibrated model. Its largest rise or
    fall, drawn thick, is the worst interval, and the height of that stretch is the
    utility calibration error. For a family it shows the worst member. Build it with
    ``from_estimator`` or ``from_predictions``.

    Attributes
    ----------
    predicted, cumulative : ndarray
        The points of the curve.
    error : float
        The utility calibration error.
    ax_, figure_, line_, worst_ : matplotlib objects

    See Also
    --------
    skcal.metrics.audit_utility : Whether that error is more than noise.

    Examples
    --------
    >>> from skcal.plot import CumulativeResidualDisplay
    >>> CumulativeResidualDisplay.from_predictions([0, 1], [0.75, 0.75]).error
    0.25
    """

    def __init__(self, curve: Any, *, name: Any = None) -> None:
        self._curve, self.name, self.error = curve, name, curve.error
        self.predicted, self.cumulative = curve.predicted, curve.cumulative

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_proba: Any,
        *,
        labels: Any = None,
        pos_label: Any = None,
        sample_weight: Any = None,
        features: Any = None,
        input_type: str = "proba",
        utility: Any = None,
        name: Any = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot predicted probabilities.

        Parameters
        ----------
        y_true, y_proba, labels, pos_label, sample_weight, features, input_type, utility
            As in [`ReliabilityDisplay`][skcal.plot.ReliabilityDisplay].
        name, ax, **kwargs
            The entry in the legend, where to draw, and the style of the line.

        Returns
        -------
        CumulativeResidualDisplay
        """
        sample = check_predictions(
            y_true,
            y_proba,
            labels,
            sample_weight,
            pos_label=pos_label,
            of_one_event=utility is None,
            features=features,
            input_type=input_type,
        )
        ax = new_axes() if ax is None else ax
        utility = shown_utility(sample, utility, ax)
        return cls(residual_curve(sample, utility), name=name).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the curve again, with ``kwargs`` as the style of the line."""
        self.line_, self.worst_ = draw_residuals(
            self._use_axes(ax), self._curve, self.name, **kwargs
        )
        return self
