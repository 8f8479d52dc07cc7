"""`save` and `load`, in PyTorch's file format. Loading runs no code from the file."""

import collections
import contextlib
import functools
import io
import math
import os
import pickle
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.devices import DeviceArray, placed
from lucid._engine import wrap as tensor_around
from lucid.serialization import _torch as reader
from lucid.serialization._atomic import replacing
from lucid.serialization._files import _SIGNS_OF_DAMAGE
from lucid.serialization._source import FormatError, Source, check_shape
from lucid.serialization._unpickler import Composite, Name
from lucid.torch._bridge import wrap
from lucid.torch._errors import missing_from, refuse, unsupported
from lucid.torch._tensor import Tensor
from lucid.torch._types import CONSTANTS, Size, check_device, device, dtype, layout, memory_format
from lucid.torch.nn import Module, Parameter, functional
from lucid.torch.nn.utils.prune import BasePruningMethod
from lucid.torch.nn.utils.weight_norm import WeightHook
from lucid.torch.torch_version import TorchVersion
from lucid.torch.utils.data import Dataset

__all__ = ["add_safe_globals", "get_safe_globals", "load", "safe_globals", "save"]

_File = str | os.PathLike[str] | IO[bytes]
_STORAGE_NAMES = {
    np.dtype(kind): name
    for name, kind in reader._STORAGE_CLASSES.items()
    if kind != "bfloat16" and "." not in name
}
_safe_classes: list[Any] = []


class _Global:
    """A name in PyTorch's package, which need not exist here."""

    def __init__(self, module: str, name: str) -> None:
        self.opcode = pickle.GLOBAL + f"{module}\n{name}\n".encode()

    def __call__(self) -> None:
        """A pickler takes only callables for builders."""


class _Storage:
    def __init__(self, key: str, values: Array) -> None:
        self.key, self.values = key, values


class _Pickler(pickle._Pickler):
    """The pickler that is written in Python, since the other insists on importing each name."""

    def __init__(self, file: IO[bytes], protocol: int) -> None:
        super().__init__(file, protocol)
        self.storages: dict[object, _Storage] = {}

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if type(obj) is _Global:
            self.write(obj.opcode)  # type: ignore[attr-defined]
        elif isinstance(obj, dtype | layout | memory_format):
            self.save(_Global(*repr(obj).split(".")))
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is not _Storage:
            return None
        name = _STORAGE_NAMES.get(obj.values.dtype) or unsupported(f"saving {obj.values.dtype}")
        return "storage", _Global("torch", name), obj.key, "cpu", obj.values.size

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Parameter):
            arguments: tuple[Any, ...] = (
                obj.detach(),
                obj.requires_grad,
                collections.OrderedDict(),
            )
            return _Global("torch._utils", "_rebuild_parameter"), arguments
        if isinstance(obj, Tensor):
            return _Global("torch._utils", "_rebuild_tensor_v2"), self._layout(obj)
        if isinstance(obj, Size):
            return _Global("torch", "Size"), (tuple(obj),)
        if isinstance(obj, device):
            return _Global("torch", "device"), (str(obj),)
        if isinstance(obj, TorchVersion):
            return _Global("torch.torch_version", "TorchVersion"), (str(obj),)
        return NotImplemented

    def _layout(self, tensor: Tensor) -> tuple[Any, ...]:
        """Tied tensors get one storage, and every tensor is stored row by row."""
        values = tensor._lucid.data
        start = values.identity() if isinstance(values, DeviceArray) else values.ctypes.data
        place = (start, values.shape, values.strides, values.dtype)
        storage = self.storages.setdefault(place, _Storage(str(len(self.storages)), values))
        sizes = [max(size, 1) for size in values.shape]
        strides = tuple(math.prod(sizes[axis + 1 :]) for axis in range(values.ndim))
        return storage, 0, values.shape, strides, tensor.requires_grad, collections.OrderedDict()


DEFAULT_PROTOCOL = 2


