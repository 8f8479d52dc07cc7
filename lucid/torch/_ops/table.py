"""Which of PyTorch's names each function goes by.

The functions in this package have PyTorch's signatures and meanings, but take and return lucid's
tensors. A name that would hide a builtin is defined with an underscore in front.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lucid import Tensor
from lucid._base.axes import check_axes, check_axis
from lucid.torch._writes import in_place

__all__ = [
    "FUNCTIONS",
    "LINALG",
    "METHODS",
    "Dims",
    "Number",
    "Operand",
    "axes_of",
    "axis_of",
    "both",
    "function",
    "linalg",
    "method",
]

Number = complex
Operand = Tensor | Number
Dims = int | Sequence[int] | None
_F = TypeVar("_F", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}
LINALG: dict[str, Callable[..., Any]] = {}


def _entered(
    tables: Sequence[dict[str, Callable[..., Any]]], names: str, writes: bool
) -> Callable[[_F], _F]:
    def enter(rule: _F) -> _F:
        for name in names.split() or [rule.__name__.lstrip("_")]:
            for table in tables:
                table[name] = rule
                if writes:
                    table.setdefault(f"{name}_", in_place(rule))
        return rule

    return enter


def both(names: str = "", *, writes: bool = False) -> Callable[[_F], _F]:
    """Enter a function as `torch.name` and `Tensor.name`, and with `writes` as `name_` too.

    `names` are separated by spaces; the default is the function's own.
    """
    return _entered((FUNCTIONS, METHODS), names, writes)


def function(names: str = "") -> Callable[[_F], _F]:
    """Enter a function as `torch.name` only."""
    return _entered((FUNCTIONS,), names, False)


def method(names: str = "", *, writes: bool = False) -> Callable[[_F], _F]:
    """Enter a function as `Tensor.name` only."""
    return _entered((METHODS,), names, writes)


def linalg(names: str = "") -> Callable[[_F], _F]:
    """Enter a function as `torch.linalg.name`."""
    return _entered((LINALG,), names, False)


def axis_of(x: Tensor, dim: int) -> int:
    """One axis, counted from the front. A tensor without axes may name 0 or -1."""
    ndim = x.ndim or 1
    if type(dim) is int and -ndim <= dim < ndim:
        return dim % ndim
    return check_axis(dim, ndim, "dim")


def axes_of(x: Tensor, dim: Dims) -> tuple[int, ...]:
    """The axes of a reduction. None and an empty sequence both mean all."""
    if type(dim) is int and -x.ndim <= dim < x.ndim:
        return (dim % x.ndim,)
    if dim is None or (isinstance(dim, (tuple, list)) and not dim):
        return tuple(range(x.ndim))
    return check_axes(dim, x.ndim or 1, "dim")[: x.ndim]
