"""Recurrent layers over whole sequences."""

from collections.abc import Iterable
from typing import cast

from lucid._base.checks import (
    check_choice,
    check_int,
    check_layers,
    check_number,
    check_optional_flag,
    check_room,
)
from lucid._base.dtypes import default_float
from lucid._functions.joining import concatenate
from lucid._ops.dropout import random_key
from lucid._ops.recurrent import WEIGHT_NAMES, recurrent_stack
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn import functional as F
from lucid.nn._containers import ModuleList
from lucid.nn._layers.dropout import drop_for_all_steps
from lucid.nn._packed import PackedSequence, checked_fields, new_pack
from lucid.nn._recurrent_weights import GATES, RecurrentWeights, check_state
from lucid.nn._torch_names import TorchNamed

__all__ = ["GRU", "LSTM", "RNN", "RNNBase"]

# An LSTM's state is the pair (h, c).
State = Tensor | tuple[Tensor, ...]

_DEFAULTS = {
    "num_layers": 1,
    "bias": True,
    "batch_first": False,
    "dropout": 0.0,
    "bidirectional": False,
    "proj_size": 0,
    "weight_dropout": 0.0,
    "variational_dropout": 0.0,
}


class RNNBase(TorchNamed):
    """A stack of recurrent layers; `mode` is "RNN_TANH", "RNN_RELU", "GRU" or "LSTM".

    Layer k has `layers.{k}.weight_ih` (gates * hidden_size, its input size), `weight_hh`, `bias_ih`
    and `bias_hh`, and with `proj_size` also `weight_hr`. With `bidirectional` each has a twin whose
    name ends in `_reverse`. All start uniform in ±1 / sqrt(hidden_size). In training, `dropout`
    acts on the output of every layer but the last. `weight_dropout` acts on each `weight_hh`, with
    one mask for a call, and `variational_dropout` on the input of every layer, with one mask for
    all steps of a sequence.
    """

    weight_dropout = variational_dropout = 0.0  # For pickles that lack them.

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        *,
        weight_dropout: float = 0.0,
        variational_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.mode = check_choice("mode", mode, GATES)
        self.input_size = check_int("input_size", input_size, 1)
        self.hidden_size = check_int("hidden_size", hidden_size, 1)
        self.num_layers = check_layers("num_layers", num_layers)
        self.bias, self.batch_first = (
            check_optional_flag("bias", bias),
            check_optional_flag("batch_first", batch_first),
        )
        self.dropout = check_number("dropout", dropout, 0, 1)
        self.weight_dropout = check_number("weight_dropout", weight_dropout, 0, 1)
        self.variational_dropout = check_number("variational_dropout", variational_dropout, 0, 1)
        self.bidirectional = check_optional_flag("bidirectional", bidirectional)
        self.proj_size = check_int("proj_size", proj_size, 0, self.hidden_size - 1)
        if proj_size and mode != "LSTM":
            raise ValueError(f"proj_size must be 0 except in an LSTM, got {proj_size} for {mode}")
        between = (1 + self.bidirectional) * (self.proj_size or self.hidden_size)
        weights = (1 + self.bidirectional) * GATES[mode] * self.hidden_size * between
        check_room(
            "num_layers", num_layers, (self.num_layers - 1) * weights * default_float().itemsize
        )
        self.layers = ModuleList(
            RecurrentWeights(
                mode, size, self.hidden_size, self.bias, self.proj_size, self.bidirectional
            )
            for size in [self.input_size] + [between] * (self.num_layers - 1)
        )

    def _torch_names(self) -> dict[str, list[str]]:
        return {
            f"{stem}_l{number}{reverse}": [f"layers.{number}.{stem}{reverse}"]
            for number, layer in enumerate(self.layers)
            for stem, reverse in layer._weight_names()
        }

    def reset_parameters(self) -> None:
        for layer in self.layers:
            layer.reset_parameters()

    def forward(
        self, input_: Tensor | PackedSequence, hx: State | None = None
    ) -> tuple[Tensor | PackedSequence, State]:
        """Return the last layer's output at every step, and the final state.

        `input_` is (steps, batch, input_size), with `batch_first` (batch, steps, input_size), a
        single sequence (steps, input_size), or a `PackedSequence`. The output has the same form,
        with the directions side by side. A state is (layers * directions, batch, size), in the
        caller's order and without the batch axis for a single sequence. `hx` is the initial one,
        zero if None; an LSTM's is the pair (h, c).
        """
        if isinstance(input_, PackedSequence):
            sizes, order, packing = checked_fields(input_)
            shape = input_.data.shape
            if len(shape) != 2 or shape[1] != self.input_size:
                raise self._shape_error("the pack's data", shape, "rows")
            output, state = self._run(input_.data, hx, (packing.batch,), sizes, order)
            return new_pack(output, *input_[1:]), state

        input_ = check_tensor("input_", input_)
        shape = input_.data.shape
        if len(shape) not in (2, 3) or shape[-1] != self.input_size:
            axes = "batch, steps" if self.batch_first else "steps, batch"
            raise self._shape_error("input_", shape, axes, "steps")
        return self._run(input_, hx, () if len(shape) == 2 else (shape[not self.batch_first],))

    def _shape_error(self, name: str, shape: tuple[int, ...], *leading_axes: str) -> ValueError:
        forms = " or ".join(f"({axes}, {self.input_size})" for axes in leading_axes)
        return ValueError(f"{type(self).__name__}: {name} must have shape {forms}, got {shape}")

    def _run(
        self,
        x: Tensor,
        hx: State | None,
        batch: tuple[int, ...],
        batch_sizes: Tensor | None = None,
        order: Tensor | None = None,
    ) -> tuple[Tensor, State]:
        layers = tuple(cast("Iterable[RecurrentWeights]", self.layers))
        directions, is_lstm = 1 + self.bidirectional, self.mode == "LSTM"
        h0 = c0 = None
        if hx is not None:
            leading, hidden = (len(layers) * directions, *batch), self.hidden_size
            c_shape = (*leading, hidden) if is_lstm else None
            h0, c0 = check_state(self, hx, (*leading, self.proj_size or hidden), c_shape)
            if not batch:
                h0, c0 = (None if state is None else state.unsqueeze(1) for state in (h0, c0))
        weights = []
        for layer in layers:
            weights += layer._operands()
        if self.training and self.weight_dropout:
            for position in range(WEIGHT_NAMES.index("weight_hh"), len(weights), len(WEIGHT_NAMES)):
                weights[position] = F.dropout(
                    cast("Tensor", weights[position]), self.weight_dropout
                )
        run = self._layer_by_layer if self.training and self.variational_dropout else self._stack
        outputs = run(x, h0, c0, batch_sizes, order, weights, len(layers))
        final = outputs[1:] if batch else tuple([state.squeeze(1) for state in outputs[1:]])
        return outputs[0], (final if is_lstm else final[0])

    def _stack(
        self,
        x: Tensor,
        h0: Tensor | None,
        c0: Tensor | None,
        batch_sizes: Tensor | None,
        order: Tensor | None,
        weights: list[Tensor | None],
        depth: int,
    ) -> tuple[Tensor, ...]:
        """The output and the final states of `depth` layers, from one op."""
        keys = None
        if self.training and self.dropout and depth > 1:
            keys = apply(random_key, shape=(depth - 1,))
        return apply(
            recurrent_stack,
            *(x, h0, c0, batch_sizes, order, keys, *weights),
            mode=self.mode,
            directions=1 + self.bidirectional,
            dropout=0.0 if keys is None else self.dropout,
            batch_first=bool(self.batch_first),
        )

    def _layer_by_layer(
        self,
        x: Tensor,
        h0: Tensor | None,
        c0: Tensor | None,
        batch_sizes: Tensor | None,
        order: Tensor | None,
        weights: list[Tensor | None],
        depth: int,
    ) -> tuple[Tensor, ...]:
        """`_stack`, with variational dropout before each layer."""
        directions, each, finals = 1 + self.bidirectional, len(weights) // depth, []
        for layer in range(depth):
            x = F.dropout(x, self.dropout, training=layer > 0)
            if batch_sizes is None:
                x = drop_for_all_steps(x, self.variational_dropout, self.batch_first)
            else:
                pack = new_pack(x, batch_sizes, order)
                x = drop_for_all_steps(pack, self.variational_dropout, False).data
            passes = slice(layer * directions, (layer + 1) * directions)
            h, c = (None if state is None else state[passes] for state in (h0, c0))
            own = weights[layer * each : (layer + 1) * each]
            x, *states = self._stack(x, h, c, batch_sizes, order, own, 1)
            finals.append(states)
        return x, *[concatenate(parts) for parts in zip(*finals, strict=True)]

    def extra_repr(self) -> str:
        changed = [f"{k}={getattr(self, k)}" for k, v in _DEFAULTS.items() if getattr(self, k) != v]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


