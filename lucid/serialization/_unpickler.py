"""A reader for pickles of plain data, in any protocol.

The standard unpickler can be kept from importing, but it still allocates whatever a file claims,
and overflows the C stack when it hashes a deeply nested key. This one can only call the builders
that it is given, and checks every size against the file's before it allocates.
"""

import functools
import pickle
import struct
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid.serialization._source import FormatError, Source
from lucid.serialization._values import MAX_DEPTH, PLAIN_TYPES, SEQUENCE_TYPES

__all__ = ["Blob", "Composite", "Deferred", "Name", "Unpickler", "as_blob", "encoded"]

# Lists that hold one another many times over take few bytes, but forever to print or compare.
_MAX_REPEATED_VALUES = 10**8


class Deferred:
    """A stand-in for a value that can be made only once the whole pickle is read."""

    def make(self) -> Any:
        """Return the value."""
        raise FormatError("it holds an incomplete value")

    def set_state(self, state: Any) -> None:
        """Take the state that a pickle gives an object after creating it."""
        raise FormatError("it gives a state to a value that takes none")


class Name(Deferred):
    """A class or constant that has no counterpart here. As a value it becomes its name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def make(self) -> str:
        return self._name


class Composite(Deferred):
    """What `build` makes of the parts, once they are made."""

    def __init__(self, build: Callable[..., Any], *parts: Any) -> None:
        self.build = build
        self.parts = parts


class Blob(Deferred):
    """Bytes, read into memory that an array can take over without a copy."""

    def __init__(self, data: Array, kind: Callable[[Any], Any] = bytes) -> None:
        self.data = data
        self._kind = kind

    @functools.cached_property
    def _value(self) -> Any:
        return self._kind(self.data.data)

    def make(self) -> Any:
        return self._value


class _Resolver:
    """Makes the deferred values in a structure, and measures it as if nothing were shared."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, int, int]] = {}

    def __call__(self, value: Any, depth: int = 0) -> tuple[Any, int, int]:
        """Return the finished value, how many values it holds and how deep they nest."""
        if type(value) in PLAIN_TYPES:
            return value, 1, 0
        if id(value) not in self._done and depth <= MAX_DEPTH + 1:
            self._done[id(value)] = self._resolve(value, depth)
        result = self._done.get(id(value))
        # The one level more is for the dict in which a format wraps its content.
        if result is None or depth + result[2] > MAX_DEPTH + 1:
            raise FormatError(f"its values hold themselves or nest over {MAX_DEPTH} deep")
        return result

    def _resolve(self, value: Any, depth: int) -> tuple[Any, int, int]:
        if isinstance(value, Composite):
            parts, count, height = self._resolve(value.parts, depth)
            return value.build(*parts), count, height
        if isinstance(value, Deferred):
            return value.make(), 1, 0
        if isinstance(value, np.ndarray | np.generic):
            return value, 1, 0
        if not isinstance(value, (dict, *SEQUENCE_TYPES)):
            raise FormatError("it holds a class or function where data belongs")
        items, count, height = [], 1, 0
        for item in value.values() if isinstance(value, dict) else value:
            item, item_count, item_height = self(item, depth + 1)
            items.append(item)
            count += item_count
            height = max(height, item_height + 1)
        filling = zip(value, items, strict=True) if isinstance(value, dict) else items
        return type(value)(filling), count, height


def _checked_key(source: Source, key: Any) -> Any:
    """A dict's key or a set's member, checked to be cheap to hash."""
    if type(key) is not str:
        key, count, _ = _Resolver()(key)
        source.steps.spend(count)
    return key


def _length(value: Any) -> int:
    sized = value.data if isinstance(value, Blob) else value
    return len(sized) if isinstance(value, (Blob, str, dict, *SEQUENCE_TYPES)) else 1


def _python2_text(data: Any) -> str:
    return str(data, "utf-8", "surrogateescape")


def as_blob(value: Any) -> Any:
    """Turn a short string back into the bytes that Python 2 meant by it; leave the rest alone."""
    if type(value) is not str or len(value) > 255:
        return value
    return Blob(np.frombuffer(value.encode("utf-8", "surrogateescape"), np.uint8).copy())


