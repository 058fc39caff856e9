"""The reliability diagram of any utility."""

from typing import Any, Self

from .._estimator import check_predictions
from .._inputs import check_flag
from .._noise import warn_of_few_clusters
from ..metrics._validation import (
    reliability,
    smooth_reliability,
)
from ._base import Display, new_axes, shown_utility
from ._drawing import draw_reliability


class ReliabilityDisplay(Display):
    """Realised against predicted utility, by bin or as a smooth curve.

    A calibrated model falls inside the band of about 95% of bins. A smooth curve has a
    95% confidence band at each point instead, and the distribution of predictions below
    it. For a family, the diagram is that of its worst member, which is likelier to
    stray: use [`audit_utility`][skcal.metrics.audit_utility] as the test. Costs are
    shown as costs, and a rare event on square-root axes. Build it with
    ``from_estimator`` or ``from_predictions``.

    Attributes
    ----------
    predicted, realized, share : ndarray of shape (n_bins,)
        The means and the share of rows of each bin that has rows; for a smooth curve,
        its points and the share of rows nearest to each.
    ax_, figure_, line_, band_ : matplotlib objects

    See Also
    --------
    skcal.metrics.reliability_table : The bins as a table, with intervals and tests.
    CumulativeResidualDisplay : The same comparison with no bins or smoothing.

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
        pos_label: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        weight_type: str = "auto",
        features: Any = None,
        input_type: str = "proba",
        utility: Any = None,
        smooth: bool = False,
        n_bins: int = 10,
        strategy: str = "quantile",
        name: Any = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot predicted probabilities.

        Parameters
        ----------
        y_true, y_proba, labels, pos_label, sample_weight
            As in [`audit_utility`][skcal.metrics.audit_utility].
        groups, weight_type, input_type
            As in [`audit_utility`][skcal.metrics.audit_utility].
        features : array-like or DataFrame, default=None
            The columns for costs that vary by row.
        utility : str or utility, default=None
            See [`skcal.utilities`][skcal.utilities]. Of the default for several
            classes, all models on one ``ax`` show the first one's worst member.
        smooth : bool, default=False
            Whether to draw a loess curve in place of bins.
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
        sample = check_predictions(
            y_true,
            y_proba,
            labels,
            sample_weight,
            pos_label=pos_label,
            of_one_event=utility is None,
            groups=groups,
            weight_type=weight_type,
            features=features,
            input_type=input_type,
        )
        ax = new_axes() if ax is None else ax
        utility = shown_utility(sample, utility, ax)
        if check_flag("smooth", smooth):
            diagram = smooth_reliability(sample, utility)
        else:
            diagram = reliability(sample, utility, n_bins, strategy)
        warn_of_few_clusters(sample)
        return cls(diagram, name=name).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the diagram again, with ``kwargs`` as the style of the line."""
        self.line_, self.band_ = draw_reliability(
            self._use_axes(ax), self._diagram, self.name, **kwargs
        )
        return self
