"""The result of comparing calibration maps."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from .._scores import Sample
from ..metrics import UtilityAudit
from ..metrics._audit import audit_sample, readable
from ..metrics._curves import Reliability, ResidualCurve, reliability, residual_curve
from ._html import render_figures, render_page, render_report
from ._refit import TOLERANCE, choose

UNCALIBRATED = "uncalibrated"


@dataclass(frozen=True, repr=False, eq=False)
class CalibratorComparison:
    """The result of :func:`compare_calibrators`; a notebook shows it as a report.

    Attributes
    ----------
    table : DataFrame
        A row per map and one named ``"uncalibrated"``. Each metric is a mean over
        folds, with its standard deviation in ``<metric>_std``: ``accuracy``,
        ``log_loss``, ``brier``, ``binned_top_class``, ``binned_class_wise``, ``uc`` and
        ``uc_noise_floor``; ``predicted_cost`` and ``realized_cost`` for a decision;
        ``worst_group_loss`` and ``disparity`` with groups. ``recommended`` marks a row.
    folds : DataFrame
        The metrics by map and fold.
    recommended : str
        The name of the recommended row.
    audits : dict of str to UtilityAudit
        The audits of the uncalibrated and the recommended predictions, folds pooled.

    Examples
    --------
    >>> from skcal import VectorScaling
    >>> from skcal.model_selection import compare_calibrators
    >>> scores, y = [0.99] * 400, [0, 1, 1, 1] * 100
    >>> result = compare_calibrators(None, scores, y, calibrators=[VectorScaling()])
    >>> result.table["uc"].round(2).to_dict()
    {'uncalibrated': 0.24, 'VectorScaling': 0.0}
    """

    table: pd.DataFrame
    folds: pd.DataFrame
    recommended: str
    audits: dict[str, UtilityAudit]
    _curves: dict[str, tuple[Reliability, ResidualCurve]] = field(default_factory=dict)

    @classmethod
    def _summarise(
        cls, folds: pd.DataFrame, pooled: dict[str, Sample], utility: Any
    ) -> "CalibratorComparison":
        by_map = folds.groupby("calibrator", sort=False)
        table = by_map.mean().join(by_map.std().add_suffix("_std"))
        best = table.index[choose(table["uc"].to_numpy(), table["log_loss"].to_numpy())]
        table["recommended"] = table.index == best
        shown = {name: pooled[name] for name in (UNCALIBRATED, best)}
        audits = {name: audit_sample(sample, utility) for name, sample in shown.items()}
        # Both are drawn for what was worst before, so that the pictures compare.
        worst = audits[UNCALIBRATED].utility
        curves = {
            name: (reliability(sample, worst), residual_curve(sample, worst))
            for name, sample in shown.items()
        }
        return cls(table, folds, best, audits, curves)

    def summary(self) -> str:
        """Return the findings in plain words, a paragraph per line."""
        before, after = self.table.loc[UNCALIBRATED], self.table.loc[self.recommended]
        rule = (
            "has the lowest utility calibration error among the options whose log loss "
            f"is within {TOLERANCE:.0%} of the best"
        )
        if self.recommended == UNCALIBRATED:
            lines = [f"Leave the model as it is: it {rule}."]
        else:
            lines = [
                f"Use {self.recommended}: it {rule}. On held-out folds it takes the "
                f"log loss from {before['log_loss']:.3g} to {after['log_loss']:.3g} "
                f"and the error from {before['uc']:.3g} to {after['uc']:.3g}, where "
                f"noise alone gives {after['uc_noise_floor']:.3g}."
            ]
        if "realized_cost" in after:
            costs = ["predicted_cost", "realized_cost"]
            lines.append(
                "Acting on it, you would expect a mean cost of {} and incur {}. "
                "Uncalibrated, you expect {} and incur {}.".format(
                    *map(readable, [*after[costs], *before[costs]])
                )
            )
        if "worst_group_loss" in after:
            lines.append(
                f"The worst group's log loss is {after['worst_group_loss']:.3g} "
                f"(uncalibrated {before['worst_group_loss']:.3g}), and the groups' "
                f"calibration errors differ by up to {after['disparity']:.3g}. Small "
                "groups show larger errors by chance."
            )
        lines += [
            f"All folds together, {name}: {audit!r}"
            for name, audit in self.audits.items()
        ]
        return "\n".join(lines)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Write the summary, the table and the plots as one offline page.

        It needs matplotlib, from the ``plot`` extra.

        Parameters
        ----------
        path : path-like, default=None
            The file to write, if any.

        Returns
        -------
        str
            The page.
        """
        figures = render_figures(self.folds, self._curves)
        page = render_page(render_report(self.summary(), self.table, figures))
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        try:
            figures, note = render_figures(self.folds, self._curves), ""
        except ImportError as error:
            figures, note = [], f"\n{error}"
        return render_report(self.summary() + note, self.table, figures)

    def __repr__(self) -> str:
        means = self.table[self.folds.columns].to_string(float_format="{:.4g}".format)
        return f"{means}\n\n{self.summary()}"
