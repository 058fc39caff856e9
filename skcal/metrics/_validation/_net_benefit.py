"""The net benefit of acting above a threshold: the numbers of a decision curve."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._arrays import Array
from ..._estimator import check_predictions
from ..._inputs import check_number
from ..._noise import ON_EDGE, padded_interval, warn_of_few_clusters
from ._events import Event, by_class

MAX_THRESHOLDS = 1000


def net_benefit(
    y_true: Any,
    y_proba: Any,
    *,
    thresholds: Any = None,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    weight_type: str = "auto",
    input_type: str = "proba",
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Return the net benefit of treating the rows whose probability reaches ``t``.

    It is ``(true positives - false positives * t / (1 - t)) / n``. Someone who acts at
    ``t`` values a false alarm at ``t / (1 - t)`` of a find, and should use the model
    only if it beats treating everyone and treating no one. The event is
    ``pos_label``, or else each of several classes against the rest.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight, groups, weight_type, input_type
        As in [`audit_utility`][skcal.metrics.audit_utility].
    thresholds : float or array-like, default=None
        Up to 1,000 probabilities, each below 1. None is 0.01 to 0.99, scaled down to
        end at about 20 times the rate of a rare binary event.
    confidence : float, default=0.95
        The level of the interval at each threshold.

    Returns
    -------
    DataFrame
        A row per threshold: ``model``, ``treat_all``, ``treat_none``, and the model's
        interval, ``lower`` and ``upper``. With more than two classes it is indexed by
        class first.

    See Also
    --------
    skcal.plot.DecisionCurveDisplay : Draws this table.
    expected_cost : The cost of acting under any cost matrix.

    References
    ----------
    Van Calster et al., "Evaluation of performance measures in predictive artificial
    intelligence models to support medical decisions", The Lancet Digital Health, 2025.

    Examples
    --------
    >>> from skcal.metrics import net_benefit
    >>> y = [1] * 20 + [0] * 80 + [1] * 80 + [0] * 20
    >>> net_benefit(y, [0.2] * 100 + [0.8] * 100, thresholds=[0.1, 0.5]).round(2)
               model  treat_all  treat_none  lower  upper
    threshold
    0.1         0.44       0.44         0.0   0.36   0.53
    0.5         0.30       0.00         0.0   0.20   0.39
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
    tabulate = partial(benefit_table, thresholds=thresholds, confidence=confidence)
    return by_class(sample, tabulate)


def _check(thresholds: Any) -> Array:
    given = np.atleast_1d(thresholds)
    if given.ndim > 1 or not 0 < len(given) <= MAX_THRESHOLDS:
        raise ValueError(
            f"thresholds must list 1 to {MAX_THRESHOLDS:,} probabilities; got shape "
            f"{given.shape}. Pass a grid, such as np.arange(1, 100) / 100."
        )
    name = "Each of thresholds, a probability,"
    return np.array(
        [check_number(name, t, at_least=0, below=1) for t in given.tolist()]
    )


def _default_thresholds(event: Event) -> Array:
    rate = event.rate or event.share @ event.proba
    is_rare = event.sample.pos_label is not None and 1e-9 < rate < 0.05
    top = float(f"{20 * rate:.0e}") if is_rare else 1.0
    return (top * np.arange(1, 100) / 100).round(14)


def benefit_table(event: Event, thresholds: Any, confidence: float) -> pd.DataFrame:
    """Tabulate the net benefit of acting on one event."""
    confidence = check_number("confidence", confidence, above=0, below=1)
    thresholds = (
        _default_thresholds(event) if thresholds is None else _check(thresholds)
    )
    edges, odds = np.unique(thresholds), thresholds / (1 - thresholds)
    # Rows with the same outcome between the same two thresholds are alike.
    passed = np.searchsorted(edges * (1 - ON_EDGE), event.proba, side="right")
    cells, n_cells = 2 * passed + event.hit, 2 * len(edges) + 2
    level, is_hit = np.divmod(np.arange(n_cells), 2)
    treated = level > np.searchsorted(edges, thresholds)[:, None]
    gain = treated * np.where(is_hit, 1, -odds[:, None])
    model = gain @ np.bincount(cells, event.share, n_cells)

    observations = event.observations
    totals = observations.cell_totals(np.ones(len(cells)), cells, n_cells)
    centred = gain - model[:, None]
    variance = np.vecdot(centred @ (totals.T @ totals).toarray(), centred)
    by_row = centred**2 @ np.bincount(
        cells, event.share * observations.unit_share, n_cells
    )
    variance = np.maximum(variance, by_row)
    (miss, hit), critical = event.steps, observations.critical_value(confidence)
    down, up = miss * (odds + model.clip(0)), hit * (1 - model)
    lower, upper = padded_interval(model, variance, down, up, critical)
    columns = {
        "model": model,
        "treat_all": event.rate - (1 - event.rate) * odds,
        "treat_none": 0.0,
        "lower": np.maximum(lower, -odds),
        "upper": np.minimum(upper, 1),
    }
    return pd.DataFrame(columns, pd.Index(thresholds, name="threshold"))
