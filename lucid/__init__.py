"""lucid: a small, fast deep-learning library for the CPU."""

import importlib as _importlib
import typing as _typing
from math import inf, pi

from lucid import nn, random
from lucid._functions.creation import tensor, to_tensor, empty, empty_like, zeros, zeros_like, ones, ones_like, full, full_like, arange, linspace, eye, diag
from lucid._functions.elementwise import add, sub, multiply, power, maximum, minimum, div, abs, sign, square, cube, sqrt, reciprocal, exp, expm1, log, log2, log1p, sin, cos, tan, arcsin, arccos, arctan, sinh, cosh, tanh, sigmoid, erf, floor, ceil, isnan, isinf, isfinite, round, clip, where, masked_fill, allclose
from lucid._functions.histograms import histogramdd, histogram, histogram2d
from lucid._functions.joining import concatenate, stack, hstack, vstack, meshgrid
from lucid._functions.products import matmul, dot, inner, outer, tensordot, trace
from lucid._functions.reductions import sum, mean, prod, max, min, logsumexp, var, std, argmax, argmin, cumsum, cumprod
from lucid._functions.selection import gather, scatter_add, nonzero, sort, argsort, topk, unique
from lucid._functions.shapes import reshape, flatten, ravel, squeeze, unsqueeze, transpose, swapaxes, broadcast_to, flip, roll, repeat, tile, pad, tril, triu, diagonal, split, chunk, unbind, expand_dims, shape
from lucid._dtypes import Char, Complex, Complex64, Complex128, Double, Float, Float16, Float32, Float64, Half, Int, Int8, Int16, Int32, Int64, Long, Short, UInt8, Numeric, UnknownDeviceError, get_default_dtype, set_default_dtype
from lucid._flops import count_flops, flops_enabled
from lucid._graph import BackwardError
from lucid._modes import enable_grad, grad_enabled, no_grad
from lucid._runtime import get_num_threads, set_num_threads, show_config
from lucid._tensor import Tensor
from lucid._version import __version__

if _typing.TYPE_CHECKING:
    from lucid import autograd as autograd
    from lucid import einops as einops
    from lucid import linalg as linalg
    from lucid import optim as optim
    from lucid import serialization as serialization
    from lucid import types as types
    from lucid.serialization import load as load, save as save

__all__ = ['BackwardError', 'Char', 'Complex', 'Complex128', 'Complex64', 'Double', 'Float', 'Float16', 'Float32', 'Float64', 'Half', 'Int', 'Int16', 'Int32', 'Int64', 'Int8', 'Long', 'Numeric', 'Short', 'Tensor', 'UInt8', 'UnknownDeviceError', '__version__', 'abs', 'add', 'allclose', 'arange', 'arccos', 'arcsin', 'arctan', 'argmax', 'argmin', 'argsort', 'broadcast_to', 'ceil', 'chunk', 'clip', 'concatenate', 'cos', 'cosh', 'count_flops', 'cube', 'cumprod', 'cumsum', 'diag', 'diagonal', 'div', 'dot', 'empty', 'empty_like', 'enable_grad', 'erf', 'exp', 'expand_dims', 'expm1', 'eye', 'flatten', 'flip', 'floor', 'flops_enabled', 'full', 'full_like', 'gather', 'get_default_dtype', 'get_num_threads', 'grad_enabled', 'histogram', 'histogram2d', 'histogramdd', 'hstack', 'inf', 'inner', 'isfinite', 'isinf', 'isnan', 'linspace', 'log', 'log1p', 'log2', 'logsumexp', 'masked_fill', 'matmul', 'max', 'maximum', 'mean', 'meshgrid', 'min', 'minimum', 'multiply', 'newaxis', 'nn', 'no_grad', 'nonzero', 'ones', 'ones_like', 'outer', 'pad', 'pi', 'power', 'prod', 'random', 'ravel', 'reciprocal', 'repeat', 'reshape', 'roll', 'round', 'scatter_add', 'set_default_dtype', 'set_num_threads', 'shape', 'show_config', 'sigmoid', 'sign', 'sin', 'sinh', 'sort', 'split', 'sqrt', 'square', 'squeeze', 'stack', 'std', 'sub', 'sum', 'swapaxes', 'tan', 'tanh', 'tensor', 'tensordot', 'tile', 'to_tensor', 'topk', 'trace', 'transpose', 'tril', 'triu', 'unbind', 'unique', 'unsqueeze', 'var', 'vstack', 'where', 'zeros', 'zeros_like']

newaxis = None

# These load on first use, which keeps `import lucid` quick.
_LAZY_MODULES = ('autograd', 'data', 'datasets', 'distributed', 'einops', 'interop', 'linalg', 'models', 'optim', 'profiler', 'serialization', 'transforms', 'types', 'visual', 'weights')
_LAZY_NAMES = {"load": "serialization", "save": "serialization", "register_model": "models"}


def __getattr__(name: str) -> _typing.Any:
    if name in _LAZY_MODULES:
        return _importlib.import_module(f"lucid.{name}")
    if name in _LAZY_NAMES:
        return getattr(_importlib.import_module(f"lucid.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module 'lucid' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_MODULES, *_LAZY_NAMES})
