"""The small value types: dtypes, devices, layouts, sizes and named results."""

from __future__ import annotations

import functools
import math
import operator
from collections import namedtuple
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, Self, SupportsIndex

import numpy as np

from lucid._base import devices
from lucid._base.dtypes import default_float
from lucid.torch._errors import UnsupportedDtype, unsupported

__all__ = [
    "CONSTANTS",
    "CPU",
    "DTYPES",
    "MPS",
    "TENSOR_TYPES",
    "DType",
    "Size",
    "check_device",
    "device",
    "dtype",
    "dtype_for_type",
    "dtype_of",
    "entered_devices",
    "finfo",
    "iinfo",
    "layout",
    "memory_format",
    "named",
    "result_class",
    "to_numpy_dtype",
]

DType = np.dtype[Any]


class _Constant:
    """A value of which there is one object, as `torch.float32` or `torch.strided`."""

    __module__ = "lucid.torch"

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class layout(_Constant):
    """How elements are stored. Only `strided` tensors can be made."""

    __module__ = "lucid.torch"


class memory_format(_Constant):
    """An order of axes in memory."""

    __module__ = "lucid.torch"


class dtype(_Constant):
    """A type of element. Those that NumPy lacks can be named and compared, but not used."""

    __module__ = "lucid.torch"

    def __init__(self, name: str, itemsize: int | None = None) -> None:
        super().__init__(name)
        self._numpy = None if itemsize else np.dtype(name)
        self.itemsize = itemsize or np.dtype(name).itemsize
        self.is_floating_point, self.is_complex = "float" in name, "complex" in name
        self.is_signed = not name.startswith(("uint", "quint", "bool"))

    def to_real(self) -> dtype:
        """Return the type of a complex type's parts, or this type."""
        return DTYPES[f"float{self.itemsize * 4}"] if self.is_complex else self

    def to_complex(self) -> dtype:
        """Return the complex type with parts of this one."""
        return self if self.is_complex else DTYPES[f"complex{self.itemsize * 16}"]


_IN_NUMPY = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
_BYTES = {"bfloat16": 2, "complex32": 4, "qint8": 1, "quint8": 1, "qint32": 4}
_BYTES |= {f"float8_{form}": 1 for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")}
DTYPES = {name: dtype(name) for name in [*_IN_NUMPY.split(), "complex64", "complex128"]}
_BY_NUMPY = {each._numpy: each for each in DTYPES.values()}
DTYPES |= {name: dtype(name, size) for name, size in _BYTES.items()}
_ALIASES = {"half": "float16", "float": "float32", "double": "float64", "short": "int16"}
_ALIASES |= {"int": "int32", "long": "int64", "chalf": "complex32", "cfloat": "complex64"}
DTYPES |= {alias: DTYPES[name] for alias, name in (_ALIASES | {"cdouble": "complex128"}).items()}
_PYTHON_TYPES = {float: "f8", int: "i8", bool: "?", complex: "c16"}

_LAYOUTS = "strided sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc jagged"
_FORMATS = "contiguous_format preserve_format channels_last channels_last_3d"
CONSTANTS: dict[str, _Constant] = {
    **DTYPES,
    **{name: layout(name) for name in _LAYOUTS.split()},
    **{name: memory_format(name) for name in _FORMATS.split()},
}


def dtype_of(numpy_dtype: DType) -> dtype:
    """The torch dtype for a NumPy dtype."""
    return _BY_NUMPY[numpy_dtype]


def to_numpy_dtype(given: object, default: DType | None = None) -> DType:
    """The NumPy dtype, which lucid takes too, for a `dtype` argument.

    None stands for `default`, and without one for the default float.
    """
    if given is None:
        return default_float() if default is None else default
    if isinstance(given, dtype):
        if given._numpy is None:
            raise UnsupportedDtype(given)
        return given._numpy
    if isinstance(given, type) and given in _PYTHON_TYPES:
        return np.dtype(_PYTHON_TYPES[given])
    raise TypeError(f"dtype must be a torch.dtype, got {given!r}")


_TYPE_WORDS = {"Float": "float32", "Double": "float64", "Half": "float16", "BFloat16": "bfloat16"}
_TYPE_WORDS |= {"Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8"}
_TYPE_WORDS |= {"Bool": "bool", "ComplexFloat": "complex64", "ComplexDouble": "complex128"}
TENSOR_TYPES = {f"{word}Tensor": DTYPES[name] for word, name in _TYPE_WORDS.items()}


def dtype_for_type(given: Any) -> dtype:
    """The dtype for a dtype, a class such as `FloatTensor`, or the name of one."""
    if isinstance(given, dtype):
        return given
    name = given if isinstance(given, str) else getattr(given, "__name__", "")
    if "cuda" in name or "cuda" in getattr(given, "__module__", ""):
        unsupported("the device 'cuda'")
    if name in ("Tensor", "torch.Tensor"):
        return dtype_of(default_float())
    if name.removeprefix("torch.") not in TENSOR_TYPES:
        raise TypeError(f"expected a dtype or a type like torch.FloatTensor, got {given!r}")
    return TENSOR_TYPES[name.removeprefix("torch.")]


# The eps, largest value, smallest normal value and decimal digits of floats that NumPy lacks.
_RANGES = {
    "bfloat16": (2.0**-7, (2 - 2.0**-7) * 2.0**127, 2.0**-126, 2),
    "float8_e4m3fn": (0.125, 448.0, 2.0**-6, 0),
    "float8_e5m2": (0.25, 57344.0, 2.0**-14, 0),
}


class finfo:
    """The range and precision of a float type, by default of the default one."""

    def __init__(self, type: dtype | None = None) -> None:
        chosen = (dtype_of(default_float()) if type is None else type).to_real()
        if not chosen.is_floating_point:
            raise TypeError(f"finfo needs a float type, got {chosen}; use iinfo")
        self.dtype, self.bits = chosen._name, chosen.itemsize * 8
        if chosen._name in _RANGES:
            self.eps, self.max, self.tiny, digits = _RANGES[chosen._name]
        else:
            info = np.finfo(to_numpy_dtype(chosen))
            self.eps, self.max, self.tiny = float(info.eps), float(info.max), float(info.tiny)
            digits = info.precision
        self.min, self.smallest_normal, self.resolution = -self.max, self.tiny, 10.0**-digits

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, dtype={self.dtype})"


