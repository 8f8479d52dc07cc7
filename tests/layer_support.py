"""Helpers for the tests of activations, losses, norms and attention."""

import numpy as np

from lucid import Tensor
from tests.support import assert_close, leaf, noise

# Around each vector width, and beyond a kernel's block.
EDGE_SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 1023, 1025, 2049]


def tensor(values, dtype="float32"):
    return Tensor(np.array(values, dtype))


def passes(function, *arrays):
    """The result of `function` and each array's gradient, for the seed `seed_for(result)`."""
    leaves = [leaf(array) for array in arrays]
    out = function(*leaves)
    out.backward(gradient=seed_for(out.data))
    return [out.data, *(each.grad for each in leaves)]


def seed_for(out):
    return noise(99, *out.shape, dtype="float32").astype(out.dtype)


def assert_all_close(actual, expected, tolerance=None):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, tolerance)


def laid_out(array, order):
    """Equal values, with the axes in that order in memory."""
    return np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))


def awkward_forms(array):
    """Equal values: strided, reversed, in Fortran order, byte-swapped, misaligned, read-only."""
    yield np.repeat(array, 2, -1)[..., ::2]
    yield np.flip(np.flip(array).copy())
    yield np.asfortranarray(array)
    yield array.astype(array.dtype.newbyteorder())
    yield np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    yield np.broadcast_to(array, array.shape)


def softmax(x, axis=-1):
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)
