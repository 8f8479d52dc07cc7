"""Batch, instance and group normalisation. Results and gradients are channels-last in memory."""

from lucid import _kernels
from lucid._ops.staging import computable, stored_as
from lucid._rules import Array, Grads, Needs, Result, flops

__all__ = ["image_norm"]


@flops(lambda out, *arrays, measured, **options: (5 if measured else 2) * out.size)
def image_norm(
    needs: Needs,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    *,
    moments: Array,
    measured: bool,
    eps: float,
) -> Result:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, in the weight's dtype.

    `moments` is a float64 array (2, samples, groups) of means and variances, where one sample
    stands for the whole batch. If `measured`, the rule fills it. It must not change afterwards.
    """
    dtype = x.dtype if weight is None else weight.dtype
    x = _kernels.channels_last(computable(x, dtype))
    out = _kernels.normalize_channels(x, weight, bias, moments, measured, eps)

    def vjp(grad: Array) -> Grads:
        return _kernels.normalize_channels_backward(
            grad, x, weight, moments, measured, eps, needs[0]
        )

    return stored_as(out, dtype), vjp, (x, weight)
