"""Gradient norms and clipping, as in `lucid.nn.utils`, with no figure read back until asked for."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from lucid._engine import stamp
from lucid._gpu.array import GpuArray
from lucid._gpu.runtime import download, lift, streamed, supported
from lucid._tensor import Tensor, wrap

_FLOAT32 = np.dtype(np.float32)
_SMALLEST_NORMAL = float(np.finfo(np.float32).smallest_normal)
# As in `lucid.nn.utils`.
_NORM_EPS, _SMALLEST_DIVISOR = 1e-7, 1e-6


def in_float32(label: str, array: object, shape: tuple[int, ...]) -> mx.array:
    """The values of a weight, a gradient or a buffer, from either device."""
    array = array if isinstance(array, GpuArray) else np.asarray(array)
    if array.dtype.kind != "f":
        raise TypeError(f"{label} must be float16 or float32, got {array.dtype}")
    if array.shape != shape:
        raise ValueError(f"{label} must have shape {shape}, got {array.shape}")
    return lift(array.value if isinstance(array, GpuArray) else array, _FLOAT32)


def overwrite(array: object, values: mx.array) -> None:
    """Write to an array on either device."""
    if isinstance(array, GpuArray):
        array.assign(lift(values, array.dtype))
    else:
        np.copyto(array, download(values))  # type: ignore[arg-type]
    stamp((array,))  # type: ignore[arg-type]


class Finding(NamedTuple):
    """The clipped gradients, then the figures of a `ClippingReport`."""

    clipped: list[mx.array]
    total_norm: GpuArray
    norms: GpuArray
    ratios: GpuArray | None
    were_clipped: GpuArray


def _norm(x: mx.array, p: float, axes: tuple[int, ...] | None = None) -> mx.array:
    """In units of the largest value, so that no power overflows. The axes stay."""
    if not x.size:
        return mx.sum(x, axes, keepdims=True)
    largest = mx.max(sizes := mx.abs(x), axes, keepdims=True)
    if p == math.inf:
        return largest
    unit = mx.where(mx.isfinite(largest), mx.maximum(largest, _SMALLEST_NORMAL), 1)
    return mx.sum((sizes / unit) ** p, axes, keepdims=True) ** (1 / p) * unit


def _stacked(scalars: Sequence[mx.array]) -> mx.array:
    return mx.stack([each.reshape(()) for each in scalars]) if scalars else mx.zeros(0)


def _norms(arrays: Sequence[mx.array], p: float) -> mx.array:
    return _stacked([_norm(x, p) for x in arrays])


class Gradients:
    """The parameters that have a gradient, each once, and their places in the list."""

    @streamed
    def __init__(
        self,
        parameters: Sequence[Tensor],
        names: Sequence[str] | None,
        chosen: Sequence[bool] | None = None,
    ) -> None:
        places: dict[int, int] = {}
        for place, parameter in enumerate(parameters):
            if not isinstance(parameter, Tensor):
                kind = type(parameter).__name__
                raise TypeError(f"parameters must hold tensors, got {kind} at position {place}")
            if parameter.grad is not None and (chosen is None or chosen[place]):
                supported(parameter.data.dtype)
                places.setdefault(id(parameter), place)
        self.positions = list(places.values())
        self.parameters = [parameters[place] for place in self.positions]
        self.labels = [f"parameter {names[i] if names else i!r}" for i in self.positions]
        self.values = [
            in_float32(f"the gradient of {label}", each.grad, each.shape)
            for label, each in zip(self.labels, self.parameters, strict=True)
        ]

    def weight(self, index: int) -> mx.array:
        parameter = self.parameters[index]
        return in_float32(self.labels[index], parameter.data, parameter.shape)

    @streamed
    def total_norm(self, p: float) -> Tensor:
        """The norm of all gradients as one vector."""
        return wrap(GpuArray(_norm(_norms(self.values, p), p).reshape(())))

    @streamed
    def largest(self) -> np.ndarray[tuple[int], np.dtype[np.float32]]:
        """The largest size in each gradient, on the host."""
        return download(_norms(self.values, math.inf))

    @streamed
    def write(self, values: Sequence[mx.array]) -> None:
        """Put these in the place of the gradients."""
        for parameter, new in zip(self.parameters, values, strict=True):
            if parameter.is_gpu() and not getattr(parameter.grad, "writeable", False):
                parameter.grad = GpuArray(lift(new, parameter.data.dtype))
            elif isinstance(parameter.grad, GpuArray | np.ndarray):
                overwrite(parameter.grad, new)
            else:
                parameter.grad = download(new).astype(parameter.data.dtype)

    @streamed
    def examine(self, method: str, **options: float) -> Finding:
        """What the clipping method of that name makes of the gradients."""
        p = options.pop("norm_type", 2)
        norms = _norms(self.values, p)
        total = _norm(norms, p).reshape(())
        clipped, ratios, flags = getattr(self, f"_{method}")(norms, total, p, **options)
        ratios = None if ratios is None else GpuArray(ratios)
        return Finding(clipped, GpuArray(total), GpuArray(norms), ratios, GpuArray(flags))

    def _weight_norms(self, p: float) -> mx.array:
        return _norms(list(map(self.weight, range(len(self.values)))), p)

    def _by_value(self, *_: object, clip_max: float, clip_min: float) -> tuple[object, ...]:
        flags = _stacked([((x < clip_min) | (x > clip_max)).any() for x in self.values])
        return [mx.clip(x, clip_min, clip_max) for x in self.values], None, flags

    def _by_norm(
        self,
        norms: mx.array,
        total: mx.array,
        p: float,
        *,
        threshold: float,
        use_parameter_norm: bool,
        compute_norm_ratio: bool,
    ) -> tuple[object, ...]:
        weight_norms = self._weight_norms(p)
        limits = threshold * weight_norms if use_parameter_norm else threshold
        factors = mx.where(over := norms > limits, limits / norms, 1)
        clipped = [x * factors[index] for index, x in enumerate(self.values)]
        return clipped, norms / weight_norms if compute_norm_ratio else None, over

    def _by_global_norm(
        self, norms: mx.array, total: mx.array, p: float, *, max_norm: float, eps: float = _NORM_EPS
    ) -> tuple[object, ...]:
        is_within = (total + eps <= max_norm) | (max_norm == math.inf)
        factor = mx.where(is_within, 1, max_norm / (total + eps))
        return [x * factor for x in self.values], None, mx.broadcast_to(~is_within, norms.shape)

    def _adaptive(
        self, norms: mx.array, *_: object, clipping: float, eps: float
    ) -> tuple[object, ...]:
        clipped, flags = [], []
        for index, x in enumerate(self.values):
            axes = tuple(range(1, x.ndim)) or None
            sizes = _norm(x, 2, axes)
            limits = clipping * mx.maximum(_norm(self.weight(index), 2, axes), eps)
            factors = mx.where(sizes > limits, limits / mx.maximum(sizes, _SMALLEST_DIVISOR), 1)
            clipped.append(x * factors)
            flags.append((sizes > limits).any())
        return clipped, norms / self._weight_norms(2), _stacked(flags)
