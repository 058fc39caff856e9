"""What robustness costs: worst-group against mean loss."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._estimator import check_predictions, unrouted
from .._inputs import check_rows, choose_populations
from .._models import HeldOutScores, intersects, split_rows
from ..ambiguity import ChiSquareBall
from ..losses import get_loss
from ..metrics import worst_group_loss
from ._base import Display
from ._drawing import add_to_legend, plain

RADII = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


class RobustnessDisplay(Display):
    """Worst-group against mean loss as the ambiguity set grows.

    A path that falls as it moves right buys the worst group something. One that turns
    up again shows min-max overfitting.

    Parameters
    ----------
    losses : DataFrame
        Columns ``mean_loss`` and ``worst_group_loss``, indexed by radius.
    name : str, default=None
        The entry in the legend.

    Attributes
    ----------
    ax_, figure_, line_ : matplotlib objects

    See Also
    --------
    skcal.MultiDistributionCalibratorCV : Chooses the radius by cross-validation.

    Examples
    --------
    >>> from skcal.plot import RobustnessDisplay
    >>> display = RobustnessDisplay.from_predictions(
    ...     [0, 0, 0, 1],
    ...     {0: [0.25] * 4, 1: [0.5] * 4},
    ...     sensitive_features=["a", "a", "a", "b"],
    ...     loss="brier",
    ... )
    >>> display.losses.to_dict("list")
    {'mean_loss': [0.1875, 0.25], 'worst_group_loss': [0.5625, 0.25]}
    """

    def __init__(self, losses: pd.DataFrame, *, name: Any = None) -> None:
        self.losses, self.name = losses, name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        features: Any = None,
        radii: Any = RADII,
        cv: Any = 3,
        n_jobs: int | None = None,
        **kwargs: Any,
    ) -> Self:
        """Refit a min-max estimator at each radius, and plot its out-of-fold losses.

        Parameters
        ----------
        estimator : estimator
            A [`MultiDistributionCalibrator`][skcal.MultiDistributionCalibrator], alone
            or as a calibrator. If its ambiguity set has no radius, a chi-square ball
            takes its place.
        X, y, sensitive_features, sample_weight, groups, features : array-like
            As in the estimator's ``fit``.
        radii : sequence of float, default=(0, 0.03, 0.1, 0.3, 1, 3, 10)
            The radii to try; 0 is the pooled fit.
        cv : int, splitter or iterable of splits, default=3
            An integer gives the folds of ``RecalibratedClassifier``, after a shuffle.
        n_jobs : int, default=None
            Workers for the fits.
        **kwargs
            As in ``from_predictions``; ``loss`` defaults to the estimator's.

        Returns
        -------
        RobustnessDisplay
        """
        parameters = estimator.get_params()
        key = next((k for k in parameters if k.split("__")[-1] == "ambiguity"), None)
        if key is None:
            raise ValueError(
                "The estimator has no ambiguity parameter to vary. Pass a "
                "MultiDistributionCalibrator, or a RecalibratedClassifier around one."
            )
        has_radius = hasattr(parameters[key], "radius")
        ball = parameters[key] if has_radius else ChiSquareBall(0)
        membership = choose_populations(
            X, parameters.get("sensitive_column"), sensitive_features
        )
        if membership is None:
            raise ValueError("The worst group needs groups. Pass sensitive_features.")
        rows = check_rows(
            X,
            y,
            sample_weight,
            groups=groups,
            sensitive_features=membership,
            intersect=intersects(estimator),
            features=features,
        ).with_weight()
        splits, classes = split_rows(rows, cv), np.unique(rows.y)
        tested = rows.take(np.concatenate([test for _, test in splits]))

        proba = {}
        for radius in radii:
            ambiguity = clone(ball).set_params(radius=radius)
            model = clone(estimator).set_params(**{key: ambiguity})
            with unrouted():
                proba[radius] = HeldOutScores.of_folds(
                    model,
                    rows,
                    splits,
                    classes,
                    "predict_proba",
                    n_jobs,
                    False,
                    rebalance=False,
                ).scores
        kwargs.pop("input_type", None)
        kwargs.setdefault("loss", parameters[key.replace("ambiguity", "loss")])
        return cls.from_predictions(
            tested.y,
            proba,
            labels=classes,
            sample_weight=tested.weight,
            sensitive_features=tested.sensitive_features,
            intersect=tested.intersect,
            **kwargs,
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_proba: Any,
        *,
        sensitive_features: Any = None,
        intersect: bool = True,
        labels: Any = None,
        pos_label: Any = None,
        sample_weight: Any = None,
        input_type: str = "proba",
        loss: str = "log",
        name: Any = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot the held-out predictions of several fits.

        Parameters
        ----------
        y_true, sensitive_features, intersect, labels, pos_label
            As in [`worst_group_loss`][skcal.metrics.worst_group_loss].
        sample_weight, input_type, loss
            As in [`worst_group_loss`][skcal.metrics.worst_group_loss].
        y_proba : dict
            The probabilities at each radius, in the order in which to join them.
        name, ax, **kwargs
            As in [`ReliabilityDisplay`][skcal.plot.ReliabilityDisplay].

        Returns
        -------
        RobustnessDisplay
        """
        if not isinstance(y_proba, dict) or not y_proba:
            raise ValueError(
                "y_proba must be a dict from each radius to probabilities."
            )
        losses = [
            (
                get_loss(loss).mean(
                    check_predictions(
                        y_true,
                        proba,
                        labels,
                        sample_weight,
                        pos_label=pos_label,
                        input_type=input_type,
                    )
                ),
                worst_group_loss(
                    y_true,
                    proba,
                    labels=labels,
                    pos_label=pos_label,
                    sample_weight=sample_weight,
                    sensitive_features=sensitive_features,
                    intersect=intersect,
                    input_type=input_type,
                    loss=loss,
                ),
            )
            for proba in y_proba.values()
        ]
        radii = pd.Index(list(y_proba), name="radius")
        table = pd.DataFrame(losses, radii, ["mean_loss", "worst_group_loss"])
        return cls(table, name=name).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the path, with ``kwargs`` as the style of the line."""
        ax = self._use_axes(ax)
        points = self.losses[["mean_loss", "worst_group_loss"]].to_numpy()
        (self.line_,) = ax.plot(*points.T, **({"marker": "o"} | kwargs))
        # Small radii crowd together, and all large ones give the min-max fit.
        apart, marked = 0.06 * np.ptp(points, axis=0), np.inf
        for radius, point in zip(self.losses.index, points, strict=True):
            if (abs(point - marked) > apart).any():
                ax.annotate(plain(radius), point, (5, 5), textcoords="offset points")
                marked = point
        ax.margins(0.1)
        ax.set_xlabel("Mean loss (points are marked with the radius)")
        ax.set_ylabel("Worst-group loss")
        add_to_legend(ax, self.line_, self.name)
        return self
