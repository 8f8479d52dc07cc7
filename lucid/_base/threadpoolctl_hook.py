"""Lets threadpoolctl, which scikit-learn and others call, limit lucid's threads.

threadpoolctl knows only the libraries that register with it. Importing it for that would slow
`import lucid`, so lucid waits until the program does.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from lucid import _kernels
from lucid._base.version import __version__

__all__ = ["register_with_threadpoolctl"]

_NAME = "threadpoolctl"


def register_with_threadpoolctl() -> None:
    """Register now if threadpoolctl has been imported, and otherwise as soon as it is."""
    if module := sys.modules.get(_NAME):
        _register(module)
    else:
        sys.meta_path.insert(0, _Finder())


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # It came with version 3.2.
        return

    class LucidController(threadpoolctl.LibController):
        user_api = internal_api = "lucid"
        # Other packages have an extension of this name too, but not this symbol.
        filename_prefixes = ("_native",)
        check_symbols = ("lucid_pool_threads",)

        def get_num_threads(self) -> int:
            return _kernels.get_threads()

        def set_num_threads(self, num_threads: int) -> None:
            _kernels.set_threads(max(1, min(num_threads, _kernels.max_threads())))

        def get_version(self) -> str:
            return __version__

    threadpoolctl.register(LucidController)


class _Finder:
    """Finds threadpoolctl where the other finders do, and has it register lucid once loaded."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _NAME:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                spec.loader = spec.loader and _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)
