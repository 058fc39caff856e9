"""The pictures of the reports, as SVG, drawn without touching pyplot's state."""

import io
from typing import Any

import pandas as pd

from ..metrics import SegmentAudit
from ..metrics._audits import SIGNIFICANCE
from ._decision_curve import DecisionCurveDisplay
from ._drawing import (
    GUIDE,
    draw_fold_spread,
    draw_reliability,
    draw_residuals,
    matplotlib_module,
    plain,
)
from ._segments import SegmentDisplay


def fold_picture(folds: pd.DataFrame, headings: dict[str, str]) -> bytes:
    """Draw the loss and the error of each map in each fold."""
    panels = _panels(2, 1.2 + 0.35 * len(folds.index.levels[0]), sharey=True)
    for ax, column in zip(panels, ("log_loss", "uc"), strict=True):
        floor = folds["uc_noise_floor"] if column == "uc" else None
        draw_fold_spread(ax, folds[column], headings[column], floor)
    return _svg(panels[0])


def curve_picture(curves: dict[Any, Any]) -> bytes:
    """Draw reliability diagrams beside their residual curves."""
    left, right = _panels(2, 4)
    for name, (diagram, curve) in curves.items():
        draw_reliability(left, diagram, name)
        draw_residuals(right, curve, name)
    return _svg(left)


def class_picture(diagram: Any, benefit: pd.DataFrame) -> bytes:
    """Draw one class's reliability beside its decision curve."""
    left, right = _panels(2, 4)
    draw_reliability(left, diagram, None)
    DecisionCurveDisplay(benefit).plot(right)
    return _svg(left)


def group_picture(groups: pd.DataFrame) -> bytes:
    """Draw each group's error, and how far its rate is from the prediction."""
    left, right = _panels(2, 1 + 0.18 * max(len(groups), 4), sharey=True)
    fails, rows = groups["p_value"] <= SIGNIFICANCE, range(len(groups))
    colors = ["C3" if each else "0.55" for each in fails]
    left.barh(rows, groups["error"], color=colors)
    left.plot(groups["noise_floor"], rows, "x", color="black", markersize=5)
    names = [f"{plain(name)} ({size:,})" for name, size in groups["rows"].items()]
    left.set_yticks(rows, names, fontsize="small")
    left.set(xlabel="Calibration error", ylabel="Group (rows)")
    left.set_ylim(len(rows) - 0.4, -0.6)
    gaps = groups[["observed", "lower", "upper"]].sub(groups["predicted"], axis=0)
    right.hlines(rows, gaps["lower"], gaps["upper"], colors=colors, linewidth=1)
    right.scatter(gaps["observed"], rows, s=16, c=colors)
    right.axvline(0, **GUIDE)
    # The interval of a group of a few rows would squeeze all others to dots.
    ends = gaps.abs().max(axis=1)
    reach = 1.1 * max(2 * ends.median(), *gaps["observed"].abs(), *ends[fails])
    right.set(xlim=(-reach, reach), xlabel="Observed less predicted rate")
    return _svg(left)


def segment_picture(audit: SegmentAudit) -> bytes:
    """Draw the worst segments."""
    ax = _panels(1, 1.2 + 0.36 * min(len(audit._without_copies()), 10))
    return _svg(SegmentDisplay(audit).plot(ax).ax_)


def _panels(count: int, height: float, **options: Any) -> Any:
    figure = matplotlib_module("figure").Figure((10, height), layout="constrained")
    return figure.subplots(1, count, **options)


def _svg(ax: Any) -> bytes:
    buffer = io.BytesIO()
    # Text stays text, so the browser supplies the glyphs that matplotlib's font lacks.
    # Naming its font of placeholders, new in 3.11, keeps it from warning of them.
    if "font.enable_last_resort" in matplotlib_module().rcParams:
        for text in ax.figure.findobj(matplotlib_module("text").Text):
            text.set_fontfamily([*text.get_fontfamily(), "Last Resort High-Efficiency"])
    settings = {"svg.fonttype": "none", "svg.hashsalt": "skcal"}
    with matplotlib_module().rc_context(settings):
        ax.figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
