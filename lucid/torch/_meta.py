"""The "meta" device, on which packages build a model before they load it.

A meta tensor is an ordinary one of a twin class, whose values can be neither read nor written.
"""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from lucid.torch._bridge import TensorBase, disabled_torch_function, wrap
from lucid.torch._errors import unsupported
from lucid.torch._types import Size, check_device, device, entered_devices

__all__ = ["means_meta", "on_meta", "requested_device", "with_meta"]

_Call = Callable[..., Any]
META = device("meta")
_FACTORIES = """
    arange as_tensor asarray empty empty_strided eye full linspace logspace ones rand randint randn
    randperm scalar_tensor tensor tril_indices triu_indices zeros
""".split()  # noqa: SIM905


def means_meta(given: device | str | int | None) -> bool:
    """Whether a new tensor's `device` argument asks for "meta". Absent devices are refused."""
    if given is None:
        return entered_devices.get()[-1] == "meta"
    if str(given) == "meta":
        return True
    check_device(given)
    return False


def requested_device(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The device that the arguments of `to` name, or None."""
    for each in args:
        if isinstance(each, TensorBase):
            return each.device
        if isinstance(each, device | str) or type(each) is int:
            return each
    return kwargs.get("device")


class _OnMeta(TensorBase):
    __slots__ = ()
    _cpu_class: Any
    device, is_meta, is_cpu = META, True, False

    def __new__(cls, *args: Any, **options: Any) -> Any:
        return cls._cpu_class(*args, **options)

    @classmethod
    def __torch_function__(cls, func: _Call, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if name == "__setitem__" or (name.endswith("_") and not name.endswith("__")):
            if isinstance(args[0], _OnMeta):
                return args[0]
            if name in ("copy_", "__setitem__"):
                _no_values()
        if name == "cpu":
            _no_values()
        target = requested_device(args[1:], kwargs) if name == "to" else kwargs.get("device")
        result = disabled_torch_function(func, types, args, kwargs)
        if target is None or means_meta(target):
            return on_meta(result)
        return result if name.startswith("new_") or name.endswith("_like") else _no_values()

    def __getattribute__(self, name: str) -> Any:
        found = super().__getattribute__(name)
        return on_meta(found) if name in ("data", "grad") else found

    def item(self, *args: Any, **options: Any) -> NoReturn:
        _no_values()

    tolist = numpy = __dlpack__ = __reduce_ex__ = item
    __bool__ = __int__ = __float__ = __complex__ = __index__ = item

    def __repr__(self) -> str:
        return f"tensor(..., device='meta', size={self._lucid.shape})"


def _no_values() -> NoReturn:
    unsupported("reading a meta tensor, which has no values,")


@functools.cache
def _twin(cls: type) -> type:
    return type(cls.__name__, (_OnMeta, cls), {"__slots__": (), "_cpu_class": cls})


def on_meta(value: Any) -> Any:
    """Move new tensors to the meta device, also those in a tuple or a list."""
    if isinstance(value, tuple | list) and not isinstance(value, Size):
        for each in value:
            on_meta(each)
    elif isinstance(value, TensorBase) and not isinstance(value, _OnMeta):
        kind: type = type(value)
        value.__class__ = _twin(kind)
    return value


def _placing(make: _Call, follows_block: bool) -> _Call:
    """`make`, whose `device` may be "meta". It may take its default from a `with` block."""

    @functools.wraps(make)
    def call(*args: Any, **options: Any) -> Any:
        given = options.get("device")
        if given is None and follows_block and entered_devices.get()[-1] == "mps":
            given = options["device"] = "mps"
        if (given is None and not follows_block) or not means_meta(given):
            return make(*args, **options)
        made = make(*args, **options | {"device": None})
        return on_meta(wrap(made._lucid) if args and made is args[0] else made)

    return call


def _moving(to: _Call) -> _Call:
    @functools.wraps(to)
    def call(self: Any, *args: Any, **options: Any) -> Any:
        target = requested_device(args, options)
        if target is None or not means_meta(target):
            return to(self, *args, **options)
        options.pop("device", None)
        others = [x.dtype if isinstance(x, TensorBase) else x for x in args if x is not target]
        return on_meta(to(self, *others, **options | {"copy": not self.is_meta}))

    return call


def with_meta(table: dict[str, _Call]) -> dict[str, _Call]:
    """Teach a table's functions that make or move tensors about the meta device."""
    for name, function in table.items():
        if name == "to":
            table[name] = _moving(function)
        elif name in _FACTORIES or name.startswith("new_") or name.endswith("_like"):
            table[name] = _placing(function, name in _FACTORIES)
    return table
