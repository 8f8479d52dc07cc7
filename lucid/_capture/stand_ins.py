"""Stand-ins for `len`, `min`, `max` and functions of `math`, which would fix a traced size.

They are in place only while some thread traces, and do what the originals do for other arguments.
"""

import builtins
import functools
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import BuiltinFunctionType, FunctionType
from typing import Any

from lucid._capture.numbers import Traced, computed
from lucid._capture.sizes import FUNCTIONS

__all__ = ["standing_in"]

_LEN = len


def _len(sized: Any, /) -> Any:
    method = getattr(type(sized), "__len__", None)
    if type(method) is FunctionType and type(length := method(sized)) is Traced:
        return length
    return _LEN(sized)


def _stand_in(original: Callable[..., Any]) -> Callable[..., Any]:
    name = original.__name__

    def function(*args: Any, **options: Any) -> Any:
        is_listed = name in ("min", "max") and _LEN(args) == 1 and isinstance(args[0], tuple | list)
        numbers = args[0] if is_listed else args
        if options or Traced not in map(type, numbers):
            return original(*args, **options)
        if all(isinstance(x, int | float) for x in numbers):
            if name in ("min", "max"):
                return functools.reduce(functools.partial(computed, name), numbers)
            if _LEN(numbers) == FUNCTIONS[name][1]:
                return computed(name, *numbers)
        return original(*args)

    return function


_STAND_INS: dict[object, Callable[..., Any]] = {
    len: _len,
    **{each: _stand_in(each) for each in (min, max, math.pow, math.sqrt, math.log, math.exp)},
}
_ORIGINALS = {id(new): old for old, new in _STAND_INS.items()}
_lock = threading.Lock()
_users: Counter[int] = Counter()


def _swap(namespace: dict[str, Any], change: int) -> None:
    _users[id(namespace)] += change
    for name, value in list(namespace.items()):
        if change > 0 and type(value) is BuiltinFunctionType and value in _STAND_INS:
            namespace[name] = _STAND_INS[value]
        elif not _users[id(namespace)] and id(value) in _ORIGINALS:
            namespace[name] = _ORIGINALS[id(value)]


@contextmanager
def standing_in(functions: Iterable[object]) -> Iterator[None]:
    """Put the stand-ins in place, also where the modules of `functions` have imported by name."""
    found = [vars(builtins), vars(math), *[getattr(each, "__globals__", {}) for each in functions]]
    namespaces = {id(each): each for each in found if each}.values()
    with _lock:
        for namespace in namespaces:
            _swap(namespace, 1)
    try:
        yield
    finally:
        with _lock:
            for namespace in namespaces:
                _swap(namespace, -1)
