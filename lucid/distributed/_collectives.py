"""Operations that every rank calls together."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_choice, check_int
from lucid._base.devices import DeviceArray
from lucid._engine import stamp
from lucid._tensor import Tensor
from lucid.distributed._exchange import abandon_failed_exchanges
from lucid.distributed._job import current_link, rank, world_size
from lucid.distributed._link import Announcement, Link

__all__ = ["all_gather", "all_reduce", "barrier", "broadcast", "operation"]

_T = TypeVar("_T")

_REDUCTIONS: dict[str, Any] = {"sum": np.sum, "mean": np.mean, "min": np.min, "max": np.max}


@contextmanager
def operation(link: Link, action: str) -> Iterator[None]:
    """Enter once every rank has come to the same action."""
    abandon_failed_exchanges()
    Announcement(link, action).confirm()
    yield
    link.count_operation()


def barrier() -> None:
    """Return when every rank has called it. A rank that waits long sleeps."""
    if link := current_link():
        with operation(link, "barrier()"):
            pass


def all_reduce(value: _T, op: str = "sum") -> _T:
    """Combine every rank's value by "sum", "mean", "min" or "max", and return the result.

    A tensor or an array is overwritten with it, and must have the same shape and dtype on every
    rank. For a number, the result is a new number. No gradient is recorded.
    """
    check_choice("op", op, _REDUCTIONS)
    array = _array_in(value)
    if array is None:
        return _reduce_number(value, op)
    _check_reducible(array, op)
    _check_writable(array)
    if link := current_link():
        with operation(link, f"all_reduce({_describe(array)}, {op!r})"):
            # Not every MPI library has float16, and none orders booleans.
            dtype = {"e": "f", "?": "B"}.get(array.dtype.char, array.dtype.char)
            work = np.require(array, dtype, ("C", "A"))
            _reduce_flat(link, work.reshape(-1), "sum" if op == "mean" else op)
        with np.errstate(all="ignore"):
            if op == "mean":
                work /= link.size
            _overwrite(array, work)
    return value


def broadcast(value: _T | None, src: int = 0) -> _T:
    """Return the value of rank `src`, which may be anything that pickles.

    A rank that passes a tensor or an array has it overwritten, so it must have the source's shape
    and dtype. A rank that has nothing to overwrite passes None. No gradient is recorded.
    """
    src = check_int("src", src, 0, world_size() - 1)
    link, array = current_link(), _array_in(value)
    if link is None:
        return cast(_T, value)
    receives = rank() != src
    if receives and array is not None:
        _check_writable(array)
    with operation(link, f"broadcast(src={src})"):
        kinds = link.gather_objects(None if array is None else _describe(array))
        for other, kind in enumerate(kinds):
            if kind not in (None, kinds[src]):
                raise ValueError(
                    f"value must be None or match that of rank {src}, "
                    f"{kinds[src] or 'which is no array'}, got {kind} on rank {other}"
                )
        if array is None or None in kinds:
            received = link.broadcast_object(_detached(value), src)
        else:
            received = np.require(array, array.dtype.char, ("C", "A"))
            link.wait(link.control.broadcast(received, src))
    if receives:
        if array is None:
            return received
        _overwrite(array, np.asarray(_array_in(received)))
    return cast(_T, value)


def all_gather(value: _T) -> list[_T]:
    """Return a list of every rank's value, in the order of the ranks.

    The values may be anything that pickles, and may differ in shape. Tensors and arrays come as
    copies without a gradient.
    """
    link, own = current_link(), _detached(value)
    if link is None:
        return [own if _array_in(own) is None else _copied(own)]
    with operation(link, "all_gather()"):
        return link.gather_objects(own)


def _reduce_flat(link: Link, values: Array, op: str) -> None:
    if op == "sum" or values.dtype.kind != "f":
        link.wait(link.control.reduce(values, op))
        return
    # MPI's minimum and maximum keep or lose a NaN by the order in which they meet the ranks.
    is_nan = np.isnan(values)
    link.wait(link.control.reduce(values, op), link.control.reduce(is_nan.view(np.uint8), "max"))
    values[is_nan] = np.nan


def _reduce_number(value: Any, op: str) -> Any:
    if not isinstance(value, int | float | complex | np.number | np.bool_):
        came = (
            f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
        )
        raise TypeError(f"value must be a number, or a Tensor or an array of numbers, got {came}")
    if np.iscomplexobj(value):
        _check_reducible(np.asarray(value), op)
    numbers: list[Any] = [value]
    if link := current_link():
        # Gathered, so that one rank may have the integer 0 where another has a float.
        with operation(link, f"all_reduce(a number, {op!r})"):
            numbers = link.gather_objects(value)
    if op == "sum" and all(isinstance(number, int | np.integer) for number in numbers):
        return sum(map(int, numbers))  # NumPy's would wrap around.
    with np.errstate(all="ignore"):
        return np.asarray(_REDUCTIONS[op](numbers)).item()


def _array_in(value: object) -> Array | None:
    """The array of numbers in a tensor or an array."""
    array = value.data if isinstance(value, Tensor) else value
    if isinstance(array, DeviceArray):
        raise ValueError("a tensor must be on the CPU to be exchanged, got one on the GPU")
    return array if isinstance(array, np.ndarray) and array.dtype.kind in "biufc" else None


def _describe(array: Array) -> str:
    return f"{array.dtype.name} of shape {array.shape}"


def _detached(value: Any) -> Any:
    return Tensor(value.data) if isinstance(value, Tensor) else value


def _copied(value: Any) -> Any:
    return Tensor(value.data.copy()) if isinstance(value, Tensor) else value.copy()


def _check_reducible(array: Array, op: str) -> None:
    if array.dtype.kind not in {"sum": "iufc", "mean": "fc"}.get(op, "biuf"):
        raise TypeError(f"value must have a dtype that can hold its {op}, got {array.dtype}")


def _check_writable(array: Array) -> None:
    if not array.flags.writeable:
        raise ValueError("value must be writable, since it gets the result, got a read-only array")


def _overwrite(array: Array, values: Array) -> None:
    if values is not array:
        np.copyto(array, values, casting="unsafe")
    stamp((array,))
