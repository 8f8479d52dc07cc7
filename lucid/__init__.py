"""lucid: a small, fast deep-learning library for the CPU."""

import importlib as _importlib
import sys as _sys
import typing as _typing
from math import inf, pi

from lucid._base import spelling as _spelling
from lucid._base.devices import MetalNotSupportedWarning, UnknownDeviceError
from lucid._base.dtypes import (
    Char,
    Complex,
    Complex64,
    Complex128,
    Double,
    Float,
    Float16,
    Float32,
    Float64,
    Half,
    Int,
    Int8,
    Int16,
    Int32,
    Int64,
    Long,
    Numeric,
    Short,
    UInt8,
    get_default_dtype,
    set_default_dtype,
)
from lucid._base.modes import enable_grad, grad_enabled, no_grad
from lucid._base.precision import get_float32_matmul_precision, set_float32_matmul_precision
from lucid._base.runtime import (
    empty_cache,
    get_num_threads,
    memory_stats,
    set_num_threads,
    show_config,
)
from lucid._base.version import __version__
from lucid._engine import BackwardError
from lucid._functions.creation import (
    arange,
    diag,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    tensor,
    to_tensor,
    zeros,
    zeros_like,
)
from lucid._functions.distances import cdist
from lucid._functions.elementwise import (
    abs,
    add,
    allclose,
    arccos,
    arcsin,
    arctan,
    atan2,
    ceil,
    clip,
    cos,
    cosh,
    cube,
    div,
    erf,
    exp,
    expm1,
    floor,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    log2,
    logaddexp,
    masked_fill,
    maximum,
    minimum,
    multiply,
    nan_to_num,
    power,
    reciprocal,
    round,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    sub,
    tan,
    tanh,
    where,
)
from lucid._functions.histograms import histogram, histogram2d, histogramdd
from lucid._functions.joining import concatenate, hstack, meshgrid, stack, vstack
from lucid._functions.products import dot, inner, matmul, outer, tensordot, trace
from lucid._functions.ranking import cummax, cummin, median, quantile, searchsorted
from lucid._functions.reductions import (
    argmax,
    argmin,
    cumprod,
    cumsum,
    logcumsumexp,
    logsumexp,
    max,
    mean,
    min,
    prod,
    std,
    sum,
    var,
)
from lucid._functions.scattering import bincount, index_add, scatter, scatter_add, scatter_reduce
from lucid._functions.selection import argsort, gather, nonzero, sort, topk, unique
from lucid._functions.shapes import (
    broadcast_to,
    chunk,
    diagonal,
    expand_dims,
    flatten,
    flip,
    pad,
    ravel,
    repeat,
    reshape,
    roll,
    shape,
    split,
    squeeze,
    swapaxes,
    tile,
    transpose,
    tril,
    triu,
    unbind,
    unsqueeze,
)
from lucid._tensor import Tensor

if _typing.TYPE_CHECKING:
    from lucid import autograd as autograd
    from lucid import data as data
    from lucid import datasets as datasets
    from lucid import distributed as distributed
    from lucid import distributions as distributions
    from lucid import einops as einops
    from lucid import fft as fft
    from lucid import interop as interop
    from lucid import linalg as linalg
    from lucid import models as models
    from lucid import nn, random
    from lucid import optim as optim
    from lucid import profiler as profiler
    from lucid import serialization as serialization
    from lucid import signal as signal
    from lucid import special as special
    from lucid import transforms as transforms
    from lucid import types as types
    from lucid import visual as visual
    from lucid import weights as weights
    from lucid._capture.flops import count_flops, flops_enabled
    from lucid._functions.complex_numbers import angle as angle
    from lucid._functions.complex_numbers import complex as complex
    from lucid._functions.complex_numbers import conj as conj
    from lucid._functions.complex_numbers import imag as imag
    from lucid._functions.complex_numbers import polar as polar
    from lucid._functions.complex_numbers import real as real
    from lucid._functions.complex_numbers import view_as_complex as view_as_complex
    from lucid._functions.complex_numbers import view_as_real as view_as_real
    from lucid.models import register_model as register_model
    from lucid.nn._compiled import compile as compile
    from lucid.serialization import load as load
    from lucid.serialization import save as save
    from lucid.signal import bartlett_window as bartlett_window
    from lucid.signal import blackman_window as blackman_window
    from lucid.signal import hamming_window as hamming_window
    from lucid.signal import hann_window as hann_window
    from lucid.signal import istft as istft
    from lucid.signal import kaiser_window as kaiser_window
    from lucid.signal import stft as stft

