"""Builds the Inception families' branching layers from short descriptions.

A description is a step, a tuple of descriptions that run in turn, or a list of descriptions that
run side by side and whose channels are joined.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

from lucid import nn
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor

__all__ = ["AVG", "HALVE", "MAX", "Branches", "Builder", "Conv", "Description", "Valid", "across"]


class Conv(NamedTuple):
    """A convolution that is padded by half its kernel, a batch norm and ReLU."""

    width: int
    kernel: int | tuple[int, int] = 1
    stride: int = 1


class Valid(NamedTuple):
    """A 3 × 3 convolution without padding, a batch norm and ReLU."""

    width: int
    stride: int = 1


Description: TypeAlias = (
    "Conv | Valid | Callable[[], nn.Module] | tuple[Description, ...] | list[Description]"
)

MAX = partial(nn.MaxPool2d, 3, 1, 1)
AVG = partial(nn.AvgPool2d, 3, 1, 1, count_include_pad=False)
HALVE = partial(nn.MaxPool2d, 3, 2)


def across(size: int, *widths: int) -> tuple[Conv, ...]:
    """Convolutions of 1 × `size` and of `size` × 1, by turns."""
    return tuple(Conv(width, (size, 1) if i % 2 else (1, size)) for i, width in enumerate(widths))


class Branches(nn.Module):
    """Gives its input to `branch1`, `branch2` and so on, and joins their channels."""

    def __init__(self, branches: list[nn.Module]) -> None:
        super().__init__()
        self._names = tuple(f"branch{i + 1}" for i in range(len(branches)))
        for name, branch in zip(self._names, branches, strict=True):
            self.add_module(name, branch)

    def forward(self, input_: Tensor) -> Tensor:
        return concatenate([getattr(self, name)(input_) for name in self._names], 1)


class Builder:
    """Makes each layer for the `channels` that the one before gave."""

    def __init__(self, channels: int, *, bias: bool, eps: float = 1e-5) -> None:
        self.channels, self.bias, self.eps = channels, bias, eps

    def __call__(self, description: Description) -> nn.Module:
        if isinstance(description, Conv):
            width, kernel, stride = description
            rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
            return self._unit(width, kernel, stride, (rows // 2, columns // 2))
        if isinstance(description, Valid):
            return self._unit(description.width, 3, description.stride, 0)
        if isinstance(description, tuple):
            return nn.Sequential(*map(self, description))  # type: ignore[arg-type]
        if isinstance(description, list):
            return Branches(self.side_by_side(description))
        return description()

    def side_by_side(self, descriptions: list[Description]) -> list[nn.Module]:
        """The branches, after which `channels` counts those of them all."""
        inputs, total, branches = self.channels, 0, []
        for description in descriptions:
            self.channels = inputs
            branches.append(self(description))
            total += self.channels
        self.channels = total
        return branches

    def _unit(
        self, width: int, kernel: int | tuple[int, int], stride: int, padding: int | tuple[int, int]
    ) -> nn.Module:
        inputs, self.channels = self.channels, width
        return nn.ConvBNReLU2d(
            inputs, width, kernel, stride, padding, conv_bias=self.bias, eps=self.eps
        )
