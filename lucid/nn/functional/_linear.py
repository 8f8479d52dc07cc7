"""Linear maps."""

from lucid._ops import linear as rules
from lucid._tensor import Tensor, apply, check_tensor

__all__ = ["bilinear", "linear"]


def _check_bias(layer: str, bias: Tensor | None, out_features: int) -> None:
    if bias is not None and check_tensor("bias", bias).shape != (out_features,):
        raise ValueError(f"{layer}: bias must have shape ({out_features},), got {bias.shape}")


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
    _check_bias("linear", bias, out_features)
    return apply(rules.linear, input_, weight, bias)


def bilinear(
    input_1: Tensor, input_2: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Return `input_1 @ weight[i] @ input_2 + bias[i]` for each output `i`, in the weight's dtype.

    Shapes: `input_1` (..., in1), `input_2` (..., in2), `weight` (out, in1, in2), `bias` (out,),
    result (..., out).
    """
    input_1, input_2 = check_tensor("input_1", input_1), check_tensor("input_2", input_2)
    weight = check_tensor("weight", weight)
    if weight.ndim != 3:
        raise ValueError(f"bilinear: weight must have shape (out, in1, in2), got {weight.shape}")
    out_features, in1, in2 = weight.shape
    leading = input_1.shape[:-1]
    if input_1.shape != (*leading, in1) or input_2.shape != (*leading, in2):
        raise ValueError(
            f"bilinear: input_1 and input_2 must have shapes (..., {in1}) and (..., {in2}) with "
            f"the same leading axes, got {input_1.shape} and {input_2.shape}"
        )
    _check_bias("bilinear", bias, out_features)
    return apply(rules.bilinear, input_1, input_2, weight, bias)
