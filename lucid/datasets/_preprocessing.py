"""Resizing, scaling and normalizing a whole data set."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number, check_room
from lucid._base.dtypes import DTypeLike, compute_dtype, numpy_dtype
from lucid._tensor import wrap
from lucid.datasets._reading import Block
from lucid.nn.functional._image_checks import Sizes, ints_per_axis, listed
from lucid.transforms import Normalize, Resize

__all__ = ["Normalization", "Preprocessing"]

Normalization = tuple[float | Sequence[float], float | Sequence[float]]

# A chunk of large images is cut further, which is also quicker: it stays in the CPU's cache.
_MOST_CHUNK_VALUES = 1 << 20


class Preprocessing:
    """The checked options of a data set whose raw images have `shape`."""

    def __init__(
        self,
        shape: tuple[int, ...],
        resize: Sizes | None,
        scale: float | None,
        normalize: Normalization | None,
        dtype: DTypeLike,
        chunk: int,
    ) -> None:
        self.dtype = numpy_dtype(dtype)
        if self.dtype.kind != "f":
            raise TypeError(f"preprocess_dtype must be a float type, got {dtype!r}")
        self.resize = None if resize is None else Resize(ints_per_axis("resize", resize, 2, 1))
        if scale is not None:
            scale = check_number("scale", scale, open_low=True, open_high=True)
        self.scale = scale
        if normalize is not None and len(listed(normalize) or ()) != 2:
            raise ValueError(f"normalize must be a pair (mean, std), got {normalize!r}")
        self.normalize = None if normalize is None else Normalize(*normalize)

        values = max(
            math.prod(shape), shape[0] * math.prod(self.resize.size if self.resize else ())
        )
        check_room("resize", resize, 2 * values * compute_dtype(self.dtype).itemsize)
        most = max(_MOST_CHUNK_VALUES // values, 1)
        self.chunk = min(check_int("preprocess_chunk_size", chunk, 1), most)
        # Every step is monotonic, so black and white show whether the dtype is wide enough.
        extremes = np.array([0, 255], np.uint8).reshape(2, 1, 1, 1).repeat(shape[0], 1)
        with np.errstate(all="ignore"):
            if not np.isfinite(self._apply(extremes)).all():
                raise ValueError(
                    f"preprocess_dtype={dtype!r} cannot hold the pixels after scale={scale!r} and "
                    f"normalize={normalize!r}"
                )

    @property
    def options(self) -> dict[str, Any]:
        """All that the result depends on; empty if there is nothing to do."""
        options: dict[str, Any] = {}
        if self.resize is not None:
            options["resize"] = self.resize.size
        if self.scale is not None:
            options["scale"] = self.scale
        if self.normalize is not None:
            options["normalize"] = self.normalize.mean.tolist(), self.normalize.std.tolist()
        return options and {**options, "dtype": self.dtype.str}

    def _apply(self, pixels: Array) -> Array:
        images = wrap(pixels.astype(compute_dtype(self.dtype), order="C"))
        if self.resize is not None:
            images = self.resize(images)
        if self.scale is not None:
            images.data *= self.scale
        if self.normalize is not None:
            images = self.normalize(images)
        return images.data.astype(self.dtype, copy=False)

    def __call__(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for images, labels in blocks:
            for start in range(0, len(images), self.chunk):
                part = slice(start, start + self.chunk)
                yield Block(self._apply(np.asarray(images[part])), labels[part])
