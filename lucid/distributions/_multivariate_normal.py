"""The normal distribution of vectors."""

import math

from lucid import linalg
from lucid._functions.creation import eye
from lucid._tensor import Tensor
from lucid._tensor.fields import Operand
from lucid.distributions import constraints
from lucid.distributions._counts import either
from lucid.distributions._distribution import Distribution, constrained, derived
from lucid.distributions._location_scale import LOG_SQRT_TWO_PI
from lucid.distributions._numerics import (
    Shape,
    as_floats,
    diagonal,
    joint_shape,
    normal_noise,
    spread,
)


def squared_distance(factor: Tensor, offsets: Tensor) -> Tensor:
    """The squared length of each offset, in the units of a lower Cholesky factor."""
    shape = joint_shape(value=offsets.shape[:-1], batch_shape=factor.shape[:-2])
    # The offsets that share a factor are the columns of one system.
    own = shape[len(shape) + 2 - factor.ndim :]
    rows = spread(offsets, shape + factor.shape[-1:]).reshape(
        math.prod(shape[: len(shape) - len(own)]), *own, factor.shape[-1]
    )
    solved = linalg.solve_triangular(factor, rows.transpose([*range(1, rows.ndim), 0]), upper=False)
    return solved.square().sum(-2).transpose([len(own), *range(len(own))]).reshape(shape)


class MultivariateNormal(Distribution):
    """Normal vectors of mean `loc`. Give one of the three matrices; `scale_tril` is the fastest."""

    has_rsample = True
    arg_constraints = constrained(
        loc=constraints.real_vector,
        covariance_matrix=constraints.positive_definite,
        precision_matrix=constraints.positive_definite,
        scale_tril=constraints.lower_cholesky,
    )
    _support = constraints.real_vector

    def __init__(
        self,
        loc: Operand,
        covariance_matrix: Operand | None = None,
        precision_matrix: Operand | None = None,
        scale_tril: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (name,) = given = either(
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )
        centre, matrix = as_floats(loc=loc, **given)
        if not centre.ndim or matrix.shape[-2:] != centre.shape[-1:] * 2:
            raise ValueError(
                f"loc and {name} must have shapes (..., n) and (..., n, n), "
                f"got {centre.shape} and {matrix.shape}"
            )
        batch = joint_shape(loc=centre.shape[:-1], **{name: matrix.shape[:-2]})
        # A shared matrix is checked and factorised once, and broadcast only then.
        self.loc, vars(self)[name] = spread(centre, batch + centre.shape[-1:]), matrix
        super().__init__(batch, centre.shape[-1:], validate_args)
        vars(self)[name] = self._for_each(matrix)
        if name == "scale_tril":
            self._factor = matrix
        elif name == "covariance_matrix":
            self._factor = linalg.cholesky(matrix)
        else:
            self._factor = self._inverse(linalg.cholesky(matrix.flip((-2, -1))).flip((-2, -1)).mT)

    def _for_each(self, matrix: Tensor) -> Tensor:
        return spread(matrix, self.batch_shape + self.event_shape * 2)

    def _inverse(self, lower: Tensor) -> Tensor:
        return linalg.solve_triangular(lower, self._own(eye(lower.shape[-1])), upper=False)

    @derived
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._for_each(self._factor)

    @derived
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return self._for_each(self._factor @ self._factor.mT)

    @derived
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        inverse = self._inverse(self._factor)
        return self._for_each(inverse.mT @ inverse)

    def _log_volume(self) -> Tensor:
        return (diagonal(self._factor).log() + LOG_SQRT_TWO_PI).sum(-1)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return spread(self._factor.square().sum(-1), self.loc.shape)

    def _draw(self, shape: Shape) -> Tensor:
        return self.loc + (normal_noise(shape, self.loc)[..., None, :] @ self._factor.mT)[..., 0, :]

    def _log_prob(self, value: Tensor) -> Tensor:
        return squared_distance(self._factor, value - self.loc) * -0.5 - self._log_volume()

    def _entropy(self) -> Tensor:
        return spread(self._log_volume() + self.event_shape[0] / 2, self.batch_shape)
