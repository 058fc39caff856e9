"""The one way to find what a pipeline, a search or a frozen model holds."""

from typing import Any, NamedTuple

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline


class Unwrapped(NamedTuple):
    """The ``model`` that gives the scores, after the ``steps`` that transform ``X``.

    ``shells`` are the pipelines, searches and the like around it, outermost first.
    """

    steps: list[Any]
    model: Any
    shells: list[Any]

    @property
    def readers(self) -> list[Any]:
        """All that ``X`` passes through when predicting, in turn."""
        return [*self.steps, self.model]

    @property
    def is_frozen(self) -> bool:
        """Whether a fit would leave the model as it is."""
        return any(isinstance(each, FrozenEstimator) for each in self.shells)


def unwrap(estimator: Any) -> Unwrapped:
    """Look through whatever only hands ``X`` on, to the fitted model if any."""
    steps: list[Any] = []
    shells: list[Any] = []
    while True:
        if isinstance(estimator, Pipeline):
            *head, inner = (
                step for _, step in estimator.steps if step not in (None, "passthrough")
            )
            # A sampler acts only in fit.
            head = [step for step in head if not hasattr(step, "fit_resample")]
            steps += [each for step in head for each in unwrap(step).readers]
        elif (inner := _held_by(estimator)) is None:
            return Unwrapped(steps, estimator, shells)
        shells.append(estimator)
        estimator = inner


def _held_by(estimator: Any) -> Any:
    if isinstance(estimator, FrozenEstimator):
        return estimator.estimator
    if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return getattr(estimator, "estimator_", estimator.estimator)
    if not (is_search(estimator) and hasattr(estimator, "refit")):
        return None
    # Once a search has run, its template says nothing of what it predicts.
    has_run = any(name.endswith("_") for name in vars(estimator))
    return (
        getattr(estimator, "best_estimator_", None) if has_run else estimator.estimator
    )


def is_search(estimator: Any) -> bool:
    """Tell whether an estimator cross-validates another, and can be given groups."""
    wraps = hasattr(estimator, "cv") and hasattr(estimator, "estimator")
    return wraps and hasattr(estimator, "scoring")


def reads_scores(estimator: Any) -> bool:
    """Tell whether the estimator's ``X`` holds class scores."""
    return bool(getattr(unwrap(estimator).readers[0], "_reads_scores", bool)())


def uses_features(estimator: Any) -> bool:
    """Tell whether some map inside the estimator needs the keyword ``features``."""
    readers = unwrap(estimator).readers
    return any(getattr(each, "_uses_features", bool)() for each in readers)


def features_or_X(model: Any, X: Any, features: Any) -> Any:
    """Return what a map or an audit after ``model`` reads of each row.

    This is the one place where ``X`` stands in for features, unless it holds scores.
    """
    stands_in = features is None and model is not None and not reads_scores(model)
    return X if stands_in else features
