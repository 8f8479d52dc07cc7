"""The base class of distributions."""

from collections.abc import Mapping, Sequence
from typing import Any

import lucid
from lucid import distributions as plain
from lucid.distributions._distribution import _check_inside
from lucid.torch._tensor import Tensor
from lucid.torch._types import Size
from lucid.torch.distributions import constraints
from lucid.torch.distributions._mirror import Adapter, lowered
from lucid.torch.distributions.utils import lazy_property

__all__ = ["Distribution"]

_Shape = Sequence[int]


def _asked(name: str) -> Any:
    return lambda self, *args: self._ask(name, *args)


def _read(name: str) -> Any:
    return property(lambda self: lowered(getattr(self.theirs, name)))


class Adapted(Adapter, plain.Distribution):
    """A user's distribution, as a part of one of lucid's."""

    sample, rsample, expand = _asked("sample"), _asked("rsample"), _asked("expand")
    log_prob, entropy, cdf, icdf = map(_asked, ("log_prob", "entropy", "cdf", "icdf"))
    mean, mode, variance, has_rsample = map(_read, ("mean", "mode", "variance", "has_rsample"))

    @property
    def support(self) -> Any:
        try:
            return lowered(self.theirs.support)
        except NotImplementedError:
            return None


class Distribution:
    """A batch of distributions. A draw has the shape `sample_shape + batch_shape + event_shape`."""

    has_rsample = False
    has_enumerate_support = False
    _validate_args = True

    def __init__(
        self, batch_shape: _Shape = (), event_shape: _Shape = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, constraint in self._known("arg_constraints", {}).items():
            is_lazy = isinstance(getattr(type(self), name, None), lazy_property)
            if not (constraints.is_dependent(constraint) or (is_lazy and name not in vars(self))):
                self._check(name, getattr(self, name), constraint)
        super().__init__()

    def _known(self, name: str, otherwise: Any) -> Any:
        """An attribute that validation needs, if it is on and the subclass has defined that."""
        try:
            return getattr(self, name) if self._validate_args else otherwise
        except NotImplementedError:
            return otherwise

    def _check(self, name: str, value: Any, constraint: constraints.Constraint) -> None:
        _check_inside(name, lucid.to_tensor(lowered(value)), lowered(constraint), self)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Set whether distributions check their parameters and values by default."""
        if value not in (True, False):
            raise ValueError(f"value must be True or False, got {value!r}")
        Distribution._validate_args = bool(value)

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    @property
    def batch_shape(self) -> Size:
        """The shape of the batch of distributions."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw of one of them."""
        return self._event_shape

    @property
    def arg_constraints(self) -> Mapping[str, constraints.Constraint]:
        """The set in which each parameter lies."""
        raise self._lacks("arg_constraints")

    @property
    def support(self) -> constraints.Constraint | None:
        """The set of possible values."""
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The likeliest value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: _Shape = Size()) -> Tensor:  # noqa: B008
        """Draw values, which have no gradient."""
        with lucid.no_grad():
            return self.rsample(sample_shape)

    def sample_n(self, n: int) -> Tensor:
        """Draw `n` values."""
        return self.sample(Size((n,)))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        """Draw values that are differentiable by the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the density or probability of each event."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of a draw that is at most `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """Return the quantile for the probability `value`."""
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        """Return the entropy in nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """Return the exponential of the entropy."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Return all possible values along a first axis."""
        raise self._lacks("enumerate_support")

    def expand(self, batch_shape: _Shape, _instance: Any = None) -> Any:
        """Return the same distribution, broadcast to a larger batch."""
        raise self._lacks("expand")

    def _extended_shape(self, sample_shape: _Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"value must be a tensor, got {type(value).__name__}")
        plain.Distribution._validate_sample(Adapted(self), value._lucid)

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        if _instance is None and type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise self._lacks("expand, which a subclass with its own __init__ must define")
        return object.__new__(type(self)) if _instance is None else _instance

    def _for_lucid(self) -> plain.Distribution:
        return Adapted(self)

    def __repr__(self) -> str:
        names = [name for name in self._known("arg_constraints", {}) if name in vars(self)]
        values = [getattr(self, name) for name in names]
        shown = [x if x.numel() == 1 else x.shape for x in values]
        parts = [f"{name}: {value}" for name, value in zip(names, shown, strict=True)]
        return f"{type(self).__name__}({', '.join(parts)})"
