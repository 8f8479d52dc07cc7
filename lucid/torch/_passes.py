"""Backward passes, gradients as tensors, and the graph's nodes as `grad_fn`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import lucid
from lucid._base.arrays import Array
from lucid._base.sparse import SparseGradient, densified
from lucid._engine import Node, apply, backward_order, outside_ops, run_backward
from lucid._engine import wrap as around
from lucid._ops import unary
from lucid.autograd._recorded_pass import run_recorded
from lucid.torch._bridge import Tensor, TensorBase, wrap
from lucid.torch._errors import missing_from
from lucid.torch._hooks import CallingHandle, RemovableHandle
from lucid.torch._types import dtype_of
from lucid.torch._writes import as_gradient_of

__all__ = ["GradFn", "add_hook", "backward", "grad", "gradient_of", "set_gradient"]

Tensors: TypeAlias = Tensor | Sequence[Tensor]
Seeds: TypeAlias = Tensor | Sequence[Tensor | None] | None

# The class of sparse tensors derives from `Tensor`, which is built from the functions here.
sparse_of_gradient: Callable[[SparseGradient], Tensor]
sparse_of_dense: Callable[[Tensor, int | None], Tensor]


def define_sparse(of_gradient: Callable[..., Tensor], of_dense: Callable[..., Tensor]) -> None:
    """Name the functions that make sparse tensors."""
    global sparse_of_gradient, sparse_of_dense
    sparse_of_gradient, sparse_of_dense = of_gradient, of_dense


def _as_tensor(grad: Array | SparseGradient) -> Tensor:
    return sparse_of_gradient(grad) if isinstance(grad, SparseGradient) else wrap(around(grad))


def gradient_of(x: TensorBase) -> Tensor | None:
    """`x.grad`. It is the same object for as long as it is the same memory."""
    array = x._lucid.grad
    if array is None:
        return None
    if type(array) is SparseGradient:
        return sparse_of_gradient(array)
    held = getattr(x, "_grad_tensor", None)
    if held is None or held._lucid.data is not array:
        own = recorded_gradient(x._lucid)
        own = as_gradient_of(x._lucid, around(array) if own is None else own)
        held = x._grad_tensor = wrap(own)
    return held


def set_gradient(x: TensorBase, grad: Tensor | None) -> None:
    """`x.grad = grad`."""
    own = x._lucid
    if grad is None:
        own.grad = x._grad_tensor = None
        return
    if not isinstance(grad, TensorBase):
        raise TypeError(f"grad must be a tensor or None, got {type(grad).__name__}")
    if grad.shape != own.shape or grad.dtype is not dtype_of(own.data.dtype):
        raise RuntimeError(
            f"grad must have shape {own.shape} and dtype {own.data.dtype}, "
            f"got {grad.shape} and {grad.dtype}"
        )
    if grad.is_sparse:
        own.grad = grad._as_gradient()
    else:
        as_gradient_of(own, grad._lucid)
        x._grad_tensor = grad


class _Hook:
    """A user's hook on a gradient, for passes on arrays and on tensors."""

    def __init__(self, hook: Callable[[Tensor], Tensor | None]) -> None:
        self._hook = hook

    def _run(self, grad: Tensor) -> Tensor:
        result = self._hook(grad)
        if result is None:
            return grad
        if not isinstance(result, TensorBase):
            raise TypeError(f"a hook must return a tensor or None, got {type(result).__name__}")
        if result.shape != grad.shape:
            raise RuntimeError(f"a hook must return {grad.shape}, got {result.shape}")
        return result

    def on_tensor(self, grad: lucid.Tensor) -> lucid.Tensor:
        return self._run(wrap(grad))._lucid

    def __call__(self, grad: Array | SparseGradient) -> Array | SparseGradient:
        with lucid.no_grad():
            result = self._run(_as_tensor(grad))
        return result._as_gradient() if result.is_sparse else result._lucid._pinned()


