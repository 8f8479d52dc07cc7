"""`Tensor`: its attributes, its place in the graph, and its conversions."""

from __future__ import annotations

import builtins
import copy
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

import lucid
from lucid._base.arrays import Array
from lucid._base.devices import on_host
from lucid._base.dtypes import default_float
from lucid._engine import Node
from lucid.torch import _passes
from lucid.torch import _types as types
from lucid.torch._bridge import (
    PLAIN_TENSORS,
    TensorBase,
    define_tensor,
    disabled_torch_function,
    translated,
    wrap,
)
from lucid.torch._hooks import RemovableHandle
from lucid.torch._meta import on_meta
from lucid.torch._ops import creation, pointwise
from lucid.torch._printing import shown
from lucid.torch._reshaping import Reshaping
from lucid.torch._types import CONSTANTS, CPU, MPS, TENSOR_TYPES, Size, dtype_of, to_numpy_dtype
from lucid.torch._writes import anchored, assign, overwrite, replace_data, untracked

__all__ = ["TYPED_TENSORS", "Tensor"]

_new_tuple = tuple.__new__
_legacy_new = translated(creation.legacy_new)
_TYPE_NAMES = {dtype: f"torch.{name}" for name, dtype in TENSOR_TYPES.items()}


def _computed(rule: Callable[[lucid.Tensor], lucid.Tensor], name: str) -> property:
    return property(translated(rule, name))


def _part(rule: Callable[[lucid.Tensor], lucid.Tensor]) -> property:
    """`real` or `imag`, which can be assigned to."""
    read = translated(rule)

    def write(x: lucid.Tensor, values: Any) -> None:
        if x.data.dtype.kind != "c":
            assign(rule(x), ..., values)
            return
        parts = [lucid.real(x), lucid.imag(x)]
        assign(parts[rule is pointwise.imag], ..., values)
        overwrite(x, lucid.complex(*parts))

    return property(read, translated(write))


