"""Gradient norms and clipping as functions.

They take a module, a tensor, or an iterable of tensors or of (name, tensor) pairs. Parameters
without a gradient are passed over, and one that is listed twice counts once.
"""

import math
from collections.abc import Callable

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_number, check_optional_flag
from lucid._engine import stamp
from lucid._kernels import Clips, Gradients, measure_norms
from lucid._tensor import Tensor, wrap
from lucid.nn.utils._parameter_lists import Parameters, gpu_gradients, list_parameters

__all__ = ["clip_grad_norm", "clip_grad_value", "get_total_norm", "grad_norm"]

NORM_EPS = 1e-7
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_SMALLEST_FLOAT32 = float(np.finfo(np.float32).smallest_normal)


def check_norm_type(norm_type: float | str) -> float:
    """Return the p of a p-norm: a positive number, or infinity, also as "inf"."""
    if isinstance(norm_type, str) and norm_type == "inf":
        return math.inf
    return check_number("norm_type", norm_type, 0, open_low=True)


def shrink_factor(norm: float, max_norm: float, eps: float) -> float:
    """What brings `norm` down to `max_norm`: 1 if it is within the limit, and NaN if it is NaN."""
    if norm + eps <= max_norm or max_norm == math.inf:
        return 1.0
    return max_norm / (norm + eps)


def _as_tensor(norm: float, gradients: Gradients) -> Tensor:
    needs_range = 0 < norm < _SMALLEST_FLOAT32 or _LARGEST_FLOAT32 < norm < math.inf
    return wrap(np.array(norm, np.float64 if gradients.has_float64 or needs_range else np.float32))


def _nonfinite_error(largest: Array, label_of: Callable[[int], str], norm: float) -> RuntimeError:
    culprits = np.flatnonzero(~np.isfinite(largest))
    if not len(culprits):
        return RuntimeError(
            f"the gradients are finite, but their total norm overflows {largest.dtype}"
        )
    first = culprits[0]
    others = f" (and {len(culprits) - 1} more are not finite)" if len(culprits) > 1 else ""
    return RuntimeError(
        f"the total norm must be finite to clip by it, got {norm}: the gradient of "
        f"{label_of(first)} holds {largest[first]}{others}"
    )


def get_total_norm(parameters: Parameters, norm_type: float = 2) -> Tensor:
    """Return the norm of all the parameters' gradients, taken as one vector.

    The result is a scalar: float64 if a gradient is, or if float32 cannot hold it, else float32.
    Nothing overflows or underflows on the way. `norm_type` is any positive number or infinity.
    """
    listed = list_parameters("parameters", parameters)
    if on_gpu := gpu_gradients(*listed):
        return on_gpu.total_norm(check_norm_type(norm_type))
    gradients = Gradients(*listed)
    return _as_tensor(measure_norms(gradients.arrays, check_norm_type(norm_type))[0], gradients)


def grad_norm(parameters: Parameters, norm_type: float = 2) -> Tensor:
    """Return the norm of all the parameters' gradients; the same as `get_total_norm`."""
    return get_total_norm(list_parameters("parameters", parameters)[0], norm_type)


def clip_grad_norm(
    parameters: Parameters,
    max_norm: float,
    norm_type: float = 2,
    eps: float = NORM_EPS,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Multiply all gradients in place by `min(1, max_norm / (norm + eps))`, and return the norm.

    `norm` is `get_total_norm` before clipping. If it is NaN, every gradient becomes NaN. With
    `error_if_nonfinite`, a NaN or infinite norm instead raises a RuntimeError that names the
    parameter, and no gradient changes.
    """
    max_norm = check_number("max_norm", max_norm, 0)
    eps = check_number("eps", eps, 0, open_high=True)
    p = check_norm_type(norm_type)
    error_if_nonfinite = check_optional_flag("error_if_nonfinite", error_if_nonfinite)
    listed = list_parameters("parameters", parameters)
    if on_gpu := gpu_gradients(*listed):
        found = on_gpu.examine("by_global_norm", norm_type=p, max_norm=max_norm, eps=eps)
        if error_if_nonfinite and not math.isfinite(norm := float(found.total_norm)):
            raise _nonfinite_error(on_gpu.largest(), on_gpu.labels.__getitem__, norm)
        on_gpu.write(found.clipped)
        return Tensor(found.total_norm)
    gradients = Gradients(*listed, writable=True)
    norm = measure_norms(gradients.arrays, p)[0]
    if error_if_nonfinite and not math.isfinite(norm):
        largest = measure_norms(gradients.arrays, math.inf)[1]
        raise _nonfinite_error(largest, gradients.label_of, norm)
    factor = shrink_factor(norm, max_norm, eps)
    if factor != 1:
        stamp(Clips(np.full(len(gradients.arrays), factor)).apply(gradients.arrays))
    return _as_tensor(norm, gradients)


def clip_grad_value(parameters: Parameters, clip_value: float) -> None:
    """Clamp all gradients in place to `[-clip_value, clip_value]`. NaN stays NaN."""
    limit = check_number("clip_value", clip_value, 0)
    listed = list_parameters("parameters", parameters)
    if on_gpu := gpu_gradients(*listed):
        on_gpu.write(on_gpu.examine("by_value", clip_max=limit, clip_min=-limit).clipped)
    else:
        stamp(Clips(bounds=(-limit, limit)).apply(Gradients(*listed, writable=True).arrays))
