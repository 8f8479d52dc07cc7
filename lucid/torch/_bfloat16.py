"""bfloat16 tensors without gradients, in which optimizers keep state and orthogonalise updates.

Each holds a float32 tensor of rounded values. An op runs on those and rounds its result, as it does
in PyTorch on a CPU. They save neither memory nor time.
"""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from lucid._base.modes import grad_enabled
from lucid._engine import wrap as tensor_around
from lucid.torch._bridge import EMULATORS, wrap
from lucid.torch._errors import unsupported
from lucid.torch._fast import FAST_METHODS
from lucid.torch._tensor import Tensor
from lucid.torch._types import DTYPES, dtype
from lucid.torch.utils._pytree import tree_leaves, tree_map

__all__ = ["enable"]

_Call = Callable[..., Any]
_NARROW, _WIDE = DTYPES["bfloat16"], DTYPES["float32"]
_FACTORIES = ("as_tensor", "empty", "eye", "full", "ones", "randn", "tensor", "zeros")
_UPDATES = ("setitem", "iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow")
_OF_THE_BITS = ("element_size", "nextafter", "untyped_storage", "storage", "view_as_complex")
_READERS = """
    __bool__ __float__ __int__ __len__ device dim is_leaf item ndim ndimension nelement numel
    requires_grad grad grad_fn shape size tolist
"""


def _check_no_gradient(*operands: object) -> None:
    if any(isinstance(x, Tensor) and x.requires_grad for x in operands):
        unsupported("a gradient through torch.bfloat16")


def _round(wide: Tensor) -> None:
    """To the nearest bfloat16 and ties to even, in place."""
    _check_no_gradient(wide)
    values = wide.numpy()
    bits = values.view(np.uint32)
    if (bits & 0xFFFF).any():  # A view is rounded already, and may be read-only.
        rounded = (bits.astype(np.uint64) + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
        bits[...] = np.where(np.isnan(values), 0x7FC00000, rounded)


def _narrow(wide: Any) -> Any:
    if not isinstance(wide, Tensor) or wide.dtype is not _WIDE:
        return wide
    _round(wide)
    made = object.__new__(_BFloat16)
    made._wide = wide
    return made


def _widened(value: Any) -> Any:
    return value._wide if isinstance(value, _BFloat16) else _WIDE if value is _NARROW else value


def _call_wide(func: _Call, args: Any, kwargs: Any) -> Any:
    return func(*tree_map(_widened, args), **tree_map(_widened, kwargs))


def _is_promoted(operands: list[Any]) -> bool:
    """Whether another float type takes part. A 0-d tensor counts only among its like."""
    floats = [x for x in operands if isinstance(x, Tensor) and x.dtype.is_floating_point]
    return any(x.dtype is not _NARROW for x in [x for x in floats if x.ndim] or floats)


def _cast(func: _Call, args: Any, kwargs: Any, target: object) -> Any:
    source, result = args[0], _call_wide(func, args, kwargs)
    if result is _widened(source):
        if target is source.dtype:
            return source
        result = result.clone()
    return _narrow(result) if target is _NARROW else result


class _BFloat16(Tensor):
    __slots__ = ("_wide",)
    _wide: Tensor
    dtype = _NARROW

    @property
    def _lucid(self) -> NoReturn:  # type: ignore[override]
        """Whatever reaches past `__torch_function__` would take the values for float32."""
        unsupported("this use of a tensor of torch.bfloat16")

    @classmethod
    def __torch_function__(cls, func: _Call, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        operands = tree_leaves((args, kwargs))
        asked = next((x for x in operands if isinstance(x, dtype)), None)
        if name in _OF_THE_BITS or (name == "view" and asked):
            unsupported(f"{name} of a tensor of torch.bfloat16")
        if name == "result_type":
            return _call_wide(func, args, kwargs) if _is_promoted(operands) else _NARROW
        if name in ("to", "type_as", "bfloat16"):
            last = [x for x in operands if isinstance(x, Tensor)][-1]
            return _cast(
                FAST_METHODS["to"] if name == "bfloat16" else func,
                args,
                kwargs,
                asked or last.dtype,
            )
        writes = name.strip("_") in _UPDATES or (name.endswith("_") and not name.endswith("__"))
        if (written := args[0] if writes else kwargs.get("out")) is not None:
            if isinstance(written, _BFloat16) and grad_enabled():
                _check_no_gradient(*operands)
            _call_wide(func, args, kwargs)
            for each in tree_leaves(written):
                if isinstance(each, _BFloat16):
                    _round(each._wide)
            return None if name == "__setitem__" else written
        result = _call_wide(func, args, kwargs)
        # The other tensor of `view_as` and its like gives only a shape.
        promotes = _is_promoted(operands[:1] if name.endswith("_as") else operands)
        is_narrow = asked is _NARROW if asked else not promotes
        return tree_map(_narrow, result) if is_narrow else result

    def float(self, **options: Any) -> Tensor:
        return self.to(_WIDE, **options)

    @property
    def data(self) -> Tensor:
        return _narrow(self._wide.data)

    @data.setter
    def data(self, values: Tensor) -> None:
        unsupported("assigning to the data of a tensor of torch.bfloat16")

    def __iter__(self) -> Iterator[Tensor]:
        return map(_narrow, self._wide)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.clone()

    def __repr__(self) -> str:
        return f"{repr(self._wide).removesuffix(')')}, dtype={_NARROW})"


for _name in _READERS.split():
    setattr(_BFloat16, _name, property(lambda self, name=_name: getattr(self._wide, name)))  # type: ignore[misc]


def _of_bytes(stored: Tensor) -> Tensor:
    """How files of weights are read. The result is a copy, and so refuses writes."""
    values = (stored.view(DTYPES["uint16"]).numpy().astype(np.uint32) << 16).view(np.float32)
    values.flags.writeable = False
    return _narrow(wrap(tensor_around(values)))


def _made(func: _Call, args: Any, kwargs: Any) -> Any:
    """The result of a call that asks for bfloat16, with no such tensor among its arguments."""
    name = func.__name__
    if name in ("to", "bfloat16"):
        return _cast(FAST_METHODS["float"] if name == "bfloat16" else func, args, kwargs, _NARROW)
    if name == "view" and args[0].dtype is DTYPES["uint8"]:
        return _of_bytes(args[0])
    if name not in _FACTORIES and not name.startswith("new_") and not name.endswith("_like"):
        unsupported(f"{name} with torch.bfloat16")
    return _narrow(_call_wide(func, args, kwargs).clone())


def enable() -> None:
    """Let the functions that cast or make tensors take bfloat16."""
    EMULATORS[_NARROW] = _made
