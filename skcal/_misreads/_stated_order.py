"""Labels that state an order of their own, as an ordered categorical does."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd

from .._arrays import Array
from .._inputs import as_narwhals, listed
from ._column_names import names_its_classes


def check_stated_order(y: Any, scores: Any, classes: Array, argument: str) -> None:
    """Refuse ordered labels that are not sorted, unless the columns' names decide.

    A scikit-learn model sorts its columns all the same, and an ordinal model does not.
    """
    if not (categories := _ordered_categories(y)):
        return
    column_of = {label: at for at, label in enumerate(classes.tolist())}
    stated = [each for each in categories if each in column_of]
    if stated != sorted(stated, key=column_of.__getitem__) and not names_its_classes(
        scores, classes
    ):
        raise ValueError(
            f"The labels are ordered as {listed(stated)}, but the columns of scores "
            f"would be read in sorted order, {listed(classes)}. Pass {argument}= with "
            "the label of each column: the categories, or a scikit-learn model's "
            "classes_. A single column is the second class."
        )


def _ordered_categories(y: Any) -> list[Any]:
    if isinstance(dtype := getattr(y, "dtype", None), pd.CategoricalDtype):
        return dtype.categories.tolist() if dtype.ordered else []
    # narwhals reads neither a plain Arrow array, nor the order of one inside pandas.
    if getattr(getattr(dtype, "pyarrow_dtype", None), "ordered", False):
        y = pd.array(y).__arrow_array__()
    if getattr(getattr(y, "type", None), "ordered", False):
        return y.to_pandas().cat.categories.tolist()
    if isinstance(y, pd.Series) or (column := as_narwhals(y)) is None:
        return []
    if isinstance(column, nw.DataFrame):
        return _ordered_categories(column[:, 0].to_native())
    # polars calls a plain categorical ordered too, by its order of appearance.
    return column.cat.get_categories().to_list() if column.dtype == nw.Enum else []
