"""Names for annotations."""

from collections.abc import Sequence

from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor as Tensor
from lucid.torch._types import Size
from lucid.torch._types import device as _device
from lucid.torch._types import dtype as _dtype  # noqa: F401

__all__ = ["Device", "Number"]

Number = int | float | bool
Device = _device | str | int | None
_size = Size | list[int] | tuple[int, ...]
_TensorOrTensors = Tensor | Sequence[Tensor]
_int, _float, _bool = int, float, bool
__getattr__ = missing_from("torch.types")
