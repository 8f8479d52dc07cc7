"""PyTorch's names and meanings, computed by lucid: `import lucid.torch as torch`.

What is not supported raises NotImplementedError. `from_lucid` and `to_lucid` pass a tensor to and
from plain lucid without a copy, keeping its graph.
"""

import builtins as _builtins
import typing as _typing

from lucid.torch import _namespace
from lucid.torch._bridge import from_lucid, to_lucid
from lucid.torch._ops.draws import Generator
from lucid.torch._tensor import Tensor
from lucid.torch._types import Size, device, dtype, finfo, iinfo, layout, memory_format

# The release of PyTorch whose behaviour this follows.
__version__ = _namespace.Version("2.13.0")

globals().update(_namespace.NAMES)

__all__ = [
    "Generator",
    "Size",
    "Tensor",
    "device",
    "dtype",
    "finfo",
    "from_lucid",
    "iinfo",
    "layout",
    "memory_format",
    "to_lucid",
]
__all__ += [name for name in _namespace.NAMES if not name.startswith("_")]


def __getattr__(name: str) -> _typing.Any:
    found = _namespace.loaded(name)
    if name in _namespace.LAZY_NAMES:  # Modules bind themselves, and a stand-in must not stay.
        globals()[name] = found
    return found


def __dir__() -> _builtins.list[str]:
    return sorted({*globals(), *_namespace.LAZY_NAMES})
