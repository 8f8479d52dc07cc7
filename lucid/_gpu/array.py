"""The array of a tensor on the GPU.

MLX's values never change, so this is a cell that a write fills with a new one. A view knows the
steps from its root's value to its own, and takes them again after the root has been written to.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lucid._base.arrays import Array
from lucid._base.axes import unpacked
from lucid._base.devices import DeviceArray, check_device
from lucid._base.dtypes import numpy_dtype
from lucid._engine import apply
from lucid._gpu import indexing, runtime
from lucid._gpu.indexing import Step
from lucid._gpu.runtime import DType, dtype_of, lift, streamed
from lucid._ops import aliasing, arithmetic, logic, unary
from lucid._ops.indexing import setitem
from lucid._ops.matmul import matmul
from lucid._ops.record import Op
from lucid._tensor import wrap
from lucid._tensor.indexing import parsed_index

# The last step, after the path before it. It is None for a root.
_Path = tuple["_Path", Step] | None

# Enough for an optimizer, a hook or a `Function` that computes with `.data` and `.grad`.
_OPS: dict[object, Op] = {
    **{np.add: arithmetic.add, np.subtract: arithmetic.sub, np.multiply: arithmetic.multiply},
    **{np.true_divide: arithmetic.div, np.power: arithmetic.power, np.matmul: matmul},
    **{np.maximum: arithmetic.maximum, np.minimum: arithmetic.minimum, np.negative: unary.neg},
    **{np.absolute: unary.absolute, np.sqrt: unary.sqrt, np.square: unary.square},
    **{np.exp: unary.exp, np.log: unary.log, np.tanh: unary.tanh, np.sign: unary.sign},
    **{np.greater: logic.greater, np.greater_equal: logic.greater_equal, np.equal: logic.equal},
    **{np.less: logic.less, np.less_equal: logic.less_equal, np.not_equal: logic.not_equal},
}
_FILLS: dict[object, int] = {np.zeros_like: 0, np.ones_like: 1, np.empty_like: 0}
# As Any, so that type checkers too take a `GpuArray` where an array is asked for.
_LikeAnArray: Any = NDArrayOperatorsMixin


class Window(NamedTuple):
    """Where a view lies within its base. It serves `read_view` and `write_view`."""

    steps: tuple[Step, ...]
    base: tuple[int, ...]
    view: SimpleNamespace

    def __call__(self, base: Any) -> Any:
        for step in self.steps:
            base = step(base)
        return base

    def view_of(self, base: GpuArray) -> GpuArray:
        """The same view of another base."""
        return streamed(base.viewed)(self.__call__)

    def written(self, base: mx.array, values: mx.array) -> mx.array:
        """The base with the values in the view's place."""
        if not self.steps:
            return values
        if len(self.steps) == 1 and isinstance(self.steps[0], indexing.Basic):
            return self.steps[0].written(base, values)
        return indexing.overwritten(base, self(indexing.numbered(self.base)), values)

    def positions(self) -> tuple[Array, ...]:
        """For each axis of the base, the position of each of the view's elements along it."""
        return tuple([np.asarray(self(steps)) for steps in np.indices(self.base)])


