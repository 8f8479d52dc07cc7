"""What NumPy, SciPy and DLPack see of a tensor. They record nothing, and say so if it matters."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.devices import on_host
from lucid._base.modes import grad_enabled
from lucid._engine import TensorBase, stamp, warn_user
from lucid._tensor.fields import Fields, TensorT

__all__ = ["NumPyProtocols"]

# For `array * tensor` and the like NumPy calls a ufunc, and this method of the tensor answers it.
_REFLECTED = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.true_divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}

_WRITE_FIRST_ARGUMENT = {
    np.copyto,
    np.put,
    np.place,
    np.putmask,
    np.fill_diagonal,
    np.put_along_axis,
}
# Functions that write to their first argument if an option has a certain value.
_WRITE_SWITCHES = {"copy": False, "overwrite_input": True}
_READ_NO_VALUES: set[object] = {np.empty_like, np.zeros_like, np.ones_like}
# The parameters of functions that have no signature before NumPy 2.4.
_PARAMETERS: dict[object, tuple[str, ...]] = {
    np.dot: ("a", "b", "out"),
    np.concatenate: ("arrays", "axis", "out"),
    np.copyto: ("dst",),
    np.putmask: ("a",),
}

# Code that converts a tensor in order to compute with it. The last converts lists of tensors.
_COMPUTING = ("numpy.", "scipy.", "lucid._base.checks")


def _unwrapped(value: Any, found: list[TensorBase]) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_unwrapped(each, found) for each in value])
    if isinstance(value, TensorBase):
        found.append(value)
        return np.asarray(value._lent())
    return value


def _call_on_arrays(
    function: Callable[..., object], name: str, args: object, kwargs: dict[str, object]
) -> object:
    tensors: list[TensorBase] = []
    options = {key: _unwrapped(value, tensors) for key, value in kwargs.items()}
    result = function(*_unwrapped(args, tensors), **options)
    if name and any(map(_needs_gradient, tensors)) and _holds_floats(result):
        _warn_of_lost_gradient(name)
    return result


def _needs_gradient(value: object) -> bool:
    return isinstance(value, TensorBase) and value.requires_grad and grad_enabled()


def _holds_floats(result: object) -> bool:
    if isinstance(result, tuple | list):
        return any(map(_holds_floats, result))
    return isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "fc"


def _warn_of_lost_gradient(what: str) -> None:
    warn_user(
        f"no gradient flows through {what}, which got a tensor that requires one; "
        "use lucid's own ops, or detach() the tensor if that is intended"
    )


@functools.cache
def _parameters(function: Callable[..., object]) -> tuple[str, ...]:
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return _PARAMETERS.get(function, ())
    return tuple([each.name for each in found if each.kind <= each.POSITIONAL_OR_KEYWORD])


def _written(
    function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> list[TensorBase]:
    """The tensors among a NumPy function's arguments that it writes to."""
    names = _parameters(function)
    named = dict(zip(names, args, strict=False)) | kwargs
    targets = [named.get("out")]
    switched = any(named.get(key) is value for key, value in _WRITE_SWITCHES.items())
    if names and (function in _WRITE_FIRST_ARGUMENT or (switched and function is not np.astype)):
        targets.append(named.get(names[0]))
    return [target for target in targets if isinstance(target, TensorBase)]


class NumPyProtocols(Fields[TensorT]):
    """NumPy's functions get the tensor's array, and return arrays."""

    __slots__ = ()

    def __array__(self, dtype: np.dtype[Any] | None = None, copy: bool | None = None) -> Array:
        if _needs_gradient(self):
            caller = sys._getframe(1).f_globals.get("__name__") or ""
            if caller.startswith(_COMPUTING) and not caller.startswith("numpy.testing"):
                _warn_of_lost_gradient("a list" if caller == _COMPUTING[-1] else caller)
        return np.array(self._lent(), dtype, copy=copy)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: Collection[type],
        args: tuple[object, ...],
        kwargs: dict[str, object],
    ) -> object:
        if not all(issubclass(each, TensorBase | np.ndarray) for each in types):
            return NotImplemented
        written, name = _written(function, args, kwargs), f"np.{function.__name__}"
        # `np.sum(tensor)` would otherwise call our method with arguments that only NumPy's has.
        plain = getattr(function, "_implementation", function)
        result = _call_on_arrays(plain, "" if function in _READ_NO_VALUES else name, args, kwargs)
        if written:
            stamp([tensor.data for tensor in written])
        if result is None and any(map(_needs_gradient, (*args, *kwargs.values()))) and written:
            _warn_of_lost_gradient(name)
        return result

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: Any
    ) -> object:
        outputs = options.get("out", ())
        if any(isinstance(x, TensorBase) for x in (*outputs, method == "at" and inputs[0])):
            raise TypeError(f"np.{ufunc.__name__} cannot write to a tensor; give it the .data")
        is_operator = method == "__call__" and ufunc in _REFLECTED
        if is_operator and isinstance(inputs[0], np.ndarray | np.generic):
            if not options:
                return getattr(self, _REFLECTED[ufunc])(inputs[0])
            if outputs and outputs[0] is inputs[0] and _needs_gradient(self):
                raise TypeError(
                    "an array cannot be updated in place from a tensor that requires a gradient; "
                    "use the tensor's .data, or `array = array + tensor` to keep the gradient"
                )
        name = f"the ufunc {ufunc.__name__}"
        result = _call_on_arrays(getattr(ufunc, method), name, inputs, options)
        if method == "at" and any(map(_needs_gradient, inputs)):
            _warn_of_lost_gradient(name)
        return result

    def __dlpack__(self, **options: Any) -> object:
        array = on_host(self._lent())
        # PyTorch aborts the process on negative strides.
        if any(stride < 0 for stride in array.strides):
            if options.get("copy") is False:
                raise BufferError("a reversed tensor can only be exported as a copy")
            array = array.copy()
        return array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()
