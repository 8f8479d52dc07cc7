"""The input of a scanning layer, in the form that the ops of `lucid._ops.scans` take."""

from typing import TypeVar

from lucid._ops.record import Op
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn._module import Module
from lucid.nn._packed import PackedSequence, checked_fields

__all__ = ["Sequences", "Timeline"]

Sequences = TypeVar("Sequences", Tensor, PackedSequence)


class Timeline:
    """A dense batch, a single sequence or a pack, whose steps have `width` values.

    `data` is the rows of a pack with `sizes` and `order`, or has a batch axis. The ops' states
    have one too, and come in that order. `batch_shape` is what the caller's have in its place.
    """

    def __init__(
        self,
        layer: Module,
        name: str,
        input_: Tensor | PackedSequence,
        width: int,
        batch_first: bool,
    ) -> None:
        self.owner, self.batch_first = type(layer).__name__, batch_first
        self.sizes: Tensor | None = None
        self.order: Tensor | None = None
        if isinstance(input_, PackedSequence):
            self.sizes, self.order, packing = checked_fields(input_)
            self.batch_shape: tuple[int, ...] = (packing.batch,)
            self.data, name, forms = input_.data, "the pack's data", {2: "rows"}
        else:
            self.data = check_tensor(name, input_)
            forms = {3: "batch, steps" if batch_first else "steps, batch", 2: "steps"}
        shape = self.data.data.shape
        if len(shape) not in forms or shape[-1] != width:
            expected = " or ".join(f"({axes}, {width})" for axes in forms.values())
            raise ValueError(f"{self.owner}: {name} must have shape {expected}, got {shape}")
        if self.sizes is None:
            self.batch_shape = (shape[0 if batch_first else 1],) if len(shape) == 3 else ()
        if not self.batch_shape:
            self.data, self.batch_first = self.data.unsqueeze(0), True

    def apply(self, op: Op, *operands: Tensor | None, **options: bool) -> tuple[Tensor, ...]:
        """The results of an op on steps in this layout."""
        out = apply(op, *operands, self.sizes, self.order, batch_first=self.batch_first, **options)
        return out if isinstance(out, tuple) else (out,)

    def restored(self, steps: Tensor, like: Sequences) -> Sequences:
        """A result for every step, in the form of the input `like`."""
        if isinstance(like, PackedSequence):
            return like._replace(data=steps)
        return steps if self.batch_shape else steps.squeeze(0)

    def checked(self, name: str, value: object, shape: tuple[int, ...]) -> Tensor:
        tensor = check_tensor(f"{self.owner}: {name}", value)
        if tensor.data.shape != shape:
            raise ValueError(f"{self.owner}: {name} must have shape {shape}, got {tensor.shape}")
        return tensor

    def for_ops(self, state: Tensor) -> Tensor:
        """A caller's state, whose first axis is the batch, as the ops take it."""
        if self.order is not None:
            return state[self.order]
        return state if self.batch_shape else state.unsqueeze(0)

    def for_caller(self, state: Tensor) -> Tensor:
        """The inverse of `for_ops`."""
        if self.order is not None:
            return state[self.order.argsort()]
        return state if self.batch_shape else state.squeeze(0)