class GpuArray(DeviceArray, _LikeAnArray):
    """Values on the GPU.

    Indexing, assignment, and arithmetic with numbers or its like stay there. Whatever else NumPy
    can do is done with a read-only copy on the host.
    """

    __slots__ = (
        *("__weakref__", "_known", "_path", "_root", "_seen", "_writes"),
        *("dtype", "latest", "shape", "writeable"),
    )

    def __init__(self, value: mx.array, known: Array | None = None) -> None:
        self.latest, self.shape, self.dtype = value, value.shape, dtype_of(value)
        self._root: GpuArray | None = None
        self._path: _Path = None
        self._known, self._writes, self._seen, self.writeable = known, 0, 0, True
        runtime.note(self)

    @property
    def root(self) -> GpuArray:
        """The array that this is a view of, or this one."""
        return self if self._root is None else self._root

    @property
    def value(self) -> mx.array:
        """The values as they are now."""
        if self._root is not None and self._seen != self._root._writes:
            self.latest = streamed(self._root.window_to(self).__call__)(self._root.latest)
            self._seen = self._root._writes
        return self.latest

    @property
    def known(self) -> Array | None:
        """The values, if they are indices that came from the host and so need not be read back."""
        root = self.root
        return None if root._known is None else np.asarray(root.window_to(self)(root._known))

    def identity(self) -> object:
        return id(self.root), id(self.value)

    def viewed(self, step: Step) -> GpuArray:
        """The result of a step, which shares this array's values."""
        view = GpuArray(step(self.value))
        view._root, view._path, view._seen = self.root, (self._path, step), self.root._writes
        view.writeable = self.writeable
        return view

    def window_to(self, view: GpuArray) -> Window:
        """The steps from this array to a view of it."""
        steps, path = [], view._path
        while path is not self._path and path is not None:
            path, step = path
            steps.append(step)
        return Window(tuple(steps[::-1]), self.shape, SimpleNamespace(shape=view.shape))

    @streamed
    def assign(self, value: mx.array) -> None:
        """Take new values of the same shape and dtype. The root and its other views follow."""
        if not self.writeable:
            raise ValueError("cannot write to a read-only or broadcast array; copy() it first")
        root = self.root
        root.latest = value if root is self else root.window_to(self).written(root.latest, value)
        root._known, root._writes = None, root._writes + 1
        runtime.note(root)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """Those of C order. The layout in memory is MLX's own affair."""
        return tuple([self.itemsize * math.prod(self.shape[i + 1 :]) for i in range(self.ndim)])

    @property
    def flags(self) -> SimpleNamespace:
        return SimpleNamespace(writeable=self.writeable, c_contiguous=True)

    def copy(self, order: str = "C") -> GpuArray:
        return GpuArray(self.value, self.known)

    def astype(self, dtype: Any, copy: bool = True) -> GpuArray:
        if (dtype := numpy_dtype(np.dtype(dtype))) == self.dtype:
            return self.copy() if copy else self
        return apply(unary.astype, self, dtype=dtype).data

    def reshape(self, *shape: Any) -> GpuArray:
        return wrap(self).reshape(*shape).data

    def transpose(self, *axes: Any) -> GpuArray:
        return wrap(self).transpose(unpacked(axes) or None).data

    @property
    def T(self) -> GpuArray:
        return self.transpose()

    def view(self, dtype: Any = None) -> GpuArray:
        """The same values, or a copy of their bytes as another dtype."""
        return (
            self.viewed(lambda x: x) if dtype is None else to_device(np.asarray(self).view(dtype))
        )

    def fill(self, value: complex) -> None:
        self[...] = value

    def __getitem__(self, index: Any) -> GpuArray:
        return wrap(self)[index].data

    def __setitem__(self, index: Any, values: Any) -> None:
        index, operands = parsed_index(index)
        values = getattr(values, "_lent", lambda: values)()
        if not isinstance(values, GpuArray):
            values = to_device(np.asarray(values, self.dtype))
        apply(setitem, self, values, *operands, index=index, copy=False)

    def __len__(self) -> int:
        return len(indexing.blank(self.shape))

    def __iter__(self) -> Iterator[GpuArray]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("an array on the GPU can only be copied to the host, got copy=False")
        known = self.known
        values = np.asarray(runtime.download(self.value) if known is None else known.copy(), dtype)
        # A write to it would be lost.
        values.flags.writeable = bool(copy) or dtype not in (None, self.dtype)
        return values

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(hasattr(x, "requires_grad") for x in inputs):
            return NotImplemented  # A tensor answers.
        outputs = options.get("out", ())
        target = options.pop("out")[0] if len(outputs) == 1 and _is_ours(outputs[0]) else None
        numbers = [x.item() if isinstance(x, np.generic) else x for x in inputs]
        stays = all(_is_ours(x) or isinstance(x, int | float | complex) for x in numbers)
        if stays and ufunc in _OPS and method == "__call__" and not options:
            result = apply(_OPS[ufunc], *numbers).data
        elif method == "at" and _is_ours(inputs[0]):
            target, result = inputs[0], np.array(inputs[0])
            ufunc.at(result, *_on_host(inputs[1:]))
        else:
            result = getattr(ufunc, method)(*_on_host(inputs), **_on_host(options))
        if target is None:
            return result
        aliasing.check_in_place(target, result)
        target[...] = result
        return target

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        if function in _FILLS and len(args) == 1 and not kwargs:
            return apply(unary.full_like, self, _FILLS[function], dtype=self.dtype).data
        if function is np.copyto and _is_ours(args[0]) and kwargs.keys() <= {"casting"}:
            return args[0].__setitem__(..., args[1])
        if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not kwargs:
            return getattr(self, function.__name__)
        return getattr(function, "_implementation", function)(*_on_host(args), **_on_host(kwargs))

    def __getattr__(self, name: str) -> Any:
        # Those that give an address would point into a copy that is gone.
        if name.startswith("_") or name in ("ctypes", "data") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array on the GPU has no attribute {name!r}")
        return getattr(np.asarray(self), name)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __format__(self, spec: str) -> str:
        return format(np.asarray(self), spec)

    def __repr__(self) -> str:
        return f"GpuArray({np.array2string(np.asarray(self), separator=', ', prefix='GpuArray(')})"

    def __deepcopy__(self, memo: object) -> GpuArray:
        return self.copy()

    def __reduce__(self) -> tuple[Callable[[Array], GpuArray], tuple[Array]]:
        return to_device, (np.array(self),)


def _is_ours(value: object) -> bool:
    return isinstance(value, GpuArray)


def _on_host(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_on_host, value))
    if type(value) is dict:
        return {name: _on_host(each) for name, each in value.items()}
    return np.asarray(value) if _is_ours(value) else value


@streamed
def to_device(array: Array) -> GpuArray:
    """A copy of a NumPy array on the GPU. Pickles name this function."""
    check_device("gpu")
    # Bytes are images, of which a second copy would cost much and check nothing.
    are_indices = array.dtype.kind in "bi"
    value = lift(array, runtime.supported(array.dtype))
    return GpuArray(value, np.array(array, dtype_of(value), order="C") if are_indices else None)
