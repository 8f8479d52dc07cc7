"""Functions that combine several tensors into one, or into a grid."""

from collections.abc import Iterable, Sequence

from lucid._base.axes import check_axis
from lucid._base.checks import check_choice
from lucid._ops import shapes
from lucid._tensor import Tensor, apply, as_tensor


def _tensors(arr: Iterable[Tensor]) -> Sequence[Tensor]:
    if (type(arr) is list or type(arr) is tuple) and arr:
        for item in arr:
            if not isinstance(item, Tensor):
                break
        else:
            return arr
    if not hasattr(arr, "__iter__"):
        raise TypeError(f"arr must be a sequence of tensors, got {type(arr).__name__}")
    tensors = [as_tensor("each item of arr", item) for item in arr]
    if not tensors:
        raise ValueError("arr must hold at least one tensor, got none")
    return tensors


def concatenate(arr: Iterable[Tensor], /, axis: int = 0) -> Tensor:
    """Join tensors along an axis that they have."""
    tensors = _tensors(arr)
    return apply(shapes.concatenate, *tensors, axis=check_axis(axis, tensors[0].ndim))


def stack(arr: Iterable[Tensor], /, axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    tensors = _tensors(arr)
    first = tensors[0].data.shape
    for tensor in tensors:
        if tensor.data.shape != first:
            raise ValueError(f"arr's shapes must be equal, got {first} and {tensor.shape}")
    return apply(shapes.stack, *tensors, axis=check_axis(axis, len(first) + 1))


def hstack(arr: Iterable[Tensor], /) -> Tensor:
    """Join vectors end to end, and other tensors along their second axis."""
    tensors = [tensor if tensor.ndim else tensor.ravel() for tensor in _tensors(arr)]
    return concatenate(tensors, 0 if tensors[0].ndim == 1 else 1)


def vstack(arr: Iterable[Tensor], /) -> Tensor:
    """Join tensors along their first axis, with vectors as rows."""
    return concatenate([x if x.ndim > 1 else x.ravel().unsqueeze(0) for x in _tensors(arr)])


def meshgrid(a: Tensor, b: Tensor, /, indexing: str = "ij") -> tuple[Tensor, Tensor]:
    """Repeat two vectors over a grid: (len(a), len(b)) for "ij", and the transpose for "xy"."""
    a, b = as_tensor("a", a), as_tensor("b", b)
    if a.ndim > 1 or b.ndim > 1:
        raise ValueError(f"a and b must be vectors, got shapes {a.shape} and {b.shape}")
    if check_choice("indexing", indexing, ("ij", "xy")) == "xy":
        grid_b, grid_a = meshgrid(b, a)
        return grid_a, grid_b
    return a.reshape(a.size, 1).tile((1, b.size)), b.reshape(1, b.size).tile((a.size, 1))
