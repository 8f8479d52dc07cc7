"""Averages of a model's weights over training: the plain one (SWA) and the exponential (EMA)."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import lucid
from lucid._base.checks import check_choice, check_int
from lucid._base.modes import no_grad
from lucid.optim import swa_utils as plain
from lucid.optim.swa_utils import get_ema_avg_fn, get_swa_avg_fn
from lucid.torch._bridge import wrap
from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor
from lucid.torch._types import check_device
from lucid.torch.nn import Module
from lucid.torch.nn.modules.batchnorm import _BatchNorm
from lucid.torch.optim.lr_scheduler._base import Borrowing, check_optimizer, per_group
from lucid.torch.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

_Average = Callable[[Any, Any, Any], Any]
_MultiAverage = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


@no_grad()
def _each(blend: _Average, averages: Sequence[Tensor], news: Sequence[Tensor], count: Any) -> None:
    for average, new in zip(averages, news, strict=True):
        average.copy_(blend(average, new, count))


def get_swa_multi_avg_fn() -> _MultiAverage:
    """Return the `multi_avg_fn` that weighs all updates equally."""
    return partial(_each, get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> _MultiAverage:
    """Return the `multi_avg_fn` of an exponential moving average."""
    return partial(_each, get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model`, as `module`, whose weights average those given to `update_parameters`."""

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        check_device(device)
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("only one of avg_fn and multi_avg_fn may be given, got both")
        self.module = copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", wrap(lucid.tensor(0)))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the averaged model."""
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        """Take the model's present weights into the average. The first call copies them."""

        home = next((each.device for each in self.module.parameters()), None)

        def averaged(module: Module) -> list[Tensor]:
            buffers = module.buffers() if self.use_buffers else ()
            return [each.detach().to(home) for each in (*module.parameters(), *buffers)]

        def latest(average: Tensor, new: Tensor, count: object) -> Tensor:
            return new

        blend = (self.avg_fn or get_swa_avg_fn()) if self.n_averaged else latest
        update = self.multi_avg_fn if self.n_averaged else None
        (update or partial(_each, blend))(averaged(self.module), averaged(model), self.n_averaged)
        if not self.use_buffers:
            _each(latest, list(self.module.buffers()), list(model.buffers()), None)
        self.n_averaged.add_(1)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Measure the statistics of the model's batch norms afresh, as their mean over `loader`."""
    check_device(device)
    momenta = {norm: norm.momentum for norm in model.modules() if isinstance(norm, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        for batch in loader:
            input = batch[0] if isinstance(batch, list | tuple) else batch
            model(input if device is None else input.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(Borrowing):
    """Moves each rate from where it is to `swa_lr` in `anneal_epochs`, and then holds it."""

    _lender = plain.SWALR

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        goals = per_group("swa_lr", swa_lr, check_optimizer(optimizer))
        self._anneal_strategy = check_choice("anneal_strategy", anneal_strategy, ("cos", "linear"))
        self.anneal_epochs = check_int("anneal_epochs", anneal_epochs, 0)
        for group, goal in zip(optimizer.param_groups, goals, strict=True):
            group["swa_lr"] = goal
        super().__init__(optimizer, last_epoch)

    def _lent(self, **attributes: Any) -> Any:
        return super()._lent(
            swa_lrs=[group["swa_lr"] for group in self.optimizer.param_groups],
            anneal_strategy=self._anneal_strategy,
            last_epoch=self._step_count - 1,
        )


__getattr__ = missing_from("torch.optim.swa_utils")
