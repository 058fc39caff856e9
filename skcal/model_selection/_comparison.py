"""The result of comparing calibration maps."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from .._inputs import Sample, in_money, name_of, readable
from .._noise import (
    Observations,
    mean_interval,
    warn_of_few_clusters,
    weights_follow_labels,
)
from ..losses import LOG_LOSS
from ..metrics import UtilityAudit
from ..metrics._audits import SIGNIFICANCE, audit_sample, published_audit
from ..metrics._errors import Costs
from ..metrics._populations import by_population
from ..metrics._validation import (
    MIN_CELL,
    Reliability,
    ResidualCurve,
    published_curves,
)
from ..plot._figures import curve_picture, fold_picture
from ..report._page import Page
from ..utilities import Decision
from ..utilities._families import families_of
from ._evidence import TOLERANCE, Paired, choose, error_terms

UNCALIBRATED = "uncalibrated"
# A held-out gain has paid for the map's noise, so a calibrated model seldom shows one.
GAIN_LEVEL = 0.1
SCREEN_WIDTH = 88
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
        ``uc_noise_floor``. The others come from all held-out rows together. A decision
        adds ``predicted_cost``, and ``realized_cost`` with a 95% interval from
        ``cost_lower`` to ``cost_upper``. ``sensitive_features`` add
        ``worst_group_loss`` and ``disparity``. ``log_loss_gain`` is how much a map
        lowers the loss, ``log_loss_gain_se`` its standard error, and ``recommended``
        marks a row. Printing the comparison shows the columns that matter most.
    folds : DataFrame
        The metrics by map and fold.
    recommended : str
        The name of the recommended row.
    audits : dict of str to UtilityAudit
        The audits of the uncalibrated and the recommended predictions, folds pooled.
    groups : DataFrame or None
        With ``sensitive_features``, each group's ``size``, ``log_loss``, ``uc`` and
        ``uc_noise_floor`` under the same two. Of a group or a fold with under five
        rows, no figure is kept.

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
        cls,
        folds: pd.DataFrame,
        pooled: dict[str, Sample],
        utility: Any,
        drawn: Any,
        is_large: pd.Series,
    ) -> "CalibratorComparison":
        by_map, original = folds.groupby("calibrator", sort=False), pooled[UNCALIBRATED]
        table = by_map.mean().join(by_map.std().add_suffix("_std"))
        warn_of_few_clusters(original)
        incurred = None
        if isinstance(utility, Decision):
            costs = _cost_intervals(pooled, utility)
            table[costs.columns], incurred = costs, costs["realized_cost"].to_numpy()
        best, audit, gains = _recommend(pooled, utility, incurred)
        table = table.join(gains).assign(recommended=table.index == best)
        audits = {UNCALIBRATED: audit}
        if best != UNCALIBRATED:
            audits[best] = audit_sample(pooled[best], utility)
        # Both are drawn for what was worst before, so that the pictures compare.
        drawn = drawn or audit.utility
        curves = {name: published_curves(pooled[name], drawn) for name in audits}
        audits = {
            name: published_audit(each, original) for name, each in audits.items()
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
        folds = folds.where(is_large, axis=0)
        return cls(table, folds, best, audits, groups, curves, original.n_classes == 2)

    def summary(self) -> str:
        """Return the findings in plain words, a paragraph per line."""
        means = self.table.drop(columns="recommended").map(readable)
        before, after = means.loc[UNCALIBRATED], means.loc[self.recommended]
        if self.recommended != UNCALIBRATED:
            lines = [
                f"Use {self.recommended}: no other map has both a clearly lower "
                "utility calibration error and as good a log loss. On held-out folds "
                f"it takes the log loss from {before['log_loss']} to "
                f"{after['log_loss']} and the error from {before['uc']} to "
                f"{after['uc']}, where noise alone gives {after['uc_noise_floor']}."
            ]
        elif self.audits[UNCALIBRATED].p_value <= SIGNIFICANCE:
            lines = [
                "Leave the model as it is for now: it shows an error, but no map's "
                "gain is clear of noise. More rows or other maps may correct it."
            ]
        else:
            lines = ["Leave the model as it is: no map's gain is clear of noise."]
        if "realized_cost" in after:
            costs = self.table[["predicted_cost", "realized_cost"]].map(in_money)
            said = "you expect {} per row, and get {}".format
            lines.append(f"Uncalibrated, {said(*costs.loc[UNCALIBRATED])}.")
            if self.recommended != UNCALIBRATED:
                lines[-1] += f" With that map, {said(*costs.loc[self.recommended])}."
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

    def _overview(self) -> pd.DataFrame:
        """Return the columns that a choice rests on, as text."""
        table = self.table.rename_axis(None)
        names = {"log_loss": "log loss", "uc": "UC", "uc_noise_floor": "noise floor"}
        if "realized_cost" not in table:
            names |= {"brier": "Brier", "accuracy": "accuracy"}
        if "worst_group_loss" in table:
            names["worst_group_loss"] = "worst group"
        shown = table[list(names)].rename(columns=names).map(readable)
        shown["log loss"] = table["log_loss"].map("{:#.4g}".format)
        if "realized_cost" in table:
            money = table.filter(["realized_cost", "cost_lower", "cost_upper"])
            is_profit = money["realized_cost"][self.recommended] < 0
            order = [0, 2, 1][: money.shape[1]] if is_profit else slice(None)
            money = (-money if is_profit else money).iloc[:, order].map(readable)
            shown["profit" if is_profit else "cost"] = money.iloc[:, 0]
            # Older files hold no interval.
            if money.shape[1] > 1:
                shown["95% interval"] = money.iloc[:, 1] + " to " + money.iloc[:, 2]
        return shown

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
        lines = (
            textwrap.fill(line, SCREEN_WIDTH) for line in self.summary().split("\n")
        )
        overview = self._overview().to_string(line_width=SCREEN_WIDTH)
        return "\n".join([overview, "", *lines])


def _recommend(
    pooled: dict[str, Sample], utility: Any, costs: Array | None
) -> tuple[str, UtilityAudit, pd.DataFrame]:
    """Return the choice, the audit of the original, and each map's gain in log loss."""
    names, original = pd.Index(list(pooled)), pooled[UNCALIBRATED]
    audit, observations = audit_sample(original, utility), Observations.of(original)

    def paired(of_rows: Callable[[Sample], Array]) -> Paired:
        terms = np.column_stack([of_rows(each) for each in pooled.values()])
        return Paired(observations.share @ terms, terms, observations)

    losses = paired(LOG_LOSS.of_rows)
    errors = paired(partial(error_terms, families_of(utility, original)))
    is_clear = losses.clear_sign(0, GAIN_LEVEL) < 0
    if audit.p_value <= SIGNIFICANCE:
        is_near = losses.means <= (1 + TOLERANCE) * losses.means[0]
        is_clear |= is_near & (errors.means < audit.error - audit.noise_floor)
    best = UNCALIBRATED
    if is_clear.any():
        best = names[choose(errors, losses, costs=costs)]
    gains = {
        "log_loss_gain": losses.means[0] - losses.means,
        "log_loss_gain_se": losses.standard_errors(0),
    }
    return best, audit, pd.DataFrame(gains, names)


def _cost_intervals(pooled: dict[str, Sample], decision: Decision) -> pd.DataFrame:
    """Return each map's realised cost with its 95% interval, all folds together."""
    rows = []
    for sample in pooled.values():
        costs, observations = Costs.of(sample, decision), Observations.of(sample)
        predicted = observations.share @ costs.predicted
        rows.append(
            [
                predicted,
                *mean_interval(
                    observations, *costs[1:], 0.95, weights_follow_labels(sample)
                ),
            ]
        )
    columns = "predicted_cost", "realized_cost", "cost_lower", "cost_upper"
    return pd.DataFrame(rows, list(pooled), columns)


def population_errors(sample: Sample, utility: Any, **draws: Any) -> pd.DataFrame:
    """Tabulate the size, loss and error of each population."""

    def measure(part: Sample) -> dict[str, float]:
        if Observations.of(part).number < MIN_CELL:
            return {"size": part.size} | dict.fromkeys(
                ["log_loss", "uc", "uc_noise_floor"], np.nan
            )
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
    excess = (groups["uc"] - groups["uc_noise_floor"]).clip(0)
    return {
        "worst_group_loss": groups["log_loss"].max(),
        "disparity": excess.max() - excess.min(),
    }
