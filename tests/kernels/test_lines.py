"""The kernels that work along an axis, against NumPy."""

import numpy as np
import pytest

import lucid
from lucid import _kernels
from tests.support import assert_close, noise, on_each_thread_count

FLOAT64, INT64 = np.dtype("float64"), np.dtype("int64")
# Lines along the middle axis, around the edges of vectors, squares, strips and chunks.
SHAPES = [(1, 1, 1), (3, 7, 1), (9, 17, 1), (17, 530, 1), (2, 5, 3), (2, 9, 17), (1, 260, 1040)]
SHAPES += [(1, 70_001, 1), (1, 12_000, 3)]
each_float = pytest.mark.parametrize("floats", ["float16", "float32", "float64"])


def with_ties(seed, shape, dtype):
    """Few distinct values, both zeros, infinities, and a NaN in some lines."""
    x = np.round(noise(seed, *shape) * 3).astype(dtype)
    x.flat[::101], x.flat[5::103], x.flat[11::1009] = -np.inf, np.inf, np.nan
    return x


@each_float
def test_running_results(isa, floats):
    for shape in SHAPES:
        x = (1 + noise(1, *shape) / 100).astype(floats)
        wide = x.astype(float)
        for name, operand, expected in [
            ("sum", x - 1, (wide - 1).cumsum(1)),
            ("sum_to_end", x - 1, (wide - 1)[:, ::-1].cumsum(1)[:, ::-1]),
            ("product", x, wide.cumprod(1)),
            ("logsumexp", x, np.log(np.exp(wide).cumsum(1))),
        ]:
            found = on_each_thread_count(
                lambda n=name, a=operand: _kernels.cumulative(n, 1, a.dtype, a)
            )
            assert_close(found, expected, max(1e-12, float(np.finfo(floats).eps)))
            assert_close(_kernels.cumulative(name, 1, x.dtype, operand.T.copy().T), expected)


def test_running_gradients(isa, dtype):
    for shape in SHAPES[:6]:
        x, grad = 1 + noise(1, *shape, dtype=dtype) / 4, noise(2, *shape, dtype=dtype)
        wide = x.astype(float)

        def sums_to_end(terms):
            return terms[:, ::-1].cumsum(1)[:, ::-1]

        for name, expected in [
            ("cumprod", sums_to_end(grad * wide.cumprod(1)) / wide),
            ("logcumsumexp", sums_to_end(grad / np.exp(wide).cumsum(1)) * np.exp(wide)),
        ]:
            leaf = lucid.tensor(x, requires_grad=True)
            getattr(leaf, name)(1).backward(gradient=grad)
            assert_close(leaf.grad, expected)


def test_running_results_come_back_into_range(isa):
    assert lucid.tensor(np.array([1e308, 1e308, -1e308])).cumsum().tolist() == [
        1e308,
        np.inf,
        1e308,
    ]
    for dtype, power in (("float32", 100), ("float64", 1000)):
        for way in (1, -1):
            x = np.exp2(np.repeat([way * power, -way * power], 13)).astype(dtype)
            products = lucid.tensor(x).cumprod().data
            assert products[12] == (np.inf if way > 0 else 0) and products[-1] == 1
    assert lucid.tensor(np.array([5e-324, 2.0**1000, 2.0**74])).cumprod()[-1] == 1


@each_float
def test_extremes(isa, floats):
    for shape in SHAPES:
        for x in (with_ties(1, shape, floats), noise(2, *shape).astype(floats)):
            for largest, pick in ((True, np.argmax), (False, np.argmin)):
                values, places, ties = on_each_thread_count(
                    lambda x=x, largest=largest: _kernels.extremes(x, 1, largest)
                )
                np.testing.assert_array_equal(places, pick(x, 1, keepdims=True))
                np.testing.assert_array_equal(values, np.take_along_axis(x, places, 1))
                assert ((ties == (x == values).sum(1, keepdims=True)) | np.isnan(values)).all()


