"""What every skcal estimator's ``fit`` shares: atomicity, requests, derived methods."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from .._arrays import PROBA_FLOOR, Array, Tensor, namespace, to_numpy
from .._inputs import (
    Vocabulary,
    check_labels,
    check_same_order,
    encode_labels,
    warnings_once,
)
from ._routing import PREDICTION_METADATA, request_row_metadata, taken_by
from ._saving import FORMAT_VERSION, Saveable

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic_fit(fit: Method) -> Method:
    """Make ``fit`` start clean, and undo all of it if it fails or is interrupted.

    A warning that several of its folds or nested fits raise is shown once.
    """

    @wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        state = vars(self)
        before = dict(state)
        try:
            for name in before:
                if name.endswith("_") and not name.startswith("__"):
                    del state[name]
            with warnings_once():
                result = fit(self, *args, **kwargs)
            self._format_version = FORMAT_VERSION
            return result
        except BaseException:
            state.clear()
            state.update(before)
            raise

    return cast(Method, wrapper)


class ProbabilityEstimator(ClassifierMixin, TransformerMixin, Saveable):
    """A classifier and transformer whose other methods follow from ``predict_proba``.

    Subclasses define ``fit``, which sets ``classes_``, and ``predict_proba``.
    """

    classes_: Array
    # For subclasses whose constructor does not know the parameter.
    weight_type = "auto"

    def __init_subclass__(cls, **kwargs: Any) -> None:
        request_row_metadata(cls)
        super().__init_subclass__(**kwargs)

    def transform(self, X: Any, *, features: Any = None) -> Array:
        """Return the probabilities, in the container chosen with ``set_output``."""
        return self._proba(X, features=features)

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Array:
        """Fit, and return the probabilities of the same rows, not held out."""
        needed: Any = {name: fit_params.get(name) for name in PREDICTION_METADATA}
        return self.fit(X, y, **fit_params)._proba(X, **needed)

    def predict_log_proba(self, X: Any, *, features: Any = None) -> Array:
        """Return the logarithm of the probabilities, which is always finite."""
        return self._log(self._proba(X, features=features))

    def predict(self, X: Any, *, features: Any = None) -> Array:
        """Return the most probable class of each row."""
        return self._most_probable(self._proba(X, features=features))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, features: Any = None
    ) -> float:
        """Return the accuracy of ``predict``."""
        return self._accuracy(X, y, sample_weight, features=features)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output columns: the classes, as strings."""
        check_is_fitted(self)
        if input_features is not None:
            names = getattr(self, "feature_names_in_", input_features)
            if list(names) != list(input_features):
                raise ValueError("input_features is not equal to feature_names_in_.")
            expected = getattr(self, "n_features_in_", len(input_features))
            if len(input_features) != expected:
                raise ValueError(
                    f"input_features should have length equal to the number of "
                    f"features ({expected}), got {len(input_features)}."
                )
        return np.array([str(label) for label in self.classes_], dtype=object)

    def _proba(self, X: Any, **metadata: Any) -> Tensor:
        """Call ``predict_proba`` with the metadata that it takes."""
        return self.predict_proba(X, **taken_by(self.predict_proba, metadata))

    def _reads_scores(self) -> bool:
        """Tell whether ``X`` holds class scores, and not a model's input."""
        return False

    def _uses_features(self) -> bool:
        """Tell whether ``features`` matter, so that a wrapper must hand them on."""
        return False

    def _accuracy(self, X: Any, y: Any, sample_weight: Any, **metadata: Any) -> float:
        predicted = self.predict(X, **taken_by(self.predict, metadata))
        check_same_order(X=X, y=y, sample_weight=sample_weight)
        y, predicted, weight = map(to_numpy, (y, predicted, sample_weight))
        if predicted.dtype.kind in "OUT":
            # A label in another spelling is no mistake of the model's.
            codes, seen = pd.factorize(check_labels(y))
            known = Vocabulary(self.classes_, "y")
            y, predicted = (
                known.find(seen)[codes],
                encode_labels(predicted, self.classes_),
            )
        return float(accuracy_score(y, predicted, sample_weight=weight))

    def _most_probable(self, proba: Tensor) -> Tensor:
        xp = namespace(proba)
        column = xp.argmax(proba, axis=1)
        # No tensor holds text.
        if self.classes_.dtype.kind not in "biuf":
            return self.classes_[to_numpy(column)]
        return xp.lookup(self.classes_, column)

    @staticmethod
    def _log(proba: Tensor) -> Tensor:
        xp = namespace(proba)
        return xp.log(xp.at_least(proba, PROBA_FLOOR))


class PredictsByGroup(ProbabilityEstimator):
    """The derived methods of an estimator whose ``predict_proba`` may need groups."""

    def transform(
        self, X: Any, sensitive_features: Any = None, *, features: Any = None
    ) -> Array:
        """Return the probabilities, in the container chosen with ``set_output``."""
        return self._proba(X, sensitive_features=sensitive_features, features=features)

    def predict_log_proba(
        self, X: Any, sensitive_features: Any = None, *, features: Any = None
    ) -> Array:
        """Return the logarithm of the probabilities, which is always finite."""
        return self._log(
            self._proba(X, sensitive_features=sensitive_features, features=features)
        )

    def predict(
        self, X: Any, sensitive_features: Any = None, *, features: Any = None
    ) -> Array:
        """Return the most probable class of each row, after calibration."""
        return self._most_probable(
            self._proba(X, sensitive_features=sensitive_features, features=features)
        )

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        sensitive_features: Any = None,
        *,
        features: Any = None,
    ) -> float:
        """Return the accuracy of ``predict``."""
        return self._accuracy(
            X,
            y,
            sample_weight,
            sensitive_features=sensitive_features,
            features=features,
        )
