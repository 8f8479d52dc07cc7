"""Modules that hold other modules or parameters, as a list or a dict does."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Generic, Self, TypeVar, overload

from lucid._base.checks import check_int
from lucid._tensor import Tensor
from lucid.nn._fusion import run_in_turn
from lucid.nn._module import Module, check_name
from lucid.nn._parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]

_T = TypeVar("_T")


class _Container(Module, Generic[_T]):
    """Holds modules, unless `_OfParameters` is mixed in."""

    @property
    def _members(self) -> dict[str, Any]:
        return self._modules

    def _checked(self, member: Any) -> Any:
        if member is not None and not isinstance(member, Module):
            raise TypeError(f"{type(self).__name__} holds modules, got {type(member).__name__}")
        return member

    def _put(self, name: str, member: Any) -> None:
        if self._is_reserved(name):
            self._members[name] = member  # A key such as "train" must not hide the method.
        else:
            self._register(self._members, name, member)

    def _take(self, name: str) -> _T:
        if not self._is_reserved(name):
            del self.__dict__[name]
        return self._members.pop(name)

    def _registry_of(self, name: str) -> dict[str, Any] | None:
        return None if self._is_reserved(name) else super()._registry_of(name)

    def __len__(self) -> int:
        return len(self._members)

    def clear(self) -> None:
        """Remove every member."""
        for name in list(self._members):
            self._take(name)


class _OfParameters(_Container[Parameter]):
    @property
    def _members(self) -> dict[str, Any]:
        return self._parameters

    def _checked(self, member: Any) -> Any:
        if member is None or isinstance(member, Parameter):
            return member
        if isinstance(member, Tensor):
            return Parameter(member)
        raise TypeError(f"{type(self).__name__} holds parameters, got {type(member).__name__}")

    def extra_repr(self) -> str:
        return "\n".join(
            f"({name}): " + ("None" if p is None else f"Parameter of shape {p.shape}")
            for name, p in self._parameters.items()
        )


class _List(_Container[_T]):
    """Members are named by their position, unless they were given a name."""

    def _position(self, idx: Any) -> int:
        position = check_int("index", idx)
        if not -len(self) <= position < len(self):
            raise IndexError(
                f"index {position} is out of range for a {type(self).__name__} of {len(self)}"
            )
        return position

    def _unnamed(self, members: Any) -> list[tuple[str, Any]]:
        if not isinstance(members, Iterable) or isinstance(members, Tensor):
            raise TypeError(f"expected an iterable of members, got {type(members).__name__}")
        return [("", self._checked(member)) for member in members]

    def _refill(self, items: list[tuple[str, Any]]) -> None:
        self.clear()
        for position, (name, member) in enumerate(items):
            self._put(name if name and not name.isdigit() else str(position), member)

    def _sliced(self, items: list[tuple[str, Any]]) -> Any:
        raise NotImplementedError

    @overload
    def __getitem__(self, idx: int) -> _T: ...
    @overload
    def __getitem__(self, idx: slice) -> Self: ...
    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return self._sliced(list(self._members.items())[idx])
        return list(self._members.values())[self._position(idx)]

    def _replace(self, idx: int, member: _T) -> None:
        self._put(list(self._members)[self._position(idx)], self._checked(member))

    def __delitem__(self, idx: int | slice) -> None:
        items = list(self._members.items())
        del items[idx if isinstance(idx, slice) else self._position(idx)]
        self._refill(items)

    def __iter__(self) -> Iterator[_T]:
        return iter(tuple(self._members.values()))

    def __contains__(self, member: object) -> bool:
        # By identity, since parameters compare element by element.
        return any(member is own for own in self)

    def _extend(self, members: Iterable[_T]) -> Self:
        for _, member in self._unnamed(members):
            number = len(self)
            while str(number) in self._members:
                number += 1
            self._put(str(number), member)
        return self

    __iadd__ = _extend

    def _insert(self, index: int, member: _T) -> Self:
        items = list(self._members.items())
        items.insert(check_int("index", index), *self._unnamed([member]))
        self._refill(items)
        return self

    def pop(self, index: int = -1) -> _T:
        """Remove the member at `index` and return it."""
        member = self[self._position(index)]
        del self[index]
        return member


class _ListOfModules(_List[Any]):
    def __setitem__(self, idx: int, module: Module) -> None:
        self._replace(idx, module)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        return self._extend([module])

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        return self._extend(modules)

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before `index`, and renumber those after it."""
        return self._insert(index, module)

    def __add__(self, other: Iterable[Module]) -> Self:
        return self[:].extend(other)


