"""A proper loss split into calibration and refinement."""

from functools import partial
from typing import Any, NamedTuple

from ..._estimator import check_predictions, fit_nested, predict_sample
from ..._inputs import Sample
from ..._models import share_rows
from ..._noise import as_evidence, read_for_fit
from ..._softmax import score_keys
from ...calibrators import (
    ChainedCalibration,
    DirichletCalibration,
    SplineScaling,
    VectorScaling,
)
from ...calibrators._base import check_map
from ...losses import Loss, get_loss


class LossDecomposition(NamedTuple):
    """The result of [`loss_decomposition`][skcal.metrics.loss_decomposition].

    Attributes
    ----------
    loss : float
        The mean loss, ``calibration + refinement``.
    calibration : float
        The part that recalibration removes.
    refinement : float
        The part that only a better model can remove.

    See Also
    --------
    skcal.metrics.loss_decomposition

    Examples
    --------
    >>> from skcal.metrics import loss_decomposition
    >>> loss_decomposition([0, 1] * 500, [0.5] * 1000, loss="brier")
    LossDecomposition(loss=0.25, calibration=0.0, refinement=0.25)
    """

    loss: float
    calibration: float
    refinement: float


def loss_decomposition(
    y_true: Any,
    y_proba: Any,
    *,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    weight_type: str = "auto",
    features: Any = None,
    input_type: str = "proba",
    loss: str = "log",
    calibrator: Any = None,
    cv: Any = 5,
) -> LossDecomposition:
    """Split a proper loss into a calibration and a refinement term.

    Refinement is the out-of-fold loss after recalibration, or the loss itself if that
    is lower. No map is perfect, so the calibration term errs low, and it is 0 when
    there are too few rows to learn anything.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight
        As in [`audit_utility`][skcal.metrics.audit_utility].
    groups, weight_type, features, input_type
        As in [`audit_utility`][skcal.metrics.audit_utility]. No fold splits a group,
        and the map gets ``features`` if it takes them.
    loss : {"log", "brier"}, default="log"
        The Brier score is summed over classes, and halved if there are two.
    calibrator : calibration map, default=None
        None is spline scaling followed by Dirichlet calibration, or by vector scaling
        above 100 classes.
    cv : int, splitter or iterable of splits, default=5
        An integer assigns folds as [`StackedCalibration`][skcal.StackedCalibration]
        does.

    Returns
    -------
    LossDecomposition

    See Also
    --------
    group_report : The same split for each group.

    References
    ----------
    Kull and Flach, "Novel decompositions of proper scoring rules for classification",
    ECML PKDD 2015.

    Examples
    --------
    >>> from skcal.metrics import loss_decomposition
    >>> parts = loss_decomposition([0, 1] * 5000, [0.9] * 10000, loss="brier")
    >>> [round(part, 2) for part in parts]
    [0.41, 0.16, 0.25]
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        groups=groups,
        weight_type=weight_type,
        features=features,
        input_type=input_type,
        read_weights=read_for_fit,
    )
    return decompose_sample(sample, loss, calibrator, cv)


def splitting_map(calibrator: Any, n_classes: int) -> Any:
    """Return the checked map whose gain is the calibration term."""
    if calibrator is None:
        linear = DirichletCalibration() if n_classes <= 100 else VectorScaling()
        return ChainedCalibration([SplineScaling(), linear])
    check_map("calibrator", calibrator)
    return calibrator


def decompose_sample(
    sample: Sample, loss: str | Loss, calibrator: Any = None, cv: Any = 5
) -> LossDecomposition:
    """Decompose the loss of a checked sample."""
    proper = loss if isinstance(loss, Loss) else get_loss(loss)
    calibrator = splitting_map(calibrator, sample.n_classes)
    sample, gain, held_out = as_evidence(sample), 0.0, 0.0
    for train_weight, test_weight in share_rows(
        sample, cv, partial(score_keys, sample)
    ):
        fitted = fit_nested(calibrator, sample.reweighted(train_weight))
        test = sample.reweighted(test_weight)
        recalibrated = test.with_proba(predict_sample(fitted, test))
        gain += test.size * (proper.mean(test) - proper.mean(recalibrated))
        held_out += test.size
    total = proper.mean(sample)
    calibration = min(gain / held_out, total) if gain > 0 else 0.0
    return LossDecomposition(total, calibration, total - calibration)
