"""The base class of layers and models."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from lucid.nn._parameter import Buffer, Parameter

__all__ = ["Module"]


class Module:
    """A layer or model. Parameters, buffers and modules assigned to it become part of it."""

    def __init__(self) -> None:
        self.training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module itself rather than this method."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child under `name`."""
        setattr(self, name, module)

    def register_buffer(self, name: str, buffer: Any, dtype: Any = None) -> None:
        """Add state that is saved but not trained."""
        setattr(self, name, None if buffer is None else Buffer(buffer, dtype))

    def children(self) -> Iterator[Module]:
        """Yield the direct children."""
        return (value for value in vars(self).values() if isinstance(value, Module))

    def named_parameters(self, prefix: str = "") -> Iterator[tuple[str, Parameter]]:
        """Yield each parameter with its dotted name."""
        for name, value in vars(self).items():
            if isinstance(value, Parameter):
                yield prefix + name, value
            elif isinstance(value, Module):
                yield from value.named_parameters(f"{prefix}{name}.")

    def parameters(self) -> Iterator[Parameter]:
        """Yield each parameter."""
        return (parameter for _, parameter in self.named_parameters())

    def train(self, mode: bool = True) -> Self:
        """Put this module and its descendants in training mode, or take them out of it."""
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Put this module and its descendants in evaluation mode."""
        return self.train(False)

    def reset_parameters(self) -> None:
        """Draw the initial weights again."""

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""
