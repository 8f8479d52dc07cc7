"""Short ways for the in-place methods that optimizers are made of, when nothing is recorded.

Each gives the values of its general form, in fewer passes, and hands over to it for anything else.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid import Tensor
from lucid._base.arrays import Array, copy_into
from lucid._base.modes import grad_enabled, modes
from lucid._engine import apply
from lucid._kernels import Elementwise
from lucid._ops import aliasing, arithmetic, indexing, maps
from lucid._ops.record import Effect, Needs, Result, Value, op
from lucid.torch._bridge import PLAIN_TENSORS
from lucid.torch._ties import TIES, is_tied

__all__ = ["fast_writes"]

Call = Callable[..., Any]
_SINGLE, _DOUBLE = np.dtype("f4"), np.dtype("f8")
_LIMIT = 2**53


def _update(kernel: Elementwise, x: Array, other: Value) -> None:
    if not kernel.update(x, other):
        copy_into(x, kernel(x, other))


@op(effect=Effect.WRITES)
def add_scaled(needs: Needs, x: Array, other: Array, factor: float) -> Result:
    _update(maps.add, x, maps.multiply(other, factor))
    return x, None, ()


@op(effect=Effect.WRITES)
def add_product(needs: Needs, x: Array, a: Array, b: Array, factor: float) -> Result:
    _update(maps.add, x, maps.product(a, b, factor))
    return x, None, ()


@op(effect=Effect.WRITES)
def add_quotient(needs: Needs, x: Array, a: Array, b: Array, factor: float) -> Result:
    _update(maps.add, x, maps.quotient_times(a, b, factor))
    return x, None, ()


@op(effect=Effect.WRITES)
def approach(needs: Needs, x: Array, end: Array, weight: float) -> Result:
    step = maps.subtract(end, x)
    _update(maps.multiply, step, weight)
    _update(maps.add, x, step)
    return x, None, ()


@op(effect=Effect.WRITES)
def limit(needs: Needs, x: Array, low: float | None, high: float | None) -> Result:
    if low is not None:
        _update(maps.maximum, x, low)
    if high is not None:
        _update(maps.minimum, x, high)
    return x, None, ()


def _is_number(value: Any) -> bool:
    return (type(value) is float or type(value) is int) and -_LIMIT < value < _LIMIT


def _target(self: Any, *others: Any) -> Tensor | None:
    """The lucid tensor to write to, if all are alike floats on the CPU and nothing is recorded."""
    if type(self) not in PLAIN_TENSORS or modes.watchers:
        return None
    x: Tensor = self._lucid
    array, records = x.data, grad_enabled()
    if type(array) is not np.ndarray or (records and x.requires_grad):
        return None
    dtype = array.dtype
    if (dtype is not _SINGLE and dtype is not _DOUBLE) or not (
        array.ndim and array.flags.writeable
    ):
        return None
    for other in others:
        if type(other) not in PLAIN_TENSORS or (records and other._lucid.requires_grad):
            return None
        values = other._lucid.data
        if type(values) is not np.ndarray or values.dtype is not dtype:
            return None
        if values.shape != array.shape:
            return None
    return None if TIES and is_tied(array) else x


def _binary(name: str, general: Call) -> Call:
    one_pass = aliasing.in_place[getattr(arithmetic, "multiply" if name == "mul_" else name[:-1])]
    sign = {"add_": 1, "sub_": -1}.get(name)

    def call(self: Any, *args: Any, **options: Any) -> Any:
        if len(args) == 1:
            other = args[0]
            if options:
                alpha: Any = options.get("alpha")
                is_usual = sign and len(options) == 1 and _is_number(alpha)
                if is_usual and (x := _target(self, other)) is not None:
                    apply(add_scaled, x, other._lucid, sign * alpha)
                    return self
            elif _is_number(other):
                if (x := _target(self)) is not None:
                    apply(one_pass, x, other)
                    return self
            elif (x := _target(self, other)) is not None:
                apply(one_pass, x, other._lucid)
                return self
        return general(self, *args, **options)

    return call


def _fused(name: str, general: Call) -> Call:
    rule = add_product if name == "addcmul_" else add_quotient

    def call(self: Any, *args: Any, **options: Any) -> Any:
        value = options.get("value") if options else 1
        is_usual = len(args) == 2 and len(options) < 2 and _is_number(value)
        if is_usual and (x := _target(self, *args)) is not None:
            apply(rule, x, args[0]._lucid, args[1]._lucid, value)
            return self
        return general(self, *args, **options)

    return call


def _lerp(name: str, general: Call) -> Call:
    def call(self: Any, *args: Any, **options: Any) -> Any:
        is_usual = len(args) == 2 and not options and _is_number(args[1]) and abs(args[1]) < 0.5
        if is_usual and (x := _target(self, args[0])) is not None:
            apply(approach, x, args[0]._lucid, args[1])
            return self
        return general(self, *args, **options)

    return call


def _clamp(name: str, general: Call) -> Call:
    def call(self: Any, min: Any = None, max: Any = None, **options: Any) -> Any:
        is_usual = _is_number(max) if min is None else _is_number(min)
        is_usual = is_usual and not options and (max is None or _is_number(max))
        if is_usual and (x := _target(self)) is not None:
            apply(limit, x, min, max)
            return self
        return general(self, min, max, **options)

    return call


def _copy(name: str, general: Call) -> Call:
    def call(self: Any, *args: Any, **options: Any) -> Any:
        if len(args) == 1 and not options and (x := _target(self, args[0])) is not None:
            apply(aliasing.write, x, args[0]._lucid)
            return self
        return general(self, *args, **options)

    return call


def _zero(name: str, general: Call) -> Call:
    def call(self: Any) -> Any:
        if (x := _target(self)) is None:
            return general(self)
        apply(aliasing.write, x, 0)
        return self

    return call


def _setitem(name: str, general: Call) -> Call:
    def call(self: Any, index: Any, value: Any) -> None:
        x = _target(self) if type(index) is int and _is_number(value) else None
        if x is not None and -len(x) <= index < len(x):
            apply(indexing.setitem, x, value, index=(index, ...), copy=False)
        else:
            general(self, index, value)

    return call


_MAKERS = {
    **dict.fromkeys(("add_", "sub_", "mul_", "div_"), _binary),
    **{"addcmul_": _fused, "addcdiv_": _fused, "lerp_": _lerp, "clamp_": _clamp, "clip_": _clamp},
    **{"copy_": _copy, "zero_": _zero, "__setitem__": _setitem},
}


def fast_writes(general: dict[str, Call]) -> dict[str, Call]:
    """The short ways for a table of methods."""
    return {
        name: functools.wraps(general[name])(make(name, general[name]))
        for name, make in _MAKERS.items()
    }
