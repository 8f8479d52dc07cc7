"""Tensor's operators, and the methods that come from the table."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lucid._ops import arithmetic, unary
from lucid._ops.record import Op
from lucid.torch._bridge import TensorBase, translated
from lucid.torch._errors import missing_from
from lucid.torch._fast import FAST_METHODS, fast_binary, fast_matmul, fast_unary
from lucid.torch._ops import METHODS

__all__ = ["Operators"]

Call = Callable[..., Any]
_OPERANDS = (TensorBase, int, float, complex, np.ndarray, np.generic)


def _operator(name: str, method: str, op: Op | None = None, reflected: bool = False) -> Call:
    """An operator, which leaves operands that it does not know to their own methods."""
    rule = METHODS[method]
    general = (
        translated(lambda self, other: rule(other, self), name)
        if reflected
        else FAST_METHODS[method]
    )

    def call(self: TensorBase, other: object) -> Any:
        if isinstance(other, _OPERANDS) or hasattr(other, "__torch_function__"):
            return general(self, other)
        return NotImplemented

    call.__name__ = name
    return call if op is None else fast_binary(op, call, reflected)


def _operators(word: str, method: str, op: Op | None = None) -> tuple[Call, Call, Call]:
    """An operator in its plain, reflected and in-place forms."""
    return (
        _operator(f"__{word}__", method, op),
        _operator(f"__r{word}__", method, op, reflected=True),
        _operator(f"__i{word}__", f"{method}_"),
    )


def _lacking(name: str) -> property:
    # A `__getattr__` would slow down every other attribute.
    return property(lambda self: missing_from("torch.Tensor")(name))


_LACKING = """
    _version as_strided_ as_strided_scatter dequantize grad_dtype hash_tensor int_repr map2_ map_
    module_load output_nr q_scale q_zero_point qscheme record_stream resize resize_as smm
    sparse_mask sspaddmm storage_type to_mkldnn to_padded_tensor to_sparse_bsc to_sparse_bsr
    to_sparse_coo to_sparse_csc to_sparse_csr
"""

if TYPE_CHECKING:

    class _Methods(TensorBase):
        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...
else:
    _members = {name: _lacking(name) for name in _LACKING.split()} | FAST_METHODS
    _Methods = type("_Methods", (TensorBase,), {"__slots__": (), **_members})


class Operators(_Methods):
    """Python's operators."""

    __slots__ = ()
    # So that NumPy leaves `array * tensor` to the tensor.
    __array_priority__ = 1000

    __add__, __radd__, __iadd__ = _operators("add", "add", arithmetic.add)
    __sub__, __rsub__, __isub__ = _operators("sub", "sub", arithmetic.sub)
    __mul__, __rmul__, __imul__ = _operators("mul", "mul", arithmetic.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators("truediv", "div", arithmetic.div)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floordiv", "floor_divide")
    __mod__, __rmod__, __imod__ = _operators("mod", "remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow", "pow", arithmetic.power)
    __and__, __rand__, __iand__ = _operators("and", "bitwise_and")
    __or__, __ror__, __ior__ = _operators("or", "bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("xor", "bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("lshift", "bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("rshift", "bitwise_right_shift")
    __div__, __rdiv__, __idiv__ = __truediv__, __rtruediv__, __itruediv__
    __matmul__ = fast_matmul(_operator("__matmul__", "matmul"))
    __rmatmul__ = _operator("__rmatmul__", "matmul", reflected=True)

    __eq__, __ne__ = _operator("__eq__", "eq"), _operator("__ne__", "ne")
    __lt__, __le__ = _operator("__lt__", "lt"), _operator("__le__", "le")
    __gt__, __ge__ = _operator("__gt__", "gt"), _operator("__ge__", "ge")
    __hash__ = object.__hash__

    __neg__ = fast_unary(unary.neg, FAST_METHODS["neg"])
    __pos__, __abs__ = FAST_METHODS["positive"], FAST_METHODS["abs"]
    __invert__ = FAST_METHODS["bitwise_not"]
