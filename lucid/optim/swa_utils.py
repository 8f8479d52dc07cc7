"""Averages of a model's weights over training: the plain one (SWA) and the exponential (EMA)."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_choice, check_int, check_optional_flag
from lucid._base.devices import check_device
from lucid._base.modes import no_grad
from lucid._engine import stamp
from lucid._kernels import Gradients, UpdateRecipe, update_parameters
from lucid._tensor import Tensor, wrap
from lucid.nn._layers.image_norm import _BatchNorm
from lucid.nn._layers.lazy import check_sized
from lucid.nn._module import Module, check_module
from lucid.nn._parameter import Buffer
from lucid.optim._hyperparameters import fraction, non_negative
from lucid.optim._optimizer import Optimizer
from lucid.optim.lr_scheduler._base import LRScheduler, cosine_between, groups_of, per_group

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

_Average = Callable[[Tensor, Tensor, int], Tensor]
_MultiAverage = Callable[[Sequence[Tensor], Sequence[Tensor], int], None]


def _blend(share: float | None, average: Tensor, current: Tensor, count: int) -> Tensor:
    return average + (current - average) * (1 / (count + 1) if share is None else share)


def _assign(target: Tensor, source: Tensor) -> None:
    np.copyto(target.data, source.data, casting="unsafe")
    stamp((target.data,))


def _each(blend: _Average, averages: Sequence[Tensor], news: Sequence[Tensor], count: int) -> None:
    for average, new in zip(averages, news, strict=True):
        _assign(average, blend(average, new, count))


def _blend_all(
    share: float | None, averages: Sequence[Tensor], news: Sequence[Tensor], count: int
) -> None:
    """`_each` of `_blend` in one pass, as a step of SGD on the gradient `average - new`."""
    if not all(x.device == "cpu" and x.data.dtype.kind == "f" for x in (*averages, *news)):
        _each(partial(_blend, share), averages, news, count)
        return
    holders = [wrap(average.data) for average in averages]
    for holder, new in zip(holders, news, strict=True):
        holder.grad = new.data
    rate = 1 / (count + 1) if share is None else share
    recipe = UpdateRecipe("sgd", [], (), lambda: ((), 1.0, 1.0, (0.0, 0.0, rate)), -1)
    stamp(update_parameters(Gradients(holders), [recipe] * len(holders), {}))


def get_swa_avg_fn() -> _Average:
    """Return the `avg_fn` that weighs all updates equally."""
    return partial(_blend, None)


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """Return the `avg_fn` that computes `decay * average + (1 - decay) * current`."""
    return partial(_blend, 1 - fraction("decay", decay))


def get_swa_multi_avg_fn() -> _MultiAverage:
    """Return the `multi_avg_fn` that weighs all updates equally."""
    return partial(_blend_all, None)


def get_ema_multi_avg_fn(decay: float = 0.999) -> _MultiAverage:
    """Return the `multi_avg_fn` of an exponential moving average."""
    return partial(_blend_all, 1 - fraction("decay", decay))


class AveragedModel(Module):
    """A copy of `model`, as `module`, whose weights average those given to `update_parameters`.

    The average is the plain one, unless `avg_fn(average, current, count)` returns another, or
    `multi_avg_fn(averages, currents, count)` updates a list in place. Buffers are copied from the
    model; with `use_buffers` those of floats are averaged too. `n_averaged` counts the updates.
    """

    def __init__(
        self,
        model: Module,
        device: str | None = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        check_device(device)
        if avg_fn is not None and multi_avg_fn is not None:
            raise ValueError("only one of avg_fn and multi_avg_fn may be given, got both")
        for name, function in (("avg_fn", avg_fn), ("multi_avg_fn", multi_avg_fn)):
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be a function, got {function!r}")
        self.avg_fn, self.multi_avg_fn = avg_fn, multi_avg_fn
        self.use_buffers = check_optional_flag("use_buffers", use_buffers)
        check_sized("model", check_module("model", model))
        self.module = copy.deepcopy(model).to(device)
        self.module.zero_grad()
        self._exact: dict[int, Array] = {}
        self.n_averaged = Buffer(np.zeros((), np.int64))

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the averaged model."""
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        """Take the model's present weights into the average. The first call copies them."""
        check_module("model", model)
        own, news = ([*each.parameters(), *each.buffers()] for each in (self.module, model))
        if len(own) != len(news):
            raise ValueError(f"model must have {len(own)} parameters and buffers, got {len(news)}")
        for old, new in zip(own, news, strict=True):
            if old.shape != new.shape:
                raise ValueError(f"model must have a tensor of shape {old.shape}, got {new.shape}")
        count, averages, currents = int(self.n_averaged.data), [], []
        narrow: list[tuple[Tensor, Tensor]] = []
        averaged = len(own) if self.use_buffers else len(list(model.parameters()))
        for position, (old, new) in enumerate(zip(own, news, strict=True)):
            if count and position < averaged and old.data.dtype.kind in "fc":
                if old.data.dtype == np.float16 and old.device == "cpu":
                    narrow.append((old, self._unrounded(position, old)))
                    old, new = narrow[-1][1], new.detach().float()
                averages.append(wrap(old.data))
                currents.append(wrap(new.data).to(old.device))
            else:
                _assign(old, new)
        if averages:
            update = self.multi_avg_fn or get_swa_multi_avg_fn()
            if self.avg_fn is not None:
                update = partial(_each, self.avg_fn)
            with no_grad():
                update(averages, currents, count)
        for rounded, exact in narrow:
            _assign(rounded, exact)
        self.n_averaged.data[()] = count + 1

    def _unrounded(self, position: int, average: Tensor) -> Tensor:
        """A float16 average in float32, without which it would round its small steps away."""
        exact = self._exact.get(position)
        if exact is None or not np.array_equal(exact.astype(np.float16), average.data):
            exact = self._exact[position] = average.data.astype(np.float32)
        return wrap(exact)


