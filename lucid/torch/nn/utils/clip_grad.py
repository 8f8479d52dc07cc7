"""Gradient clipping."""

import math
from collections.abc import Iterable

import lucid
from lucid.nn import utils as plain
from lucid.torch._bridge import translated, wrap
from lucid.torch._tensor import Tensor
from lucid.torch.nn.functional._normalization import vector_norm

__all__ = [
    "clip_grad_norm",
    "clip_grad_norm_",
    "clip_grad_value_",
    "clip_grads_with_norm_",
    "get_total_norm",
]

Tensors = Tensor | Iterable[Tensor]
_EPS = 1e-6


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: Tensors) -> list[Tensor]:
    return [grad for x in _listed(parameters) if (grad := x.grad) is not None]


@translated
def _total_norm(tensors: list[lucid.Tensor], p: float) -> lucid.Tensor:
    norms = [vector_norm(x, p, None) for x in tensors]
    return vector_norm(lucid.stack(norms), p, None) if tensors else lucid.zeros(())


def get_total_norm(
    tensors: Tensors,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Return the norm of the tensors' norms."""
    with lucid.no_grad():
        total = _total_norm(_listed(tensors), float(norm_type))
    if error_if_nonfinite and not math.isfinite(total.item()):
        raise RuntimeError(f"the total norm is non-finite: {total.item()}")
    return total


def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale the gradients down in place, as `clip_grad_norm_` does for a norm of `total_norm`."""
    with lucid.no_grad():
        factor = (float(max_norm) / (total_norm + _EPS)).clamp(max=1)
        for grad in _gradients(parameters):
            grad.mul_(factor)


def _suits_kernel(parameters: list[lucid.Tensor]) -> bool:
    """The kernels take real gradients, and count a parameter that is listed twice only once."""
    return len({id(x) for x in parameters if x.data.dtype.kind != "c"}) == len(parameters)


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients in place to a total norm of at most `max_norm`; return the old norm."""
    parameters, limit, p = _listed(parameters), float(max_norm), float(norm_type)
    held = [x._lucid for x in parameters]
    if p > 0 and limit >= 0 and _suits_kernel(held):
        return wrap(plain.clip_grad_norm(held, limit, p, _EPS, bool(error_if_nonfinite)))
    total = get_total_norm(_gradients(parameters), p, error_if_nonfinite)
    clip_grads_with_norm_(parameters, limit, total)
    return total


def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp the gradients in place to [-clip_value, clip_value]."""
    plain.clip_grad_value([x._lucid for x in _listed(parameters)], float(clip_value))


clip_grad_norm = clip_grad_norm_
