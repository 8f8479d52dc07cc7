"""Linear maps, convolutions and embeddings."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lucid
from lucid import Tensor
from lucid._ops.linear import linear as linear_op
from lucid._tensor import apply
from lucid.nn import functional as L
from lucid.nn.functional._conv import convolve, convolve_transposed
from lucid.nn.functional._windows import check_sizes
from lucid.torch._bridge import PLAIN_TENSORS, translated, wrap
from lucid.torch._errors import refuse

__all__ = [
    "bilinear",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "embedding",
    "embedding_bag",
    "linear",
    "one_hot",
]

Sizes = int | Sequence[int]
FLOAT32 = np.dtype(np.float32)


def check_same_dtype(input: Tensor, weight: Tensor, name: str = "weight") -> None:
    """Plain lucid would cast the input, and PyTorch's users rely on the error."""
    if input.data.dtype != weight.data.dtype:
        raise RuntimeError(
            f"input and {name} must have one dtype, got {input.data.dtype} and {weight.data.dtype}"
        )


def check_indices(name: str, indices: Tensor) -> Tensor:
    """Return `indices`, if they are integers."""
    if indices.data.dtype.kind not in "iu":
        raise RuntimeError(f"{name} must hold integers, got {indices.data.dtype}")
    return indices


def _with_usual_call(general: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(general)
    def linear(input: Any, weight: Any, bias: Any = None) -> Any:
        if type(input) in PLAIN_TENSORS and type(weight) in PLAIN_TENSORS:
            x, w = input._lucid, weight._lucid
            b = bias._lucid if type(bias) in PLAIN_TENSORS else None
            if (
                x.data.dtype is w.data.dtype is FLOAT32
                and (shape := w.data.shape)[1:] == x.data.shape[-1:] != ()
                and (bias is None or (b is not None and b.data.shape == shape[:1]))
            ):
                return wrap(apply(linear_op, x, w, b))
        return general(input, weight, bias)

    return linear


@_with_usual_call
@translated
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    check_same_dtype(input, weight)
    if weight.ndim != 2 or weight.data.dtype.kind != "f":
        out = input @ (weight if weight.ndim == 1 else weight.mT)
    elif bias is None or bias.shape == weight.shape[:1]:
        return L.linear(input, weight, bias)
    else:
        out = L.linear(input, weight)
    return out if bias is None else out + bias


@translated
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    refuse("bilinear", integer_input=input1.data.dtype.kind in "biu")
    return L.bilinear(input1, input2, weight, bias)


def _conv(dims: int) -> Callable[..., Any]:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        check_same_dtype(input, weight)
        kind = input.data.dtype.kind
        refuse(f"conv{dims}d", complex_input=kind == "c", integer_input=kind in "biu")
        if (
            isinstance(padding, str)
            and padding == "same"
            and max(check_sizes("stride", stride, dims)) > 1
        ):
            raise RuntimeError(f"padding='same' needs a stride of 1, got {stride}")
        return convolve(dims, input, weight, bias, stride, padding, dilation, groups)

    conv.__qualname__ = f"conv{dims}d"
    return translated(conv, conv.__qualname__)


def _conv_transpose(dims: int) -> Callable[..., Any]:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        check_same_dtype(input, weight)
        refuse(f"conv_transpose{dims}d", integer_input=input.data.dtype.kind in "biu")
        options = stride, padding, output_padding, dilation, groups
        return convolve_transposed(dims, input, weight, bias, *options)

    conv.__qualname__ = f"conv_transpose{dims}d"
    return translated(conv, conv.__qualname__)


conv1d, conv2d, conv3d = map(_conv, (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_conv_transpose, (1, 2, 3))


def _with_mean_gradients(weight: Tensor, input: Tensor) -> Tensor:
    """The same values, with each row's gradient divided by how often `input` names the row."""
    counts = input.ravel().bincount(minlength=weight.shape[0]).maximum(1).astype(weight.dtype)
    return weight.detach() + (weight - weight.detach()) / counts[:, None]


@translated
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    check_indices("input", input)
    if scale_grad_by_freq:
        if max_norm is not None:
            L.embedding(input, weight, None, max_norm, norm_type)
        return L.embedding(input, _with_mean_gradients(weight, input), padding_idx)
    return L.embedding(input, weight, padding_idx, max_norm, norm_type, sparse=bool(sparse))


@translated
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    if input.data.dtype.kind == "f" and weight.data.dtype.kind == "i":  # The old order.
        input, weight = weight, input
    refuse("embedding_bag", scale_grad_by_freq=scale_grad_by_freq)
    return L.embedding_bag(
        check_indices("input", input),
        weight,
        offsets,
        max_norm=max_norm,
        norm_type=norm_type,
        mode=mode,
        sparse=sparse,
        per_sample_weights=per_sample_weights,
        include_last_offset=include_last_offset,
        padding_idx=padding_idx,
    )


@translated
def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    try:
        return L.one_hot(check_indices("input", input), int(num_classes), lucid.Int64)
    except IndexError as error:
        raise RuntimeError(str(error)) from None
