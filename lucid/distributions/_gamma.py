"""The gamma distribution and those that are made from it."""

import numpy as np

from lucid import special
from lucid._functions.creation import arange, full_like
from lucid._functions.elementwise import where
from lucid._functions.joining import stack
from lucid._tensor import Tensor
from lucid._tensor.fields import Operand
from lucid.distributions import constraints
from lucid.distributions._distribution import Distribution, constrained
from lucid.distributions._numerics import (
    Shape,
    as_floats,
    broadcast,
    exact,
    inside_unit,
    log_gamma_noise,
    uniform_noise,
)
from lucid.nn.functional import softmax


def log_beta(concentration: Tensor) -> Tensor:
    """The logarithm of the multivariate beta function of the last axis."""
    return special.lgamma(concentration).sum(-1) - special.lgamma(concentration.sum(-1))


class Gamma(Distribution):
    """The density in proportion to `x^(concentration - 1) exp(-rate x)`."""

    has_rsample = True
    arg_constraints = constrained(concentration=constraints.positive, rate=constraints.positive)
    _support = constraints.nonnegative

    def __init__(
        self, concentration: Operand, rate: Operand, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast(concentration=concentration, rate=rate)
        super().__init__(self.concentration.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clip(0)

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    def _draw(self, shape: Shape) -> Tensor:
        x = log_gamma_noise(self.concentration, shape).exp() / self.rate.to("cpu")
        return self._own(x).clip(float(np.finfo(self._dtype).tiny))

    def _log_prob(self, value: Tensor) -> Tensor:
        a, rate = self.concentration, self.rate
        return special.xlogy(a - 1, value) - rate * value + (a * rate.log() - special.lgamma(a))

    def _cdf(self, value: Tensor) -> Tensor:
        return special.gammainc(self.concentration, self.rate * value)

    def _entropy(self) -> Tensor:
        a = exact(self.concentration)
        standard = a + special.lgamma(a) + (1 - a) * special.digamma(a)
        return self._own(standard) - self.rate.log()


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal variates."""

    def __init__(self, df: Operand, validate_args: bool | None = None) -> None:
        super().__init__(as_floats(df=df)[0] / 2, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        """The degrees of freedom."""
        return self.concentration * 2


class Exponential(Distribution):
    """The density `rate exp(-rate x)`."""

    has_rsample = True
    arg_constraints = constrained(rate=constraints.positive)
    _support = constraints.nonnegative

    def __init__(self, rate: Operand, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast(rate=rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def mode(self) -> Tensor:
        return full_like(self.rate, 0)

    @property
    def variance(self) -> Tensor:
        return 1 / self.rate.square()

    def _draw(self, shape: Shape) -> Tensor:
        return self._own(-uniform_noise(shape).log()) / self.rate

    def _log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * value

    def _cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * value).expm1()

    def _icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def _entropy(self) -> Tensor:
        return 1 - self.rate.log()


class Dirichlet(Distribution):
    """Vectors of probabilities, with a density in proportion to the product of `x^(a - 1)`.

    `concentration` holds a along its last axis.
    """

    has_rsample = True
    arg_constraints = constrained(concentration=constraints.independent(constraints.positive, 1))
    _support = constraints.simplex

    def __init__(self, concentration: Operand, validate_args: bool | None = None) -> None:
        (self.concentration,) = as_floats(concentration=concentration)
        if not (shape := self.concentration.shape):
            raise ValueError("concentration must have at least one axis, got none")
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdims=True)

    @property
    def mode(self) -> Tensor:
        a = self.concentration
        corner = arange(a.shape[-1], device=a.device) == a.argmax(-1, keepdims=True)
        excess = where((a < 1).all(-1, keepdims=True), corner.astype(a.dtype), (a - 1).clip(0))
        return excess / excess.sum(-1, keepdims=True)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdims=True) + 1)

    def _draw(self, shape: Shape) -> Tensor:
        return inside_unit(self._own(softmax(log_gamma_noise(self.concentration, shape), -1)))

    def _log_prob(self, value: Tensor) -> Tensor:
        return special.xlogy(self.concentration - 1, value).sum(-1) - log_beta(self.concentration)

    def _entropy(self) -> Tensor:
        a = exact(self.concentration)
        mean_logs = special.digamma(a) - special.digamma(a.sum(-1, keepdims=True))
        return self._own(log_beta(a) - ((a - 1) * mean_logs).sum(-1))


class Beta(Distribution):
    """The density in proportion to `x^(concentration1 - 1) (1 - x)^(concentration0 - 1)`."""

    has_rsample = True
    arg_constraints = constrained(
        concentration1=constraints.positive, concentration0=constraints.positive
    )
    _support = constraints.unit_interval

    def __init__(
        self, concentration1: Operand, concentration0: Operand, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = broadcast(
            concentration1=concentration1, concentration0=concentration0
        )
        super().__init__(self.concentration1.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self._dirichlet().mean[..., 0]

    @property
    def mode(self) -> Tensor:
        return self._dirichlet().mode[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet().variance[..., 0]

    def _draw(self, shape: Shape) -> Tensor:
        odds = log_gamma_noise(self.concentration1, shape) - log_gamma_noise(
            self.concentration0, shape
        )
        return inside_unit(self._own(odds.sigmoid()))

    def _log_prob(self, value: Tensor) -> Tensor:
        a, b = self.concentration1, self.concentration0
        logs = special.xlogy(a - 1, value) + special.xlog1py(b - 1, -value)
        return logs - log_beta(stack([a, b], -1))

    def _entropy(self) -> Tensor:
        return self._dirichlet().entropy()

    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(stack([self.concentration1, self.concentration0], -1), False)
