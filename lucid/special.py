"""Special functions of real tensors, with derivatives of any order.

They work element by element, and broadcast. Integers become the default float. Outside its domain
a function gives NaN, and at a pole an infinity.
"""

import math

from lucid._base.checks import check_int, check_number
from lucid._base.dtypes import floating, result_dtype
from lucid._functions.creation import arange, tensor
from lucid._functions.elementwise import erf, expm1, log1p, round, where
from lucid._functions.reductions import logsumexp
from lucid._ops import special as ops
from lucid._tensor import Tensor, apply, as_operand, as_tensor
from lucid._tensor.fields import Operand
from lucid.nn.functional import log_softmax, softmax

__all__ = [
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "lgamma",
    "log1p",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "psi",
    "round",
    "sinc",
    "softmax",
    "xlog1py",
    "xlogy",
    "zeta",
]

_MAX_ORDER = 1000
# Of sinc in x², the highest power first. Within the radius, it is exact in float64.
_SINC_SERIES = [(-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in reversed(range(9))]
_SINC_RADIUS = 0.2


def _real(value: Operand, name: str = "input") -> Tensor:
    x = as_tensor(name, value)
    if (dtype := x.data.dtype).kind == "c":
        raise TypeError(f"{name} must be real, got {dtype}")
    return x if dtype.kind == "f" else x.astype(floating(dtype))


def _pair(input: Operand, other: Operand) -> tuple[Tensor, Tensor]:
    """Both as tensors of the dtype in which they combine."""
    operands = as_operand("input", input), as_operand("other", other)
    dtype = floating(result_dtype(getattr(x, "data", x) for x in operands))
    if dtype.kind == "c":
        raise TypeError(f"input and other must be real, got {dtype}")
    first, second = (x if isinstance(x, Tensor) else tensor(x, dtype=dtype) for x in operands)
    return (
        first if first.data.dtype == dtype else first.astype(dtype),
        second if second.data.dtype == dtype else second.astype(dtype),
    )


def lgamma(input: Operand) -> Tensor:
    """Return the logarithm of the gamma function's absolute value. `gammaln` is the same."""
    return apply(ops.lgamma, _real(input))


def digamma(input: Operand) -> Tensor:
    """Return the derivative of `lgamma`. `psi` is the same."""
    return polygamma(0, input)


gammaln, psi = lgamma, digamma


def polygamma(n: int, input: Operand) -> Tensor:
    """Return derivative number `n` of `digamma`, for `n` from 0 to 1000."""
    return apply(ops.polygamma, _real(input), order=check_int("n", n, 0, _MAX_ORDER))


def multigammaln(input: Operand, p: int) -> Tensor:
    """Return the logarithm of the gamma function of `p` dimensions, for `input > (p - 1) / 2`."""
    x, p = _real(input), check_int("p", p, 1)
    terms = lgamma(x[..., None] - arange(p, device=x.device).astype(x.dtype) / 2)
    return terms.sum(-1) + p * (p - 1) / 4 * math.log(math.pi)


def gammainc(input: Operand, other: Operand) -> Tensor:
    """Return the regularised lower incomplete gamma function of shape `input`, at `other`."""
    return apply(ops.gammainc, *_pair(input, other))


def gammaincc(input: Operand, other: Operand) -> Tensor:
    """Return `1 - gammainc(input, other)`, also where that is tiny."""
    return apply(ops.gammaincc, *_pair(input, other))


def zeta(input: Operand, other: Operand) -> Tensor:
    """Return Hurwitz's sum of `(other + k) ** -input` over k ≥ 0. Only `other` has a gradient."""
    return apply(ops.zeta, *_pair(input, other))


def erfc(input: Operand) -> Tensor:
    """Return `1 - erf(input)`, also where that is tiny."""
    return apply(ops.erfc, _real(input))


def erfcx(input: Operand) -> Tensor:
    """Return `exp(input²) * erfc(input)`, also where the factors are out of range."""
    return apply(ops.erfcx, _real(input))


def erfinv(input: Operand) -> Tensor:
    """Return the inverse of `erf`."""
    return apply(ops.erfinv, _real(input))


def ndtr(input: Operand) -> Tensor:
    """Return the standard normal distribution function."""
    return apply(ops.ndtr, _real(input))


def ndtri(input: Operand) -> Tensor:
    """Return the inverse of `ndtr`."""
    return apply(ops.ndtri, _real(input))


def log_ndtr(input: Operand) -> Tensor:
    """Return the logarithm of `ndtr`, also far out in either tail."""
    return apply(ops.log_ndtr, _real(input))


def i0(input: Operand) -> Tensor:
    """Return the modified Bessel function of the first kind and order 0."""
    return apply(ops.bessel_i, _real(input), order=0, scaled=False)


def i0e(input: Operand) -> Tensor:
    """Return `exp(-|input|) * i0(input)`, which never overflows."""
    return apply(ops.bessel_i, _real(input), order=0, scaled=True)


def i1(input: Operand) -> Tensor:
    """Return the modified Bessel function of the first kind and order 1."""
    return apply(ops.bessel_i, _real(input), order=1, scaled=False)


def i1e(input: Operand) -> Tensor:
    """Return `exp(-|input|) * i1(input)`, which never overflows."""
    return apply(ops.bessel_i, _real(input), order=1, scaled=True)


def exp2(input: Operand) -> Tensor:
    """Return 2 to the power of each element."""
    return 2 ** _real(input)


def expit(input: Operand) -> Tensor:
    """Return the logistic sigmoid, `1 / (1 + exp(-input))`."""
    return _real(input).sigmoid()


def logit(input: Operand, eps: float | None = None) -> Tensor:
    """Return `log(p / (1 - p))`, the inverse of `expit`. `eps` first clips p to [eps, 1 - eps]."""
    p = _real(input)
    if eps is not None:
        eps = check_number("eps", eps, 0, 0.5)
        p = p.clip(eps, 1 - eps)
    return apply(ops.logit, p)


def xlogy(input: Operand, other: Operand) -> Tensor:
    """Return `input * log(other)`, and zero where `input` is zero, unless `other` is NaN."""
    x, y = _pair(input, other)
    return x * where((x == 0) & ((y <= 0) | (y == math.inf)), 1, y).log()


def xlog1py(input: Operand, other: Operand) -> Tensor:
    """Return `input * log1p(other)`, and zero where `input` is zero, unless `other` is NaN."""
    x, y = _pair(input, other)
    return x * where((x == 0) & ((y <= -1) | (y == math.inf)), 0, y).log1p()


def entr(input: Operand) -> Tensor:
    """Return `-input * log(input)`: zero at zero, with a gradient of zero, and -inf below."""
    x = _real(input)
    return where(x < 0, -math.inf, 0 - x * where(x <= 0, 1, x).log())


def sinc(input: Operand) -> Tensor:
    """Return `sin(π input) / (π input)`, which is one at zero."""
    x = _real(input)
    is_near = abs(x) < _SINC_RADIUS
    square, far = where(is_near, x, 0).square(), where(is_near, 1, x)
    near = square * _SINC_SERIES[0]
    for coefficient in _SINC_SERIES[1:-1]:
        near = (near + coefficient) * square
    # Whole numbers come off before the product with π, which would round them.
    whole = far.round()
    sign = 1 - 2 * abs(whole - 2 * (whole * 0.5).round())
    return where(is_near, near + 1, ((far - whole) * math.pi).sin() * sign / math.pi / far)
