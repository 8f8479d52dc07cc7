"""Noting each op that passes `apply` as a step. Arrays are told apart by their identity."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import ref

import numpy as np

from lucid._base.arrays import Array
from lucid._base.devices import DeviceArray
from lucid._capture.graph import Call, Step, Value
from lucid._engine import TensorBase, Watcher, call_site
from lucid._ops.record import Needs, Op, Result, Rule

__all__ = ["CaptureError", "Recorder", "Values"]

_ARRAYS = (np.ndarray, DeviceArray)


class CaptureError(RuntimeError):
    """A function did something that its graph would not repeat for other inputs."""


class Values:
    """The latest value of each array, for as long as the array lives."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[ref[Array], Value]] = {}

    def get(self, array: Array) -> Value | None:
        entry = self._entries.get(id(array))
        return None if entry is None else entry[1]

    def new(self, array: Array, maker: Step | None = None) -> Value:
        return self.assign(array, Value(array.shape, array.dtype, maker))

    def assign(self, array: Array, value: Value) -> Value:
        self._entries[id(array)] = (
            ref(array, functools.partial(self._entries.pop, id(array))),
            value,
        )
        return value


class Recorder(Watcher):
    """Adds steps to the innermost open call.

    If `strict`, it keeps all that running them again takes, and refuses Python that reads a value
    which may differ then.
    """

    def __init__(self, values: Values, *, strict: bool = False) -> None:
        self.values, self.strict = values, strict
        self.root = Call("")
        self.results: dict[Step, list[Value]] = {}
        self.flops = 0
        self._open = [self.root]
        self._inside_an_op = False

    @property
    def current(self) -> Call:
        return self._open[-1]

    def enter(self, path: str) -> None:
        """Begin the call of a module."""
        self.current.parts.append(call := Call(path))
        self._open.append(call)

    def leave(self) -> Call:
        return self._open.pop()

    def value_of(self, array: Array) -> Value:
        """The value that the array holds now. One that has not been seen is a constant."""
        value = self.values.get(array)
        if value is None:
            value = self.values.new(array)
            value.constant = array if self.strict else None
        return value

    def around(self, op: Op, rule: Rule) -> Rule:
        def noted(needs: Needs, *operands: Array | complex | None, **options: object) -> Result:
            if self._inside_an_op:
                out, vjp, saved = rule(needs, *operands, **options)
                self.flops += int(op.cost(_as_arrays(out), *operands, **options))
                return out, vjp, saved
            given = [self.value_of(x) if isinstance(x, _ARRAYS) else x for x in operands]
            before = self.flops
            with self._one_step():
                out, vjp, saved = rule(needs, *operands, **options)
            out = _as_arrays(out)
            self.flops += int(op.cost(out, *operands, **options))
            results = out if isinstance(out, tuple) else (out,)
            shapes = [x.shape for x in results]
            step = Step(op.name, given, shapes, self.flops - before, self.current.path)
            self.current.parts.append(step)
            made = [self.values.new(x, step) for x in results]
            if self.strict:
                step.op, step.options, step.site = op, options, call_site()
                self.results[step] = made
            return out, vjp, saved

        return noted

    def on_read(self, tensor: TensorBase) -> None:
        if self.strict and not self._inside_an_op:
            value = self.values.get(tensor.data)
            if value is not None and value.maker is not None:
                raise CaptureError(
                    f"{call_site()} reads the values of a tensor of shape {value.shape}, "
                    "which would become a constant; compute with ops such as lucid.where"
                )

    @contextmanager
    def _one_step(self) -> Iterator[None]:
        """A user's `Function` is one step, whatever ops and modules it runs inside."""
        self._inside_an_op = True
        self._open.append(Call(self.current.path))
        depth = len(self._open)
        try:
            yield
        finally:
            self._inside_an_op = False
            del self._open[depth - 1 :]


def _as_arrays(out: Array | tuple[Array, ...]) -> Array | tuple[Array, ...]:
    """NumPy gives scalars for 0-d results, which have no identity."""
    if isinstance(out, tuple):
        return tuple(map(_as_arrays, out))  # type: ignore[arg-type]
    return out if isinstance(out, DeviceArray) else np.asarray(out)
