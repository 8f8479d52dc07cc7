"""Float16 in the copy, elementwise and sum kernels, and integers in the elementwise one."""

import operator

import numpy as np
import pytest

import lucid
from lucid import _kernels
from lucid._ops import maps
from tests.support import assert_close, noise, on_each_thread_count

HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)
    if expected.dtype.kind == "f":
        assert ((np.signbit(found) == np.signbit(expected)) | np.isnan(expected)).all()


@np.errstate(all="ignore")
def test_every_value_and_every_tie_converts_exactly(isa, dtype):
    assert_same(_kernels.copy_of(HALVES, np.dtype(dtype)), HALVES.astype(dtype))
    exact = HALVES.astype(np.float32)
    ties = (exact[1:] + exact[:-1]) / 2
    edges = np.array([65519.99, 65520, 1e9, 1e-30, np.uint32(0x7F800001).view("f4")], "f4")
    x = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), edges])
    assert_same(_kernels.copy_of(x, HALVES.dtype), x.astype(np.float16))


@pytest.mark.parametrize("types", ["ee", "ef", "fe", "ed", "ff", "dd"])
def test_copies_between_layouts(isa, types):
    for shape in [(1, 3), (33, 67), (130, 515)]:
        x = noise(1, *shape).astype(types[0])
        for source in (x, x.T, x[:, ::-1], x[:, ::2], np.broadcast_to(x[:, :1], shape)):
            gapped = np.empty((*source.shape, 2), types[1])[..., 0]
            for target in (np.empty(source.shape, types[1]), gapped):
                assert_same(_kernels.copy_into(target, source), source.astype(types[1]))


@pytest.mark.parametrize("shape", [(1, 1), (700, 3), (5, 1025), (300, 257)])
def test_float16_is_float32_rounded_once(isa, shape):
    a, b = (noise(seed, *shape).astype(np.float16) for seed in (1, 2))
    for other in (b, b[0], b[:, :1], b.T.copy().T, 0.1):
        wide = a.astype("f4"), other if isinstance(other, float) else other.astype("f4")
        for function in (maps.multiply, maps.power, lambda x, y: maps.select(a > 0, x, y)):
            found = on_each_thread_count(lambda f=function, y=other: f(a, y))
            with np.errstate(over="ignore"):
                assert_same(found, function(*wide).astype(np.float16))
        assert_same((lucid.tensor(a) <= other).data, a <= other)
    for axes in [(0,), (1,), (0, 1)]:
        found = on_each_thread_count(lambda axes=axes: _kernels.sum_axes(a, axes))
        assert_close(found, a.astype(float).sum(axes, keepdims=True))
    assert (lucid.tensor(np.float16([0.1, np.inf])) == 0.1).tolist() == [True, False]


@pytest.mark.parametrize("kind", ["int8", "uint8", "int32", "int64", "uint64"])
def test_integers_on_threads(kind):
    a = (noise(1, 300, 257) * 100).astype(int).astype(kind)
    for name in ("add", "sub", "mul", "floordiv", "mod", "xor", "lt", "eq"):
        combine = getattr(operator, name)
        for other in (a[::-1] | 1, a[0] | 1, 7, np.iinfo(kind).max):
            found = on_each_thread_count(lambda f=combine, b=other: f(lucid.tensor(a), b))
            assert_same(found.data, combine(a, other))
    assert (lucid.tensor(a) < 2**70).all() and not (lucid.tensor(a) < -(2**70)).any()
