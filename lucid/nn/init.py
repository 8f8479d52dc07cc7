"""Functions that fill a tensor in place with initial values, and return None.

They record nothing, and draw from `generator` or the library's, in the tensor's own precision.
The fans of a weight of shape (out, in, *kernel) are `in` and `out`, each times the kernel's size.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from lucid._base import spelling as _spelling
from lucid._base.arrays import Array
from lucid._base.checks import check_choice, check_number
from lucid._base.devices import DeviceArray
from lucid._base.dtypes import compute_dtype
from lucid._base.fitting import check_fill
from lucid._base.generator import Generator, draw_from
from lucid._base.generator import generator as _numbers
from lucid._engine import stamp
from lucid._tensor import Tensor
from lucid.nn._parameter import check_not_lazy

__all__ = [
    "calculate_gain",
    "constant",
    "kaiming_normal",
    "kaiming_uniform",
    "normal",
    "orthogonal",
    "uniform",
    "xavier_normal",
    "xavier_uniform",
]

# Values are drawn and scaled this many at a time, so that they stay in the cache meanwhile.
_CHUNK = 1 << 16

_GAINS = {
    **dict.fromkeys(("linear", "conv1d", "conv2d", "conv3d", "sigmoid"), 1.0),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}

_drawing = ContextVar("drawing", default=True)


@contextmanager
def _undrawn() -> Iterator[None]:
    """Leave uniform and normal values unwritten, in a model that is about to be loaded."""
    token = _drawing.set(False)
    try:
        yield
    finally:
        _drawing.reset(token)


def _finite(name: str, value: float, minimum: float = -math.inf) -> float:
    return check_number(name, value, minimum, open_low=math.isinf(minimum), open_high=True)


def _float_array(tensor: Tensor, min_axes: int = 0) -> Array:
    array = check_not_lazy("tensor", tensor).data
    if array.dtype.kind != "f":
        raise TypeError(f"tensor must have a floating-point dtype, got {array.dtype}")
    if array.ndim < min_axes:
        raise ValueError(f"tensor must have at least {min_axes} axes, got shape {array.shape}")
    return array


def _fill(array: Array, draw: Callable[[Array], None]) -> None:
    """Have `draw` fill the array chunk by chunk, in index order whatever its layout."""
    if not array.flags.writeable:
        raise ValueError("tensor must be writable, got a read-only one")
    if not _drawing.get():
        return
    dtype = compute_dtype(array.dtype)
    if isinstance(array, DeviceArray):
        _fill(values := np.empty(array.shape, dtype), draw)
        array[...] = values
    elif array.flags.carray and array.dtype == dtype:
        flat = array.reshape(-1)
        for start in range(0, flat.size, _CHUNK):
            draw(flat[start : start + _CHUNK])
    elif array.size <= _CHUNK:
        values = np.empty(array.shape, dtype)
        draw(values.reshape(-1))
        array[...] = values
    elif len(array) == 1:
        _fill(array[0], draw)
    else:
        rows = max(1, _CHUNK * len(array) // array.size)
        for start in range(0, len(array), rows):
            _fill(array[start : start + rows], draw)
    stamp((array,))


def constant(tensor: Tensor, val: float) -> None:
    """Fill the tensor with `val`, which its dtype must be able to hold."""
    array = check_not_lazy("tensor", tensor).data
    number = np.asarray(val.data if isinstance(val, Tensor) else val)
    if number.size != 1 or number.dtype.kind not in "biufc":
        raise TypeError(f"val must be a number, got {val!r}")
    array[...] = check_fill("val", number.item(), array.dtype)
    stamp((array,))


def normal(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> None:
    """Fill the tensor from a normal distribution."""
    array = _float_array(tensor)
    mean, std = _finite("mean", mean), _finite("std", std, 0)
    check_fill("mean", mean, array.dtype)
    check_fill("std", std, array.dtype)

    def draw(values: Array) -> None:
        _numbers().standard_normal(dtype=values.dtype, out=values)
        values *= std
        values += mean

    draw_from(generator, _fill, array, draw)


def uniform(
    tensor: Tensor, a: float = 0, b: float = 1, *, generator: Generator | None = None
) -> None:
    """Fill the tensor from the uniform distribution on [a, b)."""
    array = _float_array(tensor)
    largest = float(np.finfo(array.dtype).max)
    a = check_number("a", a, -largest, largest)
    b = check_number("b", b, a, min(largest, a + float(np.finfo(compute_dtype(array.dtype)).max)))
    # Rounding could carry a value out of the interval.
    low, high = array.dtype.type(a), array.dtype.type(b)
    if float(low) < a:
        low = np.nextafter(low, high)
    if float(high) >= b:
        high = np.nextafter(high, low)

    def draw(values: Array) -> None:
        _numbers().random(dtype=values.dtype, out=values)
        values *= b - a
        values += a
        values.clip(low, high, out=values)

    draw_from(generator, _fill, array, draw)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for an activation's loss of variance.

    `param` is the negative slope of "leaky_relu", by default 0.01.
    """
    if check_choice("nonlinearity", nonlinearity, (*_GAINS, "leaky_relu")) in _GAINS:
        return _GAINS[nonlinearity]
    slope = 0.01 if param is None else _finite("param", param)
    return math.sqrt(2 / (1 + slope**2))


