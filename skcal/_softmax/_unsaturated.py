"""A scale at which the softmax of margins keeps their order."""

import numpy as np

from .._arrays import Array, Scores
from .._inputs import Sample
from ._log_features import fit_start
from ._temperature_search import IMPOSSIBLE, tempered

# A lead of the top class beyond these leaves a probability few digits to differ in.
WIDEST_LEAD = 25.0
NARROWEST_LEAD = 0.01
# Binary margins are scaled to reach this far, which leaves room for wider new ones.
REACH = 8.0


def unsaturated(
    sample: Sample, biased: bool, widest: float = WIDEST_LEAD
) -> tuple[float, Array | None, Scores]:
    """Return a temperature, offsets if ``biased``, and the scores after them.

    Probabilities, and logits on an ordinary scale, stay as they are.
    """
    temperature, offset = _rescaling(sample, biased, widest)
    if temperature == 1 and offset is None:
        return 1.0, None, sample.scores
    return temperature, offset, Scores(tempered(sample.scores, temperature, 0, offset))


def _rescaling(
    sample: Sample, biased: bool, widest: float
) -> tuple[float, Array | None]:
    scores = sample.scores
    if not scores.is_logits:
        return 1.0, None
    lead = np.concatenate(
        [-np.partition(scores.log_scores(at), -2)[:, -2] for at in scores.blocks()]
    )
    finite = lead < -IMPOSSIBLE
    if not lead[finite].any():
        return 1.0, None
    # Among many classes a few sure rows are usual, and no reason to change the others.
    reach = np.quantile(
        lead[finite],
        1 if sample.n_classes == 2 else 0.99,
        weights=sample.weight[finite],
        method="inverted_cdf",
    )
    if NARROWEST_LEAD < reach < widest:
        return 1.0, None
    if sample.n_classes > 2:
        start = fit_start(sample, biased)
        return start.temperature, start.offset
    margin = np.diff(scores.log_scores()[finite]).ravel()
    centre = np.quantile(
        margin, 0.5, weights=sample.weight[finite], method="inverted_cdf"
    )
    temperature = float(abs(margin - biased * centre).max() or reach) / REACH
    return temperature, np.array([0, -centre / temperature]) if biased else None
