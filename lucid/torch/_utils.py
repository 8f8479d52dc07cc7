"""PyTorch's private helpers that packages borrow."""

from collections.abc import Sequence

import lucid.torch as torch
from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor
from lucid.torch.compiler import is_compiling

__all__ = ["is_compiling"]


def _flatten_dense_tensors(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([x.reshape(-1) for x in tensors])


def _unflatten_dense_tensors(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    sizes = [x.numel() for x in tensors]
    parts = flat[: sum(sizes)].split(sizes)
    return tuple(part.view(x.shape) for part, x in zip(parts, tensors, strict=True))


__getattr__ = missing_from("torch._utils")
