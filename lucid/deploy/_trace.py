"""Tracing a model for inference, with free sizes.

    trace = trace_model(model, args, kwargs)
    tensors = trace.arguments.leaves(trace.bind(args, kwargs))
    result = trace.result.filled(trace.program.run(tensors))

`lucid._capture.program` describes the program. Every axis of every input starts free, and stays so
unless a condition fixes it. The model is left as it was, and so is the random stream.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from lucid._base.generator import Stream
from lucid._base.modes import no_grad
from lucid._capture.program import Program, SizeError, check_conditions
from lucid._capture.recorder import CaptureError
from lucid._capture.sizes import Size, evaluated
from lucid._capture.stand_ins import standing_in
from lucid._capture.tracer import RANDOM, Expansion, Tracer
from lucid._engine import watching
from lucid._tensor import Tensor, wrap
from lucid.deploy._layout import Layout
from lucid.nn._inference import inference

__all__ = ["Trace", "bound_arguments", "trace_model"]

Model = Callable[..., Any]


class Trace(NamedTuple):
    """`arguments` is a "dict" by name, whose first `positional` keys were given by position."""

    program: Program
    arguments: Layout
    positional: int
    result: Layout

    def bind(self, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, object]:
        return bound_arguments(self.arguments.keys[: self.positional], args, kwargs)


def bound_arguments(
    names: Sequence[str], args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[str, object]:
    """A call's arguments by name, given the names of those that may come by position."""
    given = dict(zip(names, args, strict=False))
    if len(args) > len(names) or not given.keys().isdisjoint(kwargs):
        raise TypeError(
            f"the call must have the example's arguments {list(names)}, got {len(args)} by position"
            + (f" and {list(kwargs)}" if kwargs else "")
        )
    return {**given, **kwargs}


def _positional_names(model: Model, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(getattr(model, "forward", model)).parameters.values())
    except ValueError:
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [*names[:count], *[f"input_{position}" for position in range(len(names), count)]]


def _root_of(model: Model) -> Any:
    """The module that `model` is, or is a method of."""
    owner = getattr(model, "__self__", model)
    return owner if hasattr(owner, "named_modules") else None


def _running_path(paths: Mapping[int, str]) -> str:
    """The path of the innermost module with a method on the stack. Hooks would undo fusions."""
    frame: Any = sys._getframe(1)
    while frame is not None and paths:
        code = frame.f_code
        is_method = code.co_argcount and code.co_varnames[0] == "self"
        if is_method and (path := paths.get(id(frame.f_locals.get("self")))) is not None:
            return path
        frame = frame.f_back
    return ""


@contextmanager
def _undisturbed(root: Any) -> Iterator[None]:
    """Inference, after which each module has the attributes that it had, such as a cached mask."""
    with ExitStack() as stack:
        stack.enter_context(no_grad() if root is None else inference(root))
        owned = [vars(module) for module in ([] if root is None else root.modules())]
        owned += [x for each in owned for x in each.values() if isinstance(x, dict | list)]
        before = [each.copy() for each in owned]
        try:
            yield
        finally:
            for container, old in zip(owned, before, strict=True):
                if len(container) != len(old) or not all(map(is_, _items(container), _items(old))):
                    container.clear()
                    (container.update if isinstance(container, dict) else container.extend)(old)


def _items(container: dict[Any, Any] | list[Any]) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else container


def _call(model: Model, arguments: dict[str, object], positional: int) -> object:
    named = list(arguments.items())
    args, kwargs = [value for _, value in named[:positional]], dict(named[positional:])
    return Stream(lambda: np.random.default_rng(0)).run(lambda: model(*args, **kwargs))


def _traced(
    model: Model, layout: Layout, positional: int, inputs: list[Tensor], expand: Expansion | None
) -> Trace:
    root = _root_of(model)
    modules = {} if root is None else dict(root.named_modules())
    paths = {id(module): path for path, module in modules.items()}
    forwards = [getattr(module, "forward", None) for module in modules.values()]
    tracer = Tracer(lambda: _running_path(paths), expand)
    given = [tracer.add_input(name, x.data) for name, x in zip(layout.names(), inputs, strict=True)]
    try:
        with _undisturbed(root), standing_in([model, *forwards]), watching(tracer):
            output = _call(model, layout.filled(given), positional)
            result = Layout.of("the model's result", output)
            tracer.add_outputs(result.leaves(output, whole_packs=False))
            del output
    finally:
        writes = tracer.close()
    if writes:
        raise CaptureError(
            f"{writes[0]} writes to a tensor that outlives the call; "
            "take the state as an input, and return the new one"
        )
    return Trace(tracer.program(), layout, positional, result)


