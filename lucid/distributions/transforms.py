"""Invertible maps with their Jacobians, for `TransformedDistribution` and for parameters."""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from lucid import special
from lucid._base.axes import Sizes, check_shape
from lucid._base.checks import check_int
from lucid._functions.creation import arange, eye, ones_like, zeros_like
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor, as_operand, as_tensor
from lucid._tensor.fields import Operand
from lucid.distributions import constraints
from lucid.distributions._numerics import (
    Shape,
    as_floats,
    diagonal,
    inside_unit,
    joint_shape,
    softplus,
    sum_last,
)
from lucid.nn.functional import softmax

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "ComposeTransform",
    "ExpTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
    "biject_to",
    "identity_transform",
    "transform_to",
]


class Transform:
    """A map from `domain` to `codomain`. Subclasses define `_call` and `_inverse`.

    With `cache_size=1` it remembers its last pair, so that inverting its own result is exact.
    """

    bijective = False
    domain: constraints.Constraint
    codomain: constraints.Constraint
    _sign: Tensor | int | None = None

    def __init__(self, cache_size: int = 0) -> None:
        self._cache_size = check_int("cache_size", cache_size, 0, 1)
        self._last: tuple[Tensor, Tensor] | None = None

    def __call__(self, x: Operand) -> Tensor:
        if self._last and x is self._last[0]:
            return self._last[1]
        y = self._call(given := as_tensor("x", x))
        self._last = (given, y) if self._cache_size else None
        return y

    def _undo(self, y: Tensor) -> Tensor:
        if self._last and y is self._last[1]:
            return self._last[0]
        x = self._inverse(y)
        self._last = (x, y) if self._cache_size else None
        return x

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no inverse")

    @property
    def inv(self) -> "Transform":
        """The inverse transform."""
        return _Inverse(self)

    @property
    def sign(self) -> Tensor | int:
        """1 where a map of single numbers rises, and -1 where it falls."""
        if self._sign is None:
            raise NotImplementedError(f"{type(self).__name__} is not monotonic")
        return self._sign

    @property
    def event_dim(self) -> int:
        """The number of last axes that it maps together."""
        return self.domain.event_dim

    def with_cache(self, cache_size: int = 1) -> Self:
        """Return a copy that has this `cache_size`."""
        Transform.__init__(twin := copy.copy(self), cache_size)
        return twin

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the logarithm of how much it stretches volume at each event `x`, mapped to `y`."""
        raise NotImplementedError(f"{type(self).__name__} has no Jacobian determinant")

    def forward_shape(self, shape: Shape) -> Shape:
        """Return the shape of the result, for an input of this shape."""
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        """Return the shape of the inverse's result, for an input of this shape."""
        return shape

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return False
        settings = (vars(self).keys() | vars(other).keys()) - {
            "_cache_size",
            "_last",
            "_sign",
            "domain",
            "codomain",
        }
        return all(_are_equal(vars(self).get(name), vars(other).get(name)) for name in settings)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _are_equal(a: object, b: object) -> bool:
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return np.array_equal(getattr(a, "data", a), getattr(b, "data", b))  # type: ignore[arg-type]
    return a == b


def _with_axes(constraint: constraints.Constraint, event_dim: int) -> constraints.Constraint:
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra else constraint


