"""Each op's composition or, for a primitive, its gradient written with tensors.

A composition `function(*operands, **options)` computes what the op does from other ops. It takes
tensors where the rule takes arrays. A gradient `function(needs, grad, result, *operands,
**options)` returns a tensor or None for each operand; trailing Nones may be left out. As with
rules, the engine sums over broadcast axes, casts, and conjugates for a single complex result.

An operand that the record `ignores` arrives as zeros, and `result` is None unless the record
`reads_result`. For an op with several results, `grad` is a list that may hold None.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from lucid._ops.record import Op
from lucid._tensor import Tensor

__all__ = [
    "Gradients",
    "Operand",
    "composition",
    "compositions",
    "gradient",
    "gradients",
    "no_gradient",
    "primitives",
]

Operand = Tensor | complex
Gradients = Sequence[Tensor | None]
_Composition = Callable[..., Tensor | tuple[Tensor, ...]]
_Gradient = Callable[..., Gradients]
_C = TypeVar("_C", bound=_Composition)
_G = TypeVar("_G", bound=_Gradient)

compositions: dict[Op, _Composition] = {}
gradients: dict[Op, _Gradient] = {}
_without_gradient: set[Op] = set()


def composition(*ops: Op) -> Callable[[_C], _C]:
    """Enter a function as the composition of the ops."""

    def enter(function: _C) -> _C:
        compositions.update(dict.fromkeys(ops, function))
        return function

    return enter


def gradient(*ops: Op) -> Callable[[_G], _G]:
    """Enter a function as the gradient of the ops.

    An op with a composition may have one too: to be faster, or so that less need be kept.
    """

    def enter(function: _G) -> _G:
        gradients.update(dict.fromkeys(ops, function))
        return function

    return enter


def no_gradient(*ops: Op) -> None:
    """Enter primitives that are not differentiable."""
    _without_gradient.update(ops)


def primitives() -> set[Op]:
    """The ops that every composition comes down to."""
    return (gradients.keys() - compositions.keys()) | _without_gradient
