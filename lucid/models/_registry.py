"""The model factories by name. The registry lives in memory."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from lucid.models import _families
from lucid.nn import Module, init

__all__ = ["get_model", "get_model_names", "register_model"]

_M = TypeVar("_M", bound=Module)

_factories: dict[str, Callable[..., Any]] = {}


def _is_ours(func: Callable[..., Module]) -> bool:
    return str(func.__module__).startswith("lucid.models.")


def _taking_weights(func: Callable[..., _M], signature: inspect.Signature) -> Callable[..., _M]:
    @functools.wraps(func)
    def factory(*args: Any, weights: Any = None, **kwargs: Any) -> _M:
        if weights is None:
            return func(*args, **kwargs)
        # Imported here, as they take longer than all the rest of `lucid.models`.
        from lucid.weights import apply
        from lucid.weights._download import WeightEntry, cached_file
        from lucid.weights._lookup import find

        if isinstance(weights, str):
            weights = find(func.__name__, weights) or weights
        elif isinstance(weights, WeightEntry):
            weights = cached_file(func.__name__, weights)
        # A user's factory may draw values that its state dict does not hold.
        with init._undrawn() if _is_ours(func) else contextlib.nullcontext():
            model = func(*args, **kwargs)
        return apply(model, weights)

    added = inspect.Parameter("weights", inspect.Parameter.KEYWORD_ONLY, default=None)
    parameters = sorted([*signature.parameters.values(), added], key=lambda each: each.kind)
    vars(factory)["__signature__"] = signature.replace(parameters=parameters)
    return factory


def register_model(func: Callable[..., _M]) -> Callable[..., _M]:
    """A decorator that lists a function returning a model under the function's name.

    The function gains the keyword `weights`, for `lucid.weights.apply`, unless it has its own.
    A name given again refers to the newer function.
    """
    name = getattr(func, "__name__", "")
    if not (callable(func) and name.isidentifier()) or isinstance(func, type):
        raise TypeError(f"func must be a named function that returns a model, got {func!r}")
    if not _is_ours(func):
        _families.matching(name)  # Loaded later, a family would take the name back.
    if name in _factories and (owner := _factories[name].__module__) != func.__module__:
        warnings.warn(f"{name} replaces the model of that name from {owner}", stacklevel=2)
    signature = inspect.signature(func)
    factory = func if "weights" in signature.parameters else _taking_weights(func, signature)
    _factories[name] = factory
    return factory


def get_model_names() -> list[str]:
    """Return the names of the registered models, sorted."""
    _families.everything()
    return sorted(_factories)


def get_model(name: str, /, *args: Any, **kwargs: Any) -> Module:
    """Call the factory registered under `name` with the other arguments."""
    if isinstance(name, str):
        _families.matching(name)
    if not isinstance(name, str) or name not in _factories:
        raise ValueError(f"name must be one of {', '.join(get_model_names())}, got {name!r}")
    return _factories[name](*args, **kwargs)
