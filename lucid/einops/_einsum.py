"""`einsum`, as a series of matrix products."""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from lucid._base.axes import plain_shape, traced_shape
from lucid._base.dtypes import compute_dtype, result_dtype
from lucid._base.modes import modes
from lucid._ops import shapes
from lucid._tensor import Tensor, apply, as_tensor
from lucid.einops._patterns import check_pattern

Names = tuple[str, ...]

_ELLIPSIS = "..."
_LETTERS = re.compile(r"\.\.\.|\S")
_WORDS = re.compile(r"\.\.\.|\w+|\S")


class _Term(NamedTuple):
    tensor: Tensor
    names: Names

    def arranged(self, names: list[str] | Names) -> Tensor:
        order = [self.names.index(name) for name in names]
        return self.tensor if order == sorted(order) else self.tensor.transpose(order)


def _expanded(names: list[str], count: int) -> Names:
    """The names, with `count` axes for the ellipsis. They are numbered from the last."""
    rest = [f"{_ELLIPSIS}{i}" for i in range(count, 0, -1)]
    return tuple([x for name in names for x in (rest if name == _ELLIPSIS else [name])])


def _read(pattern: str, ndims: tuple[int, ...], tokens: re.Pattern[str]) -> list[Names]:
    """The names of the axes of each operand, and last those of the result."""
    left, arrow, right = pattern.partition("->")
    terms, output = [tokens.findall(term) for term in left.split(",")], tokens.findall(right)
    for name in itertools.chain(output, *terms):
        if name != _ELLIPSIS and not name.isidentifier():
            raise ValueError(f"{name!r} is not allowed there")
    if len(terms) != len(ndims):
        raise ValueError(f"it needs {len(terms)} tensors, got {len(ndims)}")
    operands, widest = [], 0
    for position, (term, ndim) in enumerate(zip(terms, ndims, strict=True)):
        spare = ndim - len(term) + term.count(_ELLIPSIS)
        operands.append(_expanded(term, spare))
        widest = max(widest, spare)
        if len(operands[-1]) != ndim or term.count(_ELLIPSIS) > 1:
            raise ValueError(f"tensor {position} must have axes {' '.join(term)}, got {ndim} axes")
    uses = Counter(itertools.chain(*terms))
    if not arrow:
        output = [_ELLIPSIS, *sorted(x for x, n in uses.items() if n == 1 and x != _ELLIPSIS)]
    for name in output:
        if output.count(name) > 1 or (name not in uses and name != _ELLIPSIS):
            raise ValueError(f"{name} must be on the left, and at most once on the right")
    return [*operands, _expanded(output, widest)]


@functools.lru_cache(maxsize=1024)
def _parse(pattern: str, ndims: tuple[int, ...]) -> list[Names]:
    """Read the names as words if there are spaces between them, or else as letters, if it fits."""
    spaced = re.search(r"[\w.]\s+[\w.]", pattern)
    errors = []
    for tokens in (_WORDS, _LETTERS) if spaced else (_LETTERS, _WORDS):
        try:
            return _read(pattern, ndims, tokens)
        except ValueError as error:
            errors.append(error)
    raise ValueError(f"einsum pattern {pattern!r}: {errors[0]}")


