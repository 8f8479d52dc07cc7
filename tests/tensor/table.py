"""Every public op, with a NumPy reference and the inputs that it is tried on."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import lucid
from lucid import einops, linalg
from tests.support import noise

# One tuple of operand shapes for each trial: ordinary, 0-d, empty and broadcast ones.
ANY = [[(2, 3)], [()], [(0, 3)], [(2, 1, 3)]]
FILLED = [[(2, 3)], [()], [(2, 1, 3)]]
PAIRS = [[(2, 3), (2, 3)], [(), ()], [(0, 3), (3,)], [(2, 1, 3), (2, 1)], [(), (3,)], [(3,), ()]]
VECTORS = [[(4,)], [(2, 3)], [(0, 3)], [(2, 2, 3)]]
MATRICES = [[(3, 3)], [(2, 3)], [(0, 3)], [(3, 2, 4)]]
CUBES = [[(2, 3, 2)], [(0, 3, 2)]]
SQUARES = [[(3, 3)], [(1, 1)], [(2, 2, 2)], [(0, 2, 2)]]
RECTANGLES = [[(3, 3)], [(4, 2)], [(2, 4)], [(2, 3, 2)], [(0, 2, 2)]]
PRODUCTS = [
    [(2, 3), (3, 4)],
    [(3,), (3,)],
    [(2, 3), (3,)],
    [(3,), (3, 2)],
    [(2, 2, 3), (3, 2)],
    [(2, 2, 3), (3,)],
    [(3,), (2, 3, 2)],
    [(2, 3), (2, 3, 2)],
    [(2, 1, 2, 3), (2, 3, 1)],
    [(2, 0), (0, 3)],
    [(0, 2, 3), (3, 2)],
]
SCALARS = [[(), (3,)], [(2, 3), ()]]


def signed(x):
    return 2 * x


def positive(x):
    return abs(x) + 0.5


def within_one(x):
    return 0.9 * x


def invertible(x):
    square = x.ndim > 1 and x.shape[-1] == x.shape[-2]
    return x + np.diag(3.0 * np.arange(1, x.shape[-1] + 1)) if square else x


@dataclass
class Op:
    """`function` is given tensors and `reference` arrays. `name` begins with the public name."""

    name: str
    function: Callable
    reference: Callable
    shapes: list
    domain: Callable = signed
    differentiable: bool = True

    def inputs(self, shapes):
        return [np.asarray(self.domain(noise(i + 1, *shape))) for i, shape in enumerate(shapes)]


OPS = []


def op(name, *arguments, **options):
    OPS.append(Op(name, *arguments, **options))


def method(name, reference, shapes, *args, domain=signed, differentiable=True, **kwargs):
    """The op `lucid.name(*operands, *args, **kwargs)`, and the method of that name."""
    for owner, prefix in ((lucid, ""), (lucid.Tensor, "Tensor."), (linalg, "linalg.")):
        if hasattr(owner, name):
            function = getattr(owner, name)
            label = " ".join([prefix + name, *map(str, args), *map(str, kwargs.items())])
            OPS.append(
                Op(
                    label,
                    lambda *xs, f=function: f(*xs, *args, **kwargs),
                    reference,
                    shapes,
                    domain,
                    differentiable,
                )
            )


for name in [
    "abs",
    "sign",
    "square",
    "exp",
    "expm1",
    "sin",
    "cos",
    "arctan",
    "sinh",
    "cosh",
    "tanh",
    "floor",
    "ceil",
    "round",
]:
    method(name, getattr(np, name), ANY)
for name in ["sqrt", "reciprocal", "log", "log2", "log1p"]:
    method(name, getattr(np, name), ANY, domain=positive)
for name in ("tan", "arcsin", "arccos"):
    method(name, getattr(np, name), ANY, domain=within_one)
for name in ("isnan", "isinf", "isfinite"):
    method(
        name,
        getattr(np, name),
        ANY,
        differentiable=False,
        domain=lambda x: np.where(x > 0.5, np.inf, np.where(x < 0, np.nan, x)),
    )
method("neg", np.negative, ANY)
method("rsqrt", lambda x: x**-0.5, ANY, domain=positive)
method("nan_to_num", np.nan_to_num, ANY)
method("logaddexp", np.logaddexp, PAIRS)
method("atan2", np.arctan2, PAIRS)
op("logaddexp number", lambda x: lucid.logaddexp(0.3, x), lambda x: np.logaddexp(0.3, x), ANY)
op("atan2 number", lambda x: lucid.atan2(x, -0.3), lambda x: np.arctan2(x, -0.3), ANY)
method("cube", lambda x: x**3, ANY)
method("sigmoid", lambda x: 1 / (1 + np.exp(-x)), ANY)
method("erf", np.vectorize(math.erf, [float]), ANY)
method("round", lambda x: x.round(1), ANY, 1)
op("Tensor.__round__", lambda x: round(x, 1), lambda x: x.round(1), ANY)
method("clone", np.copy, ANY)
method("detach", np.copy, ANY, differentiable=False)
for bounds in [(-0.5, 1), (0, None), (None, 0.5), (1, -1)]:
    method("clip", lambda x, b=bounds: np.clip(x, *b), ANY, *bounds)
method("clip", np.clip, [[(4, 3), (3,), (4, 1)]])

for name in ("add", "multiply", "maximum", "minimum"):
    method(name, getattr(np, name), PAIRS)
method("mul", np.multiply, PAIRS)
method("sub", np.subtract, PAIRS)
method("div", np.divide, PAIRS, domain=positive)
method("div", np.floor_divide, PAIRS, floor=True, domain=positive)
method("power", np.power, PAIRS, domain=positive)
for exponent in (0, 1, 2, 3, 4, 0.5, -0.5, -1, -2, 1.7):
    method("power", lambda x, e=exponent: x**e, ANY, exponent, domain=positive)
for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    apply = getattr(operator, name)
    op(f"Tensor.__{name}__", apply, apply, PAIRS, positive)
    for label, f in (
        (f"__{name}__ number", lambda x, f=apply: f(x, 0.7)),
        (f"__r{name}__", lambda x, f=apply: f(1.7, x)),
    ):
        op(f"Tensor.{label}", f, f, ANY, positive)
for name in ("neg", "pos", "abs"):
    op(f"Tensor.__{name}__", getattr(operator, name), getattr(operator, name), ANY)
for name in ("eq", "ne", "lt", "le", "gt", "ge"):
    compare = getattr(operator, name)
    op(f"Tensor.__{name}__", compare, compare, PAIRS, np.round, differentiable=False)
for name, f in {
    "and": lambda a, b: (a > 0) & (b > 0),
    "or": lambda a, b: (a > 0) | (b > 0),
    "xor": lambda a, b: (a > 0) ^ (b > 0),
    "rand": lambda a, b: True & (a > b),
    "ror": lambda a, b: False | (a > b),
    "rxor": lambda a, b: True ^ (a > b),
    "invert": lambda a, b: ~(a > b),
}.items():
    op(f"Tensor.__{name}__", f, f, PAIRS, differentiable=False)
op("where", lambda a, b: lucid.where(a > b, a, b), np.maximum, PAIRS)
op("where number", lambda x: lucid.where(x > 0, 2, x), lambda x: np.where(x > 0, 2, x), ANY)
for label, fill in (
    ("masked_fill", lucid.masked_fill),
    ("Tensor.masked_fill", lucid.Tensor.masked_fill),
):
    op(label, lambda a, b, f=fill: f(a, a > b, b), np.minimum, PAIRS)

for name in ("sum", "prod", "mean", "max", "min", "var"):
    reduce = getattr(np, name)
    method(name, reduce, ANY if name in ("sum", "prod") else FILLED)
    method(name, lambda x, f=reduce: f(x, -1), VECTORS, -1)
    method(name, lambda x, f=reduce: f(x, (0, 2), keepdims=True), CUBES[:1], (0, 2), True)
method("var", lambda x: x.var(1, ddof=1), CUBES, 1, correction=1)
method("std", lambda x: x.std(-1, ddof=1), VECTORS, -1)
method("std", np.std, CUBES[:1], correction=0)
method("logsumexp", lambda x: np.log(np.exp(x).sum()), FILLED)
method("logsumexp", lambda x: np.log(np.exp(x).sum(1, keepdims=True)), CUBES, 1, True)
for name in ("cumsum", "cumprod"):
    method(name, lambda x, n=name: getattr(np, n)(x, -1), VECTORS)
    method(name, lambda x, n=name: getattr(np, n)(x, 0), VECTORS, 0)
for name in ("argmax", "argmin"):
    method(name, getattr(np, name), FILLED, differentiable=False)
for name in ("argmax", "argmin", "any", "all"):
    method(
        name,
        lambda x, n=name: getattr(np, n)(x, -1, keepdims=True),
        VECTORS,
        -1,
        True,
        domain=np.round,
        differentiable=False,
    )

method("logcumsumexp", lambda x: np.log(np.exp(x).cumsum(-1)), [*VECTORS, [(7,)], [(2, 0)]])
method("logcumsumexp", lambda x: np.log(np.exp(x).cumsum(0)), VECTORS, 0)
method("logcumsumexp", np.copy, [[()]], -1)


def running_max(x):
    places = [x[: end + 1].argmax(0) for end in range(len(x))]
    return np.maximum.accumulate(x), np.array(places, int).reshape(x.shape)


method("cummax", running_max, VECTORS, 0)
method("cummin", lambda x: (-running_max(-x.T)[0].T, running_max(-x.T)[1].T), VECTORS)
method("median", lambda x: np.quantile(x, 0.5, method="lower"), FILLED)
method("median", lambda x: (np.sort(x)[..., 1], x.argsort()[..., 1]), VECTORS, -1)
method("quantile", lambda x: np.quantile(x, 0.3), FILLED, 0.3)
for how in ("linear", "lower", "higher", "nearest", "midpoint"):
    method(
        "quantile",
        lambda x, how=how: np.quantile(x, [0, 0.4, 1], 1, method=how, keepdims=True),
        CUBES[:1],
        [0, 0.4, 1],
        1,
        True,
        interpolation=how,
    )
op(
    "quantile of a tensor",
    lambda x, q: lucid.quantile(x, q * q / 4, 0),
    lambda x, q: np.quantile(x, q * q / 4, 0),
    [[(3, 2), (2,)], [(3,), ()]],
)
op(
    "searchsorted",
    lambda a, b: lucid.searchsorted(a.sort()[0], b),
    lambda a, b: (a[..., None, :] < b[..., None]).sum(-1).reshape(b.shape),
    [[(5,), (2, 3)], [(2, 5), (2, 3)], [(3,), ()], [(0,), (2,)], [(2, 0), (2, 3)]],
    differentiable=False,
)
for axis, size, step in [(1, 2, 1), (0, 1, 2), (1, 3, 2), (-1, 4, 1), (1, 0, 2)]:
    method(
        "unfold",
        lambda x, a=axis, n=size, s=step: np.lib.stride_tricks.sliding_window_view(x, n, a).take(
            range(0, x.shape[a] - n + 1, s), a % x.ndim
        ),
        [[(3, 5)], [(2, 6, 4)]],
        axis,
        size,
        step,
    )

method("reshape", lambda x: x.reshape(-1, 1), ANY, (-1, 1))
method("ravel", np.ravel, ANY)
method("flatten", np.ravel, ANY)
method("flatten", lambda x: x.reshape(len(x), 6), CUBES, 1)
method("squeeze", np.squeeze, ANY)
method("squeeze", lambda x: x[:, 0], [[(1, 1, 3)]], 1)
for name in ("unsqueeze", "expand_dims"):
    method(name, lambda x: x[None, ..., None], ANY, (0, -1))
method("transpose", np.transpose, ANY)
method("transpose", lambda x: x.transpose(2, 0, 1), CUBES, (2, 0, -2))
method("swapaxes", lambda x: x.swapaxes(0, -1), VECTORS, 0, -1)
op("Tensor.T", lambda x: x.T, np.transpose, ANY)
op("Tensor.mT", lambda x: x.mT, lambda x: x.mT, MATRICES)
method("broadcast_to", lambda x: np.broadcast_to(x, (2, 2, 3)), FILLED, (2, 2, 3))
method("broadcast_to", lambda x: np.broadcast_to(x, (0, 3)), [[(1, 3)]], (0, 3))
method("flip", np.flip, ANY)
method("flip", lambda x: x[:, ::-1], CUBES, 1)
method("roll", lambda x: np.roll(x, 2), ANY, 2)
method("roll", lambda x: np.roll(x, (1, -1), (0, 1)), MATRICES, (1, -1), (0, 1))
method("repeat", lambda x: np.repeat(x, 2), ANY, 2)
method("repeat", lambda x: np.repeat(x, [2, 0, 1], 1), CUBES, [2, 0, 1], 1)
for reps in (1, 2, (2, 1, 2), (0, 2)):
    method("tile", lambda x, r=reps: np.tile(x, r), ANY, reps)
for width in (1, (0, 2), ((1, 0), (0, 0), (2, 1))):
    method("pad", lambda x, w=width: np.pad(x, w), CUBES, width)
for offset in (0, 1, -1, 9):
    for name in ("tril", "triu", "diagonal"):
        method(name, lambda x, n=name, k=offset: getattr(np, n)(x, k), MATRICES, offset)
    method("diag", lambda x, k=offset: np.diag(x, k), [[(3,)], [(0,)], [(2, 3)]], offset)
method("diagonal", lambda x: x.diagonal(1, 2, 1), CUBES, 1, 2, 1)
method("trace", np.trace, MATRICES)
method("split", lambda x: np.split(x, [2], 1), CUBES, 2, 1)
method("split", lambda x: np.split(x, [1, 1], 1), CUBES, [1, 0, 2], 1)
method("chunk", lambda x: np.split(x, [2], 1), CUBES, 2, 1)
method("chunk", lambda x: [x], VECTORS, 1)
method("unbind", lambda x: list(np.moveaxis(x, -1, 0)), VECTORS, -1)
op("Tensor.__iter__", list, list, [[(3,)], [(2, 3)], [(2, 0)]])

for name, shapes in {
    "concatenate": [[(2, 3), (1, 3), (0, 3)], [(2,)]],
    "stack": [[(2, 3), (2, 3)], [(), ()], [(0,), (0,)], [(2,)]],
    "hstack": [[(2, 3), (2, 1)], [(2,), (), (0,)]],
    "vstack": [[(2, 3), (3,), (0, 3)], [(), ()]],
}.items():
    op(
        name,
        lambda *xs, n=name: getattr(lucid, n)(xs),
        lambda *xs, n=name: getattr(np, n)(xs),
        shapes,
    )
op(
    "concatenate -1",
    lambda *xs: lucid.concatenate(xs, -1),
    lambda *xs: np.concatenate(xs, -1),
    [[(2, 3), (2, 1)]],
)
op("stack -1", lambda *xs: lucid.stack(xs, -1), lambda *xs: np.stack(xs, -1), [[(2, 3), (2, 3)]])
for order in ("ij", "xy"):
    method(
        "meshgrid",
        lambda a, b, i=order: np.meshgrid(a, b, indexing=i),
        [[(2,), (3,)], [(), (0,)]],
        order,
    )

MASK = np.array([[True, False], [False, False], [True, True]])
INDICES = [
    np.s_[...],
    np.s_[:, -1],
    np.s_[:, ::-2, None, 1:],
    np.s_[:, [2, 0, 2]],
    np.s_[:, [[0], [2]], [1, 1, 0]],
    np.s_[:, 1, [0, 0]],
    np.s_[:, MASK],
    np.s_[:, MASK[:, 0], ::-1],
    np.s_[:, []],
    np.s_[True],
]
FIRST_AXIS_INDICES = [1, (0, 1, 1), [1, 1, -1], np.s_[[0, 1], :, [1, 1]], np.array([True, False])]


def assigned(x, values, index):
    out = x * 1
    out[index] = values
    return out


for number, index in enumerate(INDICES + FIRST_AXIS_INDICES):
    shapes = CUBES if number < len(INDICES) else CUBES[:1]
    read, write = operator.itemgetter(index), lambda x, v, i=index: assigned(x, v, i)
    op(f"Tensor.__getitem__ {number}", read, read, shapes)
    written = [[shape, part] for [shape] in shapes for part in (np.empty(shape)[index].shape, ())]
    op(f"Tensor.__setitem__ {number}", write, write, written)
op("Tensor.__getitem__ 0-d", lambda x: x[()][None], lambda x: x[None], [[()]])

PICKS = np.array([[2, 0, 2, 2], [1, 1, 0, 2]])
method("gather", lambda x: np.take_along_axis(x[:2], PICKS, 1), [[(2, 3)], [(3, 3)]], 1, PICKS)
method("gather", lambda x: x[:, :0], [[(2, 3)]], 1, PICKS[:, :0])
for label, scatter in (
    ("scatter_add", lucid.scatter_add),
    ("Tensor.scatter_add", lucid.Tensor.scatter_add),
):
    op(
        label,
        lambda x, src, f=scatter: f(x, 1, PICKS, src),
        lambda x, src: x + np.einsum("ij,ijk->ik", src[:2, :4], np.eye(3)[PICKS]),
        [[(2, 3), (2, 4)], [(2, 3), (3, 5)]],
    )


def combined(x, src, combine, own=True):
    """Each element of `x` combined with the values of `src` that `PICKS` sends to it."""
    out = x.copy()
    for row, column in np.ndindex(2, 3):
        if sent := list(src[row, :4][PICKS[row] == column]):
            out[row, column] = combine([x[row, column]] * own + sent)
    return out


REDUCTIONS = {"sum": np.sum, "prod": np.prod, "mean": np.mean, "amax": max, "amin": min}
SCATTERED = [[(2, 3), (2, 4)], [(3, 4), (3, 5)]]
for prefix, owner in (("", lucid), ("Tensor.", lucid.Tensor)):
    op(
        f"{prefix}scatter",
        lambda x, src, o=owner: o.scatter(x, 1, PICKS, src),
        lambda x, src: combined(x, src, lambda values: values[-1]),
        SCATTERED,
    )
    for how, combine in REDUCTIONS.items():
        op(
            f"{prefix}scatter_reduce {how}",
            lambda x, src, o=owner, how=how, own=not prefix: o.scatter_reduce(
                x, 1, PICKS, src, how, include_self=own
            ),
            lambda x, src, f=combine, own=not prefix: combined(x, src, f, own),
            SCATTERED,
        )
    op(
        f"{prefix}index_add",
        lambda x, source, o=owner: o.index_add(x, -1, PICKS[0], source, alpha=2),
        lambda x, source: x + 2 * source @ np.eye(3)[PICKS[0]],
        [[(2, 3), (2, 4)], [(3,), (4,)], [(0, 3), (0, 4)]],
    )
    op(
        f"{prefix}bincount",
        lambda weights, o=owner: o.bincount(lucid.tensor(PICKS[0]), weights, 4),
        lambda weights: np.bincount(PICKS[0], weights, 4),
        [[(4,)]],
    )
for order in (0, 0.5, 1, 2, 3, np.inf):
    method(
        "cdist",
        lambda a, b, p=order: np.linalg.norm(a[..., None, :] - b[..., None, :, :], p, -1),
        [[(2, 3), (4, 3)], [(2, 1, 2, 2), (3, 1, 2)], [(0, 3), (2, 3)], [(2, 3), (0, 3)]],
        order,
    )
method("sort", lambda x: (np.sort(x), x.argsort()), VECTORS)
method("sort", lambda x: (-np.sort(-x, 0), (-x).argsort(0)), VECTORS, 0, True)
method(
    "argsort",
    lambda x: (-x).argsort(stable=True),
    VECTORS,
    descending=True,
    domain=np.round,
    differentiable=False,
)
for k in (0, 2, 3):
    method("topk", lambda x, k=k: (-np.sort(-x)[..., :k], (-x).argsort()[..., :k]), VECTORS, k)
    method(
        "topk", lambda x, k=k: (np.sort(x)[..., :k], x.argsort()[..., :k]), VECTORS, k, -1, False
    )
method("nonzero", np.argwhere, ANY, domain=np.round, differentiable=False)
method(
    "unique",
    lambda x: np.unique(x, return_inverse=True),
    ANY,
    return_inverse=True,
    domain=np.round,
    differentiable=False,
)
method(
    "unique",
    lambda x: np.unique(x, axis=0),
    [[(9, 2)]],
    axis=0,
    domain=np.sign,
    differentiable=False,
)


def histogram_of(points):
    counts, edges = np.histogramdd(points, 3, [(-2, 2)] * points.shape[1])
    return counts.astype(int), np.stack(edges)


method("histogram", lambda x: histogram_of(x.reshape(-1, 1)), ANY, 3, (-2, 2), differentiable=False)
method(
    "histogram2d",
    lambda a, b: histogram_of(np.stack([a, b], 1)),
    [[(9,), (9,)], [(0,), (0,)]],
    [3, 3],
    [(-2, 2)] * 2,
    differentiable=False,
)
method("histogramdd", histogram_of, [[(9, 3)], [(0, 3)]], 3, [(-2, 2)] * 3, differentiable=False)

method("matmul", np.matmul, PRODUCTS)
op("Tensor.__matmul__", operator.matmul, operator.matmul, PRODUCTS)
op("Tensor.__rmatmul__", lambda x: [[1, 2]] @ x, lambda x: [[1, 2]] @ x, [[(2,)], [(2, 3)]])
method("dot", np.dot, PRODUCTS + SCALARS)
method("inner", np.inner, [[(3,), (3,)], [(2, 3), (2, 2, 3)], [(2, 0), (0,)], *SCALARS])
method("outer", np.outer, [[(2,), (3,)], [(2, 2), (0,)], *SCALARS])
method("tensordot", np.tensordot, [[(2, 3, 2), (3, 2, 4)], [(2, 0), (2, 0)]])
method("tensordot", lambda a, b: np.tensordot(a, b, 0), PAIRS, 0)
method(
    "tensordot",
    lambda a, b: np.tensordot(a, b, ([0, 2], [2, 1])),
    [[(2, 3, 4), (1, 4, 2)]],
    ([0, 2], [2, 1]),
)

for name in ("inv", "det"):
    method(name, getattr(np.linalg, name), SQUARES, domain=invertible)
for n in (0, 1, 5, -2):
    method(
        "matrix_power",
        lambda x, n=n: np.linalg.matrix_power(x, n),
        SQUARES,
        n,
        domain=lambda x: invertible(x) / 5,
    )
method(
    "solve",
    np.linalg.solve,
    [
        [(3, 3), (3,)],
        [(2, 2, 2), (2, 3)],
        [(2, 2), (3, 2, 1)],
        [(2, 2, 2), (2,)],
        [(0, 2, 2), (2,)],
    ],
    domain=invertible,
)
op(
    "linalg.cholesky",
    lambda x: linalg.cholesky(x + x.mT),
    lambda x: np.linalg.cholesky(x + x.mT),
    SQUARES,
    invertible,
)
method("slogdet", np.linalg.slogdet, SQUARES, domain=invertible)
op(
    "linalg.eigh",
    lambda x: [y * y for y in linalg.eigh(x + x.mT)],
    lambda x: [y * y for y in np.linalg.eigh(x + x.mT)],
    SQUARES,
    invertible,
)
op(
    "linalg.eigvalsh",
    lambda x: linalg.eigvalsh(x + x.mT, "U"),
    lambda x: np.linalg.eigvalsh(x + x.mT),
    SQUARES,
    invertible,
)
method(
    "solve_triangular",
    lambda a, b: np.linalg.solve(np.tril(a), b),
    [[(3, 3), (3, 2)], [(2, 2, 2), (2, 3)], [(2, 2), (3, 2, 1)], [(0, 2, 2), (2, 1)]],
    upper=False,
    domain=invertible,
)
method(
    "solve_triangular",
    lambda a, b: b @ np.linalg.inv(np.triu(a, 1) + np.eye(3)),
    [[(3, 3), (2, 3)]],
    upper=True,
    left=False,
    unitriangular=True,
)
method(
    "lstsq",
    lambda a, b: [np.int64(x) if x.dtype.kind == "i" else x for x in np.linalg.lstsq(a, b)],
    [[(4, 2), (4, 3)], [(4, 2), (4,)], [(2, 4), (2,)], [(3, 3), (3, 1)]],
    domain=invertible,
)
method("pinv", np.linalg.pinv, RECTANGLES, domain=invertible)
method("qr", np.linalg.qr, RECTANGLES, domain=invertible)
method("svd", lambda x: np.linalg.svd(x, False), RECTANGLES, False, domain=invertible)
method("svd", np.linalg.svd, SQUARES, domain=invertible)
op(
    "linalg.eig",
    lambda x: [y * y for y in linalg.eig(x)],
    lambda x: [(y * y).real for y in np.linalg.eig(x)],
    SQUARES,
    invertible,
)
method("norm", lambda x: np.linalg.norm(x.ravel()), [[(3,)], [()], [(0,)], [(2, 3, 2)]])
for order in (0, 1, 2, 3, 0.5, -1, np.inf, -np.inf):
    method("norm", lambda x, o=order: np.linalg.norm(x, o, -1), VECTORS, order, -1)
for order in (1, -1, 2, -2, np.inf, -np.inf, "fro", "nuc"):
    method("norm", lambda x, o=order: np.linalg.norm(x, o), [[(2, 3)]], order)
    method(
        "norm",
        lambda x, o=order: np.linalg.norm(x, o, (2, 1), True),
        CUBES[:1],
        order,
        (2, 1),
        True,
    )

op(
    "einops.rearrange",
    lambda x: einops.rearrange(x, "a b c -> c (b a)"),
    lambda x: x.T.reshape(2, -1),
    CUBES,
)
op("einops.reduce", lambda x: einops.reduce(x, "a b c -> c a", "max"), lambda x: x.max(1).T, CUBES)
op("einops.repeat", lambda x: einops.repeat(x, "... -> ... 2"), lambda x: np.stack([x, x], -1), ANY)
op("einops.einsum", lambda a, b: einops.einsum("...,...->...", a, b), np.multiply, PAIRS)
op(
    "einops.einsum product",
    lambda a, b: einops.einsum("ij,jk", a, b),
    np.matmul,
    [[(2, 3), (3, 2)], [(2, 0), (0, 2)]],
)


def scanned(a, b, initial=0.0, *, axis, reverse=False):
    a, b = (np.moveaxis(x, axis, 0) for x in np.broadcast_arrays(a, b))
    h = np.empty_like(a * b)
    for t in range(len(h))[:: -1 if reverse else 1]:
        h[t] = initial = a[t] * initial + b[t]
    return np.moveaxis(h, 0, axis)


op(
    "linear_scan",
    lambda a, b: lucid.linear_scan(a, b, -1),
    lambda a, b: scanned(a, b, axis=-1),
    [[(2, 5), (2, 5)], [(), (3,)], [(3,), ()], [(2, 1, 1), (2, 3)], [(2, 0), (0,)], [(0, 2), (2,)]],
    within_one,
)
op(
    "linear_scan reversed from a state",
    lambda a, b, initial: lucid.linear_scan(a, b, 1, initial, reverse=True),
    lambda a, b, initial: scanned(a, b, initial, axis=1, reverse=True),
    [[(3, 1, 2), (2, 3, 2, 2), (2, 2, 2)], [(2,), (1, 3, 2), (2,)], [(1, 1), (2, 1), ()]],
    within_one,
)