class _Inverse(Transform):
    """Another transform, run backwards."""

    def __init__(self, forward: Transform) -> None:
        super().__init__()
        self._forward, self.bijective = forward, forward.bijective
        self.domain, self.codomain = forward.codomain, forward.domain

    @property
    def inv(self) -> Transform:
        return self._forward

    @property
    def sign(self) -> Tensor | int:
        return self._forward.sign

    def _call(self, x: Tensor) -> Tensor:
        return self._forward._undo(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._forward(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._forward.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Shape:
        return self._forward.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._forward.forward_shape(shape)


class ComposeTransform(Transform):
    """The transforms in `parts`, one after another."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        if not (isinstance(parts, Sequence) and all(isinstance(part, Transform) for part in parts)):
            raise TypeError(f"transforms must be a list of Transforms, got {parts!r}")
        self.parts = [part.with_cache() if cache_size else part for part in parts]
        self.bijective = all(part.bijective for part in parts)
        # An event has as many axes as the most demanding part needs.
        needed = gained = 0
        for part in parts:
            needed = max(needed, part.domain.event_dim - gained)
            gained += part.codomain.event_dim - part.domain.event_dim
        self.domain = _with_axes(parts[0].domain if parts else constraints.real, needed)
        self.codomain = _with_axes(
            parts[-1].codomain if parts else constraints.real, needed + gained
        )

    @property
    def sign(self) -> Tensor | int:
        return math.prod(part.sign for part in self.parts)

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        event_dim, terms = self.domain.event_dim, []
        for number, part in enumerate(self.parts, 1):
            after, extra = (
                y if number == len(self.parts) else part(x),
                event_dim - part.domain.event_dim,
            )
            terms.append(sum_last(part.log_abs_det_jacobian(x, after), extra))
            x, event_dim = after, extra + part.codomain.event_dim
        return sum(terms[1:], terms[0]) if terms else zeros_like(x)

    def forward_shape(self, shape: Shape) -> Shape:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape


class IndependentTransform(Transform):
    """`base_transform`, with `reinterpreted_batch_ndims` more axes to each event."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.base_transform, self.bijective = base_transform, base_transform.bijective
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.domain = constraints.independent(base_transform.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(base_transform.codomain, reinterpreted_batch_ndims)

    @property
    def sign(self) -> Tensor | int:
        return self.base_transform.sign

    def _call(self, x: Tensor) -> Tensor:
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return sum_last(
            self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims
        )

    def forward_shape(self, shape: Shape) -> Shape:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.base_transform.inverse_shape(shape)


class AffineTransform(Transform):
    """`loc + scale * x`, for events of `event_dim` axes."""

    bijective = True

    def __init__(
        self, loc: Operand, scale: Operand, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = as_operand("loc", loc), as_operand("scale", scale)
        self.domain = self.codomain = _with_axes(
            constraints.real, check_int("event_dim", event_dim, 0)
        )

    @property
    def sign(self) -> Tensor | int:
        return self.scale.sign() if isinstance(self.scale, Tensor) else int(np.sign(self.scale))

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return sum_last(abs(self.scale * ones_like(y)).log(), self.event_dim)

    def forward_shape(self, shape: Shape) -> Shape:
        return joint_shape(value=shape, loc=np.shape(self.loc), scale=np.shape(self.scale))

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.forward_shape(shape)


class PowerTransform(Transform):
    """`x ** exponent`, for positive x."""

    domain, codomain = constraints.positive, constraints.positive
    bijective = True

    def __init__(self, exponent: Operand, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = as_floats(exponent=exponent)

    @property
    def sign(self) -> Tensor:
        return self.exponent.sign()

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return abs(self.exponent * y / x).log()

    def forward_shape(self, shape: Shape) -> Shape:
        return joint_shape(value=shape, exponent=self.exponent.shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.forward_shape(shape)


class ExpTransform(Transform):
    """`exp(x)`."""

    domain, codomain = constraints.real, constraints.positive
    bijective, _sign = True, 1

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(Transform):
    """`sigmoid(x)`, kept off 0 and 1."""

    domain, codomain = constraints.real, constraints.unit_interval
    bijective, _sign = True, 1

    def _call(self, x: Tensor) -> Tensor:
        return inside_unit(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return special.logit(inside_unit(y))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -softplus(x) - softplus(-x)


class SoftplusTransform(Transform):
    """`log(1 + exp(x))`."""

    domain, codomain = constraints.real, constraints.positive
    bijective, _sign = True, 1

    def _call(self, x: Tensor) -> Tensor:
        return softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -softplus(-x)


class TanhTransform(Transform):
    """`tanh(x)`. Results round to ±1, so give it `cache_size=1` to score its own draws."""

    domain, codomain = constraints.real, constraints.interval(-1, 1)
    bijective, _sign = True, 1

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return (y.log1p() - (-y).log1p()) / 2

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * (math.log(2) - x - softplus(-2 * x))


class AbsTransform(Transform):
    """`|x|`, which is not bijective."""

    domain, codomain = constraints.real, constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return abs(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class SoftmaxTransform(Transform):
    """The softmax of the last axis, which is not bijective."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return softmax(x, -1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class StickBreakingTransform(Transform):
    """n numbers to n + 1 probabilities: each breaks a share off what is left. Zeros give equals."""

    domain, codomain = constraints.real_vector, constraints.simplex
    bijective = True

    def _offsets(self, x: Tensor) -> Tensor:
        return arange(x.shape[-1], 0, -1, device=x.device).astype(x.dtype).log()

    def _call(self, x: Tensor) -> Tensor:
        odds = x - self._offsets(x)
        left = -softplus(odds).cumsum(-1)
        return concatenate([odds + left, left[..., -1:]], -1).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        left = y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return y[..., :-1].log() - left.log() + self._offsets(left)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        odds = x - self._offsets(x)
        taken = softplus(odds)
        return (odds - taken - taken.cumsum(-1)).sum(-1)

    def forward_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] + 1)

    def inverse_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] - 1)


class LowerCholeskyTransform(Transform):
    """The lower triangle of a matrix, with the exponential of its diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return (
            x.tril(-1)
            + eye(x.shape[-1], dtype=x.dtype, device=x.device) * diagonal(x).exp()[..., None]
        )

    def _inverse(self, y: Tensor) -> Tensor:
        return (
            y.tril(-1)
            + eye(y.shape[-1], dtype=y.dtype, device=y.device) * diagonal(y).log()[..., None]
        )


class ReshapeTransform(Transform):
    """Gives events of `in_shape` the shape `out_shape`."""

    bijective = True

    def __init__(self, in_shape: Sizes, out_shape: Sizes, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = (
            check_shape(in_shape, "in_shape"),
            check_shape(out_shape, "out_shape"),
        )
        if math.prod(self.in_shape) != math.prod(self.out_shape):
            raise ValueError(
                f"in_shape and out_shape must be of one size, got {in_shape} and {out_shape}"
            )
        self.domain = _with_axes(constraints.real, len(self.in_shape))
        self.codomain = _with_axes(constraints.real, len(self.out_shape))

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return sum_last(zeros_like(x), len(self.in_shape))

    def forward_shape(self, shape: Shape) -> Shape:
        return shape[: len(shape) - len(self.in_shape)] + self.out_shape

    def inverse_shape(self, shape: Shape) -> Shape:
        return shape[: len(shape) - len(self.out_shape)] + self.in_shape


identity_transform = ComposeTransform([])


def _onto(constraint: constraints.Constraint, bijective: bool) -> Transform:
    match constraint:
        case constraints.real:
            return identity_transform
        case constraints.simplex:
            return StickBreakingTransform() if bijective else SoftmaxTransform()
        case constraints.lower_cholesky if not bijective:
            return LowerCholeskyTransform()
        case constraints.independent(base_constraint=base, reinterpreted_batch_ndims=count):
            return IndependentTransform(_onto(base, bijective), count)
        case constraints.greater_than(lower_bound=low):
            return ComposeTransform([ExpTransform(), AffineTransform(low, 1)])
        case constraints.less_than(upper_bound=high):
            return ComposeTransform([ExpTransform(), AffineTransform(high, -1)])
        case constraints.interval(lower_bound=low, upper_bound=high, is_discrete=False):
            return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])
    raise NotImplementedError(f"no transform leads from the real numbers to {constraint}")


def biject_to(constraint: constraints.Constraint) -> Transform:
    """Return a bijection from unconstrained numbers onto the set, with its Jacobian."""
    return _onto(constraint, True)


def transform_to(constraint: constraints.Constraint) -> Transform:
    """Return a map from unconstrained numbers onto the set, to optimise a parameter through."""
    return _onto(constraint, False)
