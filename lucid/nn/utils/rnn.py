"""Padding and packing of sequences of unequal length.

Every function works for any dtype and trailing shape, passes gradients, and accepts sequences
of length zero.
"""

from collections.abc import Iterable
from operator import attrgetter

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._base.checks import check_choice, check_int, check_optional_flag
from lucid._base.fitting import check_fill
from lucid._ops import sequences as rules
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn._packed import PackedSequence, checked_fields, integer_operand, new_pack
from lucid.nn.functional._indices import Integers

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]

_SIDES = ("right", "left")


def _check_sequences(sequences: Iterable[Tensor]) -> tuple[list[Tensor], Array]:
    """The sequences in one common dtype, and their lengths."""
    if isinstance(sequences, PackedSequence) or not isinstance(sequences, Iterable):
        raise TypeError(f"sequences must be a list of tensors, got {type(sequences).__name__}")
    tensors = list(sequences)
    if not tensors:
        raise ValueError("sequences must hold at least one sequence, got none")
    if (lengths := _kernels.plain_lengths(tensors, Tensor)) is not None:
        return tensors, lengths
    tensors = [check_tensor("each sequence", x) for x in tensors]
    arrays = [tensor.data for tensor in tensors]
    try:
        lengths = np.fromiter(map(len, arrays), np.int64, len(arrays))
    except TypeError:
        raise ValueError("each sequence must have an axis of steps, got a scalar") from None
    if len(set(map(attrgetter("dtype"), arrays))) > 1:
        # An empty sequence has no values, and often only a default dtype.
        dtypes = {array.dtype for array in arrays if len(array)} or {arrays[0].dtype}
        inexact = [dtype for dtype in dtypes if dtype.kind in "fc"]
        common = np.result_type(*(inexact or dtypes))
        if common.kind == "f" and not inexact:
            raise TypeError(
                "sequences of integers must have dtypes that one integer dtype can hold, "
                f"got {' and '.join(sorted(map(str, dtypes)))}"
            )
        for array in arrays:
            if array.size and array.dtype.kind in "iu":
                for extreme in array.min().item(), array.max().item():
                    check_fill("each value of sequences", extreme, common)
        tensors = [tensor.astype(common) for tensor in tensors]
    return tensors, lengths


def _check_padded(name: str, padded: Tensor, lengths: Integers, batch_first: bool) -> Tensor:
    """The lengths of a padded batch."""
    if padded.ndim < 2:
        axes = "batch, steps" if batch_first else "steps, batch"
        raise ValueError(f"{name} must have shape ({axes}, ...), got {padded.shape}")
    batch, counts = padded.shape[not batch_first], integer_operand("lengths", lengths)
    if counts.size != batch:
        raise ValueError(
            f"lengths must have one entry for each of the {batch} sequences, got {counts.size}"
        )
    return counts


def _check_padding(value: object, dtype: np.dtype[np.generic]) -> np.generic:
    """The padding value in the sequences' dtype. Only floats may be rounded."""
    if isinstance(value, Tensor | np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return dtype.type(check_fill("padding_value", value, dtype))


def _needs_order(lengths: Array, is_sorted: bool) -> bool:
    """An empty sequence has no rows, so only the order can keep its place."""
    return not is_sorted or bool(len(lengths) and lengths[-1] == 0)


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences (length, ...) into (steps, batch, ...), padding each to the longest.

    `batch_first` gives (batch, steps, ...). `padding_side` is "right" or "left".
    """
    left = check_choice("padding_side", padding_side, _SIDES) == "left"
    tensors, _ = _check_sequences(sequences)
    padding = _check_padding(padding_value, tensors[0].data.dtype)
    return apply(
        rules.pad_list,
        *tensors,
        batch_first=check_optional_flag("batch_first", batch_first),
        left=left,
        padding=padding,
    )


def unpad_sequence(
    padded_sequences: Tensor,
    lengths: Integers,
    batch_first: bool = False,
    padding_side: str = "right",
) -> list[Tensor]:
    """Undo `pad_sequence`: return each sequence, cut to its length, as a tensor of its own."""
    left = check_choice("padding_side", padding_side, _SIDES) == "left"
    padded = check_tensor("padded_sequences", padded_sequences)
    batch_first = check_optional_flag("batch_first", batch_first)
    counts = _check_padded("padded_sequences", padded, lengths, batch_first)
    return list(apply(rules.unpad_list, padded, counts, batch_first=batch_first, left=left))


def pack_padded_sequence(
    input_: Tensor, lengths: Integers, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack a padded batch (steps, batch, ...), or with `batch_first` (batch, steps, ...).

    `lengths` is a list, array or tensor. It must not increase, unless `enforce_sorted` is False.
    """
    input_ = check_tensor("input_", input_)
    batch_first = check_optional_flag("batch_first", batch_first)
    counts = _check_padded("input_", input_, lengths, batch_first)
    is_sorted = check_optional_flag("enforce_sorted", enforce_sorted)
    fields = apply(
        rules.pack_padded,
        input_,
        counts,
        batch_first=batch_first,
        is_sorted=is_sorted,
        with_order=_needs_order(counts.data, is_sorted),
    )
    return new_pack(*fields)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: return the padded batch and its lengths, in the caller's order.

    The batch has as many steps as its longest sequence, or `total_length`.
    """
    sizes, order, packing = checked_fields(sequence)
    if total_length is not None:
        total_length = check_int("total_length", total_length, minimum=packing.steps)
    return apply(
        rules.pad_packed,
        sequence.data,
        sizes,
        order,
        total_length=total_length,
        batch_first=check_optional_flag("batch_first", batch_first),
        padding=_check_padding(padding_value, sequence.data.data.dtype),
    )


def pack_sequence(sequences: Iterable[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack sequences (length, ...), which come longest first unless `enforce_sorted` is False."""
    tensors, lengths = _check_sequences(sequences)
    is_sorted = check_optional_flag("enforce_sorted", enforce_sorted)
    with_order = _needs_order(lengths, is_sorted)
    return new_pack(*apply(rules.pack_list, *tensors, is_sorted=is_sorted, with_order=with_order))


def unpack_sequence(sequence: PackedSequence, batch_first: bool = False) -> list[Tensor]:
    """Undo `pack_sequence`. `batch_first` has no effect, since a list has no batch axis."""
    check_optional_flag("batch_first", batch_first)
    sizes, order, _ = checked_fields(sequence)
    return list(apply(rules.unpack_list, sequence.data, sizes, order))
