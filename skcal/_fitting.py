"""What every skcal estimator's ``fit`` shares: atomicity, progress, derived methods."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ._saving import FORMAT_VERSION, Saveable
from ._scores import PROBA_FLOOR, Array

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic_fit(fit: Method) -> Method:
    """Make ``fit`` start clean, and undo all of it if it fails or is interrupted."""

    @wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        state = vars(self)
        before = dict(state)
        try:
            for name in before:
                if name.endswith("_") and not name.startswith("__"):
                    del state[name]
            result = fit(self, *args, **kwargs)
            self._format_version = FORMAT_VERSION
            return result
        except BaseException:
            state.clear()
            state.update(before)
            raise

    return cast(Method, wrapper)


def progress(
    steps: Iterable[Any], verbose: bool, description: str, total: int | None = None
) -> Iterable[Any]:
    """Show a progress bar over ``steps`` on request."""
    if not verbose:
        return steps
    from tqdm.auto import tqdm

    return tqdm(steps, desc=description, total=total)


class ProbabilityEstimator(ClassifierMixin, TransformerMixin, Saveable):
    """A classifier and transformer whose other methods follow from ``predict_proba``.

    Subclasses define ``fit``, which sets ``classes_``, and ``predict_proba``.
    """

    __metadata_request__score: ClassVar = {"sample_weight": True}

    classes_: Array

    def transform(self, X: Any) -> Array:
        """Return the probabilities, in the container chosen with ``set_output``."""
        return self.predict_proba(X)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of the probabilities, which is always finite."""
        return self._log(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        return self._most_probable(self.predict_proba(X))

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

    def _most_probable(self, proba: Array) -> Array:
        return self.classes_[proba.argmax(axis=1)]

    @staticmethod
    def _log(proba: Array) -> Array:
        return np.log(np.maximum(proba, PROBA_FLOOR))
