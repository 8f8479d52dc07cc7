"""The rule of an op that has an operand on the GPU.

It is the first of these that takes the call: a view, an MLX function, the op's composition, the
CPU's rule on copies. The gradient is the one written with tensors if there is one, and otherwise
MLX's for a function and a nested backward pass for the rest. It reads copies of the operands, which
cost nothing here, so no later write can spoil it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from lucid._base.axes import broadcast_axes
from lucid._base.devices import MixedDevicesError, placed
from lucid._base.modes import modes, recording
from lucid._composed import compositions, gradients
from lucid._composed.unary import conjugate
from lucid._engine import BackwardError, Node, apply, run_backward
from lucid._gpu.array import GpuArray
from lucid._gpu.checks import CHECKS, HOST_INDICES
from lucid._gpu.indexing import Basic
from lucid._gpu.runtime import DType, dtype_of, lift, narrow, streamed, supported
from lucid._gpu.table import BETTER_ON_THE_CPU, DRAWS, FUNCTIONS, VIEWS, Function
from lucid._ops import attention, image_norm, indexing, shapes, unary
from lucid._ops.record import Effect, Needs, Op, Rule, Sliced
from lucid._tensor import Tensor, wrap

# As `lucid._ops.record` has them, but with arrays of either device.
_Operands = Sequence[Any]
_Options = dict[str, Any]
_Result = tuple[Any, Callable[[Any], Any] | None, tuple[()]]

_ARRAYS = (np.ndarray, GpuArray)
# MLX and Metal have gaps at size zero, so the CPU takes empty operands, except for these ops.
_TAKE_EMPTY = {shapes.concatenate, shapes.stack, indexing.take, indexing.index_sum}


def rule_for(op: Op) -> Rule:
    """What the gate runs in place of the op's own rule."""
    return functools.partial(_run, op)


@streamed
def _run(op: Op, needs: Needs, *operands: Any, **options: Any) -> Any:
    if "custom" in options:
        return op.rule(needs, *operands, **options)
    if op in VIEWS:
        return _viewed(op, needs, operands[0], options)
    if op is unary.result:
        return operands[0].view() if options["view"] else operands[0], None, ()
    if op in DRAWS:
        return GpuArray(lift(op.rule(needs, *operands, **options)[0])), None, ()
    if op is image_norm.count_batch and isinstance(operands[0], np.ndarray):
        return op.rule(needs, *operands)
    if _belongs_on_the_cpu(op, operands, options):
        return op.rule(needs, *[placed(x, "cpu") for x in operands], **options)
    is_empty = any(0 in getattr(x, "shape", ()) for x in operands)
    if (
        is_empty and op.effect != Effect.WRITES and op not in _TAKE_EMPTY
    ) or op in BETTER_ON_THE_CPU:
        return _through_cpu(op, needs, operands, options)
    if op in CHECKS and not modes.inside_gpu_op:
        CHECKS[op](*operands, **options)
    if op in FUNCTIONS and (result := _by_function(op, needs, operands, options)):
        return result
    if op in compositions:
        return _by_composition(op, needs, operands, options)
    return _through_cpu(op, needs, operands, options)


def _writes(op: Op, options: _Options) -> bool:
    """Whether this call changes its first operand."""
    return op.effect == Effect.WRITES and not options.get("copy")


def _belongs_on_the_cpu(op: Op, operands: _Operands, options: _Options) -> bool:
    """Scalars follow the tensors with axes, or the one that is written to. Others must not mix."""
    if modes.composing:
        return _writes(op, options) and isinstance(operands[0], np.ndarray)
    first_index, shapes_by_device = HOST_INDICES.get(op, len(operands)), {}
    for position, x in enumerate(operands):
        if isinstance(x, _ARRAYS) and (x.shape or (op.effect == Effect.WRITES and not position)):
            if isinstance(x, GpuArray):
                shapes_by_device["gpu"] = x.shape
            elif position < first_index or x.dtype.kind not in "biu":
                shapes_by_device["cpu"] = x.shape
    if len(shapes_by_device) > 1:
        found = " and ".join(f"{shape} on {name!r}" for name, shape in shapes_by_device.items())
        raise MixedDevicesError(
            f"{op.name} needs its tensors on one device, got shapes {found}; move one with .to()"
        )
    return "cpu" in shapes_by_device


