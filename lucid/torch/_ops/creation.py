"""Functions that make tensors, and casts."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

import lucid
from lucid import Tensor
from lucid._base.axes import Sizes, check_shape, unpacked
from lucid._base.checks import TracedNumber
from lucid._base.dtypes import default_float, result_dtype
from lucid._base.modes import modes
from lucid._engine import apply, wrap
from lucid._ops import unary
from lucid._tensor.moving import moved as moved_to
from lucid.torch import _types as types
from lucid.torch._errors import refuse, unsupported
from lucid.torch._ops.table import Number, Operand, both, function, method
from lucid.torch._types import CONSTANTS, DType, check_device, dtype_of, to_numpy_dtype
from lucid.torch._writes import address_of, assign, borrowed, can_cast, converted, detached
from lucid.torch.storage import UntypedStorage

INT64 = np.dtype(np.int64)
_WITH_ITEM = (Tensor, np.generic, np.ndarray)
_STRIDED, _PRESERVE = CONSTANTS["strided"], CONSTANTS["preserve_format"]
_CHANNELS_LAST = {CONSTANTS["channels_last"]: 4, CONSTANTS["channels_last_3d"]: 5}


class Options(TypedDict, total=False):
    """What every function that makes a tensor takes."""

    dtype: types.dtype | None
    layout: types.layout | None
    device: types.device | str | int | None
    requires_grad: bool
    pin_memory: bool
    memory_format: types.memory_format | None


def chosen(options: Options, default: DType | None = None) -> DType:
    """Check the options, and return the dtype that they ask for."""
    if not options:
        return default_float() if default is None else default
    if not Options.__optional_keys__.issuperset(options):
        unknown = options.keys() - Options.__optional_keys__
        refuse("a function that makes a tensor", names="names" in unknown)
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    check_device(options.get("device"))
    if options.get("layout") not in (None, _STRIDED):
        unsupported(repr(options["layout"]))
    dtype = to_numpy_dtype(options.get("dtype"), default)
    if options.get("requires_grad") and dtype.kind not in "fc":
        raise RuntimeError(f"only a float or complex tensor can require a gradient, got {dtype}")
    return dtype


def finished(x: Tensor, options: Options) -> Tensor:
    """A new tensor, with the device, the memory format and the `requires_grad` of the options."""
    if options:
        x = moved_to(x, check_device(options.get("device")))
        if "memory_format" in options:
            x = contiguous(x, options["memory_format"] or _PRESERVE)
        if options.get("requires_grad"):
            x.requires_grad = True
    return x


def shape_from(sizes: tuple[Sizes, ...], size: Sizes | None = None) -> tuple[int, ...]:
    """The shape in a call `f(2, 3)`, `f((2, 3))` or `f(size=(2, 3))`."""
    return check_shape(unpacked(sizes) if size is None else size, "size")


def number(value: Any) -> Any:
    """A Python number, from NumPy's or from a tensor of one element too."""
    return value.item() if isinstance(value, _WITH_ITEM) else value


def cast(x: Tensor, dtype: types.dtype | None) -> Tensor:
    """`x` in the dtype of a `dtype` argument, if there is one."""
    return x if dtype is None else x.astype(to_numpy_dtype(dtype))


def _memory_order(x: Tensor, memory_format: object) -> tuple[int, ...]:
    if memory_format not in _CHANNELS_LAST:
        return tuple(range(x.ndim))
    if x.ndim != _CHANNELS_LAST[memory_format]:
        raise RuntimeError(f"{memory_format} does not fit a tensor of shape {x.shape}")
    return (0, *range(2, x.ndim), 1)


@method()
def is_contiguous(input: Tensor, memory_format: object = None) -> bool:
    if memory_format not in _CHANNELS_LAST:
        return input.data.flags.c_contiguous
    fits = input.ndim == _CHANNELS_LAST[memory_format]
    return fits and input.data.transpose(_memory_order(input, memory_format)).flags.c_contiguous


@method()
def contiguous(input: Tensor, memory_format: object = None) -> Tensor:
    if memory_format is _PRESERVE or is_contiguous(input, memory_format):
        return input
    order = _memory_order(input, memory_format)
    moved = input.transpose(order) if memory_format in _CHANNELS_LAST else input
    line = moved.ravel()
    out = (line if line.data.flags.c_contiguous else line.clone()).reshape(moved.shape)
    return out if moved is input else out.transpose(np.argsort(order).tolist())


