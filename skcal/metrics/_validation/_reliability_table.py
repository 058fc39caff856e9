"""Observed against predicted rates, by bin or rating grade."""

from typing import Any

import numpy as np
import pandas as pd

from ..._arrays import Array
from ..._estimator import check_predictions
from ..._inputs import (
    Table,
    check_bins,
    check_number,
    check_same_order,
    factorize,
)
from ..._noise import ON_EDGE, quantile_bins, warn_of_few_clusters
from ._events import BinnedEvent, Event, by_class


def reliability_table(
    y_true: Any,
    y_proba: Any,
    *,
    bins: Any = 10,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    weight_type: str = "auto",
    input_type: str = "proba",
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Set the observed rate beside the predicted one, in each bin or rating grade.

    The event is ``pos_label``, or else each of several classes against the rest.
    Intervals and tests are the exact binomial ones; weights and groups enter through
    the effective numbers of events and of other rows.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, groups, weight_type, input_type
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
        pos_label=pos_label,
        of_one_event=True,
        groups=groups,
        weight_type=weight_type,
        input_type=input_type,
    )
    warn_of_few_clusters(sample)
    level = check_number("confidence", confidence, above=0, below=1)
    check_same_order(y_true=y_true, y_proba=y_proba, bins=bins)
    return by_class(sample, lambda e: rate_table(e, *place_in_bins(e, bins), level))


def rate_table(
    event: Event, bins: Array, names: pd.Index, confidence: float
) -> pd.DataFrame:
    """Tabulate an event, given each row's place among the names of the bins."""
    used = np.bincount(bins, minlength=len(names)) > 0
    bins = used.cumsum()[bins] - 1
    binned, proba = BinnedEvent.of(event, bins), pd.Series(event.proba).groupby(bins)
    lower, upper = binned.interval(confidence)
    columns = {
        "rows": np.bincount(bins, event.observations.count).astype(int),
        "predicted": binned.predicted,
        "observed": binned.observed,
        "lower": lower,
        "upper": upper,
        "p_value": binned.p_values(),
        "min_proba": proba.min().to_numpy(),
        "max_proba": proba.max().to_numpy(),
    }
    return pd.DataFrame(columns, names[used])


def place_in_bins(event: Event, bins: Any) -> tuple[Array, pd.Index]:
    """Return each row's bin, and the names of the bins."""
    sample, proba = event.sample, event.proba
    if np.ndim(bins) == 0:
        if len(pd.unique(proba)) > check_bins("bins", bins):
            proba = quantile_bins(proba, sample.weight, bins)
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
    column = Table(bins, "bins").column(0)
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, grades = column.cat.codes.to_numpy(), column.cat.categories
    else:
        grades, codes = factorize(column, "bins")
    if (codes < 0).any():
        raise ValueError(
            "bins has missing grades. Give those rows a grade of their own."
        )
    return codes[sample.positions], pd.Index(grades, name="grade")
