"""Ranks, scans, scatters, distances and solvers against PyTorch, with ties and special values."""

import numpy as np
import pytest

import lucid
from tests.support import as_array, noise

torch = pytest.importorskip("torch")

INF, NAN = np.inf, np.nan
TIED = np.round(noise(1, 4, 9) * 2)
SPECIAL = np.array([[1, -INF, 3, NAN, 2], [-INF, -INF, 0, INF, INF], [0.0, -0.0, -2, 5, 5]])
INDEX = np.array([[0, 2, 2, 1, 2], [3, 3, 3, 0, 8], [4, 5, 6, 7, 8]])
SQUARE = noise(2, 2, 5, 5)
COMPLEX = SQUARE + 1j * noise(3, 2, 5, 5)


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def compare(function, *arrays, gradients=True):
    """`function(library, *tensors)` has the same results and gradients in both libraries."""
    found = []
    for library in (lucid, torch):
        wanted = [gradients and np.asarray(x).dtype.kind in "fc" for x in arrays]
        inputs = [
            library.tensor(np.array(x), requires_grad=w)
            for x, w in zip(arrays, wanted, strict=True)
        ]
        outputs = listed(function(library, *inputs))
        if gradients:
            terms = [abs(y + 9) * library.tensor(noise(7, *y.shape)) for y in outputs]
            sum(term.sum() for term in terms if term.requires_grad).backward()
        found.append(outputs + [x.grad for x in inputs if x.requires_grad])
    for ours, theirs in zip(*found, strict=True):
        theirs = theirs.detach().resolve_conj().numpy()
        np.testing.assert_allclose(as_array(ours), theirs, 1e-8, 1e-9, strict=True)


@pytest.mark.parametrize("name", ["logcumsumexp", "cummax", "cummin", "median"])
@pytest.mark.parametrize("axis", [0, -1])
def test_along_an_axis(name, axis):
    def function(m, x):
        return getattr(m, name)(x, axis)

    for x in (TIED, TIED * 500, 2.5):
        compare(function, x)
    compare(function, SPECIAL, gradients=False)
    compare(function, np.empty((0, 3) if axis else (3, 0)), gradients=False)
    if name != "logcumsumexp":
        compare(function, TIED.astype(np.int32), gradients=False)


def test_whole_median():
    for x in (TIED, SPECIAL[1:], 2.5):
        compare(lambda m, x: x.median(), x)
    for x in (SPECIAL, np.empty(0)):
        compare(lambda m, x: x.median(), x, gradients=False)


@pytest.mark.parametrize("how", ["linear", "lower", "higher", "nearest", "midpoint"])
def test_quantile(how):
    q = np.array([0, 0.1875, 0.3125, 0.5, 0.77, 1])
    for axis, keep in [(None, False), (None, True), (0, True), (1, False)]:
        compare(
            lambda m, x, a=axis, k=keep: x.quantile(m.tensor(q), a, k, interpolation=how),
            noise(1, 4, 9),
        )
    compare(lambda m, x: x.quantile(0.4, 1, interpolation=how), SPECIAL[::2], gradients=False)
    compare(lambda m, x: x.quantile(0.4, interpolation=how), 2.5)


@pytest.mark.parametrize("right", [False, True])
def test_searchsorted(right):
    values = np.concatenate([TIED[:3], SPECIAL], 1)
    for edges in (np.sort(TIED[:3]), np.sort(TIED[0]), np.sort(TIED[0]).astype(int), TIED[0, :0]):
        compare(lambda m, *xs: m.searchsorted(*xs, right=right), edges, values, gradients=False)
    compare(
        lambda m, x: m.searchsorted(x, 1, sorter=x.argsort(), side="right", out_int32=True),
        TIED[0],
        gradients=False,
    )


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("how", ["sum", "prod", "mean", "amax", "amin"])
def test_scatter_reduce(how, own):
    def function(m, x, index, src):
        return x.scatter_reduce(1, index, src, how, include_self=own)

    # Without `include_self`, PyTorch counts an element among the ties that it is no part of.
    compare(function, TIED + (0 if own else 0.5), INDEX, TIED[1:, 2:7])
    compare(function, TIED, INDEX, SPECIAL, gradients=False)
    compare(function, TIED.astype(int), INDEX, TIED.astype(int), gradients=False)
    compare(lambda m, x, i, v: x.scatter_reduce(0, i, v, how, include_self=own), 2.0, 0, 3.0)


