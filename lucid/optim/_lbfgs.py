"""Limited-memory BFGS."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_choice, check_int, check_number
from lucid._base.modes import enable_grad
from lucid._base.sparse import SparseGradient
from lucid._engine import stamp
from lucid._tensor import Tensor
from lucid.optim._hyperparameters import non_negative
from lucid.optim._line_search import Trial, strong_wolfe
from lucid.optim._optimizer import Group, Optimizer, Params

__all__ = ["LBFGS"]

_Loss = TypeVar("_Loss")

# A pair with less curvature than this would spoil the estimate of the Hessian.
_LEAST_CURVATURE = 1e-10


def _remember(state: dict[str, Any], grad: Array, history_size: int) -> None:
    """Add the last move, and how it changed the gradient, to the history."""
    change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
    if (curvature := float(change @ move)) > _LEAST_CURVATURE:
        for key, entry in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
            state[key] = [*state[key], entry][-history_size:]
        state["H_diag"] = curvature / float(change @ change)


def _direction(state: dict[str, Any], grad: Array) -> Array:
    """Minus the inverse Hessian times the gradient, by the two-loop recursion."""
    history = list(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True))
    direction, shares = -grad, []
    for change, move, inverse in reversed(history):
        shares.append(inverse * float(move @ direction))
        direction -= shares[-1] * change
    direction *= state["H_diag"]
    for change, move, inverse in history:
        direction += (shares.pop() - inverse * float(change @ direction)) * move
    return direction


class LBFGS(Optimizer):
    """Limited-memory BFGS, for one group of parameters and a loss without noise.

    A step makes up to `max_iter` moves and about `max_eval` calls of its closure (by default a
    quarter more). It ends early once no gradient exceeds `tolerance_grad`, or the loss or the
    weights change by less than `tolerance_change`. `line_search_fn` is None or "strong_wolfe".
    The state holds two vectors of all the weights for each of the last `history_size` moves.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if max_eval is None:
            max_eval = check_int("max_iter", max_iter, 1) * 5 // 4
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        """Add the one group that this optimizer takes."""
        if self.param_groups:
            raise ValueError("LBFGS must have one group of parameters, got a second")
        super().add_param_group(param_group)

    def _checked_group(self, group: Group) -> Group:
        check_choice("line_search_fn", group["line_search_fn"], (None, "strong_wolfe"))
        for parameter in group["params"]:
            if parameter.data.dtype.kind != "f":
                raise TypeError(f"params must be real floats, got {parameter.data.dtype}")
        counts = ("max_iter", "max_eval", "history_size")
        numbers = ("lr", "tolerance_grad", "tolerance_change")
        checked = {name: non_negative(name, group[name]) for name in numbers}
        return group | checked | {name: check_int(name, group[name], 1) for name in counts}

    def _merged_group(self, own: Group, saved: Group) -> Group:
        if "history_size" not in saved:
            raise ValueError("state_dict must be of an LBFGS, got another optimizer's")
        return own | saved

    def _checked_state(self, state: dict[str, Any], parameter: Tensor, key: Any) -> dict[str, Any]:
        checked: dict[str, Any] = {
            name: check_int(name, state.get(name), 0) for name in ("func_evals", "n_iter")
        }
        if not checked["n_iter"]:
            return checked
        shape = (sum(each.size for each in self._parameters()),)

        def vector(name: str, value: object) -> Array:
            if np.asarray(value).shape != shape:
                raise ValueError(f"state {name!r} must have shape {shape}, one value per weight")
            return np.asarray(value, self._dtype())

        def number(name: str, value: object) -> float:
            return check_number(f"state {name!r}", np.asarray(value).tolist())

        checked |= {name: vector(name, state.get(name)) for name in ("d", "prev_flat_grad")}
        checked |= {name: number(name, state.get(name)) for name in ("t", "H_diag")}
        histories = {"old_dirs": vector, "old_stps": vector, "ro": number}
        for name, check in histories.items():
            checked[name] = [check(name, entry) for entry in state.get(name, ())]
        if len(lengths := {len(checked[name]) for name in histories}) > 1:
            raise ValueError(f"states {list(histories)} must have one length, got {lengths}")
        return checked

    def _dtype(self) -> np.dtype[Any]:
        return np.result_type(np.float32, *{p.data.dtype for p in self._parameters()})

    def _flat_grad(self) -> Array:
        parameters = self._parameters()
        if any(isinstance(each.grad, SparseGradient) for each in parameters):
            raise TypeError("LBFGS takes no sparse gradients; use SparseAdam, SGD or Adagrad")
        parts = [np.zeros(p.size) if p.grad is None else np.ravel(p.grad) for p in parameters]
        return np.concatenate(parts, dtype=self._dtype())

    def _move(self, origin: Array, direction: Array, length: float) -> None:
        values, start = origin + length * direction if length else origin, 0
        for parameter in self._parameters():
            parameter.data[...] = values[start : start + parameter.size].reshape(parameter.shape)
            stamp((parameter.data,))
            start += parameter.size

    def step(self, closure: Callable[[], _Loss] | None = None) -> _Loss:
        """Minimize the loss of `closure`, and return its first result.

        The closure must zero the gradients, compute the loss, call `backward` and return the loss.
        """
        if not callable(closure):
            raise TypeError(f"LBFGS needs a closure that returns the loss, got {closure!r}")
        group = self._checked_group(self.param_groups[0])
        results: list[_Loss] = []
        calls = 0

        def evaluate() -> tuple[float, Array]:
            nonlocal calls
            with enable_grad():
                loss: Any = closure()
            if loss is None:
                raise TypeError("closure must return the loss, got None")
            results[:], calls = results or [loss], calls + 1
            return float(loss), self._flat_grad()

        def try_length(length: float) -> Trial:
            self._move(origin, direction, length)
            loss, grad = evaluate()
            return Trial(length, loss, float(grad @ direction), grad)

        loss, grad = evaluate()
        state = self.state[group["params"][0]]
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        tolerance = group["tolerance_change"]
        for moves_left in reversed(range(group["max_iter"])):
            if np.abs(grad).max(initial=0) <= group["tolerance_grad"]:
                break
            length = group["lr"]
            if state["n_iter"]:
                _remember(state, grad, group["history_size"])
            else:
                state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
                length /= max(1.0, float(np.abs(grad).sum()))
            direction = _direction(state, grad)
            state.update(n_iter=state["n_iter"] + 1, d=direction, t=length, prev_flat_grad=grad)
            start = Trial(0.0, loss, float(grad @ direction), grad)
            if start.slope > -tolerance:
                break
            origin = np.concatenate([p.data.ravel() for p in group["params"]], dtype=grad.dtype)
            reach = float(np.abs(direction).max())
            if group["line_search_fn"]:
                budget, resolution = group["max_eval"] - calls, 1e-9 / (reach or math.inf)
                length, loss, _, grad = strong_wolfe(try_length, start, length, budget, resolution)
                state["t"] = length
            self._move(origin, direction, length)
            if moves_left and not group["line_search_fn"]:
                loss, grad = evaluate()
            has_stalled = reach * length <= tolerance or abs(loss - start.loss) < tolerance
            if has_stalled or calls >= group["max_eval"]:
                break
        state["func_evals"] += calls
        return results[0]
