"""The sets in which parameters and values lie. `check(value)` tells which events are inside."""

from collections.abc import Callable

import numpy as np

from lucid._base.checks import check_int
from lucid._tensor import Tensor, as_tensor, beside
from lucid._tensor.fields import Operand
from lucid.distributions._numerics import diagonal, widened

__all__ = [
    "Constraint",
    "boolean",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "less_than",
    "lower_cholesky",
    "lower_triangular",
    "multinomial",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "real",
    "real_vector",
    "simplex",
    "symmetric",
    "unit_interval",
]

_Bound = Tensor | float


class Constraint:
    """A set of events, each of which has `event_dim` axes."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Operand) -> Tensor:
        """Return whether each event of `value` is in the set."""
        return self._holds(as_tensor("value", value))

    def _holds(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define check")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"


class greater_than(Constraint):
    """The numbers above `lower_bound`."""

    def __init__(self, lower_bound: _Bound) -> None:
        self.lower_bound = lower_bound

    def _holds(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class greater_than_eq(greater_than):
    """The numbers from `lower_bound` up."""

    def _holds(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class less_than(Constraint):
    """The numbers below `upper_bound`."""

    def __init__(self, upper_bound: _Bound) -> None:
        self.upper_bound = upper_bound

    def _holds(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class interval(Constraint):
    """The numbers from `lower_bound` to `upper_bound`, both included."""

    def __init__(self, lower_bound: _Bound, upper_bound: _Bound) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def _holds(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class half_open_interval(interval):
    """An `interval` without its upper end."""

    def _holds(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class integer_interval(interval):
    """The whole numbers of an `interval`."""

    is_discrete = True

    def _holds(self, value: Tensor) -> Tensor:
        return super()._holds(value) & (value.floor() == value) & value.isfinite()


class multinomial(Constraint):
    """Vectors of counts that add up to at most `upper_bound`."""

    is_discrete, event_dim = True, 1

    def __init__(self, upper_bound: int) -> None:
        self.upper_bound = upper_bound

    def _holds(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class independent(Constraint):
    """`base_constraint`, with `reinterpreted_batch_ndims` more axes to each event."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = check_int(
            "reinterpreted_batch_ndims", reinterpreted_batch_ndims, 0
        )
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def _holds(self, value: Tensor) -> Tensor:
        inside, count = self.base_constraint.check(value), self.reinterpreted_batch_ndims
        return inside.all(range(-count, 0)) if count else inside

    def __repr__(self) -> str:
        return f"independent({self.base_constraint}, {self.reinterpreted_batch_ndims})"


class _Named(Constraint):
    """A set without parameters. There is one of each, also among copies."""

    def __init__(
        self, name: str, test: Callable[[Tensor], Tensor], event_dim: int, is_discrete: bool = False
    ) -> None:
        self._name, self._test, self.event_dim, self.is_discrete = (
            name,
            test,
            event_dim,
            is_discrete,
        )

    def _holds(self, value: Tensor) -> Tensor:
        return self._test(value)

    def __repr__(self) -> str:
        return self._name

    def __reduce__(self) -> str:
        return self._name


def _slack(x: Tensor) -> float:
    """What rounding may leave of a difference that should be zero, beside a value of one."""
    return max(1e-6, 16 * float(np.finfo(x.data.dtype).eps)) if x.data.dtype.kind == "f" else 0


def _is_simplex(x: Tensor) -> Tensor:
    return (x >= 0).all(-1) & (abs(x.sum(-1) - 1) <= _slack(x))


def _is_symmetric(x: Tensor) -> Tensor:
    return (abs(x - x.mT) <= _slack(x) * abs(x).max((-2, -1), keepdims=True)).all((-2, -1))


def _is_positive_definite(x: Tensor) -> Tensor:
    least = np.linalg.eigvalsh(np.nan_to_num(widened(x).data).astype(float))[..., 0]
    return _is_symmetric(x) & beside(np.asarray(least > 0), x)


real = _Named("real", lambda x: ~x.isnan(), 0)
real_vector = independent(real, 1)
positive, nonnegative, unit_interval = greater_than(0), greater_than_eq(0), interval(0, 1)
boolean = integer_interval(0, 1)
nonnegative_integer, positive_integer = integer_interval(0, np.inf), integer_interval(1, np.inf)
simplex = _Named("simplex", _is_simplex, 1)
one_hot = _Named("one_hot", lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1), 1, True)
lower_triangular = _Named("lower_triangular", lambda x: (x.tril() == x).all((-2, -1)), 2)
lower_cholesky = _Named(
    "lower_cholesky", lambda x: lower_triangular.check(x) & (diagonal(x) > 0).all(-1), 2
)
symmetric = _Named("symmetric", _is_symmetric, 2)
positive_definite = _Named("positive_definite", _is_positive_definite, 2)
