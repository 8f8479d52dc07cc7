"""Gradients on request, and ops of your own."""

from lucid.torch._errors import missing_from
from lucid.torch._grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from lucid.torch._passes import backward, grad

__all__ = ["backward", "enable_grad", "grad", "inference_mode", "no_grad", "set_grad_enabled"]

__getattr__ = missing_from("torch.autograd")
