"""Turning a list of samples into a batch."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

import lucid
from lucid._base.checks import check_optional_flag
from lucid._tensor import Tensor
from lucid.nn.utils import rnn

__all__ = ["default_collate", "map_fields", "pack_collate", "pad_collate"]

# The positions and keys that lead from a sample to one of its fields.
Path = tuple[Hashable, ...]
Fields = Hashable | list[Hashable] | None


def _place(path: Path) -> str:
    return "sample" + "".join(f"[{key!r}]" for key in path)


def _keys(value: Any) -> Collection[Any] | None:
    """The keys of a dict or the positions of a tuple or list; None for anything else."""
    if isinstance(value, Mapping):
        return value.keys()
    return range(len(value)) if isinstance(value, tuple | list) else None


def map_fields(
    merge: Callable[[Sequence[Any], Path], Any],
    values: Sequence[Any],
    is_field: Callable[[Any], bool] = lambda value: False,
    path: Path = (),
) -> Any:
    """Go through the dicts, tuples and lists that the values share, and merge each field."""
    if not len(values):
        raise ValueError("batch must hold at least one sample, got none")
    first = values[0]
    keys = None if is_field(first) else _keys(first)
    if keys is None:
        return merge(values, path)
    for position, value in enumerate(values):
        if _keys(value) != keys:
            raise ValueError(
                f"every {_place(path)} of a batch must have the same fields, got {list(keys)} "
                f"first and {list(_keys(value) or ())} at position {position}"
            )
    merged = [map_fields(merge, [v[key] for v in values], is_field, (*path, key)) for key in keys]
    if isinstance(first, Mapping):
        return dict(zip(keys, merged, strict=True))
    return type(first)(*merged) if hasattr(first, "_fields") else tuple(merged)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufc"
    return isinstance(value, Tensor | int | float | complex)


def _stack(values: Sequence[Any], path: Path) -> Any:
    if not all(map(_is_numeric, values)):
        return list(values)
    if not any(isinstance(value, Tensor | np.ndarray | np.generic) for value in values):
        return Tensor(list(values))
    tensors = [value if isinstance(value, Tensor) else Tensor(value) for value in values]
    shape = tensors[0].shape
    for position, tensor in enumerate(tensors):
        if tensor.shape != shape:
            raise ValueError(
                f"every {_place(path)} of a batch must have the same shape, got {shape} first and "
                f"{tensor.shape} at position {position}; for sequences of unequal length, use "
                "collate_fn=pad_collate or pack_collate"
            )
    stacked = lucid.stack(tensors)
    if stacked.data.dtype.kind == "f" and all(t.data.dtype.kind in "biu" for t in tensors):
        return Tensor([tensor.tolist() for tensor in tensors])  # Signed integers met uint64.
    return stacked


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack the samples' tensors, arrays and numbers along a new first axis.

    Dicts give a dict, named tuples their own type, and tuples and lists a tuple, each collated
    field by field. Anything else, such as strings, gives a list.
    """
    return map_fields(_stack, batch)


def _is_list_of_numbers(value: Any) -> bool:
    while isinstance(value, list) and value and isinstance(value[0], list):
        value = value[0]
    return isinstance(value, list) and all(isinstance(item, Number) for item in value)


def _collate_sequences(
    batch: Sequence[Any], fields: Fields, join: Callable[[list[Tensor]], Any]
) -> Any:
    chosen = list(fields) if isinstance(fields, tuple | list) else [fields]
    if fields is not None and len(batch):
        keys = [] if _is_list_of_numbers(batch[0]) else list(_keys(batch[0]) or ())
        if not all(field in keys for field in chosen):
            raise ValueError(f"fields must be among the samples' fields {keys}, got {fields!r}")

    def merge(values: Sequence[Any], path: Path) -> Any:
        values = [Tensor(value) if _is_list_of_numbers(value) else value for value in values]
        has_axes = all(_is_numeric(value) and getattr(value, "ndim", 0) for value in values)
        if not has_axes or (fields is not None and path[0] not in chosen):
            return _stack(values, path)
        tensors = [value if isinstance(value, Tensor) else Tensor(value) for value in values]
        # An empty list has no dtype or shape of its own.
        model = max(tensors, key=len).data
        return join([tensor if len(tensor) else Tensor(model[:0]) for tensor in tensors])

    return map_fields(merge, batch, _is_list_of_numbers)


def pad_collate(
    batch: Sequence[Any],
    *,
    fields: Fields = None,
    padding_value: float = 0,
    batch_first: bool = True,
    padding_side: str = "right",
) -> Any:
    """Like `default_collate`, but a field of sequences becomes the pair (padded, lengths).

    A sequence is a tensor or array with an axis, or a list of numbers. `fields` limits the padding
    to some positions or keys of the samples. Set options with `functools.partial`.
    """
    batch_first = check_optional_flag("batch_first", batch_first)

    def pad(sequences: list[Tensor]) -> tuple[Tensor, Tensor]:
        padded = rnn.pad_sequence(sequences, batch_first, padding_value, padding_side=padding_side)
        return padded, Tensor([len(sequence) for sequence in sequences])

    return _collate_sequences(batch, fields, pad)


def pack_collate(batch: Sequence[Any], *, fields: Fields = None) -> Any:
    """Like `pad_collate`, but a field of sequences becomes a `PackedSequence`.

    The samples keep their order, so final states line up with the other fields.
    """
    return _collate_sequences(batch, fields, lambda x: rnn.pack_sequence(x, enforce_sorted=False))
