"""What recurrent layers and cells share: their weights, and the checks of their states."""

import math

from lucid._ops.recurrent import WEIGHT_NAMES
from lucid._tensor import Tensor, check_tensor
from lucid.nn import init
from lucid.nn._module import Module
from lucid.nn._parameter import Parameter, new_parameter

__all__ = ["GATES", "RecurrentWeights", "check_state"]

GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


class RecurrentWeights(Module):
    """The weights of one recurrent layer. The second direction's names end in `_reverse`."""

    weight_ih: Parameter
    weight_hh: Parameter
    bias_ih: Parameter | None
    bias_hh: Parameter | None

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        bias: bool,
        proj_size: int = 0,
        bidirectional: bool = False,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size = input_size, hidden_size
        rows = GATES[mode] * hidden_size
        shapes = [(rows, input_size), (rows, proj_size or hidden_size)]
        optional = [(rows,) if bias else None] * 2 + [
            (proj_size, hidden_size) if proj_size else None
        ]
        self._shapes = {
            name + suffix: shape
            for suffix in (("", "_reverse") if bidirectional else ("",))
            for name, shape in zip(WEIGHT_NAMES, shapes + optional, strict=True)
        }
        for name, shape in self._shapes.items():
            setattr(self, name, None if shape is None else new_parameter(*shape))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters(recurse=False):
            init.uniform(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"

    def _weight_names(self) -> list[tuple[str, str]]:
        """The name of each weight that the layer was made with, as a stem and a suffix."""
        names = (name for name, shape in self._shapes.items() if shape is not None)
        return [name.partition("_reverse")[:2] for name in names]

    def _operands(self) -> list[Tensor | None]:
        """The weights in the rules' order, checked because users can replace them."""
        weights = []
        for name, shape in self._shapes.items():
            weight = getattr(self, name)
            is_ready = type(weight) is Parameter and weight.shape == shape
            if not is_ready and shape is not None and (weight is not None or len(shape) == 2):
                weight = check_tensor(name, weight)
                if weight.shape != shape:
                    raise ValueError(f"{name} must have shape {shape}, got {weight.shape}")
            weights.append(weight)
        return weights


def check_state(
    layer: Module, hx: object, h_shape: tuple[int, ...], c_shape: tuple[int, ...] | None
) -> tuple[Tensor | None, Tensor | None]:
    """The initial h and c. Only an LSTM has a `c_shape`, and takes the pair (h, c)."""
    if hx is None:
        return None, None
    owner = type(layer).__name__

    def checked(name: str, value: object, shape: tuple[int, ...]) -> Tensor:
        state = value if type(value) is Tensor else check_tensor(f"{owner}: {name}", value)
        if state.data.shape != shape:
            raise ValueError(f"{owner}: {name} must have shape {shape}, got {state.shape}")
        return state

    if c_shape is None:
        return checked("hx", hx, h_shape), None
    if not isinstance(hx, tuple | list) or len(hx) != 2:
        came = f"{len(hx)} values" if isinstance(hx, tuple | list) else type(hx).__name__
        raise TypeError(f"{owner}: hx must be a pair of tensors (h, c), got {came}")
    return checked("hx[0]", hx[0], h_shape), checked("hx[1]", hx[1], c_shape)
