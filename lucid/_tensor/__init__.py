"""`Tensor`, and the one function that applies a rule to tensors and records it.

`core` has both. Tensor's methods are grouped by topic into the classes that it inherits from.
"""

from lucid._tensor.core import Tensor, apply, as_operand, as_tensor, check_tensor, wrap

__all__ = ["Tensor", "apply", "as_operand", "as_tensor", "check_tensor", "wrap"]
