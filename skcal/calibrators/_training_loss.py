"""A map's loss on its own rows, by which the defaults see what is worth a trial."""

import numpy as np

from .._estimator import fit_nested, predict_nested
from .._inputs import Sample
from ._base import BaseCalibrator


def training_loss(calibrator: BaseCalibrator, sample: Sample) -> float:
    """Fit a copy of a map to a sample, and return its summed log loss there."""
    fitted, total = fit_nested(calibrator, sample), 0.0
    for rows in sample.scores.blocks():
        proba, y = predict_nested(fitted, sample.scores.take(rows)), sample.y[rows]
        total -= sample.weight[rows] @ np.log(proba[np.arange(len(y)), y])
    return total
