"""Gradients on request, ops of your own, and tools to check them."""

from lucid.autograd._anomaly import detect_anomaly
from lucid.autograd._function import Function, FunctionContext
from lucid.autograd._gradcheck import GradcheckError, gradcheck
from lucid.autograd._passes import backward, grad

__all__ = [
    "Function",
    "FunctionContext",
    "GradcheckError",
    "backward",
    "detect_anomaly",
    "grad",
    "gradcheck",
]
