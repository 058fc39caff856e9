"""A convex blend of maps, weighted by out-of-fold log loss."""

from functools import partial
from itertools import count
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from .._data import PROBA_FLOOR, Array, Sample, Scores, Tensor, smooth
from .._estimator import Block, fit_nested, predict_nested, run_parallel
from .._folds import Split, share_rows
from .._solvers._blend import blend_weights
from .._solvers._score_keys import score_keys
from ._base import BaseCalibrator, check_maps
from ._candidates import PASSTHROUGH, default_candidates


class StackedCalibration(BaseCalibrator):
    """Blend several maps, with the weights that minimise out-of-fold log loss.

    This is the default of :class:`RecalibratedClassifier`. The blend leans toward the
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
        rows, and one of the 3 above 20,000. Folds keep ``groups`` whole.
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
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _nested_maps(self) -> list[BaseCalibrator]:
        if self.calibrators is None:
            return []
        return check_maps("calibrators", self.calibrators, also=PASSTHROUGH)

    def _fit(self, sample: Sample) -> None:
        self._nested_maps()
        given = self.calibrators
        candidates = default_candidates(sample) if given is None else list(given)
        folds = self._folds(sample)
        # Candidates share work within a task, so only spare workers split them up.
        spare = effective_n_jobs(self.n_jobs) > len(folds) + 1
        teams = [[each] for each in candidates] if spare else [candidates]
        tasks = [(team, sample, *fold) for team in teams for fold in folds]
        parts = run_parallel(_held_out, tasks, self.n_jobs, self.verbose, "Folds")
        # With a single distinct row there is no fold, and the prior decides.
        weight = np.concatenate([[], *(test[test > 0] for _, test in folds)])
        likelihood = np.hstack(
            [
                np.vstack([np.empty((0, len(team))), *parts[n : n + len(folds)]])
                for team, n in zip(teams, count(0, len(folds)))
            ]
        )
        unchanged = np.array([each == PASSTHROUGH for each in candidates])
        weights = blend_weights(likelihood, weight, unchanged)

        kept = np.flatnonzero(weights)
        self.calibrators_ = [_fit_candidate(candidates[k], sample) for k in kept]
        self.weights_, self._size = weights[kept], sample.size

    def _block_entries(self) -> int:
        maps = [each for each in self.calibrators_ if each != PASSTHROUGH]
        return max([super()._block_entries(), *(m._block_entries() for m in maps)])

    def _apply(self, block: Block, features: Any) -> Tensor:
        parts = [
            _unchanged(block.proba(), self._size)
            if isinstance(fitted, str)
            else block.output(fitted, features)
            for fitted in self.calibrators_
        ]
        return block.xp.normalised(block.xp.blend(self.weights_, parts))

    def _folds(self, sample: Sample) -> list[Split]:
        """Hold out no more than a few weights need: large samples take fewer fits."""
        keys, n_rows = partial(score_keys, sample), round(sample.size)
        if self.cv is not None:
            return share_rows(sample, self.cv, keys)
        folds = share_rows(sample, 5 if n_rows <= 2000 else 3, keys)
        return folds if n_rows <= 20_000 or sample.groups is not None else folds[:1]


def _fit_candidate(candidate: Any, sample: Sample) -> Any:
    return candidate if candidate == PASSTHROUGH else fit_nested(candidate, sample)


def _unchanged(proba: Tensor, size: float) -> Tensor:
    # A whole row's worth of smoothing would itself harm a model that rarely errs.
    return smooth(proba, 20 * size)


def _predict_candidate(
    fitted: Any, scores: Scores, features: Any, size: float
) -> Array:
    if fitted == PASSTHROUGH:
        return _unchanged(scores.proba(), size)
    return predict_nested(fitted, scores, features)


def _held_out(
    candidates: list[Any], sample: Sample, train_weight: Array, test_weight: Array
) -> Array:
    """Return each candidate's probability of each held-out row's class."""
    train, test = sample.reweighted(train_weight), sample.reweighted(test_weight)
    likelihood = np.empty((len(test), len(candidates)))
    for column, candidate in enumerate(candidates):
        fitted = _fit_candidate(candidate, train)
        proba = _predict_candidate(fitted, test.scores, test.features, sample.size)
        likelihood[:, column] = proba[np.arange(len(test)), test.y]
    return np.maximum(likelihood, PROBA_FLOOR)
