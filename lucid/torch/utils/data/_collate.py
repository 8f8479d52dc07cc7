"""Turning a list of samples into a batch."""

import copy
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

import lucid
from lucid._engine import wrap as tensor_around
from lucid.torch._bridge import wrap
from lucid.torch._tensor import Tensor

__all__ = ["collate", "default_collate", "default_collate_fn_map", "default_convert"]

_Mergers = dict[Any, Callable[..., Any]]


def _check_shapes(batch: Sequence[Any]) -> None:
    for position, sample in enumerate(batch):
        if sample.shape != batch[0].shape:
            raise RuntimeError(
                f"each tensor of a batch must be of equal size, got {list(batch[0].shape)} first "
                f"and {list(sample.shape)} at position {position}"
            )


def _tensors(batch: Sequence[Tensor], *, collate_fn_map: object = None) -> Tensor:
    tensors = [sample._lucid for sample in batch]
    if len({each.shape for each in tensors}) > 1:
        _check_shapes(tensors)
    return wrap(lucid.stack(tensors))


def _arrays(batch: Sequence[Any], *, collate_fn_map: object = None) -> Tensor:
    if batch[0].dtype.kind not in "biufc":
        raise TypeError(f"arrays of a batch must hold numbers, got {batch[0].dtype}")
    _check_shapes(batch)
    return wrap(tensor_around(np.array(batch)))


def _floats(batch: Sequence[Any], *, collate_fn_map: object = None) -> Tensor:
    return wrap(tensor_around(np.array(batch, float)))


def _integers(batch: Sequence[Any], *, collate_fn_map: object = None) -> Tensor:
    return wrap(lucid.tensor(list(batch)))


def _scalars(batch: Sequence[Any], *, collate_fn_map: object = None) -> Tensor:
    return wrap(tensor_around(np.array(batch)))


def _texts(batch: Sequence[Any], *, collate_fn_map: object = None) -> Sequence[Any]:
    return batch


default_collate_fn_map: _Mergers = {
    Tensor: _tensors,
    np.ndarray: _arrays,
    (np.bool_, np.number): _scalars,
    float: _floats,
    int: _integers,
    str: _texts,
    bytes: _texts,
}


def _like(model: Any, fields: Any) -> Any:
    """A container of the model's type for a dict or a list of fields, if one can be made."""
    if hasattr(model, "_fields"):
        return type(model)(*fields)
    if isinstance(model, MutableMapping):
        (twin := copy.copy(model)).update(fields)
        return twin
    try:
        return fields if isinstance(model, tuple) else type(model)(fields)
    except TypeError:
        return fields


def collate(batch: Sequence[Any], *, collate_fn_map: _Mergers | None = None) -> Any:
    """Merge samples field by field, with the function that the map has for each field's type."""
    first, mergers = batch[0], collate_fn_map or {}
    merge = mergers.get(type(first)) or next(
        (merge for kind, merge in mergers.items() if isinstance(first, kind)), None
    )
    if merge is not None:
        return merge(batch, collate_fn_map=collate_fn_map)
    if isinstance(first, Mapping):
        columns = {key: [sample[key] for sample in batch] for key in first}
        return _like(first, {k: collate(x, collate_fn_map=mergers) for k, x in columns.items()})
    if not isinstance(first, Sequence):
        raise TypeError(
            f"a batch must hold tensors, arrays, numbers, text, dicts or lists, got {type(first)}"
        )
    if len(lengths := set(map(len, batch))) > 1:
        raise RuntimeError(f"each list of a batch must be of equal size, got {sorted(lengths)}")
    return _like(first, [collate(x, collate_fn_map=mergers) for x in zip(*batch, strict=True)])


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack the samples' tensors, arrays and numbers along a new first axis.

    Dicts and named tuples keep their type, and tuples become lists. Python's floats give float64.
    """
    return collate(batch, collate_fn_map=default_collate_fn_map)


def default_convert(data: Any) -> Any:
    """Return one sample with tensors in place of its arrays."""
    if isinstance(data, np.ndarray | np.generic):
        return wrap(tensor_around(np.asarray(data))) if data.dtype.kind in "biufc" else data
    if isinstance(data, Mapping):
        return _like(data, {key: default_convert(field) for key, field in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _like(data, list(map(default_convert, data)))
    return data
