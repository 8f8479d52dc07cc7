"""Layers that only pass values on, in the same or another shape."""

from typing import TypeVar

from lucid._base.checks import check_int
from lucid._base.spelling import with_keywords_explained
from lucid._tensor import Tensor, check_tensor
from lucid.nn._module import Module

__all__ = ["Flatten", "Identity", "Rearrange"]

_T = TypeVar("_T")


class Identity(Module):
    """Returns its input. It stands in for a layer that is left out."""

    def forward(self, input_: _T) -> _T:
        return input_


class Flatten(Module):
    """Merges the axes from `start_axis` to `end_axis`, both included."""

    @with_keywords_explained
    def __init__(self, start_axis: int = 1, end_axis: int = -1) -> None:
        super().__init__()
        self.start_axis = check_int("start_axis", start_axis)
        self.end_axis = check_int("end_axis", end_axis)

    def forward(self, input_: Tensor) -> Tensor:
        return check_tensor("input_", input_).flatten(self.start_axis, self.end_axis)

    def extra_repr(self) -> str:
        return f"start_axis={self.start_axis}, end_axis={self.end_axis}"


class Rearrange(Module):
    """`lucid.einops.rearrange` with a fixed pattern, such as "n c h w -> n (h w) c"."""

    def __init__(self, pattern: str, **shapes: int) -> None:
        super().__init__()
        if not isinstance(pattern, str):
            raise TypeError(f"pattern must be a string, got {pattern!r}")
        self.pattern = pattern
        self.shapes = {name: check_int(name, size, 0) for name, size in shapes.items()}

    def forward(self, input_: Tensor) -> Tensor:
        from lucid.einops import rearrange  # Late, to keep `import lucid` quick.

        return rearrange(input_, self.pattern, **self.shapes)

    def extra_repr(self) -> str:
        sizes = "".join(f", {name}={size}" for name, size in self.shapes.items())
        return f"{self.pattern!r}{sizes}"
