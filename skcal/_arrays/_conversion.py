"""Arrays of other libraries, brought to NumPy."""

from typing import Any

import numpy as np


def is_tensor(values: Any) -> bool:
    """Tell whether this is an array of another library than NumPy."""
    if isinstance(values, np.ndarray):
        return False
    return hasattr(type(values), "__dlpack__") and hasattr(values, "device")


def to_numpy(values: Any) -> Any:
    """Bring a tensor to NumPy, from any device, and leave anything else as it is."""
    if not is_tensor(values):
        return values
    if hasattr(values, "detach"):
        # torch converts neither a tensor with gradients nor bfloat16 by itself.
        import torch

        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    return np.from_dlpack(values, device="cpu")