def _other_shapes(trace: Trace) -> Iterator[list[tuple[int, ...]]]:
    """Shapes for the inputs that meet the conditions: all free axes longer, then one, then none."""
    program, count = trace.program, len(trace.program.inputs)
    conditions = [each for each in program.conditions if each.test.last_value < count]
    # The fields of a pack depend on each other's values.
    packs = {name.rpartition(".")[0] for name in program.names if name.endswith(".batch_sizes")}
    free = [
        size.args
        for number, (name, value) in enumerate(zip(program.names, program.inputs, strict=True))
        for axis, size in enumerate(program.shapes[value])
        if size == Size("axis", (number, axis)) and name.rpartition(".")[0] not in packs
    ]
    shapes, found = [value.shape for value in program.inputs], []
    for number, axis in free:
        for longer in (shapes[number][axis] + 1, shapes[number][axis] * 2 or 2):
            trial = [list(shape) for shape in shapes]
            trial[number][axis] = longer
            tied = [evaluated(program.shapes[value], trial) for value in program.inputs]
            try:
                check_conditions(conditions, tied)
            except SizeError:
                continue
            found.append(shapes := tied)
            break
    yield from found[-1:] + found[:-1][:1]
    yield [value.shape for value in program.inputs]


def _stretched(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Other values in another shape, which are as valid as labels, masks and lengths."""
    if x.data.dtype.kind == "f":
        x = x.flip() * 0.75
    elif x.ndim > 1:
        x = x.flip(0)
    if not x.size or any(new < old for new, old in zip(shape, x.shape, strict=True)):
        return wrap(np.resize(x.data, shape))
    widths = [(0, new - old) for new, old in zip(shape, x.shape, strict=True)]
    return wrap(np.pad(x.data, widths, "edge") if widths else x.data.copy())


def _are_close(ours: object, theirs: object) -> bool:
    a, b = (x.data if isinstance(x, Tensor) else np.asarray(x) for x in (ours, theirs))
    if (a.shape, a.dtype) != (b.shape, b.dtype) or a.dtype.kind not in "fc":
        return a.dtype == b.dtype and np.array_equal(a, b)
    scale = np.abs(b[np.isfinite(b)]).max(initial=0)
    return np.allclose(a, b, 0, scale * np.finfo(b.dtype).eps ** 0.5, equal_nan=True)


def _check_at_other_sizes(model: Model, trace: Trace, inputs: list[Tensor]) -> None:
    """Catch a size or a value that became a constant unseen, by way of a string, say."""
    if any(step.op in RANDOM for step in trace.program.steps):
        return
    for shapes in _other_shapes(trace):
        with no_grad():
            given = list(map(_stretched, inputs, shapes))
        try:
            with _undisturbed(_root_of(model)):
                copies = trace.arguments.filled([x.clone() for x in given])
                output = _call(model, copies, trace.positional)
        except Exception:  # The model itself cannot take these sizes.
            continue
        try:
            with no_grad():
                ours = trace.program.run(given)
            theirs = trace.result.leaves(output, whole_packs=False)
        except SizeError:
            continue
        except (ValueError, IndexError, TypeError) as error:
            raise CaptureError(_unseen_size(shapes)) from error
        if not all(map(_are_close, ours, theirs)):
            raise CaptureError(_unseen_size(shapes))
        return


def _unseen_size(shapes: list[tuple[int, ...]]) -> str:
    return (
        f"the model's trace does not give its result for inputs of shapes {shapes}; it keeps a "
        "size or a state outside its tensors, or draws random numbers outside lucid"
    )


def trace_model(
    model: Model,
    args: Sequence[object],
    kwargs: Mapping[str, object] | None = None,
    *,
    expand: Expansion | None = None,
) -> Trace:
    """Trace `model(*args, **kwargs)` in eval mode, for a module, a method of one, or a function.

    A list of ints among the arguments becomes a tensor, unless the model needs it as a list.
    The program is checked against the model at other sizes. `expand` may replace ops by others.
    """
    if not callable(model):
        raise TypeError(f"model must be a module or a function, got {type(model).__name__}")
    arguments = bound_arguments(_positional_names(model, len(args)), args, kwargs or {})
    layouts = [
        Layout.of("example_inputs", arguments, integers).with_whole_packs()
        for integers in (True, False)
    ]
    for layout in layouts:
        inputs = layout.leaves(arguments)
        try:
            trace = _traced(model, layout, len(args), inputs, None)
            break
        except Exception:
            if layout == layouts[-1]:
                raise
    _check_at_other_sizes(model, trace, inputs)
    return trace if expand is None else _traced(model, layout, len(args), inputs, expand)
