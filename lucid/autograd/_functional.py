"""Derivatives of a function at a point. They return tensors, and change no `.grad`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lucid._base.checks import check_choice, check_optional_flag
from lucid._base.modes import enable_grad
from lucid._base.sparse import densified
from lucid._engine import run_backward
from lucid._functions.creation import zeros, zeros_like
from lucid._functions.joining import stack
from lucid._tensor import Tensor, check_tensor, wrap
from lucid.autograd._recorded_pass import run_recorded

Tensors: TypeAlias = Tensor | tuple[Tensor, ...]
Blocks: TypeAlias = Tensors | tuple[tuple[Tensor, ...], ...]
Func: TypeAlias = Callable[..., Tensors]

_STRATEGIES = ("reverse-mode", "forward-mode")


class _Group(NamedTuple):
    """Tensors, and whether they came as a tuple and so go back as one."""

    tensors: list[Tensor]
    is_tuple: bool

    def like(self, values: Sequence[Any]) -> Any:
        return tuple(values) if self.is_tuple else values[0]


def _group(name: str, value: object) -> _Group:
    if not isinstance(value, tuple | list):
        return _Group([check_tensor(name, value)], False)
    if not value:
        raise ValueError(f"{name} must hold at least one tensor, got none")
    return _Group([check_tensor(f"each of {name}", each) for each in value], True)


class _Point:
    """A function's recorded outputs, for copies of the inputs that require a gradient."""

    def __init__(self, func: Func, inputs: Tensors, create_graph: bool, strict: bool) -> None:
        if not callable(func):
            raise TypeError(f"func must be callable, got {type(func).__name__}")
        self.create_graph = check_optional_flag("create_graph", create_graph)
        self.strict = check_optional_flag("strict", strict)
        self.inputs = _group("inputs", inputs)
        self.variables = [
            x.clone() if self.create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in self.inputs.tensors
        ]
        self.outputs = _group("the result of func", func(*self.variables))

    def pull(
        self,
        outputs: Sequence[Tensor],
        weights: Sequence[Tensor],
        variables: Sequence[Tensor] | None = None,
        *,
        recorded: bool = False,
    ) -> list[Tensor]:
        """The gradient of the weighted outputs for each variable; zeros unless it is reached."""
        variables = self.variables if variables is None else variables
        pairs = [(out._node, w) for out, w in zip(outputs, weights, strict=True) if out._node]
        roots, targets = [root for root, _ in pairs], [x._root("func") for x in variables]
        if recorded or self.create_graph:
            reached = run_recorded(roots, [weight for _, weight in pairs], set(targets))
        else:
            seeds = [weight.data for _, weight in pairs]
            arrays = run_backward(roots, seeds, retain_graph=True, targets=set(targets))
            reached = {node: wrap(densified(array)) for node, array in arrays.items()}
        if self.strict and (len(pairs) < len(outputs) or len(reached) < len(targets)):
            raise RuntimeError(
                "strict=True needs each output to depend on each input, and for a second "
                "derivative each first one too; pass strict=False to get zeros where they do not"
            )
        # Copies, since two variables may have got the same tensor, or a broadcast one.
        pulled = zip(targets, variables, strict=True)
        return [reached[node].clone() if node in reached else zeros_like(x) for node, x in pulled]

    def push(self, outputs: Sequence[Tensor], tangents: Sequence[Tensor]) -> list[Tensor]:
        """The outputs' change along the tangents. `pull` is linear, so this is its transpose."""
        probes = [zeros(out.shape, dtype=_inexact(out), requires_grad=True) for out in outputs]
        return self.pull(self.pull(outputs, probes, recorded=True), tangents, probes)

    def slopes(self) -> list[Tensor]:
        """The recorded gradient of the only output, which must have one element."""
        out, *others = self.outputs.tensors
        if others or out.size != 1:
            shapes = ", ".join(str(each.shape) for each in self.outputs.tensors)
            raise ValueError(f"func must return one tensor of one element, got {shapes}")
        return self.pull([out], [zeros_like(out) + 1], recorded=True)

    def jacobians(self, out: Tensor) -> list[Tensor]:
        """For each variable, the derivatives of `out`, with its axes before the variable's."""
        rows = []
        for index in np.ndindex(out.shape):
            seed = np.zeros(out.shape, out.data.dtype)
            seed[index] = 1
            rows.append(self.pull([out], [wrap(seed)]))
        return [
            stack([row[i] for row in rows]).reshape(out.shape + x.shape)
            if rows
            else zeros(out.shape + x.shape, dtype=x.dtype)
            for i, x in enumerate(self.variables)
        ]

    def values(self) -> Tensors:
        outputs = self.outputs.tensors
        return self.outputs.like(outputs if self.create_graph else [x.detach() for x in outputs])


