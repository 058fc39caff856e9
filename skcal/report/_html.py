"""The HTML of a comparison. Every piece of text passes through ``escape``."""

import base64
import io
import warnings
from html import escape
from typing import Any

import pandas as pd

from ..plot._drawing import (
    draw_fold_spread,
    draw_reliability,
    draw_residuals,
    matplotlib_module,
)

HEADINGS = {
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "binned_top_class": "Binned error, top class",
    "binned_class_wise": "Binned error, class-wise",
    "uc": "Utility calibration error",
    "uc_noise_floor": "Its noise floor",
    "predicted_cost": "Expected cost",
    "realized_cost": "Realised cost",
    "worst_group_loss": "Worst-group log loss",
    "disparity": "Disparity",
}
STYLE = """
.skcal { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
  max-width: 72rem; margin: auto; padding: 1rem 1.5rem; }
.skcal p { max-width: 48rem; }
.skcal .scroll { overflow-x: auto; }
.skcal table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
.skcal th, .skcal td { padding: .35rem .6rem; border-bottom: 1px solid #d5dae1;
  text-align: right; vertical-align: top; }
.skcal thead th { vertical-align: bottom; font-size: 13px; }
.skcal th:first-child { text-align: left; }
.skcal small { display: block; color: #5b6675; font-weight: normal;
  white-space: nowrap; }
.skcal tr.recommended { background: #e7f3ea; }
.skcal figure { margin: 1.5rem 0; }
.skcal img { max-width: 100%; }
.skcal figcaption { color: #5b6675; max-width: 48rem; }
"""

# An SVG document and its caption.
Picture = tuple[bytes, str]


def render_page(report: str) -> str:
    """Wrap a report in a document."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Calibration report</title></head><body>{report}</body></html>\n"
    )


def render_report(
    summary: str,
    table: pd.DataFrame,
    groups: pd.DataFrame | None,
    pictures: list[Picture],
) -> str:
    """Lay out the report as a fragment whose styles reach nothing else."""
    paragraphs = "".join(f"<p>{escape(line)}</p>" for line in summary.splitlines())
    figures = "".join(
        f'<figure><img alt="{escape(caption)}" src="data:image/svg+xml;base64,'
        f'{base64.b64encode(svg).decode()}"><figcaption>{escape(caption)}</figcaption>'
        "</figure>"
        for svg, caption in pictures
    )
    return (
        f'<div class="skcal"><style>{STYLE}</style><h1>Calibration report</h1>'
        f"{paragraphs}<h2>Held-out results</h2><p>Means over folds, ± one standard "
        "deviation. Lower is better, except for accuracy. The noise floor is the error "
        "that a calibrated model would show on as many rows.</p>"
        f'<div class="scroll">{_render_table(table)}</div>{figures}'
        f"{'' if groups is None else _render_groups(groups)}</div>"
    )


def _render_table(table: pd.DataFrame) -> str:
    columns = [column for column in HEADINGS if column in table]
    head = "".join(f'<th scope="col">{HEADINGS[column]}</th>' for column in columns)
    body = ""
    for name, row in table.iterrows():
        mark = "<small>recommended</small>" if row["recommended"] else ""
        body += '<tr class="recommended">' if mark else "<tr>"
        body += f'<th scope="row">{escape(str(name))}{mark}</th>'
        body += (
            "".join(_render_cell(row[c], row[f"{c}_std"]) for c in columns) + "</tr>"
        )
    return (
        f'<table><thead><tr><th scope="col">Map</th>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table>"
    )


def _render_groups(groups: pd.DataFrame) -> str:
    columns = ["log_loss", "uc"]
    head = "".join(
        f'<th scope="col">{HEADINGS[column]}<small>{escape(name)}</small></th>'
        for column in columns
        for name in groups.index.unique("calibrator")
    )
    body = "".join(
        f'<tr><th scope="row">{escape(group)}</th><td>{rows["size"].iloc[0]:,.0f}</td>'
        + "".join(_render_cell(value) for c in columns for value in rows[c])
        + "</tr>"
        for group, rows in groups.groupby("group", sort=False)
    )
    return (
        '<h2>By group</h2><p>All folds together.</p><div class="scroll"><table><thead>'
        f'<tr><th scope="col">Group</th><th scope="col">Rows</th>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def _render_cell(mean: float, spread: float | None = None) -> str:
    style = ",.0f" if abs(mean) >= 100 else ".2f" if abs(mean) >= 10 else ".4f"
    below = "" if pd.isna(spread) else f"<small>± {spread:{style}}</small>"
    return f"<td>{mean:{style}}{below}</td>"


def render_figures(folds: pd.DataFrame, curves: dict[str, Any]) -> list[Picture]:
    """Draw the report's figures, without touching pyplot's state."""
    new_figure = matplotlib_module("figure").Figure
    spread = new_figure(
        (10, 1.2 + 0.35 * len(folds.index.levels[0])), layout="constrained"
    )
    shown = [c for c in ("log_loss", "uc", "worst_group_loss") if c in folds]
    for ax, column in zip(
        spread.subplots(1, len(shown), sharey=True), shown, strict=True
    ):
        floor = folds["uc_noise_floor"] if column == "uc" else None
        draw_fold_spread(ax, folds[column], HEADINGS[column], floor)

    detail = new_figure((10, 4), layout="constrained")
    left, right = detail.subplots(1, 2)
    for name, (diagram, curve) in curves.items():
        draw_reliability(left, diagram, name)
        draw_residuals(right, curve, name)
    return [
        (
            _svg(spread),
            "Each dot is a fold and each bar their mean. The cross is the noise floor.",
        ),
        (
            _svg(detail),
            "The utility that is furthest off without recalibration, all folds "
            "together. Left: a calibrated model stays in its shaded band, in 95% of "
            "bins. Right: the error is the curve's largest rise or fall, drawn thick.",
        ),
    ]


def _svg(figure: Any) -> bytes:
    buffer = io.BytesIO()
    # Text stays text, so the browser supplies the glyphs that matplotlib's font lacks.
    with (
        matplotlib_module().rc_context(
            {"svg.fonttype": "none", "svg.hashsalt": "skcal"}
        ),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
