"""Sparse tensors in coordinate form. They support a few functions, and refuse the others."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

from lucid._base.sparse import SparseGradient
from lucid._engine import wrap as around
from lucid.torch import _passes
from lucid.torch import _types as types
from lucid.torch._bridge import wrap
from lucid.torch._errors import refuse, unsupported
from lucid.torch._fast import FAST_FUNCTIONS
from lucid.torch._tensor import Tensor

__all__ = ["NAMES", "SparseTensor"]

_as_tensor, _cat, _stack = [FAST_FUNCTIONS[name] for name in ("as_tensor", "cat", "stack")]


class SparseTensor(Tensor):
    """`values()[i]` lies at `indices()[:, i]`. Values at one place add up."""

    layout, is_sparse = types.CONSTANTS["sparse_coo"], True

    def __new__(cls, *args: Any, **options: Any) -> Self:
        return object.__new__(cls)

    def __init__(
        self, indices: Tensor, values: Tensor, shape: Sequence[int], is_coalesced: bool = False
    ) -> None:
        self._places, self._entries = indices, values
        self._shape, self._is_coalesced = types.Size(shape), is_coalesced

    @classmethod
    def of_gradient(cls, grad: SparseGradient) -> SparseTensor:
        """A tensor in the memory of one of lucid's sparse gradients."""
        return cls(wrap(around(grad.rows[None])), wrap(around(grad.values)), grad.shape, True)

    def _as_gradient(self) -> SparseGradient:
        refuse("grad", sparse_dim=(self.sparse_dim(), self.ndim) != (1, 2))
        whole = self.coalesce()
        rows, values = whole._places._lucid.data[0], whole._entries._lucid._pinned()
        return SparseGradient(rows, values, tuple(self._shape))

    @property
    def _lucid(self) -> NoReturn:  # type: ignore[override]
        unsupported("this use of a sparse tensor")

    shape = property(lambda self: self._shape)
    ndim = property(lambda self: len(self._shape))
    dtype = property(lambda self: self._entries.dtype)
    device = property(lambda self: self._entries.device)
    requires_grad = property(lambda self: self._entries.requires_grad)
    is_leaf = property(lambda self: self._entries.is_leaf)
    grad_fn = property(lambda self: self._entries.grad_fn)
    data = property(lambda self: self._with(self._entries.data))

    def size(self, dim: int | None = None) -> Any:
        return self._shape if dim is None else self._shape[dim]

    def dim(self) -> int:
        return len(self._shape)

    def numel(self) -> int:
        return self._shape.numel()

    def __len__(self) -> int:
        return self._shape[0]

    def sparse_dim(self) -> int:
        return len(self._places)

    def dense_dim(self) -> int:
        return self._entries.ndim - 1

    def is_coalesced(self) -> bool:
        return self._is_coalesced

    def _nnz(self) -> int:
        return len(self._entries)

    def _indices(self) -> Tensor:
        return self._places

    def _values(self) -> Tensor:
        return self._entries.detach()

    def _checked(self) -> Self:
        if not self._is_coalesced:
            raise RuntimeError("this sparse tensor may repeat an index; call coalesce() first")
        return self

    def indices(self) -> Tensor:
        return self._checked()._places

    def values(self) -> Tensor:
        return self._checked()._entries

    def _with(self, values: Tensor) -> SparseTensor:
        return SparseTensor(self._places, values, self._shape, self._is_coalesced)

    def _flat_places(self) -> Tensor:
        flat = self._places.new_zeros(self._nnz())
        for row, size in zip(self._places, self._shape, strict=False):
            flat = flat * size + row
        return flat

    def _summed(self, count: int, places: Tensor) -> Tensor:
        zeros = self._entries.new_zeros((count, *self._entries.shape[1:]))
        return zeros.index_add(0, places, self._entries)

    def coalesce(self) -> SparseTensor:
        """Return the same tensor with its indices in order, and each only once."""
        if self._is_coalesced:
            return self
        flat, inverse = self._flat_places().unique(return_inverse=True)
        rows = FAST_FUNCTIONS["unravel_index"](flat, self._shape[: self.sparse_dim()])
        return SparseTensor(_stack(rows), self._summed(len(flat), inverse), self._shape, True)

    def to_dense(self) -> Tensor:
        count = math.prod(self._shape[: self.sparse_dim()])
        return self._summed(count, self._flat_places()).view(self._shape)

    def to_sparse(self, sparse_dim: int | None = None) -> Self:
        if sparse_dim not in (None, self.sparse_dim()):
            raise RuntimeError(f"sparse_dim must stay {self.sparse_dim()}, got {sparse_dim}")
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return SparseTensor, (self._places, self._entries, self._shape, self._is_coalesced)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self._with(self._entries.__deepcopy__(memo))

    def __repr__(self) -> str:
        return (
            f"tensor(indices={self._places},\n       values={self._entries},\n"
            f"       size={tuple(self._shape)}, nnz={self._nnz()}, layout={self.layout})"
        )

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, options = func.__name__, kwargs or {}
        out = _RULES[name](*args, **options) if name in _RULES and "out" not in options else None
        return unsupported(f"{name} with these sparse tensors") if out is None else out


def _of_values(name: str) -> Callable[..., Any]:
    """A function that is linear, or does not look at values, and so can skip the zeros."""

    def rule(x: Tensor, *args: Any, **options: Any) -> Any:
        if not isinstance(x, SparseTensor) or any(getattr(each, "ndim", 0) for each in args):
            return None
        out = getattr(x._entries, name)(*args, **options)
        if not isinstance(out, Tensor):
            return out
        return x if out is x._entries else x._with(out)

    return rule