def in_usual_order(out: Tensor) -> Tensor:
    """A new result in C order, as PyTorch's is. Images stay channels-last, for lucid's kernels."""
    array = out.data
    if array.flags.c_contiguous or modes.watchers or out.is_gpu():
        return out
    return out if array.ndim > 2 and array.strides[1] == array.itemsize else contiguous(out)


@both()
def clone(input: Tensor, *, memory_format: object = _PRESERVE) -> Tensor:
    arranged = contiguous(input, memory_format or _PRESERVE)
    return input.clone() if arranged is input else arranged


both("detach")(detached)


@method()
def to(
    input: Tensor,
    *args: object,
    device: types.device | str | int | None = None,
    dtype: types.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: object = _PRESERVE,
) -> Tensor:
    wanted, flags = to_numpy_dtype(dtype, input.data.dtype), []
    place = check_device(device)
    for each in args:
        if isinstance(each, Tensor):
            wanted, place = each.data.dtype, each.device
        elif isinstance(each, bool):
            flags.append(each)
        elif isinstance(each, types.device | str | int):
            place = check_device(each)
        elif each is not None:
            wanted = to_numpy_dtype(each)
    out = contiguous(converted(input, wanted, place), memory_format or _PRESERVE)
    return out.clone() if out is input and (copy or flags[1:] == [True]) else out


def _cast_to(name: str) -> Callable[..., Tensor]:
    def convert(input: Tensor, memory_format: object = _PRESERVE) -> Tensor:
        return contiguous(cast(input, types.DTYPES[name]), memory_format)

    return convert


for _name in ("bool", "short", "int", "long", "half", "float", "double", "bfloat16"):
    method(_name)(_cast_to(_name))
for _name in ("chalf", "cfloat", "cdouble"):
    method(_name)(_cast_to(_name))
method("byte")(_cast_to("uint8"))
method("char")(_cast_to("int8"))


@method()
def type_as(input: Tensor, other: Tensor) -> Tensor:
    return converted(input, other.data.dtype, other.device)


def _numbers(data: Any, found: list[DType]) -> Any:
    """Nested lists with Python's numbers for tensors and NumPy's, whose dtypes are noted."""
    if isinstance(data, list | tuple | range):
        kinds = set(map(type, data))
        if not kinds <= {int, float, bool, complex}:
            return [_numbers(each, found) for each in data]
        found.extend([result_dtype([kind()]) for kind in kinds])
        return data
    if isinstance(data, Tensor):
        if data.size != 1:
            raise ValueError(f"a tensor in a list must have one element, got shape {data.shape}")
        found.append(data.data.dtype)
        return data.item()
    if isinstance(data, int | float | complex) and not isinstance(data, np.generic):
        found.append(result_dtype([data + 0 if type(data) is not bool else data]))
        return data
    array = np.asarray(data)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"a tensor must be made from numbers, got {type(data).__name__}")
    found.append(array.dtype.newbyteorder("="))
    return array


def _promoted(dtypes: Sequence[DType]) -> DType:
    return result_dtype([np.empty(0, dtype) for dtype in set(dtypes) or [default_float()]])


@function()
def tensor(data: object, **options: Unpack[Options]) -> Tensor:
    if isinstance(data, Tensor):
        dtype = chosen(options, data.data.dtype)
        return finished(
            converted(data.detach(), dtype, check_device(options.get("device"))), options
        )
    if isinstance(data, TracedNumber):
        return _filled((), data.current(), options, result_dtype([data]))
    found: list[DType] = []
    values = _numbers(data, found)
    dtype = chosen(options, _promoted(found))
    with np.errstate(all="ignore"):
        return finished(wrap(np.array(values, dtype)), options)


@function()
def as_tensor(data: object, dtype: types.dtype | None = None, device: Any = None) -> Tensor:
    if isinstance(data, np.ndarray | UntypedStorage):
        data = from_numpy(np.asarray(data))
    if isinstance(data, Tensor):
        return converted(data, to_numpy_dtype(dtype, data.data.dtype), check_device(device))
    return tensor(data, dtype=dtype, device=device)


@function()
def asarray(obj: object, *, copy: bool | None = None, **options: Unpack[Options]) -> Tensor:
    x = as_tensor(obj, options.get("dtype"), options.get("device"))
    return finished(x.clone() if copy else x, options)


@function()
def from_numpy(ndarray: np.ndarray[Any, Any]) -> Tensor:
    if not isinstance(ndarray, np.ndarray) or ndarray.dtype.kind not in "biufc":
        found = getattr(ndarray, "dtype", type(ndarray).__name__)
        raise TypeError(f"from_numpy needs a NumPy array of numbers, got {found}")
    return borrowed(Tensor(ndarray.view()))


