"""Utilities: what a prediction is worth to whoever acts on it.

A utility gives each row a payoff per class, which may depend on the prediction. Its
calibration error is the largest gap between predicted and realised payoff over all
intervals of predicted payoff. A family's error is that of its worst member.

Wherever a utility is expected, ``"top_class"``, ``"class_wise"``, ``"top_k"`` and
``"combined"`` (class-wise together with every top-k) also work.

The default, ``utility=None``, is the probability of the positive class: the second of
two, or ``pos_label``. With more classes and no ``pos_label`` it is ``"combined"``.
"""

from ._decision import Decision
from ._families import Union
from ._fixed import ClassWise, Custom, Linear
from ._ranked import DCG, Rank, TopClass, TopK
from ._sampled import RandomDecision, RandomLinear, RandomRank

__all__ = [
    "DCG",
    "ClassWise",
    "Custom",
    "Decision",
    "Linear",
    "RandomDecision",
    "RandomLinear",
    "RandomRank",
    "Rank",
    "TopClass",
    "TopK",
    "Union",
]
