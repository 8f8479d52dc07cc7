"""What all distributions share: shapes, validation, drawing and expanding."""

import copy
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from lucid._base.axes import Sizes, broadcast_axes, check_shape
from lucid._base.checks import check_flag
from lucid._base.dtypes import default_float
from lucid._base.generator import Generator, draw_from
from lucid._base.modes import no_grad
from lucid._functions.creation import tensor
from lucid._tensor import Tensor, as_tensor, beside
from lucid._tensor.fields import Operand
from lucid.distributions._numerics import Shape, cast, joint_shape, spread
from lucid.distributions.constraints import Constraint


def constrained(**named: Constraint) -> Mapping[str, Constraint]:
    """A class's `arg_constraints`."""
    return MappingProxyType(named)


class derived:
    """A parameter that is computed from another one, unless the instance was given it.

    Nothing is kept, since a value computed under `no_grad` would lack its graph later.
    """

    def __init__(self, compute: Callable[[Any], Tensor]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else self._compute(instance)


def _check_inside(name: str, value: Tensor, constraint: Constraint, owner: object) -> None:
    inside = constraint.check(value)
    if not inside.all():
        events = np.broadcast_to(
            value.data, inside.shape + value.shape[value.ndim - constraint.event_dim :]
        )
        raise ValueError(
            f"{name} of {type(owner).__name__} must be in {constraint}, "
            f"got {events[~inside.numpy()][0]}"
        )


class Distribution:
    """A batch of distributions. A draw has the shape `sample_shape + batch_shape + event_shape`.

    Parameters and values are checked against `arg_constraints` and `support`, unless
    `validate_args` is False. A subclass defines `rsample` or `sample`, `log_prob`, and what else
    it has a formula for; the rest raises NotImplementedError.
    """

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: Mapping[str, Constraint] = constrained()
    _support: Constraint | None = None
    _validate_args = True

    def __init__(
        self, batch_shape: Sizes = (), event_shape: Sizes = (), validate_args: bool | None = None
    ) -> None:
        self.batch_shape = check_shape(batch_shape, "batch_shape")
        self.event_shape = check_shape(event_shape, "event_shape")
        if validate_args is not None:
            self._validate_args = check_flag("validate_args", validate_args)
        if self._validate_args:
            for name, value in self._parameters().items():
                _check_inside(name, value, self.arg_constraints[name], self)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Set whether distributions check their parameters and values by default."""
        Distribution._validate_args = check_flag("value", value)

    def _parameters(self) -> dict[str, Tensor]:
        own = vars(self)
        return {
            name: own[name] for name in self.arg_constraints if isinstance(own.get(name), Tensor)
        }

    def _parts(self) -> dict[str, "Distribution"]:
        return {name: part for name, part in vars(self).items() if isinstance(part, Distribution)}

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    @property
    def _dtype(self) -> np.dtype[Any]:
        return default_float() if (model := self._model) is None else model.data.dtype

    @property
    def _model(self) -> Tensor | None:
        """A parameter, or one of a part."""
        own = self._parameters().values() or [part._model for part in self._parts().values()]
        return next(iter(own), None)

    def _beside(self, x: Tensor) -> Tensor:
        """What was computed on the CPU, on the parameters' device."""
        return x if (model := self._model) is None else beside(x, model)

    def _own(self, x: Tensor) -> Tensor:
        """`x` in the parameters' dtype, and on their device."""
        model = self._model
        return (
            cast(x, default_float()) if model is None else beside(cast(x, model.data.dtype), model)
        )

    def _floats(self, value: Operand) -> Tensor:
        """Numbers, lists and integers take the parameters' dtype."""
        if not isinstance(value, Tensor | np.ndarray):
            return self._beside(tensor(value, dtype=self._dtype))
        x = as_tensor("value", value)
        return x if x.data.dtype.kind == "f" else cast(x, self._dtype)

    def _validate_sample(self, value: Tensor) -> None:
        batch_axes = value.ndim - len(self.event_shape)
        if batch_axes < 0 or value.shape[batch_axes:] != self.event_shape:
            raise ValueError(
                f"value must end with the event_shape {self.event_shape}, got {value.shape}"
            )
        joint_shape(value=value.shape[:batch_axes], batch_shape=self.batch_shape)
        if self.support is not None:
            _check_inside("value", value, self.support, self)

    def _checked(self, value: Operand) -> Tensor:
        x = self._floats(value)
        if self._validate_args:
            self._validate_sample(x)
        return x

    def _extended_shape(self, sample_shape: Sizes = ()) -> Shape:
        return check_shape(sample_shape, "sample_shape") + self.batch_shape + self.event_shape

    def _draw(self, shape: Shape) -> Tensor:
        """A sample of the whole `shape`, with a gradient if the class `has_rsample`."""
        raise self._lacks("way to draw")

    def _sample_shape(self, shape: Shape) -> Shape:
        return shape[: len(shape) - len(self.batch_shape + self.event_shape)]

    def sample(self, sample_shape: Sizes = (), *, generator: Generator | None = None) -> Tensor:
        """Draw values, which have no gradient."""
        with no_grad():
            if self.has_rsample:
                return draw_from(generator, self.rsample, sample_shape)
            return draw_from(generator, self._draw, self._extended_shape(sample_shape))

    def rsample(self, sample_shape: Sizes = (), *, generator: Generator | None = None) -> Tensor:
        """Draw values that are differentiable by the parameters, if the class `has_rsample`."""
        if not self.has_rsample:
            raise self._lacks("rsample; use sample")
        return draw_from(generator, self._draw, self._extended_shape(sample_shape))

    def expand(self, batch_shape: Sizes) -> Self:
        """Return the same distribution, broadcast to a larger batch without copying."""
        shape, axes = check_shape(batch_shape, "batch_shape"), len(self.batch_shape)
        if broadcast_axes(self.batch_shape, shape) is None:
            raise ValueError(
                f"batch_shape must be one that {self.batch_shape} broadcasts to, got {shape}"
            )
        new = copy.copy(self)
        new.batch_shape = shape
        for name, parameter in self._parameters().items():
            setattr(new, name, spread(parameter, shape + parameter.shape[axes:]))
        for name, part in self._parts().items():
            setattr(new, name, part.expand(shape + part.batch_shape[axes:]))
        return new

    @property
    def support(self) -> Constraint | None:
        """The set of possible values, or None if it is not known."""
        return self._support

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("formula for its mean")

    @property
    def mode(self) -> Tensor:
        """The likeliest value."""
        raise self._lacks("formula for its mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._lacks("formula for its variance")

    @property
    def stddev(self) -> Tensor:
        """The root of the variance."""
        return self.variance.sqrt()

    def log_prob(self, value: Operand) -> Tensor:
        """Return the logarithm of the density or probability of each event."""
        return self._log_prob(self._checked(value))

    def cdf(self, value: Operand) -> Tensor:
        """Return the probability of a draw that is at most `value`."""
        return self._cdf(self._checked(value))

    def icdf(self, value: Operand) -> Tensor:
        """Return the quantile for the probability `value`: the inverse of `cdf`."""
        return self._icdf(self._floats(value))

    def entropy(self) -> Tensor:
        """Return the entropy in nats, of shape `batch_shape`."""
        return self._entropy()

    def perplexity(self) -> Tensor:
        """Return the exponential of the entropy."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Return all possible values along a first axis. Without `expand`, batch axes are 1."""
        values = self._beside(self._values())
        values = values.reshape(len(values), *[1] * len(self.batch_shape), *self.event_shape)
        return spread(values, self._extended_shape(len(values))) if expand else values

    def _log_prob(self, value: Tensor) -> Tensor:
        raise self._lacks("log_prob")

    def _cdf(self, value: Tensor) -> Tensor:
        raise self._lacks("formula for its cdf")

    def _icdf(self, value: Tensor) -> Tensor:
        raise self._lacks("formula for its icdf")

    def _entropy(self) -> Tensor:
        raise self._lacks("formula for its entropy")

    def _values(self) -> Tensor:
        raise self._lacks("support that can be enumerated")

    def __repr__(self) -> str:
        shown = [
            f"{name}: {x.item() if x.size == 1 else x.shape}"
            for name, x in self._parameters().items()
        ]
        return f"{type(self).__name__}({', '.join(shown or map(repr, self._parts().values()))})"
