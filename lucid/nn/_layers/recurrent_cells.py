"""Recurrent cells, which take one step per call."""

from lucid._base.checks import check_choice, check_int, check_optional_flag
from lucid._ops.recurrent import recurrent_cell
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn._layers.recurrent import State
from lucid.nn._recurrent_weights import RecurrentWeights, check_state

__all__ = ["GRUCell", "LSTMCell", "RNNCell"]


class _Cell(RecurrentWeights):
    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__(
            mode,
            check_int("input_size", input_size, 1),
            check_int("hidden_size", hidden_size, 1),
            check_optional_flag("bias", bias),
        )
        self._mode, self.bias = mode, bool(bias)

    def forward(self, input_: Tensor, hx: State | None = None) -> State:
        """Return the next state, from `input_` (batch, input_size) and the state `hx`.

        A state is (batch, hidden_size), and zero if None. Both may leave out the batch axis.
        """
        input_ = check_tensor("input_", input_)
        shape, size = input_.data.shape, self.input_size
        if len(shape) not in (1, 2) or shape[-1] != size:
            raise ValueError(
                f"{type(self).__name__}: input_ must have shape (batch, {size}) or ({size},), "
                f"got {shape}"
            )
        state_shape = (*shape[:-1], self.hidden_size)
        operands = (
            input_,
            *check_state(self, hx, state_shape, state_shape if self._mode == "LSTM" else None),
        )
        if len(shape) == 2:
            return apply(recurrent_cell, *operands, *self._operands(), mode=self._mode)
        batched = [None if operand is None else operand.unsqueeze(0) for operand in operands]
        state = apply(recurrent_cell, *batched, *self._operands(), mode=self._mode)
        return (
            tuple(part.squeeze(0) for part in state) if self._mode == "LSTM" else state.squeeze(0)
        )

    def extra_repr(self) -> str:
        return super().extra_repr() + ("" if self.bias else ", bias=False")


class RNNCell(_Cell):
    """One step of an `RNN`: `cell(x, h)` returns the next `h`. Weights are as in one layer."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh"
    ) -> None:
        check_choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        super().__init__(f"RNN_{nonlinearity.upper()}", input_size, hidden_size, bias)
        self.nonlinearity = nonlinearity

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, nonlinearity={self.nonlinearity!r}"


class GRUCell(_Cell):
    """One step of a `GRU`: `cell(x, h)` returns the next `h`. Weights are as in one layer."""

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        super().__init__("GRU", input_size, hidden_size, bias)


class LSTMCell(_Cell):
    """One step of an `LSTM`: `cell(x, (h, c))` returns the next pair. Weights as in one layer."""

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        super().__init__("LSTM", input_size, hidden_size, bias)
