"""`DistributedDataParallel`."""

import itertools
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from lucid._base.checks import check_flag, check_number
from lucid._base.devices import any_on_gpu
from lucid._engine import Node
from lucid._tensor import Tensor
from lucid.distributed._buckets import fill_buckets
from lucid.distributed._collectives import operation
from lucid.distributed._exchange import Exchange, Plan
from lucid.distributed._job import current_link
from lucid.distributed._link import Link
from lucid.nn import Embedding, EmbeddingBag, Module
from lucid.nn._layers.lazy import check_sized
from lucid.nn._module import check_module

__all__ = ["DistributedDataParallel"]

_MEBIBYTE = 1 << 20
# A copy gets a listener of its own when it is first called.
_STATE_OF_A_COPY = {"_listener": None, "_syncs": True}

# By a module's id. One wrapper listens at a time, or an old one would defeat a new one's `no_sync`.
_listeners: "weakref.WeakValueDictionary[int, _Listener]" = weakref.WeakValueDictionary()


class DistributedDataParallel(Module):
    """Keeps the copies of a model on all ranks the same, by averaging their gradients.

    Wrapping gives every rank the parameters and buffers of rank 0, and refuses models that differ.
    From then on, a `backward()` that reaches the model returns with the mean over the ranks in
    each `.grad`, so every rank must make it. A parameter that some ranks did not use counts as
    zeros there; one that none used keeps None. The state dict is that of the bare `module`.

    Args:
        bucket_cap_mb: gradients are sent whenever this many MiB of them are complete.
        broadcast_buffers: give every rank the buffers of rank 0 after each such pass, so that
            running statistics stay the same everywhere.
    """

    _unprefixed_child = "module"

    def __init__(
        self, module: Module, *, bucket_cap_mb: float = 4, broadcast_buffers: bool = True
    ) -> None:
        super().__init__()
        check_sized("module", check_module("module", module))
        if any(isinstance(part, DistributedDataParallel) for part in module.modules()):
            raise ValueError("module must be wrapped only once, got one that is or holds a wrapper")
        if any_on_gpu(module.parameters()):
            raise ValueError("module must be on the CPU to be distributed, got one on the GPU")
        self.bucket_cap_mb = check_number("bucket_cap_mb", bucket_cap_mb, 0)
        self.broadcast_buffers = check_flag("broadcast_buffers", broadcast_buffers)
        self.module = module
        self.training = module.training
        self._syncs = True
        self._listener: _Listener | None = None
        if link := current_link():
            _check_same_model(link, self)
            _copy_from_first_rank(link, module, self.bucket_cap_mb * _MEBIBYTE)
            self._listener = _Listener(self, link)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the model. This involves no other rank, so one may evaluate by itself."""
        if self._listener is not None:
            self._listener.check_parameters()
            self._listener.start()
        elif link := current_link():
            self._listener = _Listener(self, link)
        return self.module(*args, **kwargs)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Within it, `backward()` only adds to this rank's gradients.

        The next pass outside it averages all that has been added up.
        """
        outer, self._syncs = self._syncs, False
        try:
            yield
        finally:
            self._syncs = outer

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, **_STATE_OF_A_COPY}

    def __copy__(self) -> Self:
        twin = super().__copy__()
        twin.__dict__.update(_STATE_OF_A_COPY)
        return twin


