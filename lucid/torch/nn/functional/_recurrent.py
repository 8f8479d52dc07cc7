"""The recurrent ops, for the layers and cells."""

from typing import Any

from lucid import Tensor
from lucid._base.axes import plain_shape
from lucid._ops.dropout import random_key
from lucid._ops.recurrent import recurrent_cell, recurrent_stack
from lucid._tensor import apply
from lucid.nn._packed import checked_fields, new_pack
from lucid.torch._bridge import translated
from lucid.torch.nn.functional._linear import check_same_dtype

State = Tensor | tuple[Tensor, ...]
_Shape = tuple[int, ...]


def _checked(name: str, value: object, shape: _Shape) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")
    if list(value.data.shape) != plain_shape(shape):
        raise RuntimeError(f"{name} must have shape {shape}, got {value.shape}")
    return value


def _check_input(input: Tensor, weight_ih: Tensor, axes: tuple[int, ...]) -> None:
    if input.ndim not in axes:
        raise ValueError(f"input must have {' or '.join(map(str, axes))} axes, got {input.shape}")
    if input.shape[-1] != weight_ih.shape[1]:
        raise RuntimeError(f"input must have {weight_ih.shape[1]} features, got {input.shape}")
    check_same_dtype(input, weight_ih)


def _first_states(mode: str, hx: State | None, h: _Shape, c: _Shape) -> tuple[Tensor | None, ...]:
    if hx is None:
        return None, None
    if mode != "LSTM":
        return _checked("hx", hx, h), None
    if len(hx) != 2:
        raise RuntimeError(f"hx must be the pair (h, c), got {len(hx)} values")
    return _checked("hx[0]", hx[0], h), _checked("hx[1]", hx[1], c)


@translated
def run_stack(
    input: Tensor,
    hx: State | None,
    weights: list[Tensor | None],
    batch_sizes: Tensor | None,
    order: Tensor | None,
    layer: dict[str, Any],
) -> tuple[Tensor, State]:
    """The output and final state of the `RNNBase` whose attributes are `layer`."""
    for (name, shape), weight in zip(layer["_weight_slots"], weights, strict=True):
        if shape and weight is not None:
            _checked(name, weight, shape)
    weight_ih, weight_hh = weights[:2]
    if weight_ih is None or weight_hh is None:
        raise RuntimeError("a recurrent layer's weights must not be None")
    mode, depth, batch_first = layer["mode"], layer["num_layers"], bool(layer["batch_first"])
    if input.data.dtype != weight_ih.data.dtype:
        raise ValueError(f"input must have dtype {weight_ih.data.dtype}, got {input.data.dtype}")
    _check_input(input, weight_ih, (2, 3) if batch_sizes is None else (2,))
    batch = () if input.ndim == 2 else (input.shape[not batch_first],)
    if batch_sizes is not None:
        batch_sizes, order, packing = checked_fields(new_pack(input, batch_sizes, order))
        batch = (packing.batch,)
    directions = 2 if layer["bidirectional"] else 1
    leading = depth * directions, *batch
    states = _first_states(
        mode, hx, (*leading, weight_hh.shape[1]), (*leading, layer["hidden_size"])
    )
    if not batch:
        states = tuple([None if state is None else state.unsqueeze(1) for state in states])
    dropout = float(layer["dropout"]) if layer["training"] and depth > 1 else 0.0
    keys = apply(random_key, shape=(depth - 1,)) if dropout else None
    options = {"directions": directions, "dropout": dropout, "batch_first": batch_first}
    operands = input, *states, batch_sizes, order, keys, *weights
    out, *final = apply(recurrent_stack, *operands, mode=mode, **options)
    final = final if batch else [state.squeeze(1) for state in final]
    return out, (tuple(final) if mode == "LSTM" else final[0])


@translated
def run_cell(
    input: Tensor,
    hx: State | None,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor | None,
    bias_hh: Tensor | None,
    mode: str,
) -> State:
    """The next state of a cell."""
    _check_input(input, weight_ih, (1, 2))
    shape = *input.shape[:-1], weight_hh.shape[1]
    operands = input, *_first_states(mode, hx, shape, shape)
    weights = weight_ih, weight_hh, bias_ih, bias_hh, None
    if input.ndim == 2:
        return apply(recurrent_cell, *operands, *weights, mode=mode)
    batched = [None if operand is None else operand.unsqueeze(0) for operand in operands]
    state = apply(recurrent_cell, *batched, *weights, mode=mode)
    return tuple([part.squeeze(0) for part in state]) if mode == "LSTM" else state.squeeze(0)
