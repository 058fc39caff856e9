"""A calibration map for each group."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from .._arrays import Array, Tensor, like_input, namespace
from .._estimator import (
    PredictsByGroup,
    atomic_fit,
    fit_nested,
    predict_nested,
    run_parallel,
)
from .._inputs import (
    HOW_TO_PASS_GROUPS,
    UNSEEN,
    Sample,
    Vocabulary,
    as_objects,
    check_flag,
    check_new_rows,
    check_number,
    check_option,
    check_population_columns,
    index_rows,
    listed,
    population_columns,
    read_membership,
    rows_by_code,
)
from ._base import BaseCalibrator, check_map
from ._vector import VectorScaling


class GroupwiseCalibration(PredictsByGroup, BaseCalibrator):
    """Fit a map to each group, and shrink small groups toward the pooled map.

    A group of ``n`` rows is predicted by ``n / (n + shrinkage)`` of its own map and
    the rest of the map fitted to all rows. Unlike a min-max fit this can calibrate
    every group at once, but it needs each row's group at prediction, and treats equal
    scores differently by group.

    Parameters
    ----------
    calibrator : calibration map, default=None
        None is ``VectorScaling()``.
    shrinkage : float, default=100.0
        The number of rows at which a group's own map gets half of the weight.
    unknown_group : {"error", "pooled"}, default="error"
        What to do with a group that had no calibration rows.
    n_jobs : int, default=None
        Workers for the groups.
    verbose : bool, default=False
        Whether to show a progress bar.
    input_type, classes, weight_type
        How to read ``X`` and the weights; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    groups_ : ndarray of shape (n_groups,)
        The sorted groups; tuples for several columns.
    calibrators_ : list of calibration maps
        Each group's own map.
    own_weights_ : ndarray of shape (n_groups,)
        The weight of each group's own map.
    pooled_calibrator_ : calibration map
        The map fitted to all rows.

    See Also
    --------
    skcal.Multicalibration
    skcal.MultiDistributionCalibrator

    Examples
    --------
    >>> from skcal import GroupwiseCalibration, HistogramBinning
    >>> y = [1] * 180 + [0] * 720 + [1] * 720 + [0] * 180
    >>> site = ["north"] * 900 + ["south"] * 900
    >>> by_site = GroupwiseCalibration(HistogramBinning())
    >>> _ = by_site.fit([0.5] * 1800, y, sensitive_features=site)
    >>> by_site.predict_proba([0.5, 0.5], sensitive_features=["north", "south"])
    array([[0.77, 0.23],
           [0.23, 0.77]])
    """

    def __init__(
        self,
        calibrator: BaseCalibrator | None = None,
        *,
        shrinkage: float = 100.0,
        unknown_group: str = "error",
        n_jobs: int | None = None,
        verbose: bool = False,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.calibrator = calibrator
        self.shrinkage = shrinkage
        self.unknown_group = unknown_group
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        sensitive_features: Any = None,
        *,
        groups: Any = None,
        features: Any = None,
    ) -> Self:
        """Fit the pooled map and a map for each group.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_classes) or (n_samples,)
            Class scores.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, read as ``weight_type`` says.
        sensitive_features : array-like or DataFrame, default=None
            The group of each row. Several columns give their intersections.
        groups, features : array-like, default=None
            As for every map.

        Returns
        -------
        self
        """
        shrinkage = check_number("shrinkage", self.shrinkage, at_least=0)
        check_option("unknown_group", self.unknown_group, ("error", "pooled"))
        verbose = check_flag("verbose", self.verbose)
        sample = self._read_sample(
            X,
            y,
            sample_weight,
            groups=groups,
            sensitive_features=sensitive_features,
            features=features,
        )
        (calibrator,) = self._nested_maps()
        if sensitive_features is None:
            raise ValueError(
                f"GroupwiseCalibration got no groups. {HOW_TO_PASS_GROUPS}"
            )
        self.groups_ = sample.membership.names
        parts = [sample.take(rows) for rows in sample.membership.members()]
        self._group_columns = population_columns(sensitive_features)
        self.pooled_calibrator_ = fit_nested(calibrator, sample)
        tasks = [
            (calibrator, part, group)
            for part, group in zip(parts, as_objects(self.groups_), strict=True)
        ]
        self.calibrators_ = run_parallel(
            _fit_population, tasks, self.n_jobs, verbose, "Groups"
        )
        for each in (self.pooled_calibrator_, *self.calibrators_):
            each._keeps_masks = self._keeps_masks
        sizes = np.array([part.size for part in parts])
        self.own_weights_ = sizes / (sizes + shrinkage)
        self.pooled_calibrator_._warn_of_bounds()
        return self

    def predict_proba(
        self, X: Any, sensitive_features: Any = None, *, features: Any = None
    ) -> Array:
        """Return probabilities calibrated for each row's group.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_classes) or (n_samples,)
            Class scores, of the type that the map was fitted on.
        sensitive_features : array-like or DataFrame
            The group of each row, as in ``fit``.
        features : array-like or DataFrame, default=None
            As in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        scores = self._read_new_scores(X)
        features = check_new_rows(X, sensitive_features, features).features
        pooled = predict_nested(self.pooled_calibrator_, scores, features)
        # Formats 1 and 2 hold fits without groups.
        if sensitive_features is None and not len(self.groups_):
            return like_input(pooled, X)
        # A row of an unknown group keeps its place among the pooled rows.
        parts, source, n_stacked = [pooled], np.arange(len(scores)), len(scores)
        share = np.zeros((len(scores), 1))
        for index, rows in self._known_populations(sensitive_features, len(scores)):
            part = None if features is None else index_rows(features, rows)
            parts.append(
                predict_nested(self.calibrators_[index], scores.take(rows), part)
            )
            source[rows] = n_stacked + np.arange(len(rows))
            share[rows] = self.own_weights_[index]
            n_stacked += len(rows)
        xp = namespace(pooled)
        own = xp.take(xp.concat(parts), xp.constant(source), axis=0)
        return like_input(shrunk(own, pooled, xp.constant(share)), X)

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        sensitive_features: Any = None,
        **fit_params: Any,
    ) -> Array:
        """Fit, and return the probabilities of the same rows, not held out."""
        fit_params |= {
            "sample_weight": sample_weight,
            "sensitive_features": sensitive_features,
        }
        return super().fit_transform(X, y, **fit_params)

    def _known_populations(
        self, sensitive_features: Any, n_rows: int
    ) -> Iterator[tuple[int, Array]]:
        """Yield the position in ``groups_`` and the rows of each group that has one."""
        check_population_columns(sensitive_features, self._group_columns)
        names, codes = read_membership(sensitive_features, n_rows, merge=False)
        if len(self.groups_) and np.size(names[0]) != np.size(self.groups_[0]):
            raise ValueError(
                f"sensitive_features has {np.size(names[0])} column(s), and had "
                f"{np.size(self.groups_[0])} in fit. Pass the same columns."
            )
        places = Vocabulary(self.groups_, "sensitive_features").find(names)
        if (places == UNSEEN).any() and self.unknown_group != "pooled":
            raise ValueError(
                f"The groups {listed(as_objects(names[places == UNSEEN]))} had no "
                f"calibration rows; the known groups are "
                f"{listed(as_objects(self.groups_))}. Pass unknown_group='pooled' to "
                "give them the pooled map."
            )
        for place, rows in zip(places.tolist(), rows_by_code(codes), strict=True):
            if place != UNSEEN:
                yield place, rows

    def _nested_maps(self) -> list[BaseCalibrator]:
        if self.calibrator is None:
            return [VectorScaling()]
        return [check_map("GroupwiseCalibration", self.calibrator)]


def shrunk(own: Tensor, pooled: Tensor, share: Tensor) -> Tensor:
    """Blend a group's own probabilities with the pooled ones."""
    return share * own + (1 - share) * pooled


def _fit_population(
    calibrator: BaseCalibrator, sample: Sample, group: Any
) -> BaseCalibrator:
    try:
        return fit_nested(calibrator, sample)
    except ValueError as error:
        raise ValueError(
            f"{type(calibrator).__name__} could not be fitted to group {group!r} with "
            f"{len(sample)} row(s): {error} Merge small groups."
        ) from error
