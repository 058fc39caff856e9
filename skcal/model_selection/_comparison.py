"""The result of comparing calibration maps."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from .._data import Array, Sample, name_of, read_groups, readable
from ..losses import LOG_LOSS
from ..metrics import UtilityAudit
from ..metrics._audit import audit_sample
from ..metrics._curves import Reliability, ResidualCurve, reliability, residual_curve
from ..plot._figures import curve_picture, fold_picture
from ..report._page import Page
from ..utilities._families import bind
from ..utilities._search import family_error
from ._refit import TOLERANCE, choose

UNCALIBRATED = "uncalibrated"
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


@dataclass(frozen=True, repr=False, eq=False)
class CalibratorComparison(Page):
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
    groups : DataFrame or None
        With groups, the ``size``, ``log_loss`` and ``uc`` of each under the same two.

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
    groups: pd.DataFrame | None
    _curves: dict[str, tuple[Reliability, ResidualCurve]] = field(default_factory=dict)

    _template = "comparison.html"

    @classmethod
    def _summarise(
        cls,
        folds: pd.DataFrame,
        pooled: dict[str, Sample],
        utility: Any,
        membership: Array | None,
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
        groups = None if membership is None else _by_group(shown, utility, membership)
        return cls(table, folds, best, audits, groups, curves)

    def summary(self) -> str:
        """Return the findings in plain words, a paragraph per line."""
        means = self.table[self.folds.columns].map(readable)
        before, after = means.loc[UNCALIBRATED], means.loc[self.recommended]
        rule = (
            "has the lowest utility calibration error among the options whose log loss "
            f"is within {TOLERANCE:.0%} of the best"
        )
        if self.recommended == UNCALIBRATED:
            lines = [f"Leave the model as it is: it {rule}."]
        else:
            lines = [
                f"Use {self.recommended}: it {rule}. On held-out folds it takes the "
                f"log loss from {before['log_loss']} to {after['log_loss']} "
                f"and the error from {before['uc']} to {after['uc']}, where "
                f"noise alone gives {after['uc_noise_floor']}."
            ]
        if "realized_cost" in after:
            lines.append(
                "Acting on it, you would expect a mean cost of "
                f"{after['predicted_cost']} and incur {after['realized_cost']}. "
                f"Uncalibrated, you expect {before['predicted_cost']} and incur "
                f"{before['realized_cost']}."
            )
        if "worst_group_loss" in after:
            lines.append(
                f"The worst group's log loss is {after['worst_group_loss']} "
                f"(uncalibrated {before['worst_group_loss']}), and the groups' "
                f"calibration errors differ by up to {after['disparity']}. Small "
                "groups show larger errors by chance."
            )
        lines += [
            f"All folds together, {name}: {audit!r}"
            for name, audit in self.audits.items()
        ]
        return "\n".join(lines)

    def _headings(self) -> dict[str, str]:
        return {column: HEADINGS[column] for column in self.folds}

    def _pictures(self) -> dict[str, bytes]:
        folds = fold_picture(self.folds, HEADINGS)
        return {"folds": folds, "curves": curve_picture(self._curves)}

    def __repr__(self) -> str:
        means = self.table[self.folds.columns].to_string(float_format=readable)
        return f"{means}\n\n{self.summary()}"


def _by_group(
    samples: dict[str, Sample], utility: Any, membership: Array
) -> pd.DataFrame:
    groups, codes = read_groups(membership, len(membership))
    records = {}
    for code, group in enumerate(groups.tolist()):
        for name, sample in samples.items():
            part = sample.take(codes == code)
            error = family_error(bind(utility, part.classes), part)
            records[name_of(group), name] = part.size, LOG_LOSS.mean(part), error
    index = pd.MultiIndex.from_tuples(records, names=["group", "calibrator"])
    return pd.DataFrame(records.values(), index, ["size", "log_loss", "uc"])
