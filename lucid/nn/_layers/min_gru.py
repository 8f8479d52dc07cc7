"""minGRU (Feng et al., 2024)."""

from lucid._base.checks import (
    check_int,
    check_layers,
    check_number,
    check_optional_flag,
)
from lucid._base.dtypes import default_float
from lucid._functions.joining import concatenate, stack
from lucid._ops.scans import min_gru
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._containers import ModuleList
from lucid.nn._layers.linear import Linear
from lucid.nn._module import Module
from lucid.nn._timeline import Sequences, Timeline

__all__ = ["MinGRU"]


class MinGRU(Module):
    """Gated recurrent layers whose gates ignore the state, so that all steps share one product:

        c, z = W_c x + b_c, sigmoid(W_z x + b_z)
        h' = (1 - z) * h + z * c

    The arguments and shapes are those of `GRU`. `positive` is the paper's log-space variant, which
    replaces `c` by `c + 1/2`, or below zero by `sigmoid(c)`. `layers[k * directions + d]` is the
    `Linear` of layer k and direction d, with the rows for `c` first.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        positive: bool = False,
    ) -> None:
        super().__init__()
        self.input_size = check_int("input_size", input_size, 1)
        self.hidden_size = check_int("hidden_size", hidden_size, 1)
        self.bias = check_optional_flag("bias", bias)
        self.batch_first = check_optional_flag("batch_first", batch_first)
        self.dropout = check_number("dropout", dropout, 0, 1)
        self.bidirectional = check_optional_flag("bidirectional", bidirectional)
        self.positive = check_optional_flag("positive", positive)
        directions = 1 + self.bidirectional
        between = directions * self.hidden_size
        upper_bytes = 0 if num_layers == 1 else 2 * between**2 * default_float().itemsize
        self.num_layers = check_layers("num_layers", num_layers, 1, upper_bytes)
        self.layers = ModuleList(
            Linear(size, 2 * self.hidden_size, self.bias)
            for size in [self.input_size] + [between] * (self.num_layers - 1)
            for _ in range(directions)
        )

    def forward(self, input_: Sequences, hx: Tensor | None = None) -> tuple[Sequences, Tensor]:
        """Return the last layer's output at every step, and the final state, as `GRU` does."""
        line: Timeline = Timeline(self, "input_", input_, self.input_size, self.batch_first)
        if hx is not None:
            hx = line.checked("hx", hx, (len(self.layers), *line.batch_shape, self.hidden_size))
        x, directions, finals = line.data, 1 + self.bidirectional, []
        for first in range(0, len(self.layers), directions):
            x, outputs = F.dropout(x, self.dropout, self.training) if first else x, []
            for k in range(first, first + directions):
                initial = None if hx is None else line.for_ops(hx[k])
                output, final = line.apply(
                    min_gru, self.layers[k](x), initial, reverse=k > first, positive=self.positive
                )
                outputs.append(output)
                finals.append(line.for_caller(final))
            x = concatenate(outputs, -1) if self.bidirectional else outputs[0]
        return line.restored(x, input_), stack(finals)

    def extra_repr(self) -> str:
        options = "batch_first", "dropout", "bidirectional", "positive"
        changed = [f"{name}={getattr(self, name)}" for name in options if getattr(self, name)]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])
