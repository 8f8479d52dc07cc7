"""How optimizers sort their tensors for the `_foreach_` functions."""

from collections.abc import Sequence
from typing import Any

from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor
from lucid.torch._types import device, dtype
from lucid.torch.nn.parameter import Parameter

__all__: list[str] = []

_foreach_supported_types = [Tensor, Parameter]
_Lists = Sequence[Sequence[Tensor | None]]


def _get_foreach_kernels_supported_devices() -> list[str]:
    """None, as the functions are loops here."""
    return []


_get_fused_kernels_supported_devices = _get_foreach_kernels_supported_devices


def _device_has_foreach_support(device: device) -> bool:
    return device.type == "cpu"


def _has_foreach_support(tensors: Sequence[Tensor | None], device: device) -> bool:
    are_plain = all(x is None or type(x) in _foreach_supported_types for x in tensors)
    return are_plain and _device_has_foreach_support(device)


def _group_tensors_by_device_and_dtype(
    tensorlistlist: _Lists, with_indices: bool = False
) -> dict[tuple[device, dtype], tuple[_Lists, list[int]]]:
    """Split parallel lists by the tensors of the first. An empty list stays empty."""
    lengths = [len(each) for each in tensorlistlist]
    if not lengths or not lengths[0] or set(lengths) - {0, lengths[0]}:
        raise RuntimeError(f"the lists after the first must be empty or as long, got {lengths}")
    places: dict[tuple[device, dtype], list[int]] = {}
    first: Sequence[Any] = tensorlistlist[0]
    for place, x in enumerate(first):
        places.setdefault((x.device, x.dtype), []).append(place)
    return {
        key: (
            [[each[place] for place in chosen] if each else [] for each in tensorlistlist],
            chosen if with_indices else [],
        )
        for key, chosen in places.items()
    }


__getattr__ = missing_from("torch.utils._foreach_utils")