@function()
def frombuffer(
    buffer: Any, *, count: int = -1, offset: int = 0, **options: Unpack[Options]
) -> Tensor:
    return finished(Tensor(np.frombuffer(buffer, chosen(options), count, offset)), options)


@function()
def from_dlpack(ext_tensor: Any) -> Tensor:
    return Tensor(np.from_dlpack(ext_tensor))


def _filled(
    shape: tuple[int, ...], value: Operand, options: Options, default: DType | None
) -> Tensor:
    dtype = chosen(options, default)
    fill = number(value)
    if dtype.kind in "iu" and not isinstance(fill, TracedNumber):
        fill = np.array(fill, dtype)
    return finished(apply(unary.full, fill, shape=shape, dtype=dtype), options)


@function()
def full(size: Sizes, fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    return _filled(check_shape(size), fill_value, options, result_dtype([number(fill_value)]))


@function()
def zeros(*sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]) -> Tensor:
    return _filled(shape_from(sizes, size), 0, options, None)


@function()
def ones(*sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]) -> Tensor:
    return _filled(shape_from(sizes, size), 1, options, None)


@function()
def empty(*sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]) -> Tensor:
    return finished(lucid.empty(shape_from(sizes, size), dtype=chosen(options)), options)


@function()
def scalar_tensor(s: Number, **options: Unpack[Options]) -> Tensor:
    return _filled((), s, options, None)