class Tensor(Reshaping):
    """PyTorch's tensor, around one of lucid's. `Tensor(2, 3)` is empty; `Tensor(data)` floats."""

    __slots__ = ()
    __module__ = "lucid.torch"

    layout = CONSTANTS["strided"]
    is_cpu = property(lambda self: self._lucid.is_cpu())
    is_mps = property(lambda self: self._lucid.is_gpu())
    is_cuda = is_meta = is_xpu = is_xla = is_mkldnn = False
    is_sparse = is_sparse_csr = is_quantized = is_nested = False
    name = None

    def __new__(cls, *args: Any, **options: Any) -> Self:
        return _around(cls, _legacy_new(default_float(), *args, **options)._lucid)

    def __init__(self, *args: Any, **options: Any) -> None:
        pass

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__torch_function__ is disabled_torch_function:
            PLAIN_TENSORS.add(cls)

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Call `func`, and make its results instances of this class."""
        if not all(issubclass(cls, kind) for kind in types):
            return NotImplemented
        return _converted(disabled_torch_function(func, types, args, kwargs), cls)

    @staticmethod
    def _make_subclass(cls: Any, data: Tensor, require_grad: builtins.bool = False) -> Any:
        """A leaf of class `cls` in the memory of `data`."""
        made = _around(cls, lucid.Tensor(data._lucid._pinned().view()))
        made.requires_grad_(require_grad)
        return on_meta(made) if data.is_meta else made

    def as_subclass(self, cls: type[Tensor]) -> Any:
        """Return a view of class `cls`, which stays in the graph."""
        return _around(cls, self._lucid[...])

    @property
    def shape(self) -> Size:
        """The size of each axis."""
        return _new_tuple(Size, self._lucid.shape)

    def size(self, dim: builtins.int | None = None) -> Any:
        """Return the shape, or the size of one axis."""
        shape = self._lucid.shape
        if dim is None:
            return _new_tuple(Size, shape)
        try:
            return shape[dim]
        except IndexError:
            raise IndexError(f"dim must name an axis of shape {shape}, got {dim}") from None

    @property
    def ndim(self) -> builtins.int:
        """The number of axes."""
        return self._lucid.ndim

    def dim(self) -> builtins.int:
        """Return the number of axes."""
        return self._lucid.ndim

    def numel(self) -> builtins.int:
        """Return the number of elements."""
        return self._lucid.size

    ndimension, nelement = dim, numel

    @property
    def dtype(self) -> types.dtype:
        """The type of the elements."""
        return dtype_of(self._lucid.data.dtype)

    @property
    def device(self) -> types.device:
        """Where the values are."""
        return MPS if self._lucid.is_gpu() else CPU

    @property
    def itemsize(self) -> builtins.int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> builtins.int:
        """The bytes of all elements."""
        return self.itemsize * self._lucid.size

    @property
    def names(self) -> tuple[None, ...]:
        """Axes have no names."""
        return (None,) * self._lucid.ndim

    def type(self, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
        """Return a name such as "torch.FloatTensor", or cast to such a type or to a dtype."""
        if dtype is None:
            return _TYPE_NAMES[self.dtype].replace(
                "torch.", "torch.mps." if self.is_mps else "torch."
            )
        if isinstance(dtype, types.dtype):
            return self.to(dtype)
        # A class or its name also says where.
        plain = dtype.replace(".mps.", ".") if isinstance(dtype, str) else dtype
        return self.to(CPU if plain == dtype else MPS, types.dtype_for_type(plain))

    T = _computed(lambda x: x.T, "T")
    mT = _computed(lambda x: x.mT, "mT")
    H = _computed(lambda x: pointwise.conj(x.mT if x.ndim else x.T), "H")
    mH = _computed(lambda x: pointwise.conj(x.mT), "mH")
    real, imag = _part(pointwise.real), _part(pointwise.imag)

    @property
    def data(self) -> Tensor:
        """The same memory, outside the graph. Backward does not notice a write to it."""
        return wrap(untracked(self._lucid))

    @data.setter
    def data(self, values: Tensor) -> None:
        if not isinstance(values, TensorBase):
            raise TypeError(f"data must be a tensor, got {builtins.type(values).__name__}")
        if values.is_meta != self.is_meta:
            raise RuntimeError(f"data must be on the device {self.device}, got {values.device}")
        if self._lucid.requires_grad and values._lucid.data.dtype.kind not in "fc":
            raise RuntimeError(f"data that requires a gradient must be floats, got {values.dtype}")
        replace_data(self._lucid, values._lucid._pinned().view())

    grad = _grad = property(
        _passes.gradient_of,
        _passes.set_gradient,
        lambda self: _passes.set_gradient(self, None),
        "The gradient that backward passes have added up, or None.",
    )

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether gradients flow to this tensor."""
        return self._lucid.requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: builtins.bool) -> None:
        if not self.is_leaf:
            raise RuntimeError("requires_grad can be set only on a leaf; use detach()")
        if wanted and self._lucid.data.dtype.kind not in "fc":
            raise RuntimeError(f"only a float or complex tensor can require grad, got {self.dtype}")
        self._lucid.requires_grad = builtins.bool(wanted)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        """Set `requires_grad`, and return the tensor."""
        if not (requires_grad and self._lucid.requires_grad):
            self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether the tensor is not the result of a recorded op."""
        node = self._lucid._node
        return node is None or not node.edges

    @property
    def grad_fn(self) -> _passes.GradFn | None:
        """The node of the op that made this tensor, or None for a leaf."""
        return None if self.is_leaf else _passes.GradFn(self._node_for("grad_fn"))

    @property
    def retains_grad(self) -> builtins.bool:
        """Whether `retain_grad` was called."""
        return self._lucid.keep_grad

    def retain_grad(self) -> None:
        """Make backward passes fill `.grad`, also if this is no leaf."""
        self._lucid.keep_grad = builtins.bool(self._node_for("retain_grad").edges)

    @property
    def _base(self) -> Tensor | None:
        holder: Any = self._lucid._holder
        return None if holder is self._lucid else wrap(holder)

    def _node_for(self, purpose: str) -> Node:
        return self._lucid._root(purpose)

    def detach_(self) -> Self:
        """Cut this tensor off from the graph, and return it."""
        self._lucid.requires_grad = False
        return self

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Any = None,
    ) -> None:
        """Add this tensor's gradient to the `.grad` of the leaves, or of `inputs` only."""
        _passes.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Call `hook(grad)` in each backward pass. A tensor that it returns replaces `grad`."""
        return _passes.add_hook(self._node_for("register_hook"), "hooks", hook)

    def register_post_accumulate_grad_hook(self, hook: Callable[[Tensor], None]) -> RemovableHandle:
        """Call `hook(self)` whenever a backward pass has added to this leaf's `.grad`."""
        node, owner = self._node_for("register_post_accumulate_grad_hook"), weakref.ref(self)
        if node.edges:
            raise RuntimeError("register_post_accumulate_grad_hook needs a leaf")

        def call() -> None:
            if (tensor := owner()) is not None:
                with lucid.no_grad():
                    hook(tensor)

        return _passes.add_hook(node, "listeners", call)

    def _is_view(self) -> builtins.bool:
        return self._lucid._holder is not self._lucid

    def to_sparse(self, sparse_dim: builtins.int | None = None) -> Any:
        """Return the non-zero elements, or slices, as a sparse tensor in coordinate form."""
        return _passes.sparse_of_dense(self, sparse_dim)

    def item(self) -> Any:
        """Return the only element as a Python number."""
        if self._lucid.size != 1:
            raise RuntimeError(f"only a tensor of one element is a number, got {self.shape}")
        return self._lucid.item()

    def tolist(self) -> Any:
        """Return the values as nested lists of Python numbers."""
        return self._lucid.tolist()

    def numpy(self, *, force: builtins.bool = False) -> Array:
        """Return an array in the same memory, or with `force` a copy of one on "mps"."""
        if self._lucid.is_gpu():
            if not force:
                raise TypeError("NumPy cannot read a tensor on 'mps'; use tensor.cpu().numpy()")
            return on_host(self._lucid.data)
        if self._lucid.requires_grad and lucid.grad_enabled() and not force:
            raise RuntimeError("this tensor requires grad; use tensor.detach().numpy()")
        return anchored(self._lucid)._lent().view()

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_wrap__(self, array: Array, *context: object) -> Tensor:
        return wrap(lucid.Tensor(array.astype(np.uint8) if array.dtype.kind == "b" else array))

    def __dlpack__(self, **options: Any) -> Any:
        if self._lucid.requires_grad:
            raise BufferError("this tensor requires grad; use tensor.detach()")
        return self._lucid.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._lucid.__dlpack_device__()

    def __bool__(self) -> builtins.bool:
        if self._lucid.size != 1:
            raise RuntimeError(f"a tensor of {self.shape} is ambiguous as a truth value")
        return builtins.bool(self._lucid)

    def __int__(self) -> builtins.int:
        return builtins.int(self._lucid)

    def __float__(self) -> builtins.float:
        return builtins.float(self._lucid)

    def __complex__(self) -> complex:
        return complex(self._lucid)

    def __index__(self) -> builtins.int:
        if self._lucid.size != 1 or self._lucid.data.dtype.kind not in "biu":
            raise TypeError(f"only one integer is an index, got {self.dtype} of {self.shape}")
        return builtins.int(self._lucid)

    def __len__(self) -> builtins.int:
        return len(self._lucid)

    def __iter__(self) -> Iterator[Tensor]:
        if not self._lucid.ndim:
            raise TypeError("a 0-d tensor cannot be iterated over")
        return map(self.__getitem__, range(len(self._lucid)))

    def __reversed__(self) -> Tensor:
        return self.flip(0) if self._lucid.ndim else self

    def __contains__(self, element: object) -> builtins.bool:
        if not isinstance(element, TensorBase | builtins.int | builtins.float | np.number):
            raise RuntimeError(f"a tensor contains only tensors and numbers, got {element!r}")
        return self.eq(element).any().item()

    def __format__(self, spec: str) -> str:
        return object.__format__(self, spec) if self._lucid.ndim else format(self.item(), spec)

    def __repr__(self) -> str:
        array, notes = on_host(self._lucid.data), ["device='mps:0'"] * self.is_mps
        if not array.size and array.ndim != 1:
            notes.append(f"size={array.shape}")
        usual = [default_float()]
        if array.size:
            usual += [np.dtype("i8"), np.dtype("?"), np.promote_types(default_float(), "c8")]
        if array.dtype not in usual:
            notes.append(f"dtype={self.dtype}")
        if (node := self.grad_fn) is not None:
            notes.append(f"grad_fn=<{node.name()}>")
        elif self.requires_grad:
            notes.append("requires_grad=True")
        kind = builtins.type(self)
        return shown("tensor" if kind in PLAIN_TENSORS else kind.__name__, array, notes)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        values = (builtins.type(self), self._lucid._lent(), self.requires_grad)
        return _rebuilt, values, vars(self) or None

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Self:
        if not self.is_leaf:
            raise RuntimeError("only a leaf can be deep-copied; detach() or clone() this tensor")
        values = self._lucid.detach().data
        twin = memo[id(self)] = _rebuilt(builtins.type(self), values, self.requires_grad)
        if builtins.type(self) is Tensor or builtins.type(self) not in PLAIN_TENSORS:
            twin.grad = copy.deepcopy(self.grad, memo)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


define_tensor(Tensor)


def _around(cls: Any, tensor: lucid.Tensor) -> Any:
    made = object.__new__(cls)
    made._lucid = tensor
    return made


def _rebuilt(cls: type[Tensor], values: Array, requires_grad: bool) -> Any:
    """Pickles name this function."""
    return _around(cls, lucid.Tensor(values, requires_grad))


def _converted(result: Any, cls: type[Tensor]) -> Any:
    if isinstance(result, Tensor) and not isinstance(result, cls):
        return _around(cls, result._lucid)
    if isinstance(result, tuple | list) and not isinstance(result, Size):
        make = getattr(result, "_make", type(result))
        return make([_converted(each, cls) for each in result])
    return result


class _TensorType(type):
    """A class such as `FloatTensor`, which makes and recognises tensors of one dtype."""

    dtype: types.dtype

    def __call__(cls, *args: Any, **options: Any) -> Tensor:
        return _legacy_new(to_numpy_dtype(cls.dtype), *args, **options)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype


TYPED_TENSORS = {
    name: _TensorType(name, (), {"dtype": dtype, "is_cuda": False, "__module__": "lucid.torch"})
    for name, dtype in TENSOR_TYPES.items()
}
