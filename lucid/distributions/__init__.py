"""Probability distributions, their divergences, constraints and transforms."""

from lucid.distributions import constraints, transforms
from lucid.distributions._classes import (
    Categorical,
    Multinomial,
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
)
from lucid.distributions._combined import (
    Independent,
    LogNormal,
    MixtureSameFamily,
    TransformedDistribution,
)
from lucid.distributions._counts import Bernoulli, Binomial, Geometric, NegativeBinomial, Poisson
from lucid.distributions._distribution import Distribution
from lucid.distributions._divergences import kl_divergence, register_kl
from lucid.distributions._gamma import Beta, Chi2, Dirichlet, Exponential, Gamma
from lucid.distributions._location_scale import Cauchy, Gumbel, Laplace, Normal, StudentT, Uniform
from lucid.distributions._multivariate_normal import MultivariateNormal
from lucid.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PowerTransform,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    SoftplusTransform,
    StickBreakingTransform,
    TanhTransform,
    Transform,
    biject_to,
    identity_transform,
    transform_to,
)

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "Gamma",
    "Geometric",
    "Gumbel",
    "Independent",
    "IndependentTransform",
    "Laplace",
    "LogNormal",
    "LowerCholeskyTransform",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Poisson",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StickBreakingTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "biject_to",
    "constraints",
    "identity_transform",
    "kl_divergence",
    "register_kl",
    "transform_to",
    "transforms",
]
