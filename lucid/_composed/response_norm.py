"""Global response normalization."""

from lucid._base.dtypes import compute_dtype, floating
from lucid._composed.image_norm import per_channel
from lucid._composed.table import composition
from lucid._functions.elementwise import where
from lucid._ops import response_norm as ops
from lucid._tensor import Tensor


@composition(ops.global_response_norm)
def _global_response_norm(x: Tensor, gamma: Tensor, beta: Tensor, *, eps: float) -> Tensor:
    x = x.astype(compute_dtype(gamma.data.dtype))
    squares = x.square().sum(tuple(range(2, x.ndim)), keepdims=True)
    # The norm of an all-zero channel has no slope; it counts as flat.
    is_zero = squares == 0
    norms = where(is_zero, 0, where(is_zero, 1, squares).sqrt())
    shares = norms / (norms.mean(1, keepdims=True) + eps)
    out = x * (per_channel(gamma, x) * shares + 1) + per_channel(beta, x)
    return out.astype(floating(gamma.data.dtype))