def test_scatter_and_its_kin():
    compare(lambda m, x, i, v: x.scatter(1, i, v), TIED, INDEX[2:], SPECIAL[2:])
    compare(lambda m, x, i, v: x.scatter(1, i, v), TIED, INDEX, SPECIAL, gradients=False)
    compare(lambda m, x, i: x.scatter(1, i, -2.5), TIED, INDEX)
    compare(lambda m, x, i, v: x.index_add(0, i, v, alpha=-2), TIED, [3, 0, 3], TIED[1:])
    compare(lambda m, x, i, v: x.index_add(0, i, v), 1.0, [0], 2.0)
    compare(lambda m, x, i: x.gather(0, i), 1.0, [0, 0])
    compare(lambda m, x: x.bincount(minlength=11), INDEX.ravel(), gradients=False)
    compare(lambda m, x: x.bincount(minlength=2), INDEX[0, :0], gradients=False)
    for weights in (SPECIAL.ravel(), SPECIAL.ravel().astype("float32"), INDEX.ravel()):
        compare(lambda m, x, w: x.bincount(w), INDEX.ravel(), weights, gradients=False)


@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, INF])
def test_cdist(p):
    for a, b in [((2, 4, 3), (5, 3)), ((2, 1, 70, 40), (3, 60, 40)), ((2, 0), (3, 0))]:
        compare(lambda m, a, b: m.cdist(a, b, p), noise(1, *a), noise(2, *b), gradients=a[-1] > 0)
    compare(lambda m, x: m.cdist(x, x, p), noise(1, 6, 3))


def test_unfold():
    for arguments in [(1, 4, 1), (1, 4, 3), (0, 2, 5), (-1, 9, 1), (1, 2, 3)]:
        compare(lambda m, x, a=arguments: x.unfold(*a), TIED)
    compare(lambda m, x: x.unfold(0, 1, 1), 2.5)


def test_elementwise():
    for name in ("logaddexp", "atan2"):
        compare(lambda m, a, b, n=name: getattr(m, n)(a, b), TIED * 400, TIED[0] * 400)
        column = SPECIAL.reshape(-1, 1)
        compare(lambda m, a, n=name: getattr(m, n)(a, a.T), column, gradients=False)
    compare(lambda m, x: x.rsqrt(), abs(TIED) + 0.5)
    compare(lambda m, x: x.rsqrt(), SPECIAL, gradients=False)
    compare(lambda m, x: x.nan_to_num(1.0, 7.0, -7.0), SPECIAL)
    for dtype in ("float16", "float32", "float64"):
        compare(lambda m, x: x.nan_to_num(), SPECIAL.astype(dtype), gradients=False)


@pytest.mark.parametrize("a", [SQUARE, COMPLEX], ids=["real", "complex"])
def test_linalg(a):
    compare(lambda m, a: m.linalg.slogdet(a), a)
    compare(lambda m, a: m.linalg.slogdet(a * 0), a, gradients=False)
    for side in "LU":
        compare(lambda m, a, s=side: m.linalg.eigvalsh(a, s), a, gradients=False)
    compare(lambda m, a: m.linalg.eigvalsh(a), a)
    compare(lambda m, a: [abs(y) for y in m.linalg.eigh(a)], a)
    for upper, left, unit in np.ndindex(2, 2, 2):
        options = {"upper": bool(upper), "left": bool(left), "unitriangular": bool(unit)}
        compare(lambda m, a, b, o=options: m.linalg.solve_triangular(a, b, **o), a, a[0].T)
    for matrix, b in [(a[..., :3], a), (a[:, :3], a[:, :3]), (a[..., :3], a[..., 0])]:
        compare(lambda m, a, b: m.linalg.lstsq(a, b).solution, matrix, b)
    compare(
        lambda m, a, b: m.linalg.lstsq(a, b, **({"driver": "gelsd"} if m is torch else {})),
        a[..., :3],
        a,
        gradients=False,
    )


@pytest.mark.parametrize("upper", [False, True])
def test_a_large_triangle(upper):
    a = noise(1, 70, 70) + 9 * np.eye(70)
    compare(lambda m, a, b: m.linalg.solve_triangular(a, b, upper=upper), a, noise(2, 2, 70, 3))
