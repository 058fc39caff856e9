"""Observed against predicted rates, by bin or rating grade."""

from typing import Any

import numpy as np
import pandas as pd

from ..._arrays import Array
from ..._estimator import check_predictions
from ..._inputs import Sample, check_integer, check_number
from ...utilities._base import Member
from .._audits import (
    SIGNIFICANCE,
    independent_rows,
    under_both_readings,
    warn_of_few_groups,
)
from .._errors import ON_EDGE, assign_bins
from ._events import Event, Tally, by_class


def reliability_table(
    y_true: Any,
    y_proba: Any,
    *,
    bins: Any = 10,
    labels: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    weight_type: str = "auto",
    input_type: str = "proba",
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Set the observed rate beside the predicted one, in each bin or rating grade.

    The event is the second of two classes, or each of more against the rest. Intervals
    and tests are the exact binomial ones; weights and groups enter through the
    effective numbers of events and of other rows.

    Parameters
    ----------
    y_true, y_proba, labels, sample_weight, groups, weight_type, input_type
        As in [`audit_utility`][skcal.metrics.audit_utility].
    bins : int or array-like, default=10
        A number of bins of equal weight; if there are no more distinct probabilities
        than that, each gets its own. Or rising edges between 0 and 1, where a bin
        holds its right edge. Or the grade of each row.
    confidence : float, default=0.95
        The level of each interval.

    Returns
    -------
    DataFrame
        A row for each bin that has rows, indexed by class first if there are more than
        two:

        - ``rows``: the number of observations.
        - ``predicted``, ``observed``: the mean probability and the event's rate.
        - ``lower``, ``upper``: an interval for the true rate.
        - ``p_value``: two-sided, for the hypothesis that the true rate is
          ``predicted``, with no correction for the number of bins.
        - ``min_proba``, ``max_proba``: the range of the bin's probabilities.

    See Also
    --------
    audit_utility : One test over all intervals of probability.
    skcal.plot.ReliabilityDisplay : The same comparison as a picture.

    Examples
    --------
    >>> from skcal.metrics import reliability_table
    >>> y = [1] * 2 + [0] * 198 + [1] * 20 + [0] * 80
    >>> proba, grade = [0.01] * 200 + [0.1] * 100, ["A"] * 200 + ["B"] * 100
    >>> reliability_table(y, proba, bins=grade).iloc[:, :6].round(3)
           rows  predicted  observed  lower  upper  p_value
    grade
    A       200       0.01      0.01  0.001  0.036    1.000
    B       100       0.10      0.20  0.127  0.292    0.004
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        groups=groups,
        weight_type=weight_type,
        input_type=input_type,
    )
    warn_of_few_groups(sample)
    level = check_number("confidence", confidence, above=0, below=1)

    def tabulate(read: Sample) -> pd.DataFrame:
        return by_class(
            independent_rows(read),
            lambda e: rate_table(e, *place_in_bins(e, bins), level),
        )

    def has_a_fault(table: pd.DataFrame) -> bool:
        return table["p_value"].min() <= SIGNIFICANCE / len(table)

    return under_both_readings(tabulate, has_a_fault, sample)


def rate_table(
    event: Event, bins: Array, names: pd.Index, confidence: float
) -> pd.DataFrame:
    """Tabulate an event, given each row's place among the names of the bins."""
    used = np.bincount(bins, minlength=len(names)) > 0
    bins = used.cumsum()[bins] - 1
    tally, proba = Tally.of(event, bins), pd.Series(event.proba).groupby(bins)
    lower, upper = tally.interval(confidence)
    columns = {
        "rows": np.bincount(bins),
        "predicted": tally.predicted,
        "observed": tally.observed,
        "lower": lower,
        "upper": upper,
        "p_value": tally.p_values(),
        "min_proba": proba.min().to_numpy(),
        "max_proba": proba.max().to_numpy(),
    }
    return pd.DataFrame(columns, names[used])


def place_in_bins(event: Event, bins: Any) -> tuple[Array, pd.Index]:
    """Return each row's bin, and the names of the bins."""
    sample, proba = event.sample, event.proba
    if np.ndim(bins) == 0:
        if len(pd.unique(proba)) > check_integer("bins", bins, at_least=1):
            member = Member(0, proba, np.asarray)
            proba = assign_bins(member, sample.weight, bins, "quantile")
        place, found = pd.factorize(proba, sort=True)
        return place, pd.RangeIndex(len(found), name="bin")
    given = np.asarray(bins)
    is_numeric = given.ndim == 1 and given.dtype.kind in "iuf" and len(given) > 0
    if (
        is_numeric
        and 0 <= given[0] <= given[-1] <= 1
        and (given[1:] > given[:-1]).all()
    ):
        edges = np.union1d(given, [0.0, 1.0])
        place = np.searchsorted(edges[1:-1] * (1 + ON_EDGE), proba)
        return place, pd.IntervalIndex.from_breaks(edges, name="bin")
    if len(given) != sample.n_input_rows:
        raise ValueError(
            "bins must be a number, rising edges between 0 and 1, or a grade for each "
            f"of the {sample.n_input_rows} rows; got {len(given)} other values."
        )
    grades = pd.Categorical(
        bins if hasattr(bins, "categories") or hasattr(bins, "cat") else given
    )
    if (grades.codes < 0).any():
        raise ValueError(
            "bins has missing grades. Give those rows a grade of their own."
        )
    return grades.codes[sample.positions], grades.categories.rename("grade")
