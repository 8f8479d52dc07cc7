"""Draws for distributions."""

from lucid._composed.special import gamma_quantile_slope
from lucid._composed.table import Gradients, gradient, no_gradient
from lucid._ops import variates as ops
from lucid._ops.record import Needs
from lucid._tensor import Tensor

no_gradient(ops.poisson, ops.binomial, ops.multinomial_counts, ops.categorical)


@gradient(ops.log_gamma_variate)
def _log_gamma_variate(needs: Needs, grad: Tensor, logs: Tensor, shape: Tensor) -> Gradients:
    return (grad * gamma_quantile_slope(shape, logs),)
