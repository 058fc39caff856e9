"""Which of a row's weight, groups and features a method takes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from inspect import Parameter, signature
from typing import Any

from sklearn import config_context, get_config

PREDICTION_METADATA = ("sensitive_features", "features")
ROW_METADATA = ("sample_weight", "groups", *PREDICTION_METADATA)
ROUTED_METHODS = (
    "fit",
    "score",
    "transform",
    "predict",
    "predict_proba",
    "predict_log_proba",
)


def request_row_metadata(cls: type) -> None:
    """Request what each method's signature takes, unless the class says otherwise."""
    for method in ROUTED_METHODS:
        key = f"__metadata_request__{method}"
        declared = {
            name
            for base in cls.__mro__
            for attribute, requests in vars(base).items()
            if attribute.endswith(key) and attribute != f"_skcal{key}"
            for name in requests
        }
        parameters = signature(getattr(cls, method, lambda: None)).parameters
        inherited = getattr(cls, f"_skcal{key}", {})
        # A parent's request must be taken back where an override lacks the keyword.
        requests = {
            name: takes(getattr(cls, method), name, parent=inherited.get(name, False))
            for name in ROW_METADATA
            if name not in declared and (name in parameters or name in inherited)
        }
        setattr(cls, f"_skcal{key}", requests)


def takes(method: Callable[..., Any], name: str, parent: bool = False) -> bool:
    """Tell whether a method names a keyword, or forwards it to a ``parent``."""
    parameters = signature(method).parameters
    forwards = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
    return name in parameters or (parent and forwards)


def taken_by(method: Callable[..., Any], metadata: dict[str, Any]) -> dict[str, Any]:
    """Return the metadata that is given, and that the method takes."""
    return {k: v for k, v in metadata.items() if v is not None and takes(method, k)}


def routing_enabled() -> bool:
    """Tell whether scikit-learn's metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


def unrouted() -> AbstractContextManager[None]:
    """Turn routing off, so that skcal's own weights reach a model unrequested."""
    return config_context(enable_metadata_routing=False)


def fit_takes(estimator: Any, name: str) -> bool:
    """Tell whether ``fit`` names a keyword, or forwards it to a parent that does."""
    requests = getattr(estimator, "_skcal__metadata_request__fit", {})
    return takes(estimator.fit, name, parent=requests.get(name, False))


def refusal_of_weights(estimator: Any) -> ValueError:
    """Build the error for weights that could go nowhere; they are never dropped."""
    return ValueError(
        f"{type(estimator).__name__}.fit takes no sample_weight, and this fit needs "
        "weights. Use an estimator that takes sample_weight."
    )
