"""The monitor, and its account of an alarm."""

import math
import re
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._arrays import Array
from .._estimator import FORMAT_VERSION, Saveable, check_predictions
from .._inputs import (
    MAX_POPULATIONS,
    UNSEEN,
    Sample,
    Table,
    Vocabulary,
    check_labels,
    check_length,
    check_number,
    check_option,
    check_population_columns,
    check_same_order,
    check_scores,
    check_weights,
    name_of,
    plain_value,
    population_columns,
    read_membership,
    readable,
)
from .._noise import WEIGHT_TYPES
from ..utilities._families import bind, default_utility, pinned
from ._betting import best_bet, log_evidence, new_accounts, settle
from ._units import Memory, read_batch

# Populations times utilities. Each pair takes 2 kB.
MAX_WATCHED = 100_000
# A lock cannot be saved or cloned, so no monitor holds its own.
_LOCKS: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
HISTORY = {
    "rows": int,
    "log10_evidence": float,
    "alarm": bool,
    "population": object,
    "quantity": object,
    "direction": object,
    "since": int,
}


@dataclass(frozen=True, repr=False)
class Drift:
    """The likeliest account of an alarm; it prints as a sentence.

    Attributes
    ----------
    population : label, tuple or None
        The value of ``sensitive_features`` that drifted. None is all rows.
    quantity : str
        What is mispredicted, in words.
    direction : {"too low", "too high", "too extreme", "too moderate"}
        What is wrong with the predictions of it.
    since : int
        Roughly the batch in which the drift began, counted from 1.
    rows : int
        The population's rows since then.
    predicted, realized : float
        Their means of the quantity. The window was chosen for its gap, so they tend to
        overstate it.
    time : object
        The ``time`` of batch ``since``, if it was given one.

    See Also
    --------
    skcal.monitoring.CalibrationMonitor

    Examples
    --------
    >>> from skcal.monitoring import CalibrationMonitor
    >>> drift = CalibrationMonitor().update([0, 1] * 100, [0.2] * 200).drift_
    >>> drift.direction, drift.since, drift.realized
    ('too low', 1, 0.5)
    """

    population: Any
    quantity: str
    direction: str
    since: int
    rows: int
    predicted: float
    realized: float
    time: Any = None

    def __repr__(self) -> str:
        where = "" if self.population is None else f" in {name_of(self.population)}"
        when = "" if self.time is None else f" ({self.time})"
        when = re.sub(r" 00:00:00([+-]\d\d:\d\d)?\)$", ")", when)
        return (
            f"Since about batch {self.since:,}{when}, the predicted {self.quantity} is "
            f"{self.direction}{where}: over {self.rows:,} rows you predict "
            f"{readable(self.predicted)} and get {readable(self.realized)}."
        )