class Unpickler:
    """Reads one pickle from a source.

    `allowed` maps the dotted names that the pickle may refer to onto builders or stand-ins, beyond
    Python's own containers. `persistent` turns a persistent id into a value.
    """

    def __init__(
        self,
        source: Source,
        allowed: Mapping[str, Any],
        persistent: Callable[[Any], Any] | None = None,
    ) -> None:
        self._source = source
        self._persistent = persistent
        # No builder refers to `self`: a cycle would hold the arrays until a garbage collection.
        key = self._key = functools.partial(_checked_key, source)
        self._allowed = {
            "collections.OrderedDict": lambda pairs=(): OrderedDict((key(k), v) for k, v in pairs),
            "collections.Counter": lambda counts: {key(k): v for k, v in counts.items()},
            "builtins.set": lambda items=(): set(map(key, items)),
            "builtins.frozenset": lambda items=(): frozenset(map(key, items)),
            "builtins.complex": lambda real, imaginary: complex(real, imaginary),
            # Protocol 2 has no bytes, and spells them in these two ways.
            "builtins.bytes": lambda: encoded(""),
            "_codecs.encode": lambda text, latin1: encoded(text),
            **allowed,
        }
        self._stack: list[Any] = []
        self._outer_stacks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def load(self) -> Any:
        """Read the pickle and return its value."""
        return self.finish(self.parse())

    def parse(self) -> Any:
        """Read the pickle, and return its value with the deferred ones in it not yet made."""
        read = self._source.read
        while (opcode := read(1)) != pickle.STOP:
            if opcode in _MAKERS:
                value = _MAKERS[opcode](self)
                self._stack.append(value)
            elif opcode in _ACTIONS:
                _ACTIONS[opcode](self)
            else:
                raise FormatError(f"it is damaged or holds more than data (opcode {opcode!r})")
        (value,) = self._stack
        return value

    def finish(self, parsed: Any) -> Any:
        """Make the deferred values in what `parse` returned."""
        value, count, _ = _Resolver()(parsed)
        if count > _MAX_REPEATED_VALUES + self._source.size:
            raise FormatError("it claims far more values than a file of its size can hold")
        return value

    def _number(self, layout: str) -> Any:
        return struct.unpack(layout, self._source.read(struct.calcsize(layout)))[0]

    def _sized(self, layout: str) -> bytes:
        return self._source.read(self._number(layout))

    def _text(self, layout: str) -> str:
        return self._sized(layout).decode(errors="surrogatepass")

    def _long(self, layout: str) -> int:
        return int.from_bytes(self._sized(layout), "little", signed=True)

    def _blob(self, layout: str, kind: Callable[[Any], Any] = bytes) -> Blob:
        return Blob(self._source.read_values(np.dtype(np.uint8), self._number(layout)), kind)

    def _last(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _mark(self) -> None:
        self._outer_stacks.append(self._stack)
        self._stack = []

    def _marked(self) -> list[Any]:
        items, self._stack = self._stack, self._outer_stacks.pop()
        return items

    def _remember(self, index: int) -> None:
        self._memo[index] = self._stack[-1]

    def _top(self, kind: type) -> Any:
        if not isinstance(self._stack[-1], kind):
            raise FormatError(f"it is damaged: it fills something that is no {kind.__name__}")
        return self._stack[-1]

    def _set_items(self, items: list[Any]) -> None:
        self._top(dict).update(zip(map(self._key, items[::2]), items[1::2], strict=True))

    def _append(self, items: list[Any]) -> None:
        self._top(list).extend(items)

    def _add(self, items: list[Any]) -> None:
        self._top(set).update(map(self._key, items))

    def _find(self, module: Any, name: Any) -> Any:
        if type(module) is not str or type(name) is not str:
            raise FormatError("it is damaged: it refers to a name that is no string")
        # Protocol 2 has Python 2's name for builtins, and NumPy 1 had no underscore.
        current = module.replace("__builtin__", "builtins").replace("numpy.core", "numpy._core")
        # A dotted name is a path from whichever module pickle first found to have it.
        if (found := self._allowed.get(name if "." in name else f"{current}.{name}")) is None:
            raise FormatError(
                f"it refers to {f'{module}.{name}'[:200]!r}, which is not allowed: loading runs no "
                "code, so a file may hold only arrays and plain values, such as a state dict"
            )
        return found

    def _call(self) -> Any:
        builder, arguments = self._last(2)
        if type(arguments) is not tuple:
            raise FormatError("it is damaged: a call has no arguments")
        self._source.steps.spend(sum(map(_length, arguments)))
        return builder(*arguments)

    def _dict(self) -> dict[Any, Any]:
        items = self._marked()
        return dict(zip(map(self._key, items[::2]), items[1::2], strict=True))

    def _decimal(self) -> int:
        digits = self._source.read_line().removesuffix("L")
        return {"00": False, "01": True}.get(digits, int(digits))

    def _build(self) -> None:
        state = self._stack.pop()
        # PyTorch hangs version numbers on its state dicts, which mean nothing here.
        if not isinstance(self._stack[-1], OrderedDict):
            self._top(Deferred).set_state(state)

    def _fetch(self, persistent_id: Any) -> Any:
        if self._persistent is None:
            raise FormatError("it refers to data outside the file")
        return self._persistent(persistent_id)


def encoded(text: str) -> Blob:
    """The bytes that protocols before 3 spell as this text."""
    return Blob(np.frombuffer(text.encode("latin1"), np.uint8).copy())


# The opcodes that push a value, and those that do something else.
_MAKERS: dict[bytes, Callable[[Unpickler], Any]] = {
    pickle.NONE: lambda u: None,
    pickle.NEWTRUE: lambda u: True,
    pickle.NEWFALSE: lambda u: False,
    pickle.BININT1: lambda u: u._number("<B"),
    pickle.BININT2: lambda u: u._number("<H"),
    pickle.BININT: lambda u: u._number("<i"),
    pickle.LONG1: lambda u: u._long("<B"),
    pickle.LONG4: lambda u: u._long("<I"),
    pickle.BINFLOAT: lambda u: u._number(">d"),
    pickle.SHORT_BINUNICODE: lambda u: u._text("<B"),
    pickle.BINUNICODE: lambda u: u._text("<I"),
    pickle.BINUNICODE8: lambda u: u._text("<Q"),
    # Python 2 had one type for text and bytes. Either way, an array can still get the bytes.
    pickle.SHORT_BINSTRING: lambda u: _python2_text(u._sized("<B")),
    pickle.BINSTRING: lambda u: u._blob("<I", _python2_text),
    pickle.SHORT_BINBYTES: lambda u: u._blob("<B"),
    pickle.BINBYTES: lambda u: u._blob("<I"),
    pickle.BINBYTES8: lambda u: u._blob("<Q"),
    pickle.BYTEARRAY8: lambda u: u._blob("<Q", bytearray),
    pickle.EMPTY_LIST: lambda u: [],
    pickle.EMPTY_DICT: lambda u: {},
    pickle.EMPTY_SET: lambda u: set(),
    pickle.EMPTY_TUPLE: lambda u: (),
    pickle.TUPLE1: lambda u: tuple(u._last(1)),
    pickle.TUPLE2: lambda u: tuple(u._last(2)),
    pickle.TUPLE3: lambda u: tuple(u._last(3)),
    pickle.TUPLE: lambda u: tuple(u._marked()),
    pickle.FROZENSET: lambda u: frozenset(map(u._key, u._marked())),
    pickle.BINGET: lambda u: u._memo[u._number("<B")],
    pickle.LONG_BINGET: lambda u: u._memo[u._number("<I")],
    pickle.GLOBAL: lambda u: u._find(u._source.read_line(), u._source.read_line()),
    pickle.STACK_GLOBAL: lambda u: u._find(*u._last(2)),
    pickle.REDUCE: Unpickler._call,
    pickle.NEWOBJ: Unpickler._call,
    pickle.BINPERSID: lambda u: u._fetch(u._stack.pop()),
    # Protocol 0 spells values as lines of text, and protocol 1 some of them.
    pickle.INT: Unpickler._decimal,
    pickle.LONG: Unpickler._decimal,
    pickle.FLOAT: lambda u: float(u._source.read_line()),
    pickle.UNICODE: lambda u: u._source.read_line("raw-unicode-escape"),
    pickle.LIST: Unpickler._marked,
    pickle.DICT: Unpickler._dict,
    pickle.GET: lambda u: u._memo[u._decimal()],
    pickle.PERSID: lambda u: u._fetch(u._source.read_line()),
}
_ACTIONS: dict[bytes, Callable[[Unpickler], Any]] = {
    pickle.PROTO: lambda u: u._number("<B"),
    pickle.FRAME: lambda u: u._number("<Q"),
    pickle.MARK: Unpickler._mark,
    pickle.MEMOIZE: lambda u: u._remember(len(u._memo)),
    pickle.BINPUT: lambda u: u._remember(u._number("<B")),
    pickle.LONG_BINPUT: lambda u: u._remember(u._number("<I")),
    pickle.PUT: lambda u: u._remember(u._decimal()),
    pickle.APPEND: lambda u: u._append(u._last(1)),
    pickle.APPENDS: lambda u: u._append(u._marked()),
    pickle.SETITEM: lambda u: u._set_items(u._last(2)),
    pickle.SETITEMS: lambda u: u._set_items(u._marked()),
    pickle.ADDITEMS: lambda u: u._add(u._marked()),
    pickle.BUILD: Unpickler._build,
}