@pytest.mark.parametrize("kind", ["float16", "float32", "float64", "int8", "uint32", "int64"])
def test_sorts_are_stable(isa, kind):
    for shape in [(3, 5), (40, 33), (17, 700)]:
        tied = with_ties(1, shape, kind) if "float" in kind else noise(1, *shape) * 9
        for x in (tied, noise(2, *shape) * 1e4):
            x = x.astype(kind) if "float" in kind else x.astype(int).astype(kind)
            ranks = np.nan_to_num(x.astype(float), nan=1e99, posinf=1e98, neginf=-1e98)
            for axis, largest in np.ndindex(2, 2):
                expected = (-ranks if largest else ranks).argsort(axis, kind="stable")
                np.testing.assert_array_equal(lucid.argsort(x, axis, bool(largest)), expected)
                for k in (1, 3, shape[axis] // 17, shape[axis]):
                    found = on_each_thread_count(lambda a=(x, k, axis, largest): lucid.topk(*a))[1]
                    np.testing.assert_array_equal(found, expected.take(range(k), axis))


def test_sorted_places(isa, dtype):
    for size, count in [(1, 3), (2, 8), (7, 9), (8, 1), (300, 4000)]:
        edges, values = np.sort(with_ties(1, (3, size), dtype)), with_ties(2, (3, count), dtype)
        for side in ("left", "right"):
            found = on_each_thread_count(
                lambda a=(edges, values, side == "right"): _kernels.sorted_places(*a)
            )
            expected = [np.searchsorted(*pair, side) for pair in zip(edges, values, strict=True)]
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("kind", ["bool", "float16", "float32", "float64", "int64", "complex128"])
def test_gather_and_scatter(kind):
    x = (noise(1, 40, 35, 37) * 9).astype(int).astype(kind)
    for axis in range(3):
        shape = [39, 35, 33]
        shape[axis] = 50
        positions = np.random.default_rng(axis).integers(x.shape[axis], size=shape)
        values = (noise(2, *shape) * 9).astype(int).astype(kind)
        first = tuple(slice(None if each == axis else 1) for each in range(3))
        for at in (positions, positions.T.copy().T, np.broadcast_to(positions[first], shape)):
            index = list(np.indices(shape, sparse=True))
            index[axis] = at
            found = on_each_thread_count(lambda a=(x, axis, at): _kernels.gather(*a))
            np.testing.assert_array_equal(found, x[tuple(index)])
            for op, ufunc in {"add": np.add, "max": np.maximum, "min": np.minimum}.items():
                if kind in ("float32", "float64", "int64"):
                    ufunc.at(expected := x.copy(), tuple(index), values)
                    found = on_each_thread_count(
                        lambda a=(op, x, axis, at, values): _kernels.scatter(*a)
                    )
                    np.testing.assert_array_equal(found, expected)
            (expected := x.copy())[tuple(index)] = values
            np.testing.assert_array_equal(_kernels.scatter("write", x, axis, at, values), expected)
        for outside in (-1, x.shape[axis]):
            positions[-1, -1, -1] = outside
            with pytest.raises(IndexError, match=f"got {outside}"):
                _kernels.gather(x, axis, positions)
            with pytest.raises(IndexError, match=f"got {outside}"):
                _kernels.scatter("write", x, axis, positions, values)


def test_back_substitution(isa, dtype):
    for size, cols in [(1, 1), (4, 17), (5, 3), (9, 16), (64, 70)]:
        a = noise(1, 3, size, size, dtype=dtype) + 9 * np.eye(size, dtype=dtype)
        b = noise(2, 3, size, cols, dtype=dtype)
        found = on_each_thread_count(lambda a=a, b=b: _kernels.back_substitution(a, b))
        assert_close(found, np.linalg.solve(np.triu(a).astype(float), b))


def test_nonzero_and_slices_of_many_values():
    x = np.round(noise(1, 21, 23, 25))
    np.testing.assert_array_equal(lucid.nonzero(x), np.argwhere(x))
    picks = np.random.default_rng(0).integers(21, size=(6, 7))
    many = np.random.default_rng(1).integers(21, size=(3, 9000))
    singles = np.s_[picks], np.s_[:, picks], np.s_[:, :, picks], np.s_[picks - 3]
    for index in (*singles, tuple(many), np.s_[:, many[0], many[1]], x > 0, x[..., 0] > 0):
        leaf, expected = lucid.tensor(x, requires_grad=True), np.zeros_like(x)
        np.testing.assert_array_equal(leaf[index], x[index])
        leaf[index].backward(gradient=x[index] + 2)
        np.add.at(expected, index, x[index] + 2)
        np.testing.assert_array_equal(leaf.grad, expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_gradients_keep_their_own_positions(axis):
    x, positions = noise(1, 100, 100), np.random.default_rng(0).integers(100, size=(100, 100))
    index, leaf, src = lucid.tensor(positions.copy()), lucid.tensor(x, True), lucid.tensor(x, True)
    results = leaf.gather(axis, index), lucid.tensor(x).scatter_add(axis, index, src)
    index.zero()
    for result in results:
        result.backward(gradient=x)
    assert_close(leaf.grad, _kernels.scatter("add", x * 0, axis, positions, x))
    assert_close(src.grad, np.take_along_axis(x, positions, axis))