def add_hook(node: Node, field: str, hook: Any) -> RemovableHandle:
    """Add one of a node's `hooks`, which gets tensors, or one of its `listeners`."""
    outside_ops("registers a hook")
    entry = _Hook(hook) if field == "hooks" else hook
    setattr(node, field, (*getattr(node, field), entry))
    return CallingHandle(
        lambda: setattr(node, field, tuple([x for x in getattr(node, field) if x is not entry]))
    )


_NODE_NAMES = {"multiply": "Mul", "power": "Pow", "matmul": "Mm", "reshape": "View", "leaf": ""}
_NODE_NAMES |= {"linear": "Addmm", "concatenate": "Cat", "getitem": "Slice", "astype": "ToCopy"}


class GradFn:
    """A node of the graph. The graph is lucid's, so its nodes are not always PyTorch's."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def name(self) -> str:
        """Return the op's name, as in "AddBackward0"."""
        name = self._node.name
        if not self._node.edges:
            return "AccumulateGrad"
        if name[0].isupper():
            return f"{name}Backward"
        return f"{_NODE_NAMES.get(name) or name.title().replace('_', '')}Backward0"

    @property
    def next_functions(self) -> tuple[tuple[GradFn | None, int], ...]:
        """The node of each operand, and which of its results that operand was."""
        node: Any = self._node if self._node.position < 0 else self._node.edges[0]
        return tuple([(x and GradFn(x), max(x.position, 0) if x else 0) for x in node.edges])

    @property
    def variable(self) -> Tensor:
        """A leaf's tensor."""
        if self._node.edges or not isinstance(tensor := self._node.tensor(), lucid.Tensor):
            raise AttributeError("only a leaf's node has a variable")
        return wrap(tensor)

    def __getattr__(self, name: str) -> Any:
        return missing_from("grad_fn")(name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GradFn) and other._node is self._node

    def __hash__(self) -> int:
        return hash(self._node)

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self._node):#x}>"


def _listed(name: str, given: Any) -> list[lucid.Tensor]:
    tensors = [given] if isinstance(given, TensorBase) else list(given)
    for each in tensors:
        if not isinstance(each, TensorBase):
            raise TypeError(f"{name} must hold tensors, got {type(each).__name__}")
    return [each._lucid for each in tensors]


def _nodes(name: str, tensors: Sequence[lucid.Tensor]) -> list[Node]:
    nodes: list[Any] = [x._node for x in tensors]
    if None in nodes:
        raise RuntimeError(
            f"element {nodes.index(None)} of {name} does not require grad, so it is in no graph"
        )
    return nodes


def _seeds(ends: Sequence[lucid.Tensor], given: Seeds) -> list[lucid.Tensor]:
    weights: Any = [None] * len(ends) if given is None else given
    weights = [weights] if isinstance(weights, TensorBase) else list(weights)
    if len(weights) != len(ends):
        raise RuntimeError(f"{len(ends)} outputs need as many gradients, got {len(weights)}")
    seeds = []
    for end, weight in zip(ends, weights, strict=True):
        if weight is None:
            if end.size != 1 or end.data.dtype.kind == "c":
                raise RuntimeError(
                    "the gradient can be left out only for real scalar outputs, "
                    f"got {end.data.dtype} of shape {end.shape}"
                )
            seeds.append(around(end._seed("gradient", None)))
            continue
        (seed,) = _listed("the gradients", [weight])
        if seed.shape != end.shape:
            raise RuntimeError(f"a gradient must have shape {end.shape}, got {seed.shape}")
        seeds.append(seed.astype(end.data.dtype))
    return seeds


