"""The arithmetic of each clipping method: from the gradients to what must be done with them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lucid._base.arrays import Array
from lucid._kernels import Clips, Gradients, measure_norms
from lucid.nn.utils._clip_grad import NORM_EPS, shrink_factor

__all__: list[str] = []

# NFNets' floor under the gradient norm that it divides by.
_SMALLEST_DIVISOR = 1e-6


class Finding(NamedTuple):
    """The clips to apply, then the report's figures with one entry for each gradient."""

    clips: Clips
    total_norm: float
    norms: Array
    ratios: Array | None
    clipped: Array


def _by_value(gradients: Gradients, clip_max: float, clip_min: float) -> Finding:
    bounds = (clip_min, clip_max)
    total, norms, _, outside = measure_norms(gradients.arrays, 2, bounds=bounds)
    return Finding(Clips(bounds=bounds), total, norms, None, outside)


@np.errstate(all="ignore")
def _by_norm(
    gradients: Gradients,
    threshold: float,
    norm_type: float,
    use_parameter_norm: bool,
    compute_norm_ratio: bool,
) -> Finding:
    total, norms, _, _ = measure_norms(gradients.arrays, norm_type)
    if use_parameter_norm or compute_norm_ratio:
        weight_norms = measure_norms(gradients.weights(), norm_type)[1]
    limits = threshold * weight_norms if use_parameter_norm else threshold
    ratios = norms / weight_norms if compute_norm_ratio else None
    over = norms > limits
    return Finding(Clips(np.where(over, limits / norms, 1.0)), total, norms, ratios, over)


def _by_global_norm(gradients: Gradients, max_norm: float, norm_type: float) -> Finding:
    total, norms, _, _ = measure_norms(gradients.arrays, norm_type)
    factors = np.full(len(norms), shrink_factor(total, max_norm, NORM_EPS))
    return Finding(Clips(factors), total, norms, None, factors != 1)


@np.errstate(all="ignore")
def _adaptive(gradients: Gradients, clipping: float, eps: float) -> Finding:
    weights = list(gradients.weights())
    for index, sparse in gradients.sparse.items():
        weights[index] = weights[index][sparse.rows]
    _, weight_norms, unit_weight_norms, _ = measure_norms(weights, 2, per_unit=True)
    total, norms, unit_norms, _ = measure_norms(gradients.arrays, 2, per_unit=True)
    limits = clipping * np.maximum(unit_weight_norms, eps)
    over = unit_norms > limits
    factors = np.where(over, limits / np.maximum(unit_norms, _SMALLEST_DIVISOR), 1.0)
    units = [len(grad) if grad.ndim > 1 else 1 for grad in gradients.arrays]
    clipped = np.zeros(len(units), bool)
    clipped[np.arange(len(units)).repeat(units)[over]] = True
    return Finding(Clips(factors, per_unit=True), total, norms, norms / weight_norms, clipped)


METHODS: dict[str, Callable[..., Finding]] = {
    "by_value": _by_value,
    "by_norm": _by_norm,
    "by_global_norm": _by_global_norm,
    "adaptive": _adaptive,
}
