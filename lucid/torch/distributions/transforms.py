"""Invertible maps with their Jacobians."""

import copy
from typing import Any

import lucid
from lucid.distributions import transforms as plain
from lucid.torch._errors import missing_from
from lucid.torch._namespaces import placeholders
from lucid.torch._tensor import Tensor
from lucid.torch.distributions import constraints
from lucid.torch.distributions._mirror import Adapter, Mirror, lowered, mirror_class, raised

__all__ = [*plain.__all__, "CumulativeDistributionTransform"]

_Shape = tuple[int, ...]


def _is_same(a: object, b: object) -> bool:
    """A tensor that has been to lucid and back is another object around the same one."""
    return lowered(a) is lowered(b)


class _Adapted(Adapter, plain.Transform):
    _last = None
    _cache_size = 0

    def __init__(self, theirs: "Transform") -> None:
        super().__init__(theirs)
        self.bijective = theirs.bijective

    @property
    def sign(self) -> lucid.Tensor | int:
        return lowered(self.theirs.sign)

    @property
    def inv(self) -> plain.Transform:
        return lowered(self.theirs.inv)

    def _call(self, x: lucid.Tensor) -> lucid.Tensor:
        return self._ask("__call__", x)

    def with_cache(self, cache_size: int = 1) -> Any:
        return self._ask("with_cache", cache_size)

    def log_abs_det_jacobian(self, x: lucid.Tensor, y: lucid.Tensor) -> lucid.Tensor:
        return self._ask("log_abs_det_jacobian", x, y)

    def forward_shape(self, shape: _Shape) -> _Shape:
        return self._ask("forward_shape", shape)

    def inverse_shape(self, shape: _Shape) -> _Shape:
        return self._ask("inverse_shape", shape)

    def __eq__(self, other: object) -> bool:
        return bool(self.theirs == raised(other))


class Transform:
    """A map from `domain` to `codomain`. Subclasses define `_call` and `_inverse`.

    With `cache_size=1` it remembers its last pair, so that inverting its own result is exact.
    """

    bijective = False
    domain: constraints.Constraint
    codomain: constraints.Constraint
    _cached_x_y: tuple[Any, Any] = (None, None)

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, got {cache_size!r}")
        self._cache_size = cache_size
        super().__init__()

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if not _is_same(x, self._cached_x_y[0]):
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if not _is_same(y, self._cached_x_y[1]):
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0]

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no inverse")

    @property
    def inv(self) -> "Transform":
        """The inverse transform."""
        return _InverseTransform(self)

    @property
    def sign(self) -> Tensor | int:
        """1 where a map of single numbers rises, and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} is not monotonic")

    @property
    def event_dim(self) -> int:
        """The number of last axes that it maps together."""
        return self.domain.event_dim

    def with_cache(self, cache_size: int = 1) -> "Transform":
        """Return this transform, or a copy, with this `cache_size`."""
        if cache_size == self._cache_size:
            return self
        twin = copy.copy(self)
        twin._cache_size, twin._cached_x_y = cache_size, (None, None)
        return twin

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the logarithm of how much it stretches volume at each event `x`, mapped to `y`."""
        raise NotImplementedError(f"{type(self).__name__} has no Jacobian determinant")

    def forward_shape(self, shape: _Shape) -> _Shape:
        """Return the shape of the result, for an input of this shape."""
        return shape

    def inverse_shape(self, shape: _Shape) -> _Shape:
        """Return the shape of the inverse's result, for an input of this shape."""
        return shape

    def _for_lucid(self) -> plain.Transform:
        return _Adapted(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _InverseTransform(Transform):
    """Another transform, run backwards."""

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    domain = property(lambda self: self._inv.codomain)
    codomain = property(lambda self: self._inv.domain)
    bijective = property(lambda self: self._inv.bijective)
    sign = property(lambda self: self._inv.sign)
    inv = property(lambda self: self._inv)

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: _Shape) -> _Shape:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: _Shape) -> _Shape:
        return self._inv.forward_shape(shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _InverseTransform) and self._inv == other._inv

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._inv!r})"


class _Stock(Mirror, Transform):
    __hash__ = Transform.__hash__

    def _make(self, plain: type, *args: Any, **kwargs: Any) -> None:
        super()._make(plain, *args, **kwargs)
        Transform.__init__(self, self._cache_size)

    def _view(self, plain: type) -> Any:
        view = super()._view(plain)
        vars(view).pop("_cached_x_y", None)
        return view

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, _Stock) and self._view(self._plain) == other._view(other._plain)


def _mirrored(cls: Any) -> Any:
    forwards = "_call _inverse sign log_abs_det_jacobian forward_shape inverse_shape"
    mirror = mirror_class(cls, _Stock, __name__, forwards=forwards)
    for name in {"bijective", "domain", "codomain"} & vars(cls).keys():
        setattr(mirror, name, raised(getattr(cls, name)))
    return mirror


AbsTransform = _mirrored(plain.AbsTransform)
AffineTransform = _mirrored(plain.AffineTransform)
ComposeTransform = _mirrored(plain.ComposeTransform)
ExpTransform = _mirrored(plain.ExpTransform)
IndependentTransform = _mirrored(plain.IndependentTransform)
LowerCholeskyTransform = _mirrored(plain.LowerCholeskyTransform)
PowerTransform = _mirrored(plain.PowerTransform)
ReshapeTransform = _mirrored(plain.ReshapeTransform)
SigmoidTransform = _mirrored(plain.SigmoidTransform)
SoftmaxTransform = _mirrored(plain.SoftmaxTransform)
SoftplusTransform = _mirrored(plain.SoftplusTransform)
StickBreakingTransform = _mirrored(plain.StickBreakingTransform)
TanhTransform = _mirrored(plain.TanhTransform)
identity_transform = ComposeTransform([])


class CumulativeDistributionTransform(Transform):
    """A distribution's cdf."""

    bijective, codomain = True, constraints.unit_interval
    domain = property(lambda self: self.distribution.support)
    sign = property(lambda self: 1)

    def __init__(self, distribution: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the logarithm of the density."""
        return self.distribution.log_prob(x)


def biject_to(constraint: constraints.Constraint) -> Transform:
    """Return a bijection from unconstrained numbers onto the set, with its Jacobian."""
    return raised(plain.biject_to(lowered(constraint)))


def transform_to(constraint: constraints.Constraint) -> Transform:
    """Return a map from unconstrained numbers onto the set, to optimise a parameter through."""
    return raised(plain.transform_to(lowered(constraint)))


LACKING = placeholders(
    "torch.distributions",
    "CatTransform CorrCholeskyTransform PositiveDefiniteTransform StackTransform",
)
globals().update(LACKING)
__getattr__ = missing_from("torch.distributions.transforms")
