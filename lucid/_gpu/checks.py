"""What the CPU's rules check and the table and the compositions do not.

Values that came from the host are checked at once. Those that the device has computed are checked
there, and the error is raised at the next read or optimizer's step, before that changes anything.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lucid import _kernels
from lucid._base.dtypes import result_dtype
from lucid._engine import call_site
from lucid._gpu import runtime
from lucid._gpu.array import GpuArray
from lucid._gpu.indexing import axes_of_arrays
from lucid._ops import (
    aliasing,
    arithmetic,
    class_losses,
    crf,
    ctc,
    draws,
    embedding,
    image_norm,
    indexing,
    pair_losses,
    recurrent,
    roi,
    scans,
    scattering,
    sequences,
)
from lucid._ops.record import Op

# An operand: an array on either device, or a number.
_Values = Any

# The position from which an op's integer operands are indices or lengths, which may be on the CPU.
HOST_INDICES: dict[Op, int] = {
    **dict.fromkeys((indexing.take, indexing.index_sum, indexing.gather), 1),
    **dict.fromkeys((indexing.setitem, indexing.scatter_add, scattering.scatter), 2),
    **dict.fromkeys((scattering.scatter_extreme, scattering.scatter_prod), 2),
    **dict.fromkeys((sequences.pack_padded, sequences.pad_packed), 1),
    **dict.fromkeys((sequences.unpack_list, sequences.unpad_list, ctc.ctc_loss), 1),
    **dict.fromkeys((scans.min_gru, scans.causal_conv, scans.selective_scan), 2),
    **dict.fromkeys((roi.roi_align, roi.roi_pool), 2),
    **dict.fromkeys((recurrent.recurrent_stack, crf.crf_viterbi), 3),
    embedding.embedding_bag: 2,
    crf.crf: 4,
}


def _refuse(
    is_wrong: Callable[..., Any], error: type[Exception], expected: str, *operands: _Values
) -> None:
    """`is_wrong` tests each element of the first operand, and suits NumPy's arrays and MLX's."""
    known = [x.known if isinstance(x, GpuArray) else np.asarray(x) for x in operands]
    if all(x is not None for x in known):
        with np.errstate(all="ignore"):
            wrong = np.asarray(is_wrong(*known))
        if wrong.any():
            raise error(f"{expected}, got {np.broadcast_to(known[0], wrong.shape)[wrong][0]}")  # type: ignore[arg-type]
    elif operands[0].size:
        first, *others = (runtime.lift(getattr(x, "value", x)) for x in operands)
        first = runtime.lift(first, np.dtype("f" if operands[0].dtype.kind == "f" else "q"))
        message = f"{expected}, but the GPU has since found others in the call at {call_site()}"
        runtime.raise_later_if(is_wrong(first, *others).any(), error(message))


def _whole(name: str, values: _Values) -> None:
    if values.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold integers, got {values.dtype}")
    if values.dtype.kind == "f":
        _refuse(lambda x: x % 1 != 0, ValueError, f"{name} must hold whole numbers", values)


def _within(name: str, values: _Values, low: int, end: int, ignored: int | None = None) -> None:
    _whole(name, values)
    _refuse(
        lambda x: ((x < low) | (x >= end)) & (x != (low if ignored is None else ignored)),
        IndexError,
        f"{name} must hold indices from {low} to {end - 1}",
        values,
    )


def _index(shape: tuple[int, ...], arrays: tuple[_Values, ...], index: indexing.Index) -> None:
    for array, axis in zip(arrays, axes_of_arrays(shape, arrays, index), strict=True):
        if array.dtype.kind != "b" and 0 <= axis < len(shape):
            _within(f"the index of axis {axis}", array, -shape[axis], shape[axis])


def _positions(x: _Values, *others: _Values, axis: int, **options: object) -> None:
    _within("index", others[-1], -x.shape[axis], x.shape[axis])


def _rows(table: _Values, indices: _Values, *others: _Values, **options: object) -> None:
    _within("embedding: input_", indices, 0, len(table))


def _one_hot(labels: _Values, *, classes: int, dtype: np.dtype[Any]) -> None:
    runtime.supported(dtype)
    _within("one_hot: input_", labels, 0, 2**31 - 1 if classes == -1 else classes)


def _labels(
    scores: _Values, target: _Values, weight: object, *, ignored: int | None, **_: Any
) -> None:
    _within("target", target, 0, scores.shape[scores.ndim > 1], ignored)


def _chances(name: str, values: _Values) -> None:
    _refuse(lambda x: (x < 0) | (x > 1), ValueError, f"{name} must be from 0 to 1", values)


def _bce(x: _Values, target: _Values, **options: object) -> None:
    _chances("binary_cross_entropy: input_", x)
    _chances("binary_cross_entropy: target", target)


def _bernoulli(chances: _Values) -> None:
    _refuse(lambda x: ~((x >= 0) & (x <= 1)), ValueError, "probs must be in [0, 1]", chances)


def _normal(mean: _Values, std: _Values, **options: object) -> None:
    _refuse(lambda x: ~(x >= 0), ValueError, "std must be at least 0", std)


def _divisor(a: _Values, b: _Values) -> None:
    if result_dtype((a, b)).kind in "iu":
        _refuse(lambda x: x == 0, ZeroDivisionError, "an integer divisor must not hold a zero", b)


def _exponent(a: _Values, b: _Values) -> None:
    if result_dtype((a, b)).kind == "i":
        _refuse(lambda x: x < 0, ValueError, "an integer's exponent must be at least 0", b)


def _in_place(binary: Op) -> Callable[..., None]:
    def check(x: _Values, b: _Values) -> None:
        dtype = result_dtype((x, b, 1.0) if binary is arithmetic.div else (x, b))
        shape = np.broadcast_shapes(x.shape, getattr(b, "shape", ()))
        aliasing.check_in_place(x, np.broadcast_to(np.empty((), dtype), shape))

    return check


def _image_norm(
    x: _Values, *others: _Values, per_sample: bool, groups: int | None, **_: Any
) -> None:
    if others[3] is None and groups is None:
        image_norm.check_measurable(x.shape, per_sample)


def _pack_padded(padded: _Values, lengths: _Values, *, batch_first: bool, **options: Any) -> None:
    _kernels.packing_of_lengths(
        np.asarray(lengths), padded.shape[batch_first], options["is_sorted"]
    )


def _pack_list(*parts: _Values, is_sorted: bool, with_order: bool) -> None:
    lengths = np.array([len(part) for part in parts], np.int64)
    _kernels.packing_of_lengths(lengths, lengths.max(), is_sorted)


def _unpad_list(padded: _Values, lengths: _Values, *, batch_first: bool, left: bool) -> None:
    _lengths("lengths", lengths, padded.shape[not batch_first], padded.shape[batch_first])


def _lengths(name: str, lengths: _Values, batch: int, longest: int) -> None:
    if lengths.shape != (batch,):
        raise ValueError(f"{name} must have shape ({batch},), got {lengths.shape}")
    _whole(name, lengths)
    expected = f"{name} must be from 0 to {longest}"
    _refuse(lambda x: (x < 0) | (x > longest), ValueError, expected, lengths)


def _ctc(log_probs: _Values, targets: _Values, *lengths: _Values, blank: int, **_: object) -> None:
    steps, batch, classes = log_probs.shape
    if targets.ndim != 1 and targets.shape[:-1] != (batch,):
        raise ValueError(f"targets must have one axis, or {batch} rows, got shape {targets.shape}")
    width = targets.shape[-1]
    _whole("targets", targets)
    _lengths("input_lengths", lengths[0], batch, steps)
    _lengths("target_lengths", lengths[1], batch, width)
    if targets.ndim == 1:
        expected = f"target_lengths must add up to the {width} labels"
        _refuse(lambda x: x.sum() != width, ValueError, expected, lengths[1])

    def is_wrong(labels: Any, places: Any, counts: Any) -> Any:
        wrong = (labels < 0) | (labels >= classes) | (labels == blank)
        return wrong if labels.ndim == 1 else wrong & (places < counts[:, None])

    expected = f"targets must hold classes from 0 to {classes - 1} other than the blank {blank}"
    _refuse(is_wrong, ValueError, expected, targets, np.arange(width), lengths[1])


def _crf(
    emissions: _Values, moves: _Values, tags: _Values, mask: _Values, *_: Any, **__: Any
) -> None:
    count = emissions.shape[-1]
    if tags is not None:
        _refuse(
            lambda x, counts: ((x < 0) | (x >= count) | (x % 1 != 0)) & (counts != 0),
            IndexError,
            f"tags must be from 0 to {count - 1} wherever the mask is true",
            tags,
            True if mask is None else mask,
        )


CHECKS: dict[Op, Callable[..., None]] = {
    indexing.take: lambda x, *arrays, index: _index(x.shape, arrays, index),
    indexing.setitem: lambda x, values, *arrays, index, copy: _index(x.shape, arrays, index),
    **dict.fromkeys((indexing.gather, indexing.scatter_add, scattering.scatter), _positions),
    **dict.fromkeys((scattering.scatter_extreme, scattering.scatter_prod), _positions),
    **dict.fromkeys((embedding.embedding, embedding.limit_norms, embedding.embedding_bag), _rows),
    **dict.fromkeys((class_losses.cross_entropy, class_losses.nll_loss), _labels),
    **dict.fromkeys((arithmetic.floor_divide, arithmetic.remainder), _divisor),
    **dict.fromkeys((image_norm.image_norm, image_norm.image_norm_of_sum), _image_norm),
    **{op: _in_place(binary) for binary, op in aliasing.in_place.items()},
    arithmetic.power: _exponent,
    embedding.one_hot: _one_hot,
    pair_losses.pair_losses["bce"]: _bce,
    draws.bernoulli: _bernoulli,
    draws.normal: _normal,
    sequences.pack_padded: _pack_padded,
    sequences.pack_list: _pack_list,
    sequences.unpad_list: _unpad_list,
    ctc.ctc_loss: _ctc,
    crf.crf: _crf,
}
