"""Functions of `nn.functional` as the package itself has them, with other orders of arguments."""

from collections.abc import Callable, Sequence

from lucid.torch._tensor import Tensor
from lucid.torch._types import DTYPES
from lucid.torch.nn import functional as F
from lucid.torch.nn.functional._recurrent import run_cell
from lucid.torch.nn.utils._norms import weight_from

_MODES, _PADDINGS = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
Maybe = Tensor | None


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`."""
    return F.dropout(input, p, train)


def dropout_(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`, in place."""
    return F.dropout(input, p, train, True)


def embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`nn.functional.embedding`. A negative `padding_idx` means none."""
    padding = None if padding_idx < 0 else padding_idx
    return F.embedding(indices, weight, padding, None, 2.0, scale_grad_by_freq, sparse)


def batch_norm(
    input: Tensor,
    weight: Maybe,
    bias: Maybe,
    running_mean: Maybe,
    running_var: Maybe,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.batch_norm`."""
    return F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Maybe = None,
    bias: Maybe = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    """`nn.functional.layer_norm`."""
    return F.layer_norm(input, normalized_shape, weight, bias, eps)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Maybe = None,
    bias: Maybe = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    """`nn.functional.group_norm`."""
    return F.group_norm(input, num_groups, weight, bias, eps)


def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`nn.functional.grid_sample`, with its modes by number."""
    mode, padding = _MODES[interpolation_mode], _PADDINGS[padding_mode]
    return F.grid_sample(input, grid, mode, padding, align_corners)


grid_sampler_2d = grid_sampler_3d = grid_sampler


def lstm_cell(
    input: Tensor,
    hx: Sequence[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Maybe = None,
    b_hh: Maybe = None,
) -> tuple[Tensor, Tensor]:
    """The step of an `nn.LSTMCell` with these weights."""
    return run_cell(input, tuple(hx), w_ih, w_hh, b_ih, b_hh, "LSTM")


def _cell(mode: str) -> Callable[..., Tensor]:
    def step(
        input: Tensor,
        hx: Tensor,
        w_ih: Tensor,
        w_hh: Tensor,
        b_ih: Maybe = None,
        b_hh: Maybe = None,
    ) -> Tensor:
        """The step of a cell with these weights."""
        return run_cell(input, hx, w_ih, w_hh, b_ih, b_hh, mode)

    return step


gru_cell, rnn_tanh_cell, rnn_relu_cell = map(_cell, ("GRU", "RNN_TANH", "RNN_RELU"))


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return weight_from(g, v, dim)


def _softmax(input: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return (input.float() if half_to_float else input).softmax(dim)


def _shape_as_tensor(input: Tensor) -> Tensor:
    return input.new_tensor(input.shape, dtype=DTYPES["int64"], device="cpu")
