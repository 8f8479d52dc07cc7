"""A run of steps that is one op: its forward and its backward pass are each one program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any
from weakref import ref

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._base.modes import recording
from lucid._capture.graph import Value
from lucid._compile.assembly import Assembled, aligned
from lucid._compile.batching import batched, without_dead_nodes
from lucid._compile.eligibility import EXACT_INTEGERS
from lucid._compile.gradients import backward_nodes
from lucid._compile.lowering import OVERWRITTEN, Lowering
from lucid._compile.nodes import Buffer, Node, View, dense_strides
from lucid._compile.replay import Replayed, Tensors
from lucid._compile.trace import Role, Trace, Traced
from lucid._engine import Custom, apply, run_backward, warn_user, wrap, written_after
from lucid._engine import Node as GraphNode
from lucid._ops import dropout
from lucid._ops.record import Grads, Needs, Op, Result
from lucid._tensor import Tensor
from lucid.autograd._recorded_pass import gradients_behind, operands_of

__all__ = ["Region"]

_NO_KEYS = np.empty(0, np.uint64)


class _Port:
    """How an array of the graph lies in a buffer."""

    __slots__ = ("_inverse", "_order", "_stored_shape", "dtype", "view")

    def __init__(self, view: View, dtype: np.dtype[np.generic]) -> None:
        self.view, self.dtype = view, dtype
        order = sorted(range(len(view.shape)), key=lambda axis: -view.strides[axis])
        is_plain = view.strides == dense_strides(view.shape)
        self._order = None if is_plain else order
        self._inverse: list[int] | None = None if is_plain else np.argsort(order).tolist()
        self._stored_shape = view.shape if is_plain else tuple([view.shape[axis] for axis in order])

    def stored(self, array: Array, dtype: np.dtype[np.generic]) -> Array:
        if self._order is not None:
            array = array.transpose(self._order)
        if array.dtype is dtype and (flags := array.flags).c_contiguous and flags.aligned:
            return array
        return _kernels.copy_into(_kernels.empty(array.shape, dtype), array)

    def empty(self, dtype: np.dtype[np.generic]) -> Array:
        return _kernels.empty(self._stored_shape, dtype)

    def restored(self, array: Array) -> Array:
        array = array if array.dtype is self.dtype else cast(array, self.dtype)
        return array if self._inverse is None else array.transpose(self._inverse)


def _batch_size(nodes: Sequence[Node]) -> int:
    """The size of the first axis, as most nodes have it."""
    sizes = Counter([node.out.shape[0] for node in nodes if len(node.out.shape) > 1])
    return sizes.most_common(1)[0][0] if sizes else 1


class Region:
    """`steps` compute the `results` from the `inputs`. Views of the inputs are among the steps."""

    def __init__(
        self,
        steps: list[Traced],
        inputs: list[Value],
        results: list[Value],
        trace: Trace,
        dtype: np.dtype[np.generic],
    ) -> None:
        keys = dict.fromkeys([step.inputs[1] for step in steps if step.op is dropout.dropout])
        arrays = [x for x in inputs if x not in keys]
        self.inputs, self.results, self.dtype = [*arrays, *keys], results, dtype
        self._steps = [Replayed(step, trace.tracked) for step in steps]
        self._tracked = trace.tracked
        self.sources = [
            _Port(View.new(x.shape, x in trace.tracked, trace.strides[x]), x.dtype) for x in arrays
        ]
        self._integers = [at for at, x in enumerate(arrays) if x.dtype.kind in "iu"]
        used = {x for step in steps for x in compress(step.operands, step.needs)}
        returned = used.intersection([x for x, is_tracked in trace.outputs if is_tracked])
        self._inner = [at for at, x in enumerate(results) if x in returned]
        self._untracked = [at for at, x in enumerate(results) if x not in trace.tracked]

        views: dict[Value, Any] = {
            x: port.view for x, port in zip(arrays, self.sources, strict=True)
        }
        views |= {key: number for number, key in enumerate(keys)}
        writer = self._lowered(steps, views, trace)
        writer.nodes, outputs = batched(writer.nodes, [views[x] for x in results])
        self._batch = _batch_size(writer.nodes)
        self._nodes = without_dead_nodes(writer.nodes, {x.buffer for x in outputs})
        self._outputs = outputs
        self._backwards: dict[tuple[bool, ...], _Backward] = {}

        # A pass from fewer results reads no more than the pass from all.
        given = tuple([x.grad is not None for x in outputs])
        nodes, _, _ = self._gradient_nodes(given)
        own = {x.buffer for node in self._nodes for x in node.writes}
        read = dict.fromkeys([x.buffer for node in nodes for x in node.reads])
        self.kept, self._homes = Buffer(0), {}
        for buffer in [x for x in read if x in own]:
            self._homes[buffer] = self.kept, self.kept.size
            self.kept.size += aligned(buffer.size)
        self.saved = [at for at, port in enumerate(self.sources) if port.view.buffer in read]
        reached = self._reached_from(given)
        self._cut = [at for at, x in enumerate(arrays) if x in trace.tracked and x not in reached]

        writer.nodes, self.ports = list(self._nodes), []
        for value, view in zip(results, outputs, strict=True):
            strides = dense_strides(value.shape, trace.strides[value])
            if (
                view.buffer not in own
                or view.buffer in read
                or not view.is_whole
                or view.strides != strides
            ):
                view = writer.copy(view._replace(grad=None), strides)
            own.discard(view.buffer)
            self.ports.append(_Port(view, value.dtype))
        self.forward = Assembled(
            writer.nodes,
            [port.view.buffer for port in self.sources],
            [*[port.view.buffer for port in self.ports], self.kept],
            self._homes,
            dtype,
            self._batch,
            len(keys),
        )

    def _lowered(self, steps: list[Traced], views: dict[Value, Any], trace: Trace) -> Lowering:
        writer = Lowering(self.dtype, {port.view.buffer for port in self.sources})
        readers = Counter([x for step in steps for x in step.inputs] + self.results)
        blank: set[Value] = set()
        for step in steps:
            operands: list[Any] = []
            for x, need in zip(step.operands, step.needs, strict=True):
                found = views[x] if isinstance(x, Value) else None if x is None else float(x.real)
                if isinstance(found, View) and found.grad and not need:
                    found = found._replace(grad=None)
                operands.append(found)
            if step.role is Role.VIEWS:
                made: Sequence[View] = writer.view(step, *operands, **step.options)
            else:
                writer.may_overwrite = step.operands[0] in blank and readers[step.operands[0]] == 1
                made = writer.lower(step, operands)
            if step.op in OVERWRITTEN:
                blank.update(step.results)
            for value, view in zip(step.results, made, strict=True):
                views[value] = view if value in trace.tracked else view._replace(grad=None)
        return writer

    def _reached_from(self, given: tuple[bool, ...]) -> set[Value]:
        """What gets a gradient. The nodes reach more, since a batch of products sends zeros."""
        reached = set(compress(self.results, given))
        for step in [each.step for each in reversed(self._steps)]:
            if not reached.isdisjoint(self._tracked.intersection(step.results)):
                reached.update(compress(step.operands, step.needs))  # type: ignore[arg-type]
        return reached

    def _gradient_nodes(
        self, given: tuple[bool, ...]
    ) -> tuple[list[Node], list[_Port], set[Buffer]]:
        outputs = [x for x, has in zip(self._outputs, given, strict=True) if has]
        seeds = [View.new(x.shape, like=x.strides) for x in outputs]
        nodes, reached = backward_nodes(self._nodes, list(zip(outputs, seeds, strict=True)))
        return nodes, [_Port(seed, self.dtype) for seed in seeds], reached

    def backward_for(self, given: tuple[bool, ...]) -> _Backward:
        """The pass from those results that have got a gradient."""
        if (found := self._backwards.get(given)) is None:
            nodes, seeds, reached = self._gradient_nodes(given)
            written = [at for at, port in enumerate(self.sources) if port.view.grad in reached]
            inputs = [self.sources[at].view.buffer for at in self.saved]
            inputs += [self.kept, *[seed.view.buffer for seed in seeds]]
            outputs = [self.sources[at].view.gradient.buffer for at in written]
            program = Assembled(nodes, inputs, outputs, self._homes, self.dtype, self._batch)
            wanted = self._reached_from(given)
            targets = [(at, self.inputs[at] in wanted) for at in written]
            if len(self._backwards) >= _MOST_BACKWARDS:
                self._backwards.clear()
            found = self._backwards[given] = program, seeds, targets
        return found

    def by_own_rules(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """The results, with each step passing `apply`."""
        tensors = dict(zip(self.inputs, operands, strict=True))
        for step in self._steps:
            step.run(tensors)
        return [tensors[x] for x in self.results]

    def run(self, tensors: Tensors) -> None:
        operands = [tensors[x] for x in self.inputs]
        for at in self._cut:
            operands[at] = wrap(operands[at].data)
        mode = recording.set(len(self._untracked) < len(self.results))
        try:
            results = list(apply(_COMPILED, *operands, custom=(call := _Call(self))))
            call.inner = {at: ref(results[at]) for at in self._inner}
        except _Doubt:
            results = self.by_own_rules([tensors[x] for x in self.inputs])
        finally:
            recording.reset(mode)
        for at in self._untracked:
            results[at] = wrap(results[at].data)
        tensors.update(zip(self.results, results, strict=True))

    def stored(self, arrays: Sequence[Array]) -> list[Array]:
        found = [
            x.stored(array, self.dtype) for x, array in zip(self.sources, arrays, strict=False)
        ]
        if not all(
            _kernels.within(found[at], 1 - EXACT_INTEGERS, EXACT_INTEGERS - 1)
            for at in self._integers
        ):
            raise _Doubt
        return found


# A program, the ports of its seeds, and the inputs whose gradients it writes, and if they count.
_Backward = tuple[Assembled, list[_Port], list[tuple[int, bool]]]
_MOST_BACKWARDS = 8


class _Doubt(Exception):
    """The values are such that only the ops' own rules give the right result, or error."""


