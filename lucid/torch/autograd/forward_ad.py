"""Dual tensors cannot be made here; `torch.func.jvp` gives their derivatives."""

from typing import NamedTuple

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import placeholders
from lucid.torch._tensor import Tensor

__all__ = ["UnpackedDualTensor", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    """A tensor and its tangent."""

    primal: Tensor
    tangent: Tensor | None


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """Return the tensor, and None for its tangent."""
    return UnpackedDualTensor(tensor, None)


globals().update(placeholders("torch.autograd.forward_ad", "dual_level make_dual"))
__getattr__ = missing_from("torch.autograd.forward_ad")