class RNN(RNNBase):
    """Elman layers: `h' = f(W_ih x + b_ih + W_hh h + b_hh)`, where `f` is "tanh" or "relu".

    See `RNNBase` for the weights and `RNNBase.forward` for the shapes.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        weight_dropout: float = 0.0,
        variational_dropout: float = 0.0,
    ) -> None:
        mode = f"RNN_{check_choice('nonlinearity', nonlinearity, ('tanh', 'relu')).upper()}"
        super().__init__(
            *(mode, input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional),
            weight_dropout=weight_dropout,
            variational_dropout=variational_dropout,
        )
        self.nonlinearity = nonlinearity

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, nonlinearity={self.nonlinearity!r}"


class GRU(RNNBase):
    """Gated recurrent layers, with gates in the order r, z, n:

        r, z = sigmoid(W_i x + b_i + W_h h + b_h)
        n = tanh(W_in x + b_in + r * (W_hn h + b_hn))
        h' = (1 - z) * n + z * h

    See `RNNBase` for the weights and `RNNBase.forward` for the shapes.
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
        *,
        weight_dropout: float = 0.0,
        variational_dropout: float = 0.0,
    ) -> None:
        super().__init__(
            *("GRU", input_size, hidden_size, num_layers),
            *(bias, batch_first, dropout, bidirectional),
            weight_dropout=weight_dropout,
            variational_dropout=variational_dropout,
        )


class LSTM(RNNBase):
    """Long short-term memory layers, with gates in the order i, f, g, o:

        i, f, g, o = W_ih x + b_ih + W_hh h + b_hh
        c' = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h' = sigmoid(o) * tanh(c')

    With `proj_size`, `h'` is then multiplied by `weight_hr` (proj_size, hidden_size).
    See `RNNBase` for the weights and `RNNBase.forward` for the shapes.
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
        proj_size: int = 0,
        *,
        weight_dropout: float = 0.0,
        variational_dropout: float = 0.0,
    ) -> None:
        super().__init__(
            "LSTM",
            input_size,
            hidden_size,
            num_layers,
            bias,
            batch_first,
            dropout,
            bidirectional,
            proj_size,
            weight_dropout=weight_dropout,
            variational_dropout=variational_dropout,
        )
