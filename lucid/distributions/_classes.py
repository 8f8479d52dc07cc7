"""Distributions over classes."""

import math

from lucid import special
from lucid._base.checks import check_int
from lucid._functions.creation import arange, full_like
from lucid._ops import variates
from lucid._tensor import Tensor, apply, as_tensor, beside
from lucid._tensor.fields import Operand
from lucid.distributions import constraints
from lucid.distributions._counts import clipped, either
from lucid.distributions._distribution import Distribution, constrained, derived
from lucid.distributions._numerics import (
    Shape,
    as_floats,
    cast,
    joint_shape,
    spread,
    weighted,
    widened,
)
from lucid.nn.functional import log_softmax, softmax


class Classes(Distribution):
    """Draws of classes, whose chances lie along the last axis of `probs` or `logits`."""

    arg_constraints = constrained(probs=constraints.simplex, logits=constraints.real_vector)

    def __init__(
        self,
        probs: Operand | None,
        logits: Operand | None,
        is_vector: bool,
        validate_args: bool | None,
    ) -> None:
        (name,) = given = either(probs=probs, logits=logits)
        (x,) = as_floats(**given)
        if not (x.ndim and x.shape[-1]):
            raise ValueError(f"{name} must have classes along a last axis, got shape {x.shape}")
        if name == "logits":
            vars(self)[name] = log_softmax(x, -1)
        else:
            vars(self)[name] = cast(
                widened(x) / abs(widened(x).sum(-1, keepdims=True)), x.data.dtype
            )
        self._classes = x.shape[-1]
        super().__init__(x.shape[:-1], x.shape[-1:] if is_vector else (), validate_args)

    @derived
    def probs(self) -> Tensor:
        """The chances, which add up to one."""
        return softmax(self.logits, -1)

    @derived
    def logits(self) -> Tensor:
        """The logarithms of the chances."""
        return cast(clipped(self.probs).log(), self._dtype)

    @property
    def param_shape(self) -> Shape:
        """The shape of `probs`."""
        return (*self.batch_shape, self._classes)

    def _chances(self) -> Tensor:
        """To draw with: float16 would lose the rare classes."""
        return self.probs if "probs" in vars(self) else widened(self.logits).exp()

    def _one_hot(self, classes: Tensor) -> Tensor:
        return cast(classes[..., None] == beside(arange(self._classes), classes), self._dtype)

    def _surprise(self, counts: Tensor) -> Tensor:
        return -weighted(counts, self.logits).sum(-1)


class Categorical(Classes):
    """The number of a class, with chances in proportion to `probs` or to `exp(logits)`.

    A class with a logit of -inf is never drawn, and adds nothing to the entropy.
    """

    has_enumerate_support = True

    def __init__(
        self,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, False, validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._classes - 1)

    @property
    def mean(self) -> Tensor:
        return full_like(self.probs[..., 0], math.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def _draw(self, shape: Shape) -> Tensor:
        return apply(variates.categorical, self._chances(), shape=shape)

    def _log_prob(self, value: Tensor) -> Tensor:
        if not self.batch_shape:
            return self.logits[value.long()]
        shape = joint_shape(value=value.shape, batch_shape=self.batch_shape)
        rows = arange(math.prod(self.batch_shape)).reshape(self.batch_shape)
        return self.logits.reshape(-1, self._classes)[
            spread(rows, shape), spread(value.long(), shape)
        ]

    def _entropy(self) -> Tensor:
        return self._surprise(self.probs)

    def _values(self) -> Tensor:
        return arange(self._classes)

    def _floats(self, value: Operand) -> Tensor:
        """A class's number stays an integer, which a float might round."""
        return as_tensor("value", value)


class OneHotCategorical(Classes):
    """A `Categorical` whose draws are vectors with a one for the class, and zeros."""

    has_enumerate_support = True
    _support = constraints.one_hot

    def __init__(
        self,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, True, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self.probs.argmax(-1))

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _draw(self, shape: Shape) -> Tensor:
        return self._one_hot(apply(variates.categorical, self._chances(), shape=shape[:-1]))

    def _log_prob(self, value: Tensor) -> Tensor:
        return -self._surprise(value)

    def _entropy(self) -> Tensor:
        return self._surprise(self.probs)

    def _values(self) -> Tensor:
        return self._one_hot(arange(self._classes))


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """A `OneHotCategorical` whose `rsample` passes its gradient on to `probs` unchanged."""

    has_rsample = True

    def _draw(self, shape: Shape) -> Tensor:
        probs = self.probs
        return super()._draw(shape) + (probs - probs.detach())


class Multinomial(Classes):
    """How often each class comes in `total_count` draws of a `Categorical`."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Operand | None = None,
        logits: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.total_count = check_int("total_count", total_count, 0)
        super().__init__(probs, logits, True, validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.probs * self.total_count

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def _draw(self, shape: Shape) -> Tensor:
        counts = apply(
            variates.multinomial_counts, self._chances(), count=self.total_count, shape=shape[:-1]
        )
        return cast(counts, self._dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        orders = special.lgamma(value.sum(-1) + 1) - special.lgamma(value + 1).sum(-1)
        return orders - self._surprise(value)
