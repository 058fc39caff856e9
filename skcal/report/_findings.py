"""What a validation found, in plain words."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from .._inputs import name_of, readable
from .._noise import FEWEST_CLUSTERS
from ..metrics._audits import SIGNIFICANCE
from ..metrics._validation import Event

# The usual least number of events for a validation.
FEW_EVENTS = 100
N_NAMED = 5


def describe_rows(event: Event) -> str:
    """Say what was validated, and how much evidence that is."""
    sample, observations = event.sample, event.observations
    n_rows, n_events = (
        round(observations.number),
        round(observations.count[event.hit].sum()),
    )
    text = f"{n_rows:,} rows"
    if observations.are_clustered:
        n_groups = observations.units.max() + 1
        text += f" in {n_groups:,} groups, by which noise is counted"
        text += "; with so few, it can be understated" * int(n_groups < FEWEST_CLUSTERS)
    if sample.n_classes > 2:
        return f"{text}. There are {sample.n_classes:,} classes."
    rate = "rate" if observations.weigh_alike else "weighted rate"
    text += (
        f". Class {name_of(event.label)} occurs in {n_events:,}, a "
        f"{rate} of {_percent(event.rate)}; "
        f"the model predicts {_percent(event.share @ event.proba)}."
    )
    if min(n_events, n_rows - n_events) < FEW_EVENTS:
        text += f" With under {FEW_EVENTS} rows of one outcome, only large faults show."
    return text


def findings(report: Any) -> Iterator[str]:
    """Yield a paragraph for each finding of a validation report."""
    if report.audit.p_value <= SIGNIFICANCE:
        yield f"The probabilities are miscalibrated. {report.audit}"
    else:
        yield f"The test of calibration finds no fault. {report.audit}"
    yield (
        f"{report.bounds} That error is the largest gap between predicted and realised "
        "totals over any range of predictions, divided by the number of all rows."
    )
    statistics = report.statistics
    yield (
        _of_classes(statistics)
        if statistics.index.nlevels > 1
        else _of_class(statistics)
    )
    yield _of_decisions(report.net_benefit, report.label)
    if report.groups is not None:
        yield _of_groups(report.groups)
    if report.segments is not None:
        found = report.segments.p_value <= SIGNIFICANCE
        yield f"{'A' if found else 'No'} segment fails. {report.segments}"
    yield from statistics.attrs.get("notes", [])


def _percent(share: Any) -> str:
    return f"{readable(100 * share)}%"


def _with_interval(row: pd.Series) -> str:
    return "{} ({} to {})".format(*map(readable, row))


def _verdict(row: pd.Series, below: str, above: str) -> str:
    """Judge a statistic whose ideal is 1."""
    if row["upper"] < 1 or row["lower"] > 1:
        return f"so {below if row['upper'] < 1 else above}"
    return "which could be 1"


def _of_class(statistics: pd.DataFrame) -> str:
    known, parts = statistics.dropna().T, []
    if (row := known.get("observed_expected")) is not None:
        verdict = _verdict(
            row, "risks are too high overall", "risks are too low overall"
        )
        parts.append(
            f"Observed over expected events is {_with_interval(row)}, {verdict}."
        )
    if (row := known.get("slope")) is not None:
        verdict = _verdict(row, "risks are too extreme", "risks are not extreme enough")
        parts.append(f"The calibration slope is {_with_interval(row)}, {verdict}.")
    if (row := known.get("auc")) is not None:
        parts.append(f"The AUC is {_with_interval(row)}.")
    return " ".join(parts) or f"The Brier score is {_with_interval(known['brier'])}."


def _of_classes(statistics: pd.DataFrame) -> str:
    rate, slope = (statistics.xs(s, level=1) for s in ("observed_expected", "slope"))
    more, less = (rate["lower"] > 1).sum(), (rate["upper"] < 1).sum()
    return (
        f"Classes that occur clearly more often than predicted: {more} of "
        f"{len(rate):,}; less often: {less}. Classes whose "
        f"probabilities are too extreme: {(slope['upper'] < 1).sum()}; not extreme "
        f"enough: {(slope['lower'] > 1).sum()}. Each class is judged by its "
        "own interval, so among many classes a few stray by chance."
    )


def _of_decisions(table: pd.DataFrame, label: Any) -> str:
    def where(chosen: pd.Series) -> str:
        low, high = (_percent(end(table.index[chosen])) for end in (min, max))
        span = low if low == high else f"{low} to {high}"
        return f"at {chosen.sum()} of {len(table)} thresholds ({span})"

    default = table["treat_all"].clip(lower=0)
    better, worse = table["model"] > default + 1e-12, table["upper"] < default
    text = (
        f"In these rows, acting on the probability of class {name_of(label)} beats "
        "both treating everyone and treating no one "
        f"{where(better) if better.any() else 'at no threshold'}."
    )
    if (clear := table["lower"] > default).any():
        text += f" Its whole interval does so {where(clear)}."
    if worse.any():
        text += f" It clearly does worse than one of them {where(worse)}."
    return text


def _of_groups(groups: pd.DataFrame) -> str:
    failed = groups.index[groups["p_value"] <= SIGNIFICANCE]
    allowing = "allowing for their number"
    if failed.empty:
        return (
            f"None of the {len(groups):,} groups is clearly miscalibrated, {allowing}."
        )
    verb = "are" if len(failed) > 1 else "is"
    more = f"; and {len(failed) - N_NAMED} more" * (len(failed) > N_NAMED)
    return (
        f"{len(failed)} of the {len(groups):,} groups {verb} miscalibrated, "
        f"{allowing}: {'; '.join(failed[:N_NAMED])}{more}."
    )