class CalibrationMonitor(Saveable):
    """Raise an alarm when labelled batches show that calibration has drifted.

    The monitor bets that the log-odds of each predicted utility are off by a shift or
    a slope, from each batch on, in all rows and in each population. Its evidence is the
    factor by which its stake has grown. If the rows, or their ``groups``, are
    independent and the probabilities right within ``tolerance``, also in each
    population, the chance that the evidence ever reaches ``1 / alpha`` is at most
    ``alpha``, however long it runs and however often you look.

    The first batch fixes ``utility`` and ``labels``. The monitor keeps no rows: only a
    few numbers per bet, a line of history per batch, and a checksum for each of the
    latest million groups. Threads may share it. Save it with pickle or skops
    to resume later. It watches up to 5,000 populations, and 100,000 pairs of a
    population and a utility.

    Parameters
    ----------
    alpha : float, default=0.05
        The chance of a false alarm over the monitor's whole life.
    tolerance : float, default=0
        Errors in a row's probability up to this size raise no alarm. For a utility
        that spans many classes, that is all the probability that a row misplaces.
    utility : str or utility, default=None
        See [`skcal.utilities`][skcal.utilities]. Of the default for several classes, it
        watches the top-class accuracy and each class's probability.
    labels : array-like, default=None
        The label of each column. By default the first batch settles them, as in any
        metric. Pass them if it may lack a class, unless they are just 0 and 1.
    pos_label : class label, default=None
        The class to watch. A single column is its probability.
    input_type : {"proba", "logits"}, default="proba"
        What ``y_proba`` holds.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        As in [`audit_utility`][skcal.metrics.audit_utility]. The first batch with
        weights settles ``"auto"``.

    Attributes
    ----------
    alarm_ : bool
        Whether the evidence has ever reached ``1 / alpha``. After updating the model,
        start a new monitor, for instance with ``sklearn.base.clone``.
    p_value_ : float
        One over the largest evidence so far, which is valid whenever you stop.
    drift_ : Drift or None
        After an alarm: where, since when and in which direction, as it looked when the
        evidence was largest.
    history_ : DataFrame
        A row per batch, from 1: ``rows``, ``log10_evidence``, ``p_value``, ``alarm``,
        and the leading bet's ``population``, ``quantity``, ``direction`` and ``since``.
        ``left_out`` counts the repeated rows, and ``time`` follows, if there are any.
    classes_ : ndarray of shape (n_classes,)
        The label of each column.
    populations_ : list
        The values of ``sensitive_features``, in order of first appearance.

    See Also
    --------
    skcal.plot.MonitorDisplay : Plots the evidence.
    skcal.metrics.audit_utility : One test of one sample.
    skcal.InterceptScaling : The update for predictions that are too low or too high.

    Examples
    --------
    >>> from skcal.monitoring import CalibrationMonitor
    >>> monitor = CalibrationMonitor()
    >>> monitor.update([0, 0, 0, 0, 1] * 40, [0.2] * 200).alarm_
    False
    >>> monitor.update([0, 0, 0, 1, 1] * 40, [0.2] * 200).drift_
    Since about batch 2, the predicted probability (class 1) is too low: over 200 rows
    you predict 0.2 and get 0.4.
    """

    # As they are before the first batch.
    alarm_ = False
    p_value_ = 1.0

    classes_: Array
    _leading: tuple[Any, ...]
    _lines: list[tuple[Any, ...]]
    _times: dict[int, Any]
    _left_out: dict[int, int]

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        tolerance: float = 0.0,
        utility: Any = None,
        labels: Any = None,
        pos_label: Any = None,
        input_type: str = "proba",
        weight_type: str = "auto",
    ) -> None:
        self.alpha = alpha
        self.tolerance = tolerance
        self.utility = utility
        self.labels = labels
        self.pos_label = pos_label
        self.input_type = input_type
        self.weight_type = weight_type

    def update(
        self,
        y_true: Any,
        y_proba: Any,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        sensitive_features: Any = None,
        features: Any = None,
    ) -> Self:
        """Add a batch of rows. One that is refused leaves the monitor as it was.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,)
            Labels of one or more rows that the monitor has not seen.
        y_proba : array-like of shape (n_samples, n_classes) or (n_samples,)
            The probabilities that were predicted before the labels were known.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts, on one scale in all batches.
        groups : array-like of shape (n_samples,), default=None
            Equal for rows that are not independent, such as a day's or a patient's. A
            group is one bet, so its rows in any later batch are left out.
        time : date, number, text or array-like of them, default=None
            When the batch is from, for the history; of a time per row, the latest.
            Of text that is no ISO date, the last row's is taken.
        sensitive_features : array-like, default=None
            The population of each row: in every batch, or in none. New populations may
            appear at any time.
        features : array-like or DataFrame, default=None
            The rows' own columns, for costs that vary by row.

        Returns
        -------
        self
        """
        check_number("alpha", self.alpha, above=0, below=1)
        check_number("tolerance", self.tolerance, at_least=0, below=1)
        check_option("weight_type", self.weight_type, WEIGHT_TYPES)
        check_same_order(
            y_true=y_true, y_proba=y_proba, sensitive_features=sensitive_features
        )
        with self._lock():
            labels = self.classes_ if self.__sklearn_is_fitted__() else self.labels
            if labels is None and _only_events(y_true, y_proba, self.input_type):
                labels = [0, 1]
            sample = check_predictions(
                y_true,
                y_proba,
                labels,
                sample_weight,
                pos_label=self.pos_label,
                groups=groups,
                features=features,
                input_type=self.input_type,
                read_weights=lambda sample, _: sample,
            )
            weight = check_weights(sample_weight, sample.n_input_rows)[sample.positions]
            self._play(sample, weight, sensitive_features, _latest(time, sample))
        return self

    def _play(
        self, sample: Sample, weight: Array, sensitive_features: Any, time: Any
    ) -> None:
        """Settle the bets on a batch, and only then change the monitor."""
        started = self.__sklearn_is_fitted__()
        state = self.__dict__ if started else self._start(sample, sensitive_features)
        populations, account = _enrol(state, sensitive_features, sample.n_input_rows)
        families = bind(state["_utility"], sample.classes)
        n_utilities = sum(family.size for family in families)
        _check_size(len(populations), n_utilities)
        units, memory = read_batch(sample, weight, Memory(*state["_memory"]))
        accounts = new_accounts(1 + len(populations), n_utilities, state["_accounts"])
        batch, n_rows = len(state["_lines"]) + 1, len(sample)
        if memory.weight_type == "counts":
            n_rows = int(np.rint(weight).clip(1).sum())
        left_out = n_rows
        if units is not None:
            account = None if account is None else account[units.sample.positions]
            settle(accounts, families, units, account, batch, self.tolerance)
            left_out -= round(units.count.sum())

        evidence = log_evidence(accounts, families)
        position, *finding = best_bet(accounts, families)
        population = populations[position - 1] if position else None
        peak = max(state["_peak"], evidence)
        alarm = state["alarm_"] or peak >= -math.log(self.alpha)
        line = (n_rows, evidence / math.log(10), alarm, population, *finding[:3])
        changes = {
            "alarm_": alarm,
            "p_value_": math.exp(-peak),
            "populations_": populations,
            "_accounts": accounts,
            "_memory": tuple(memory),
            "_peak": peak,
            "_leading": (population, *finding)
            if evidence == peak
            else state["_leading"],
        }
        self.__dict__.update(state | changes)
        self._lines.append(line)
        if time is not None:
            self._times[batch] = time
        if left_out:
            self._left_out[batch] = left_out

    def _lock(self) -> Any:
        return _LOCKS.setdefault(self, RLock())

    def __getstate__(self) -> dict[str, Any]:
        with self._lock():
            return super().__getstate__()

    @property
    def drift_(self) -> Drift | None:
        """Where, since when and in which direction, or None without an alarm."""
        if not self.alarm_:
            return None
        with self._lock():
            drift = Drift(*self._leading)
            return replace(drift, time=self._times.get(drift.since))

    @property
    def history_(self) -> pd.DataFrame:
        """A row per batch."""
        with self._lock():
            lines = list(vars(self).get("_lines", []))
            times = dict(vars(self).get("_times", {}))
        index = pd.RangeIndex(1, len(lines) + 1, name="batch")
        history = pd.DataFrame(lines, index, list(HISTORY), dtype=object).astype(
            HISTORY
        )
        history.insert(2, "p_value", 0.1 ** history["log10_evidence"].cummax().clip(0))
        if left_out := dict(vars(self).get("_left_out", {})):
            history["left_out"] = pd.Series(left_out).reindex(index, fill_value=0)
        if times:
            history["time"] = pd.Series(times)
        return history

    def __sklearn_is_fitted__(self) -> bool:
        return "_lines" in vars(self)

    def _start(self, sample: Sample, sensitive_features: Any) -> dict[str, Any]:
        """Return the state before any batch. It fixes what is watched, for good."""
        utility = self.utility
        if utility is None:
            utility = default_utility(sample.classes, sample.pos_label, lean=True)
        return {
            "alarm_": False,
            "classes_": sample.classes,
            "populations_": [],
            "_utility": clone(pinned(utility)),
            "_group_columns": population_columns(sensitive_features),
            "_accounts": None,
            "_peak": 0.0,
            "_leading": (),
            "_lines": [],
            "_times": {},
            "_left_out": {},
            "_memory": (self.weight_type,),
            "_format_version": FORMAT_VERSION,
        }


