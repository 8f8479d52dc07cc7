"""Global response normalization, from ConvNeXt V2 (Woo et al., 2023)."""

import numpy as np

from lucid._dtypes import compute_dtype
from lucid._rules import Array, Grads, Needs, Result

__all__ = ["global_response_norm"]


def global_response_norm(
    needs: Needs, x: Array, gamma: Array, beta: Array, *, eps: float
) -> Result:
    """`gamma * x * share + beta + x`, where a share is a channel's norm over the mean norm."""
    dtype = compute_dtype(gamma.dtype)
    values = x.astype(dtype, copy=False)
    spatial = tuple(range(2, x.ndim))
    per_channel = (1, x.shape[1]) + (1,) * len(spatial)
    gamma_shape, beta_shape, gain = gamma.shape, beta.shape, gamma.reshape(per_channel)

    def total(terms: Array) -> Array:
        return np.add.reduce(terms, spatial, np.float64, keepdims=True)

    norms = np.sqrt(total(np.square(values)))
    mean_norm = norms.sum(1, keepdims=True) / max(x.shape[1], 1) + eps
    shares = norms / mean_norm
    factors = (gain * shares + 1).astype(dtype)
    out = values * factors
    out += beta.reshape(per_channel)
    if gamma.dtype.kind == "f":
        out = out.astype(gamma.dtype, copy=False)

    def vjp(grad: Array) -> Grads:
        grad_factors = total(grad * values)
        grad_x = None
        if needs[0]:
            grad_shares = grad_factors * gain
            grad_norms = (grad_shares - (grad_shares * shares).mean(1, keepdims=True)) / mean_norm
            # The norm of an all-zero channel has no slope; it counts as flat.
            pull = np.divide(grad_norms, norms, out=np.zeros_like(norms), where=norms != 0)
            grad_x = values * pull.astype(dtype)
            grad_x += grad * factors
        grad_gamma = (grad_factors * shares).sum(0).reshape(gamma_shape)
        return grad_x, grad_gamma, total(grad).sum(0).reshape(beta_shape) if needs[2] else None

    return out, vjp, (values, gamma)
