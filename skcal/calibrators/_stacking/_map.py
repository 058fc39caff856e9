"""A convex blend of maps, weighted by out-of-fold log loss."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import count
from numbers import Integral
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from ..._arrays import NUMPY, PROBA_FLOOR, Array, Tensor, smooth
from ..._estimator import Block, fit_nested, run_parallel
from ..._inputs import Sample, check_flag
from ..._misreads import Split
from ..._models import share_rows
from ..._softmax import lowest_logit, score_keys
from .._base import BaseCalibrator, check_maps
from .._temperature import TemperatureScaling
from ._blend import contenders, phased_weights
from ._candidates import (
    PASSTHROUGH,
    Candidate,
    admitted,
    default_candidates,
    keeps_order,
    monotone_candidates,
    trust,
)
from ._condensed import condensed

HELD_OUT_ENTRIES = 2**19
MANY_ROWS = 2000
# The rows' worth of weight that keeps a monotone blend of two classes free of ties.
TIE_BREAKING_ROWS = 1e-3


class StackedCalibration(BaseCalibrator):
    """Blend several maps, with the weights that minimise out-of-fold log loss.

    This is the default of ``RecalibratedClassifier``. The blend leans toward the
    unchanged scores until the rows give evidence against them, so it does little harm
    to a model that is already calibrated.

    Parameters
    ----------
    calibrators : list of calibration maps, default=None
        The candidates; ``"passthrough"`` stands for the unchanged scores, smoothed.
        None picks candidates that suit the numbers of rows and classes.
    cv : int, splitter or iterable of splits, default=None
        An integer assigns folds by the rows' contents, so that their order does not
        matter and weights equal repeated rows. None is 5 such folds, 3 above 2,000
        rows, and one of the 3 for more than two classes with over 20,000 rows; with
        over 16 million scores, too, only one is used. Folds keep ``groups`` whole.
    monotone : bool, default=False
        Whether to keep the ranking: the order of the rows for two classes, and so the
        ROC AUC, and each row's top class for more, and so the accuracy. Given
        ``calibrators`` must then be temperatures, splines, strict isotonic curves or
        chains of them, with nothing per class unless there are two.
    n_jobs : int, default=None
        Workers for the folds and candidates. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.
    input_type, classes, weight_type
        How to read ``X`` and the weights; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    calibrators_ : list
        The candidates that got weight, fitted to all rows.
    weights_ : ndarray
        Their weights, which sum to 1.

    See Also
    --------
    ChainedCalibration : Maps applied in turn.
    RecalibratedClassifier : Fits a model and this map together.

    Examples
    --------
    >>> from skcal import StackedCalibration
    >>> stack = StackedCalibration().fit([0.99] * 1000, [0, 1, 1, 1, 1] * 200)
    >>> stack.transform([0.99]).round(1)
    array([[0.2, 0.8]])
    """

    def __init__(
        self,
        *,
        calibrators: Any = None,
        cv: Any = None,
        monotone: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.calibrators = calibrators
        self.cv = cv
        self.monotone = monotone
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _nested_maps(self) -> list[BaseCalibrator]:
        if self.calibrators is None:
            return []
        return check_maps("calibrators", self.calibrators, also=PASSTHROUGH)

    def _fit(self, sample: Sample) -> None:
        candidates = self._candidates(sample)
        # A map of the user's may read more of a row than its score.
        pooled = condensed if self.calibrators is None else lambda rows: rows
        if sample.groups is None and isinstance(self.cv, Integral | None):
            sample, pooled = pooled(sample), lambda rows: rows
        folds = self._folds(sample)
        held_out = partial(self._held_out, sample=sample, pooled=pooled)
        # The first fold of many rows shows which defaults are not worth the others.
        # A fold of the user's, or of whole groups, may be small or unlike the rest.
        is_typical = self.cv is None and not sample.is_clustered
        races = self.calibrators is None and is_typical and sample.size > MANY_ROWS
        n_first = 1 if races else len(folds)
        likelihood, weight = held_out(candidates, folds[:n_first])
        admission = np.array([each.admission for each in candidates])
        if folds[n_first:]:
            left = contenders(likelihood, weight, _unchanged(candidates), admission)
            candidates, admission = [candidates[k] for k in left], admission[left]
            later, later_weight = held_out(candidates, folds[n_first:])
            likelihood = np.vstack([likelihood[:, left], later])
            weight = np.append(weight, later_weight)
        maps = [each.calibrator for each in candidates]
        trusted = np.array([trust(each) for each in maps])
        weights = phased_weights(
            likelihood, weight, _unchanged(candidates), trusted, admission
        )

        kept, whole = np.flatnonzero(weights), pooled(sample)
        self.calibrators_ = [_fit_candidate(maps[k], whole) for k in kept]
        self.weights_, self._size = weights[kept], sample.size
        if self.monotone and sample.n_classes == 2:
            self._break_ties(whole)

    def _held_out(
        self,
        candidates: list[Candidate],
        folds: list[Split],
        sample: Sample,
        pooled: Callable[[Sample], Sample],
    ) -> tuple[Array, Array]:
        """Return each candidate's probability of each held-out label, and weights."""
        maps = [each.calibrator for each in candidates]
        # Candidates share work within a task, so only spare workers split them up.
        spare = effective_n_jobs(self.n_jobs) > len(folds) + 1
        teams = [[each] for each in maps] if spare else [maps]
        tasks = [(team, sample, *fold, pooled) for team in teams for fold in folds]
        parts = run_parallel(_score_fold, tasks, self.n_jobs, self.verbose, "Folds")
        # With a single distinct row there is no fold, and the prior decides.
        weight = np.concatenate([[], *(each for _, each in parts[: len(folds)])])
        columns = [each for each, _ in parts]
        by_team = [
            np.vstack([np.empty((0, len(team))), *columns[n : n + len(folds)]])
            for team, n in zip(teams, count(0, len(folds)))
        ]
        return np.hstack(by_team), weight

    def _candidates(self, sample: Sample) -> list[Candidate]:
        monotone, given = check_flag("monotone", self.monotone), self._nested_maps()
        if self.calibrators is None:
            return (monotone_candidates if monotone else default_candidates)(sample)
        for each in given if monotone else ():
            if not keeps_order(each, binary=sample.n_classes == 2):
                raise ValueError(
                    f"monotone=True, but {each!r} can change the ranking of "
                    f"{sample.n_classes} classes' scores. Remove it from calibrators, "
                    "or leave calibrators=None."
                )
        return admitted(self.calibrators)

    def _break_ties(self, sample: Sample) -> None:
        """Add a trace of a nearly straight curve: the others round their tails flat."""
        straight = copy(fit_nested(TemperatureScaling(), sample))
        straight.temperature_ = -3 * lowest_logit(sample.scores) or 1.0
        straight.smoothing_, share = 0.0, TIE_BREAKING_ROWS / sample.size
        self.calibrators_.append(straight)
        self.weights_ = np.append((1 - share) * self.weights_, share)

    def _block_entries(self) -> int:
        maps = [each for each in self.calibrators_ if each != PASSTHROUGH]
        return max([super()._block_entries(), *(m._block_entries() for m in maps)])

    def _apply(self, block: Block, features: Any) -> Tensor:
        parts = [
            _output(each, block, features, self._size) for each in self.calibrators_
        ]
        return block.xp.normalised(block.xp.blend(self.weights_, parts))

    def _folds(self, sample: Sample) -> list[Split]:
        """Hold out no more than a few weights need: large samples take fewer fits."""
        keys, n_rows = partial(score_keys, sample), round(sample.size)
        if self.cv is not None:
            return share_rows(sample, self.cv, keys)
        folds = share_rows(sample, 5 if n_rows <= MANY_ROWS else 3, keys)
        large = n_rows > 20_000 or n_rows * sample.n_classes > 2**24
        one = large and sample.n_classes > 2 and sample.groups is None
        return folds[:1] if one else folds


