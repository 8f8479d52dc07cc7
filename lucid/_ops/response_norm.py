"""Global response normalization, from ConvNeXt V2 (Woo et al., 2023)."""

import numpy as np

from lucid._base.arrays import Array, cast, sum_over
from lucid._base.dtypes import compute_dtype, floating
from lucid._ops import maps
from lucid._ops.ranges import norm_factors, widest
from lucid._ops.record import Grads, Needs, Result, op

__all__ = ["global_response_norm"]


@op(ignores=(2,))
@np.errstate(all="ignore")
def global_response_norm(
    needs: Needs, x: Array, gamma: Array, beta: Array, *, eps: float
) -> Result:
    """`gamma * x * share + beta + x`, where a share is a channel's norm over the mean norm."""
    dtype = compute_dtype(gamma.dtype)
    values = cast(x, dtype)
    spatial = tuple(range(2, x.ndim))
    per_channel = (1, x.shape[1]) + (1,) * len(spatial)
    gamma_shape, beta_shape, gain = gamma.shape, beta.shape, gamma.reshape(per_channel)

    def total(terms: Array) -> Array:
        return sum_over(terms, spatial).astype(np.float64)

    unit, norms = norm_factors(values, spatial, 2)
    norms = widest(norms) * (1 if unit is None else unit)
    mean_norm = norms.sum(1, keepdims=True) / max(x.shape[1], 1) + eps
    shares = norms / mean_norm
    factors = (gain * shares + 1).astype(dtype)
    out = maps.add(maps.multiply(values, factors), cast(beta, dtype).reshape(per_channel))

    @np.errstate(all="ignore")
    def vjp(grad: Array) -> Grads:
        grad = cast(grad, dtype)
        if unit is None:
            grad_factors = total(maps.multiply(grad, values))
        else:
            grad_factors = total(maps.multiply(grad, maps.divide(values, unit))) * unit
        grad_x = None
        if needs[0]:
            grad_shares = grad_factors * gain
            grad_norms = (grad_shares - (grad_shares * shares).mean(1, keepdims=True)) / mean_norm
            # The norm of an all-zero channel has no slope; it counts as flat.
            pull = np.divide(grad_norms, norms, out=np.zeros_like(norms), where=norms != 0)
            through_norms = maps.multiply(values, pull.astype(dtype))
            grad_x = maps.add(through_norms, maps.multiply(grad, factors))
        grad_gamma = (grad_factors * shares).sum(0).reshape(gamma_shape)
        return grad_x, grad_gamma, total(grad).sum(0).reshape(beta_shape) if needs[2] else None

    return cast(out, floating(gamma.dtype)), vjp, (values, gamma)
