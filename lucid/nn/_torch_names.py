"""Layers whose weights have other names in PyTorch."""

import re
import warnings
from typing import Any

from lucid.nn._module import Module
from lucid.nn._parameter import Parameter

__all__ = ["TorchNamed"]

# Only names of this form are looked up, so that others work while a layer is built or unpickled.
_FORM = re.compile(r"(weight|bias)_\w\w_l\d+(_reverse)?|(in|q|k|v)_proj_(weight|bias)")


class TorchNamed(Module):
    """A layer on which PyTorch's name for a weight reads, replaces and deletes that weight.

    Otherwise an assignment would add a parameter that the layer never uses.
    """

    def _torch_names(self) -> dict[str, list[str]]:
        """For each of PyTorch's names, the dotted names of its equal parts along the first axis."""
        raise NotImplementedError

    def _parts_of(self, name: str) -> list[str]:
        is_free = _FORM.fullmatch(name) and name not in self.__dict__
        return self._torch_names().get(name, []) if is_free else []

    def _place_of(self, dotted: str) -> tuple[Module, str]:
        path, _, name = dotted.rpartition(".")
        return self.get_submodule(path), name

    def _advice(self, name: str, parts: list[str]) -> str:
        return (
            f"{type(self).__name__} keeps PyTorch's {name} as {', '.join(parts)}; use those, or "
            f"lucid.interop.load_torch_state(layer, {{{name!r}: values}}, strict=False)"
        )

    def _redirects(self, name: str, value: object) -> bool:
        """Assign to the weight that has this name in PyTorch, and say whether there is one."""
        parts = self._parts_of(name)
        if len(parts) == 1:
            setattr(*self._place_of(parts[0]), value)
        elif parts and type(self).forward.__module__.startswith("lucid."):
            raise ValueError(f"cannot assign to {name}: {self._advice(name, parts)}")
        elif parts:
            message = f"only your own forward will see {name}: {self._advice(name, parts)}"
            warnings.warn(message, stacklevel=3)
        return len(parts) == 1

    def __getattr__(self, name: str) -> Any:
        parts = self._parts_of(name)
        if len(parts) > 1:
            raise AttributeError(self._advice(name, parts))
        return getattr(*self._place_of(parts[0])) if parts else object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if not self._redirects(name, value):
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        parts = self._parts_of(name)
        if len(parts) == 1:
            delattr(*self._place_of(parts[0]))
        else:
            super().__delattr__(name)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter under `name`, or replace the one that PyTorch calls so."""
        if not (isinstance(name, str) and self._redirects(name, param)):
            super().register_parameter(name, param)
