"""The way between this layer's tensors and lucid's."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from types import EllipsisType, NoneType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

import lucid
from lucid.torch._errors import LUCID_ERRORS, UnsupportedDtype, in_torch_terms
from lucid.torch._placement import call_with_devices
from lucid.torch._types import Size, device, dtype
from lucid.torch._writes import write_out

__all__ = [
    "EMULATORS",
    "PLAIN_TENSORS",
    "PUBLIC_FORMS",
    "Tensor",
    "TensorBase",
    "define_tensor",
    "disabled_torch_function",
    "from_lucid",
    "overridden",
    "overriding",
    "to_lucid",
    "translated",
    "unwrap",
    "unwrap_all",
    "wrap",
    "wrap_all",
]

# `Tensor` is built from the functions here, so they cannot name it.
Tensor: TypeAlias = Any


class TensorBase:
    """What holds a lucid tensor, in `_lucid`."""

    __slots__ = ("__dict__", "__weakref__", "_grad_tensor", "_lucid")

    _lucid: lucid.Tensor
    _grad_tensor: Tensor

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


# The classes whose results are plain tensors, with no `__torch_function__` to call.
PLAIN_TENSORS: set[type] = set()
# Whether `__torch_function__` is called. It is off while the default one runs the function.
overriding = ContextVar("overriding", default=True)
# For a dtype that NumPy lacks: what computes `(function, args, kwargs)` that asks for it.
EMULATORS: dict[object, Callable[..., Any]] = {}
# A `__torch_function__` looks a function up as programs name it, which may be its short way.
PUBLIC_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {}

_LEAVES = frozenset((int, float, bool, str, slice, NoneType, EllipsisType, Size, dtype, device))
# These take the dtype of a NumPy scalar. To all other functions it is a Python number.
_READERS_OF_DATA = ("tensor", "as_tensor", "asarray")
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}
# PyTorch takes several of these names for the first argument.
_FIRST_NAMES = ("input", "A")
_LucidTensor, _new = lucid.Tensor, object.__new__
_modules = sys.modules
_tensor_class: Any = TensorBase


def define_tensor(cls: type[TensorBase]) -> None:
    """Name the class of results, which is built from the functions here."""
    global _tensor_class
    _tensor_class = cls
    PLAIN_TENSORS.add(cls)


def wrap(tensor: lucid.Tensor) -> Tensor:
    """This layer's tensor for one of lucid's: the same memory, graph and gradient."""
    result = _new(_tensor_class)
    result._lucid = tensor
    return result


def unwrap(value: Any) -> Any:
    """The lucid tensor in a tensor. Anything else, such as None or a number, stays as it is."""
    return value._lucid if isinstance(value, TensorBase) else value


def from_lucid(tensor: lucid.Tensor) -> Tensor:
    """Return a lucid tensor as one of this layer's, with the same memory, graph and gradient."""
    if not isinstance(tensor, _LucidTensor):
        raise TypeError(f"tensor must be a lucid.Tensor, got {type(tensor).__name__}")
    return wrap(tensor)


def to_lucid(tensor: Tensor) -> lucid.Tensor:
    """Return the lucid tensor in one of this layer's, with the same memory, graph and gradient."""
    if not isinstance(tensor, TensorBase):
        raise TypeError(f"tensor must be a lucid.torch.Tensor, got {type(tensor).__name__}")
    return tensor._lucid


def disabled_torch_function(
    func: Callable[..., Any], types: object, args: Iterable[Any] = (), kwargs: Any = None
) -> Any:
    """As a subclass's `__torch_function__`, this makes its results plain tensors."""
    token = overriding.set(False)
    try:
        return func(*args, **(kwargs or {}))
    finally:
        overriding.reset(token)


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(map(function, value))
    if kind is dict:
        return {key: function(part) for key, part in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(function, value))
    return value


def wrap_all(value: Any) -> Any:
    """`wrap` for each lucid tensor in nested lists, tuples, named tuples and dicts."""
    if isinstance(value, _LucidTensor):
        result = _new(_tensor_class)
        result._lucid = value
        return result
    return _mapped(wrap_all, value)


def unwrap_all(value: Any) -> Any:
    """`unwrap` for each tensor in nested lists, tuples, named tuples and dicts."""
    if isinstance(value, TensorBase):
        return value._lucid
    return value if type(value) in _LEAVES else _mapped(unwrap_all, value)


