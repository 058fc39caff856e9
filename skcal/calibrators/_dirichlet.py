"""Dirichlet calibration."""

from typing import Any

from .._inputs import Sample, check_integer, check_number
from .._softmax import Diagonal, Full, LogFeatures, LowRank, main_directions
from ._linear import LinearMap

MAX_DIRICHLET_CLASSES = 5000


class DirichletCalibration(LinearMap):
    """A full matrix and a bias on log-probabilities.

    With ``x`` as in ``VectorScaling``, the map is
    ``softmax(x @ coef_.T + intercept_)``. The diagonal and the bias are penalised as
    there, and the other entries by ``alpha * alpha_off_diagonal * C * (C - 1) / n``
    times their squares. This is the structured penalty of the reference. It takes up to
    5,000 classes.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 also skips the temperature and the smoothing,
        and gives multinomial logistic regression on ``log(max(p, 1e-30))``.
        Separable rows leave that no optimum, and get a strength of 1.
    alpha_off_diagonal : float, default=1.0
        A further factor on the penalty off the diagonal.
    max_rank : int, default=None
        The highest rank of what is added to the diagonal; it reads only that many
        main directions of ``x``. With hundreds of classes, 32 is several times faster,
        and the penalty would have left little of the other directions.
    input_type, classes, weight_type
        How to read ``X`` and the weights; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_classes)
        A row per output class.
    intercept_ : ndarray of shape (n_classes,)
        The bias of each class.
    temperature_, smoothing_, offset_, floor_
        As in ``VectorScaling``.

    See Also
    --------
    VectorScaling : The diagonal alone.

    References
    ----------
    Berta, Holzmüller, Jordan and Bach, "Structured Matrix Scaling for Multi-Class
    Calibration", AISTATS 2026.

    Examples
    --------
    >>> from skcal import DirichletCalibration
    >>> scores = [[0.8, 0.1, 0.1]] * 500 + [[0.1, 0.1, 0.8]] * 500
    >>> y = [0, 0, 0, 1, 1] * 100 + [2] * 500
    >>> DirichletCalibration().fit(scores, y).transform([[0.8, 0.1, 0.1]]).round(1)
    array([[0.6, 0.4, 0. ]])
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        alpha_off_diagonal: float = 1.0,
        max_rank: int | None = None,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.alpha = alpha
        self.alpha_off_diagonal = alpha_off_diagonal
        self.max_rank = max_rank

    def _design(self, sample: Sample, x: LogFeatures, ridge: float) -> Diagonal:
        n_classes = sample.n_classes
        if n_classes > MAX_DIRICHLET_CLASSES:
            raise ValueError(
                f"DirichletCalibration takes up to {MAX_DIRICHLET_CLASSES:,} classes; "
                f"{n_classes:,} would need {n_classes**2:,} coefficients. Use "
                "VectorScaling or TemperatureScaling."
            )
        factor = check_number("alpha_off_diagonal", self.alpha_off_diagonal, at_least=0)
        off_ridge = ridge * factor * (n_classes - 1)
        if self.max_rank is not None:
            rank = check_integer("max_rank", self.max_rank, at_least=1)
            if rank < n_classes:
                return LowRank(x, ridge, off_ridge, main_directions(sample, x, rank))
        return Full(x, ridge, off_ridge, n_classes)
