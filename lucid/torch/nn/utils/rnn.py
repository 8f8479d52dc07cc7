"""Padding and packing of sequences of unequal length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import lucid
from lucid.nn._packed import new_pack
from lucid.nn.utils import rnn as plain
from lucid.torch._bridge import translated
from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]
__getattr__ = missing_from("torch.nn.utils.rnn")


class PackedSequence_(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(PackedSequence_):
    """A batch without padding: `data` holds each step of the sequences that are long enough."""

    is_cuda = False

    def __new__(
        cls,
        data: Any,
        batch_sizes: Tensor | None = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if batch_sizes is None:
            data, batch_sizes = data
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return tuple.__new__(cls, (data, batch_sizes, sorted_indices, unsorted_indices))

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert the data, with the arguments of `Tensor.to`."""
        data = self.data.to(*args, **kwargs)
        return self if data is self.data else self._replace(data=data)

    def float(self) -> Self:
        """Convert the data to float32."""
        return self.to(self.data.float())

    def double(self) -> Self:
        """Convert the data to float64."""
        return self.to(self.data.double())

    def half(self) -> Self:
        """Convert the data to float16."""
        return self.to(self.data.half())

    def long(self) -> Self:
        """Convert the data to int64."""
        return self.to(self.data.long())

    def cpu(self) -> Self:
        """Move the data to the CPU."""
        return self.to("cpu")

    def pin_memory(self) -> Self:
        """Return the pack itself."""
        return self


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """Return the order that undoes `permutation`."""
    return None if permutation is None else permutation.argsort()


def _fields(pack: plain.PackedSequence) -> tuple[lucid.Tensor | None, ...]:
    _, sizes, order, _ = pack
    if not sizes.data.size or (order is not None and order.data.size != sizes.data[0]):
        raise RuntimeError("each sequence of a pack must have at least one step")
    return tuple(pack)


@translated
def _pack_padded(input: lucid.Tensor, lengths: Any, batch_first: bool, is_sorted: bool) -> Any:
    return _fields(plain.pack_padded_sequence(input, lengths, bool(batch_first), bool(is_sorted)))


@translated
def _pack_list(sequences: list[lucid.Tensor], is_sorted: bool) -> Any:
    return _fields(plain.pack_sequence(sequences, bool(is_sorted)))


@translated
def _pad_packed(fields: Any, batch_first: bool, value: float, total_length: int | None) -> Any:
    padded, lengths = plain.pad_packed_sequence(
        new_pack(*fields), bool(batch_first), _in_kind(value, fields[0]), total_length
    )
    return padded, lengths


@translated
def _unpack(fields: Any) -> list[lucid.Tensor]:
    return plain.unpack_sequence(new_pack(*fields))


def _in_kind(value: Any, model: lucid.Tensor) -> Any:
    kind = model.data.dtype.kind
    return bool(value) if kind == "b" else int(value) if kind in "iu" else value


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Pack a padded batch. The lengths must not rise, unless `enforce_sorted` is False."""
    return PackedSequence._make(_pack_padded(input, lengths, batch_first, enforce_sorted))


def pack_sequence(sequences: Iterable[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack sequences, which come longest first unless `enforce_sorted` is False."""
    return PackedSequence._make(_pack_list(list(sequences), enforce_sorted))


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the padded batch and its lengths, in the caller's order."""
    if total_length is not None and total_length < len(sequence.batch_sizes):
        raise ValueError(
            f"total_length must be at least {len(sequence.batch_sizes)}, got {total_length}"
        )
    return _pad_packed(tuple(sequence), batch_first, padding_value, total_length)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return _unpack(tuple(packed_sequences))


@translated
def _pad_list(sequences: list[lucid.Tensor], batch_first: bool, value: float, side: str) -> Any:
    if sequences and isinstance(first := sequences[0], lucid.Tensor):
        dtype, value = first.data.dtype, _in_kind(value, first)
        sequences = [x if x.data.dtype is dtype else x.astype(dtype) for x in sequences]
    return plain.pad_sequence(sequences, bool(batch_first), value, side)


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences in the dtype of the first, padding each to the longest."""
    return _pad_list(list(sequences), batch_first, padding_value, padding_side)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """Undo `pad_sequence`."""
    return translated(plain.unpad_sequence)(padded_sequences, lengths, bool(batch_first))