def _lowered(value: Any, overriders: list[Any], keeps_scalars: bool = False) -> Any:
    """`unwrap_all` for an argument. It notes the objects that have a `__torch_function__`."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(
            [
                x._lucid
                if type(x) in PLAIN_TENSORS
                else (x if type(x) in _LEAVES else _lowered(x, overriders, keeps_scalars))
                for x in value
            ]
        )
    if kind in PLAIN_TENSORS:
        return value._lucid
    if hasattr(kind, "__torch_function__") and overriding.get():
        return overriders.append(value)
    if isinstance(value, tuple | list):
        return _lowered(tuple(value), overriders, keeps_scalars)
    return value.item() if isinstance(value, np.generic) and not keeps_scalars else unwrap(value)


def overridden(
    function: Callable[..., Any], overriders: list[Any], args: object, kwargs: object
) -> Any:
    """Offer a call to the `__torch_function__` of each of the objects' types."""
    function = PUBLIC_FORMS.get(function, function)
    by_type: dict[type, Any] = {}
    for each in overriders:
        by_type.setdefault(type(each), each)
    # Subclasses come before their bases, and otherwise the order is that of the arguments.
    types = tuple(sorted(by_type, key=lambda kind: -sum(issubclass(kind, x) for x in by_type)))
    for kind in types:
        result = by_type[kind].__torch_function__(function, types, args, kwargs)
        if result is not NotImplemented:
            return result
    raise TypeError(f"no __torch_function__ of {types} implements {function.__name__}")


def _is_about_an_argument(error: AttributeError, arguments: list[Any]) -> bool:
    """Whether something else was given where the function took a tensor for granted."""
    others = [x for x in arguments if type(x) is not _LucidTensor]
    owner = error.obj.obj if type(error.obj) is memoryview else error.obj  # An array's `data`.
    return error.name is not None and any(x is owner for x in others)


def translated(function: Callable[..., Any], name: str | None = None) -> Callable[..., Any]:
    """Make a function of lucid's tensors one of this layer's.

    Arguments are unwrapped and results wrapped, also inside lists and tuples; a result that is the
    first argument comes back as the same object. The new function takes `out`, and `axis` and
    `keepdims` for `dim` and `keepdim`. It raises PyTorch's types of exception, and honours
    `__torch_function__`.
    """
    code = getattr(function, "__code__", None)
    first = code.co_varnames[0] if code and code.co_argcount else None
    keeps_scalars = name in _READERS_OF_DATA

    def call(*args: Any, **kwargs: Any) -> Any:
        operands: list[Any] = []
        overriders: list[Any] = []
        for x in args:
            kind = type(x)
            if kind in PLAIN_TENSORS:
                operands.append(x._lucid)
            else:
                operands.append(x if kind in _LEAVES else _lowered(x, overriders, keeps_scalars))
        options, out = kwargs, None
        if kwargs:
            options = {}
            for key, x in kwargs.items():
                if key in _NUMPY_NAMES:
                    key = _NUMPY_NAMES[key]
                options[key] = x if type(x) in _LEAVES else _lowered(x, overriders, keeps_scalars)
            out = options.pop("out", None)
            if not args and first in _FIRST_NAMES:
                options = {first if key in _FIRST_NAMES else key: x for key, x in options.items()}
        if overriders:
            return overridden(call, overriders, args, kwargs)
        try:
            if "lucid._gpu" in _modules:  # `gpu_is_loaded()`, without the cost of a call.
                result = call_with_devices(function, call.__name__, operands, options)
            else:
                result = function(*operands, **options)
            if out is not None:
                write_out(out, result)
                given = kwargs["out"]
                return result._make(given) if hasattr(result, "_make") else given
        except LUCID_ERRORS as error:
            raise in_torch_terms(error) from None
        except UnsupportedDtype as error:
            if error.dtype not in EMULATORS:
                raise
            return EMULATORS[error.dtype](call, args, kwargs)
        except AttributeError as error:
            if not _is_about_an_argument(error, [*operands, *options.values()]):
                raise
            found = "ndarray" if type(error.obj) is memoryview else type(error.obj).__name__
            raise TypeError(f"{call.__name__} needs a tensor, got {found}") from None
        if operands and result is operands[0] and isinstance(args[0], TensorBase):
            return args[0]
        if type(result) in _LEAVES:
            return result
        if type(result) is not _LucidTensor:
            return wrap_all(result)
        tensor = _new(_tensor_class)
        tensor._lucid = result
        return tensor

    functools.update_wrapper(call, function)
    call.__name__ = name or function.__name__
    return call
