"""Export to ONNX, checked against skcal's own predictions."""

import warnings
from typing import TYPE_CHECKING, Any

from sklearn.utils.validation import check_is_fitted

from .._estimator import ProbabilityEstimator
from .._inputs import check_number
from .._models import unwrap

if TYPE_CHECKING:
    import onnx


def to_onnx(
    fitted: Any, X: Any = None, *, features: Any = None, tolerance: float | None = None
) -> "onnx.ModelProto":
    """Export a fitted map, or a wrapper with its estimator, as an ONNX graph.

    Before it is returned, the graph is run in ONNX Runtime on rows that are built from
    what the model knows: each category, unknown and missing values, and split points.
    It computes in float64, takes any number of rows, and gives NaN for a row that skcal
    would refuse. This needs the extra ``onnx``.

    Parameters
    ----------
    fitted : estimator
        A map, a wrapper, or a pipeline or search that holds one.
    X : array-like or DataFrame, default=None
        Example rows, which give the graph's inputs their names and types. A wrapper
        around a model needs at least one.
    features : array-like or DataFrame, default=None
        Example rows of the input ``features``. By default a wrapper hands on its ``X``,
        and a map takes the columns that it knows from its fit.
    tolerance : float, default=None
        How far a probability of the graph may be from skcal's. None is 1e-6, or 1e-4
        once the graph holds another library's model.

    Returns
    -------
    onnx.ModelProto
        Its inputs are ``X``, and ``sensitive_features`` or ``features`` where a map
        needs them and ``X`` does not hold them. A table with text has an input for each
        column instead. Its output is ``probabilities``, in float32 if ``X`` is; a
        ``DecisionClassifier`` adds ``action`` and ``needs_review``. The metadata
        ``classes`` lists the labels as JSON.

    Raises
    ------
    ValueError
        If a part has no graph, such as a ``Custom`` utility, or the outputs differ.
        The error names the step and the column.

    See Also
    --------
    to_table : A binary map as ranges to join in a database.

    Examples
    --------
    >>> import numpy as np
    >>> from onnxruntime import InferenceSession
    >>> from skcal import TemperatureScaling
    >>> from skcal.export import to_onnx
    >>> scaling = TemperatureScaling().fit([[0.1, 0.9]] * 4, [1, 1, 1, 0])
    >>> session = InferenceSession(to_onnx(scaling).SerializeToString())
    >>> session.run(None, {"X": np.array([[0.1, 0.9]])})[0].round(2)
    array([[0.25, 0.75]])
    """
    try:
        from ._building import checked_graph
    except ImportError as error:
        raise ImportError(
            f"to_onnx needs {error.name}, which comes with the extra skcal[onnx]. Run "
            '`pip install ".[onnx]"` in a clone of skcal.'
        ) from error

    steps = unwrap(fitted).readers
    if not any(isinstance(step, ProbabilityEstimator) for step in steps):
        raise TypeError(
            f"to_onnx takes skcal's maps and wrappers; got {type(fitted).__name__}. "
            "Convert a plain model with skl2onnx."
        )
    check_is_fitted(fitted)
    if tolerance is not None:
        check_number("tolerance", tolerance, above=0)
    # The steps warn of made-up rows, which is nothing to the caller.
    with warnings.catch_warnings(action="ignore"):
        return checked_graph(fitted, X, features, tolerance)
