"""Capturing a module's forward pass, with the calls of its children."""

import functools
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from lucid._base.checks import check_int
from lucid._base.dtypes import default_float
from lucid._capture.graph import Graph, Shape
from lucid._capture.recorder import Recorder, Values
from lucid._capture.running import capture
from lucid._ops import unary
from lucid._tensor import Tensor, apply, beside, wrap
from lucid._tensor.nesting import nested_tensors
from lucid.nn._inference import inference
from lucid.nn._module import Module

__all__ = ["InputShape", "capture_module", "shapes_text", "zeros_for"]

InputShape = Sequence[int] | Sequence[Sequence[int]]


def shapes_text(shapes: Sequence[Shape]) -> str:
    """Shapes as Python prints them, with commas between."""
    return ", ".join(map(str, shapes))


def zeros_for(module: Module, input_shape: InputShape) -> list[Tensor]:
    """Inputs in the module's float dtype, for a shape or a list of shapes."""
    if not isinstance(input_shape, tuple | list) or not input_shape:
        raise TypeError(f"input_shape must be a shape or a list of shapes, got {input_shape!r}")
    several = all(isinstance(shape, tuple | list) for shape in input_shape)
    dtypes = (each.data.dtype for each in module.parameters() if each.data.dtype.kind == "f")
    dtype = next(dtypes, default_float())
    inputs = [
        wrap(np.zeros([check_int("each size in input_shape", size, 0) for size in shape], dtype))
        for shape in (input_shape if several else [input_shape])
    ]
    return [beside(x, next(module.parameters(), x)) for x in inputs]


def _leave(
    recorder: Recorder, module: Module, args: object, kwargs: object, output: object
) -> object:
    """End a call, whose results each get a step of that call if they have none."""
    given, own = nested_tensors((args, kwargs)), set(recorder.current.steps())
    outputs = nested_tensors(output)
    for tensor in outputs:
        maker = recorder.value_of(tensor.data).maker
        if maker is None:  # The module computed outside the ops.
            apply(unary.result, tensor, *given, view=False)
        elif tensor is output and maker not in own:
            # It handed on its input. A new view keeps the two apart for the input's other readers.
            output = apply(unary.result, tensor, view=True)
    recorder.leave().output_shapes = [x.shape for x in outputs]
    return output


def capture_module(
    module: Module, args: Sequence[object], kwargs: dict[str, object], *, strict: bool = False
) -> Graph:
    """The graph of `module(*args, **kwargs)` in eval mode. The module is left as it was.

    Each call's path is a name in `named_modules()`.
    """
    recorder = Recorder(Values(), strict=strict)
    with ExitStack() as stack:
        for path, each in module.named_modules():
            entering = functools.partial(lambda path, *_: recorder.enter(path), path)
            leaving = functools.partial(_leave, recorder)
            stack.enter_context(each.register_forward_pre_hook(entering, prepend=True))
            stack.enter_context(each.register_forward_hook(leaving, with_kwargs=True))
        stack.enter_context(inference(module))
        inputs = nested_tensors((args, kwargs))
        graph = capture(lambda *_: nested_tensors(module(*args, **kwargs)), inputs, recorder)
    graph.root = graph.root.calls[0]
    return graph
