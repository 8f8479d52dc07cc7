"""`Tensor`. Its methods are grouped by topic into a chain of classes, which ends in `core`."""

from lucid._engine import apply, wrap
from lucid._tensor.coercion import as_operand
from lucid._tensor.core import Tensor, as_tensor, check_tensor
from lucid._tensor.moving import beside, widest_float

__all__ = [
    "Tensor",
    "apply",
    "as_operand",
    "as_tensor",
    "beside",
    "check_tensor",
    "widest_float",
    "wrap",
]
