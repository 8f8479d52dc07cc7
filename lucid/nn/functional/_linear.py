"""Linear maps."""

from lucid._ops import linear as rules
from lucid._tensor import Tensor, apply, check_tensor

__all__ = ["linear"]


def linear(input_: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input_ @ weight.T + bias`, in the weight's dtype.

    Shapes: `input_` (..., in), `weight` (out, in), `bias` (out,), result (..., out).
    """
    input_, weight = check_tensor("input_", input_), check_tensor("weight", weight)
    if weight.ndim != 2:
        raise ValueError(f"linear: weight must have shape (out, in), got {weight.shape}")
    out_features, in_features = weight.shape
    if input_.shape[-1:] != (in_features,):
        raise ValueError(f"linear: input_ must have shape (..., {in_features}), got {input_.shape}")
    if bias is not None:
        bias = check_tensor("bias", bias)
        if bias.shape != (out_features,):
            raise ValueError(f"linear: bias must have shape ({out_features},), got {bias.shape}")
    return apply(rules.linear, input_, weight, bias)
