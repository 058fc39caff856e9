"""Export to ONNX, checked against skcal's own predictions."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._arrays import to_numpy
from .._estimator import ProbabilityEstimator
from .._inputs import NewRows, check_number, index_rows
from .._models import classes_of, scores_of, unwrap, uses_features
from ..classifier import RecalibratedClassifier, is_multilabel_map
from ._examples import MAX_ENTRIES, first_maps, made_up_scores, named_as_in_fit

if TYPE_CHECKING:
    import onnx

    from ._inputs import Input

TOLERANCE = 1e-6
# Converters compute trees and kernels in float32.
CONVERTED_TOLERANCE = 1e-4


def to_onnx(
    fitted: Any, X: Any = None, *, features: Any = None, tolerance: float | None = None
) -> "onnx.ModelProto":
    """Export a fitted map, or a wrapper with its estimator, as an ONNX graph.

    The graph is run in ONNX Runtime on example rows before it is returned. It computes
    in float64, takes any number of rows, and gives NaN for a row that skcal would
    refuse. This needs the extra ``onnx``.

    Parameters
    ----------
    fitted : estimator
        A map, a wrapper, or a pipeline or search that holds one.
    X : array-like or DataFrame, default=None
        Example rows, which give the graph's input its width and type. A wrapper around
        a model needs them; the more there are, the more the check is worth. A map is
        also checked on scores made up for it.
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
        needs them and ``X`` does not hold them. Its output is ``probabilities``, in
        float32 if ``X`` is. The metadata ``classes`` lists the labels as JSON.

    Raises
    ------
    ValueError
        If a part has no graph, such as a ``Custom`` utility, or the outputs differ.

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
        import ndonnx as ndx
        import onnx

        from ._inputs import Input
        from ._tracing import Tracer
    except ImportError as error:
        raise ImportError(
            f"to_onnx needs {error.name}. Install it with: pip install 'skcal[onnx]'"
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
    readers, classes = first_maps(fitted), classes_of(fitted)
    if X is None and not readers:
        raise ValueError(
            f"{type(fitted).__name__} holds a model, so to_onnx needs example rows. "
            "Pass some rows of its input as X."
        )
    if X is None:
        scores = made_up_scores(readers[0], (readers[0].n_features_in_,))
        X = named_as_in_fit(readers[0], scores)
    elif readers:
        readers[0]._read_new_scores(X)
    tracer = Tracer({"X": (main := Input(X))})
    if features is not None and uses_features(fitted):
        tracer.inputs["features"] = Input(features)
    proba = tracer.scores(fitted, main, "predict_proba", classes)
    for valid in (mark for each in tracer.inputs.values() for mark in each.valid):
        proba = ndx.where(valid, proba, np.nan)
    if main.rows.dtype in (np.float32, np.float16):
        proba = ndx.astype(proba, ndx.float32)
    model = ndx.build(
        {name: each.values for name, each in tracer.inputs.items()},
        {"probabilities": proba},
    )
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "N"
    model.producer_name = "skcal"
    metadata = {"classes": classes.tolist()}
    metadata |= {f"{k}_columns": v.names for k, v in tracer.inputs.items() if v.names}
    onnx.helper.set_model_props(
        model, {k: json.dumps(v, default=str) for k, v in metadata.items()}
    )

    tolerance = tolerance or (CONVERTED_TOLERANCE if tracer.converted else TOLERANCE)
    _compare(model, fitted, tracer.inputs, tolerance)
    if readers and main.rows.dtype in (np.float32, np.float64):
        scores = made_up_scores(readers[0], main.rows.shape[1:]).astype(main.rows.dtype)
        if not np.array_equal(scores, main.rows):
            made_up = Input(named_as_in_fit(readers[0], scores))
            _compare(model, fitted, tracer.inputs | {"X": made_up}, tolerance)
    return model


def _compare(
    model: "onnx.ModelProto", fitted: Any, inputs: dict[str, "Input"], tolerance: float
) -> None:
    """Run the graph on the example rows, repeated until each input's are used."""
    from ._graph import open_session

    n_rows = max(len(each.rows) for each in inputs.values())
    rows = {name: np.arange(n_rows) % len(each.rows) for name, each in inputs.items()}
    given = {
        name: index_rows(each.example, rows[name]) for name, each in inputs.items()
    }
    last = unwrap(fitted).model
    multilabel = is_multilabel_map(
        last.calibrator_ if isinstance(last, RecalibratedClassifier) else last
    )
    expected = to_numpy(scores_of(fitted, NewRows(**given), multilabel=multilabel))
    session = open_session(model)
    step = max(MAX_ENTRIES // expected.shape[1], 1)
    for start in range(0, n_rows, step):
        at = slice(start, start + step)
        feed = {name: each.rows[rows[name][at]] for name, each in inputs.items()}
        gaps = abs(session.run(None, feed)[0] - expected[at]).max(axis=1)
        if not (gaps <= tolerance).all():
            raise ValueError(
                f"The ONNX graph differs from {type(fitted).__name__}.predict_proba by "
                f"{gaps.max():.3g} in example row {start + gaps.argmax()}, above the "
                f"tolerance of {tolerance:g}. If it holds a model, that model's "
                "converter is inexact: raise tolerance, or export the fitted map alone "
                "and feed it the model's scores."
            )
