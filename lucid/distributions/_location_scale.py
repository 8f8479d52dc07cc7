"""Distributions on the line that have a location and a scale."""

import math

import numpy as np

from lucid import special
from lucid._functions.creation import full_like
from lucid._functions.elementwise import where
from lucid._tensor import Tensor
from lucid._tensor.fields import Operand
from lucid.distributions import constraints
from lucid.distributions._distribution import Distribution, constrained
from lucid.distributions._numerics import (
    Shape,
    broadcast,
    exact,
    inside_unit,
    log1p_square,
    log_gamma_noise,
    normal_noise,
    uniform_noise,
)

LOG_SQRT_TWO_PI = math.log(2 * math.pi) / 2


class LocationScale(Distribution):
    """`loc + scale * z`, for a standard variate z."""

    has_rsample = True
    arg_constraints = constrained(loc=constraints.real, scale=constraints.positive)
    _support = constraints.real

    def __init__(self, loc: Operand, scale: Operand, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast(loc=loc, scale=scale)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _standard(self, value: Tensor) -> Tensor:
        return (value - self.loc) / self.scale

    def _draw(self, shape: Shape) -> Tensor:
        # With an axis, the float64 noise outranks the parameters' dtype.
        noise = self._beside(uniform_noise(shape).unsqueeze(0))
        return self._own(self._icdf(inside_unit(noise) if noise.is_gpu() else noise))[0]


class Normal(LocationScale):
    """The normal distribution of mean `loc` and standard deviation `scale`."""

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def _draw(self, shape: Shape) -> Tensor:
        return self.loc + self.scale * normal_noise(shape, self.loc)

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._standard(value).square() * -0.5 - (self.scale.log() + LOG_SQRT_TWO_PI)

    def _cdf(self, value: Tensor) -> Tensor:
        return special.ndtr(self._standard(value))

    def _icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * special.ndtri(value)

    def _entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_SQRT_TWO_PI)


class Laplace(LocationScale):
    """The density `exp(-|x - loc| / scale) / (2 scale)`."""

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def _log_prob(self, value: Tensor) -> Tensor:
        return -abs(self._standard(value)) - (2 * self.scale).log()

    def _cdf(self, value: Tensor) -> Tensor:
        z = self._standard(value)
        tail = where(z < 0, z, -z).exp() / 2
        return where(z < 0, tail, 1 - tail)

    def _icdf(self, value: Tensor) -> Tensor:
        is_low = value < 0.5
        depth = (2 * where(is_low, value, 1 - value)).log()
        return self.loc + self.scale * where(is_low, depth, -depth)

    def _entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()


class Cauchy(LocationScale):
    """Cauchy's distribution of median `loc` and half width `scale`. Its mean is NaN."""

    @property
    def mean(self) -> Tensor:
        return full_like(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        return full_like(self.loc, math.inf)

    def _log_prob(self, value: Tensor) -> Tensor:
        return -log1p_square(self._standard(value)) - (math.pi * self.scale).log()

    def _cdf(self, value: Tensor) -> Tensor:
        return self._standard(value).arctan() / math.pi + 0.5

    def _icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * ((value - 0.5) * math.pi).tan()

    def _entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()


class Gumbel(LocationScale):
    """The distribution of maxima, whose `cdf` is `exp(-exp((loc - x) / scale))`."""

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Tensor:
        return (self.scale * math.pi).square() / 6

    def _log_prob(self, value: Tensor) -> Tensor:
        z = -self._standard(value)
        return z - z.exp() - self.scale.log()

    def _cdf(self, value: Tensor) -> Tensor:
        return (-(-self._standard(value)).exp()).exp()

    def _icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()

    def _entropy(self) -> Tensor:
        return self.scale.log() + (1 + np.euler_gamma)


class StudentT(Distribution):
    """Student's t with `df` degrees of freedom, shifted by `loc` and stretched by `scale`."""

    has_rsample = True
    arg_constraints = constrained(
        df=constraints.positive, loc=constraints.real, scale=constraints.positive
    )
    _support = constraints.real

    def __init__(
        self,
        df: Operand,
        loc: Operand = 0.0,
        scale: Operand = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, self.loc, self.scale = broadcast(df=df, loc=loc, scale=scale)
        super().__init__(self.df.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return where(self.df > 1, self.loc, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / where(self.df > 2, self.df - 2, 1)
        return where(self.df > 2, finite, where(self.df > 1, math.inf, math.nan))

    def _draw(self, shape: Shape) -> Tensor:
        noise, half = normal_noise(shape, self.loc), exact(self.df) / 2
        stretch = ((half.log() - log_gamma_noise(half, shape)) / 2).exp()
        return self.loc + self.scale * self._own(noise.to("cpu") * stretch)

    def _log_prob(self, value: Tensor) -> Tensor:
        z = (value - self.loc) / self.scale
        return (self.df + 1) * -0.5 * log1p_square(z / self.df.sqrt()) - self._log_area()

    def _entropy(self) -> Tensor:
        half = exact(self.df) / 2
        rest = (half + 0.5) * (special.digamma(half + 0.5) - special.digamma(half))
        return self._log_area() + self._own(rest)

    def _log_area(self) -> Tensor:
        """The normaliser. For a large `df`, its terms would cancel in float32."""
        half = exact(self.df) / 2
        logs = special.lgamma(half) - special.lgamma(half + 0.5) + half.log() / 2
        return self._own(logs + LOG_SQRT_TWO_PI) + self.scale.log()


class Uniform(Distribution):
    """The uniform distribution on [low, high)."""

    has_rsample = True
    arg_constraints = constrained(low=constraints.real, high=constraints.real)

    def __init__(self, low: Operand, high: Operand, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast(low=low, high=high)
        super().__init__(self.low.shape, (), validate_args)
        if self._validate_args and not (self.low < self.high).all():
            raise ValueError(f"low must be less than high, got {low} and {high}")

    @property
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def _draw(self, shape: Shape) -> Tensor:
        x = self._icdf(self._own(uniform_noise(shape)))
        # Rounding may reach the end that is excluded.
        return where(x < self.high, x, self.low)

    def _log_prob(self, value: Tensor) -> Tensor:
        return where((value >= self.low) & (value < self.high), -self._entropy(), -math.inf)

    def _cdf(self, value: Tensor) -> Tensor:
        return ((value - self.low) / (self.high - self.low)).clip(0, 1)

    def _icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def _entropy(self) -> Tensor:
        return (self.high - self.low).log()
