"""Aliases for the annotations of layers."""

from lucid.torch._tensor import Tensor
from lucid.torch._types import device, dtype

__all__: list[str] = []

Device = device | str | int | None
DType = dtype | None

_size_any_t = _size_1_t = _size_2_t = _size_3_t = int | tuple[int, ...]
_size_4_t = _size_5_t = _size_6_t = _size_any_t
_size_any_opt_t = _size_2_opt_t = _size_3_opt_t = int | tuple[int | None, ...] | None
_ratio_any_t = _ratio_2_t = _ratio_3_t = float | tuple[float, ...]
_tensor_list_t = Tensor | tuple[Tensor, ...]
_maybe_indices_t = Tensor | tuple[Tensor, Tensor]