def _inexact(x: Tensor) -> Any:
    return x.dtype if x.data.dtype.kind in "fc" else float


def _vectors(v: Tensors | None, models: Sequence[Tensor], of: str) -> list[Tensor]:
    shapes = [x.shape for x in models]
    if v is None:
        if len(models) > 1 or models[0].size != 1:
            raise ValueError(f"v may be left out only if {of} have one element, got {shapes}")
        return [zeros_like(models[0]) + 1]
    vectors = _group("v", v).tensors
    if [x.shape for x in vectors] != shapes:
        raise ValueError(
            f"v must have the shapes of {of}, {shapes}, got {[x.shape for x in vectors]}"
        )
    return vectors


@enable_grad()
def jacobian(
    func: Func,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Blocks:
    """Return the derivative of each element of `func(*inputs)` for each element of the inputs.

    A block has an output's axes and then an input's. Tuples of outputs or inputs give tuples of
    blocks, with the outputs outermost. With `create_graph` the result can be differentiated. With
    `strict`, an output that does not depend on an input raises, and otherwise gives zeros.
    `vectorize` and `strategy` change nothing: there is one backward pass for each output element.
    """
    check_optional_flag("vectorize", vectorize)
    check_choice("strategy", strategy, _STRATEGIES)
    point = _Point(func, inputs, create_graph, strict)
    blocks = [point.inputs.like(point.jacobians(out)) for out in point.outputs.tensors]
    return point.outputs.like(blocks)


@enable_grad()
def hessian(
    func: Func,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Blocks:
    """Return the `jacobian` of the gradient of `func(*inputs)`, which has one element."""
    check_optional_flag("vectorize", vectorize)
    check_choice("outer_jacobian_strategy", outer_jacobian_strategy, _STRATEGIES)
    point = _Point(func, inputs, create_graph, strict)
    return point.inputs.like([point.inputs.like(point.jacobians(x)) for x in point.slopes()])


@enable_grad()
def vjp(
    func: Func,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensors, Tensors]:
    """Return `func(*inputs)`, and `v`, which is shaped as that, times the `jacobian`."""
    point = _Point(func, inputs, create_graph, strict)
    outputs = point.outputs.tensors
    return point.values(), point.inputs.like(
        point.pull(outputs, _vectors(v, outputs, "the outputs"))
    )


@enable_grad()
def jvp(
    func: Func,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensors, Tensors]:
    """Return `func(*inputs)`, and the `jacobian` times `v`, which is shaped as the inputs."""
    point = _Point(func, inputs, create_graph, strict)
    tangents = _vectors(v, point.variables, "the inputs")
    return point.values(), point.outputs.like(point.push(point.outputs.tensors, tangents))


@enable_grad()
def hvp(
    func: Func,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensors, Tensors]:
    """Return `func(*inputs)`, which has one element, and the `hessian` times `v`."""
    point = _Point(func, inputs, create_graph, strict)
    tangents = _vectors(v, point.variables, "the inputs")
    # The Hessian is symmetric, so a product from the left serves, and takes one pass less.
    return point.values(), point.inputs.like(point.pull(point.slopes(), tangents))