class _Call(Custom):
    """One call of a region. It has buffers of its own, so calls may overlap in any way."""

    def __init__(self, region: Region) -> None:
        self._region = region
        # Results that the function has also used itself. Their nodes see no gradient from that use.
        self.inner: dict[int, ref[Tensor]] = {}

    def on_wanted(self, position: int) -> None:
        if position in self.inner:
            warn_user(
                "lucid.compile: a compiled loop has returned a tensor that it also uses itself, so "
                "grad(), hooks and keep_grad see only the gradient from its uses outside"
            )

    def _check_inner(self) -> None:
        for position, result in self.inner.items():
            if (x := result()) is not None and (x.keep_grad or (x._node and x._node.hooks)):
                self.on_wanted(position)

    def forward(self, needs: Needs, operands: tuple[Any, ...]) -> Result:
        region, dtype = self._region, self._region.dtype
        stored = region.stored(operands)
        keys = np.array(operands[len(stored) :], np.uint64)
        results = [port.empty(dtype) for port in region.ports]
        kept = _kernels.empty((region.kept.size,), dtype)
        if not region.forward.run([*stored, *results, kept], keys):
            raise _Doubt
        saved, start = [*[stored[at] for at in region.saved], kept], GraphNode()

        def vjp(grads: list[Array | None]) -> Grads:
            self._check_inner()
            program, seeds, targets = region.backward_for(tuple([x is not None for x in grads]))
            given = [x for x in grads if x is not None]
            arrays = [seed.stored(x, dtype) for seed, x in zip(seeds, given, strict=True)]
            found = [region.sources[at].empty(dtype) for at, _ in targets]
            is_sure = program.run([*saved, *arrays, *found], _NO_KEYS)
            # The ops' rules keep a NaN that nothing used, such as padding, out of their sums.
            if not (is_sure and all(map(_kernels.within, found))) and not written_after(
                operands, start
            ):
                return _by_own_rules(region, needs, operands, grads)
            result: list[Array | None] = [None] * len(operands)
            for (at, counts), array in zip(targets, found, strict=True):
                result[at] = region.sources[at].restored(array) if counts else None
            return result

        outputs = tuple([x.restored(array) for x, array in zip(region.ports, results, strict=True)])
        return outputs, vjp, tuple(saved[:-1])

    def backward_with_tensors(
        self, node: GraphNode, needs: Needs, grads: list[Any]
    ) -> list[Tensor | None]:
        return gradients_behind(self._region.by_own_rules(operands_of(node)), grads, node, needs)


def _by_own_rules(
    region: Region, needs: Needs, operands: Sequence[Array], grads: Sequence[Array | None]
) -> Grads:
    leaves = [wrap(x).requires_grad_(need) for x, need in zip(operands, needs, strict=True)]
    pairs = [
        (result._node, grad)
        for result, grad in zip(region.by_own_rules(leaves), grads, strict=True)
        if grad is not None and result._node is not None
    ]
    targets = {leaf._node for leaf in leaves if leaf._node is not None}
    reached = run_backward([x for x, _ in pairs], [x for _, x in pairs], targets=targets)
    return [reached.get(leaf._node) for leaf in leaves]


def _rule(needs: Needs, *arrays: Array, custom: _Call) -> Result:
    return custom.forward(needs, arrays)


_COMPILED = Op("compiled", _rule)
