"""A record of one forward pass: which modules ran which ops, and on whose results."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any
from weakref import ref

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_int
from lucid._base.dtypes import default_float
from lucid._base.modes import watching
from lucid._engine.flops import FlopCounter, count_flops
from lucid._kernels import write_clock, written_since
from lucid._ops.record import Needs, Result, Rule
from lucid._tensor import Tensor, wrap
from lucid.nn._hooked_call import nested_values
from lucid.nn._inference import inference
from lucid.nn._module import Module

__all__ = ["Call", "Shape", "Step", "Trace", "shapes_text", "zeros_for"]

Shape = tuple[int, ...]


class Step:
    """An op, with the steps that made its operands and the shapes of its results."""

    def __init__(self, name: str, sources: list[Step], shapes: list[Shape], flops: int = 0) -> None:
        self.name, self.sources, self.shapes, self.flops = name, sources, shapes, flops


class Call:
    """A call of a module. `parts` are its own ops and its calls of other modules, in order."""

    def __init__(self, path: str, module: Module) -> None:
        self.path, self.module = path, module
        self.parts: list[Call | Step] = []
        self.output_shapes: list[Shape] = []

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    def steps(self) -> Iterator[Step]:
        """Every op that ran during the call."""
        for part in self.parts:
            yield from part.steps() if isinstance(part, Call) else (part,)


def shapes_text(shapes: Sequence[Shape]) -> str:
    """Shapes as Python prints them, with commas between."""
    return ", ".join(map(str, shapes))


def zeros_for(module: Module, input_shape: Any) -> list[Tensor]:
    """Inputs in the module's float dtype, for a shape or a list of shapes."""
    if not isinstance(input_shape, tuple | list) or not input_shape:
        raise TypeError(f"input_shape must be a shape or a list of shapes, got {input_shape!r}")
    several = all(isinstance(shape, tuple | list) for shape in input_shape)
    dtypes = (each.data.dtype for each in module.parameters() if each.data.dtype.kind == "f")
    dtype = next(dtypes, default_float())
    return [
        wrap(np.zeros([check_int("each size in input_shape", size, 0) for size in shape], dtype))
        for shape in (input_shape if several else [input_shape])
    ]


def _tensors(value: Any) -> list[Tensor]:
    return [place for place in nested_values(value) if isinstance(place, Tensor)]


class Trace:
    """Runs `module(*args, **kwargs)` in eval mode, and leaves the module as it was.

    `root` is that call. `inputs` and `outputs` have a step for each tensor that went in and out.
    """

    def __init__(self, module: Module, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._makers: dict[int, tuple[ref[Array], Step]] = {}
        self._last: tuple[Step, Any, int] | None = None
        self._open = [Call("", module)]
        self.inputs = [Step("input", [], [x.shape]) for x in _tensors((args, kwargs))]
        for tensor, step in zip(_tensors((args, kwargs)), self.inputs, strict=True):
            self._made(tensor.data, step)

        with ExitStack() as stack:
            for path, each in module.named_modules():
                entering = functools.partial(self._enter, path)
                stack.enter_context(each.register_forward_pre_hook(entering, prepend=True))
                stack.enter_context(each.register_forward_hook(self._leave, with_kwargs=True))
            stack.enter_context(inference(module))
            counter = stack.enter_context(count_flops())
            with watching(functools.partial(self._watched, counter)):
                result = module(*args, **kwargs)
        self.root = self._open[0].calls[0]
        self.outputs = [
            Step("output", self._makers_of([x.data]), [x.shape]) for x in _tensors(result)
        ]

    def _made(self, array: Array, step: Step) -> None:
        self._makers[id(array)] = (ref(array), step)

    def _makers_of(self, arrays: Sequence[Any]) -> list[Step]:
        if self._last is not None:
            # An in-place op shows as an ordinary one whose result is then copied to its operand.
            step, target, time = self._last
            if written_since((target,), time) is not None:
                self._made(target, step)
        entries = [(array, self._makers.get(id(array))) for array in arrays]
        found = [entry[1] for array, entry in entries if entry and entry[0]() is array]
        return list(dict.fromkeys(found))

    def _watched(self, counter: FlopCounter, rule: Rule) -> Rule:
        @functools.wraps(rule)
        def noted(needs: Needs, *arrays: Any, **options: Any) -> Result:
            parts, sources, before = self._open[-1].parts, self._makers_of(arrays), counter.total
            count = len(parts)
            out, vjp, saved = rule(needs, *arrays, **options)
            del parts[count:]  # A user's Function is one op, whatever it runs inside.
            results = tuple(map(np.asarray, out if type(out) is tuple else (out,)))
            step = Step(rule.__name__, sources, [x.shape for x in results], counter.total - before)
            parts.append(step)
            for result in results:
                self._made(result, step)
            self._last = (step, arrays[0] if arrays else None, write_clock.now)
            return results if type(out) is tuple else results[0], vjp, saved

        return noted

    def _enter(self, path: str, module: Module, args: Any) -> None:
        call = Call(path, module)
        self._open[-1].parts.append(call)
        self._open.append(call)

    def _leave(self, module: Module, args: Any, kwargs: Any, output: Any) -> Any:
        call = self._open.pop()
        given, own = _tensors((args, kwargs)), set(call.steps())
        outputs = _tensors(output)
        call.output_shapes = [x.shape for x in outputs]
        for tensor in outputs:
            makers = self._makers_of([tensor.data])
            if makers and (tensor is not output or makers[0] in own):
                continue
            # The module handed on its input, or computed outside the ops. A new view keeps the
            # result apart from the input, which may have other readers.
            sources = makers or self._makers_of([x.data for x in given])
            if tensor is output and any(tensor is x for x in given):
                output = tensor = wrap(tensor.data.view())
            step = Step("result", sources, [tensor.shape])
            call.parts.append(step)
            self._made(tensor.data, step)
        return output
