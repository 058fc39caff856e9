"""A map that also says how sure each of its probabilities is."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit, stdtrit

from ..._arrays import SCORE_RESOLUTION, Array, Scores, Tensor, like_input, to_numpy
from ..._estimator import Block, fit_nested, mapped_sample, predict_sample
from ..._inputs import Sample, check_features, check_number
from ..._models import share_rows
from ..._softmax import score_keys
from .._base import BaseCalibrator, check_map
from .._stacking import StackedCalibration
from ._posterior import log_odds_posterior

SUREST = 1e-15
N_FOLDS = 3


class IntervalCalibration(BaseCalibrator):
    """Predict as another map does, with a confidence interval for each probability.

    The interval is for the rate of a class among the rows with that score. It says how
    little the calibration rows can tell of that rate, and not what one person's own
    risk is. It comes from a smooth curve that need not be monotone, and always holds
    the map's own prediction.

    Parameters
    ----------
    calibrator : calibration map, default=None
        The map that predicts. None is [`StackedCalibration`][skcal.StackedCalibration].
    input_type, classes, weight_type
        How to read ``X`` and the weights; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    calibrator_ : calibration map
        The fitted map.

    See Also
    --------
    skcal.RecalibratedClassifier : Has ``predict_interval`` around this map.

    Examples
    --------
    >>> from skcal import IntervalCalibration
    >>> fitted = IntervalCalibration().fit([0.9] * 400, [0, 1, 1, 1] * 100)
    >>> lower, upper = fitted.predict_interval([0.9])
    >>> lower.round(2), upper.round(2)
    (array([[0.22, 0.71]]), array([[0.29, 0.78]]))
    """

    def __init__(
        self,
        calibrator: Any = None,
        *,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.calibrator = calibrator

    def predict_interval(
        self, X: Any, confidence: float = 0.9, *, features: Any = None
    ) -> tuple[Array, Array]:
        """Return the ends of an interval for each probability.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_classes) or (n_samples,)
            Class scores.
        confidence : float, default=0.9
            The level of each interval by itself.
        features : array-like or DataFrame, default=None
            As in ``fit``.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples, n_classes)
        """
        level = check_number("confidence", confidence, above=0, below=1)
        scores = self._read_new_scores(to_numpy(X))
        proba = self._predict(scores, check_features(features, X))
        critical = stdtrit(self._freedom, (1 + level) / 2)
        lower, upper = np.empty((2, *proba.shape))
        for column, ((grid, mean, spread), (first_hit, last_miss)) in enumerate(
            zip(self._curves, self._mixed, strict=True), len(self.classes_) == 2
        ):
            at = self._logit(scores, proba, column)
            odds, margin = (
                np.interp(at, grid, mean),
                critical * np.interp(at, grid, spread),
            )
            # With few events, the posterior's tail toward certainty is the heavier one.
            skew = np.tanh(odds / 2) * (margin / critical) ** 2 * (2 + critical**2) / 6
            lower[:, column] = expit(odds - margin + np.minimum(skew, 0))
            upper[:, column] = expit(odds + margin + np.maximum(skew, 0))
            # Where the rows show only one outcome, nothing rules out certainty.
            lower[at < first_hit, column], upper[at > last_miss, column] = 0, 1
        if len(self.classes_) == 2:
            lower[:, 0], upper[:, 0] = 1 - upper[:, 1], 1 - lower[:, 1]
        ends = np.minimum(lower, proba), np.maximum(upper, proba)
        return like_input(ends[0], X), like_input(ends[1], X)

    def _nested_maps(self) -> list[BaseCalibrator]:
        return (
            []
            if self.calibrator is None
            else [check_map("calibrator", self.calibrator)]
        )

    def _fit(self, sample: Sample) -> None:
        (inner,) = self._nested_maps() or [StackedCalibration()]
        self.calibrator_ = fit_nested(inner, sample)
        # Two classes have one score. Otherwise the map says which rows are alike.
        self._margins = None
        if sample.n_classes == 2 and not self.calibrator_._uses_features():
            margin = _margin(sample.scores)
            finite = margin[np.isfinite(margin)]
            self._margins = finite.min(initial=0) - 1, finite.max(initial=0) + 1
        rows, proba = sample, mapped_sample(inner, sample).scores.proba()
        # The default map learns too little of any one label to sort the rows by it.
        if self._margins is None and self.calibrator is not None:
            rows, proba = _cross_fitted(self.calibrator_, sample) or (rows, proba)
        self._curves, self._mixed = [], []
        for column in range(sample.n_classes == 2, sample.n_classes):
            at, hit = self._logit(rows.scores, proba, column), rows.y == column
            self._curves.append(log_odds_posterior(rows, at, hit))
            ends = at[hit].min(initial=np.inf), at[~hit].max(initial=-np.inf)
            self._mixed.append(ends + SCORE_RESOLUTION * np.array([-1, 1]))
        self._freedom = np.inf
        if sample.clusters is not None and sample.is_clustered:
            shares = np.bincount(sample.clusters, sample.weight) / sample.size
            self._freedom = max(float(1 / (shares @ shares)) - 1, 1.0)

    def _logit(self, scores: Scores, proba: Array, column: int) -> Array:
        """Return the score of which a class's rate is a function."""
        if self._margins is None:
            return logit(proba[:, column].clip(SUREST, 1 - SUREST))
        low, high = self._margins
        return np.nan_to_num(_margin(scores), neginf=low, posinf=high)

    def _warn_of_bounds(self) -> None:
        self.calibrator_._warn_of_bounds()

    def _block_entries(self) -> int:
        return self.calibrator_._block_entries()

    def _apply(self, block: Block, features: Any) -> Tensor:
        return block.output(self.calibrator_, features)


def _cross_fitted(fitted: Any, sample: Sample) -> tuple[Sample, Array] | None:
    """Return the rows, with the output of copies of a map that did not see them.

    A flexible map's own rows would confirm whatever noise it has learnt.
    """

    def keys() -> tuple[Array, Array]:
        # Rows with equal scores are no copies of each other to a map of features.
        every = np.arange(len(sample))
        return (every, every) if fitted._uses_features() else score_keys(sample)

    parts = []
    for train, test in share_rows(sample, N_FOLDS, keys):
        seen = replace(sample.take(train > 0), weight=train[train > 0])
        at = np.flatnonzero(test)
        proba = predict_sample(fit_nested(fitted, seen), sample.take(at))
        parts.append((at, test[at], proba))
    if not parts:
        return None
    at, weight, proba = map(np.concatenate, zip(*parts, strict=True))
    return replace(sample.take(at), weight=weight), proba


def _margin(scores: Scores) -> Array:
    return -np.subtract(*scores.log_scores().T)
