"""Checks of the images, boxes and labels that detectors are given."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number
from lucid._base.devices import on_host
from lucid._base.dtypes import compute_dtype
from lucid._tensor import Tensor, as_tensor, check_tensor

__all__ = [
    "Objects",
    "Target",
    "check_boxes",
    "check_fractions",
    "check_images",
    "check_labels",
    "check_numbers",
    "check_one_per_box",
    "check_positive",
    "check_reals",
    "check_rows",
    "check_size",
    "check_targets",
    "check_weight",
    "entries_of",
    "one_per_image",
    "refuse_nan",
]

Target = Mapping[str, ArrayLike]


class Objects(NamedTuple):
    """What is in one image."""

    boxes: Array
    labels: Array


def check_weight(name: str, value: float) -> float:
    """Return `value` as a float, if it is finite and not negative."""
    return check_number(name, value, 0, open_high=True)


def check_size(name: str, value: int | Sequence[int]) -> tuple[int, int]:
    """Return a side, or a height and a width, as a pair of positive integers."""
    sides = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(sides) != 2:
        raise ValueError(f"{name} must be an integer or (height, width), got {value!r}")
    return check_int(name, sides[0], 1), check_int(name, sides[1], 1)


def check_images(model: object, name: str, value: object, channels: int | None = None) -> Tensor:
    """Return `value` as a tensor, if it is a batch of images, with `channels` where given."""
    images = check_tensor(name, value)
    if images.ndim != 4 or channels not in (None, images.shape[1]) or 0 in images.shape[1:]:
        raise ValueError(
            f"{model if isinstance(model, str) else type(model).__name__}: {name} must have shape "
            f"(N, {channels or 'C'}, H, W), got {images.shape}"
        )
    return images


def _real_tensor(name: str, value: object) -> Tensor:
    tensor = as_tensor(name, value)
    if tensor.data.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, got {tensor.data.dtype}")
    return tensor


def check_reals(name: str, value: object) -> Array:
    """Return `value` as an array of integers or floats."""
    return on_host(_real_tensor(name, value).data)


def check_numbers(name: str, value: object, shape: tuple[int | None, ...]) -> Array:
    """Return `value` as a finite float array of `shape`, in which None is any size but zero."""
    array = check_reals(name, value)
    if array.ndim != len(shape) or any(
        size == 0 if wanted is None else size != wanted
        for size, wanted in zip(array.shape, shape, strict=True)
    ):
        raise ValueError(
            f"{name} must have shape {str(shape).replace('None', 'any')}, got {array.shape}"
        )
    if not (finite := np.isfinite(array)).all():
        raise ValueError(f"{name} must hold finite numbers, got {array[~finite][0]}")
    return array.astype(compute_dtype(array.dtype), copy=False)


def check_positive(name: str, value: ArrayLike, shape: tuple[int | None, ...]) -> Array:
    """As `check_numbers`, for numbers above zero."""
    array = check_numbers(name, value, shape)
    if (array <= 0).any():
        raise ValueError(f"{name} must hold positive numbers, got {array.min()}")
    return array


def check_one_per_box(name: str, value: ArrayLike, count: int) -> Array:
    """Return `value` as an array, if it has a number for each of `count` boxes."""
    array = check_reals(name, value)
    if array.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), one per box, got {array.shape}")
    return array


def check_rows(name: str, value: ArrayLike, columns: int = 4) -> Tensor:
    """Return `value` as a float tensor (M, columns), through which gradients still flow."""
    rows = _real_tensor(name, value)
    if rows.shape == (0,):
        rows = rows.reshape(0, columns)
    if rows.shape[1:] != (columns,):
        raise ValueError(f"{name} must have shape (M, {columns}), got {rows.shape}")
    dtype = compute_dtype(rows.data.dtype)
    return rows if dtype == rows.data.dtype else rows.astype(dtype)


def check_boxes(name: str, value: ArrayLike, add_one: float = 0.0) -> Array:
    """Return `value` as a float array (M, 4), if it is finite and no box is inside out."""
    boxes = on_host(check_rows(name, value).data)
    valid = np.isfinite(boxes).all(1) & (boxes[:, :2] <= boxes[:, 2:] + add_one).all(1)
    if not valid.all():
        raise ValueError(
            f"{name} must hold finite rows (left, top, right, bottom) with left <= right and "
            f"top <= bottom, got {boxes[valid.argmin()].tolist()}"
        )
    return boxes


def check_fractions(name: str, value: ArrayLike) -> Tensor:
    """Return boxes in fractions of an image as a tensor. They may reach one image beyond it."""
    rows = check_rows(name, value)
    boxes = check_boxes(name, rows)
    if (far := (abs(boxes - 0.5) > 1.5).any(1)).any():
        raise ValueError(
            f"{name} must hold fractions of the image's width and height, not pixels, "
            f"got {boxes[far][0].tolist()}"
        )
    return rows


def check_labels(name: str, value: ArrayLike, count: int, known: range | None = None) -> Array:
    """Return `value` as an int64 array, if it has a `known` integer for each of `count` boxes."""
    given = check_one_per_box(name, value, count)
    with np.errstate(invalid="ignore"):
        labels = given.astype(np.int64, copy=False)
    if given.dtype.kind == "f" and (broken := labels != given).any():
        raise TypeError(f"{name} must hold integers, got {given[broken][0]}")
    if known is not None and (unknown := (labels < known.start) | (labels >= known.stop)).any():
        raise ValueError(
            f"{name} must be from {known.start} to {known.stop - 1}, got {labels[unknown][0]}"
        )
    return labels


def one_per_image(name: str, values: object, images: int, noun: str) -> dict[str, Any]:
    """Return a list's items under their names, if there is one `noun` for each image."""
    if isinstance(values, Tensor | np.ndarray) and values.ndim == 3:
        values = list(values)
    if not isinstance(values, Sequence):
        raise TypeError(f"{name} must be a list of {noun}s, got {type(values).__name__}")
    if len(values) != images:
        raise ValueError(f"{name} must have one {noun} per image ({images}), got {len(values)}")
    return {f"{name}[{index}]": each for index, each in enumerate(values)}


