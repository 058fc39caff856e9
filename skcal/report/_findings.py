"""What a validation found, in plain words."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from .._inputs import in_money, name_of, readable
from .._noise import FEWEST_CLUSTERS
from ..metrics._validation import Event
from ._verdicts import (
    GROUPS,
    OVERALL,
    SEGMENTS,
    slope_in_words,
    total_in_words,
    with_interval,
)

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
    if sample.pos_label is None:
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
    verdicts = report._own_verdicts()
    failed = verdicts[verdicts["fails"]]
    verdict = "The probabilities are miscalibrated"
    if failed.empty:
        verdict = "No check finds a clear fault, allowing for their number"
    yield f"{verdict}. {report.audit._finding()}."
    for check, rows in failed[failed["check"] != OVERALL].groupby("check", sort=False):
        more = f"; and {len(rows) - N_NAMED} more" * (len(rows) > N_NAMED)
        finding = "The first of them: " * (len(rows) > 1) + rows["finding"].iloc[0]
        yield (
            f"Of the {check}, {len(rows)} clearly fail{'s' * (len(rows) == 1)}: "
            f"{'; '.join(rows['subject'][:N_NAMED])}{more}. {finding}"
        )
    yield (
        f"{report.bounds} Noise alone gives {readable(report.audit.noise_floor)}. "
        "That error is the largest gap between predicted and realised "
        "totals over any range of predictions, divided by the number of all rows."
    )
    statistics = report.statistics
    yield (
        _of_classes(statistics)
        if statistics.index.nlevels > 1
        else _of_class(statistics)
    )
    yield _of_decisions(report.net_benefit, report.label)
    passed = set(verdicts["check"]) - set(failed["check"])
    if GROUPS in passed:
        n_judged = report.groups["p_value"].count()
        yield f"None of the {n_judged:,} groups is clearly miscalibrated."
    for kind, table in (
        ("Groups", report.groups),
        ("Bins or grades", report.reliability),
    ):
        if table is None:
            continue
        unjudged, small = table["p_value"].isna(), table["observed"].isna()
        if n_small := small.sum():
            yield f"{kind} of under five rows are not judged: {n_small:,} of them."
        if n_few := (unjudged & ~small).sum():
            yield (
                f"{kind} of under four clusters are not judged: {n_few:,} of "
                "them. To judge these very rows, leave groups out."
            )
    if SEGMENTS in passed:
        yield f"None of the {len(report.segments.segments):,} segments clearly fails."
    if report.segments is not None and report.segments._note:
        yield report.segments._note
    yield from statistics.attrs.get("notes", [])


def comparisons(report: Any) -> Iterator[str]:
    """Yield a paragraph for each challenger, and one for each model's money."""
    if report.differences is not None:
        first = name_of(next(iter(report.models)))
        for name, rows in report.differences.groupby("model", sort=False):
            parts = [
                f"{statistic.replace('_', ' ')} {with_interval(row)}"
                + _better(row if statistic == "auc" else -row)
                for (_, statistic), row in rows.iterrows()
            ]
            yield f"{name_of(name)} less {first}: {'; '.join(parts)}."
    if report.costs is not None:
        for name, rows in report.savings.groupby("model", sort=False):
            parts = [
                f"{with_interval(row)} against {name_of(other)}"
                for (_, other), row in rows.iterrows()
            ]
            cost = in_money(report.costs["estimate"][name])
            gains = ", and ".join(parts)
            yield f"Acting on {name_of(name)} gives {cost} per row. It gains {gains}."


def _better(gain: pd.Series) -> str:
    return ", clearly better" * int(gain.min() > 0) + ", clearly worse" * int(
        gain.max() < 0
    )


def _percent(share: Any) -> str:
    return f"{readable(100 * share)}%"


def _of_class(statistics: pd.DataFrame) -> str:
    known = statistics.dropna().T
    parts = [
        write(row)
        for name, write in [
            ("observed_expected", total_in_words),
            ("slope", slope_in_words),
        ]
        if (row := known.get(name)) is not None
    ]
    if (row := known.get("auc")) is not None:
        parts.append(f"The AUC is {with_interval(row)}.")
    return " ".join(parts) or f"The Brier score is {with_interval(known['brier'])}."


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
