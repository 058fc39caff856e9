"""The distribution of errors over sampled utilities."""

from typing import Any, Self

import numpy as np

from ..metrics import ErrorDistribution, utility_error_distribution
from ._base import Display
from ._drawing import add_to_legend


class ErrorDistributionDisplay(Display):
    """The eCDF of calibration errors over a family of utilities, with its band.

    Further left is better. Draw several models on one ``ax`` to compare them; a family
    with an integer ``random_state`` gives each the same utilities.

    Parameters
    ----------
    distribution : ErrorDistribution
        The result of
        [`utility_error_distribution`][skcal.metrics.utility_error_distribution].
    name : str, default=None
        The entry in the legend.

    Attributes
    ----------
    ax_, figure_, line_, band_ : matplotlib objects

    See Also
    --------
    skcal.utilities.RandomLinear : The default family.

    Examples
    --------
    >>> from skcal.plot import ErrorDistributionDisplay as Display
    >>> y = [0, 1] * 50
    >>> ax = Display.from_predictions(y, [0.9] * 100, name="bold").ax_
    >>> mild = Display.from_predictions(y, [0.6] * 100, name="mild", ax=ax)
    >>> ax.get_legend_handles_labels()[1]
    ['bold', 'mild']
    """

    def __init__(self, distribution: ErrorDistribution, *, name: Any = None) -> None:
        self.distribution, self.name = distribution, name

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
            As in
            [`utility_error_distribution`][skcal.metrics.utility_error_distribution].
        name, ax, **kwargs
            As in [`ReliabilityDisplay`][skcal.plot.ReliabilityDisplay].

        Returns
        -------
        ErrorDistributionDisplay
        """
        distribution = utility_error_distribution(
            y_true,
            y_proba,
            labels=labels,
            pos_label=pos_label,
            sample_weight=sample_weight,
            features=features,
            input_type=input_type,
            utility=utility,
        )
        return cls(distribution, name=name).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the eCDF, with ``kwargs`` as the style of the line."""
        ax, distribution = self._use_axes(ax), self.distribution
        errors = np.append(0, np.sort(distribution.errors))
        (self.line_,) = ax.step(
            errors, distribution.ecdf(errors), where="post", **kwargs
        )
        self.band_ = ax.fill_between(
            errors,
            *distribution.band(errors),
            step="post",
            color=self.line_.get_color(),
            alpha=0.15,
            linewidth=0,
        )
        ax.set_xlabel("Utility calibration error")
        ax.set_ylabel("Share of utilities with at most this error")
        add_to_legend(ax, self.line_, self.name)
        return self
