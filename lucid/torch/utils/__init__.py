"""Loading data, checkpointing activations, and small tools."""

import importlib
import importlib.util
from typing import Any

from lucid.torch._errors import missing_from
from lucid.torch._hooks import RemovableHandle
from lucid.torch._namespaces import submodule

__all__ = ["hooks"]

hooks = submodule(__name__, "hooks", RemovableHandle)


def __getattr__(name: str) -> Any:
    if name.isidentifier() and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    return missing_from("torch.utils")(name)
