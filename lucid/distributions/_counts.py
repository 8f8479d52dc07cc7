"""Distributions of counts."""

import math

import numpy as np

from lucid import special
from lucid._functions.creation import arange, full_like
from lucid._functions.elementwise import where
from lucid._ops import variates
from lucid._tensor import Tensor, apply, beside
from lucid._tensor.fields import Operand
from lucid.distributions import constraints
from lucid.distributions._distribution import Distribution, constrained, derived
from lucid.distributions._numerics import (
    Shape,
    broadcast,
    cast,
    exact,
    log_gamma_noise,
    softplus,
    spread,
    uniform_noise,
    weighted,
    widened,
)


def either(**named: Operand | None) -> dict[str, Operand]:
    """The one argument that was given."""
    given = {name: value for name, value in named.items() if value is not None}
    if len(given) != 1:
        raise ValueError(
            f"give exactly one of {', '.join(named)}, got {', '.join(given) or 'none'}"
        )
    return given


def clipped(probs: Tensor) -> Tensor:
    """Probabilities that are far enough from 0 and 1 to have finite logits."""
    wide = widened(probs)
    eps = float(np.finfo(wide.data.dtype).eps)
    return wide.clip(eps, 1 - eps)


class Trials(Distribution):
    """A count in trials that succeed with a chance given as `probs` or as `logits`."""

    def __init__(self, validate_args: bool | None, **named: Operand) -> None:
        tensors = broadcast(**named)
        vars(self).update(zip(named, tensors, strict=True))
        super().__init__(tensors[0].shape, (), validate_args)

    @derived
    def probs(self) -> Tensor:
        """The chance of a success."""
        return self.logits.sigmoid()

    @derived
    def logits(self) -> Tensor:
        """The logarithm of a success's odds."""
        return self._own(special.logit(clipped(self.probs)))

    @property
    def param_shape(self) -> Shape:
        """The shape of `probs`."""
        return self.batch_shape

    def _log_chance(self, successes: Tensor, failures: Tensor) -> Tensor:
        """Of one sequence of trials."""
        logits = self.logits
        return -weighted(successes, softplus(-logits)) - weighted(failures, softplus(logits))

    def _miss(self) -> Tensor:
        return 1 - self.probs if "probs" in vars(self) else (-self.logits).sigmoid()


def _log_orders(first: Tensor, second: Tensor) -> Tensor:
    """The logarithm of `first + second` choose `first`, whose terms would cancel in float32."""
    a, b = exact(first) + 1, exact(second) + 1
    logs = special.lgamma(a + b - 1) - special.lgamma(a) - special.lgamma(b)
    return beside(cast(logs, first.data.dtype), first)


class Bernoulli(Trials):
    """One with the chance `probs`, or `sigmoid(logits)`, and otherwise zero."""

    has_enumerate_support = True
    arg_constraints = constrained(probs=constraints.unit_interval, logits=constraints.real)
    _support = constraints.boolean

    def __init__(
        self,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(validate_args, **either(probs=probs, logits=logits))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return where(self.probs == 0.5, math.nan, self._own(self.probs > 0.5))

    @property
    def variance(self) -> Tensor:
        return self.probs * self._miss()

    def _draw(self, shape: Shape) -> Tensor:
        return self._own(uniform_noise(shape) < exact(self.probs))

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._log_chance(value, 1 - value)

    def _entropy(self) -> Tensor:
        return -self._log_chance(self.probs, self._miss())

    def _values(self) -> Tensor:
        return arange(2).astype(self._dtype)


class Binomial(Trials):
    """The successes in `total_count` trials."""

    total_count: Tensor
    has_enumerate_support = True
    arg_constraints = constrained(
        total_count=constraints.nonnegative_integer,
        probs=constraints.unit_interval,
        logits=constraints.real,
    )

    def __init__(
        self,
        total_count: Operand = 1,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            validate_args, total_count=total_count, **either(probs=probs, logits=logits)
        )

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * self._miss()

    def _draw(self, shape: Shape) -> Tensor:
        return apply(variates.binomial, self.total_count, spread(self.probs, shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        failures = self.total_count - value
        return _log_orders(failures, value) + self._log_chance(value, failures)

    def _entropy(self) -> Tensor:
        logs = self._log_prob(self.enumerate_support(False))
        return -weighted(logs.exp(), logs).sum(0)

    def _values(self) -> Tensor:
        if (most := self.total_count.max().item()) != self.total_count.min().item():
            raise self._lacks("one support, since its total counts differ")
        return arange(int(most) + 1).astype(self._dtype)


class NegativeBinomial(Trials):
    """The successes before failure number `total_count`, which need not be whole."""

    total_count: Tensor
    arg_constraints = constrained(
        total_count=constraints.nonnegative,
        probs=constraints.half_open_interval(0, 1),
        logits=constraints.real,
    )
    _support = constraints.nonnegative_integer

    def __init__(
        self,
        total_count: Operand,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            validate_args, total_count=total_count, **either(probs=probs, logits=logits)
        )

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clip(0)

    @property
    def variance(self) -> Tensor:
        return self.mean / self._miss()

    def _draw(self, shape: Shape) -> Tensor:
        odds = (
            exact(self.probs) / exact(self._miss())
            if "probs" in vars(self)
            else exact(self.logits).exp()
        )
        rate = log_gamma_noise(self.total_count, shape).exp() * odds
        return self._own(apply(variates.poisson, rate))

    def _log_prob(self, value: Tensor) -> Tensor:
        # With no success, the failures have one order, even if there are none.
        orders = _log_orders(where(value.to("cpu") == 0, 0, exact(self.total_count) - 1), value)
        return self._own(orders) + self._log_chance(value, self.total_count)


class _AboveZero(constraints.interval):
    def _holds(self, value: Tensor) -> Tensor:
        return super()._holds(value) & (value != 0)

    def __repr__(self) -> str:
        return "(0, 1]"


class Geometric(Trials):
    """The failures before the first success."""

    arg_constraints = constrained(probs=_AboveZero(0, 1), logits=constraints.real)
    _support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(validate_args, **either(probs=probs, logits=logits))

    @property
    def mean(self) -> Tensor:
        return self._miss() / self.probs

    @property
    def mode(self) -> Tensor:
        return full_like(self.probs, 0)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def _draw(self, shape: Shape) -> Tensor:
        return self._own((uniform_noise(shape).log() / (-exact(self.probs)).log1p()).floor())

    def _log_prob(self, value: Tensor) -> Tensor:
        return special.xlog1py(value, -self.probs) + self.probs.log()

    def _entropy(self) -> Tensor:
        return -self._log_chance(self.probs, self._miss()) / self.probs


class Poisson(Distribution):
    """The number of independent events, of which `rate` are expected."""

    arg_constraints = constrained(rate=constraints.nonnegative)
    _support = constraints.nonnegative_integer

    def __init__(self, rate: Operand, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast(rate=rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def _draw(self, shape: Shape) -> Tensor:
        return apply(variates.poisson, spread(self.rate, shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        # For large counts, the terms would cancel in float32.
        count, rate = exact(value), exact(self.rate)
        return self._own(special.xlogy(count, rate) - rate - special.lgamma(count + 1))