def _reached(
    roots: list[Node], seeds: list[lucid.Tensor], targets: set[Node], keep: bool, record: bool
) -> dict[Node, lucid.Tensor]:
    if record:
        with lucid.enable_grad():
            return run_recorded(roots, seeds, targets)
    arrays = run_backward(roots, [x._pinned() for x in seeds], retain_graph=keep, targets=targets)
    return {node: around(densified(array)) for node, array in arrays.items()}


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Seeds = None,
    inputs: Tensors | Mapping[str, Tensor] | None = None,
) -> None:
    """Add the gradients of `tensors` to the `.grad` of the leaves, or of `inputs` only."""
    ends = _listed("tensors", tensors)
    roots = _nodes("tensors", ends)
    seeds = _seeds(ends, grad_variables if grad_tensors is None else grad_tensors)
    if inputs is None and not create_graph:
        run_backward(roots, [x._pinned() for x in seeds], retain_graph=bool(retain_graph))
        return
    if inputs is None:
        owners: list[Any] = [node.tensor() for node in backward_order(roots, None)]
        starts = [x for x in owners if x is not None and (x.is_leaf or x.keep_grad)]
    elif not (
        starts := _listed("inputs", inputs.values() if isinstance(inputs, Mapping) else inputs)
    ):
        raise RuntimeError("inputs must hold at least one tensor")
    targets = dict(zip(_nodes("inputs", starts), starts, strict=True))
    for node, found in _reached(
        roots, seeds, set(targets), bool(retain_graph), create_graph
    ).items():
        _accumulate(targets[node], found, create_graph)
        for listener in node.listeners:
            listener()


def _accumulate(x: lucid.Tensor, grad: lucid.Tensor, record: bool) -> None:
    held = recorded_gradient(x)
    if held is None and x.grad is not None:
        held = around(densified(x.grad))
        x.grad = held.data
    if held is not None and not record and not held.requires_grad:
        held.add_(grad)
        return
    with lucid.enable_grad():
        total = grad.clone() if held is None else held + grad
    x.grad = total._pinned()
    if total.requires_grad:
        vars(x)["_recorded_grad"] = _Recorded([total])


class _Recorded(list[lucid.Tensor]):
    """A `.grad` that has a graph. Copies of its owner go without."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Recorded, ()


def recorded_gradient(x: lucid.Tensor) -> lucid.Tensor | None:
    """The tensor that `backward(create_graph=True)` left, if that is still the gradient."""
    for held in vars(x).get("_recorded_grad", ()):
        if held.data is x.grad:
            return held
        del vars(x)["_recorded_grad"]
    return None


def grad(
    outputs: Tensors,
    inputs: Tensors | Mapping[str, Tensor],
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """Return a tuple with the gradient of the outputs for each input, and change no `.grad`."""
    if isinstance(inputs, Mapping):
        rest: Any = (grad_outputs, retain_graph, create_graph, only_inputs, allow_unused)
        rest += (is_grads_batched, materialize_grads)
        grads = grad(outputs, list(inputs.values()), *rest)
        return dict(zip(inputs, grads, strict=True))
    if materialize_grads and allow_unused is False:
        raise ValueError("materialize_grads needs allow_unused to be True or None")
    ends, starts = _listed("outputs", outputs), _listed("inputs", inputs)
    if not starts:
        raise ValueError("inputs must hold at least one tensor")
    if is_grads_batched:
        rows = zip(*_listed("grad_outputs", grad_outputs), strict=True)
        ys, xs = [list(map(wrap, each)) for each in (ends, starts)]
        rest = (True, create_graph, True, allow_unused, False, materialize_grads)
        columns = zip(*[grad(ys, xs, list(map(wrap, row)), *rest) for row in rows], strict=True)
        return tuple([None if x[0] is None else wrap(lucid.stack(_listed("", x))) for x in columns])
    roots, targets = _nodes("outputs", ends), _nodes("inputs", starts)
    seeds = _seeds(ends, grad_outputs)
    found = _reached(roots, seeds, set(targets), bool(retain_graph), create_graph)
    results: list[Tensor | None] = []
    for position, (target, start) in enumerate(zip(targets, starts, strict=True)):
        result = found.get(target)
        if result is None and materialize_grads:
            result = lucid.zeros_like(start).requires_grad_(bool(create_graph))
        elif result is None and not allow_unused:
            raise RuntimeError(
                f"input {position} has not been used in the graph; "
                "pass allow_unused=True to get None for it"
            )
        elif result is not None and create_graph:
            # lucid drops a factor that is constant; PyTorch's graph often still leads to the input.
            with lucid.enable_grad():
                result = apply(unary.tied, result, start)
        results.append(None if result is None else wrap(result))
    return tuple(results)
