"""Distributions that are made of others."""

import copy
from collections.abc import Sequence

from lucid._base.checks import check_int
from lucid._functions.elementwise import where
from lucid._tensor import Tensor
from lucid._tensor.fields import Operand
from lucid.distributions import constraints
from lucid.distributions._classes import Categorical
from lucid.distributions._distribution import Distribution
from lucid.distributions._location_scale import Normal
from lucid.distributions._numerics import (
    Shape,
    joint_shape,
    spread,
    sum_last,
)
from lucid.distributions.transforms import ComposeTransform, ExpTransform, Transform
from lucid.nn.functional import log_softmax


def _check_distribution(name: str, value: object, kind: type[Distribution] = Distribution) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, got {value!r}")


class Wrapper(Distribution):
    """A distribution whose draws begin as those of `base_dist`."""

    def __init__(
        self, base: Distribution, shape: Shape, event_dim: int, validate_args: bool | None
    ) -> None:
        self.base_dist, self.has_rsample = base, base.has_rsample
        cut = len(shape) - event_dim
        super().__init__(shape[:cut], shape[cut:], validate_args)

    def _floats(self, value: Operand) -> Tensor:
        return self.base_dist._floats(value)

    def _draw(self, shape: Shape) -> Tensor:
        draw = self.base_dist.rsample if self.has_rsample else self.base_dist.sample
        return draw(self._sample_shape(shape))


class Independent(Wrapper):
    """`base_distribution`, with its last `reinterpreted_batch_ndims` batch axes as one event."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        _check_distribution("base_distribution", base := base_distribution)
        count = check_int(
            "reinterpreted_batch_ndims", reinterpreted_batch_ndims, 0, len(base.batch_shape)
        )
        self.reinterpreted_batch_ndims = count
        super().__init__(base, base._extended_shape(), count + len(base.event_shape), validate_args)

    @property
    def support(self) -> constraints.Constraint | None:
        base, count = self.base_dist.support, self.reinterpreted_batch_ndims
        return base and constraints.independent(base, count)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def _log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def _entropy(self) -> Tensor:
        return sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)


class TransformedDistribution(Wrapper):
    """The draws of `base_distribution`, passed through one transform or a list of them."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        _check_distribution("base_distribution", base := base_distribution)
        self.transforms = list(transforms) if isinstance(transforms, Sequence) else [transforms]
        whole, shape = self._whole(), base._extended_shape()
        if len(shape) < (needed := whole.domain.event_dim):
            raise ValueError(
                f"base_distribution must have at least {needed} axes, got shape {shape}"
            )
        result = whole.forward_shape(shape)
        if (wider := whole.inverse_shape(result)) != shape:
            base = base.expand(wider[: len(wider) - len(base.event_shape)])
        if needed > len(base.event_shape):
            base = Independent(base, needed - len(base.event_shape), validate_args)
        event_dim = len(base.event_shape) + whole.codomain.event_dim - needed
        super().__init__(base, result, event_dim, validate_args)

    @property
    def support(self) -> constraints.Constraint | None:
        if not self.transforms:
            return self.base_dist.support
        last = self.transforms[-1].codomain
        extra = len(self.event_shape) - last.event_dim
        return constraints.independent(last, extra) if extra else last

    def _draw(self, shape: Shape) -> Tensor:
        return self._whole()(super()._draw(shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        event_dim, stretch = len(self.event_shape), []
        for step in reversed(self.transforms):
            x, extra = step.inv(value), event_dim - step.codomain.event_dim
            stretch.append(sum_last(step.log_abs_det_jacobian(x, value), extra))
            value, event_dim = x, extra + step.domain.event_dim
        return self.base_dist.log_prob(value) - sum(stretch)

    def _cdf(self, value: Tensor) -> Tensor:
        return self._upright(self.base_dist.cdf(self._whole().inv(value)))

    def _icdf(self, value: Tensor) -> Tensor:
        return self._whole()(self.base_dist.icdf(self._upright(value)))

    def _whole(self) -> ComposeTransform:
        return ComposeTransform(self.transforms)

    def _upright(self, chance: Tensor) -> Tensor:
        """A falling transform swaps the two tails."""
        return where(self._whole().sign > 0, chance, 1 - chance)


class LogNormal(TransformedDistribution):
    """The exponential of a `Normal` of mean `loc` and standard deviation `scale`."""

    base_dist: Normal
    arg_constraints = Normal.arg_constraints

    def __init__(self, loc: Operand, scale: Operand, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        """The mean of the logarithm."""
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        """The standard deviation of the logarithm."""
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * self.mean.square()

    def _entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class MixtureSameFamily(Distribution):
    """A draw from the component that a `Categorical` picks.

    The components lie along the last batch axis of `component_distribution`.
    """

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        _check_distribution("mixture_distribution", mixture := mixture_distribution, Categorical)
        _check_distribution("component_distribution", parts := component_distribution)
        if parts.batch_shape[-1:] != (count := mixture.param_shape[-1:]):
            raise ValueError(
                "component_distribution must have a batch_shape that ends with the "
                f"mixture's {count[0]} classes, got {parts.batch_shape}"
            )
        batch = joint_shape(
            mixture_distribution=mixture.batch_shape, component_distribution=parts.batch_shape[:-1]
        )
        self.mixture_distribution = mixture.expand(batch)
        self.component_distribution = (
            parts if parts.batch_shape[:-1] == batch else parts.expand(batch + count)
        )
        self._axis = -1 - len(parts.event_shape)
        super().__init__(batch, parts.event_shape, validate_args)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._average(
            parts.variance + (parts.mean - self.mean.unsqueeze(self._axis)).square()
        )

    def _draw(self, shape: Shape) -> Tensor:
        sample_shape = self._sample_shape(shape)
        picks = self.mixture_distribution.sample(sample_shape)
        picks = picks.reshape(picks.shape + (1,) * -self._axis)
        draws = self.component_distribution.sample(sample_shape)
        return draws.gather(
            self._axis, spread(picks, picks.shape[: picks.ndim + 1 + self._axis] + self.event_shape)
        ).squeeze(self._axis)

    def _log_prob(self, value: Tensor) -> Tensor:
        logs = self._lenient().log_prob(value.unsqueeze(self._axis))
        return (logs + log_softmax(self.mixture_distribution.logits, -1)).logsumexp(-1)

    def _cdf(self, value: Tensor) -> Tensor:
        return self._average(self._lenient().cdf(value.unsqueeze(self._axis)))

    def _average(self, value: Tensor) -> Tensor:
        probs = self.mixture_distribution.probs
        return (value * probs.reshape(probs.shape + (1,) * len(self.event_shape))).sum(self._axis)

    @property
    def support(self) -> constraints.Constraint | None:
        parts = self.component_distribution.support
        return parts and _AnyComponent(parts)

    def _floats(self, value: Operand) -> Tensor:
        return self.component_distribution._floats(value)

    def _lenient(self) -> Distribution:
        """The components, for a value that need not lie in the support of each."""
        parts = copy.copy(self.component_distribution)
        parts._validate_args = False
        return parts


class _AnyComponent(constraints.Constraint):
    def __init__(self, base_constraint: constraints.Constraint) -> None:
        self.base_constraint = base_constraint
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def _holds(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).any(-1)

    def __repr__(self) -> str:
        return f"{self.base_constraint} for some component"