def _inside(records: bool, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Run tensor code as a part of one op, which is all that watchers see."""
    outer, token = (modes.watchers, modes.composing, modes.inside_gpu_op), recording.set(records)
    modes.watchers, modes.composing, modes.inside_gpu_op = (), True, True
    try:
        return function(*args, **kwargs)
    finally:
        modes.watchers, modes.composing, modes.inside_gpu_op = outer
        recording.reset(token)


def _each(function: Callable[[Any], Any], out: Any) -> Any:
    """The function of an op's result, or of each of several."""
    return tuple(map(function, out)) if isinstance(out, tuple | list) else function(out)


def _tensor(x: Any) -> Any:
    return wrap(x) if isinstance(x, _ARRAYS) else x


def _viewed(op: Op, needs: Needs, x: GpuArray, options: _Options) -> _Result:
    steps = VIEWS[op](x.shape, **options)
    out = tuple(map(x.viewed, steps)) if type(steps) is list else x.viewed(steps)
    if op in (shapes.reshape, shapes.flatten) and not x.writeable:
        out = out.copy()  # type: ignore[union-attr]
    if not needs[0]:
        return out, None, ()
    if op is indexing.getitem:
        return out, lambda grad: (Sliced(steps, grad),), ()
    if op in gradients:
        return out, _tensor_gradient(op, needs, (x,), out, options), ()
    return out, _mlx_gradient(steps, needs, [mx.zeros(x.shape, x.value.dtype)], {}), ()


def _by_function(op: Op, needs: Needs, operands: _Operands, options: _Options) -> _Result | None:
    values = [x.value if isinstance(x, GpuArray) else x for x in operands]
    by_mlx = True in needs and (op not in gradients or op is indexing.setitem)
    if by_mlx and any(dtype_of(x).kind == "c" for x in values if isinstance(x, mx.array)):
        if op not in gradients:
            return None
        by_mlx = False  # Its gradient would scatter 8-byte values.
    if op is attention.attention and True in needs[3:]:
        return None  # The fused kernel has no gradient for a mask.
    found = FUNCTIONS[op](*values, **options)
    if found is NotImplemented:
        return None
    if _writes(op, options):
        (out := operands[0]).assign(found)
    else:
        out = _each(GpuArray, found)
    if op is shapes.broadcast_to:
        out.writeable = False
    if True not in needs or not (op in gradients or op in compositions):
        return out, None, ()
    if by_mlx:
        return out, _mlx_gradient(FUNCTIONS[op], needs, values, options), ()
    return out, _tensor_gradient(op, needs, operands, out, options), ()


def _mlx_gradient(function: Function, needs: Needs, values: _Operands, options: _Options) -> Any:
    """The function is traced again, but MLX computes only what the gradients read."""
    values = [x.copy() if isinstance(x, np.ndarray) else x for x in values]

    @streamed
    def vjp(grad: Any) -> list[GpuArray | None]:
        grads = grad if isinstance(grad, list) else [grad]
        seeds = {at: x.value for at, x in enumerate(grads) if x is not None and x.size}

        def of_needed(*needed: mx.array) -> list[mx.array]:
            remaining = iter(needed)
            pairs = zip(values, needs, strict=True)
            out = function(*[next(remaining) if need else x for x, need in pairs], **options)
            return [out[at] for at in seeds] if isinstance(out, tuple) else [out]

        primals = [lift(x) for x, need in zip(values, needs, strict=True) if need]
        if seeds:
            found = iter(mx.vjp(of_needed, primals, list(seeds.values()))[1])
        else:
            found = map(mx.zeros_like, primals)
        return [GpuArray(next(found)) if need else None for need in needs]

    return vjp


@functools.lru_cache(maxsize=1024)
def _zeros(shape: tuple[int, ...], dtype: DType) -> Tensor:
    """What stands for an operand that a gradient does not read. It takes no memory."""
    return wrap(GpuArray(mx.broadcast_to(lift(0, narrow(dtype)), shape)))


def _tensor_gradient(op: Op, needs: Needs, operands: _Operands, out: Any, options: _Options) -> Any:
    def kept(position: int, x: Any) -> Any:
        if not isinstance(x, _ARRAYS):
            return x
        if op.gradient_reads(position, needs):
            return wrap(x.copy())
        return _zeros(x.shape, x.dtype)

    arguments = [kept(*each) for each in enumerate(operands)]
    result = wrap(out.copy()) if op.reads_result else None
    is_holomorphic = not isinstance(out, tuple) and out.dtype.kind == "c"
    turned = conjugate if is_holomorphic else lambda x: x

    def vjp(grad: Any) -> list[Any]:
        grad = list(map(_tensor, grad)) if isinstance(grad, list) else turned(wrap(grad))
        found = gradients[op](needs, grad, result, *arguments, **options)
        arrays = [None if each is None else turned(each).data for each in found]
        return arrays + [None] * (len(needs) - len(arrays))

    return functools.partial(_inside, False, vjp)


def _on_gpu(x: Tensor) -> Tensor:
    return x if isinstance(x.data, GpuArray) else x.to("gpu")


def _by_composition(op: Op, needs: Needs, operands: _Operands, options: _Options) -> _Result:
    def composed(*tensors: Any) -> Any:
        out = compositions[op](*tensors, **options)
        if not isinstance(out, tuple):
            return _on_gpu(out)
        # Further integer results, such as a pack's batch sizes, stay where they were computed.
        return tuple(
            [x if i and x.data.dtype.kind == "i" else _on_gpu(x) for i, x in enumerate(out)]
        )

    if True in needs and op in gradients:
        out, _, _ = _nested(op, [False] * len(needs), operands, options, composed)
        return out, _tensor_gradient(op, needs, operands, out, options), ()
    return _nested(op, needs, operands, options, composed)


def _through_cpu(op: Op, needs: Needs, operands: _Operands, options: _Options) -> _Result:
    if "dtype" in options:
        supported(options["dtype"])

    def on_copies(*tensors: Any) -> Any:
        copies = [x.to("cpu") if isinstance(x, Tensor) else x for x in tensors]
        return _each(_on_gpu, apply(op, *copies, **options))

    return _nested(op, needs, operands, options, on_copies)


def _nested(
    op: Op, needs: Needs, operands: _Operands, options: _Options, function: Callable[..., Any]
) -> _Result:
    """Run a function of tensors as one op, with a graph of its own."""
    if writes := _writes(op, options):
        needs = [False] * len(needs)
    tensors = [wrap(x if writes else x.copy()) if isinstance(x, _ARRAYS) else x for x in operands]
    leaves = [
        x.requires_grad_()._node if need else None for x, need in zip(tensors, needs, strict=True)
    ]
    returned = _inside(True, function, *tensors)
    out = _each(lambda x: x.data if writes else x.data.copy(), returned)
    roots = [x._node for x in (returned if isinstance(returned, tuple) else (returned,))]
    if not any(roots):
        return out, None, ()

    def vjp(grad: Any) -> list[Any]:
        pairs = zip(roots, grad if isinstance(grad, list) else [grad], strict=True)
        given = [(root, seed) for root, seed in pairs if root is not None and seed is not None]
        reached = run_backward(
            [root for root, _ in given],
            [seed for _, seed in given],
            retain_graph=True,
            targets=set(filter(None, leaves)),
        )
        return [leaf and reached.get(leaf) for leaf in leaves]

    return out, functools.partial(_inside, False, vjp), ()


@streamed
def summed(held: GpuArray | None, grad: Any, node: Node) -> GpuArray:
    """A node's gradient so far plus another. Sums of float16 are kept in float32."""
    if (
        held is None
        and type(grad) is GpuArray
        and (grad.shape, grad.dtype) == (node.shape, node.dtype)
    ):
        return grad
    dtype = np.promote_types(node.dtype, np.float32)
    total = None if held is None else lift(held.value, dtype)
    if type(grad) is Sliced and isinstance(grad.where, Basic):
        place, values = grad.where, lift(grad.values.value, dtype)  # type: ignore[attr-defined]
        if total is None:
            return GpuArray(place.written(mx.zeros(node.shape, values.dtype), values))
        return GpuArray(place.written(total, place(total) + values))
    if type(grad) is Sliced:  # From an op that has run on the CPU.
        dense = np.zeros(node.shape, dtype)
        np.add.at(dense, grad.where, grad.values)  # type: ignore[arg-type]
        grad = dense
    part = lift(grad.value if type(grad) is GpuArray else np.asarray(grad), dtype)
    axes = broadcast_axes(node.shape, part.shape)
    if axes is None:
        raise BackwardError(node.shape, node.name, f"its gradient has shape {part.shape}")
    if part.shape != node.shape:
        part = mx.sum(part, axes).reshape(node.shape)
    return GpuArray(part if total is None else total + part)
