"""Modules that hold other modules, or parameters, by position or by key."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from lucid.torch._tensor import Tensor
from lucid.torch.nn.modules._fusion import run_in_turn
from lucid.torch.nn.modules.module import Module, check_kind
from lucid.torch.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


def _position(index: int, length: int) -> int:
    if not -length <= (index := operator.index(index)) < length:
        raise IndexError(f"index {index} is out of range for {length} items")
    return index % length


def _pairs(items: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    return [(key, value) for key, value in (items.items() if hasattr(items, "items") else items)]


def _as_parameter(value: Any) -> Any:
    is_plain = isinstance(value, Tensor) and not isinstance(value, Parameter)
    return Parameter(value) if is_plain else value


class _Numbered(Module):
    """What `Sequential` and `ModuleList` share."""

    def _key_at(self, index: int) -> str:
        position = _position(index, len(self._modules))
        return next(itertools.islice(self._modules, position, None))

    def _renumber_as(self, modules: list[Module]) -> None:
        for module in modules:
            check_kind("each item", module, Module)
        self._modules = {str(number): module for number, module in enumerate(modules)}

    def _slice_of_modules(self, index: slice) -> Module:
        return type(self)(list(self._modules.values())[index])

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._slice_of_modules(index)
        return self._modules[self._key_at(index)]

    def __setitem__(self, index: int, module: Module) -> None:
        setattr(self, self._key_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self._modules.values())
        del modules[index]
        self._renumber_as(modules)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        self.add_module(str(len(self._modules)), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        for module in list(modules):
            _Numbered.append(self, module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before position `index`."""
        modules = list(self._modules.values())
        modules.insert(index, module)
        self._renumber_as(modules)
        return self

    def pop(self, key: int | slice) -> Module:
        """Remove the module at a position, and return it."""
        module = self[key]
        del self[key]
        return module


class Sequential(_Numbered):
    """Calls its modules in turn. Batch norms are fused with their neighbours, if possible."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        pairs: Iterable[tuple[Any, Any]] = args[0].items() if is_named else enumerate(args)
        for name, module in pairs:
            self.add_module(name if is_named else str(name), module)

    def _slice_of_modules(self, index: slice) -> Module:
        return type(self)(OrderedDict(list(self._modules.items())[index]))

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"only a Sequential can be added to one, got {type(other).__name__}")
        return Sequential(*self, *other)

    def __mul__(self, times: int) -> Sequential:
        if operator.index(times) <= 0:
            raise ValueError(f"a Sequential must be repeated at least once, got {times}")
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        return run_in_turn(list(self), input)


class ModuleList(_Numbered):
    """A list whose modules are registered."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        _Numbered.extend(self, () if modules is None else modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _repr_child_lines(self) -> list[str]:
        lines, first = [], 0
        for text, run in itertools.groupby(map(repr, self._modules.values())):
            count = len(list(run))
            label = f"({first}): " if count == 1 else f"({first}-{first + count - 1}): {count} x "
            lines.append(label + text)
            first += count
        return lines


class _Keyed(Module):
    """What `ModuleDict` and `ParameterDict` share. Subclasses store and fetch the values."""

    __getitem__: Any
    __setitem__: Any
    __delitem__: Any

    def keys(self) -> Any:
        """The keys, in the order of insertion."""
        return self._modules.keys()

    def __len__(self) -> int:
        return len(self.keys())

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, key: object) -> bool:
        return key in self.keys()

    def values(self) -> list[Any]:
        """The values."""
        return [self[key] for key in self.keys()]

    def items(self) -> list[tuple[str, Any]]:
        """The pairs of key and value."""
        return [(key, self[key]) for key in self.keys()]

    def pop(self, key: str) -> Any:
        """Remove a key, and return its value."""
        value = self[key]
        del self[key]
        return value

    def clear(self) -> None:
        """Remove everything."""
        for key in list(self.keys()):
            del self[key]

    def update(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]], /) -> None:
        """Add or replace the given items."""
        for key, value in _pairs(items):
            self[key] = value


class ModuleDict(_Keyed):
    """A dict whose modules are registered."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __getitem__(self, key: str) -> Any:
        return self._modules[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]


def _described(
    items: Iterable[tuple[object, object]], kind: Callable[[Tensor], object]
) -> list[str]:
    return [
        f"  ({key}): Parameter containing: [{kind(x)} of size {'x'.join(map(str, x.shape))}]"
        if isinstance(x, Tensor)
        else f"  ({key}): Object of type: {type(x).__name__}"
        for key, x in items
    ]


class ParameterDict(_Keyed):
    """A dict whose tensors become registered parameters."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    def keys(self) -> Any:
        return self._keys.keys()

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, _as_parameter(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def get(self, key: str, default: Any = None) -> Any:
        """The value of `key`, or `default`."""
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The value of `key`, which is first set to `default` if it has none."""
        if key not in self:
            self[key] = default
        return self[key]

    def copy(self) -> ParameterDict:
        """Another dict of the same parameters."""
        return ParameterDict(self.items())

    def fromkeys(self, keys: Iterable[str], default: Any = None) -> ParameterDict:
        """Another dict, with `default` for each key."""
        return ParameterDict([(key, default) for key in keys])

    def popitem(self) -> tuple[str, Any]:
        """Remove the last item, and return it."""
        if not self._keys:
            raise KeyError("the ParameterDict is empty")
        return (key := next(reversed(self))), self.pop(key)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def __or__(self, other: Any) -> ParameterDict:
        return self.copy().__ior__(other)

    def update(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]], /) -> None:
        # As in PyTorch, an ordinary dict is sorted, which fixes the order of `parameters()`.
        is_plain = isinstance(items, Mapping) and not isinstance(items, OrderedDict)
        super().update(sorted(_pairs(items), key=operator.itemgetter(0)) if is_plain else items)

    def _repr_child_lines(self) -> list[str]:
        return _described(self.items(), Tensor.type)


class ParameterList(Module):
    """A list whose tensors become registered parameters."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        self.extend(() if values is None else values)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self._size))

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self)[index])
        return getattr(self, str(_position(index, self._size)))

    def __setitem__(self, index: int, value: Any) -> None:
        setattr(self, str(_position(index, self._size)), _as_parameter(value))

    def __iadd__(self, values: Iterable[Any]) -> Self:
        return self.extend(values)

    def append(self, value: Any) -> Self:
        """Add a value at the end."""
        setattr(self, str(self._size), _as_parameter(value))
        self._size += 1
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Add values at the end."""
        if isinstance(values, Tensor):
            raise TypeError("values must be an iterable of tensors, got one tensor")
        for value in list(values):
            self.append(value)
        return self

    def _repr_child_lines(self) -> list[str]:
        return _described(enumerate(self), lambda x: x.dtype)