class iinfo:
    """The range of an integer type."""

    def __init__(self, type: dtype) -> None:
        if to_numpy_dtype(type).kind not in "iu":
            raise TypeError(f"iinfo needs an integer type, got {type}")
        info = np.iinfo(to_numpy_dtype(type))
        self.dtype, self.bits, self.min, self.max = type._name, info.bits, info.min, info.max

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"


_DEVICE_TYPES = ("cpu", "cuda", "mps", "meta", "xpu", "xla", "hip", "hpu", "mtia", "ipu", "lazy")


class device:
    """A device's name. Any can be named, but tensors live on "cpu" and "mps" only."""

    __module__ = "lucid.torch"
    type: str
    index: int | None

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        text = f"cuda:{type}" if isinstance(type, int) else str(type)
        self.type, colon, number = text.partition(":")
        if self.type not in _DEVICE_TYPES or (colon and not number.isdigit()):
            raise RuntimeError(f"device must be a name like 'cpu' or 'cuda:0', got {type!r}")
        self.index = int(number) if colon else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __enter__(self) -> Self:
        if self.type != "meta":
            check_device(self)
        entered_devices.set((*entered_devices.get(), self.type))
        return self

    def __exit__(self, *exception: object) -> None:
        entered_devices.set(entered_devices.get()[:-1])


CPU, MPS = device("cpu"), device("mps", 0)
# The types of the devices whose `with` blocks are running. New tensors go to the last.
entered_devices = ContextVar[tuple[str, ...]]("entered_devices", default=("cpu",))


def check_device(given: str | int | device | None) -> str | None:
    """Return lucid's name for "cpu" or "mps", or None for None. Other devices are refused."""
    if given is None or given is CPU:
        return None if given is None else "cpu"
    named = device(given)
    if named.type != "cpu" and (named.type != "mps" or named.index):
        unsupported(f"the device {str(named)!r}")
    return devices.check_device("cpu" if named.type == "cpu" else "gpu")


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()
    __module__ = "lucid.torch"

    def __new__(cls, sizes: Iterable[SupportsIndex] = ()) -> Self:
        # A size that a trace follows is of a subclass of int, and must stay so.
        return tuple.__new__(cls, [n if isinstance(n, int) else operator.index(n) for n in sizes])

    def numel(self) -> int:
        """Return the product of the sizes."""
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        found = tuple.__getitem__(self, index)
        return tuple.__new__(Size, found) if type(found) is tuple else found

    def __add__(self, other: Any) -> Any:
        return Size((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        if not isinstance(other, tuple):
            return NotImplemented
        joined = (*other, *self)
        return Size(joined) if all(isinstance(size, int) for size in other) else joined

    def __mul__(self, count: SupportsIndex) -> Size:
        return Size(tuple(self) * count)

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


@functools.cache
def result_class(name: str, fields: tuple[str, ...]) -> Any:
    """The named tuple that the function `name` returns."""

    def show(self: tuple[object, ...]) -> str:
        parts = ",\n".join(f"{field}={value!r}" for field, value in zip(fields, self, strict=True))
        return f"torch.return_types.{name}(\n{parts})"

    def reduce(self: tuple[object, ...]) -> tuple[object, ...]:
        return functools.partial(named, name, **dict(zip(fields, self, strict=True))), ()

    members = {"__slots__": (), "__repr__": show, "__reduce__": reduce}
    return type(name, (namedtuple(name, fields),), members)


def named(name: str, /, **fields: object) -> Any:
    """A named result, as in `named("max", values=..., indices=...)`."""
    return tuple.__new__(result_class(name, tuple(fields)), fields.values())
