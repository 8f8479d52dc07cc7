"""Tensors that a module computes from others whenever they are read."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from lucid import no_grad
from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor
from lucid.torch.nn.modules.container import ModuleDict, ModuleList
from lucid.torch.nn.modules.module import Module
from lucid.torch.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]
__getattr__ = missing_from("torch.nn.utils.parametrize")

_M = TypeVar("_M", bound=Module)
_cache = ContextVar[dict[Module, Tensor] | None]("parametrizations", default=None)


@contextmanager
def cached() -> Iterator[None]:
    """Within this, compute each parametrized tensor only once."""
    outer = _cache.get()
    token = _cache.set({} if outer is None else outer)
    try:
        yield
    finally:
        _cache.reset(token)


def _inverted(parametrization: Any, value: Any) -> Any:
    try:
        with no_grad():
            return getattr(parametrization, "right_inverse", lambda same: same)(value)
    except NotImplementedError:
        return value


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _check_kept(old: Tensor, new: object) -> None:
    if not isinstance(new, Tensor) or (new.shape, new.dtype) != (old.shape, old.dtype):
        came = f"{tuple(new.shape)} and {new.dtype}" if isinstance(new, Tensor) else repr(new)
        raise ValueError(
            f"unless it is registered as unsafe, a parametrization must keep the shape "
            f"{tuple(old.shape)} and the dtype {old.dtype}, got {came}"
        )


class ParametrizationList(ModuleList):
    """The functions that lead to a tensor from `original`, or from `original0` and onwards."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("modules must hold at least one parametrization")
        super().__init__(modules)
        self.unsafe = unsafe
        before = original.detach()
        start = functools.reduce(lambda value, m: _inverted(m, value), modules[::-1], original)
        self.is_tensor = isinstance(start, Tensor)
        self.ntensors = 1 if self.is_tensor else len(start)
        if self.is_tensor:
            original.data = start.detach()  # An optimizer may hold this object already.
            _register(self, "original", original)
        else:
            for number, part in enumerate(start):
                part = Parameter(part, False) if isinstance(original, Parameter) else part
                _register(self, f"original{number}", part.requires_grad_(original.requires_grad))
        if not unsafe:
            try:
                _check_kept(before, self())
            except ValueError:
                original.data = before
                raise

    def _originals(self) -> list[Tensor]:
        if self.is_tensor:
            return [self.original]
        return [getattr(self, f"original{number}") for number in range(self.ntensors)]

    def right_inverse(self, value: Any) -> None:
        """Set the originals to what gives `value`."""
        for module in list(self)[::-1]:
            if not hasattr(module, "right_inverse"):
                raise RuntimeError(f"{type(module).__name__} has no right_inverse method")
            with no_grad():
                value = module.right_inverse(value)
        pairs = list(zip(self._originals(), [value] if self.is_tensor else value, strict=True))
        if any(not isinstance(new, Tensor) or new.dtype != old.dtype for old, new in pairs):
            raise ValueError("right_inverse must return tensors of the originals' dtypes")
        for old, new in pairs:
            old.data = new.detach()

    def forward(self) -> Tensor:
        first, *others = self
        return functools.reduce(lambda x, module: module(x), others, first(*self._originals()))


def _computed(name: str) -> property:
    def read(module: Module) -> Tensor:
        chain, cache = module.parametrizations[name], _cache.get()
        if cache is None:
            return chain()
        if chain not in cache:
            cache[chain] = chain()
        return cache[chain]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


@functools.cache
def _parametrized_class(plain: type, names: frozenset[str]) -> type:
    """Classes are shared and never changed, so a module and its deep copy stay independent."""
    members = {name: _computed(name) for name in names}
    return type(f"Parametrized{plain.__name__}", (plain,), members) if names else plain


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether the module has a parametrization, of `tensor_name` if that is given."""
    chains = getattr(module, "parametrizations", None)
    return isinstance(chains, ModuleDict) and any(tensor_name in (None, name) for name in chains)


def type_before_parametrizations(module: Module) -> type:
    """The class that the module had at first."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(
    module: _M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _M:
    """Make reading the module's tensor give `parametrization` of it."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        chain = module.parametrizations[tensor_name]
        if not unsafe:
            present = chain()
            _check_kept(present, parametrization(present))
        chain.append(parametrization).unsafe |= unsafe
        return module
    if tensor_name not in module._parameters and tensor_name not in module._buffers:
        raise ValueError(f"{tensor_name!r} is no parameter or buffer of {type(module).__name__}")
    chain = ParametrizationList([parametrization], getattr(module, tensor_name), unsafe)
    plain = type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = chain
    module.__class__ = _parametrized_class(plain, frozenset(module.parametrizations))
    return module


def remove_parametrizations(module: _M, tensor_name: str, leave_parametrized: bool = True) -> _M:
    """Make a tensor plain again, with its computed values or else its original ones."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{tensor_name!r} has no parametrization in {type(module).__name__}")
    chain, plain = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if chain.is_tensor:
        tensor = chain.original
        if leave_parametrized:
            tensor.data = chain().detach()
    elif leave_parametrized:
        tensor = chain()
        tensor = Parameter(tensor) if tensor.requires_grad else tensor
    else:
        raise ValueError("a tensor that is made from several has no one original to go back to")
    del module.parametrizations[tensor_name]
    module.__class__ = _parametrized_class(plain, frozenset(module.parametrizations))
    if not module.parametrizations:
        del module.parametrizations
    _register(module, tensor_name, tensor)
    return module
