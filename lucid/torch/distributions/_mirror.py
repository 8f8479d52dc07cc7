"""How this layer's distributions, transforms and constraints stand for lucid's.

A `Mirror` holds the attributes of one of lucid's objects, in this layer's terms. A method makes
that object anew from them, so assigning, copying and pickling need no further care. Whatever else
goes to lucid, such as a user's subclass, goes in an `Adapter`, which calls back.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import lucid
from lucid.torch._bridge import TensorBase, wrap
from lucid.torch._errors import in_torch_terms
from lucid.torch._types import Size

__all__ = ["Adapter", "Mirror", "forwarded", "lowered", "mirror_class", "raised"]

# PyTorch keeps these behind properties.
_PRIVATE_NAMES = {"batch_shape": "_batch_shape", "event_shape": "_event_shape"}
_PUBLIC_NAMES = {private: public for public, private in _PRIVATE_NAMES.items()}
_mirrors: dict[type, type["Mirror"]] = {}


class Adapter:
    """One of lucid's objects whose work is done by `theirs`, one of this layer's."""

    def __init__(self, theirs: Any) -> None:
        self.theirs = theirs

    def _ask(self, name: str, *args: object) -> Any:
        return lowered(getattr(self.theirs, name)(*map(raised, args)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "theirs":
            raise AttributeError(name)
        return lowered(getattr(self.theirs, name))

    def __repr__(self) -> str:
        return repr(self.theirs)


def lowered(value: Any) -> Any:
    """lucid's form of a value."""
    if isinstance(value, TensorBase):
        return value._lucid
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(lowered, value))
    return value._for_lucid() if hasattr(type(value), "_for_lucid") else value


def raised(value: Any) -> Any:
    """This layer's form of a value of lucid's."""
    if isinstance(value, lucid.Tensor):
        return wrap(value)
    if isinstance(value, list):
        return list(map(raised, value))
    if isinstance(value, tuple):
        return Size(value) if all(type(size) is int for size in value) else value
    if isinstance(value, Mapping):
        return {name: raised(part) for name, part in value.items()}
    if isinstance(value, Adapter):
        return value.theirs
    return _mirrors[type(value)]._around(value) if type(value) in _mirrors else value


def _called(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*map(lowered, args), **{k: lowered(x) for k, x in kwargs.items()})
    except ValueError as error:
        if "broadcast" in str(error) and not str(error).startswith("value"):
            raise in_torch_terms(error) from None
        raise


class forwarded:
    """A property or method that lucid's object answers."""

    def __init__(self, plain: type, name: str) -> None:
        self._plain, self._name = plain, name
        self._member = inspect.getattr_static(plain, name)
        self.__doc__ = self._member.__doc__

    def __get__(self, instance: "Mirror | None", owner: type | None = None) -> Any:
        if inspect.isfunction(self._member):
            return self._call if instance is None else functools.partial(self._call, instance)
        if instance is None:
            return raised(getattr(self._plain, f"_{self._name}", None)) or self
        return raised(getattr(instance._view(self._plain), self._name))

    def _call(self, instance: "Mirror", *args: Any, **kwargs: Any) -> Any:
        return raised(_called(getattr(instance._view(self._plain), self._name), *args, **kwargs))


class Mirror:
    """`class Name(Mirror, of=cls, forwards="names")` stands for one of lucid's classes."""

    _plain: ClassVar[type]

    def __init_subclass__(cls, of: type | None = None, forwards: str = "", **options: Any) -> None:
        super().__init_subclass__(**options)
        if of is not None:
            cls._plain, cls.__doc__ = of, cls.__doc__ or of.__doc__
            _mirrors[of] = cls
            for name in forwards.split():
                if name not in vars(cls) and hasattr(of, name):
                    setattr(cls, name, forwarded(of, name))

    def _make(self, plain: type, *args: Any, **kwargs: Any) -> None:
        """Take the attributes of `plain(*args, **kwargs)`."""
        self._take(_called(plain, *args, **kwargs))

    def _take(self, plain: object) -> None:
        own = vars(self)
        for name, value in vars(plain).items():
            own[_PRIVATE_NAMES.get(name, name)] = raised(value)

    @classmethod
    def _around(cls, plain: object) -> Any:
        mirror = object.__new__(cls)
        mirror._take(plain)
        return mirror

    def _view(self, plain: type) -> Any:
        view: object = object.__new__(plain)
        vars(view).update({_PUBLIC_NAMES.get(k, k): lowered(x) for k, x in vars(self).items()})
        return view

    def _is_stock(self) -> bool:
        return "_plain" in vars(type(self))


def mirror_class(plain: type, base: type, module: str, **options: Any) -> Any:
    """Make the mirror of a class that takes the same arguments as PyTorch's."""

    def __init__(self: Mirror, *args: Any, **kwargs: Any) -> None:
        self._make(plain, *args, **kwargs)

    functools.update_wrapper(__init__, plain.__init__, assigned=())  # type: ignore[misc]
    members = {"__init__": __init__, "__module__": module}
    bases = (base,) if issubclass(base, Mirror) else (Mirror, base)
    return type(plain.__name__, bases, members, of=plain, **options)
