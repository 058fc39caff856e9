"""Several models' logits for one outcome, which would be read as one per class."""

import numpy as np

from .._inputs import Sample, listed
from ._probe import (
    SURE,
    class_counts,
    evidence_weights,
    joint_design_effect,
    log_likelihood_ratio,
    margins,
    normal_scores,
    some_of_each_class,
)
from ._swapped_columns import check_column_order

# One score per judge can speak of two classes, or of a few grades.
MOST_GRADES = 10
PROBED_ROWS, MOST_JUDGES = 500, 16


def check_one_model(sample: Sample, argument: str, weight_type: str) -> None:
    """Refuse logits whose common level, which softmax drops, tells the labels best."""
    if not sample.scores.is_logits:
        return
    seen = np.flatnonzero(class_counts(sample))
    if not 2 <= len(seen) <= MOST_GRADES:
        return
    wanted = np.zeros(sample.n_classes)
    wanted[seen] = PROBED_ROWS / len(seen)
    rows = some_of_each_class(sample, wanted)
    y, weight = np.searchsorted(seen, sample.y[rows]), sample.weight[rows]
    others = [k for k in range(min(sample.n_classes, MOST_JUDGES)) if k not in seen]
    logits = sample.scores.take(rows).raw_logits()[:, [*seen, *others]]
    logits = logits.astype(np.float64).clip(-1e30)
    grade, totals = np.linspace(-1, 1, len(seen)), np.bincount(y, weight)
    # Of one model's logits, the first falls with the label while the last rises.
    ends = logits[:, [0, len(seen) - 1]]
    rise = (weight / totals[y] * grade[y]) @ np.sign(ends - np.median(ends, axis=0))
    fewest = np.maximum(totals, np.bincount(y)).min()
    if rise[0] * rise[1] <= 0 or fewest * rise.sum() ** 2 < SURE:
        return

    weight = evidence_weights(sample, rows, weight_type)
    level = np.sign(rise[0]) * normal_scores(logits, weight).sum(axis=1, keepdims=True)
    scores = normal_scores(level, weight) * grade
    if (gain := log_likelihood_ratio(scores, y, weight)) < SURE:
        return
    given = log_likelihood_ratio(margins(logits[:, : len(seen)], weight), y, weight)
    needed = SURE * joint_design_effect(sample.take(rows), y, scores, weight)
    # Where every column has a class among the labels, it takes more to doubt that.
    spare_columns = len(seen) == 2 < sample.n_classes
    if gain > (max(needed, given) if spare_columns else needed + 2 * given):
        if len(seen) > 2:
            # A language model's level tells too, and best once its columns are moved.
            check_column_order(sample, argument, weight_type)
        raise ValueError(
            f"The {sample.n_classes} columns of logits rise and fall together with the "
            f"labels {listed(sample.classes[seen])}, as the scores of several models "
            "or judges do, but would be read as one model's logits for "
            f"{sample.n_classes} classes. Combine them into one score first, such as "
            f"their mean. If each column is a class, pass {argument}= with its label."
        )
