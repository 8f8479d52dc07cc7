"""Kullback-Leibler divergences in closed form."""

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

from lucid import distributions as plain
from lucid.torch._tensor import Tensor
from lucid.torch.distributions._mirror import Mirror, lowered, raised
from lucid.torch.distributions.distribution import Adapted, Distribution

__all__ = ["kl_divergence", "register_kl"]

_F = TypeVar("_F", bound=Callable[[Any, Any], Tensor])
_KL_REGISTRY: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_F], _F]:
    """Return a decorator that makes a function the `kl_divergence` of two classes."""

    def enter(formula: _F) -> _F:
        _KL_REGISTRY[type_p, type_q] = formula
        return formula

    return enter


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Return the expectation under `p` of `p.log_prob(x) - q.log_prob(x)`."""
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _KL_REGISTRY:
            return _KL_REGISTRY[pair](p, q)
    if not (isinstance(p, Mirror) and isinstance(q, Mirror)):
        raise NotImplementedError(
            f"there is no kl_divergence for {type(p).__name__} and {type(q).__name__}"
        )
    return raised(plain.kl_divergence(p._view(p._plain), q._view(q._plain)))


@plain.register_kl(Adapted, plain.Distribution)
@plain.register_kl(plain.Distribution, Adapted)
def _of_parts(p: plain.Distribution, q: plain.Distribution) -> Any:
    return lowered(kl_divergence(raised(p), raised(q)))
