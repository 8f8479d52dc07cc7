"""Small tools for those who write a distribution."""

from collections.abc import Callable
from typing import Any

import numpy as np

import lucid
from lucid.distributions._numerics import spread, sum_last
from lucid.torch._bridge import translated, wrap
from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor
from lucid.torch._types import check_device, to_numpy_dtype

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]

euler_constant = np.euler_gamma
_sum_rightmost = translated(sum_last)


class lazy_property:
    """An attribute that is computed on first use, with its graph, and then kept."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with lucid.enable_grad():
            value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value


@translated
def broadcast_all(*values: lucid.Tensor | float) -> tuple[lucid.Tensor, ...]:
    """Return tensors of one shape. Numbers take the dtype of the first tensor."""
    dtypes = [x.data.dtype for x in values if isinstance(x, lucid.Tensor)] or [to_numpy_dtype(None)]
    tensors = [
        x if isinstance(x, lucid.Tensor) else lucid.tensor(x, dtype=dtypes[0]) for x in values
    ]
    shape = np.broadcast_shapes(*(x.shape for x in tensors))
    return tuple(spread(x, shape) for x in tensors)


def clamp_probs(probs: Tensor) -> Tensor:
    """Keep probabilities the dtype's epsilon away from 0 and 1."""
    eps = float(np.finfo(to_numpy_dtype(probs.dtype)).eps)
    return probs.clamp(eps, 1 - eps)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Return the sigmoid of log odds, or else the softmax of the last axis."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Return log odds, or else logarithms, all finite."""
    inside = clamp_probs(probs)
    return inside.log() - (-inside).log1p() if is_binary else inside.log()


def _standard_normal(shape: tuple[int, ...], dtype: object, device: Any) -> Tensor:
    place = check_device(device) or "cpu"
    return wrap(lucid.random.randn(tuple(shape), dtype=to_numpy_dtype(dtype), device=place))


__getattr__ = missing_from("torch.distributions.utils")
