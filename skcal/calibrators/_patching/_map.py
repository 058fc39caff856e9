"""Utility patching: find where a utility is furthest off, correct it there, repeat."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._arrays import HUGE_ENTRIES, Array, Tensor, namespace, row_blocks, smooth
from ..._estimator import Block, fit_nested, mapped_sample, progress
from ..._inputs import Sample, check_integer, check_number, check_option, warn
from ...utilities import TopClass
from ...utilities._base import Member
from ...utilities._families import bind, feature_columns
from ...utilities._intervals import RESOLUTION, Interval
from ...utilities._search import Finding, likely_offenders, recheck, worst_members
from ...utilities._standard_error import standard_error
from ...utilities._units import read_units
from .._base import BaseCalibrator, check_map
from ._start import default_start
from ._updates import UPDATES, PatchedRows, top_keeping_move, two_outcomes

# A calibrated model's error is about 1.6 of these standard errors, on average.
NOISE_MULTIPLE = 1.5
# Scores that seem calibrated get no patch unless an error is beyond this many.
SIGNIFICANT_MULTIPLE = 4.0
# Families up to this size are audited in full at every step.
SMALL_FAMILY = 32


@dataclass(frozen=True)
class Patch:
    """One step of [`UtilityPatching`][skcal.UtilityPatching].

    Attributes
    ----------
    utility : utility
        The single utility that was furthest off.
    interval : tuple of float
        The patch moves the rows whose predicted utility lies between these. For a
        ``Decision`` that is minus the expected cost.
    step : float
        How far they move along the payoffs.
    error : float
        The utility's calibration error on the training rows before the step.
    keeps_top : bool
        Whether the classes that would overtake the top class are lowered with it.

    See Also
    --------
    skcal.UtilityPatching

    Examples
    --------
    >>> from skcal import UtilityPatching
    >>> patching = UtilityPatching(utility="top_class", init="passthrough")
    >>> patch = patching.fit([0.75] * 100, [0, 1] * 50).patches_[0]
    >>> patch.utility, patch.interval, patch.error
    (TopClass(), (-inf, inf), 0.25)
    """

    utility: Any
    interval: tuple[float, float]
    step: float
    error: float
    keeps_top: bool = False


class UtilityPatching(BaseCalibrator):
    """Lower the utility calibration error, one interval at a time.

    Each step finds the utility and the interval of predicted utility that are furthest
    off, and moves the rows in that interval along the payoffs. Prediction replays the
    steps in order. Steps are scaled to the payoffs, so their units do not matter.

    Parameters
    ----------
    utility : str or utility, default=None
        The utility or family to calibrate; see [`skcal.utilities`][skcal.utilities].
        For costs that vary by row, pass ``features`` to ``fit`` and when predicting.
    init : calibration map, "passthrough" or None, default=None
        The map to apply first. None is vector scaling, followed by a spline and, up to
        50 classes, a Dirichlet map; above 200 classes and 4 million scores, the spline
        only where it plainly gains. As far as the gain of all these could be noise,
        they are blended with a temperature and the unchanged scores. Scores that stay
        as they are get no patch without a significant error.
    update : {"entropic", "euclidean"}, default="entropic"
        ``"entropic"`` multiplies by ``exp(step * payoffs)`` and lowers the training
        log loss at every step. ``"euclidean"`` adds ``step * payoffs``, projects onto
        the simplex and lowers the training Brier score at every step; it can drive
        probabilities to the floor, which is bad for log loss.
    learning_rate : float, default=None
        The share of the best step to take, in (0, 1]. None takes the share of the
        error that exceeds sampling noise, and at least half.
    max_iter : int, default=500
        The most patches to make.
    tol : float, default=None
        Stop once the training error is at most this, in the utility's units. None
        stops once the worst error is no larger than sampling noise.
    verbose : bool, default=False
        Whether to show a progress bar.
    input_type, classes, weight_type
        How to read ``X`` and the weights; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    init_ : calibration map or None
        The fitted first map.
    patches_ : list of Patch
        The steps, in order.
    error_ : float
        The calibration error that is left on the training rows.
    n_iter_ : int
        The number of audits: one per patch, and the last.

    See Also
    --------
    skcal.metrics.audit_utility : Whether there is an error to correct.
    skcal.StackedCalibration : The choice for a low log loss.

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal import UtilityPatching
    >>> from skcal.utilities import Decision
    >>> costs = Decision([[0, 100], [800, 100]])
    >>> patching = UtilityPatching(utility=costs, init="passthrough", tol=0.1)
    >>> patching.fit([0.02] * 100, [0] * 90 + [1] * 10).transform([0.02]).round(2)
    array([[0.9, 0.1]])
    """

    # Until a fit finds costs that vary by row.
    _feature_columns: tuple[Any, ...] = ()

    def __init__(
        self,
        *,
        utility: Any = None,
        init: Any = None,
        update: str = "entropic",
        learning_rate: float | None = None,
        max_iter: int = 500,
        tol: float | None = None,
        verbose: bool = False,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.utility = utility
        self.init = init
        self.update = update
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _nested_maps(self) -> list[BaseCalibrator]:
        if isinstance(self.init, str):
            check_option("init", self.init, ["passthrough"])
            return []
        return [] if self.init is None else [check_map("init", self.init)]

    def _uses_features(self) -> bool:
        columns = self._feature_columns or feature_columns(self.utility)
        return bool(columns) or super()._uses_features()

    def _fit(self, sample: Sample) -> None:
        self._update = check_option("update", self.update, UPDATES)
        max_iter = check_integer("max_iter", self.max_iter, at_least=0)
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, above=0, at_most=1)
        if self.tol is not None:
            check_number("tol", self.tol, at_least=0)
        families = bind(self.utility, sample.classes)
        self._feature_columns = feature_columns(self.utility)
        few = sum(family.size for family in families) <= SMALL_FAMILY
        proba, unchanged = self._fit_start(sample)

        self.patches_: list[Patch] = []
        # Between full audits of a large family, only likely offenders are checked.
        suspects: list[Finding] = []
        # The noisiest offender sets the floor of the family's error on new rows.
        family_noise = 0.0
        for _ in progress(count(), self.verbose, "Patches"):
            current = sample.with_proba(proba)
            findings = (
                recheck(suspects, current)
                if suspects
                else worst_members(families, current)
            )
            worst = findings[0]
            member, interval = worst.locate(current)
            noise = NOISE_MULTIPLE * standard_error(worst.family, member, current)
            family_noise = max(family_noise, noise)
            # A fitted start absorbs its rows' noise, which unchanged scores still show.
            margin = 0 if self.patches_ else SIGNIFICANT_MULTIPLE / NOISE_MULTIPLE - 1
            by_chance = family_noise * (1 + unchanged * margin)
            enough = by_chance if self.tol is None else self.tol
            settled = worst.error <= enough + RESOLUTION * member.magnitude
            if settled or len(self.patches_) == max_iter:
                if not suspects:
                    break
                suspects = []
                continue
            if not (few or suspects):
                suspects = likely_offenders(findings, families)
            rate = self.learning_rate or max(0.5, 1 - noise / worst.error)
            self.patches_.append(self._patch(worst, member, interval, current, rate))

        self.error_, self.n_iter_ = worst.error, len(self.patches_) + 1
        if not settled:
            warn(
                f"UtilityPatching stopped after {max_iter} patches with an error of "
                f"{worst.error:.3g}. Raise max_iter or tol.",
                ConvergenceWarning,
            )

    def _patch(
        self,
        worst: Finding,
        member: Member,
        interval: Interval,
        sample: Sample,
        rate: float,
    ) -> Patch:
        """Move the interval's rows of ``sample`` in place, and return that step."""
        update, rows = UPDATES[self._update], interval.rows
        if worst.family.is_indicator and self._update == "entropic":
            blocks = iter([two_outcomes(member.predicted[rows], sample.weight[rows])])
        else:
            blocks = (block for _, block in _interval_blocks(worst, interval, sample))
        step = rate * update.full_step(blocks, interval.gap)
        utility = worst.family.utility(worst.position)
        keeps_top = (
            isinstance(utility, TopClass)
            and self._update == "entropic"
            and step < 0
            and _can_keep_top(worst, interval, sample, step)
        )
        move = top_keeping_move if keeps_top else update.move
        for rows, (proba, payoffs, _) in _interval_blocks(worst, interval, sample):
            sample.scores.values[rows] = move(proba, payoffs, step)
        bounds = interval.low, interval.high
        return Patch(utility, bounds, step, worst.error, keeps_top)

    def _fit_start(self, sample: Sample) -> tuple[Array, float]:
        """Fit the first map.

        Return new probabilities for the patches to change, and the share in them that
        the default start left to the unchanged scores.
        """
        # Patches of huge samples act on float32, in fit and prediction alike.
        huge = len(sample) * sample.n_classes > HUGE_ENTRIES
        self._single_precision = huge and self._update == "entropic"
        self.init_, starts, unchanged = None, self._nested_maps(), 0.0
        if self.init is None:
            start, unchanged = default_start(sample)
            starts = [start]
        for init in starts:
            self.init_ = fit_nested(init, sample)
            sample = mapped_sample(init, sample)
        proba = sample.scores.proba(widen=not self._single_precision)
        # Multiplying cannot lift a true class from probability 0, or from next to it.
        least = proba[np.arange(len(proba)), sample.y].min()
        stuck = self._update == "entropic" and (least < 1e-15 or not proba.all())
        self._smoothing_size = sample.size if stuck else None
        return self._working_copy(proba), unchanged

    def _working_copy(self, proba: Tensor) -> Tensor:
        if self._smoothing_size is not None:
            proba = smooth(proba, self._smoothing_size)
        # Patches change only NumPy's arrays in place.
        if not isinstance(proba, np.ndarray):
            return proba
        return np.array(
            proba, np.float32 if self._single_precision else float, order="C"
        )

    def _apply(self, block: Block, features: Any) -> Tensor:
        xp, update = block.xp, UPDATES[self._update]
        start = block if self.init_ is None else block.after(self.init_, features)
        proba = self._working_copy(start.proba())
        columns = self._feature_columns
        every = xp.constant(read_units(features, columns)) if columns else None
        for patch in self.patches_:
            (family,) = bind(patch.utility, self.classes_)
            at = [columns.index(key) for key in family.feature_columns]
            units = xp.take(every, xp.constant(np.array(at)), axis=1) if at else None
            payoffs = family.payoffs(0, proba, units)
            inside = xp.between(xp.row_dots(proba, payoffs), *patch.interval)
            if (stakes := family.stakes(units)) is not None:
                payoffs = _per_stake(payoffs, stakes)
            move = top_keeping_move if patch.keeps_top else update.move
            proba = xp.where_rows(
                inside, partial(move, step=patch.step), proba, payoffs
            )
        return xp.normalised(xp.astype(proba, xp.float64, copy=False))


