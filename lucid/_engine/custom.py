"""Ops that are made for one call, and run a user's code."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Unpack

from lucid._engine._native import Node, TensorBase, apply
from lucid._ops.record import Needs, Op, Result, Traits

__all__ = ["Custom"]


class Custom(ABC):
    """One call of such an op. It travels as the option `custom`, and so is freed with the graph."""

    def apply(self, name: str, *operands: Any, **traits: Unpack[Traits]) -> Any:
        """Run `forward` through the gate. The results are a tuple."""

        def rule(needs: Needs, *arrays: object, custom: Custom) -> Result:
            return custom.forward(needs, arrays)

        return apply(Op(name, rule, **traits), *operands, custom=self)

    def on_wanted(self, position: int) -> None:  # noqa: B027
        """Called before a pass that is to return the gradient of one of the results."""

    @abstractmethod
    def forward(self, needs: Needs, operands: tuple[Any, ...]) -> Result:
        """The op's rule, with a tuple as its result."""

    @abstractmethod
    def backward_with_tensors(
        self, node: Node, needs: Needs, grads: list[Any]
    ) -> Sequence[TensorBase | None]:
        """The gradient of the joint `node`, as tensors that can be differentiated again."""
