"""Turning a write into ops that make a changed copy, of the tensor and of what it is a view of."""

from typing import Any, NamedTuple

from lucid._base.arrays import Array
from lucid._capture.numbers import user_line
from lucid._capture.recorder import CaptureError
from lucid._engine import apply, wrap
from lucid._ops import aliasing, indexing, shapes, unary
from lucid._ops.record import Op

__all__ = ["View", "changed_copy"]

_BINARY = {in_place: binary for binary, in_place in aliasing.in_place.items()}
_RESHAPES = (shapes.reshape, shapes.flatten, shapes.squeeze, shapes.unsqueeze)


def changed_copy(op: Op, operands: list[Any], options: dict[str, Any]) -> Any:
    """What the first operand holds after an op that writes to it."""
    target = operands[0]
    if op is indexing.setitem:
        return apply(op, *operands, **{**options, "copy": True})
    if op is aliasing.write:
        return apply(unary.full_like, *operands, dtype=target.data.dtype)
    if op in _BINARY:
        return apply(_BINARY[op], *operands).astype(target.data.dtype)
    raise CaptureError(
        f"{user_line()} runs {op.name}, which changes the model's state; "
        "use eval mode, and no max_norm"
    )


class View(NamedTuple):
    """The result at `position` of an op, which shares the memory of its first operand."""

    source: Array
    op: Op
    others: tuple[Any, ...]
    options: dict[str, Any]
    position: int

    def taken_again(self) -> Any:
        out = apply(self.op, wrap(self.source), *self.others, **self.options)
        return out[self.position] if type(out) is tuple else out

    def written_back(self, values: Any) -> Any:
        """A copy of the source, with `values` in this view's place."""
        op, options, source = self.op, self.options, wrap(self.source)
        if op in _RESHAPES:
            return values.reshape(source.shape)
        if op is shapes.transpose:
            return values.transpose(shapes.inverse_order(options["axes"]))
        if op is indexing.getitem:
            index = options["index"]
        elif op is shapes.unbind:
            index = (*[slice(None)] * options["axis"], self.position, ...)
        elif op is shapes.split:
            start = sum(options["sizes"][: self.position])
            part = slice(start, start + options["sizes"][self.position])
            index = (*[slice(None)] * options["axis"], part, ...)
        else:
            raise CaptureError(
                f"{user_line()} writes to the result of {op.name}; assign at an index instead"
            )
        return apply(indexing.setitem, source, values, index=index, copy=True)
