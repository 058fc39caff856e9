"""A report's table of populations, each with a test that allows for their number."""

from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from .._inputs import Sample, name_of
from .._noise import FEWEST_CLUSTERS, Observations
from ..losses import LOG_LOSS
from ..metrics._audits import SIGNIFICANCE, null_errors, p_value
from ..metrics._populations import by_population
from ..metrics._validation import Event, rate_table
from ..utilities._families import families_of
from ..utilities._search import members, worst_members

FIRST_DRAWS = 199
FEWEST_JUDGED_CLUSTERS = 4
# All borderline populations together get no more draws of a row than this.
MAX_FURTHER_WORK = 2 * 10**8
MAX_FURTHER_DRAWS = 20_000


def population_table(
    event: Event | None,
    sample: Sample,
    utility: Any,
    confidence: float,
    n_tables: int,
    seed: int,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Tabulate the event's rate, or the top class's, and audit each population.

    The p-values are fine enough to be corrected for ``n_tables`` such tables too.
    """
    names, codes = sample.membership.names, sample.membership.cells
    index = pd.Index(map(name_of, names.tolist()), name="group")
    rates = rate_table(event or _top_class(sample), codes, index, confidence)
    audits = by_population(sample, lambda part: _audit(part, utility, seed), n_jobs)
    audits, budget = audits.set_axis(index), MAX_FURTHER_WORK
    rows_of = sample.membership.members()
    audits.loc[_too_few_clusters(sample, rows_of), "p_value"] = np.nan
    for rank, at in enumerate(np.argsort(audits["p_value"].to_numpy(), kind="stable")):
        # Under Holm's correction, each that fails leaves the rest a higher level.
        needed = SIGNIFICANCE / ((len(names) - rank) * n_tables)
        n_draws = min(round(2 / needed), MAX_FURTHER_DRAWS)
        is_borderline = needed < audits["p_value"].iloc[at] <= 2 / (FIRST_DRAWS + 1)
        if is_borderline and n_draws > FIRST_DRAWS:
            if (budget := budget - n_draws * len(rows_of[at])) < 0:
                break
            again = _audit(sample.take(rows_of[at]), utility, seed, n_draws)
            audits.iloc[at, audits.columns.get_loc("p_value")] = again["p_value"]
    table = pd.concat([rates.loc[:, :"upper"], audits], axis=1)
    table = table.iloc[
        np.lexsort((table["noise_floor"] - table["error"], table["p_value"]))
    ]
    holm = table["p_value"] * np.arange(len(table), 0, -1)
    return table.assign(p_value=holm.cummax().clip(upper=1))


def _too_few_clusters(sample: Sample, rows_of: list[Array]) -> Array:
    """Mark the populations whose clusters' shared noise would pass for an error.

    If each is one cluster, the question is about those very ones, and none is marked.
    """
    observations = Observations.of(sample)
    if not observations.are_clustered:
        return np.zeros(len(rows_of), dtype=bool)
    counts = np.array([len(np.unique(observations.units[rows])) for rows in rows_of])
    return (counts < FEWEST_JUDGED_CLUSTERS) & (counts.max() > 1)


def _audit(
    part: Sample, utility: Any, seed: int, n_draws: int = FIRST_DRAWS
) -> dict[str, Any]:
    families = families_of(utility, part)
    worst = worst_members(families, part)[0]
    member, _ = worst.locate(part)
    null = null_errors(families, part, n_draws, seed)
    chance = float(p_value(worst.error - 1e-12 * member.magnitude, null))
    observations = Observations.of(part)
    # The noise of a few clusters has a heavier tail than Gumbel's.
    few = (
        observations.are_clustered and len(observations.multiplicity) < FEWEST_CLUSTERS
    )
    if worst.error > null.max() and not few:
        # Beyond all draws, a Gumbel tail bounds their lighter one. Its scale is at
        # least one mistake, so that a lone rare event is no proof.
        one = member.span * observations.unit_share.max()
        scale = max(np.sqrt(6) / np.pi * null.std(), one, 1e-300)
        chance = min(chance, float(np.exp((null.mean() - worst.error) / scale)))
    return {
        "log_loss": LOG_LOSS.mean(part),
        "quantity": worst.family.describe(worst.position),
        "error": worst.error,
        "noise_floor": float(null.mean()),
        "p_value": chance,
    }


def _top_class(sample: Sample) -> Event:
    (family,) = families_of("top_class", sample)
    (member,) = members(family, sample)
    hit = member.realize(family.outcomes(sample, sample.y))
    return Event(sample, hit, member.predicted)
