"""Limited-memory BFGS."""

from collections.abc import Callable
from typing import Any

import numpy as np

import lucid
from lucid._base.devices import DeviceArray
from lucid._engine import wrap as tensor_around
from lucid.torch._bridge import wrap
from lucid.torch._tensor import Tensor
from lucid.torch.optim.optimizer import Optimizer, ParamsT

__all__ = ["LBFGS"]


def _with_arrays(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value._lucid.data if value.ndim else value.item()
    return list(map(_with_arrays, value)) if isinstance(value, list) else value


def _with_tensors(value: Any) -> Any:
    if isinstance(value, np.ndarray | DeviceArray):
        return wrap(tensor_around(value))  # type: ignore[arg-type]
    return list(map(_with_tensors, value)) if isinstance(value, list) else value


class LBFGS(Optimizer):
    """Limited-memory BFGS, as in `lucid.optim.LBFGS`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)
        if (count := len(self.param_groups)) != 1:
            raise ValueError(f"LBFGS must have one group of parameters, got {count}")
        self._params = self.param_groups[0]["params"]
        self._stepper()

    def _stepper(self) -> lucid.optim.LBFGS:
        (group,) = self.param_groups
        options = {name: _with_arrays(group[name]) for name in self.defaults if name in group}
        return lucid.optim.LBFGS([each._lucid for each in group["params"]], **options)

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Minimize the loss that `closure` computes and differentiates; return its first result."""
        stepper, first = self._stepper(), self.param_groups[0]["params"][0]
        lent = stepper.state[first._lucid]
        lent.update({key: _with_arrays(value) for key, value in self.state[first].items()})
        loss = stepper.step(closure)
        self.state[first].update({key: _with_tensors(value) for key, value in lent.items()})
        return loss