def _fans(tensor: Tensor) -> dict[str, int]:
    outputs, inputs, *kernel = _float_array(tensor, 2).shape
    # An empty tensor has nothing to fill, and must not divide by zero.
    size = math.prod(kernel)
    return {"fan_in": max(1, inputs * size), "fan_out": max(1, outputs * size)}


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return _finite("gain", gain, 0) * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming_std(tensor: Tensor, mode: str, a: float, nonlinearity: str) -> float:
    fans = _fans(tensor)
    return calculate_gain(nonlinearity, a) / math.sqrt(fans[check_choice("mode", mode, fans)])


def _uniform_with_std(tensor: Tensor, std: float, generator: Generator | None) -> None:
    uniform(tensor, -math.sqrt(3) * std, math.sqrt(3) * std, generator=generator)


def xavier_normal(tensor: Tensor, gain: float = 1.0, *, generator: Generator | None = None) -> None:
    """Fill a weight from a normal distribution of variance 2 gain² / (fan_in + fan_out)."""
    normal(tensor, 0.0, _xavier_std(tensor, gain), generator=generator)


def xavier_uniform(
    tensor: Tensor, gain: float = 1.0, *, generator: Generator | None = None
) -> None:
    """Fill a weight uniformly in ±gain sqrt(6 / (fan_in + fan_out))."""
    _uniform_with_std(tensor, _xavier_std(tensor, gain), generator)


def kaiming_normal(
    tensor: Tensor,
    mode: str = "fan_in",
    *,
    a: float = 0.0,
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> None:
    """Fill a weight from a normal distribution of variance gain² / fan, by default 2 / fan.

    `mode` is "fan_in" or "fan_out", and the gain is `calculate_gain(nonlinearity, a)`.
    """
    normal(tensor, 0.0, _kaiming_std(tensor, mode, a, nonlinearity), generator=generator)


def kaiming_uniform(
    tensor: Tensor,
    mode: str = "fan_in",
    *,
    a: float = 0.0,
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> None:
    """Fill a weight uniformly, with the variance of `kaiming_normal`: by default ±sqrt(6 / fan)."""
    _uniform_with_std(tensor, _kaiming_std(tensor, mode, a, nonlinearity), generator)


def orthogonal(tensor: Tensor, gain: float = 1.0, *, generator: Generator | None = None) -> None:
    """Fill a weight, seen as (out, everything else), with a random orthogonal matrix times `gain`.

    The rows are orthogonal, or the columns if they are fewer.
    """
    array = _float_array(tensor, 2)
    gain = check_fill("gain", _finite("gain", gain), array.dtype)
    rows, columns = len(array), math.prod(array.shape[1:])
    numbers = draw_from(generator, _numbers)
    q, r = np.linalg.qr(numbers.standard_normal((max(rows, columns), min(rows, columns))))
    # QR's own choice of signs would make some orthogonal matrices likelier than others.
    q *= np.copysign(1, r.diagonal()) * gain
    array[...] = (q if rows >= columns else q.T).reshape(array.shape)
    stamp((array,))


__getattr__ = _spelling.missing_names(__name__, globals())
