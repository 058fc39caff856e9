"""What a fitted estimator reads, and made-up rows of it to check an export on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from .._arrays import Array
from .._estimator import ProbabilityEstimator, is_map
from .._inputs import Layout, as_objects
from .._models import unwrap
from ..calibrators import MultilabelCalibration
from ..calibrators._multicalibration import Coding
from ..shift import LabelShiftCorrection

N_ROWS = 200
# A graph works on all its rows at once, so checks feed it this many entries at a time.
MAX_ENTRIES = 2**18


def first_maps(fitted: Any) -> list[Any]:
    """Return the maps that read an estimator's ``X``; none if a model reads it."""
    first = unwrap(fitted).readers[0]
    if is_map(first) or isinstance(first, MultilabelCalibration):
        return [first]
    if not isinstance(first, ProbabilityEstimator):
        return []
    if isinstance(first, LabelShiftCorrection):
        return first_maps(
            first.calibrator_ if first.estimator is None else first.estimator
        )
    members = getattr(first, "estimators_", None) or [first.estimator_]
    if members == [None]:
        return first_maps(first.calibrator_)
    return [each for member in members for each in first_maps(member)]


def made_up_scores(reader: Any, shape: tuple[int, ...]) -> Array:
    """Draw scores of every sharpness, some with ties or with impossible classes."""
    generator, n_classes = np.random.default_rng(0), len(reader.classes_)
    n_rows = max(min(N_ROWS, MAX_ENTRIES // n_classes), 8)
    logits = generator.normal(size=(n_rows, n_classes))
    logits *= np.geomspace(0.3, 10, n_rows)[:, None]
    logits[::4] = logits[::4].round()
    masked = logits[::7, 1:]
    masked[generator.random(masked.shape) < 0.5] = -np.inf
    if isinstance(reader, MultilabelCalibration):
        return logits if reader.input_type_ == "logits" else expit(logits)
    scores = logits if reader.input_type_ == "logits" else softmax(logits, axis=1)
    if shape == (n_classes,):
        return scores
    second = scores[:, 1] - scores[:, 0] if scores is logits else scores[:, 1]
    return second.reshape(-1, *shape)


def named_as_in_fit(reader: Any, scores: Array) -> Any:
    """Give scores the column names that a map was fitted with, if it has any."""
    names = getattr(reader, "feature_names_in_", ())
    fits = scores.shape[1:] == (len(names),)
    return pd.DataFrame(scores, columns=names) if fits else scores


def made_up_groups(fitted: Any) -> Any:
    """Return each group of a map once, with a column for each part of its name."""
    table = pd.DataFrame(as_objects(fitted.groups_).tolist())
    if table.shape[1] == 1:
        return table[0].to_numpy(None if table[0].dtype.kind in "biuf" else object)
    names = getattr(fitted, "_group_columns", None) or ()
    return (
        table.set_axis(names, axis=1)
        if len(names) == table.shape[1]
        else table.to_numpy()
    )


def made_up_features(fitted: Any) -> pd.DataFrame | None:
    """Draw the features that a map knows from its fit, or None if it needs none."""
    generator, maps = np.random.default_rng(0), list(_maps_within(fitted))
    for each in maps:
        if getattr(each, "_layout", None) is not None:
            return _drawn_table(each._layout, each._coding, generator)
    keys = [key for each in maps for key in getattr(each, "_feature_columns", ())]
    return made_up_units(keys) if keys else None


def made_up_units(keys: list[Any]) -> pd.DataFrame:
    """Draw amounts for the columns that have these names or positions."""
    generator = np.random.default_rng(0)
    names = [key for key in dict.fromkeys(keys) if isinstance(key, str)]
    width = max([len(names), *(max(key + 1, -key) for key in keys if key not in names)])
    amounts = generator.lognormal(2, 2, (N_ROWS, width))
    names += [f"unused {at}" for at in range(len(names), width)] if names else []
    return pd.DataFrame(amounts, columns=names or None)


def _drawn_table(
    layout: Layout, coding: Coding, generator: np.random.Generator
) -> pd.DataFrame:
    """Draw each column from its categories, or from the range that the fit saw."""
    columns = [np.zeros(N_ROWS)] * layout["width"]
    names = [f"unused {at}" for at in range(layout["width"])]
    for n, at in enumerate(layout["positions"]):
        names[at] = layout["names"][n]
        if categories := layout["categories"][n]:
            columns[at] = generator.choice(categories, N_ROWS)
        else:
            columns[at] = generator.uniform(coding["low"][n], coding["high"][n], N_ROWS)
    table = pd.DataFrame(dict(enumerate(columns)))
    if not layout["named"]:
        return table
    # With text, each column is an input, and those that are not read need none.
    has_text = any(each and isinstance(each[0], str) for each in layout["categories"])
    return table.set_axis(names, axis=1).iloc[
        :, sorted(layout["positions"]) if has_text else slice(None)
    ]


def _maps_within(fitted: Any) -> Iterator[Any]:
    """Yield a fitted map, and the fitted maps at any depth in it."""
    yield fitted
    for name, value in vars(fitted).items():
        for each in value if isinstance(value, list) else [value]:
            if name.endswith("_") and is_map(each):
                yield from _maps_within(each)
