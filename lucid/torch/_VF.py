"""The private name by which packages call the functions of the package."""

from typing import Any

import lucid.torch as torch

__all__: list[str] = []


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(torch, name)
