"""Gradient clipping, and helpers for sequences of unequal length."""

from lucid._base import spelling as _spelling
from lucid.nn.utils import rnn
from lucid.nn.utils._clip_grad import clip_grad_norm, clip_grad_value, get_total_norm, grad_norm
from lucid.nn.utils._clipping_policy import GradientClipping
from lucid.nn.utils._clipping_report import ClippingReport

__all__ = [
    "ClippingReport",
    "GradientClipping",
    "clip_grad_norm",
    "clip_grad_value",
    "get_total_norm",
    "grad_norm",
    "rnn",
]


__getattr__ = _spelling.missing_names(__name__, globals())
