"""Resizing, one axis after another."""

from typing import Unpack

from lucid._base.dtypes import floating
from lucid._composed.table import composition
from lucid._composed.taps import picked, resampled
from lucid._ops import interpolate as ops
from lucid._ops.taps import resizing_taps
from lucid._tensor import Tensor


@composition(ops.interpolate)
def _interpolate(x: Tensor, **options: Unpack[ops.Options]) -> Tensor:
    axes, stored = ops.resizings(x.shape, **options), x.data.dtype
    dtype = ops.working_dtype(stored, axes)
    keeps_integers = stored.kind != "f" and options["mode"].startswith("nearest")
    for axis, resizing in enumerate(axes, 2):
        taps = resizing_taps(resizing, dtype)
        x = (
            picked(x, axis, taps.sources)
            if keeps_integers
            else resampled(x.astype(dtype), axis, taps)
        )
    return x if keeps_integers else x.astype(floating(stored))
