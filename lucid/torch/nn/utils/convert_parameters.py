"""Parameters as one vector."""

from collections.abc import Iterable

import lucid
from lucid.torch._bridge import unwrap, wrap
from lucid.torch._tensor import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """Join the flattened parameters."""
    return wrap(lucid.concatenate([unwrap(x).ravel() for x in parameters]))


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter a view of its part of the vector."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vec must be a tensor, got {type(vec).__name__}")
    parameters = list(parameters)
    sizes = [x.numel() for x in parameters]
    for parameter, part in zip(parameters, vec[: sum(sizes)].split(sizes), strict=True):
        parameter.data = part.view_as(parameter).data
