"""The sets in which parameters and values lie. `check(value)` tells which events are inside."""

from typing import Any

import lucid
from lucid.distributions import _combined
from lucid.distributions import constraints as plain
from lucid.torch._errors import missing_from
from lucid.torch._namespaces import placeholders
from lucid.torch._tensor import Tensor
from lucid.torch.distributions._mirror import Adapter, Mirror, mirror_class, raised

__all__ = [*plain.__all__, "dependent", "dependent_property", "is_dependent"]


class _Adapted(Adapter, plain.Constraint):
    def __init__(self, theirs: "Constraint") -> None:
        super().__init__(theirs)
        self.is_discrete, self.event_dim = theirs.is_discrete, theirs.event_dim

    def _holds(self, value: lucid.Tensor) -> lucid.Tensor:
        return self._ask("check", value)


class Constraint:
    """A set of events, each of which has `event_dim` axes."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Return whether each event of `value` is in the set."""
        raise NotImplementedError(f"{type(self).__name__} must define check")

    def _for_lucid(self) -> plain.Constraint:
        return _Adapted(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__.lstrip('_')}()"


class _Stock(Mirror, Constraint):
    def _for_lucid(self) -> plain.Constraint:
        return self._view(self._plain) if self._is_stock() else _Adapted(self)

    def __repr__(self) -> str:
        return repr(self._view(self._plain))


class _Named(_Stock, of=plain._Named, forwards="check"):
    _name: str

    @classmethod
    def _around(cls, named: Any) -> Any:
        return globals().get(named._name) or super()._around(named)

    def _for_lucid(self) -> plain.Constraint:
        return getattr(plain, self._name)

    def __reduce__(self) -> str:
        return self._name


class _Dependent(Constraint):
    """A set that depends on other parameters, and so cannot be checked alone."""

    def __init__(self, *, is_discrete: bool = False, event_dim: int = 0) -> None:
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, **traits: Any) -> "_Dependent":
        return _Dependent(**traits)


class dependent_property(property, _Dependent):
    """A property whose value is a constraint. It may be given `is_discrete` and `event_dim`."""

    def __init__(self, fn: Any = None, **traits: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **traits)

    def __call__(self, fn: Any) -> "dependent_property":  # type: ignore[override]
        return dependent_property(fn, is_discrete=self.is_discrete, event_dim=self.event_dim)


def is_dependent(constraint: object) -> bool:
    """Return whether a constraint depends on other parameters."""
    return isinstance(constraint, _Dependent)


def _mirrored(cls: type) -> Any:
    mirror = mirror_class(cls, _Stock, __name__, forwards="check")
    mirror.is_discrete, mirror.event_dim = cls.is_discrete, cls.event_dim  # type: ignore[attr-defined]
    return mirror


greater_than = _GreaterThan = _mirrored(plain.greater_than)
greater_than_eq = _GreaterThanEq = _mirrored(plain.greater_than_eq)
less_than = _LessThan = _mirrored(plain.less_than)
interval = _Interval = _mirrored(plain.interval)
half_open_interval = _HalfOpenInterval = _mirrored(plain.half_open_interval)
integer_interval = _IntegerInterval = _mirrored(plain.integer_interval)
multinomial = _Multinomial = _mirrored(plain.multinomial)
independent = _IndependentConstraint = _mirrored(plain.independent)
_AnyComponent = MixtureSameFamilyConstraint = _mirrored(_combined._AnyComponent)
dependent = _Dependent()

real, boolean, simplex, one_hot = map(
    raised, (plain.real, plain.boolean, plain.simplex, plain.one_hot)
)
real_vector = independent(real, 1)
positive, nonnegative, unit_interval = greater_than(0.0), greater_than_eq(0.0), interval(0.0, 1.0)
nonnegative_integer, positive_integer = map(
    raised, (plain.nonnegative_integer, plain.positive_integer)
)
lower_triangular, lower_cholesky, symmetric, positive_definite = map(
    raised, (plain.lower_triangular, plain.lower_cholesky, plain.symmetric, plain.positive_definite)
)
globals().update(placeholders("torch.distributions.constraints", "cat stack"))
__getattr__ = missing_from("torch.distributions.constraints")
