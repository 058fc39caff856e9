"""Vector scaling."""

from typing import Any

from .._inputs import Sample
from .._softmax import Diagonal, LogFeatures
from ._linear import LinearMap


class VectorScaling(LinearMap):
    """A scale and a bias per class on log-probabilities.

    With ``x`` the smoothed log-probabilities after temperature scaling, the map is
    ``softmax(coef_ * x + intercept_)``. It minimises the mean log loss plus
    ``alpha * (C / n) * (|coef_ - 1|^2 + |intercept_ - b|^2)`` for C classes and n rows.
    Here ``b`` is as much of each class's bias as stands out from noise, so the map
    falls back on temperature scaling when rows are few, and still removes any offset
    that they show. With two classes it is beta calibration.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 also skips the temperature and the smoothing,
        and gives the classical map on ``log(max(p, 1e-30))``. Separable rows leave
        that no optimum, and get a strength of 1.
    input_type, classes, weight_type
        How to read ``X`` and the weights; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (n_classes,)
        The scale and the bias of each class.
    temperature_, smoothing_ : float
        ``x = log((1 - smoothing_) * softmax(logits / temperature_) + smoothing_ / C)``.
    offset_ : ndarray of shape (n_classes,) or None
        Biases more than 3 apart, which are added inside that softmax in place of ``b``.
    floor_ : float
        As in ``TemperatureScaling``; usually ``-inf``.

    See Also
    --------
    DirichletCalibration : Lets each class draw on the others.
    TemperatureScaling : One scale for all classes.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger, "On Calibration of Modern Neural Networks", ICML
    2017.

    Examples
    --------
    >>> from skcal import VectorScaling
    >>> scores, y = [0.2] * 500 + [0.9] * 500, [0] * 450 + [1] * 350 + [0] * 200
    >>> VectorScaling().fit(scores, y).transform([0.2, 0.9]).round(1)
    array([[0.9, 0.1],
           [0.4, 0.6]])
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.alpha = alpha

    def _design(self, sample: Sample, x: LogFeatures, ridge: float) -> Diagonal:
        return Diagonal(x, ridge, sample.n_classes)
