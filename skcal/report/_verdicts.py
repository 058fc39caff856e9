"""Every clear failure in one table, whose chance of any false alarm is 5%.

Each check allows for its own number of tests. The checks then share the 5%: half goes
to the overall test, and the others divide the rest.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from .._inputs import name_of, readable
from ..metrics._audits import SIGNIFICANCE

OVERALL, GROUPS, SEGMENTS = "overall", "groups", "segments"
# Totals, slopes, bins, groups and segments.
MOST_CHECKS = 5


class Test(NamedTuple):
    """One finding; its p-value allows for the other tests of its check."""

    check: str
    subject: str
    finding: str
    p_value: float


def verdict_table(tests: list[Test], n_models: int) -> pd.DataFrame:
    """Tabulate each test that fails, and each check's worst one."""
    table = pd.DataFrame(tests, columns=Test._fields)
    n_others = max(table["check"].nunique() - 1, 1)
    factor = 2 * n_models * np.where(table["check"] == OVERALL, 1, n_others)
    table["p_value"] = (factor * table["p_value"]).clip(upper=1)
    table["fails"] = table["p_value"] <= SIGNIFICANCE
    worst = pd.Series([t.p_value for t in tests]).groupby(table["check"]).idxmin()
    table = table[table["fails"] | table.index.isin(worst)]
    return table.sort_values("fails", ascending=False, kind="stable", ignore_index=True)


def report_tests(report: Any) -> Iterator[Test]:
    """Yield the tests of one model's report."""
    yield Test(OVERALL, "all rows", f"{report.audit._finding()}.", report.audit.p_value)
    yield from (Test(*each) for each in report._class_tests)
    # Of several classes, the one with bins was chosen for looking bad.
    n_classes = (
        len(report.statistics.xs("ici", level=-1))
        if report.statistics.index.nlevels > 1
        else 1
    )
    bins, kind = report.reliability.dropna(), report.reliability.index.name
    for name, row in bins.iterrows():
        subject = f"grade {name_of(name)}"
        if kind != "grade":
            subject = f"risks of {readable(row.min_proba)} to {readable(row.max_proba)}"
        subject += f" of class {name_of(report.label)}" * (n_classes > 1)
        yield Test(
            f"{kind}s", subject, _rates(row), row.p_value * len(bins) * n_classes
        )
    if report.groups is not None:
        for name, row in report.groups.dropna().iterrows():
            finding = (
                f"{_rates(row)} The error in the {row.quantity} is "
                f"{readable(row.error)}, where noise gives {readable(row.noise_floor)}."
            )
            yield Test(GROUPS, name, finding, row.p_value)
    if report.segments is not None:
        for _, row in report.segments._without_copies().head(25).iterrows():
            finding = f"{report.segments._sentence(row)}."
            yield Test(SEGMENTS, row.segment, finding, row.p_value)


def _rates(row: pd.Series) -> str:
    return (
        f"In {row.rows:,.0f} rows you predict {readable(row.predicted)} and get "
        f"{readable(row.observed)}."
    )


def class_tests(
    statistics: pd.DataFrame, events: list[tuple[Any, float, float]], confidence: float
) -> Iterator[Test]:
    """Yield the tests of each class's total and slope.

    ``events`` has each one's label, its total's p-value and its degrees of freedom.
    """
    for label, of_total, freedom in events:
        own = statistics.loc[label] if statistics.index.nlevels > 1 else statistics
        subject, (total, slope) = (
            f"class {name_of(label)}",
            own.loc[["observed_expected", "slope"]].to_numpy(),
        )
        if np.isfinite(total[0]):
            finding = total_in_words(total)
            yield Test("totals", subject, finding, of_total * len(events))
        if np.isfinite(slope).all() and slope[2] > slope[0]:
            law = stats.t(freedom)
            t = (
                abs(slope[0] - 1)
                / (slope[2] - slope[0])
                * law.ppf((1 + confidence) / 2)
            )
            finding = slope_in_words(slope)
            yield Test("slopes", subject, finding, float(2 * law.sf(t)) * len(events))


def total_in_words(row: Any) -> str:
    """Say what an interval for observed over expected events means."""
    verdict = _against_one(row, "too high overall", "too low overall")
    return f"Observed over expected events is {with_interval(row)}, {verdict}."


def slope_in_words(row: Any) -> str:
    """Say what an interval for the calibration slope means."""
    below = "too extreme"
    if max(row) < 0:
        below = "in reverse order: check the columns and pos_label"
    verdict = _against_one(row, below, "not extreme enough")
    return f"The calibration slope is {with_interval(row)}, {verdict}."


def _against_one(row: Any, below: str, above: str) -> str:
    if min(row) <= 1 <= max(row):
        return "which could be 1"
    return f"so risks are {below if max(row) < 1 else above}"


def with_interval(row: Any) -> str:
    """Write an estimate and its interval."""
    return "{} ({} to {})".format(*map(readable, row))
