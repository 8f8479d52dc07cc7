"""What the layers share."""

import math

from lucid.torch._tensor import Tensor
from lucid.torch.nn import init
from lucid.torch.nn.modules.module import Module

__all__ = ["Layer", "draw_by_fan", "listed"]


class Layer(Module):
    """A module that keeps its options as attributes, and shows those in `_repr_fields`."""

    _repr_fields: tuple[str, ...] = ()

    def _start_with(self, **options: object) -> None:
        """Initialise the module, with these attributes."""
        super().__init__()
        for name, value in options.items():
            setattr(self, name, value)

    def extra_repr(self) -> str:
        return listed(self, *self._repr_fields)


def listed(module: Module, *names: str, **defaults: object) -> str:
    """Attributes for `extra_repr`: "=name" without its label, and `defaults` if they differ."""
    changed = [name for name, usual in defaults.items() if getattr(module, name, usual) != usual]
    return ", ".join(
        str(getattr(module, name[1:], None))
        if name[0] == "="
        else f"{name}={getattr(module, name, None)}"
        for name in (*names, *changed)
    )


def draw_by_fan(fan: int, *tensors: Tensor | None) -> None:
    """Fill tensors uniformly within 1 / sqrt(fan)."""
    bound = 1 / math.sqrt(fan) if fan else 0.0
    for tensor in tensors:
        if tensor is not None:
            init.uniform_(tensor, -bound, bound)
