"""Gradient clipping, norms of weights, and helpers for sequences of unequal length."""

from lucid._base import spelling as _spelling
from lucid.nn.utils import rnn
from lucid.nn.utils._clip_grad import clip_grad_norm, clip_grad_value, get_total_norm, grad_norm
from lucid.nn.utils._clipping_policy import GradientClipping
from lucid.nn.utils._clipping_report import ClippingReport
from lucid.nn.utils._weight_norms import (
    remove_spectral_norm,
    remove_weight_norm,
    spectral_norm,
    weight_norm,
)

__all__ = [
    "ClippingReport",
    "GradientClipping",
    "clip_grad_norm",
    "clip_grad_value",
    "get_total_norm",
    "grad_norm",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "spectral_norm",
    "weight_norm",
]


__getattr__ = _spelling.missing_names(__name__, globals())