def _latest(time: Any, sample: Sample) -> Any:
    """Return a batch's time, as a value that can be saved."""
    if time is None:
        return None
    times = Table(time, "time").column(0) if np.ndim(time) else pd.Series([time])
    if np.ndim(time):
        check_length("time", len(times), sample.n_input_rows)
    if times.isna().all():
        raise ValueError(
            "time is missing (NaN or NaT). Pass the batch's time, or none."
        )
    distinct = times.dropna().drop_duplicates(keep="last").tolist()
    if getattr(getattr(time, "dtype", None), "ordered", False):
        return max(distinct, key=time.dtype.categories.get_loc)
    # The alphabet would put "9/30" after "10/1", and "Jan" after "Feb".
    is_text = [isinstance(each, str) for each in distinct]
    if any(is_text) and not (
        all(is_text) and all(re.match(r"\d{4}-\d\d\b(?!-\d\b)", t) for t in distinct)
    ):
        return distinct[-1]
    return max(distinct)


def _only_events(y_true: Any, y_proba: Any, input_type: str) -> bool:
    """Tell whether a binary batch holds only 1s, as the first row of a 0/1 stream may.

    Were the labels 1 and 2, the first 2 would be refused.
    """
    is_binary = check_scores(y_proba, input_type, name="y_proba").n_classes == 2
    return is_binary and set(check_labels(y_true, "y_true").tolist()) == {1}


def _enrol(
    state: dict[str, Any], sensitive_features: Any, n_rows: int
) -> tuple[list[Any], Any]:
    """Return all populations so far, and each row's number among them, from 1."""
    known = state["populations_"]
    if state["_lines"] and bool(known) != (sensitive_features is not None):
        raise ValueError(
            f"The earlier batches came {'with' if known else 'without'} "
            "sensitive_features. Pass them with every batch or with none; to change "
            "that, start a new monitor."
        )
    if sensitive_features is None:
        return known, None
    check_population_columns(sensitive_features, state["_group_columns"])
    names, codes = read_membership(sensitive_features, n_rows, merge=False)
    places = Vocabulary(known, "sensitive_features").find(names)[codes]
    if (new := places == UNSEEN).any():
        names, codes = read_membership(names[codes[new]], new.sum())
        places[new], known = len(known) + codes, [*known, *map(plain_value, names)]
    return known, 1 + places


def _check_size(n_populations: int, n_utilities: int) -> None:
    if (
        n_populations > MAX_POPULATIONS
        or (1 + n_populations) * n_utilities > MAX_WATCHED
    ):
        raise ValueError(
            f"This batch makes {n_populations:,} populations with {n_utilities:,} "
            f"utilities, above the limit of {MAX_POPULATIONS:,} populations or "
            f"{MAX_WATCHED:,} pairs. Bin or merge sensitive_features, or watch one "
            "utility such as 'top_class'."
        )
