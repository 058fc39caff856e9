"""A monitor's evidence, batch by batch."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from .._inputs import name_of
from ..monitoring import CalibrationMonitor
from ._base import Canvas
from ._drawing import GUIDE, add_to_legend, line_style, plain


class MonitorDisplay(Canvas):
    """The evidence of drift after each batch, against the level that raises the alarm.

    After an alarm, the batches since the drift began are shaded and named. The axis is
    linear up to the alarm level and logarithmic above it.

    Parameters
    ----------
    monitor : CalibrationMonitor
        A monitor that has seen a batch.

    Attributes
    ----------
    ax_, figure_, line_ : matplotlib objects

    See Also
    --------
    skcal.monitoring.CalibrationMonitor : Gathers the evidence.

    Examples
    --------
    >>> from skcal.monitoring import CalibrationMonitor
    >>> from skcal.plot import MonitorDisplay
    >>> monitor = CalibrationMonitor().update([0, 1] * 100, [0.2] * 200)
    >>> MonitorDisplay.from_monitor(monitor).line_.get_xdata().tolist()
    [1]
    """

    def __init__(self, monitor: CalibrationMonitor) -> None:
        self.monitor = monitor

    @classmethod
    def from_monitor(
        cls, monitor: CalibrationMonitor, *, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Plot a monitor's history.

        Parameters
        ----------
        monitor : CalibrationMonitor
            A monitor that has seen a batch.
        ax : matplotlib Axes, default=None
            Where to draw.
        **kwargs
            The style of the line.

        Returns
        -------
        MonitorDisplay
        """
        return cls(monitor).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the history as it is now, with ``kwargs`` as the style of the line."""
        history, drift = self.monitor.history_, self.monitor.drift_
        if history.empty:
            raise NotFittedError("This monitor has seen no batch. Call update first.")
        level = -np.log10(self.monitor.alpha)
        ax = self._use_axes(ax)
        style = line_style(kwargs, marker="." if len(history) <= 100 else "")
        (self.line_,) = ax.plot(history.index, history["log10_evidence"], **style)
        add_to_legend(ax, ax.axhline(level, **GUIDE), "alarm level")
        if drift is not None:
            first = history["alarm"].idxmax()
            (dot,) = ax.plot(first, history["log10_evidence"][first], "o", color="C3")
            add_to_legend(ax, dot, f"alarm in batch {first:,}")
            span = ax.axvspan(
                drift.since - 0.5, len(history) + 0.5, color="C3", alpha=0.1, lw=0
            )
            where = (
                "" if drift.population is None else f" in {name_of(drift.population)}"
            )
            add_to_legend(ax, span, f"{drift.quantity} {drift.direction}{where}")
        ax.set_yscale("symlog", linthresh=max(level, 1))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.set_xlabel("Batch")
        if "time" in history:
            times = history["time"].dropna().map(plain).str.removesuffix(" 00:00:00")
            ax.xaxis.set_major_formatter(lambda at, _: f"{at:g}\n{times.get(at, '')}")
            ax.xaxis.get_major_locator().set_params(nbins=5)
        ax.set_ylabel("Evidence of drift (log10)")
        return self