__all__ = [
    "BackwardError",
    "Char",
    "Complex",
    "Complex64",
    "Complex128",
    "Double",
    "Float",
    "Float16",
    "Float32",
    "Float64",
    "Half",
    "Int",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "Long",
    "MetalNotSupportedWarning",
    "Numeric",
    "Short",
    "Tensor",
    "UInt8",
    "UnknownDeviceError",
    "__version__",
    "abs",
    "add",
    "allclose",
    "arange",
    "arccos",
    "arcsin",
    "arctan",
    "argmax",
    "argmin",
    "argsort",
    "atan2",
    "bincount",
    "broadcast_to",
    "cdist",
    "ceil",
    "chunk",
    "clip",
    "concatenate",
    "cos",
    "cosh",
    "count_flops",
    "cube",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "diag",
    "diagonal",
    "div",
    "dot",
    "empty",
    "empty_cache",
    "empty_like",
    "enable_grad",
    "erf",
    "exp",
    "expand_dims",
    "expm1",
    "eye",
    "flatten",
    "flip",
    "floor",
    "flops_enabled",
    "full",
    "full_like",
    "gather",
    "get_default_dtype",
    "get_float32_matmul_precision",
    "get_num_threads",
    "grad_enabled",
    "histogram",
    "histogram2d",
    "histogramdd",
    "hstack",
    "index_add",
    "inf",
    "inner",
    "isfinite",
    "isinf",
    "isnan",
    "linear_scan",
    "linspace",
    "log",
    "log1p",
    "log2",
    "logaddexp",
    "logcumsumexp",
    "logsumexp",
    "masked_fill",
    "matmul",
    "max",
    "maximum",
    "mean",
    "median",
    "memory_stats",
    "meshgrid",
    "min",
    "minimum",
    "multiply",
    "nan_to_num",
    "newaxis",
    "nn",
    "no_grad",
    "nonzero",
    "ones",
    "ones_like",
    "outer",
    "pad",
    "pi",
    "power",
    "prod",
    "quantile",
    "random",
    "ravel",
    "reciprocal",
    "repeat",
    "reshape",
    "roll",
    "round",
    "rsqrt",
    "scatter",
    "scatter_add",
    "scatter_reduce",
    "searchsorted",
    "set_default_dtype",
    "set_float32_matmul_precision",
    "set_num_threads",
    "shape",
    "show_config",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "sort",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "sub",
    "sum",
    "swapaxes",
    "tan",
    "tanh",
    "tensor",
    "tensordot",
    "tile",
    "to_tensor",
    "topk",
    "trace",
    "transpose",
    "tril",
    "triu",
    "unbind",
    "unique",
    "unsqueeze",
    "var",
    "vstack",
    "where",
    "zeros",
    "zeros_like",
]

if _typing.TYPE_CHECKING:
    from lucid._functions.scans import linear_scan

newaxis = None
_spelling.explain_keywords(globals())

# These load on first use, which keeps `import lucid` quick.
_LAZY_MODULES = (
    "autograd",
    "data",
    "datasets",
    "decoding",
    "deploy",
    "distributed",
    "distributions",
    "einops",
    "fft",
    "interop",
    "linalg",
    "models",
    "nn",
    "optim",
    "profiler",
    "random",
    "serialization",
    "signal",
    "special",
    "transforms",
    "types",
    "visual",
    "weights",
)
_LAZY_NAMES = {
    "load": "serialization",
    "save": "serialization",
    "register_model": "models",
    "count_flops": "_capture.flops",
    "flops_enabled": "_capture.flops",
    "linear_scan": "_functions.scans",
    "compile": "nn._compiled",
}
_LAZY_NAMES |= dict.fromkeys(
    ("angle", "complex", "conj", "imag", "polar", "real", "view_as_complex", "view_as_real"),
    "_functions.complex_numbers",
)
_LAZY_NAMES |= dict.fromkeys(
    (
        "bartlett_window",
        "blackman_window",
        "hamming_window",
        "hann_window",
        "istft",
        "kaiser_window",
        "stft",
    ),
    "signal",
)

# Pickles of dtypes name the module that they were first released in.
_sys.modules["lucid._dtypes"] = _sys.modules[Numeric.__module__]


def __getattr__(name: str) -> _typing.Any:
    if name in _LAZY_MODULES:
        return _importlib.import_module(f"lucid.{name}")
    if name in _LAZY_NAMES:
        return getattr(_importlib.import_module(f"lucid.{_LAZY_NAMES[name]}"), name)
    return _spelling.missing_names(__name__, globals())(name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_MODULES, *_LAZY_NAMES})
