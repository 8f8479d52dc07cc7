"""Distributions that lucid lacks, made of those that it has."""

import math
from typing import Any, ClassVar

from lucid.torch._tensor import Tensor
from lucid.torch.distributions import constraints, transforms
from lucid.torch.distributions._stock import STOCK
from lucid.torch.distributions.distribution import Distribution
from lucid.torch.distributions.utils import broadcast_all, euler_constant, probs_to_logits

__all__ = ["HalfCauchy", "HalfNormal", "RelaxedBernoulli", "RelaxedOneHotCategorical", "Weibull"]

_Transformed: Any = STOCK["TransformedDistribution"]
_Value = Tensor | float


class _Half(_Transformed):
    """The size of a draw from a distribution that is symmetric about zero."""

    arg_constraints: ClassVar = {"scale": constraints.positive}
    support = constraints.nonnegative
    _whole: ClassVar[Any]

    def __init__(self, scale: _Value, validate_args: bool | None = None) -> None:
        whole = self._whole(0, scale, validate_args)
        super().__init__(whole, transforms.AbsTransform(), validate_args)

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mode(self) -> Tensor:
        return self.scale.new_zeros(self.batch_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return (self.base_dist.log_prob(value) + math.log(2)).masked_fill(value < 0, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(value) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Half):
    """The size of a `Normal` draw of mean zero."""

    _whole = STOCK["Normal"]
    mean = property(lambda self: self.scale * math.sqrt(2 / math.pi))
    variance = property(lambda self: self.scale.square() * (1 - 2 / math.pi))


class HalfCauchy(_Half):
    """The size of a `Cauchy` draw of median zero."""

    _whole = STOCK["Cauchy"]
    mean = variance = property(lambda self: self.scale.new_full(self.batch_shape, math.inf))


class Weibull(_Transformed):
    """`scale * e ** (1 / concentration)`, for a standard exponential e."""

    arg_constraints: ClassVar = dict.fromkeys(("scale", "concentration"), constraints.positive)
    support = constraints.positive

    def __init__(
        self, scale: _Value, concentration: _Value, validate_args: bool | None = None
    ) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        standard = STOCK["Exponential"](self.scale.new_ones(self.scale.shape), validate_args)
        root = transforms.PowerTransform(1 / self.concentration)
        super().__init__(standard, [root, transforms.AffineTransform(0, self.scale)], validate_args)

    def _moment(self, order: int) -> Tensor:
        return self.scale**order * (1 + order / self.concentration).lgamma().exp()

    def entropy(self) -> Tensor:
        """Return the entropy in nats."""
        spread = (self.scale / self.concentration).log()
        return euler_constant * (1 - 1 / self.concentration) + spread + 1

    mean = property(lambda self: self._moment(1))
    variance = property(lambda self: self._moment(2) - self._moment(1).square())


class _Relaxed(Distribution):
    """A discrete draw with noise added to its logits, and softened at a `temperature`."""

    has_rsample = True
    arg_constraints: ClassVar = {}
    _exact_class: ClassVar[Any]

    def __init__(
        self,
        temperature: Tensor,
        probs: _Value | None = None,
        logits: _Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature, self._exact = temperature, self._exact_class(probs, logits, validate_args)
        super().__init__(self._exact.batch_shape, self._exact.event_shape, validate_args)

    probs = property(lambda self: self._exact.probs)
    logits = property(lambda self: self._exact.logits)

    def _uniform(self, sample_shape: Any) -> Tensor:
        return self.logits.new_empty(self._extended_shape(sample_shape)).uniform_()


class RelaxedBernoulli(_Relaxed):
    """The Concrete distribution on (0, 1), of Maddison, Mnih and Teh."""

    support = constraints.unit_interval
    _exact_class = STOCK["Bernoulli"]

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        """Draw values that are differentiable by the parameters."""
        noisy = self.logits + probs_to_logits(self._uniform(sample_shape), is_binary=True)
        return transforms.SigmoidTransform()(noisy / self.temperature)

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the density."""
        squash = transforms.SigmoidTransform()
        odds = squash.inv(value)
        noise = odds * self.temperature - self.logits
        # The logistic density is the slope of the sigmoid.
        slopes = squash.log_abs_det_jacobian(noise, noise) - squash.log_abs_det_jacobian(
            odds, value
        )
        return slopes + self.temperature.log()


class RelaxedOneHotCategorical(_Relaxed):
    """The Concrete or Gumbel-softmax distribution on the simplex."""

    support = constraints.simplex
    _exact_class = STOCK["OneHotCategorical"]

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        """Draw values that are differentiable by the parameters."""
        noise = -(-probs_to_logits(self._uniform(sample_shape))).log()
        return ((self.logits + noise) / self.temperature).softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the density."""
        count, logs = self.event_shape[0], value.log()
        terms = (self.logits - self.temperature * logs).log_softmax(-1) - logs
        return terms.sum(-1) + math.lgamma(count) + (count - 1) * self.temperature.log()