def _axis_sizes(terms: list[_Term]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for tensor, names in terms:
        for name, size in zip(names, tensor.data.shape, strict=True):
            if sizes.get(name, 1) == 1:
                sizes[name] = size
            elif size not in (1, sizes[name]):
                raise ValueError(
                    f"einsum axis {name} must have one size, got {sizes[name]}, {size}"
                )
    if modes.watchers:
        for name, size in sizes.items():
            found = [
                (x.shape[at],) for x, names in terms for at in range(x.ndim) if names[at] == name
            ]
            (sizes[name],) = traced_shape((size,), *found)
    return sizes


def _without_repeats(term: _Term, sizes: dict[str, int]) -> _Term:
    """The term with its diagonals taken, and with no axis that is only there to broadcast."""
    tensor, names = term
    for name, count in Counter(names).items():
        for _ in range(count - 1):
            first = names.index(name)
            second = names.index(name, first + 1)
            if tensor.shape[first] != tensor.shape[second]:
                raise ValueError(f"einsum axis {name} must have one size, got {term.tensor.shape}")
            tensor = tensor.diagonal(0, first, second)
            names = (*[x for i, x in enumerate(names) if i not in (first, second)], name)
    full = plain_shape([sizes[name] for name in names])
    kept = [name for name, a, b in zip(names, tensor.data.shape, full, strict=True) if a == b]
    if len(kept) < len(names):
        tensor = tensor.reshape([sizes[name] for name in kept])
    return _Term(tensor, tuple(kept))


def _summed(term: _Term, wanted: Collection[str]) -> _Term:
    axes = [axis for axis, name in enumerate(term.names) if name not in wanted]
    if not axes:
        return term
    total = term.tensor.sum(axes).astype(term.tensor.data.dtype)
    return _Term(total, tuple([name for name in term.names if name in wanted]))


class _Pairing(NamedTuple):
    """How two operands become stacks of matrices, and their product the result.

    Each has an order of axes and a shape, of which None stands for no change.
    """

    orders: list[tuple[int, ...] | None]
    shapes: list[tuple[int, ...] | None]
    depth: int
    is_dot: bool
    names: Names


def _pairing(a: Names, b: Names, wanted: Collection[str], sizes: dict[str, int]) -> _Pairing:
    shared = [name for name in a if name in b]
    batch, depth = [x for x in shared if x in wanted], [x for x in shared if x not in wanted]
    rows, columns = [[name for name in names if name not in shared] for names in (a, b)]
    orders: list[tuple[int, ...] | None] = []
    for names, arranged in ((a, batch + rows + depth), (b, batch + depth + columns)):
        orders.append(None if list(names) == arranged else tuple(map(names.index, arranged)))
    m, k, n = [math.prod(sizes[name] for name in names) for names in (rows, depth, columns)]
    stack, names = [sizes[name] for name in batch], (*batch, *rows, *columns)
    matrices = [
        None if len(rows) == len(depth) == 1 else (*stack, m, k),
        None if len(depth) == len(columns) == 1 else (*stack, k, n),
        None if len(rows) == len(columns) == 1 else tuple([sizes[name] for name in names]),
    ]
    return _Pairing(orders, matrices, k, type(m) is type(n) is int and m == n == 1, names)


def _multiplied(a: Tensor, b: Tensor, pairing: _Pairing) -> Tensor:
    (order_a, order_b), (shape_a, shape_b, shape), k, is_dot, _ = pairing
    a = a if order_a is None else apply(shapes.transpose, a, axes=order_a)
    b = b if order_b is None else apply(shapes.transpose, b, axes=order_b)
    left = a if shape_a is None else a.reshape(shape_a)
    right = b if shape_b is None else b.reshape(shape_b)
    # Both shortcuts would tie a trace to these sizes.
    if type(k) is int and k == 1:
        product = left * right
    elif is_dot:
        product = (left * right.mT).sum(-1, True).astype(left.data.dtype)
    else:
        product = left @ right
    return product if shape is None else product.reshape(shape)


def _contracted(a: _Term, b: _Term, wanted: set[str], sizes: dict[str, int]) -> _Term:
    """The product of two terms, summed over the names that are not wanted."""
    a, b = _summed(a, wanted.union(b.names)), _summed(b, wanted.union(a.names))
    pairing = _pairing(a.names, b.names, wanted, sizes)
    return _Term(_multiplied(a.tensor, b.tensor, pairing), pairing.names)


@functools.lru_cache(maxsize=1024)
def _one_product(
    pattern: str, shape_a: tuple[int, ...], shape_b: tuple[int, ...]
) -> tuple[_Pairing, Names] | None:
    """The plan and the result's names, if nothing repeats, broadcasts or is summed alone."""
    a, b, output = _parse(pattern, (len(shape_a), len(shape_b)))
    sizes = dict(zip(a + b, shape_a + shape_b, strict=True))
    is_plain = len(set(a)) == len(a) and len(set(b)) == len(b) and set(a) ^ set(b) <= set(output)
    if not is_plain or tuple([sizes[name] for name in a]) != shape_a:
        return None
    return _pairing(a, b, output, sizes), output


def einsum(pattern: str, *tensors: Tensor) -> Tensor:
    """Multiply tensors and sum over the axes that the right side lacks.

    Axes are letters, as in "bij,bjk->bik", or words, as in "batch i d, batch j d -> batch i j".
    Of three or more tensors, the two with the smallest product are multiplied first.
    """
    operands = [as_tensor("each of tensors", tensor) for tensor in tensors]
    pattern = check_pattern(pattern)
    if len(operands) == 2 and not modes.watchers:
        a, b = operands
        is_wide = a.data.dtype is b.data.dtype and a.data.dtype.char in "fd"
        if is_wide and (plan := _one_product(pattern, a.shape, b.shape)):
            out = _Term(_multiplied(a, b, plan[0]), plan[0].names)
            return out.tensor if out.names == plan[1] else out.arranged(plan[1])
    *inputs, output = _parse(pattern, tuple([x.ndim for x in operands]))
    dtype = result_dtype([x.data for x in operands])
    # Products on the way may be beyond float16. A single operand stays a view where it can.
    wide = compute_dtype(dtype) if dtype.kind == "f" and len(operands) > 1 else dtype
    terms = [_Term(x.astype(wide), names) for x, names in zip(operands, inputs, strict=True)]
    sizes = _axis_sizes(terms)
    terms = [_without_repeats(term, sizes) for term in terms]

    def wanted_after(pair: tuple[int, int]) -> set[str]:
        return set(output).union(*[term.names for i, term in enumerate(terms) if i not in pair])

    def product_size(pair: tuple[int, int]) -> int:
        names = wanted_after(pair).intersection(terms[pair[0]].names + terms[pair[1]].names)
        return math.prod(plain_shape([sizes[name] for name in names]))

    while len(terms) > 1:
        first, second = min(itertools.combinations(range(len(terms)), 2), key=product_size)
        wanted = wanted_after((first, second))
        terms[first] = _contracted(terms[first], terms.pop(second), wanted, sizes)
    return _summed(terms[0], output).arranged(output).astype(dtype)
