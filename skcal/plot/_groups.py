"""Calibration and refinement by group, beside the worst-case weights."""

from typing import Any, Self

import numpy as np
import pandas as pd

from .._inputs import choose_populations
from ..metrics import group_report
from ..multidistribution._estimator import held_min_max
from ._base import Display
from ._drawing import plain


class GroupCalibrationDisplay(Display):
    """Each group's loss, split into refinement and calibration.

    For a min-max model a second panel sets each group's worst-case weight Q* beside
    its share of the rows. Groups are in order of loss.

    Parameters
    ----------
    report : DataFrame
        The result of [`group_report`][skcal.metrics.group_report], or a min-max fit's
        ``summary_``, which shows each group's loss beside that of the pooled fit.

    Attributes
    ----------
    ax_, figure_ : matplotlib objects
    weight_ax_ : matplotlib Axes or None
        The panel of Q*.

    See Also
    --------
    RobustnessDisplay : What a better worst group costs the mean.

    Examples
    --------
    >>> from skcal.plot import GroupCalibrationDisplay
    >>> display = GroupCalibrationDisplay.from_predictions(
    ...     [0, 1, 1, 1] * 20, [0.7] * 80, sensitive_features=["a", "a", "b", "b"] * 20
    ... )
    >>> [label.get_text() for label in display.ax_.get_yticklabels()]
    ['b (40)', 'a (40)']
    """

    def __init__(self, report: pd.DataFrame) -> None:
        self.report = report

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any, **kwargs: Any) -> Self:
        """Plot a fitted classifier on held-out rows, with its Q* if it is min-max.

        ``kwargs`` are as in ``from_predictions``. The groups default to the
        classifier's ``sensitive_column``.
        """
        if kwargs.get("sensitive_features") is None:
            column = getattr(estimator, "sensitive_column", None)
            kwargs["sensitive_features"] = choose_populations(X, column, None)
        fair = held_min_max(estimator)
        if fair is not None and fair.over == "groups":
            kwargs = {"model": fair, "intersect": fair.intersect} | kwargs
        return super().from_estimator(estimator, X, y, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_proba: Any,
        *,
        sensitive_features: Any = None,
        features: Any = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot predicted probabilities.

        Parameters
        ----------
        y_true, y_proba, sensitive_features, features, **kwargs
            As in [`group_report`][skcal.metrics.group_report]; ``model=`` adds Q*.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        GroupCalibrationDisplay
        """
        report = group_report(
            y_true,
            y_proba,
            sensitive_features=sensitive_features,
            features=features,
            **kwargs,
        )
        return cls(report).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the bars."""
        report = self.report.sort_values("loss")
        rows = np.arange(len(report))
        ax = self._use_axes(ax, height=1.6 + 0.2 * max(len(rows), 5))
        if "pooled_loss" in report:
            size = report["rows"]
            ax.barh(rows, report["loss"], color="0.75", label="min-max")
            ax.plot(report["pooled_loss"], rows, "|", color="C3", ms=9, label="pooled")
        else:
            size, below = report["size"], report["refinement"]
            ax.barh(rows, below, color="0.75", label="refinement")
            ax.barh(
                rows, report["calibration"], left=below, color="C3", label="calibration"
            )
        names = [f"{plain(name)} ({count:,.0f})" for name, count in size.items()]
        ax.set_yticks(rows, names, fontsize="small")
        ax.set_ylim(-0.6, len(rows) - 0.4)
        ax.set_xlabel("Loss")
        ax.set_ylabel("Group (rows)")
        panels, self.weight_ax_ = [ax], None
        if "weight" in report:
            self.weight_ax_ = side = _panel_beside(ax)
            side.barh(rows, report["weight"], color="C0", label="Q*")
            share = report.get("share", size / size.sum())
            side.plot(share, rows, "|", color="black", ms=9, label="share of rows")
            side.tick_params(labelleft=False)
            side.set_xlabel("Weight")
            panels.append(side)
        for panel in panels:
            panel.legend(
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=2,
                frameon=False,
                fontsize="small",
                columnspacing=1,
            )
        return self


def _panel_beside(ax: Any) -> Any:
    """Add a panel that shares the rows of ``ax``, in its own cell if it has one."""
    if (cell := ax.get_subplotspec()) is None:
        return ax.inset_axes((1.06, 0, 0.5, 1), sharey=ax)
    left, right = cell.subgridspec(1, 2, width_ratios=[2, 1])
    ax.set_subplotspec(left)
    return ax.figure.add_subplot(right, sharey=ax)
