"""What the schedulers share when they read a state that PyTorch's saved."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from lucid.optim._optimizer import plain_copy

__all__ = ["State", "check_function_state", "without_bookkeeping"]

State = dict[str, Any]

# PyTorch's states do not name their class. The settings among these that one has tell it.
_TELLING = """
    T_0 T_max _milestones _schedulers end_factor factor gamma lr_lambdas milestones patience power
    step_size total_iters total_size total_steps
""".split()  # noqa: SIM905
_BOOKKEEPING = ("_get_lr_called_within_step", "_is_initial", "use_beta1", "verbose")


def without_bookkeeping(kind: str, state: Mapping[str, Any], settings: Collection[str]) -> State:
    """Return a copy of a state, if it has no settings or the `settings` that tell a `kind`."""
    found = [name for name in _TELLING if name in state]
    if found and settings and set(found) != set(settings):
        raise ValueError(
            f"state_dict must be of a {kind}, with {', '.join(settings)}; "
            f"got another scheduler's, with {', '.join(found)}"
        )
    return {name: plain_copy(value) for name, value in state.items() if name not in _BOOKKEEPING}


def check_function_state(name: str, function: Callable[..., float] | None, saved: Any) -> None:
    """Refuse the attributes that PyTorch saved of a callable object, unless this one has them."""
    for attribute, value in (saved or {}).items():
        if not np.array_equal(plain_copy(getattr(function, attribute, None)), value):
            raise ValueError(
                f"state_dict was saved with a {name} whose {attribute} is {value!r}; "
                "make the scheduler with the same"
            )
