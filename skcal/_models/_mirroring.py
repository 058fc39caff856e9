"""What a wrapper tells scikit-learn on behalf of the model that it holds."""

from copy import deepcopy
from typing import Any

from sklearn.utils import Tags, get_tags


def mirror_input(wrapper: Any, fitted: Any) -> None:
    """Give a wrapper the feature count and names that its estimator recorded."""
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(fitted, name):
            setattr(wrapper, name, getattr(fitted, name))


def mirror_tags(tags: Tags, estimator: Any) -> Tags:
    """Give a wrapper the input tags of the estimator that it hands ``X`` to."""
    if estimator is not None:
        tags.input_tags = deepcopy(get_tags(estimator).input_tags)
    return tags
