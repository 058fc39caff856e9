"""The result of comparing calibration maps."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._inputs import Sample, name_of, readable
from .._noise import Observations, warn_of_few_clusters
from ..losses import LOG_LOSS
from ..metrics import UtilityAudit
from ..metrics._audits import SIGNIFICANCE, audit_sample
from ..metrics._populations import by_population
from ..metrics._validation import (
    Reliability,
    ResidualCurve,
    reliability,
    residual_curve,
)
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
    """The result of ``compare_calibrators``; a notebook shows it as a report.

    Attributes
    ----------
    table : DataFrame
        A row per map and one named ``"uncalibrated"``. Each metric is a mean over
        folds, with its standard deviation in ``<metric>_std``: ``accuracy``,
        ``log_loss``, ``brier``, ``binned_top_class``, ``binned_class_wise``, ``uc`` and
        ``uc_noise_floor``; ``predicted_cost`` and ``realized_cost`` for a decision;
        ``worst_group_loss`` and ``disparity`` with ``sensitive_features``. These last
        two are not means: they come from all held-out rows together, since a fold may
        hold little of a group. ``log_loss_gain`` is how much a map lowers the loss of
        those rows, ``log_loss_gain_se`` its standard error, and ``recommended`` marks
        a row.
    folds : DataFrame
        The metrics by map and fold.
    recommended : str
        The name of the recommended row.
    audits : dict of str to UtilityAudit
        The audits of the uncalibrated and the recommended predictions, folds pooled.
    groups : DataFrame or None
        With ``sensitive_features``, each group's ``size``, ``log_loss``, ``uc`` and
        ``uc_noise_floor`` under the same two.

    See Also
    --------
    skcal.model_selection.compare_calibrators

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
    _is_binary: bool = False

    _template = "comparison.html"

    @classmethod
    def _summarise(
        cls, folds: pd.DataFrame, pooled: dict[str, Sample], utility: Any, drawn: Any
    ) -> "CalibratorComparison":
        by_map, original = folds.groupby("calibrator", sort=False), pooled[UNCALIBRATED]
        table = by_map.mean().join(by_map.std().add_suffix("_std"))
        warn_of_few_clusters(original)
        best, audit, gains = _recommend(table, pooled, utility)
        table = table.join(gains).assign(recommended=table.index == best)
        audits = {UNCALIBRATED: audit}
        if best != UNCALIBRATED:
            audits[best] = audit_sample(pooled[best], utility)
        # Both are drawn for what was worst before, so that the pictures compare.
        drawn = drawn or audit.utility
        curves = {
            name: (
                reliability(pooled[name], drawn),
                residual_curve(pooled[name], drawn),
            )
            for name in audits
        }
        groups = None
        if original.sensitive_features is not None:
            parts = {
                name: population_errors(sample, utility)
                for name, sample in pooled.items()
            }
            figures = pd.DataFrame(map(population_figures, parts.values()), table.index)
            table[figures.columns] = figures
            shown = pd.concat(
                {name: parts[name] for name in audits}, names=["calibrator"]
            )
            groups = shown.swaplevel().loc[parts[best].index]
        return cls(table, folds, best, audits, groups, curves, original.n_classes == 2)

    def summary(self) -> str:
        """Return the findings in plain words, a paragraph per line."""
        means = self.table.drop(columns="recommended").map(readable)
        before, after = means.loc[UNCALIBRATED], means.loc[self.recommended]
        if self.recommended != UNCALIBRATED:
            lines = [
                f"Use {self.recommended}: of the maps whose gain is clear of noise, it "
                "has the lowest utility calibration error at a log loss within "
                f"{TOLERANCE:.0%} of their best. On held-out folds it takes the "
                f"log loss from {before['log_loss']} to {after['log_loss']} "
                f"and the error from {before['uc']} to {after['uc']}, where "
                f"noise alone gives {after['uc_noise_floor']}."
            ]
        elif self.audits[UNCALIBRATED].p_value <= SIGNIFICANCE:
            lines = [
                "Leave the model as it is for now: it shows an error, but no map's "
                "gain is clear of noise. More rows or other maps may mend it."
            ]
        else:
            lines = ["Leave the model as it is: no map's gain is clear of noise."]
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
                f"calibration errors differ by up to {after['disparity']} beyond "
                "their noise."
            )
        lines += [
            f"All folds together, {name}: {audit!r}"
            for name, audit in self.audits.items()
        ]
        return "\n".join(lines)

    def _headings(self) -> dict[str, str]:
        headings = {column: HEADINGS[column] for column in self.folds}
        if self._is_binary:
            del headings["binned_top_class"]
            headings["binned_class_wise"] = "Binned error"
        return headings

    def _pictures(self) -> dict[str, bytes]:
        folds = fold_picture(self.folds, HEADINGS)
        return {"folds": folds, "curves": curve_picture(self._curves)}

    def __repr__(self) -> str:
        means = self.table[self.folds.columns].to_string(float_format=readable)
        return f"{means}\n\n{self.summary()}"


def _recommend(
    table: pd.DataFrame, pooled: dict[str, Sample], utility: Any
) -> tuple[str, UtilityAudit, pd.DataFrame]:
    """Return the choice, the audit of the original, and each map's gain in log loss."""
    original = pooled[UNCALIBRATED]
    audit, losses = audit_sample(original, utility), LOG_LOSS.of_rows(original)
    gain = np.array([losses - LOG_LOSS.of_rows(each) for each in pooled.values()]).T
    observations = Observations.of(original)
    mean, error = (
        observations.share @ gain,
        np.sqrt(observations.variance_of_mean(gain)),
    )
    loss = table["log_loss"]
    margin = observations.critical_value(1 - SIGNIFICANCE) * error
    is_clear = (loss < loss[UNCALIBRATED]) & (mean > margin + 1e-9)
    if audit.p_value <= SIGNIFICANCE:
        families = bind(utility, original.classes)
        left = np.array([family_error(families, each) for each in pooled.values()])
        is_near = loss <= (1 + TOLERANCE) * loss[UNCALIBRATED]
        is_clear |= is_near & (left < audit.error - audit.noise_floor)
    clear, best = table[is_clear].drop(UNCALIBRATED, errors="ignore"), UNCALIBRATED
    if len(clear):
        best = clear.index[choose(clear["uc"].to_numpy(), clear["log_loss"].to_numpy())]
    gains = pd.DataFrame(
        {"log_loss_gain": mean, "log_loss_gain_se": error}, table.index
    )
    return best, audit, gains


def population_errors(sample: Sample, utility: Any, **draws: Any) -> pd.DataFrame:
    """Tabulate the size, loss and error of each population."""

    def measure(part: Sample) -> dict[str, float]:
        audit = audit_sample(part, utility, **draws)
        return {
            "size": part.size,
            "log_loss": LOG_LOSS.mean(part),
            "uc": audit.error,
            "uc_noise_floor": audit.noise_floor,
        }

    return by_population(sample, measure).rename(name_of)


def population_figures(groups: pd.DataFrame) -> dict[str, float]:
    """Return the worst loss, and the spread of errors, in a table of groups."""
    return {
        "worst_group_loss": groups["log_loss"].max(),
        "disparity": np.ptp((groups["uc"] - groups["uc_noise_floor"]).clip(0)),
    }
