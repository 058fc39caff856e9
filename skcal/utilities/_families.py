"""Unions of utilities, and the way from a ``utility=`` argument to its families."""

from typing import Any

from sklearn.base import clone

from .._arrays import Array
from .._inputs import Sample, check_option, check_seed
from ._base import Family, Utility
from ._fixed import ClassWise
from ._ranked import TopClass, TopK
from ._sampled import Sampled


class Union(Utility):
    """Several utilities as one family, whose error is that of its worst member.

    Errors are compared as they are, so state the members in the same units.

    Parameters
    ----------
    utilities : list of utilities or their names
        The members.

    See Also
    --------
    skcal.metrics.utility_calibration_error

    Examples
    --------
    >>> from skcal.metrics import utility_calibration_error
    >>> from skcal.utilities import Linear, Union
    >>> both = Union(["top_class", Linear([0, 2])])
    >>> utility_calibration_error([0, 1], [0.75, 0.75], utility=both)
    0.5
    """

    def __init__(self, utilities: Any) -> None:
        self.utilities = utilities

    def _bind(self, classes: Array) -> list[Family]:
        return [family for each in self._members() for family in each._bind(classes)]

    def _feature_columns(self) -> tuple[Any, ...]:
        columns = (key for each in self._members() for key in each._feature_columns())
        return tuple(dict.fromkeys(columns))

    def _members(self) -> list[Utility]:
        if not isinstance(self.utilities, list | tuple) or not self.utilities:
            raise ValueError(
                f"Union takes a non-empty list of utilities; got {self.utilities!r}."
            )
        return [check_utility(each) for each in self.utilities]


NAMED: dict[str, Utility] = {
    "top_class": TopClass(),
    "class_wise": ClassWise(),
    "top_k": TopK(),
    "combined": Union([TopK(), ClassWise()]),
}


def check_utility(utility: Any) -> Utility:
    """Return the utility that an object or a name stands for."""
    if isinstance(utility, str):
        return NAMED[check_option("utility", utility, NAMED)]
    if not isinstance(utility, Utility):
        raise TypeError(
            f"utility must be a name or an object from skcal.utilities; got a "
            f"{type(utility).__name__}. Wrap a cost matrix in Decision, a function in "
            "Custom and a list in Union."
        )
    return utility


def pinned(utility: Any) -> Utility | None:
    """Return a utility whose sampled members are the same each time it is used."""
    checked = None if utility is None else check_utility(utility)
    if isinstance(checked, Sampled):
        return clone(checked).set_params(random_state=check_seed(checked.random_state))
    if isinstance(checked, Union) and isinstance(checked.utilities, list | tuple):
        return Union([pinned(member) for member in checked.utilities])
    return checked


def default_utility(classes: Array, pos_label: Any = None, lean: bool = False) -> Any:
    """Return what ``utility=None`` means: the event's probability, if there is one.

    Otherwise it is ``"combined"``. A search that tries each member in many populations
    takes the ``lean`` part of that, whose only top-k member is the top class.
    """
    if pos_label is not None or len(classes) == 2:
        return ClassWise(classes.item(1) if pos_label is None else pos_label)
    return Union(["top_class", "class_wise"]) if lean else NAMED["combined"]


def bind(utility: Any, classes: Array, pos_label: Any = None) -> list[Family]:
    """Lay out a utility, or the default, for the given classes."""
    if utility is None:
        utility = default_utility(classes, pos_label)
    return check_utility(utility)._bind(classes)


def families_of(utility: Any, sample: Sample) -> list[Family]:
    """Lay out a utility, or the default, for a sample."""
    return bind(utility, sample.classes, sample.pos_label)


def feature_columns(utility: Any) -> tuple[Any, ...]:
    """Return the columns of ``features`` on which a utility's payoffs depend."""
    return () if utility is None else check_utility(utility)._feature_columns()
