"""A recurrent layer around a user's own cell."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_flag
from lucid._functions.elementwise import where
from lucid._functions.joining import concatenate, stack
from lucid._tensor import Tensor, check_tensor, wrap
from lucid._tensor.moving import beside
from lucid._tensor.nesting import map_tensors, nested_tensors
from lucid.nn import functional as F
from lucid.nn._module import Module, check_module
from lucid.nn._packed import PackedSequence, checked_fields, new_pack

__all__ = ["Recurrent"]

# A sequence runs in pieces whose lengths are powers of two, so that a few plans serve all lengths.
# Each piece packs the weights and hands back their gradients, which costs about one step.
_LONGEST_PIECE = 32
_MOST_PLANS = 256


def _piece_lengths(steps: int) -> list[int]:
    whole, rest = divmod(steps, _LONGEST_PIECE)
    powers = [1 << bit for bit in reversed(range(rest.bit_length())) if rest >> bit & 1]
    return [_LONGEST_PIECE] * whole + powers


def _checked_state(name: str, state: object, batch: int) -> list[Tensor]:
    parts = nested_tensors(state)
    if not parts:
        raise TypeError(f"Recurrent: {name} must be a tensor or a tuple of them, got {state!r}")
    for part in parts:
        if part.shape[:1] != (batch,):
            raise ValueError(
                f"Recurrent: each tensor of {name} must have shape ({batch}, ...), got {part.shape}"
            )
    return parts


def _kept_where(running: Tensor, state: Any, old: Any) -> Any:
    """The new state for the running sequences, and the old one, or zeros, for the others."""
    olds = iter(nested_tensors(old))
    return map_tensors(
        state, lambda x: where(running.reshape(-1, *[1] * (x.ndim - 1)), x, next(olds, 0))
    )


def _rows(data: Tensor, rows: Array) -> Tensor:
    is_table = data.ndim == 2 and data.data.dtype.kind == "f"
    return F.embedding(beside(rows, data), data) if is_table else data[wrap(rows)]


class _Loop:
    """Runs a few steps of either cell. Once a cell is captured, its Python is not run again."""

    def __init__(self, cells: Sequence[Callable[..., Any]]) -> None:
        self.cells = cells
        self.__wrapped__ = cells[0]  # What warnings point to.

    def __call__(self, side: int, x: Tensor, state: Any, running: Tensor | None) -> Any:
        outputs = []
        for position, step in enumerate(x.unbind()):
            # The cell may write to its state. A plan leaves out the copies that it does not need.
            new = self.cells[side](step, map_tensors(state, Tensor.clone))
            outputs.append(_checked_state("the cell's result", new, len(step))[0])
            state = new if running is None else _kept_where(running[position], new, state)
        # A copy keeps the state's gradient apart from the output's, as in the built-in layers.
        return stack(outputs), map_tensors(state, Tensor.clone)


class Recurrent(Module):
    """Runs `cell(x, state)` along sequences, compiled once for all lengths.

    The cell takes one step's input (batch, ...) and the state, which is None at first unless one is
    given, and returns the next state: a tensor or a tuple of them, each (batch, ...). The first is
    the step's output. The cell must treat each row of the batch by itself.

    If `bidirectional`, `reverse_cell` reads each sequence from its end. By default that is a copy
    of `cell`, whose layers draw their weights again. `strict` is as in `lucid.compile`.
    """

    def __init__(
        self,
        cell: Module,
        reverse_cell: Module | None = None,
        *,
        bidirectional: bool = False,
        batch_first: bool = False,
        strict: bool = False,
    ) -> None:
        super().__init__()
        self.cell = check_module("cell", cell)
        self.batch_first = check_flag("batch_first", batch_first)
        self.strict = check_flag("strict", strict)
        if check_flag("bidirectional", bidirectional) and reverse_cell is None:
            reverse_cell = copy.deepcopy(cell)
            # Children first, so that a cell has the last word on its layers.
            for module in reversed(list(reverse_cell.modules())):
                module.reset_parameters()
        self.reverse_cell = (
            None if reverse_cell is None else check_module("reverse_cell", reverse_cell)
        )
        self._compile()

    @property
    def bidirectional(self) -> bool:
        """Whether there is a `reverse_cell`."""
        return self.reverse_cell is not None

    def _compile(self) -> None:
        from lucid._compile.compiled import Compiled  # It is slow to import.

        self._sources = self.cell, self.reverse_cell, self.strict
        cells = [Compiled(x, warns=False) for x in self._sources[:2] if isinstance(x, Module)]
        self._loop = Compiled(_Loop(cells), strict=self.strict, most=_MOST_PLANS)

    def forward(
        self, input_: Tensor | PackedSequence, hx: Any = None
    ) -> tuple[Tensor | PackedSequence, Any]:
        """Return the output at every step, and the state after each sequence's last step.

        `input_` is (steps, batch, ...), with `batch_first` (batch, steps, ...), or a
        `PackedSequence`. The output has the same form, with the directions side by side on its last
        axis. States are in the caller's order; with two directions, they are pairs of states.
        """
        if self._sources != (self.cell, self.reverse_cell, self.strict):
            self._compile()
        states = [hx]
        if self.bidirectional:
            if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
                raise TypeError(f"Recurrent: hx must be a pair of states, got {type(hx).__name__}")
            states = [None, None] if hx is None else list(hx)
        is_packed = isinstance(input_, PackedSequence)
        run = self._run_packed if is_packed else self._run_dense
        outputs, finals = zip(*[run(side, input_, x) for side, x in enumerate(states)], strict=True)  # type: ignore[arg-type]
        output = concatenate(outputs, -1) if self.bidirectional else outputs[0]
        if isinstance(input_, PackedSequence):
            output = new_pack(output, *input_[1:])
        return output, (finals if self.bidirectional else finals[0])

    def _run_dense(self, side: int, input_: Tensor, state: Any) -> tuple[Tensor, Any]:
        x = check_tensor("input_", input_)
        if x.ndim < 2 or not x.shape[self.batch_first]:
            axes = "batch, steps" if self.batch_first else "steps, batch"
            raise ValueError(
                f"Recurrent: input_ must have shape ({axes}, ...) with at least one step, "
                f"got {x.shape}"
            )
        x = x.swapaxes(0, 1) if self.batch_first else x
        if state is not None:
            _checked_state("hx", state, x.shape[1])
        # In C order, since the strides of a step must not depend on the length.
        x = x[::-1] if side else x
        if x.is_cpu() and not x.data.flags.c_contiguous:
            x = x.ravel().reshape(x.shape)
        output, state = self._in_pieces(side, x, state, None)
        output = output.flip(0) if side else output
        return (output.swapaxes(0, 1) if self.batch_first else output), state

    def _run_packed(self, side: int, pack: PackedSequence, state: Any) -> tuple[Tensor, Any]:
        sizes, order, packing = checked_fields(pack)
        counts, batch = sizes._inspected(), packing.batch
        if not packing.rows:
            raise ValueError("Recurrent: input_ must have at least one step, got an empty pack")
        if state is not None:
            _checked_state("hx", state, batch)
            state = state if order is None else map_tensors(state, lambda x: x[order])
        # Every sequence starts at once, in either direction. One that has ended repeats its last
        # step, to no effect: the cell might make a NaN of padding.
        columns = np.arange(batch)
        running = columns < counts[:, None]
        last = np.maximum(running.sum(0) - 1, 0)
        steps = np.minimum(np.arange(len(counts))[:, None], last)
        rows = (counts.cumsum() - counts)[last - steps if side else steps] + columns * running[0]
        output, state = self._in_pieces(
            side, _rows(pack.data, rows), state, beside(running, pack.data)
        )
        places = np.empty(packing.rows, np.int64)
        places[rows[running]] = np.flatnonzero(running)
        if order is not None:
            inverse = order.argsort()
            state = map_tensors(state, lambda x: x[inverse])
        return _rows(output.reshape(-1, *output.shape[2:]), places), state

    def _in_pieces(
        self, side: int, x: Tensor, state: Any, running: Tensor | None
    ) -> tuple[Tensor, Any]:
        lengths, outputs = _piece_lengths(len(x)), []
        masks = [None] * len(lengths) if running is None else running.split(lengths)
        for piece, mask in zip(x.split(lengths), masks, strict=True):
            output, state = self._loop(side, piece, state, mask)
            outputs.append(output)
        return (concatenate(outputs) if len(outputs) > 1 else outputs[0]), state

    def extra_repr(self) -> str:
        return "batch_first=True" if self.batch_first else ""
