"""Drawing on matplotlib axes, shared by the displays and the HTML report."""

import re
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from .._inputs import name_of, readable

GUIDE = {"color": "0.45", "linewidth": 0.8, "linestyle": ":", "zorder": 0}
MAX_POINTS = 20_000
# No font has these, and XML forbids most of them.
UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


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
    return UNPRINTABLE.sub("\ufffd", name_of(text)).replace("$", r"\$")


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


def shade(ax: Any, line: Any, low: Any, high: Any) -> Any:
    """Draw a band along a line, in its colour, and return it."""
    x, style = line.get_xdata(), {"color": line.get_color(), "alpha": 0.15}
    if len(x) == 1:
        ax.vlines(x, low, high, lw=8, **style)
    return ax.fill_between(x, low, high, lw=0, **style)


def thinned(points: Array) -> Array:
    """Keep evenly spaced columns, the first and last too, if more would not show."""
    count = points.shape[1]
    return points[
        :, np.linspace(0, count - 1, min(count, MAX_POINTS)).round().astype(int)
    ]


def draw_diagonal(ax: Any, values: Array) -> None:
    """Draw the line of equality, on any scale that both axes share."""
    low, high = values.min(), values.max()
    high = high if high > low else low + 0.01 * (abs(low) or 1)
    ax.axline((low, low), (high, high), **GUIDE)


def stretch_low_end(ax: Any, names: str) -> None:
    """Put the named axes on a square-root scale, which shows small rates and also 0."""
    roots = lambda v: np.sign(v) * np.sqrt(np.abs(v)), lambda v: v * np.abs(v)
    for name in names:
        getattr(ax, f"set_{name}scale")("function", functions=roots)
        axis = getattr(ax, f"{name}axis")
        top = axis.get_view_interval()[1]
        # Round values that lie nearest to equal steps along the axis.
        rounds = np.outer(10.0 ** np.arange(-12, 1), [1, 2, 5]).ravel()
        rounds = np.append(0, rounds[rounds <= top])
        apart = np.sqrt(rounds) - np.linspace(0, np.sqrt(top), 7)[:, None]
        axis.set_ticks(np.unique(rounds[abs(apart).argmin(axis=1)]))
        axis.set_major_formatter("{x:g}")


def draw_reliability(ax: Any, diagram: Any, name: Any, **style: Any) -> tuple[Any, Any]:
    """Draw binned means or a smooth curve, and return the line and its band."""
    is_binned = diagram.scores is None
    marker = "o" if is_binned or len(diagram.predicted) < 10 else ""
    style = line_style(style, marker=marker, markersize=4)
    (line,) = ax.plot(diagram.predicted, diagram.realized, **style)
    band = shade(ax, line, diagram.low, diagram.high)
    draw_diagonal(ax, diagram.predicted)
    if diagram.is_rare:
        stretch_low_end(ax, "xy")
    if not is_binned and np.ptp(diagram.scores):
        _draw_distribution(ax, diagram.scores, line.get_color())
    ax.set_xlabel(f"Predicted {plain(diagram.quantity)}")
    ax.set_ylabel("Realised")
    add_to_legend(ax, line, name)
    return line, band


def _draw_distribution(ax: Any, scores: Array, color: Any) -> None:
    """Draw a histogram in a strip below the curve, in bars that look equally wide."""
    scale = ax.xaxis.get_transform()
    counts, edges = np.histogram(scale.transform(scores), 50)
    # Roots keep a thin tail in sight beside one tall bar.
    heights, edges = (
        0.1 * np.sqrt(counts / counts.max()),
        scale.inverted().transform(edges),
    )
    place = ax.get_xaxis_transform()
    ax.stairs(heights, edges, fill=True, color=color, alpha=0.4, transform=place)
    ax.set_ymargin(0.15)


def draw_residuals(ax: Any, curve: Any, name: Any, **style: Any) -> tuple[Any, Any]:
    """Draw a cumulative residual curve, and return it and its worst stretch."""
    style = line_style(style, drawstyle="steps-post", linewidth=1)
    points = np.array([curve.predicted, curve.cumulative])
    (line,) = ax.plot(*thinned(points), **style)
    style |= {"color": line.get_color(), "linewidth": 3, "label": None}
    (worst,) = ax.plot(*thinned(points[:, curve.worst]), **style)
    ax.axhline(0, **GUIDE)
    if curve.is_rare:
        stretch_low_end(ax, "x")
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
