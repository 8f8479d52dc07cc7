"""Special functions."""

import math
from collections.abc import Callable
from typing import Any

import lucid
from lucid import Tensor, special
from lucid.torch._bridge import translated
from lucid.torch._errors import missing_from, unsupported
from lucid.torch._ops import FUNCTIONS
from lucid.torch._ops.arithmetic import alike
from lucid.torch._ops.pointwise import floated
from lucid.torch._ops.table import Operand

# For `x` and a degree `k`, the polynomial of degree `k + 1` from those of `k` and `k - 1`.
_Step = Callable[[Tensor, int, Tensor, Tensor], Tensor]
# Each degree is a pass over the tensor.
_MAX_DEGREE = 10_000


def _polynomial(first: Callable[[Tensor], Tensor], step: _Step, shifted: bool = False) -> Any:
    def rule(x: Operand, n: Operand) -> Tensor:
        points, degrees = [each.detach() for each in alike(x, n, floats=True)]
        points, degrees = 2 * points - 1 if shifted else points, degrees.long()
        before, value = lucid.ones_like(points), first(points)
        out = lucid.where(degrees == 0, before, 0)
        highest = int(degrees.max()) if degrees.size else 0
        if highest > _MAX_DEGREE:
            unsupported(f"a polynomial of a degree above {_MAX_DEGREE}")
        for k in range(1, highest + 1):
            out = lucid.where(degrees == k, value, out)
            before, value = value, step(points, k, value, before)
        return out

    return rule


def _spherical_bessel_j0(input: Tensor) -> Tensor:
    x = floated(input).detach()
    return (x.sin() / x).masked_fill(x == 0, 1).masked_fill(abs(x) == math.inf, 0)


_RULES: dict[str, Callable[..., Any]] = {
    **{name: FUNCTIONS.get(name) or getattr(special, name) for name in special.__all__},
    "modified_bessel_i0": lambda input: special.i0(input.detach()),
    "modified_bessel_i1": lambda input: special.i1(input.detach()),
    "spherical_bessel_j0": _spherical_bessel_j0,
    "hermite_polynomial_h": _polynomial(lambda x: 2 * x, lambda x, k, p, q: 2 * (x * p - k * q)),
    "hermite_polynomial_he": _polynomial(lambda x: x, lambda x, k, p, q: x * p - k * q),
    "laguerre_polynomial_l": _polynomial(
        lambda x: 1 - x, lambda x, k, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1)
    ),
    "legendre_polynomial_p": _polynomial(
        lambda x: x, lambda x, k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1)
    ),
}
_CHEBYSHEV: dict[str, Callable[[Tensor], Tensor]] = {
    "t": lambda x: x,
    "u": lambda x: 2 * x,
    "v": lambda x: 2 * x - 1,
    "w": lambda x: 2 * x + 1,
}
_RULES |= {
    f"{prefix}chebyshev_polynomial_{kind}": _polynomial(
        first, lambda x, k, p, q: 2 * x * p - q, bool(prefix)
    )
    for kind, first in _CHEBYSHEV.items()
    for prefix in ("", "shifted_")
}

globals().update({name: translated(rule, name) for name, rule in _RULES.items()})

__all__ = [*_RULES]

__getattr__ = missing_from("torch.special")
