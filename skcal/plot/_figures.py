"""The pictures of the reports, as SVG, drawn without touching pyplot's state."""

import io
import warnings
from typing import Any

import pandas as pd

from ._drawing import (
    draw_fold_spread,
    draw_reliability,
    draw_residuals,
    matplotlib_module,
)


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


def _panels(count: int, height: float, **options: Any) -> Any:
    figure = matplotlib_module("figure").Figure((10, height), layout="constrained")
    return figure.subplots(1, count, **options)


def _svg(ax: Any) -> bytes:
    buffer = io.BytesIO()
    # Text stays text, so the browser supplies the glyphs that matplotlib's font lacks.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "skcal"}
    with matplotlib_module().rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        ax.figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