def _can_keep_top(
    finding: Finding, interval: Interval, sample: Sample, step: float
) -> bool:
    """Tell whether keeping the top class keeps half of a step's gain in log loss.

    A row's runner-up is seldom the better guess, so overtaking costs accuracy.
    """
    gains = np.zeros(2)
    for rows, (proba, payoffs, weight) in _interval_blocks(finding, interval, sample):
        truth = np.arange(len(rows)), sample.y[rows]
        moved = top_keeping_move(proba, payoffs, step)
        gains[0] += weight @ np.log(moved[truth] / proba[truth])
        total = 1 + np.expm1(step) * proba.max(axis=1)
        gains[1] += weight @ (step * payoffs[truth] - np.log(total))
    return bool(gains[0] >= gains[1] / 2)


def _interval_blocks(
    finding: Finding, interval: Interval, sample: Sample
) -> Iterator[tuple[Array, PatchedRows]]:
    """Yield the rows of an interval with their probabilities, payoffs and weights.

    Where stakes vary, they move from the payoffs into the weights. Large and small rows
    then shift alike, and each step lowers the loss weighted by the stakes.
    """
    family, inside = finding.family, np.sort(interval.rows)
    units = family.units(sample)
    for block in row_blocks(len(inside), sample.n_classes):
        rows = inside[block]
        proba, weight = sample.scores.values[rows], sample.weight[rows]
        payoffs = family.payoffs(finding.position, proba, units[rows])
        if (stakes := family.stakes(units[rows])) is not None:
            payoffs, weight = _per_stake(payoffs, stakes), weight * stakes[:, 0]
        yield rows, (proba, payoffs, weight)


def _per_stake(payoffs: Tensor, stakes: Tensor) -> Tensor:
    # A row with nothing at stake has equal payoffs, which move nothing at any scale.
    return payoffs / (stakes + namespace(stakes).astype(stakes == 0, stakes.dtype))
