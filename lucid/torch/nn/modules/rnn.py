"""Recurrent layers and cells."""

from typing import Any

from lucid._ops.recurrent import WEIGHT_NAMES
from lucid.nn._recurrent_weights import GATES
from lucid.torch._tensor import Tensor
from lucid.torch.nn.common_types import Device, DType
from lucid.torch.nn.functional._dropout import check_probability
from lucid.torch.nn.functional._recurrent import run_cell, run_stack
from lucid.torch.nn.modules._layer import Layer, draw_by_fan, listed
from lucid.torch.nn.parameter import new_parameter
from lucid.torch.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

# An LSTM's state is the pair (h, c).
State = Tensor | tuple[Tensor, Tensor]
_Shape = tuple[int, ...]


def _elman_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class RNNBase(Layer):
    """A stack of recurrent layers, which runs as one op."""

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
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        if mode not in GATES:
            raise ValueError(f"mode must be one of {tuple(GATES)}, got {mode!r}")
        if min(input_size, hidden_size, num_layers) <= 0:
            raise ValueError(
                f"sizes must be positive, got {input_size=}, {hidden_size=} and {num_layers=}"
            )
        if proj_size and not (mode == "LSTM" and 0 < proj_size < hidden_size):
            raise ValueError(
                f"proj_size must be 0, or in an LSTM less than hidden_size, got {proj_size}"
            )
        self._start_with(mode=mode, input_size=input_size, hidden_size=hidden_size, bias=bias)
        self.num_layers, self.bidirectional, self.proj_size = num_layers, bidirectional, proj_size
        self.batch_first, self.dropout = batch_first, float(check_probability(dropout))
        rows, width = GATES[mode] * hidden_size, proj_size or hidden_size
        suffixes = ("", "_reverse") if bidirectional else ("",)
        optional = *[(rows,) if bias else None] * 2, (proj_size, hidden_size) if proj_size else None
        # The name and shape of each operand of the op, with no shape for those left out.
        self._weight_slots = [
            (f"{stem}_l{layer}{suffix}", shape)
            for layer, size in enumerate([input_size] + [len(suffixes) * width] * (num_layers - 1))
            for suffix in suffixes
            for stem, shape in zip(
                WEIGHT_NAMES, [(rows, size), (rows, width), *optional], strict=True
            )
        ]
        names = self._flat_weights_names = [name for name, shape in self._weight_slots if shape]
        count = len(names) // (num_layers * len(suffixes))
        self._all_weights = [names[first : first + count] for first in range(0, len(names), count)]
        for name, shape in self._weight_slots:
            if shape:
                setattr(self, name, new_parameter(shape, device, dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_by_fan(self.hidden_size, *self.parameters())

    def flatten_parameters(self) -> None:
        """Do nothing: the weights are read where they lie, at each call."""

    _init_flat_weights = _update_flat_weights = flatten_parameters

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The weights of each direction of each layer."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Tensor | None]:
        return [getattr(self, name, None) for name in self._flat_weights_names]

    @_flat_weights.setter
    def _flat_weights(self, weights: list[Tensor | None]) -> None:
        for name, weight in zip(self._flat_weights_names, weights, strict=True):
            if weight is not getattr(self, name, None):
                vars(self)[name] = weight

    # Subclasses with a `forward` of their own call the next six.
    def check_input(self, input: Tensor, batch_sizes: Tensor | None) -> None:
        """Raise unless the input is a batch, or a pack's data, of `input_size` features."""
        axes = 3 if batch_sizes is None else 2
        if input.ndim != axes or input.shape[-1] != self.input_size:
            raise RuntimeError(
                f"input must have {axes} axes and {self.input_size} features, got {input.shape}"
            )

    def get_expected_cell_size(self, input: Tensor, batch_sizes: Tensor | None) -> _Shape:
        """Return the shape of an LSTM's cell state."""
        batch = input.shape[not self.batch_first] if batch_sizes is None else int(batch_sizes[0])
        return self.num_layers * (1 + bool(self.bidirectional)), batch, self.hidden_size

    def get_expected_hidden_size(self, input: Tensor, batch_sizes: Tensor | None) -> _Shape:
        """Return the shape of the hidden state."""
        *leading, size = self.get_expected_cell_size(input, batch_sizes)
        return *leading, self.proj_size or size

    def check_hidden_size(
        self, hx: Tensor, expected_hidden_size: _Shape, msg: str = "hx must have shape {}, got {}"
    ) -> None:
        """Raise unless a state has that shape."""
        if hx.shape != expected_hidden_size:
            raise RuntimeError(msg.format(expected_hidden_size, tuple(hx.shape)))

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """Raise unless the input and the state fit."""
        self.check_input(input, batch_sizes)
        if self.mode == "LSTM":
            hidden, cell = hidden
            self.check_hidden_size(cell, self.get_expected_cell_size(input, batch_sizes))
        self.check_hidden_size(hidden, self.get_expected_hidden_size(input, batch_sizes))

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> State:
        """Return the state with its batch in another order."""
        if permutation is None:
            return hx
        if isinstance(hx, Tensor):
            return hx[:, permutation]
        return hx[0][:, permutation], hx[1][:, permutation]

    def forward(self, input: Tensor | PackedSequence, hx: State | None = None) -> tuple[Any, Any]:
        """Return the last layer's output at every step, and the final state."""
        weights = [shape and getattr(self, name) for name, shape in self._weight_slots]
        if not isinstance(input, PackedSequence):
            return run_stack(input, hx, weights, None, None, vars(self))
        out, state = run_stack(input.data, hx, weights, *input[1:3], vars(self))
        return PackedSequence._make((out, *input[1:])), state

    def extra_repr(self) -> str:
        usual = {"proj_size": 0, "num_layers": 1, "bias": True, "batch_first": False, "dropout": 0}
        return listed(self, "=input_size", "=hidden_size", **usual, bidirectional=False)


class RNN(RNNBase):
    """Elman layers."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        mode = _elman_mode(nonlinearity)
        super().__init__(mode, input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Gated recurrent layers."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class LSTM(RNNBase):
    """Long short-term memory layers."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class RNNCellBase(Layer):
    """The weights of one step, with `num_chunks` gates."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self._start_with(input_size=input_size, hidden_size=hidden_size, bias=bias)
        rows = num_chunks * hidden_size
        self.weight_ih = new_parameter((rows, input_size), device, dtype)
        self.weight_hh = new_parameter((rows, hidden_size), device, dtype)
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, new_parameter(rows, device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_by_fan(self.hidden_size, *self.parameters())

    def extra_repr(self) -> str:
        return listed(self, "=input_size", "=hidden_size", bias=True, nonlinearity="tanh")


def _step(cell: RNNCellBase, mode: str, input: Tensor, hx: State | None) -> Any:
    return run_cell(input, hx, cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh, mode)


class RNNCell(RNNCellBase):
    """One step of an `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return _step(self, _elman_mode(self.nonlinearity), input, hx)


class GRUCell(RNNCellBase):
    """One step of a `GRU`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return _step(self, "GRU", input, hx)


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        return _step(self, "LSTM", input, hx)
