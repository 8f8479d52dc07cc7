"""Python's `multiprocessing`. Tensors reach another process as copies."""

import multiprocessing as _plain
from typing import Any

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import constant

__all__ = [*_plain.__all__, "set_sharing_strategy"]

set_sharing_strategy = constant(None)


def __getattr__(name: str) -> Any:
    if name in _plain.__all__:
        return getattr(_plain, name)
    return missing_from("torch.multiprocessing")(name)
