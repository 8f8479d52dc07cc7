"""`Tensor`, and the one function that applies a rule to tensors and records it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self
from weakref import ref

import numpy as np

from lucid._base.arrays import Array, cast
from lucid._base.checks import check_array
from lucid._base.dtypes import DTypeLike, check_device, numpy_dtype
from lucid._base.modes import modes
from lucid._engine.flops import flops_behind
from lucid._engine.graph import Node, no_tensor, output_vjp, run_backward
from lucid._kernels import Recorder
from lucid._ops.record import Grads, Sliced, Vjp
from lucid._tensor.conversions import Conversions
from lucid._tensor.fields import Fields
from lucid._tensor.inplace import InPlace
from lucid._tensor.reductions import Reductions
from lucid._tensor.shapes import Shapes

_new_object = object.__new__
_NUMBERS = frozenset((int, float, bool, complex))
_PYTHON_TYPES = {"f": float, "c": complex}


def wrap(array: Array) -> Tensor:
    """A tensor around an array, with no checks, no copy and no gradient."""
    tensor = _new_object(Tensor)
    tensor.data = array
    tensor.grad = tensor._node = tensor._base = None
    return tensor


def check_tensor(name: str, value: Any) -> Tensor:
    """Return an argument as a tensor. A NumPy array is accepted as one without a gradient."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray):
        return wrap(_to_array(name, value))
    raise TypeError(f"{name} must be a Tensor, got {type(value).__name__}")


def as_tensor(name: str, value: Any) -> Tensor:
    """Like `check_tensor`, and also for numbers and nested lists of them."""
    return value if isinstance(value, Tensor) else wrap(_to_array(name, value))


def as_operand(name: str, value: Any) -> Any:
    """Return an argument as a tensor, or as a Python number, which never widens a dtype."""
    if isinstance(value, Tensor) or type(value) in _NUMBERS:
        return value
    array = _to_array(name, value)
    return array.item() if isinstance(value, np.generic) else wrap(array)


def _record_outputs(
    name: str,
    outputs: tuple[Array, ...],
    vjp: Vjp,
    edges: Sequence[Node | None],
    saved: tuple[Any, ...],
) -> tuple[Tensor, ...]:
    results = tuple([wrap(np.asarray(out)) for out in outputs])
    if any(edges):
        joint = (Node(name, vjp, edges, saved, None, None, no_tensor),)
        for position, result in enumerate(results):
            out = result.data
            if out.dtype.kind in "fc":
                to_joint = output_vjp(position, len(results))
                result._node = Node(name, to_joint, joint, (), out.shape, out.dtype, ref(result))
    return results


def _conjugated(vjp: Vjp) -> Vjp:
    """The gradient of a holomorphic function, from its formula for real numbers."""

    def conjugate(grad: Any) -> Any:
        if type(grad) is Sliced:
            return grad._replace(values=conjugate(grad.values))
        return None if grad is None else np.asarray(np.conjugate(grad))

    def complex_vjp(grad: Array) -> Grads:
        return [conjugate(result) for result in vjp(conjugate(grad))]

    return complex_vjp


def _has_own_dtype(data: Any) -> bool:
    """Whether the data is an array, or nested lists that begin with one."""
    if isinstance(data, np.generic):
        return True
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return hasattr(data, "__array__") and not isinstance(data, np.generic)


def _to_array(name: str, data: Any, dtype: Any = None, floats: bool = False) -> Array:
    """The array for a new tensor. With `floats`, Python integers become the default float."""
    array = check_array(name, data.data if isinstance(data, Fields) else data)
    kind = array.dtype.kind
    if kind not in "biufc":
        found = f"an array of {array.dtype}" if array.ndim else type(data).__name__
        raise TypeError(f"{name} must be a tensor, an array, a number or a list, got {found}")
    if array is data or _has_own_dtype(data):
        if dtype is None and array.dtype.isbuiltin == 1 and array.dtype.char not in "gG":
            return array
        return cast(array, numpy_dtype(array.dtype if dtype is None else dtype, array.dtype))
    if dtype is None:
        dtype = _PYTHON_TYPES.get(kind, float if floats else array.dtype)
    with np.errstate(over="ignore"):
        # From the data again, so that an integer which does not fit is refused.
        source = data if kind in "iu" and numpy_dtype(dtype) != array.dtype else array
        return np.asarray(source, numpy_dtype(dtype))


