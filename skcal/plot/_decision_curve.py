"""The decision curve: net benefit against the threshold for acting."""

from typing import Any, Self

import pandas as pd

from .._estimator import check_predictions
from .._noise import warn_of_few_clusters
from ..metrics._validation import benefit_table, class_events
from ._base import Display
from ._drawing import GUIDE, add_to_legend, line_style, shade


class DecisionCurveDisplay(Display):
    """The net benefit of acting on the model, beside treating everyone or no one.

    The model is worth using at the thresholds where its curve lies above both. The band
    is a 95% interval at each threshold. Draw several models on one ``ax`` to compare.

    Parameters
    ----------
    table : DataFrame
        The result of [`net_benefit`][skcal.metrics.net_benefit], for one class. Or the
        ``risk_coverage_`` of a [`DecisionClassifier`][skcal.DecisionClassifier], which
        is drawn as the error against the share automated, with its bound and its
        cut-off.
    name : str, default=None
        The entry in the legend.

    Attributes
    ----------
    ax_, figure_, line_, band_ : matplotlib objects

    See Also
    --------
    skcal.metrics.net_benefit : The numbers, and their definition.

    Examples
    --------
    >>> from skcal.plot import DecisionCurveDisplay
    >>> display = DecisionCurveDisplay.from_predictions([0, 1] * 50, [0.2, 0.7] * 50)
    >>> display.ax_.get_legend_handles_labels()[1]
    ['treat all', 'treat none', 'model']
    """

    def __init__(self, table: pd.DataFrame, *, name: Any = None) -> None:
        self.table, self.name = table, name

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_proba: Any,
        *,
        thresholds: Any = None,
        label: Any = None,
        labels: Any = None,
        pos_label: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        weight_type: str = "auto",
        input_type: str = "proba",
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
        thresholds : array-like, default=None
            As in [`net_benefit`][skcal.metrics.net_benefit].
        label : class label, default=None
            The class to act on, if that is not ``pos_label``.
        name, ax, **kwargs
            As in [`ReliabilityDisplay`][skcal.plot.ReliabilityDisplay].

        Returns
        -------
        DecisionCurveDisplay
        """
        sample = check_predictions(
            y_true,
            y_proba,
            labels,
            sample_weight,
            pos_label=pos_label,
            of_one_event=label is None,
            groups=groups,
            weight_type=weight_type,
            input_type=input_type,
        )
        if label is None and sample.pos_label is None:
            raise ValueError(
                f"A decision curve is about one class of the {sample.n_classes}. "
                "Pass pos_label= to choose it, and name= for the legend."
            )
        warn_of_few_clusters(sample)
        (event,) = class_events(sample, label)
        return cls(benefit_table(event, thresholds, 0.95), name=name).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the curves, with ``kwargs`` as the style of the model's line."""
        if "automated" in self.table:
            return self._plot_risk_coverage(self._use_axes(ax), kwargs)
        if self.table.index.nlevels > 1:
            raise ValueError("The table has several classes. Pass table.loc[label].")
        ax, table = self._use_axes(ax), self.table.sort_index()
        # No policy gains more than the rate of events, so that sets the scale.
        rate = (table["treat_all"] * (1 - table.index) + table.index).iloc[0]
        top = 1.08 * max(rate, table["upper"].iloc[0])
        # Stop at the last threshold at which acting gains or loses much.
        telling = table.index[
            (table["model"].abs() > 0.03 * rate) | (table["treat_all"] > 0)
        ]
        right = min(1.25 * max(telling, default=1.0), table.index[-1])
        if any(line.get_gid() == "treat_all" for line in ax.lines):
            top, right = max(top, ax.get_ylim()[1]), max(right, ax.get_xlim()[1])
        else:
            for column, dashes in ("treat_all", "--"), ("treat_none", ":"):
                style = {"color": "0.4", "linewidth": 1, "linestyle": dashes}
                ax.plot(
                    table[column], gid=column, label=column.replace("_", " "), **style
                )
        style = line_style(kwargs, marker="o" if len(table) < 10 else "")
        (self.line_,) = ax.plot(table["model"], **style)
        self.band_ = shade(ax, self.line_, table["lower"], table["upper"])
        ax.set_ylim(-0.2 * top, top)
        if len(table) >= 10 and right > table.index[0]:
            ax.set_xlim(table.index[0] - 0.02 * right, right)
        ax.set_xlabel("Threshold probability")
        ax.set_ylabel("Net benefit")
        add_to_legend(ax, self.line_, "model" if self.name is None else self.name)
        return self

    def _plot_risk_coverage(self, ax: Any, style: dict[str, Any]) -> Self:
        table = self.table.set_index("automated")
        (self.line_,) = ax.plot(table["error"], **line_style(style, marker="."))
        self.band_ = shade(ax, self.line_, table["error"], table["bound"])
        for share in table.index[table["chosen"]]:
            ax.axvline(share, **GUIDE | {"color": self.line_.get_color()})
        # The bounds of the first few rows would flatten all else.
        wide = table[table.index >= 0.1]
        low, high = table["error"].min(), wide["bound"].max()
        if len(ax.lines) <= 2 and low < high < float("inf"):
            ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
        ax.set(xlabel="Share automated", ylabel="Their error, up to its bound")
        add_to_legend(ax, self.line_, self.name)
        return self
