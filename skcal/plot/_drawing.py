"""Drawing on matplotlib axes, shared by the displays and the HTML report."""

from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from .._data import name_of, readable

GUIDE = {"color": "0.45", "linewidth": 0.8, "linestyle": ":", "zorder": 0}


def matplotlib_module(name: str = "") -> Any:
    """Import matplotlib, or one of its modules, on first use."""
    try:
        return import_module(f"matplotlib.{name}".rstrip("."))
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib, which comes with the extra skcal[plot]. Run "
            '`pip install ".[plot]"` in a clone of skcal, or `pip install matplotlib`.'
        ) from error


def plain(text: Any) -> str:
    """Spell a name so that matplotlib shows it as it is, never as mathematics."""
    return name_of(text).replace("$", r"\$")


def line_style(chosen: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    """Lay a user's style over defaults, whichever of matplotlib's aliases it uses."""
    line = matplotlib_module("lines").Line2D
    return defaults | matplotlib_module("cbook").normalize_kwargs(chosen, line)


def add_to_legend(ax: Any, artist: Any, name: Any) -> None:
    """List an artist in the legend, also if its name starts with an underscore."""
    if name is not None:
        # matplotlib hides such labels; a zero-width space in front shows nothing.
        label = plain(name)
        artist.set_label("\u200b" + label if label.startswith("_") else label)
        ax.legend(fontsize="small")


def draw_reliability(ax: Any, diagram: Any, name: Any, **style: Any) -> tuple[Any, Any]:
    """Draw binned means over their noise band, and return the line and the band."""
    style = line_style(style, marker="o", markersize=4)
    (line,) = ax.plot(diagram.predicted, diagram.realized, **style)
    shade = {"color": line.get_color(), "alpha": 0.15}
    band = ax.fill_between(diagram.predicted, diagram.low, diagram.high, lw=0, **shade)
    if len(diagram.predicted) == 1:
        ax.vlines(diagram.predicted, diagram.low, diagram.high, lw=8, **shade)
    ax.axline((diagram.predicted[0],) * 2, slope=1, **GUIDE)
    ax.set_xlabel(f"Predicted {plain(diagram.quantity)}")
    ax.set_ylabel("Realised")
    add_to_legend(ax, line, name)
    return line, band


def draw_residuals(ax: Any, curve: Any, name: Any, **style: Any) -> tuple[Any, Any]:
    """Draw a cumulative residual curve, and return it and its worst stretch."""
    style = line_style(style, drawstyle="steps-post", linewidth=1)
    (line,) = ax.plot(curve.predicted, curve.cumulative, **style)
    stretch = curve.predicted[curve.worst], curve.cumulative[curve.worst]
    style |= {"color": line.get_color(), "linewidth": 3, "label": None}
    (worst,) = ax.plot(*stretch, **style)
    ax.axhline(0, **GUIDE)
    ax.set_xlabel(f"Predicted {plain(curve.quantity)}")
    ax.set_ylabel("Cumulative realised minus predicted")
    error = f"error {readable(curve.error)}"
    add_to_legend(ax, worst, error if name is None else f"{name}: {error}")
    return line, worst


def draw_fold_spread(
    ax: Any, values: pd.Series, label: str, floor: pd.Series | None
) -> None:
    """Draw a metric that is indexed by map and fold, a row per map."""
    names = values.index.unique(0)
    for row, name in enumerate(names):
        ax.plot(values[name], np.full(len(values[name]), row), "o", c="C0", alpha=0.4)
        ax.plot(values[name].mean(), row, "|", color="black", markersize=14)
        if floor is not None:
            ax.plot(floor[name].mean(), row, "x", color="C3")
    ax.set_yticks(range(len(names)), [plain(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_xlabel(label)
