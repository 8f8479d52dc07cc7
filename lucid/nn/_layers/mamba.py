"""The selective state-space layer of Mamba (Gu and Dao, 2023)."""

import math

import numpy as np

from lucid import random
from lucid._base.checks import check_int, check_number, check_optional_flag
from lucid._base.modes import no_grad
from lucid._ops.scans import causal_conv, selective_scan
from lucid._tensor import Tensor, beside
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._layers.conv import Conv1d
from lucid.nn._layers.linear import Linear
from lucid.nn._module import Module
from lucid.nn._parameter import new_parameter
from lucid.nn._timeline import Sequences, Timeline

__all__ = ["Mamba"]


class Mamba(Module):
    """Mamba's mixer, without the norm and the residual connection that models put around it:

        x, z = in_proj(input)
        x = silu(conv1d(x))                        # Causal, and each channel by itself.
        dt, B, C = x_proj(x)
        dt = softplus(dt_proj(dt))
        h' = exp(-dt * exp(A_log)) * h + dt * x * B
        output = out_proj((C @ h' + D * x) * silu(z))

    `x` has `d_inner = expand * d_model` channels, each with `d_state` values in `h`. `dt_rank` is
    `ceil(d_model / 16)` by default, and `dt` starts log-uniform from `dt_min` to `dt_max`. The
    parameters have the names and shapes of the authors' implementation.
    """

    def __init__(
        self,
        d_model: int,
        d_state: int = 16,
        d_conv: int = 4,
        expand: int = 2,
        dt_rank: int | None = None,
        *,
        dt_min: float = 0.001,
        dt_max: float = 0.1,
        bias: bool = False,
        conv_bias: bool = True,
        batch_first: bool = True,
    ) -> None:
        super().__init__()
        self.d_model = check_int("d_model", d_model, 1)
        self.d_state = check_int("d_state", d_state, 1)
        self.d_conv = check_int("d_conv", d_conv, 1)
        self.d_inner = inner = check_int("expand", expand, 1) * self.d_model
        rank = math.ceil(self.d_model / 16) if dt_rank is None else dt_rank
        self.dt_rank = check_int("dt_rank", rank, 1)
        self.dt_min = check_number("dt_min", dt_min, 0, open_low=True, open_high=True)
        self.dt_max = check_number("dt_max", dt_max, self.dt_min, open_high=True)
        self.batch_first = check_optional_flag("batch_first", batch_first)
        conv_bias = check_optional_flag("conv_bias", conv_bias)
        self.A_log = new_parameter(inner, self.d_state)
        self.D = new_parameter(inner)
        self.in_proj = Linear(self.d_model, 2 * inner, bias)
        self.conv1d = Conv1d(inner, inner, self.d_conv, groups=inner, bias=conv_bias)
        self.x_proj = Linear(inner, self.dt_rank + 2 * self.d_state, bias=False)
        self.dt_proj = Linear(self.dt_rank, inner)
        self.out_proj = Linear(inner, self.d_model, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start `A_log`, `D` and the bias of `dt_proj` anew. The sublayers reset the rest."""
        spread = math.log(self.dt_max / self.dt_min)
        dt = self.dt_min * np.exp(spread * random.rand(self.d_inner, dtype=np.float64).data)
        init.constant(self.D, 1)
        with no_grad():
            self.A_log[:] = beside(np.log(np.arange(1, self.d_state + 1)), self.A_log)
            if self.dt_proj.bias is not None:
                # The inverse of softplus.
                self.dt_proj.bias[:] = beside(dt + np.log(-np.expm1(-dt)), self.A_log)

    def forward(
        self, input_: Sequences, state: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Sequences, tuple[Tensor, Tensor]]:
        """Return the output at every step, and the state from which a stream goes on.

        `input_` is (batch, steps, d_model), without `batch_first` (steps, batch, d_model), a single
        sequence (steps, d_model), or a `PackedSequence`. The output has the same form. A state is
        the pair of the convolution's last inputs (batch, d_conv - 1, d_inner) and `h` (batch,
        d_state, d_inner), without the batch axis for a single sequence. None stands for zeros.
        """
        line = Timeline(self, "input_", input_, self.d_model, self.batch_first)
        recent, h = (None, None) if state is None else self._check_state(line, state)
        x, z = self.in_proj(line.data).chunk(2, -1)
        filters = self.conv1d.weight.squeeze(1).T
        x, recent = line.apply(causal_conv, x, filters, self.conv1d.bias, recent)
        x = F.silu(x)
        dt, b, c = self.x_proj(x).split([self.dt_rank, self.d_state, self.d_state], -1)
        dt = F.softplus(self.dt_proj(dt))
        y, h = line.apply(selective_scan, x, dt, -self.A_log.exp().T, b, c, h)
        output = self.out_proj((y + self.D * x) * F.silu(z))
        return line.restored(output, input_), (line.for_caller(recent), line.for_caller(h))

    def _check_state(self, line: Timeline, state: object) -> tuple[Tensor, ...]:
        if not isinstance(state, tuple | list) or len(state) != 2:
            came = (
                f"{len(state)} values" if isinstance(state, tuple | list) else type(state).__name__
            )
            raise TypeError(f"Mamba: state must be the pair that a call returned, got {came}")
        shapes = [(*line.batch_shape, n, self.d_inner) for n in (self.d_conv - 1, self.d_state)]
        return tuple(line.for_ops(line.checked(f"state[{i}]", state[i], shapes[i])) for i in (0, 1))

    def extra_repr(self) -> str:
        sizes = f"{self.d_model}, d_state={self.d_state}, d_conv={self.d_conv}"
        return f"{sizes}, expand={self.d_inner // self.d_model}, batch_first={self.batch_first}"
