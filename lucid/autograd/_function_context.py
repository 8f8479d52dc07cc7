"""What a `Function`'s forward pass leaves for its backward pass."""

from typing import TYPE_CHECKING, Any

from lucid._base.modes import grad_enabled
from lucid._tensor import Tensor, check_tensor, wrap


class FunctionContext:
    """What a `Function`'s `forward` leaves for its `backward`. Any attribute may be set on it.

    `needs_input_grad[i]` tells whether argument `i` wants a gradient.
    """

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._saved: tuple[Tensor | None, ...] = ()
        self._constants: tuple[Tensor, ...] = ()
        # Whether `forward` is being run again for a second derivative.
        self._is_recorded = grad_enabled()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which refuses to run if one is written to meanwhile."""

        def kept(tensor: Tensor) -> Tensor:
            return tensor._snapshot() if self._is_recorded else wrap(tensor._pinned())

        self._saved = tuple(
            [None if x is None else kept(check_tensor("a saved value", x)) for x in tensors]
        )

    @property
    def saved_tensors(self) -> tuple[Tensor | None, ...]:
        """The tensors that `save_for_backward` was given."""
        return tuple([None if x is None else x._snapshot() for x in self._saved])

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """Name results of `forward` that have no gradient."""
        self._constants = outputs

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: object) -> None: ...