def _write(obj: object, file: Path | IO[bytes], protocol: int) -> None:
    pickled = io.BytesIO()
    (pickler := _Pickler(pickled, protocol)).dump(obj)
    with zipfile.ZipFile(file, "w") as archive:
        parts = {"data.pkl": pickled.getvalue(), "byteorder": b"little", "version": b"3\n"}
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content)
        for storage in pickler.storages.values():
            memory = np.ascontiguousarray(storage.values).reshape(-1).view(np.uint8).data
            archive.writestr(zipfile.ZipInfo(f"archive/data/{storage.key}"), memory)


def save(
    obj: object,
    f: _File,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write tensors, in whatever holds them, to a path or an open file.

    PyTorch opens a file of tensors and plain values with `weights_only=True`.
    """
    refuse("save", pickle_module=pickle_module is not pickle)
    if not isinstance(f, str | os.PathLike):
        _write(obj, f, pickle_protocol)
        return
    path = Path(f).resolve()
    if not path.parent.is_dir():
        raise RuntimeError(f"cannot save {f}: its parent directory does not exist")
    if path.exists() and not path.is_file():
        _write(obj, path, pickle_protocol)
        return
    with replacing(path) as draft:
        _write(obj, draft, pickle_protocol)


class _Constant(reader._ElementType):
    """A dtype that is a tensor's element type or a value."""

    def make(self) -> Any:
        return CONSTANTS[super().make().removeprefix("torch.")]


class _Instance(Composite):
    """An object that gets its attributes, and none of whose methods is called."""

    def __init__(self, cls: type) -> None:
        super().__init__(partial(self._filled, cls), {})

    def set_state(self, state: Any) -> None:
        self.parts = (state,)

    @staticmethod
    def _filled(cls: type, attributes: dict[str, Any]) -> object:
        instance: object = object.__new__(cls)
        vars(instance).update(attributes)
        return instance


def _value(constant: object) -> Composite:
    return Composite(lambda: constant)


def _tensor(place: str | None, values: Array, requires_grad: object = False, *_: object) -> Tensor:
    return wrap(tensor_around(placed(values, place))).requires_grad_(requires_grad is True)


def _parameter(data: Tensor, requires_grad: object) -> Parameter:
    return Parameter(data, requires_grad is True)


def _restorable_classes() -> list[type]:
    """The imported classes whose instances are no more than their attributes, the newest first."""
    found, pending = dict[int, type](), [object]
    while pending:
        new = [cls for cls in type.__subclasses__(pending.pop()) if id(cls) not in found]
        found |= {id(cls): cls for cls in new}
        pending += new
    return [
        cls
        for cls in reversed(found.values())
        if (type.__subclasscheck__(Module, cls) or _is_record(cls))
        and not any("__del__" in vars(base) for base in cls.__mro__)
    ]


def _is_record(cls: type) -> bool:
    kinds = Dataset, WeightHook, BasePruningMethod
    return "__dataclass_fields__" in vars(cls) or any(type.__subclasscheck__(x, cls) for x in kinds)


@functools.lru_cache(64)
def _filled_as(base: type, final: type, option: Any) -> type:
    """A list or dict that the reader fills, and then makes anew of its items, as a `final`."""

    def finished(cls: type, items: Iterable[Any]) -> Any:
        return final(option, items) if base is dict else final(items, option)

    return type(base.__name__, (base,), {"__new__": finished})


def _deque(items: Iterable[Any] = (), maxlen: int | None = None) -> list[Any]:
    pending: list[Any] = list.__new__(_filled_as(list, collections.deque, maxlen))
    pending.extend(items)
    return pending


def _defaultdict(factory: Any = None) -> dict[Any, Any]:
    name = factory.make() if type(factory) is Name else None
    known = {kind.__name__: kind for kind in (bool, int, float, str, list, tuple, dict)}
    return dict.__new__(_filled_as(dict, collections.defaultdict, known.get(name or "")))


def _builders(takes_modules: bool, place: str | None, plain: dict[str, Any]) -> dict[str, Any]:
    """What the file may name: as for `lucid.load`, but making this layer's objects."""
    builders = plain | {f"torch.{name}": _value(value) for name, value in CONSTANTS.items()}
    builders |= {f"torch.{name}": _Constant(name) for name in (*reader.DTYPES, "bfloat16")}

    def tensor(view: Callable[..., Any], *arguments: Any) -> Composite:
        return Composite(partial(_tensor, place), view(*arguments), *arguments[4:5])

    def parameter(data: Any, requires_grad: Any, *_: Any) -> Composite:
        return Composite(_parameter, data, requires_grad)

    def with_attributes(rebuild: Any, kind: Any, arguments: Any, attributes: Any) -> Composite:
        if rebuild not in tensors.values():
            raise FormatError("it holds a damaged tensor")
        return rebuild(*arguments)

    names = [f"torch._utils._rebuild_tensor{version}" for version in ("", "_v2", "_v3")]
    tensors = {name: partial(tensor, plain[name]) for name in names}
    builders |= tensors | {
        "torch._utils._rebuild_parameter": parameter,
        "torch._utils._rebuild_parameter_with_state": parameter,
        "torch._tensor._rebuild_from_type": with_attributes,
        "torch._tensor._rebuild_from_type_v2": with_attributes,
        "torch.Size": lambda sizes: Composite(Size, check_shape(sizes)),
        "torch.device": partial(Composite, device),
        "collections.deque": _deque,
        "collections.defaultdict": _defaultdict,
        f"{Path.__module__}.{type(Path()).__name__}": partial(Composite, Path),
        "collections.Counter": partial(Composite, collections.Counter),
        "torch.torch_version.TorchVersion": partial(Composite, TorchVersion),
    }
    for cls in (*_safe_classes, *(_restorable_classes() if takes_modules else ())):
        for module in (cls.__module__, str(cls.__module__).removeprefix("lucid.")):
            builders.setdefault(f"{module}.{cls.__qualname__}", partial(_Instance, cls))
    for name, function in vars(functional).items() if takes_modules else ():
        if name in functional.__all__:
            builders.setdefault(f"{function.__module__}.{name}", _value(function))
    return builders


def load(
    f: _File,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what this or PyTorch's `save` wrote. bfloat16 comes as float32.

    Tensors come to the CPU, unless `map_location` is "mps".
    No code from the file runs, whatever `weights_only` says. If it is False, the file may also hold
    modules, data sets and dataclasses whose classes are imported already. They only get their
    attributes back.
    """
    refuse("load", pickle_module=pickle_module not in (None, pickle))
    place = check_device(map_location) if isinstance(map_location, str | device) else None
    is_path = isinstance(f, str | os.PathLike)
    with open(f, "rb") if is_path else contextlib.nullcontext(f) as file:  # type: ignore[arg-type]
        name = str(getattr(file, "name", "the stream"))
        try:
            source = Source(Path(name), file)  # type: ignore[arg-type]
            return reader.read(source, partial(_builders, weights_only is False, place))
        except (FormatError, *_SIGNS_OF_DAMAGE) as error:
            is_refused = "not allowed" in str(error) or "more than data" in str(error)
            kind = pickle.UnpicklingError if is_refused else RuntimeError
            raise kind(f"cannot load {name}: {error!s:.400}") from None


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let files hold instances of these classes, which only get their attributes back."""
    _safe_classes.extend(each for each in safe_globals if isinstance(each, type))


def get_safe_globals() -> list[Any]:
    """Return the classes that `add_safe_globals` was given."""
    return list(_safe_classes)


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals` for the length of a block."""
    before = get_safe_globals()
    add_safe_globals(safe_globals)
    try:
        yield
    finally:
        _safe_classes[:] = before


__getattr__ = missing_from("torch.serialization")