def _unchanged(candidates: list[Candidate]) -> Array:
    return np.array([each.calibrator == PASSTHROUGH for each in candidates])


def _fit_candidate(candidate: Any, sample: Sample) -> Any:
    return candidate if candidate == PASSTHROUGH else fit_nested(candidate, sample)


def _output(fitted: Any, block: Block, features: Any, size: float) -> Tensor:
    if isinstance(fitted, str):
        # A whole row's worth of smoothing would itself harm a model that rarely errs.
        return smooth(block.proba(), 20 * size)
    return block.output(fitted, features)


@np.errstate(divide="ignore", over="ignore")
def _score_fold(
    candidates: Sequence[Any],
    sample: Sample,
    train_weight: Array,
    test_weight: Array,
    pooled: Callable[[Sample], Sample],
) -> tuple[Array, Array]:
    """Fit the candidates to one fold, and score its held-out rows."""
    train, test = (pooled(sample.reweighted(w)) for w in (train_weight, test_weight))
    train = replace(train, rough=True)
    fitted = [_fit_candidate(each, train) for each in candidates]
    reads_features = any(
        each != PASSTHROUGH and each._uses_features() for each in fitted
    )
    likelihood = np.empty((len(test), len(candidates)))
    for rows in test.scores.blocks(HELD_OUT_ENTRIES):
        block, y = Block(NUMPY, test.scores.take(rows)), test.y[rows]
        features = test.take(rows).features if reads_features else None
        for column, each in enumerate(fitted):
            proba = _output(each, block, features, sample.size)
            likelihood[rows, column] = proba[np.arange(len(y)), y]
    return np.maximum(likelihood, PROBA_FLOOR), test.weight


def lacks_class_bias(calibrator: Any) -> bool:
    """Tell whether a map surely treats all classes alike, and so corrects no total."""
    if isinstance(calibrator, StackedCalibration):
        if calibrator.calibrators is None:
            return calibrator.monotone and len(calibrator.classes_) > 2
        return all(keeps_order(each, binary=False) for each in calibrator.calibrators)
    return keeps_order(
        getattr(calibrator, "pooled_calibrator_", calibrator), binary=False
    )