class _Listener:
    """Hands a wrapper's finished gradients to an exchange, for as long as the wrapper lives."""

    def __init__(self, wrapper: DistributedDataParallel, link: Link) -> None:
        self._wrapper: Any = weakref.proxy(wrapper)
        self._link = link
        self._parameters = list(wrapper.parameters())
        self._callbacks: dict[Node, Callable[[], None]] = {}
        self._plan: Plan | None = None
        self._exchange: Exchange | None = None
        self.start()
        weakref.finalize(wrapper, self._stop)

    def start(self) -> None:
        """Listen, in place of any other wrapper of the same module."""
        key = id(self._wrapper.module)
        if (current := _listeners.get(key)) is self:
            return
        if current is not None:
            current._stop()
        _listeners[key] = self
        for parameter in self._parameters:
            if (node := _leaf_node(parameter)) is not None:
                self._callbacks[node] = partial(self._on_gradient, parameter)
                node.listeners = (*node.listeners, self._callbacks[node])

    def check_parameters(self) -> None:
        """Raise if they are no longer those that the ranks agreed on."""
        for known, parameter in itertools.zip_longest(self._parameters, self._wrapper.parameters()):
            if parameter is not known:
                raise RuntimeError(
                    "the model has gained, lost or replaced a parameter since it was wrapped; "
                    "wrap its .module again, so that every rank starts from the same values"
                )

    def _stop(self) -> None:
        while self._callbacks:
            node, callback = self._callbacks.popitem()
            node.listeners = tuple(other for other in node.listeners if other is not callback)

    def _on_gradient(self, parameter: Tensor) -> None:
        if self._wrapper._syncs:
            if self._exchange is None or not self._exchange.is_running():
                self._exchange = Exchange(self._link, self._current_plan())
            self._exchange.add(parameter)

    def _current_plan(self) -> Plan:
        wrapper = self._wrapper
        buffers = list(wrapper.buffers()) if wrapper.broadcast_buffers else []
        if self._plan is None or self._plan.layout != Plan.layout_of(self._parameters, buffers):
            tables = [
                layer for layer in wrapper.modules() if isinstance(layer, Embedding | EmbeddingBag)
            ]
            sparse = [p for layer in tables if layer.sparse for p in layer.parameters()]
            self._plan = Plan(self._parameters, buffers, wrapper.bucket_cap_mb * _MEBIBYTE, sparse)
        return self._plan


def _leaf_node(parameter: Tensor) -> Node | None:
    """The node that gets a parameter's gradient, now or once it is unfrozen."""
    if parameter.requires_grad or parameter.data.dtype.kind not in "fc":
        return parameter._node
    node = parameter.requires_grad_(True)._node
    parameter.requires_grad = False
    return node


def _kind_of(layer: Module) -> str:
    # The text of a user's own layer may hold what differs harmlessly, such as an address.
    is_builtin = type(layer).__module__.startswith("lucid.")
    return f"{type(layer).__name__}({layer.extra_repr() if is_builtin else ''})"


def _outline(wrapper: DistributedDataParallel) -> list[list[str]]:
    """All that must be the same on every rank: a line for each tensor, layer and option."""
    module = wrapper.module
    groups = {"parameter": module.named_parameters(), "buffer": module.named_buffers()}
    tensors = [
        f"{'frozen ' if kind == 'parameter' and not tensor.requires_grad else ''}{kind} {name!r} "
        f"({tensor.data.dtype} of shape {tensor.shape})"
        for kind, named in groups.items()
        for name, tensor in named
    ]
    layers = [f"layer {name!r} ({_kind_of(layer)})" for name, layer in module.named_modules()]
    options = [
        f"{name}={getattr(wrapper, name)}" for name in ("bucket_cap_mb", "broadcast_buffers")
    ]
    return [tensors, layers, options]


def _check_same_model(link: Link, wrapper: DistributedDataParallel) -> None:
    with operation(link, "DistributedDataParallel()"):
        outlines = link.gather_objects(_outline(wrapper))
    for rank, outline in enumerate(outlines):
        for first, other in zip(outlines[0], outline, strict=True):
            for expected, found in itertools.zip_longest(first, other, fillvalue="nothing"):
                if found != expected:
                    raise ValueError(
                        f"every rank must wrap the same module alike, but rank 0 has {expected} "
                        f"where rank {rank} has {found}"
                    )


def _copy_from_first_rank(link: Link, module: Module, capacity: float) -> None:
    with operation(link, "copying the model of rank 0"):
        for bucket in fill_buckets([*module.parameters(), *module.buffers()], capacity):
            flat = bucket.pack_values()
            link.wait(link.control.broadcast(flat, 0))
            if link.rank:
                bucket.unpack_values(flat)
