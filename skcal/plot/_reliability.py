"""The reliability diagram of any utility."""

from typing import Any, Self

from .._data import check_predictions
from ..metrics._curves import reliability
from ._base import Display
from ._drawing import draw_reliability


class ReliabilityDisplay(Display):
    """Realised against predicted utility, by bin, with a noise band.

    A calibrated model falls inside the band in about 95% of bins. For a family, the
    diagram is that of its worst member, which is likelier than that to stray: use
    :func:`~skcal.metrics.audit_utility` as the test. Costs are shown as costs. Build
    it with ``from_estimator`` or ``from_predictions``.

    Attributes
    ----------
    predicted, realized, share : ndarray of shape (n_bins,)
        The means and the share of rows of each bin that has rows.
    ax_, figure_, line_, band_ : matplotlib objects

    Examples
    --------
    >>> from skcal.plot import ReliabilityDisplay
    >>> y, proba = [0, 1, 1, 1], [0.6, 0.6, 0.9, 0.9]
    >>> ReliabilityDisplay.from_predictions(y, proba).realized
    array([0.5, 1. ])
    """

    def __init__(self, diagram: Any, *, name: Any = None) -> None:
        self._diagram, self.name = diagram, name
        self.predicted, self.realized = diagram.predicted, diagram.realized
        self.share = diagram.share

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_proba: Any,
        *,
        labels: Any = None,
        sample_weight: Any = None,
        utility: Any = "top_class",
        n_bins: int = 10,
        strategy: str = "quantile",
        name: Any = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot predicted probabilities.

        Parameters
        ----------
        y_true, y_proba, labels, sample_weight
            As in :func:`~skcal.metrics.audit_utility`.
        utility : str or utility, default="top_class"
            See :mod:`skcal.utilities`.
        n_bins : int, default=10
            The number of bins.
        strategy : {"quantile", "uniform"}, default="quantile"
            Bins of equal weight or of equal width.
        name : str, default=None
            The entry in the legend.
        ax : matplotlib Axes, default=None
            Where to draw; reuse it to overlay models.
        **kwargs
            The style of the line.

        Returns
        -------
        ReliabilityDisplay
        """
        sample = check_predictions(y_true, y_proba, labels, sample_weight)
        diagram = reliability(sample, utility, n_bins, strategy)
        return cls(diagram, name=name).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the diagram again, with ``kwargs`` as the style of the line."""
        self.line_, self.band_ = draw_reliability(
            self._use_axes(ax), self._diagram, self.name, **kwargs
        )
        return self
