"""Jacobians, Hessians, and their products with vectors."""

import functools
from collections.abc import Callable
from typing import Any

import lucid.autograd
from lucid.torch._bridge import unwrap_all, wrap_all
from lucid.torch._errors import LUCID_ERRORS, in_torch_terms, missing_from

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]


def on_functions(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Translate one of lucid's functions whose first argument is a function of tensors."""

    @functools.wraps(rule)
    def call(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        def lowered(*inputs: Any) -> Any:
            return unwrap_all(func(*wrap_all(inputs)))

        try:
            return wrap_all(rule(lowered, *unwrap_all(args), **unwrap_all(kwargs)))
        except LUCID_ERRORS as error:
            raise in_torch_terms(error) from None

    return call


jacobian, hessian = on_functions(lucid.autograd.jacobian), on_functions(lucid.autograd.hessian)
vjp, jvp = on_functions(lucid.autograd.vjp), on_functions(lucid.autograd.jvp)
# A Hessian is symmetric.
hvp = vhp = on_functions(lucid.autograd.hvp)

__getattr__ = missing_from("torch.autograd.functional")