def update_bn(loader: Iterable[object], model: Module, device: str | None = None) -> None:
    """Measure the statistics of the model's batch norms afresh, as their mean over `loader`.

    Of a batch that is a list or a tuple, the model gets the first item, on `device` if given.
    """
    device = check_device(device)
    modes = [(module, module.training) for module in check_module("model", model).modules()]
    momenta = [(norm, norm.momentum) for norm, _ in modes if isinstance(norm, _BatchNorm)]
    if not momenta:
        return
    batches = iter(loader)
    try:
        for norm, _ in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        with no_grad():
            for batch in batches:
                x: Any = batch[0] if type(batch) in (list, tuple) else batch  # type: ignore[index]
                model(x.to(device) if device and isinstance(x, Tensor) else x)
    finally:
        for norm, momentum in momenta:
            norm.momentum = momentum
        for module, mode in modes:
            module.training = mode


class SWALR(LRScheduler):
    """Moves each rate from where it is to `swa_lr` in `anneal_epochs`, and then holds it.

    `anneal_strategy` is "cos" or "linear". `swa_lr` may be a list with a rate for each group.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        self.swa_lrs = per_group("swa_lr", swa_lr, optimizer, non_negative)
        self.anneal_epochs = check_int("anneal_epochs", anneal_epochs, 0)
        self.anneal_strategy = check_choice("anneal_strategy", anneal_strategy, ("cos", "linear"))
        super().__init__(optimizer, last_epoch)
        for group, rate in zip(groups_of(optimizer), self.swa_lrs, strict=True):
            group["swa_lr"] = rate

    def _remaining(self, epoch: float) -> float:
        if epoch >= self.anneal_epochs:
            return 0.0
        progress = max(epoch, 0) / self.anneal_epochs
        return cosine_between(1, 0, progress) if self.anneal_strategy == "cos" else 1 - progress

    def _towards_goal(self, rates: Sequence[float], share: float) -> list[float]:
        pairs = zip(rates, self.swa_lrs, strict=False)
        return [goal + (rate - goal) * share for rate, goal in pairs]

    def get_lr(self) -> list[float]:
        """Compute each group's rate for the epoch `last_epoch`."""
        return self._towards_goal(self.base_lrs, self._remaining(self.last_epoch))

    def _next_lrs(self) -> list[float]:
        now = self._remaining(self.last_epoch)
        share = now and now / self._remaining(self.last_epoch - 1)
        return self._towards_goal(self._current_lrs(), share)
