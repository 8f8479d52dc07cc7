"""Gradients on request, ops of your own, and tools to check them."""

from lucid.torch._absent import record_function
from lucid.torch._errors import missing_from
from lucid.torch._grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from lucid.torch._namespaces import constant, placeholders, submodule
from lucid.torch._passes import backward, grad
from lucid.torch.autograd import forward_ad, function, functional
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
    "forward_ad",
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

# Packages with checkpoints of their own ask whether one backward pass may start another.
_is_checkpoint_valid = constant(True)
_profiler_enabled = constant(False)
submodule(__name__, "grad_mode", enable_grad, inference_mode, no_grad, set_grad_enabled)
submodule(__name__, "anomaly_mode", detect_anomaly, set_detect_anomaly)
submodule(
    __name__, "profiler", record_function, **placeholders("torch.autograd.profiler", "profile")
)
submodule(
    __name__, "graph", **placeholders("torch.autograd.graph", "save_on_cpu saved_tensors_hooks")
)
__getattr__ = missing_from("torch.autograd")
