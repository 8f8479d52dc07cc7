"""The optimizers whose step is one of lucid's kernels.

`foreach`, `fused` and `capturable` choose how PyTorch computes a step, and have no effect here.
"""

from collections.abc import Callable
from typing import Any

import lucid
from lucid import optim
from lucid.torch._bridge import wrap
from lucid.torch.optim._delegating import Delegating, with_decoupling
from lucid.torch.optim.optimizer import ParamsT

__all__ = [
    "ASGD",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SparseAdam",
]

_Pair = tuple[float, float]


class SGD(Delegating):
    """Stochastic gradient descent, as in `lucid.optim.SGD`."""

    _stepper_class = optim.SGD

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        self._begin(locals())


class Adam(Delegating):
    """Adam, as in `lucid.optim.Adam`."""

    _stepper_class = with_decoupling(optim.Adam)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: _Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        self._begin(locals())


class AdamW(Adam):
    """Adam with decoupled weight decay, as in `lucid.optim.AdamW`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: _Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        self._begin(locals() | {"decoupled_weight_decay": True})


class SparseAdam(Delegating):
    """Adam for sparse gradients, as in `lucid.optim.SparseAdam`."""

    _stepper_class = optim.SparseAdam

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: _Pair = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        self._begin(locals())


class NAdam(Delegating):
    """Adam with Nesterov momentum, as in `lucid.optim.NAdam`."""

    _stepper_class = with_decoupling(optim.NAdam)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 2e-3,
        betas: _Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        self._begin(locals())


class RAdam(Delegating):
    """Rectified Adam, as in `lucid.optim.RAdam`."""

    _stepper_class = with_decoupling(optim.RAdam)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: _Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        self._begin(locals())


class Adamax(Delegating):
    """Adam with the infinity norm, as in `lucid.optim.Adamax`."""

    _stepper_class = optim.Adamax

    def __init__(
        self,
        params: ParamsT,
        lr: float = 2e-3,
        betas: _Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        self._begin(locals())


class Adagrad(Delegating):
    """Adagrad, as in `lucid.optim.Adagrad`."""

    _stepper_class = optim.Adagrad

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        self._begin(locals())
        for group in self.param_groups:
            for parameter in group["params"]:
                first = initial_accumulator_value * (1 + 1j if parameter.is_complex() else 1)
                own = parameter._lucid
                total = lucid.full(own.shape, first, dtype=own.data.dtype, device=own.device)
                self.state[parameter] = {"step": wrap(lucid.tensor(0.0)), "sum": wrap(total)}


class Adadelta(Delegating):
    """Adadelta, as in `lucid.optim.Adadelta`."""

    _stepper_class = optim.Adadelta

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        self._begin(locals())


class RMSprop(Delegating):
    """RMSprop, as in `lucid.optim.RMSprop`."""

    _stepper_class = optim.RMSprop

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        self._begin(locals())


class Rprop(Delegating):
    """Resilient propagation, as in `lucid.optim.Rprop`."""

    _stepper_class = optim.Rprop

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        etas: _Pair = (0.5, 1.2),
        step_sizes: _Pair = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        self._begin(locals())


class ASGD(Delegating):
    """Averaged SGD, as in `lucid.optim.ASGD`."""

    _stepper_class = optim.ASGD

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        self._begin(locals())

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters and their averages."""
        loss = super().step(closure)
        for group in self.param_groups:
            for state in filter(None, map(self.state.get, group["params"])):
                state["mu"] = wrap(lucid.tensor(1 / max(1, float(state["step"]) - group["t0"])))
        return loss