def entries_of(name: str, target: object, *keys: str) -> list[ArrayLike]:
    """Return the values under `keys`, if the target is a dict that has them."""
    listed = " and ".join(map(repr, keys))
    if not isinstance(target, Mapping):
        raise TypeError(f"{name} must be a dict of {listed}, got {type(target).__name__}")
    if not all(key in target for key in keys):
        raise ValueError(f"{name} must have the keys {listed}, got {list(target)}")
    return [target[key] for key in keys]


def check_targets(
    targets: object,
    images: int,
    known: range,
    split_table: Callable[[Array], tuple[Array, Array]] | None = None,
) -> list[Objects]:
    """Return each image's objects, from dicts of "boxes" and "labels".

    With `split_table`, which gives those two, the targets may all be tables (M, 5) instead.
    """
    named = one_per_image("targets", targets, images, "dict")
    has_dicts = any(isinstance(each, Mapping) for each in named.values())
    objects = []
    for name, target in named.items():
        given: Sequence[ArrayLike]
        if split_table is None or has_dicts:
            given = entries_of(name, target, "boxes", "labels")
            box_name, label_name = f"{name}['boxes']", f"{name}['labels']"
        else:
            given = split_table(check_rows(name, target, 5).numpy())
            box_name, label_name = f"the boxes of {name}", f"the classes of {name}"
        boxes = check_boxes(box_name, check_rows(box_name, given[0]).numpy())
        if (flat := (boxes[:, :2] == boxes[:, 2:]).any(1)).any():
            raise ValueError(f"{box_name} must each have an area, got {boxes[flat][0].tolist()}")
        objects.append(Objects(boxes, check_labels(label_name, given[1], len(boxes), known)))
    return objects


def refuse_nan(*outputs: Array) -> None:
    """A NaN fails every comparison, so it would pass for an image without objects."""
    if any(each.size and np.isnan(each.max()) for each in outputs):
        raise FloatingPointError("the model gave NaN; check its weights and the images")
