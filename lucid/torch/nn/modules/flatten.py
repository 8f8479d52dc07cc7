"""Joining and splitting axes."""

from collections.abc import Sequence

from lucid.torch._tensor import Tensor
from lucid.torch.nn.modules._layer import Layer

__all__ = ["Flatten", "Unflatten"]


class Flatten(Layer):
    """Joins the axes from `start_dim` to `end_dim`."""

    _repr_fields = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self._start_with(start_dim=start_dim, end_dim=end_dim)

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)


class Unflatten(Layer):
    """Splits the axis `dim`."""

    _repr_fields = ("dim", "unflattened_size")

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self._start_with(dim=dim, unflattened_size=unflattened_size)

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)
