"""Kullback-Leibler divergences in closed form."""

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lucid import linalg, special
from lucid._functions.creation import tensor
from lucid._functions.elementwise import where
from lucid._tensor import Tensor
from lucid.distributions._classes import Categorical, Classes, OneHotCategorical
from lucid.distributions._combined import Independent, TransformedDistribution
from lucid.distributions._counts import (
    Bernoulli,
    Binomial,
    Geometric,
    NegativeBinomial,
    Poisson,
    Trials,
)
from lucid.distributions._distribution import Distribution
from lucid.distributions._gamma import Beta, Dirichlet, Exponential, Gamma, log_beta
from lucid.distributions._location_scale import (
    LOG_SQRT_TWO_PI,
    Cauchy,
    Gumbel,
    Laplace,
    Normal,
    Uniform,
)
from lucid.distributions._multivariate_normal import MultivariateNormal, squared_distance
from lucid.distributions._numerics import (
    joint_shape,
    softplus,
    spread,
    sum_last,
    weighted,
)

_Formula = Callable[[Any, Any], Tensor]
_F = TypeVar("_F", bound=_Formula)

_formulas: dict[tuple[type, type], _Formula] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[_F], _F]:
    """Return a decorator that makes a function the `kl_divergence` of two classes."""
    for name, kind in (("type_p", type_p), ("type_q", type_q)):
        if not (isinstance(kind, type) and issubclass(kind, Distribution)):
            raise TypeError(f"{name} must be a subclass of Distribution, got {kind!r}")

    def enter(formula: _F) -> _F:
        _formulas[type_p, type_q] = formula
        return formula

    return enter


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Return the expectation under `p` of `p.log_prob(x) - q.log_prob(x)`, for each of the batch.

    The formula is that of the most specific pair of classes. Without one, it raises
    NotImplementedError; the mean of that difference over `p.rsample` then serves.
    """
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _formulas:
            if p.event_shape != q.event_shape:
                raise ValueError(
                    f"p and q must have one event_shape, got {p.event_shape} and {q.event_shape}"
                )
            return spread(_formulas[pair](p, q), joint_shape(p=p.batch_shape, q=q.batch_shape))
    raise NotImplementedError(
        f"there is no kl_divergence for {type(p).__name__} and {type(q).__name__}; see register_kl"
    )


def _exact_log(probs: Tensor) -> Tensor:
    """-inf at zero, with a gradient of zero there."""
    return where(probs == 0, -math.inf, where(probs == 0, 1, probs).log())


def _class_logs(p: Classes) -> Tensor:
    return _exact_log(p.probs) if "probs" in vars(p) else p.logits


def _trial_logs(p: Trials) -> tuple[Tensor, Tensor]:
    if "probs" in vars(p):
        return _exact_log(p.probs), _exact_log(p._miss())
    return -softplus(-p.logits), -softplus(p.logits)


def _one_trial(p: Trials, q: Trials) -> Tensor:
    (p_hit, p_miss), (q_hit, q_miss) = _trial_logs(p), _trial_logs(q)
    return weighted(p.probs, p_hit - q_hit) + weighted(p._miss(), p_miss - q_miss)


def _total_count(p: Binomial | NegativeBinomial, q: Binomial | NegativeBinomial) -> Tensor:
    if not (p.total_count == q.total_count).all():
        raise NotImplementedError("kl_divergence needs equal total counts")
    return p.total_count


def _mean_log(p: Exponential | Beta | Uniform) -> Tensor:
    """The expectation of log x."""
    if isinstance(p, Beta):
        return special.digamma(p.concentration1) - special.digamma(
            p.concentration1 + p.concentration0
        )
    if isinstance(p, Uniform):
        return (special.entr(p.low.clip(0)) - special.entr(p.high.clip(0))) / (p.high - p.low) - 1
    return -np.euler_gamma - p.rate.log()


def _if_positive(p: Distribution, divergence: Tensor) -> Tensor:
    return where(p.low < 0, math.inf, divergence) if isinstance(p, Uniform) else divergence


register_kl(Bernoulli, Bernoulli)(_one_trial)


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    return _total_count(p, q) * _one_trial(p, q)


@register_kl(NegativeBinomial, NegativeBinomial)
def _negative_binomial(p: NegativeBinomial, q: NegativeBinomial) -> Tensor:
    return _total_count(p, q) * _one_trial(p, q) / p._miss()


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    return _one_trial(p, q) / p.probs


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return weighted(p.rate, _exact_log(p.rate) - _exact_log(q.rate)) + q.rate - p.rate


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categorical(p: Classes, q: Classes) -> Tensor:
    if p._classes != q._classes:
        raise ValueError(f"p and q must have as many classes, got {p._classes} and {q._classes}")
    return weighted(p.probs, _class_logs(p) - _class_logs(q)).sum(-1)


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() - 1 + q._standard(p.loc).square()) / 2 - ratio.log()


@register_kl(Beta, Normal)
@register_kl(Exponential, Normal)
@register_kl(Gamma, Normal)
@register_kl(Gumbel, Normal)
@register_kl(Laplace, Normal)
@register_kl(Uniform, Normal)
def _from_normal(p: Distribution, q: Normal) -> Tensor:
    spread_out = p.variance / q.variance + q._standard(p.mean).square()
    return spread_out / 2 + q.scale.log() + LOG_SQRT_TWO_PI - p.entropy()


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, abs(p.loc - q.loc)
    return ratio * (-gap / p.scale).exp() + gap / q.scale - ratio.log() - 1


@register_kl(Normal, Laplace)
def _normal_from_laplace(p: Normal, q: Laplace) -> Tensor:
    z = p._standard(q.loc) * math.sqrt(0.5)
    distance = p.scale * math.sqrt(2) * ((-z.square()).exp() / math.sqrt(math.pi) + z * z.erf())
    return distance / q.scale + (2 * q.scale).log() - p.entropy()


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    return (
        ((p.scale - q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)
    ).log1p()


@register_kl(Gumbel, Gumbel)
def _gumbel(p: Gumbel, q: Gumbel) -> Tensor:
    tail = (special.lgamma(1 + p.scale / q.scale) - q._standard(p.loc)).exp()
    return q._standard(p.mean) + tail + q.scale.log() - p.entropy()


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return where((q.low > p.low) | (q.high < p.high), math.inf, q.entropy() - p.entropy())


@register_kl(Beta, Exponential)
@register_kl(Exponential, Exponential)
@register_kl(Gamma, Exponential)
@register_kl(Uniform, Exponential)
def _from_exponential(p: Distribution, q: Exponential) -> Tensor:
    return _if_positive(p, q.rate * p.mean - q.rate.log() - p.entropy())


@register_kl(Beta, Gamma)
@register_kl(Exponential, Gamma)
@register_kl(Uniform, Gamma)
def _from_gamma(p: Beta | Exponential | Uniform, q: Gamma) -> Tensor:
    a = q.concentration
    surprise = special.lgamma(a) - a * q.rate.log() - (a - 1) * _mean_log(p) + q.rate * p.mean
    return _if_positive(p, surprise - p.entropy())


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    shapes = (a - b) * special.digamma(a) + special.lgamma(b) - special.lgamma(a)
    return shapes - b * ratio.log() + a * (ratio - 1)


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    mean_logs = special.digamma(a) - special.digamma(a.sum(-1, keepdims=True))
    return log_beta(b) - log_beta(a) + ((a - b) * mean_logs).sum(-1)


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet(), q._dirichlet())


@register_kl(Beta, Uniform)
def _beta_from_uniform(p: Beta, q: Uniform) -> Tensor:
    return where((q.low > 0) | (q.high < 1), math.inf, q.entropy() - p.entropy())


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    trace = linalg.solve_triangular(q._factor, p._factor, upper=False).square().sum((-2, -1))
    spread_out = trace + squared_distance(q._factor, p.loc - q.loc) - p.event_shape[0]
    return spread_out / 2 + q._log_volume() - p._log_volume()


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence needs equal reinterpreted_batch_ndims")
    return sum_last(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed_distribution(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms:
        raise NotImplementedError("kl_divergence needs equal transforms")
    return kl_divergence(p.base_dist, q.base_dist)


def _infinite(p: Distribution, q: Distribution) -> Tensor:
    """`p` has mass outside the support of `q`."""
    return tensor(math.inf, dtype=p._dtype)


for _p, _q in [
    *itertools.product((Normal, Laplace, Gumbel), (Beta, Exponential, Gamma, Uniform)),
    *itertools.product((Exponential, Gamma), (Beta, Uniform)),
]:
    register_kl(_p, _q)(_infinite)