def _of_whole_values(name: str) -> Callable[..., Any]:
    """A function that keeps a zero, but needs the sum of the values at each place."""
    return lambda x: _of_values(name)(x.coalesce())


def _mul(a: Any, b: Any) -> Any:
    a, b = (a, b) if isinstance(a, SparseTensor) else (b, a)
    if getattr(b, "ndim", 0) and not b.is_sparse and b.shape == a.shape:
        return a._with(a._entries * b[tuple(a._places)])
    return _of_values("mul")(a, b)


def _add(a: Any, b: Any, *old_form: Any, alpha: float = 1) -> Any:
    if old_form:
        alpha, (b,) = b, old_form
    if not isinstance(a, Tensor) or not isinstance(b, SparseTensor):
        return None
    if a.shape != b.shape:
        raise RuntimeError(f"a sparse sum needs equal shapes, got {a.shape} and {b.shape}")
    if not isinstance(a, SparseTensor):
        return _add_(a.clone(), b, alpha=alpha)
    places, values = _cat([a._places, b._places], 1), _cat([a._entries, b._entries * alpha])
    return SparseTensor(places, values, a.shape).coalesce()


def _add_(a: Any, b: Any, *old_form: Any, alpha: float = 1) -> Any:
    if old_form:
        alpha, (b,) = b, old_form
    if a.is_sparse or not isinstance(b, SparseTensor) or a.shape != b.shape:
        return None
    whole = b.coalesce()
    a[tuple(whole._places)] += whole._entries * alpha
    return a


def _transpose(x: SparseTensor, dim0: int = 0, dim1: int = -1) -> Any:
    order = list(range(x.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    if x.dense_dim():
        return None
    return SparseTensor(x._places[order], x._entries, [x.shape[axis] for axis in order])


def _mm(a: Tensor, b: Tensor) -> Any:
    if not isinstance(a, SparseTensor):
        return _mm(b.t(), a.t()).t() if a.ndim == b.ndim == 2 else None
    if b.is_sparse or (a.sparse_dim(), a.ndim) != (2, 2) or b.ndim not in (1, 2):
        return None
    if a.shape[1] != len(b):
        raise RuntimeError(f"shapes {a.shape} and {b.shape} cannot be multiplied")
    rows, columns = a._places
    terms = b.index_select(0, columns) * a._entries.view(a._nnz(), *[1] * (b.ndim - 1))
    return b.new_zeros((a.shape[0], *b.shape[1:])).index_add(0, rows, terms)


def _sum(x: SparseTensor, dim: int | Sequence[int] | None = None) -> Any:
    if dim is None:
        return x._entries.sum()
    summed = [axis % x.ndim for axis in ([dim] if isinstance(dim, int) else dim)]
    kept = [axis for axis in range(x.ndim) if axis not in summed]
    if x.dense_dim() or not kept:
        return None if kept else x._entries.sum()
    return SparseTensor(x._places[kept], x._entries, [x.shape[axis] for axis in kept]).coalesce()


def _norm(x: SparseTensor, p: float | str = 2) -> Any:
    return x.coalesce()._entries.norm(p) if p == "fro" or float(p) > 0 else None


_LINEAR = (
    "clone cpu detach div div_ double float is_complex is_floating_point mul_ neg neg_ to zero_"
)
_RULES: dict[str, Callable[..., Any]] = {
    **{name: _of_values(name) for name in _LINEAR.split()},
    **{name: _of_whole_values(name) for name in ("abs", "isnan", "sqrt", "square")},
    **dict.fromkeys(("t", "T", "transpose"), _transpose),
    **dict.fromkeys(("matmul", "mm", "mv", "spmm"), _mm),
    **dict.fromkeys(("mul", "__rmul__"), _mul),
    "add": _add,
    "add_": _add_,
    "sub": lambda a, b, alpha=1: _add(a, b, alpha=-alpha),
    "sub_": lambda a, b, alpha=1: _add_(a, b, alpha=-alpha),
    "norm": _norm,
    "sum": _sum,
}


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: types.dtype | None = None,
    device: Any = None,
    requires_grad: builtins.bool = False,
    check_invariants: builtins.bool | None = None,
    is_coalesced: builtins.bool | None = None,
) -> SparseTensor:
    """Make a sparse tensor with `values[i]` at `indices[:, i]`. Gradients flow to `values`."""
    refuse("sparse_coo_tensor", requires_grad=requires_grad)
    places, entries = (
        _as_tensor(indices, types.DTYPES["int64"], device),
        _as_tensor(values, dtype, device),
    )
    if places.ndim != 2 or entries.shape[:1] != places.shape[1:]:
        raise RuntimeError(
            f"indices must have a column for each value, got {places.shape} and {entries.shape}"
        )
    needed = (places.amax(1) + 1).tolist() if places.numel() else [0] * len(places)
    shape = (*needed, *entries.shape[1:]) if size is None else tuple(size)
    fits = len(shape) >= len(needed) and shape[len(needed) :] == entries.shape[1:]
    if not fits or any(map(int.__gt__, needed, shape)) or (places < 0).any():
        raise RuntimeError(f"size {shape} does not fit these indices and values")
    return SparseTensor(places, entries, shape, bool(is_coalesced))


def of_dense(x: Tensor, sparse_dim: int | None = None) -> SparseTensor:
    """`x.to_sparse()`."""
    count = x.ndim if sparse_dim is None else sparse_dim
    places = (x != 0).any(tuple(range(count, x.ndim))).nonzero().t()
    return SparseTensor(places, x[tuple(places)], x.shape, True)


NAMES = {"sparse_coo_tensor": sparse_coo_tensor, "spmm": FAST_FUNCTIONS["mm"]}
_passes.define_sparse(SparseTensor.of_gradient, of_dense)
