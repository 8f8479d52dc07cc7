"""Transforms of functions. `vmap` is a loop, so it gives the same values but saves no time."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import lucid
from lucid._engine import backward_order
from lucid.torch import _passes
from lucid.torch._bridge import wrap
from lucid.torch._errors import missing_from, refuse
from lucid.torch._fast import FAST_FUNCTIONS
from lucid.torch._tensor import Tensor
from lucid.torch.nn import Module
from lucid.torch.nn.utils import stateless
from lucid.torch.utils._pytree import PyTree, tree_flatten, tree_leaves, tree_map, tree_map_only

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "stack_module_state",
    "vjp",
    "vmap",
]

_Function = Callable[..., Any]
_Places = int | tuple[int, ...]
_stack = FAST_FUNCTIONS["stack"]


def _for_each_leaf(axes: Any, tree: PyTree) -> list[Any]:
    """One of `axes` for each leaf. An axis may stand for a whole part of the tree."""
    chosen, nesting = tree_flatten(axes)
    parts = zip(chosen, nesting.flatten_up_to(tree), strict=True)
    return [axis for axis, part in parts for _ in tree_leaves(part)]


def vmap(
    func: _Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> _Function:
    """Return a function that calls `func` on each slice along `in_dims`, and stacks the results."""
    refuse("vmap", randomness=randomness == "same")

    @functools.wraps(func)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, nesting = tree_flatten(args)
        axes = _for_each_leaf(tuple(in_dims) if isinstance(in_dims, list) else in_dims, args)
        slices = {i: leaves[i].unbind(axis) for i, axis in enumerate(axes) if axis is not None}
        if len(sizes := set(map(len, slices.values()))) != 1:
            raise ValueError(f"the mapped axes must have one size, got {sorted(sizes)}")
        refuse("vmap", in_dims=sizes == {0})
        results = []
        for row in range(sizes.pop()):
            given = [slices[i][row] if i in slices else leaf for i, leaf in enumerate(leaves)]
            results.append(func(*nesting.unflatten(given), **kwargs))
        out_axes = iter(_for_each_leaf(out_dims, results[0]))

        def joined(*rows: Tensor) -> Tensor:
            return rows[0] if (axis := next(out_axes)) is None else _stack(rows, axis)

        return tree_map(joined, *results)

    return mapped


class _Call:
    """A call whose results can be differentiated by `primals`, also under `no_grad`."""

    def __init__(self, func: _Function, primals: PyTree, has_aux: bool = False) -> None:
        self._records = lucid.grad_enabled()
        with lucid.enable_grad():
            self.primals = tree_map(self._tracked, primals)
            returned = func(self.primals)
        self._aux: tuple[Any, ...]
        self.outputs, self._aux = (returned[0], returned[1:]) if has_aux else (returned, ())
        self._own = {x._lucid._node for x in tree_leaves(self.primals) if x.is_leaf}

    def _tracked(self, x: Tensor) -> Tensor:
        return x.clone() if x.requires_grad and self._records else x.detach().requires_grad_()

    def _released(self, x: Tensor) -> Tensor:
        """A result keeps its graph only if that leads to something of the caller's."""
        if not (node := x._lucid._node) or not self._records:
            return x.detach()
        leaves = {each for each in backward_order([node], None) if not each.edges}
        return x.detach() if leaves <= self._own else x

    def released(self, results: PyTree) -> PyTree:
        return tree_map_only(Tensor, self._released, results)

    def with_aux(self, *results: PyTree) -> Any:
        """What the caller gets: the results, and then the auxiliary ones if there are any."""
        everything = (*results, *self.released(self._aux))
        return everything if len(everything) > 1 else everything[0]

    def pulled_back(self, outputs: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
        inputs = tree_leaves(self.primals)
        pairs = [pair for pair in zip(outputs, weights, strict=True) if pair[0].requires_grad]
        if not pairs:
            return [x.new_zeros(x.shape) for x in inputs]
        ends, seeds = zip(*pairs, strict=True)
        return list(_passes.grad(ends, inputs, seeds, True, self._records, materialize_grads=True))

    def nested(self, gradients: Sequence[Tensor]) -> PyTree:
        return self.released(tree_flatten(self.primals)[1].unflatten(gradients))


def _call_by(
    func: _Function, argnums: _Places, has_aux: bool, args: Sequence[Any], kwargs: dict[str, Any]
) -> _Call:
    places = argnums if isinstance(argnums, tuple) else (argnums,)

    def of_chosen(chosen: PyTree) -> Any:
        given = list(args)
        for place, value in zip(places, chosen if places is argnums else [chosen], strict=True):
            given[place] = value
        return func(*given, **kwargs)

    chosen = tuple(args[place] for place in places)
    return _Call(of_chosen, chosen if places is argnums else chosen[0], has_aux)


def _gradient(call: _Call) -> PyTree:
    if not isinstance(call.outputs, Tensor) or call.outputs.ndim:
        raise RuntimeError(f"grad needs a function that returns a 0-d tensor, got {call.outputs!r}")
    return call.nested(call.pulled_back([call.outputs], [call.outputs.new_ones(())]))


def grad(func: _Function, argnums: _Places = 0, has_aux: bool = False) -> _Function:
    """Return a function that gives the gradient of `func` by the arguments at `argnums`."""

    def gradient(*args: Any, **kwargs: Any) -> Any:
        call = _call_by(func, argnums, has_aux, args, kwargs)
        return call.with_aux(_gradient(call))

    return gradient


def grad_and_value(func: _Function, argnums: _Places = 0, has_aux: bool = False) -> _Function:
    """Like `grad`, with what `func` returned as a second result."""

    def both(*args: Any, **kwargs: Any) -> Any:
        call = _call_by(func, argnums, has_aux, args, kwargs)
        return _gradient(call), call.with_aux(call.released(call.outputs))

    return both


def vjp(func: _Function, *primals: Any, has_aux: bool = False) -> Any:
    """Return `func(*primals)`, and a function from weights of that to gradients of `primals`."""
    call = _Call(lambda given: func(*given), primals, has_aux)

    def pull_back(cotangents: PyTree, retain_graph: bool = True, create_graph: Any = None) -> Any:
        return call.nested(call.pulled_back(tree_leaves(call.outputs), tree_leaves(cotangents)))

    return call.with_aux(call.released(call.outputs), pull_back)


def jvp(
    func: _Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> Any:
    """Return `func(*primals)` and its derivative along `tangents`, by two backward passes."""
    refuse("jvp", strict=strict)
    call = _Call(lambda given: func(*given), primals, has_aux)
    outputs, nesting = tree_flatten(call.outputs)
    records, call._records = call._records, True
    with lucid.enable_grad():
        weights = [x.new_zeros(x.shape) for x in outputs]
        linear = _Call(lambda given: call.pulled_back(outputs, given), weights)
    call._records = linear._records = records
    call._own |= linear._own
    moved = nesting.unflatten(linear.pulled_back(linear.outputs, tree_leaves(tangents)))
    return call.with_aux(call.released(call.outputs), call.released(moved))


def jacrev(
    func: _Function, argnums: _Places = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> _Function:
    """Return a function that gives the Jacobian of `func`, with the outputs' axes first."""

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call = _call_by(func, argnums, has_aux, args, kwargs)

        def of_output(y: Tensor) -> PyTree:
            units = wrap(lucid.eye(y.numel(), dtype=y._lucid.data.dtype))
            rows = [call.pulled_back([y], [unit.view(y.shape)]) for unit in units]
            blocks = [_stack(x).view(y.shape + x[0].shape) for x in zip(*rows, strict=True)]
            return call.nested(blocks)

        return call.with_aux(tree_map(of_output, call.outputs))

    return jacobian


def jacfwd(
    func: _Function, argnums: _Places = 0, has_aux: bool = False, *, randomness: str = "error"
) -> _Function:
    """The same as `jacrev`."""
    return jacrev(func, argnums, has_aux=has_aux)


def hessian(func: _Function, argnums: _Places = 0) -> _Function:
    """Return a function that gives the second derivatives of `func`."""
    return jacrev(jacrev(func, argnums), argnums)


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    **options: bool,
) -> Any:
    """Call a module with the given tensors in the place of its own."""
    given = parameter_and_buffer_dicts
    if not isinstance(given, Mapping):
        given = {name: tensor for part in given for name, tensor in part.items()}
    return stateless.functional_call(module, given, () if args is None else args, kwargs, **options)


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the parameters and the buffers of like models, stacked into new leaves."""

    def stacked(*tensors: Tensor) -> Tensor:
        return _stack(tensors).detach().requires_grad_(tensors[0].requires_grad)

    states = [(dict(each.named_parameters()), dict(each.named_buffers())) for each in models]
    return tree_map(stacked, *states)


__getattr__ = missing_from("torch.func")
