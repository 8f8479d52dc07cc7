"""lucid: a small, fast deep-learning library for the CPU."""

import importlib
from typing import Any

from lucid import nn
from lucid._graph import BackwardError
from lucid._modes import enable_grad, grad_enabled, no_grad
from lucid._runtime import get_num_threads, set_num_threads, show_config
from lucid._tensor import Tensor
from lucid._version import __version__

__all__ = [
    "BackwardError",
    "Tensor",
    "__version__",
    "enable_grad",
    "get_num_threads",
    "grad_enabled",
    "nn",
    "no_grad",
    "set_num_threads",
    "show_config",
]

# These load on first use, which keeps `import lucid` quick.
_LAZY_MODULES = (
    "data",
    "datasets",
    "distributed",
    "interop",
    "models",
    "optim",
    "profiler",
    "serialization",
    "transforms",
    "visual",
    "weights",
)
_LAZY_NAMES = {"load": "serialization", "save": "serialization", "register_model": "models"}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"lucid.{name}")
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(f"lucid.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module 'lucid' has no attribute {name!r}")