class Sequential(_ListOfModules):
    """Calls its modules in turn, each on the output of the one before.

    Give the modules as arguments, or as one dict to name them. A slice keeps the names.
    """

    def __init__(self, *args: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self._put(check_name(name), self._checked(module))
        else:
            self._extend(args)

    @classmethod
    def from_modules(cls, *modules: Module) -> Self:
        """Make one whose modules are numbered."""
        return cls(*modules)

    @classmethod
    def from_ordered_dict(cls, odict: Mapping[str, Module]) -> Self:
        """Make one whose modules are named by the dict's keys."""
        return cls(odict)

    def _checked(self, member: Any) -> Any:
        if member is None:
            raise TypeError(f"{type(self).__name__} holds modules, got None")
        return super()._checked(member)

    def _sliced(self, items: list[tuple[str, Any]]) -> Sequential:
        return Sequential(dict(items))

    def forward(self, input_: Any) -> Any:
        return run_in_turn(tuple(self._modules.values()), input_)  # type: ignore[arg-type]


class ModuleList(_ListOfModules):
    """A list whose modules are part of the module that holds it."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self._extend(modules)

    def _sliced(self, items: list[tuple[str, Any]]) -> ModuleList:
        return ModuleList(module for _, module in items)


class ParameterList(_OfParameters, _List[Parameter]):
    """A list whose parameters are part of the module that holds it. A tensor becomes one."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        if parameters is not None:
            self._extend(parameters)

    def _sliced(self, items: list[tuple[str, Any]]) -> ParameterList:
        return ParameterList(parameter for _, parameter in items)

    def __setitem__(self, idx: int, param: Parameter) -> None:
        self._replace(idx, param)

    def append(self, param: Parameter) -> Self:
        """Add a parameter at the end."""
        return self._extend([param])

    def extend(self, parameters: Iterable[Parameter]) -> Self:
        """Add parameters at the end."""
        return self._extend(parameters)

    def insert(self, index: int, param: Parameter) -> Self:
        """Add a parameter before `index`, and renumber those after it."""
        return self._insert(index, param)


_Pairs = Mapping[str, _T] | Iterable[tuple[str, _T]]


class _Dict(_Container[_T]):
    def _update(self, members: _Pairs[_T]) -> None:
        pairs = members.items() if isinstance(members, Mapping | _Dict) else members
        pairs = list(pairs) if isinstance(pairs, Iterable) else [pairs]
        for pair in pairs:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(f"expected a dict or (key, value) pairs, got {type(pair).__name__}")
        for key, member in [(check_name(key), self._checked(member)) for key, member in pairs]:
            self._put(key, member)

    def __getitem__(self, key: str) -> _T:
        return self._members[key]

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def get(self, key: str, default: Any = None) -> _T | Any:
        """Return the member under `key`, or `default`."""
        return self._members.get(key, default)

    def pop(self, key: str) -> _T:
        """Remove the member under `key` and return it."""
        if key not in self._members:
            raise KeyError(key)
        return self._take(key)

    def keys(self) -> KeysView[str]:
        """The keys, in the order of insertion."""
        return self._members.keys()

    def values(self) -> ValuesView[_T]:
        """The members, in the order of insertion."""
        return self._members.values()

    def items(self) -> ItemsView[str, _T]:
        """The (key, member) pairs, in the order of insertion."""
        return self._members.items()


class ModuleDict(_Dict[Any]):
    """A dict whose modules are part of the module that holds it. They are attributes too."""

    def __init__(self, modules: _Pairs[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self._update(modules)

    def __setitem__(self, key: str, module: Module) -> None:
        self._update([(key, module)])

    def update(self, modules: _Pairs[Module]) -> None:
        """Add or replace the modules of a dict, or of (key, module) pairs."""
        self._update(modules)


class ParameterDict(_OfParameters, _Dict[Parameter]):
    """A dict whose parameters are part of the module that holds it. A tensor becomes one."""

    def __init__(self, parameters: _Pairs[Parameter] | None = None) -> None:
        super().__init__()
        if parameters is not None:
            self._update(parameters)

    def __setitem__(self, key: str, param: Parameter) -> None:
        self._update([(key, param)])

    def update(self, parameters: _Pairs[Parameter]) -> None:
        """Add or replace the parameters of a dict, or of (key, parameter) pairs."""
        self._update(parameters)
