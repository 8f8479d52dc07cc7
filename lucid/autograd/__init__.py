"""Gradients on request, ops of your own, and tools to check them."""

from lucid._base.sparse import SparseGradient
from lucid.autograd._anomaly import detect_anomaly
from lucid.autograd._checkpoint import checkpoint
from lucid.autograd._function import Function
from lucid.autograd._function_context import FunctionContext
from lucid.autograd._functional import hessian, hvp, jacobian, jvp, vjp
from lucid.autograd._gradcheck import GradcheckError, gradcheck, gradgradcheck
from lucid.autograd._passes import backward, grad

__all__ = [
    "Function",
    "FunctionContext",
    "GradcheckError",
    "SparseGradient",
    "backward",
    "checkpoint",
    "detect_anomaly",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "vjp",
]
