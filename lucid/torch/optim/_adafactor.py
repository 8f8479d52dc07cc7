"""Adafactor, of Shazeer and Stern."""

from collections.abc import Callable
from typing import Any

import lucid.torch as torch
from lucid import enable_grad, no_grad
from lucid.torch._tensor import Tensor
from lucid.torch.optim.optimizer import Group, Optimizer, ParamsT

__all__ = ["Adafactor"]


def _rms(x: Tensor) -> float:
    return x.norm().item() / x.numel() ** 0.5


def _variance(state: dict[str, Any], squares: Tensor, share: float, floor: float) -> Tensor:
    """The running mean of the squares. Of a matrix, only the means of rows and columns are kept."""

    def running(key: str, latest: Tensor) -> Tensor:
        if key not in state:
            state[key] = torch.zeros_like(latest)
        return state[key].lerp_(latest, share)

    if squares.ndim < 2:
        return running("variance", squares)
    rows, columns = (
        running("row_var", squares.mean(-1, True)),
        running("col_var", squares.mean(-2, True)),
    )
    return rows * columns / rows.mean(-2, True).clamp(min=floor)


class Adafactor(Optimizer):
    """Steps relative to each parameter's size, with the second moments of a matrix factored."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 0.01,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 0.001),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        defaults = {k: v for k, v in locals().items() if k not in ("self", "params", "__class__")}
        if not min(lr, -beta2_decay, eps[0] or 0, eps[1], d - 1, weight_decay) >= 0:
            raise ValueError(
                "lr, eps and weight_decay must be at least 0, beta2_decay at most 0 and d at "
                f"least 1, got {defaults}"
            )
        super().__init__(params, defaults)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient."""
        with enable_grad():
            loss = None if closure is None else closure()
        pending = [(x, g) for g in self.param_groups for x in g["params"] if x.grad is not None]
        if any(x.is_complex() or x.grad.is_sparse for x, _ in pending):
            raise RuntimeError("Adafactor takes neither complex parameters nor sparse gradients")
        with no_grad():
            for parameter, group in pending:
                self._update(parameter, group)
        return loss

    def _update(self, parameter: Tensor, group: Group) -> None:
        state, grad, lr = self.state[parameter], parameter.grad, float(group["lr"])
        step = state.setdefault("step", torch.tensor(0.0)).add_(1).item()
        floor, least_size = group["eps"]
        floor = torch.finfo(parameter.dtype).eps if floor is None else floor
        variance = _variance(state, grad.square(), step ** group["beta2_decay"], floor)
        direction = grad * variance.clamp(min=floor * floor).rsqrt()
        rate = max(least_size, _rms(parameter)) * min(lr, step**-0.5)
        rate /= max(1, _rms(direction) / group["d"])
        parameter.mul_(1 - lr * group["weight_decay"])
        parameter.add_(direction, alpha=rate if group["maximize"] else -rate)
