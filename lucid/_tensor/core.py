"""`Tensor`, and the checks that turn arguments into tensors."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Self, TypeVar
from weakref import ref

import numpy as np
from numpy.typing import ArrayLike

from lucid._base.arrays import Array
from lucid._base.checks import check_optional_flag
from lucid._base.devices import OWN_DEVICE, DeviceArray, check_device, placed
from lucid._base.dtypes import DTypeLike
from lucid._base.sparse import SparseGradient
from lucid._base.spelling import TENSOR_METHODS, explaining
from lucid._engine import Node, attached, define_tensor, outside_ops, run_backward, wrap
from lucid._tensor.coercion import to_array
from lucid._tensor.fields import Operand
from lucid._tensor.inplace import InPlace

_Subclass = TypeVar("_Subclass", bound="Tensor")
_State = tuple[Array, bool, Array | None, dict[str, object]]


@explaining(TENSOR_METHODS)
class Tensor(InPlace["Tensor"]):
    """A NumPy array, `data`, that can record the ops applied to it and receive a gradient.

    An array is shared, not copied, and keeps its dtype; Python floats get the default dtype.
    `backward` fills `grad`, an array, for leaves and for tensors with `keep_grad`. With
    `device="gpu"` both are arrays on the GPU, and data that is there stays there by default.
    """

    __slots__ = ()
    __module__ = "lucid"

    keep_grad: bool = False

    def __init__(
        self,
        data: Operand | ArrayLike,
        requires_grad: bool = False,
        keep_grad: bool = False,
        dtype: DTypeLike | None = None,
        device: str | None = OWN_DEVICE,
    ) -> None:
        floats = check_optional_flag("requires_grad", requires_grad)
        self.data = to_array("data", data, dtype, floats)
        self._configured(requires_grad, keep_grad, device)

    def _configured(self, requires_grad: bool, keep_grad: bool, device: str | None) -> Self:
        """This new tensor, with the settings that the functions which make tensors take."""
        if device is not OWN_DEVICE and (wanted := check_device(device)):
            if self._node is not None:
                return self.to(wanted)._configured(requires_grad, keep_grad, None)  # type: ignore[return-value]
            self.data = placed(self.data, wanted)
        if check_optional_flag("keep_grad", keep_grad):
            self.keep_grad = True
        if check_optional_flag("requires_grad", requires_grad):
            self.requires_grad = True
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`, and return the tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def flops(self) -> int:
        """The operations that went into this tensor under `count_flops`."""
        from lucid._capture.flops import flops_behind  # It is slow to import.

        return flops_behind(self.data)

    def backward(
        self,
        retain_grad: bool = False,
        retain_graph: bool = False,
        *,
        gradient: Operand | None = None,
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
        run_backward(
            (self._root("backward"),),
            (self._seed("gradient", gradient),),
            retain_graph=check_optional_flag("retain_graph", retain_graph),
            retain_grad=check_optional_flag("retain_grad", retain_grad),
        )

    def zero_grad(self) -> None:
        """Forget the gradient: `.grad` becomes None."""
        self.grad = None

    def register_hook(self, hook: Callable[[Tensor, Array], Operand | None]) -> Callable[[], None]:
        """Call `hook(tensor, grad)` once in each backward pass, with the whole gradient.

        An array that it returns replaces the gradient. The result is a function that removes it.
        """
        if not callable(hook):
            raise TypeError(f"hook must be callable, got {type(hook).__name__}")
        node = self._root("register_hook")
        outside_ops("registers a hook")
        # Weakly, or the graph would have a cycle. An intermediate tensor may be gone by then.
        tensor, data = ref(self), self._pinned()

        def call(grad: Array) -> Array | None:
            owner = tensor()
            result = hook(wrap(data) if owner is None else owner, grad)
            if result is None or isinstance(result, SparseGradient):
                return result  # type: ignore[return-value]
            return to_array("a hook's result", result)

        def remove() -> None:
            node.hooks = tuple([other for other in node.hooks if other is not call])

        node.hooks = (*node.hooks, call)
        return remove

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[type[Self]], _State]:
        grad = self.grad if self.keep_grad else None
        return (
            _new_tensor,
            (type(self),),
            (self._lent(), self.requires_grad, grad, dict(vars(self))),
        )

    def __setstate__(self, state: _State) -> None:
        data, requires_grad, self.grad, attributes = state
        self.data = to_array("data", data)
        self.requires_grad = requires_grad
        vars(self).update(attributes)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """Copy the data and the attributes, and `.grad` with `keep_grad`; not graph or hooks."""
        twin = memo[id(self)] = _new_tensor(type(self))
        twin.__setstate__(copy.deepcopy(self.__reduce__()[2], memo))
        return twin

    def _snapshot(self) -> Tensor:
        """The same values and place in the graph, out of reach of recorded writes to this one."""
        return attached(self._pinned(), self._node)

    def _root(self, purpose: str) -> Node:
        if self._node is None:
            raise RuntimeError(
                f"{purpose} needs a tensor that requires a gradient, got one without"
            )
        return self._node

    def _seed(self, name: str, gradient: Operand | None) -> Array:
        """The gradient from which a backward pass starts at this tensor."""
        if gradient is None:
            seed = np.empty_like(self.data)
            seed.fill(1)
            return seed
        seed = to_array(name, gradient, self.data.dtype)
        if seed.shape != self.data.shape:
            raise ValueError(f"{name} must have shape {self.data.shape}, got {seed.shape}")
        return seed


define_tensor(Tensor, to_array)


def _new_tensor(cls: type[_Subclass]) -> _Subclass:
    """A tensor with no data yet, for copying and unpickling. Pickles name this function."""
    return Tensor.__new__(cls)


def check_tensor(name: str, value: object) -> Tensor:
    """Return an argument as a tensor. A NumPy array is accepted as one without a gradient."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray | DeviceArray):
        return wrap(to_array(name, value))
    raise TypeError(f"{name} must be a Tensor, got {type(value).__name__}")


def as_tensor(name: str, value: object) -> Tensor:
    """Like `check_tensor`, and also for numbers and nested lists of them."""
    return value if isinstance(value, Tensor) else wrap(to_array(name, value))
