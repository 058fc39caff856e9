"""Checks of scalar parameters."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

MAX_BINS, MAX_DRAWS = 100_000, 1_000_000


def check_option(name: str, value: Any, options: Collection[str]) -> str:
    """Require one of a few strings."""
    if not isinstance(value, str) or value not in options:
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")
    return value


def check_flag(name: str, value: Any) -> bool:
    """Require a boolean, since any non-empty string would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_integer(
    name: str, value: Any, *, at_least: int, at_most: float = math.inf
) -> int:
    """Require a whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < at_least:
        raise ValueError(
            f"{name} must be an integer of at least {at_least}; got {value!r}."
        )
    if int(value) > at_most:
        raise ValueError(
            f"{name} may be at most {at_most:,}, to stay within memory and time; got "
            f"{value:,}. Lower it."
        )
    return int(value)


def check_bins(name: str, value: Any) -> int:
    """Require a number of bins."""
    return check_integer(name, value, at_least=1, at_most=MAX_BINS)


def check_draws(name: str, value: Any, at_least: int = 1) -> int:
    """Require a number of random draws."""
    return check_integer(name, value, at_least=at_least, at_most=MAX_DRAWS)


def check_number(
    name: str,
    value: Any,
    *,
    at_least: float = -math.inf,
    above: float = -math.inf,
    at_most: float = math.inf,
    below: float = math.inf,
) -> float:
    """Require a finite number within the given bounds."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if at_least <= number <= at_most and above < number < below:
            return number
    bounds = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    wanted = "".join(f", {k} {v:g}" for k, v in bounds.items() if math.isfinite(v))
    raise ValueError(f"{name} must be a finite number{wanted}; got {value!r}.")


def check_seed(random_state: Any) -> int:
    """Turn any of NumPy's spellings of a random state into one integer seed."""
    # None draws from NumPy's global state, as in scikit-learn.
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    return check_integer("random_state", random_state, at_least=0)
