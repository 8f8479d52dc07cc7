"""The ops that a frozen model's file may name, with their operands and options.

These names and their meanings are part of the file format. If an op changes, its entry here has to
keep what old files meant; a new entry needs no new format version.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lucid._ops import (
    activation,
    arithmetic,
    attention,
    borders,
    class_losses,
    conv,
    crf,
    ctc,
    cumulative,
    distances,
    elementary,
    embedding,
    focal_loss,
    fourier,
    grid_sample,
    guarded,
    image_norm,
    images,
    indexing,
    interpolate,
    layer_norm,
    linalg,
    linear,
    logic,
    pair_losses,
    pooling,
    ranking,
    recurrent,
    reductions,
    response_norm,
    roi,
    scans,
    scattering,
    searching,
    sequences,
    shapes,
    sliding,
    solvers,
    special,
    spectra,
    suppression,
    unary,
)
from lucid._ops.matmul import matmul
from lucid._ops.record import Op
from lucid.deploy import _layers as layers
from lucid.deploy._plan import Layer
from lucid.nn._recurrent_weights import GATES

__all__ = ["NAMES", "VOCABULARY", "Entry"]

# Whether an option's value is valid.
_Kind = Callable[[Any], bool]
_MOST_AXES = 64


def _whole(low: float = -(2**63), high: float = 2**63 - 1) -> _Kind:
    return lambda x: type(x) is int and low <= x <= high


def _one_of(*choices: object) -> _Kind:
    return lambda x: any(type(x) is type(choice) and x == choice for choice in choices)


def _tuple_of(kind: _Kind) -> _Kind:
    return lambda x: type(x) is tuple and all(map(kind, x))


def _fields(*kinds: _Kind) -> _Kind:
    def has_fields(x: object) -> bool:
        is_tuple = type(x) is tuple and len(x) == len(kinds)
        return is_tuple and all(kind(part) for kind, part in zip(kinds, x, strict=True))  # type: ignore[call-overload]

    return has_fields


def _either(*kinds: _Kind) -> _Kind:
    return lambda x: any(kind(x) for kind in kinds)


def _of_type(*types: type) -> _Kind:
    return lambda x: isinstance(x, types)


def _is_slice(x: object) -> bool:
    return type(x) is slice and all(map(_either(_INT, _NONE), (x.start, x.stop, x.step)))


_NONE, _FLAG, _DTYPE = _one_of(None), _of_type(bool), _of_type(np.dtype)
_INT, _SIZE, _COUNT, _AXIS = _whole(), _whole(0), _whole(1), _whole(0, _MOST_AXES)
_REAL, _NUMBER = _of_type(int, float), _of_type(int, float, complex)
_AXES, _SIZES, _COUNTS = _tuple_of(_AXIS), _tuple_of(_SIZE), _tuple_of(_COUNT)
_INDEX = _tuple_of(_either(_INT, _is_slice, _one_of(None, ..., indexing.OPERAND)))
_ACTIVATION = _either(_NONE, _fields(_one_of(*activation.activations), _REAL, _REAL))
_WIDTHS, _MODE = _tuple_of(_fields(_INT, _INT)), _one_of(*GATES)
_REDUCED = {"axes": _AXES, "keepdims": _FLAG}
_WINDOWS = {"stride": _COUNTS, "padding": _either(_SIZES, _one_of("same")), "dilation": _COUNTS}
_CONV = {**_WINDOWS, "groups": _COUNT}
_POOL = {**_WINDOWS, "kernel": _COUNTS, "ceil_mode": _FLAG}
_ADAPTIVE = _tuple_of(_either(_COUNT, _NONE))
_MEANS = _one_of("mean", "padded_mean")
_ATTENTION = {"true_ignores": _FLAG, "causal": _FLAG, "scale": _REAL, "dropout": _one_of(0, 0.0)}
_NORM = {"per_sample": _FLAG, "groups": _either(_COUNT, _NONE), "eps": _REAL, "relu": _FLAG}
_FOURIER = {"axis": _INT, "scale": _REAL}


class Entry(NamedTuple):
    """`operands` is a pattern with a letter for each: a for an array, n for a number, and - for
    None. A file has all the `options`, so the `defaults` are written out."""

    op: Op | Layer
    operands: str
    options: dict[str, _Kind]
    defaults: dict[str, object]


VOCABULARY: dict[str, Entry] = {}
NAMES: dict[Op | Layer, str] = {}


def _enter(operands: str, ops: dict[str, Any], **options: _Kind | tuple[_Kind, object]) -> None:
    """In `operands`, x is an array or a number, and o an array or None. A pair has a default."""
    pattern = operands.replace("x", "[an]").replace("o", "[a-]")
    kinds = {key: kind[0] if isinstance(kind, tuple) else kind for key, kind in options.items()}
    defaults = {key: kind[1] for key, kind in options.items() if isinstance(kind, tuple)}
    for name, op in ops.items():
        VOCABULARY[name], NAMES[op] = Entry(op, pattern, kinds, defaults), name


def _named(topic: object, names: str) -> dict[str, Op]:
    return {name: getattr(topic, name) for name in names.split()}


# Layers on weights
_enter("aaoo", {"frozen_linear": layers.LINEAR}, activation=_ACTIVATION)
_enter("aaoo", {"frozen_conv": layers.CONV}, **_CONV, activation=_ACTIVATION)
_enter("aa", {"frozen_embedding": layers.EMBEDDING})
_enter("aooaaooo", {"frozen_cell": layers.CELL}, mode=_MODE)
_enter(
    "aoooo(aaooo)+",
    {"frozen_recurrent": layers.RECURRENT},
    mode=_MODE,
    directions=_COUNT,
    batch_first=_FLAG,
)

# Element by element
_enter(
    "xx", _named(arithmetic, "add sub multiply div floor_divide remainder power maximum minimum")
)
_enter("xx", _named(guarded, "logaddexp atan2"))
_enter("ax", _named(logic, "equal not_equal less less_equal greater greater_equal"))
_enter("ax", _named(logic, "bitwise_and bitwise_or bitwise_xor"))
_enter("a", _named(logic, "invert isnan isinf isfinite"))
_enter("a", _named(unary, "absolute neg sign square cube sqrt rsqrt reciprocal floor ceil clone"))
_enter("a", _named(unary, "exp expm1 log log2 log1p sin cos tan sinh cosh tanh sigmoid erf detach"))
_enter("a", _named(unary, "arcsin arccos arctan"))
_enter("a", _named(elementary, "arcsinh arccosh arctanh log10 signbit"))
_enter("xx", _named(elementary, "hypot"))
_enter("a", _named(special, "lgamma erfc erfcx erfinv ndtr ndtri log_ndtr logit"))
_enter("xx", _named(special, "zeta gammainc gammaincc"))
_enter("a", _named(special, "polygamma"), order=_SIZE)
_enter("a", _named(special, "bessel_i"), order=_one_of(0, 1), scaled=_FLAG)
_enter("a", _named(unary, "round"), decimals=_INT)
_enter("a", _named(unary, "astype"), dtype=_DTYPE)
_enter("a", _named(guarded, "nan_to_num"), nan=_REAL, posinf=_REAL, neginf=_REAL)
_enter("a[an-][an-]", _named(arithmetic, "clip"))
_enter("xxa", _named(arithmetic, "where"))
_enter("a", activation.activations, a=(_REAL, 0.0), b=(_REAL, 0.0))

# New arrays
_enter("x", _named(unary, "full"), shape=_SIZES, dtype=_DTYPE)
_enter("ax", _named(unary, "full_like"), dtype=_DTYPE)
_enter("", _named(unary, "arange"), start=_REAL, stop=_REAL, step=_REAL, dtype=_DTYPE)
_enter("a", _named(embedding, "one_hot"), classes=_whole(-1), dtype=_DTYPE)

# Along axes
_enter("a", _named(reductions, "sum mean amax amin logsumexp prod"), **_REDUCED)
_enter("a", _named(logic, "any_true all_true"), **_REDUCED)
_enter("a", _named(reductions, "var"), **_REDUCED, correction=_REAL, root=_FLAG)
_enter("a", _named(distances, "vector_norm"), axes=_AXES, order=_REAL)
_enter("a", _named(cumulative, "cumsum cumprod logcumsumexp"), axis=_AXIS)
_enter("a", _named(activation, "softmax"), axis=_AXIS, logarithm=_FLAG)
_enter("a", _named(searching, "argmax argmin"), axis=_either(_AXIS, _NONE), keepdims=_FLAG)
_enter("a", _named(searching, "argsort"), axis=_AXIS, descending=_FLAG)
_enter("a", _named(searching, "argtopk"), k=_SIZE, axis=_AXIS, largest=_FLAG)
_enter("a", _named(cumulative, "running_argmax"), axis=_AXIS, largest=_FLAG)
_enter("a", _named(ranking, "argmedian"), axis=_AXIS)
_enter("aa", _named(ranking, "searchsorted"), right=_FLAG)
_enter("a", _named(searching, "nonzero"))
_enter("a", _named(searching, "unique"), axis=_either(_AXIS, _NONE), by_value=_FLAG, inverse=_FLAG)
_enter("ao", _named(scattering, "bincount"), minlength=_SIZE)
_enter(
    "a",
    _named(searching, "histogram"),
    bins=_COUNTS,
    bounds=_either(_tuple_of(_fields(_REAL, _REAL)), _NONE),
    density=_FLAG,
)

# Shapes and indices
_enter("a", _named(shapes, "reshape"), shape=_tuple_of(_whole(-1)))
_enter("a", _named(shapes, "broadcast_to"), shape=_SIZES)
_enter("a", _named(shapes, "flatten"), start=_AXIS, stop=_AXIS)
_enter("a", _named(shapes, "squeeze transpose flip"), axes=_AXES)
_enter("a", _named(shapes, "unsqueeze unbind"), axis=_AXIS)
_enter("a", _named(shapes, "split"), sizes=_SIZES, axis=_AXIS)
_enter("a+", _named(shapes, "concatenate stack"), axis=_AXIS)
_enter("a", _named(shapes, "roll"), shifts=_tuple_of(_INT), axes=_AXES)
_enter("a", _named(shapes, "triangle"), diagonal=_INT, upper=_FLAG)
_enter("a", _named(shapes, "pad"), widths=_tuple_of(_fields(_SIZE, _SIZE)))
_enter("a", _named(borders, "pad_constant"), widths=_WIDTHS, value=_NUMBER)
_enter(
    "a",
    _named(borders, "pad_repeating"),
    widths=_WIDTHS,
    mode=_one_of("reflect", "replicate", "circular"),
)
_enter("a", _named(sliding, "slide"), axis=_AXIS, size=_SIZE, step=_COUNT)
_enter("a", _named(indexing, "getitem"), index=_INDEX)
_enter("aa+", _named(indexing, "take"), index=_INDEX)
_enter("axa*", _named(indexing, "setitem"), index=_INDEX, copy=_one_of(True))
_enter("aa", _named(indexing, "gather"), axis=_AXIS, repeats=(_FLAG, True))
_enter("aaa", {"scatter": scattering.scatter, "scatter_add": indexing.scatter_add}, axis=_AXIS)
_enter("aaa", _named(scattering, "scatter_prod"), axis=_AXIS)
_enter("aaa", _named(scattering, "scatter_extreme"), axis=_AXIS, largest=_FLAG, own=_FLAG)
_enter("a+", _named(indexing, "index_sum"), index=_INDEX, shape=_SIZES)
_enter("a", _named(shapes, "diagonal"), offset=_INT, axes=_AXES)

# Solvers and decompositions
_enter("a", _named(linalg, "inv det cholesky qr") | _named(solvers, "slogdet"))
_enter("a", _named(spectra, "eigh eigvalsh singular_values"))
_enter("aa", _named(linalg, "solve"))
_enter("aa", _named(solvers, "solve_triangular"), upper=_FLAG)
_enter("a", _named(linalg, "pinv"), rcond=_REAL)
_enter("a", _named(linalg, "svd"), full_matrices=_FLAG)
_enter("a", _named(linalg, "eig"), eps=_REAL)

# Products and layers
_enter("aa", {"matmul": matmul})
_enter("aao", _named(linear, "linear"))
_enter("aaao", _named(linear, "bilinear"))
_enter("aa", _named(distances, "cdist"), p=_REAL)
_enter(
    "aa", _named(embedding, "embedding"), padding_idx=_either(_INT, _NONE), sparse=(_FLAG, False)
)
_enter("aaao", _named(embedding, "embedding_bag"), count=_SIZE, sparse=_FLAG)
_enter("aaana*", _named(attention, "attention"), stack=_SIZES, **_ATTENTION)
_enter("aaana*", _named(attention, "multi_head_attention"), heads=_COUNT, **_ATTENTION)
_enter("aoo", _named(layer_norm, "layer_norm"), axes=_AXIS, eps=_REAL, centered=_FLAG)
_enter("a", _named(layer_norm, "normalize"), order=_REAL, axes=_AXES, eps=_REAL)

# Images
_enter("aao", _named(conv, "conv"), **_CONV)
_enter("aao", _named(conv, "conv_transpose"), **_CONV, output_padding=_SIZES)
_enter("aooooo", _named(image_norm, "image_norm"), **_NORM)
NAMES[image_norm.image_norm_of_sum] = "image_norm"
_enter("aaa", _named(response_norm, "global_response_norm"), eps=_REAL)
_enter("aaa", _named(images, "standardize"))
_enter("a", _named(pooling, "max_pool"), kind=_one_of("max"), **_POOL)
_enter("a", _named(pooling, "mean_pool"), kind=_MEANS, **_POOL)
_enter("a", _named(pooling, "adaptive_max_pool"), kind=_one_of("max"), size=_ADAPTIVE)
_enter("a", _named(pooling, "adaptive_mean_pool"), kind=_MEANS, size=_ADAPTIVE)
_enter("a", _named(borders, "unfold"), **_WINDOWS, kernel=_COUNTS, as_rows=_FLAG)
_enter(
    "a",
    _named(interpolate, "interpolate"),
    size=_either(_COUNTS, _NONE),
    scale_factor=_either(_tuple_of(_REAL), _NONE),
    mode=_one_of("nearest", "nearest-exact", "linear", "cubic", "area"),
    align_corners=_FLAG,
    antialias=_FLAG,
)
_enter(
    "aa",
    _named(grid_sample, "grid_sample"),
    mode=_one_of("nearest", "bilinear", "bicubic"),
    padding=_one_of("zeros", "border", "reflection"),
    align_corners=_FLAG,
)
_enter("a", _named(grid_sample, "affine_grid"), sizes=_COUNTS, align_corners=_FLAG)
_enter("a", _named(borders, "fold"), size=_COUNTS, **_WINDOWS, kernel=_COUNTS)
_enter("a[an-][an-]oo", _named(images, "crop"), size=_either(_COUNTS, _NONE), fill=_REAL)
_enter("aa", _named(images, "warp_nearest grayscale"))
_enter("aaa", _named(roi, "roi_align"), size=_fields(_COUNT, _COUNT), samples=_INT)
_enter("aaa", _named(roi, "roi_pool"), size=_fields(_COUNT, _COUNT))
_enter("aao", _named(suppression, "nms"), threshold=_REAL, limit=_either(_SIZE, _NONE))

# Sequences and signals
_PACKS = {"is_sorted": _FLAG, "with_order": _FLAG}
_enter("aa", _named(sequences, "pack_padded"), batch_first=_FLAG, **_PACKS)
_enter("a+", _named(sequences, "pack_list"), **_PACKS)
_enter("a+", _named(sequences, "pad_list"), batch_first=_FLAG, left=_FLAG, padding=_NUMBER)
_enter(
    "aao",
    _named(sequences, "pad_packed"),
    total_length=_either(_SIZE, _NONE),
    batch_first=_FLAG,
    padding=_NUMBER,
)
_enter("aao", _named(sequences, "unpack_list"))
_enter("aa", _named(sequences, "unpad_list"), batch_first=_FLAG, left=_FLAG)
_enter("aooaaooo", _named(recurrent, "recurrent_cell"), mode=_MODE)
_enter(
    "aoooo-(aaooo)+",
    _named(recurrent, "recurrent_stack"),
    mode=_MODE,
    directions=_one_of(1, 2),
    dropout=_REAL,
    batch_first=_FLAG,
)
_enter("aao", _named(scans, "linear_scan"), axis=_AXIS, reverse=_FLAG)
_enter("aooo", _named(scans, "min_gru"), batch_first=_FLAG, reverse=_FLAG, positive=_FLAG)
_enter("aaoooo", _named(scans, "causal_conv"), batch_first=_FLAG)
_enter("aaaaaooo", _named(scans, "selective_scan"), batch_first=_FLAG)
_enter("aaooo", _named(crf, "crf_viterbi"), batch_first=_FLAG)
_enter("a", _named(fourier, "frames"), size=_COUNT, hop=_COUNT)
_enter("a", _named(fourier, "rfft irfft"), **_FOURIER, size=_SIZE)
_enter("a", _named(fourier, "split_complex angle") | _named(unary, "conjugate"))
_enter("aa", _named(fourier, "join_complex"))
_enter("a", _named(fourier, "fft"), **_FOURIER, inverse=_FLAG)
_enter("a", _named(fourier, "overlap_add"), hop=_COUNT, length=_SIZE)

# Losses, which also serve as scores
_LOSS = {"reduction": _one_of("none", "mean", "sum")}
_CLASSES = {**_LOSS, "ignored": _either(_INT, _NONE)}
_enter("aa", pair_losses.pair_losses, **_LOSS, a=_REAL, b=_REAL)
_enter("aa", _named(pair_losses, "weigh"))
_enter("aao", _named(class_losses, "nll_loss"), **_CLASSES)
_enter("aao", _named(class_losses, "cross_entropy"), **_CLASSES, smoothing=_REAL)
_enter("aao", _named(class_losses, "soft_cross_entropy"), **_LOSS, smoothing=_REAL)
_enter("aa", _named(focal_loss, "focal_loss"), alpha=_REAL, gamma=_REAL)
_enter("aaaa", _named(ctc, "ctc_loss"), **_LOSS, blank=_SIZE, zero_infinity=_FLAG)
_enter("aaoooo", _named(crf, "crf"), batch_first=_FLAG)
