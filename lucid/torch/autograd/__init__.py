"""Gradients on request, ops of your own, and tools to check them."""

from lucid.torch._errors import missing_from
from lucid.torch._grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from lucid.torch._passes import backward, grad
from lucid.torch.autograd import function, functional
from lucid.torch.autograd._checks import (
    detect_anomaly,
    gradcheck,
    gradgradcheck,
    is_anomaly_enabled,
    set_detect_anomaly,
)
from lucid.torch.autograd.function import Function
from lucid.torch.autograd.variable import Variable

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "function",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "inference_mode",
    "is_anomaly_enabled",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]

__getattr__ = missing_from("torch.autograd")
