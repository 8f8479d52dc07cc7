"""Distributions that lucid lacks, made of those that it has."""

import copy
import math
from collections.abc import Sequence
from typing import Any, ClassVar

from lucid._base.generator import generator
from lucid.torch import special
from lucid.torch._tensor import Tensor
from lucid.torch.distributions import constraints, transforms
from lucid.torch.distributions._stock import STOCK
from lucid.torch.distributions.distribution import Distribution
from lucid.torch.distributions.utils import broadcast_all, euler_constant, probs_to_logits

__all__ = [
    "HalfCauchy",
    "HalfNormal",
    "InverseGamma",
    "Kumaraswamy",
    "LogisticNormal",
    "LowRankMultivariateNormal",
    "Pareto",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "VonMises",
    "Weibull",
]

_StockTransformed: Any = STOCK["TransformedDistribution"]
_MultivariateNormal: Any = STOCK["MultivariateNormal"]
_Value = Tensor | float


class _Transformed(_StockTransformed):
    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """Return the same distribution, broadcast to a larger batch without copying."""
        wider = super().expand(batch_shape, _instance)
        for name in self.arg_constraints.keys() & vars(self).keys():
            setattr(wider, name, getattr(self, name).expand(batch_shape))
        return wider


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

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """Return the same distribution, broadcast to a larger batch without copying."""
        wider = copy.copy(self) if _instance is None else _instance
        wider.temperature, wider._exact = self.temperature, self._exact.expand(batch_shape)
        Distribution.__init__(wider, batch_shape, self.event_shape, self._validate_args)
        return wider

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


class Pareto(_Transformed):
    """`scale * exp(e / alpha)`, for a standard exponential e."""

    arg_constraints: ClassVar = dict.fromkeys(("alpha", "scale"), constraints.positive)

    def __init__(self, scale: _Value, alpha: _Value, validate_args: bool | None = None) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        steps = [transforms.ExpTransform(), transforms.AffineTransform(0, self.scale)]
        super().__init__(STOCK["Exponential"](self.alpha, validate_args), steps, validate_args)

    def _moment(self, order: int) -> Tensor:
        return self.scale**order * self.alpha / (self.alpha - order).clamp(min=0)

    def entropy(self) -> Tensor:
        """Return the entropy in nats."""
        return (self.scale / self.alpha).log() + 1 / self.alpha + 1

    support = property(lambda self: constraints.greater_than_eq(self.scale))
    mean, mode = property(lambda self: self._moment(1)), property(lambda self: self.scale)
    variance = property(lambda self: self._moment(2) / (self.alpha - 1).square())


class InverseGamma(_Transformed):
    """One over a `Gamma` draw."""

    arg_constraints: ClassVar = dict.fromkeys(("concentration", "rate"), constraints.positive)
    support = constraints.positive

    def __init__(
        self, concentration: _Value, rate: _Value, validate_args: bool | None = None
    ) -> None:
        gamma = STOCK["Gamma"](concentration, rate, validate_args)
        flip = transforms.PowerTransform(gamma.rate.new_full((), -1))
        super().__init__(gamma, flip, validate_args)

    concentration = property(lambda self: self.base_dist.concentration)
    rate = property(lambda self: self.base_dist.rate)
    mean = property(lambda self: self.rate / (self.concentration - 1).clamp(min=0))
    mode = property(lambda self: self.rate / (self.concentration + 1))
    variance = property(lambda self: self.mean.square() / (self.concentration - 2).clamp(min=0))

    def entropy(self) -> Tensor:
        """Return the entropy in nats."""
        shape = self.concentration
        return shape + self.rate.log() + shape.lgamma() - (shape + 1) * shape.digamma()


class Kumaraswamy(_Transformed):
    """On (0, 1), with the cdf `1 - (1 - x ** concentration1) ** concentration0`."""

    arg_constraints: ClassVar = dict.fromkeys(
        ("concentration1", "concentration0"), constraints.positive
    )
    support = constraints.unit_interval

    def __init__(
        self, concentration1: _Value, concentration0: _Value, validate_args: bool | None = None
    ) -> None:
        a, b = self.concentration1, self.concentration0 = broadcast_all(
            concentration1, concentration0
        )
        steps = [
            transforms.PowerTransform(1 / b),
            transforms.AffineTransform(1.0, -1.0),
            transforms.PowerTransform(1 / a),
        ]
        uniform = STOCK["Uniform"](a.new_zeros(a.shape), 1, validate_args)
        super().__init__(uniform, steps, validate_args)

    def _moment(self, order: int) -> Tensor:
        p, b = 1 + order / self.concentration1, self.concentration0
        return b * (p.lgamma() + b.lgamma() - (p + b).lgamma()).exp()

    def entropy(self) -> Tensor:
        """Return the entropy in nats."""
        a, b = self.concentration1, self.concentration0
        harmonic = (b + 1).digamma() + euler_constant
        return 1 - 1 / b + (1 - 1 / a) * harmonic - (a * b).log()

    mean = property(lambda self: self._moment(1))
    variance = property(lambda self: self._moment(2) - self._moment(1).square())


class LogisticNormal(_Transformed):
    """`Normal` draws, taken to the simplex by stick breaking."""

    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.simplex

    def __init__(self, loc: _Value, scale: _Value, validate_args: bool | None = None) -> None:
        normal = STOCK["Normal"](loc, scale, validate_args)
        normal = normal if normal.batch_shape else normal.expand([1])
        super().__init__(normal, transforms.StickBreakingTransform(), validate_args)

    loc = property(lambda self: self.base_dist.base_dist.loc)
    scale = property(lambda self: self.base_dist.base_dist.scale)


class LowRankMultivariateNormal(_MultivariateNormal):
    """Has the covariance `cov_factor @ cov_factor.mT + diag(cov_diag)`, which it forms in full."""

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        if not loc.ndim or not loc.shape[-1:] == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]:
            raise ValueError(
                "loc, cov_factor and cov_diag must have shapes (..., n), (..., n, rank) and "
                f"(..., n), got {loc.shape}, {cov_factor.shape} and {cov_diag.shape}"
            )
        covariance = cov_factor @ cov_factor.mT + cov_diag.diag_embed()
        super().__init__(loc, covariance, validate_args=validate_args)
        self._cov_factor, self._cov_diag = cov_factor, cov_diag

    cov_factor = property(lambda self: self._cov_factor.expand(*self.batch_shape, -1, -1))
    cov_diag = property(lambda self: self._cov_diag.expand(*self.batch_shape, -1))


class VonMises(Distribution):
    """Angles with a density that is proportional to `exp(concentration * cos(x - loc))`."""

    arg_constraints: ClassVar = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real

    def __init__(
        self, loc: _Value, concentration: _Value, validate_args: bool | None = None
    ) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, (), validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "VonMises":
        """Return the same distribution, broadcast to a larger batch."""
        return VonMises(self.loc.expand(batch_shape), self.concentration, self._validate_args)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        """Draw angles from -pi to pi."""
        centre, focus = (x.numpy(force=True) for x in (self.loc, self.concentration))
        angles = generator().vonmises(centre, focus, self._extended_shape(sample_shape))
        return self.loc.new_tensor(angles)

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the density."""
        if self._validate_args:
            self._validate_sample(value)
        scaled_total = 2 * math.pi * special.i0e(self.concentration)
        return self.concentration * ((value - self.loc).cos() - 1) - scaled_total.log()

    mean = mode = property(lambda self: self.loc)

    @property
    def variance(self) -> Tensor:
        """The circular variance."""
        return 1 - special.i1e(self.concentration) / special.i0e(self.concentration)
