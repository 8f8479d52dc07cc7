"""Random arguments for the bindings, and random ways to disguise or spoil them."""

import math
import random

import numpy as np

EDGE_SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 48, 65]
DTYPES = ["?", "u1", "i2", "i4", "i8", "u8", "f2", "f4", "f8", "g", "c8", "c16", "O", "U3", "m8[s]"]
# None is merely large, since a binding would be right to fill gigabytes for such a size.
EXTREME_INTEGERS = [-(2**63), -(2**31), -1, 0, 1, 2**62, 2**63 - 1, 2**64]
MARGIN_BYTES = 256


class Sampler(random.Random):
    """All that one example draws. Its float arrays share a dtype."""

    def __init__(self, seed):
        super().__init__(seed)
        self.rng = np.random.default_rng(seed)
        self.dtype = np.dtype(self.choice(["float32", "float64"]))

    def flag(self):
        return self.random() < 0.5

    def maybe(self, value):
        return value if self.flag() else None

    def size(self, least=0, most=65):
        if least == 0 and self.random() < 0.08:
            return 0
        return self.choice([size for size in EDGE_SIZES if size <= most])

    def shape(self, axes=None, least=0):
        axes = self.randint(0, 4) if axes is None else axes
        return tuple(self.size(least, 65 if axes < 3 else 17) for _ in range(axes))

    def floats(self, *shape):
        """Multiples of 1/16, which every float dtype holds exactly."""
        return np.asarray(self.rng.integers(-32, 33, shape) / 16, self.dtype)

    def integers(self, limit, *shape):
        return np.asarray(self.rng.integers(0, limit, shape))

    def broadcasting_to(self, shape):
        return self.floats(*[self.choice([1, n, n]) for n in shape[self.randint(0, len(shape)) :]])

    def disguised(self, array):
        """Equal values in another layout, amid bytes that read as NaN or -1."""
        if array.dtype.hasobject:
            return array
        dtype = array.dtype.newbyteorder() if self.random() < 0.15 else array.dtype
        order = list(range(array.ndim))
        if self.flag():
            self.shuffle(order)
        steps = [self.choice([1, 1, 1, 2, -1, -2]) for _ in order]
        sizes = [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
        memory = np.full(math.prod(sizes) * dtype.itemsize + 2 * MARGIN_BYTES, 255, np.uint8)
        offset = MARGIN_BYTES + self.choice([0, 0, 0, dtype.itemsize, dtype.itemsize, 1])
        view = np.ndarray(sizes, dtype, memory, offset)
        view = view[(*[slice(None, None, step) for step in steps], ...)]
        view = view.transpose(np.argsort(order))
        view[...] = array
        view.flags.writeable = self.random() < 0.8
        return view

    def repeated(self, array):
        """A view of the same shape, with a stride of zero along some axes."""
        kept = [self.choice([slice(1), slice(None)]) for _ in array.shape]
        return np.broadcast_to(array[(*kept, ...)], array.shape)

    def spoiled(self, value):
        """Something that the argument should probably not be."""
        if self.random() < 0.1:
            return self.choice([None, "text", (), 1.5, np.zeros(()), np.zeros((0, 3))])
        if isinstance(value, np.ndarray):
            return self.with_extreme_value(value) if self.flag() else self.resized(value)
        if isinstance(value, int):
            return self.choice([*EXTREME_INTEGERS, value - 1, value + 1, value + 9])
        return self.choice([math.nan, math.inf, -1.0, 0.0])

    def resized(self, array):
        shape = list(array.shape)
        place = self.randint(0, len(shape))
        shape[place : place + self.randint(0, 1)] = self.choice([[], [0], [1], [self.size(1, 9)]])
        return np.resize(array, shape)

    def with_extreme_value(self, array):
        array = array.copy()
        floating = array.dtype.kind == "f"
        extremes = [math.nan, math.inf, -math.inf] if floating else EXTREME_INTEGERS[:-1]
        if array.size:
            array.flat[self.randrange(array.size)] = np.array(self.choice(extremes))
        return array
