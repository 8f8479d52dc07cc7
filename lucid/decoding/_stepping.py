"""A user's step function with its state, as beam search and sampling drive it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from numbers import Number
from typing import Generic, TypeVar

import numpy as np

from lucid._base.arrays import Array
from lucid._base.axes import check_axis, check_ints
from lucid._base.devices import on_host
from lucid._tensor import Tensor, check_tensor, wrap
from lucid._tensor.nesting import nested_leaves
from lucid.nn import functional as F
from lucid.nn.functional._indices import Integers, check_integers

__all__ = ["BatchAxes", "Reorder", "State", "Step", "Stepper"]

State = TypeVar("State")
Step = Callable[[Tensor, State], tuple[Tensor, State]]
Reorder = Callable[[State, Tensor], State]
BatchAxes = int | Sequence["BatchAxes"] | dict[object, "BatchAxes"] | None

# Leaves that cannot hide values for each row. The containers are leaves only when empty.
_SHARED = (type(None), Number, np.generic, str, bytes, Enum, tuple, list, dict)


def _with_axes(state: object, axes: BatchAxes) -> Iterator[tuple[object, int | None]]:
    """Each leaf of a state, and its batch axis."""
    if state is None:
        return
    if isinstance(axes, dict):
        parts = state if isinstance(state, dict) else getattr(state, "__dict__", {})
        if parts.keys() != axes.keys():
            raise ValueError(f"batch_axis must have the state's keys {[*parts]}, got {[*axes]}")
        pairs = [(parts[key], axes[key]) for key in axes]
    elif isinstance(axes, Sequence) and not isinstance(axes, str):
        if not isinstance(state, tuple | list) or len(state) != len(axes):
            raise ValueError(
                f"batch_axis must have an entry for each part of the state's {type(state).__name__}"
                f", got {axes!r}"
            )
        pairs = list(zip(state, axes, strict=True))
    else:
        yield from ((leaf, axes) for leaf in nested_leaves(state))  # type: ignore[misc]
        return
    for part, part_axes in pairs:
        yield from _with_axes(part, part_axes)


def _select_rows(state: State, axes: BatchAxes, rows: Array, count: int) -> State:
    """The state of `count` rows with only these."""
    replaced = {}
    for leaf, axis in _with_axes(state, axes):
        replaced[id(leaf)] = leaf
        if axis is None or isinstance(leaf, _SHARED) or callable(leaf):
            continue
        if not isinstance(leaf, Tensor | np.ndarray):
            raise TypeError(
                "state must hold tensors or arrays in tuples, lists, dicts and dataclasses, got a "
                f"{type(leaf).__name__}; pass reorder, or None in batch_axis if all rows share it"
            )
        if leaf.ndim:
            axis = check_axis(axis, leaf.ndim, "batch_axis")
            if leaf.shape[axis] != count:
                raise ValueError(
                    f"state must have {count} rows along batch_axis {axis}, got shape {leaf.shape}"
                )
            replaced[id(leaf)] = leaf[(slice(None),) * axis + (rows,)]
    # A copy that has met every leaf already rebuilds only the containers, of whatever class.
    return copy.deepcopy(state, replaced)


class Stepper(Generic[State]):
    """`start` has the first token of each sequence, and `ends` the tokens that end one."""

    def __init__(
        self,
        step: Step[State],
        start: Integers,
        state: State,
        eos: int | Sequence[int] | None,
        batch_axis: BatchAxes,
        reorder: Reorder[State] | None,
    ) -> None:
        if not callable(step):
            raise TypeError(f"step must be a function, got {type(step).__name__}")
        if not (reorder is None or callable(reorder)):
            raise TypeError(f"reorder must be a function or None, got {type(reorder).__name__}")
        self.step, self.state, self.batch_axis, self.reorder = step, state, batch_axis, reorder
        self.start = check_integers("start", start)
        self.ends = () if eos is None else check_ints("eos", eos, 0)
        self.rows, self.length = len(self.start), 0

    def advance(self, tokens: Array, rows: Array, unused: Array | None = None) -> Array:
        """Continue these rows with `tokens`, and return the log-probabilities of the next ones.

        They are all -inf in a row that allows no token, and in the `unused` rows.
        """
        if len(rows) != self.rows or (rows != np.arange(self.rows)).any():
            if self.reorder is None:
                self.state = _select_rows(self.state, self.batch_axis, rows, self.rows)
            else:
                self.state = self.reorder(self.state, wrap(rows.copy()))
        self.rows, self.length = len(rows), self.length + 1
        logits = self._call(tokens)
        log_probs = on_host(F.log_softmax(logits).data)
        if unused is not None:
            log_probs[unused] = -np.inf
        if (spoiled := np.isnan(log_probs.max(1))).any():
            if (on_host(logits.data)[spoiled] != -np.inf).any():
                raise FloatingPointError(
                    f"the model gave NaN for token {self.length}; check its weights"
                )
            log_probs[spoiled] = -np.inf
        return log_probs

    def is_end(self, tokens: Array) -> Array:
        return (tokens[..., None] == self.ends).any(-1)

    def _call(self, tokens: Array) -> Tensor:
        result = self.step(wrap(tokens.copy()), self.state)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"step must return (logits, state), got {type(result).__name__}")
        logits, self.state = check_tensor("the logits of step", result[0]), result[1]
        if logits.ndim != 2 or len(logits) != self.rows or not logits.shape[1]:
            raise ValueError(
                f"step must return logits of shape ({self.rows}, vocabulary), got {logits.shape}"
            )
        if max(self.ends, default=0) >= logits.shape[1]:
            raise ValueError(
                f"eos must be a token from 0 to {logits.shape[1] - 1}, got {max(self.ends)}"
            )
        return logits
