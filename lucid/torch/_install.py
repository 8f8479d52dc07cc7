"""Serving this layer under the names `torch` and `torchvision`."""

import importlib
import importlib.abc
import importlib.metadata
import importlib.util
import multiprocessing
import multiprocessing.spawn
import os
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from lucid.torch._deferred import is_bare_import_of_a_module, stand_in_for_a_bare_import
from lucid.torch._errors import STAND_INS
from lucid.torch._lacking import add_placeholders
from lucid.torch._namespaces import submodule

__all__ = ["install"]

_HOMES = {"torch": "lucid.torch", "torchvision": "lucid.torch.vision"}
_COMPANIONS = {
    "functorch": "lucid.torch._companions.functorch",
    "torchaudio._extension": "lucid.torch._companions.torchaudio_extension",
}


class _Metadata(importlib.metadata.Distribution):
    """What a package finds that asks for the installed version."""

    def __init__(self, package: str) -> None:
        self._package = package

    def read_text(self, filename: str) -> str | None:
        version = importlib.import_module(_HOMES[self._package]).__version__
        metadata = f"Metadata-Version: 2.1\nName: {self._package}\nVersion: {version}\n"
        return {"METADATA": metadata, "top_level.txt": self._package}.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Any:
        return Path(__file__).parents[1] / path


def _name_loaded_modules() -> None:
    """A later import would bind each to its package, in the place of a function of its name."""
    for package, home in _HOMES.items():
        if package in sys.modules:
            for name in [name for name in sys.modules if name.startswith(f"{home}.")]:
                module = sys.modules[name]
                sys.modules.setdefault(package + name.removeprefix(home), module)
                vars(module).setdefault("__path__", [])  # In PyTorch it may be a package.


class _Aliases(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives each of this layer's modules a second name. It is one module under both."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, dot, rest = name.partition(".")
        if package not in _HOMES and name not in _COMPANIONS:
            return None
        own_name = _COMPANIONS.get(name) or _HOMES[package] + dot + rest
        if (own := importlib.util.find_spec(own_name)) is None:
            if not is_bare_import_of_a_module():
                return None
            parent, _, last = own_name.rpartition(".")
            submodule(parent, last)
            return self.find_spec(name)
        spec = ModuleSpec(name, self, origin=own.origin, loader_state=own_name)
        spec.submodule_search_locations = own.submodule_search_locations
        return spec

    def exec_module(self, module: Any) -> None:
        # An import returns whatever it finds here afterwards.
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
        if module.__name__ in _HOMES:
            add_placeholders(module.__name__, _HOMES[module.__name__])
        _name_loaded_modules()

    def find_distributions(self, context: Any = None) -> Iterator[_Metadata]:
        wanted = getattr(context, "name", None)
        return (_Metadata(name) for name in _HOMES if wanted is None or wanted.lower() == name)


class _InstallsWhenUnpickled:
    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return install, ()


def _reach_child_processes() -> None:
    """A child that is not forked imports the main script again, after reading this data."""
    describe = multiprocessing.spawn.get_preparation_data

    def with_layer(name: str) -> dict[str, Any]:
        return describe(name) | {"lucid.torch": _InstallsWhenUnpickled()}

    multiprocessing.spawn.get_preparation_data = with_layer
    if "forkserver" in multiprocessing.get_all_start_methods():
        # By default the server would import the main script, and with it PyTorch.
        multiprocessing.set_forkserver_preload([_HOMES["torch"]])


def install() -> None:
    """Make `import torch` and `import torchvision` give this layer, from now on.

    That holds for every package in this process, and in those that `multiprocessing` starts from
    it. It raises a RuntimeError if PyTorch has been imported already.
    """
    if any(isinstance(finder, _Aliases) for finder in sys.meta_path):
        return
    for name, home in _HOMES.items():
        found = sys.modules.get(name)
        if isinstance(found, ModuleType) and found.__name__ != home:
            raise RuntimeError(
                f"install() must come before the first import of {name}, which is loaded already; "
                "restart Python and call it first"
            )
    for name in _HOMES:
        sys.modules.pop(name, None)
    sys.meta_path.insert(0, _Aliases())
    STAND_INS.append(stand_in_for_a_bare_import)
    _reach_child_processes()
    # Libraries such as einops know a tensor's kind by which names are loaded.
    torch = importlib.import_module("torch")
    # Others, such as opt_einsum, import the package that a tensor's class names.
    torch.Tensor.__module__, torch.nn.Parameter.__module__ = "torch", "torch.nn.parameter"