@function()
def full_like(input: Tensor, fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    dtype = chosen(options, input.data.dtype)
    fill = np.array(number(fill_value), dtype) if dtype.kind in "iu" else number(fill_value)
    return finished(apply(unary.full_like, input, fill, dtype=dtype), options)


@function()
def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return full_like(input, 0, **options)


@function()
def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return full_like(input, 1, **options)


@function()
def empty_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return finished(lucid.empty_like(input, chosen(options, input.data.dtype)), options)


def _like_self(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def new(input: Tensor, *args: Any, dtype: types.dtype | None = None, **options: Any) -> Tensor:
        return make(*args, dtype=dtype or dtype_of(input.data.dtype), **options)

    return new


for _make in (zeros, ones, empty, full, tensor):
    method(f"new_{_make.__name__}")(_like_self(_make))


def legacy_new(dtype: DType, *args: Any, device: Any = None, size: Sizes | None = None) -> Tensor:
    """What `Tensor(...)` and `x.new(...)` make from sizes, from data or from nothing."""
    place = check_device(device)
    if len(args) == 1 and isinstance(args[0], Tensor):
        return converted(args[0][...], dtype, place)
    if len(args) == 1 and not isinstance(args[0], int | np.integer | types.Size):
        if isinstance(args[0], float):
            raise TypeError("a tensor is made from sizes or a sequence, got a float")
        return as_tensor(args[0], dtype_of(dtype), device)
    return converted(lucid.empty(shape_from(args or (0,), size), dtype=dtype), dtype, place)


@method()
def new(input: Tensor, *args: Any, **options: Any) -> Tensor:
    return legacy_new(input.data.dtype, *args, **options)


@function()
def arange(
    start: Operand = 0, end: Operand | None = None, step: Operand = 1, **options: Unpack[Options]
) -> Tensor:
    given = (0, start, step) if end is None else (start, end, step)
    first, last, gap = [int(x) if type(x) is bool else x for x in map(number, given)]
    if not gap or (last - first) * gap < 0 or not abs(last - first) < math.inf:
        raise RuntimeError(f"steps of {gap} do not lead from {first} to {last}")
    is_whole = all(isinstance(x, int) for x in (first, last, gap))
    dtype = chosen(options, INT64 if is_whole else None)
    if is_whole:
        return finished(lucid.arange(first, last, gap).astype(dtype), options)
    steps = lucid.arange(math.ceil((last - first) / gap)).double()
    if dtype.kind in "iu":
        first, gap = int(first), int(gap)
    return finished((steps * gap + first).astype(dtype), options)


def _spaced(start: Operand, end: Operand, steps: int) -> Tensor:
    first, last = number(start), number(end)
    if isinstance(first + last, complex):
        return _spaced(first.real, last.real, steps) + _spaced(first.imag, last.imag, steps) * 1j
    return lucid.linspace(float(first), float(last), number(steps), dtype=np.float64)


@function()
def linspace(start: Operand, end: Operand, steps: int, **options: Unpack[Options]) -> Tensor:
    dtype = chosen(options, result_dtype([number(start), number(end), 0.0]))
    if dtype.kind in "iu":
        start, end = int(number(start)), int(number(end))
    return finished(_spaced(start, end, steps).astype(dtype), options)


@function()
def logspace(
    start: Operand, end: Operand, steps: int, base: float = 10.0, **options: Unpack[Options]
) -> Tensor:
    dtype = chosen(options, result_dtype([number(start), number(end), 0.0]))
    return finished((base ** _spaced(start, end, steps)).astype(dtype), options)


@function()
def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    return finished(lucid.eye(n, m, dtype=chosen(options)), options)


@function()
def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    mask = lucid.ones(row, col, dtype=bool).tril(offset)
    return contiguous(mask.nonzero().T).astype(chosen(options, INT64))


@function()
def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    mask = lucid.ones(row, col, dtype=bool).triu(offset)
    return contiguous(mask.nonzero().T).astype(chosen(options, INT64))


@method()
def copy_(input: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    return assign(input, ..., src)


@both()
def fill_(input: Tensor, value: Operand) -> Tensor:
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(f"value must have no axes, got shape {value.shape}")
    return assign(input, ..., value)


@function()
def fill(input: Tensor, value: Operand) -> Tensor:
    return fill_(input.clone(), value)


@both()
def zero_(input: Tensor) -> Tensor:
    return assign(input, ..., 0)


@function()
def result_type(tensor1: Operand, tensor2: Operand) -> types.dtype:
    pair = [x.data if isinstance(x, Tensor) else x for x in (tensor1, tensor2)]
    return dtype_of(result_dtype(pair))


@function()
def promote_types(type1: types.dtype, type2: types.dtype) -> types.dtype:
    if type1 is type2:
        return type1
    return dtype_of(_promoted([to_numpy_dtype(type1), to_numpy_dtype(type2)]))


@function("can_cast")
def _can_cast(from_: types.dtype, to: types.dtype) -> bool:
    return can_cast(to_numpy_dtype(from_), to_numpy_dtype(to))


@method()
def cpu(input: Tensor, memory_format: object = _PRESERVE) -> Tensor:
    return to(input, "cpu", memory_format=memory_format)


@method()
def cuda(input: Tensor, *args: object, **options: object) -> Tensor:
    return to(input, "cuda")


@method("pin_memory share_memory_")
def unmoved(input: Tensor) -> Tensor:
    return input


@both("is_conj is_neg is_inference")
@method("is_pinned is_shared has_names")
def never(input: Tensor) -> bool:
    return False


@both()
def is_floating_point(input: Tensor) -> bool:
    return input.data.dtype.kind == "f"


@both()
def is_complex(input: Tensor) -> bool:
    return input.data.dtype.kind == "c"


@both()
def is_signed(input: Tensor) -> bool:
    return input.data.dtype.kind not in "bu"


@both()
def is_same_size(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape


@both()
def is_nonzero(input: Tensor) -> bool:
    return bool(input)


@both()
def get_device(input: Tensor) -> int:
    return 0 if input.is_gpu() else -1


@function()
def numel(input: Tensor) -> int:
    return input.size


@method()
def element_size(input: Tensor) -> int:
    return input.data.itemsize


@method()
def data_ptr(input: Tensor) -> int:
    return address_of(input.data) if input.size else 0


@function()
def empty_strided(size: Sizes, stride: Sizes, **options: Unpack[Options]) -> Tensor:
    shape, steps = check_shape(size, "size"), check_shape(stride, "stride")
    order = sorted(range(len(shape)), key=lambda axis: -steps[axis])
    dense = lucid.empty([shape[axis] for axis in order], dtype=chosen(options))
    out = dense.transpose(np.argsort(order).tolist())
    found = zip(shape, steps, out.data.strides, strict=True)
    has_gaps = any(n > 1 and step * out.data.itemsize != own for n, step, own in found)
    refuse("empty_strided", stride=out.size and has_gaps)
    return finished(wrap(out.data), options)


method("new_empty_strided")(_like_self(empty_strided))


@function("range")
def closed_range(start: float, end: float, step: float = 1, **options: Unpack[Options]) -> Tensor:
    steps = lucid.arange(math.floor((end - start) / step) + 1).double()
    return finished((steps * step + start).astype(chosen(options)), options)


@method()
def dim_order(input: Tensor) -> tuple[int, ...]:
    return tuple(sorted(range(input.ndim), key=lambda axis: -input.data.strides[axis]))


@method()
def to_dense(input: Tensor) -> Tensor:
    return input