class Tensor(InPlace, Reductions, Shapes, Conversions):
    """A NumPy array, `data`, that can record the ops applied to it and receive a gradient.

    An array is shared, not copied, and keeps its dtype; Python floats get the default dtype.
    `backward` fills `grad`, an array, for leaves and for tensors with `keep_grad`.
    """

    __slots__ = ()
    __module__ = "lucid"

    keep_grad: bool = False
    # A frozen leaf's node, so that its hooks are back when it requires a gradient again.
    _frozen_node: Node | None = None

    _wrap = staticmethod(wrap)
    _operand = staticmethod(as_operand)

    def __init__(
        self,
        data: Any,
        requires_grad: bool = False,
        keep_grad: bool = False,
        dtype: DTypeLike | None = None,
        device: str | None = "cpu",
    ) -> None:
        check_device(device)
        self.data = _to_array("data", data, dtype, floats=requires_grad)
        self.grad = self._node = self._base = None
        if keep_grad:
            self.keep_grad = True
        if requires_grad:
            self.requires_grad = True

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to this tensor."""
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not wanted:
            if self.is_leaf:
                self._frozen_node = self._node
            self._node = None
        elif self._node is None:
            data = self.data
            if data.dtype.kind not in "fc":
                raise TypeError(f"requires_grad needs a float or complex tensor, got {data.dtype}")
            self._node = self._frozen_node or Node(
                "leaf", None, (), (), data.shape, data.dtype, ref(self)
            )

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`, and return the tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether the tensor requires a gradient and is not the result of a recorded op."""
        return self._node is not None and not self._node.edges

    @property
    def flops(self) -> int:
        """The operations that went into this tensor under `count_flops`."""
        return flops_behind(self.data)

    def backward(
        self, retain_grad: bool = False, retain_graph: bool = False, *, gradient: Any = None
    ) -> None:
        """Add this tensor's gradient to the `.grad` of every leaf that it depends on.

        `gradient` weighs the elements, and is all ones by default. `retain_grad` fills the `.grad`
        of intermediate tensors too. The graph is freed as it runs, unless `retain_graph` is set.
        """
        if not isinstance(retain_grad, int | np.bool_):
            raise TypeError(
                f"retain_grad must be a bool, got {type(retain_grad).__name__}; "
                "pass a seed as gradient=..."
            )
        root, seed = self._root("backward"), self._seed("gradient", gradient)
        run_backward((root,), (seed,), retain_graph=retain_graph, retain_grad=bool(retain_grad))

    def zero_grad(self) -> None:
        """Forget the gradient: `.grad` becomes None."""
        self.grad = None

    def register_hook(self, hook: Callable[[Tensor, Array], Any]) -> Callable[[], None]:
        """Call `hook(tensor, grad)` once in each backward pass, with the whole gradient.

        An array that it returns replaces the gradient. The result is a function that removes it.
        """
        if not callable(hook):
            raise TypeError(f"hook must be callable, got {type(hook).__name__}")
        node = self._root("register_hook")
        # Weakly, or the graph would have a cycle. An intermediate tensor may be gone by then.
        tensor, data = ref(self), self.data

        def call(grad: Array) -> Array | None:
            owner = tensor()
            result = hook(wrap(data) if owner is None else owner, grad)
            return None if result is None else _to_array("a hook's result", result)

        def remove() -> None:
            node.hooks = tuple([other for other in node.hooks if other is not call])

        node.hooks = (*node.hooks, call)
        return remove

    def __reduce__(self) -> tuple[Any, ...]:
        grad = self.grad if self.keep_grad else None
        attributes = {name: x for name, x in vars(self).items() if name != "_frozen_node"}
        return _new_tensor, (type(self),), (self.data, self.requires_grad, grad, attributes)

    def __setstate__(self, state: tuple[Array, bool, Array | None, dict[str, Any]]) -> None:
        data, requires_grad, self.grad, attributes = state
        self.data = _to_array("data", data)
        self.requires_grad = requires_grad
        vars(self).update(attributes)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy the data and the attributes, and `.grad` with `keep_grad`; not graph or hooks."""
        twin = memo[id(self)] = _new_tensor(type(self))
        twin.__setstate__(copy.deepcopy(self.__reduce__()[2], memo))
        return twin

    def _root(self, purpose: str) -> Node:
        if self._node is None:
            raise RuntimeError(
                f"{purpose} needs a tensor that requires a gradient, got one without"
            )
        return self._node

    def _seed(self, name: str, gradient: Any) -> Array:
        """The gradient from which a backward pass starts at this tensor."""
        if gradient is None:
            seed = np.empty_like(self.data)
            seed.fill(1)
            return seed
        seed = _to_array(name, gradient, self.data.dtype)
        if seed.shape != self.data.shape:
            raise ValueError(f"{name} must have shape {self.data.shape}, got {seed.shape}")
        return seed


# `apply(rule, *operands, **options)`. It makes tensors, so it can only follow their class.
apply = Fields._apply = Recorder(Tensor, modes, _record_outputs, _conjugated)


def _new_tensor(cls: Any) -> Any:
    """A tensor with no data yet, for copying and unpickling."""
    tensor = _new_object(cls)
    tensor.grad = tensor._node = tensor._base = None
    return tensor
