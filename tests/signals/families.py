"""One distribution of each kind, for any library's `distributions` and a source of parameters."""

import numpy as np

from tests.support import noise


class Parameters:
    """Makes leaves with `make`, and lists them."""

    def __init__(self, make, seed=0):
        self.make, self.seed, self.leaves = make, seed, []

    def __call__(self, low=-1, high=1, shape=(3,), shaped=lambda x: x):
        values = low + (high - low) * (noise(self.seed + len(self.leaves), *shape) + 1) / 2
        self.leaves.append(self.make(shaped(values)))
        return self.leaves[-1]


def definite(x):
    return x @ x.mT + np.eye(x.shape[-1])


def flow(d, p):
    steps = [d.AffineTransform(p(), p(-2, -1)), d.SoftplusTransform(), d.PowerTransform(p(1, 2))]
    return d.TransformedDistribution(d.Normal(p(shape=()), p(0.5, 1, ())), steps)


FAMILIES = {
    **{
        name: lambda d, p, name=name: getattr(d, name)(p(), p(0.5, 2))
        for name in ("Normal", "Laplace", "Cauchy", "Gumbel")
    },
    "LogNormal": lambda d, p: d.LogNormal(p(), p(0.2, 0.5)),
    "StudentT": lambda d, p: d.StudentT(p(7, 12), p(shape=(2, 1)), 2.0),
    "Uniform": lambda d, p: d.Uniform(p(-0.2, 0.3), p(0.8, 3)),
    "Gamma": lambda d, p: d.Gamma(p(0.3, 4), p(0.5, 2)),
    "Chi2": lambda d, p: d.Chi2(p(1, 9)),
    "Exponential": lambda d, p: d.Exponential(p(0.5, 2)),
    "Beta": lambda d, p: d.Beta(p(0.5, 4), p(1, 3)),
    "Dirichlet": lambda d, p: d.Dirichlet(p(0.5, 4, (2, 3))),
    "Bernoulli": lambda d, p: d.Bernoulli(p(0.1, 0.9)),
    "Bernoulli of logits": lambda d, p: d.Bernoulli(logits=p(-3, 3)),
    "Binomial": lambda d, p: d.Binomial(7, logits=p()),
    "NegativeBinomial": lambda d, p: d.NegativeBinomial(p(0.5, 6), p(0.2, 0.7)),
    "Geometric": lambda d, p: d.Geometric(p(0.2, 0.8)),
    "Poisson": lambda d, p: d.Poisson(p(0.5, 20)),
    "Categorical": lambda d, p: d.Categorical(p(0.1, 2, (2, 3, 5))),
    "Categorical of logits": lambda d, p: d.Categorical(logits=p(shape=(4,))),
    "OneHotCategorical": lambda d, p: d.OneHotCategorical(logits=p(shape=(2, 4))),
    "Multinomial": lambda d, p: d.Multinomial(6, p(0.1, 1, (2, 4))),
    "covariance": lambda d, p: d.MultivariateNormal(
        p(shape=(2, 3)), p(shape=(3, 3), shaped=definite)
    ),
    "precision": lambda d, p: d.MultivariateNormal(p(), None, p(shape=(2, 3, 3), shaped=definite)),
    "scale_tril": lambda d, p: d.MultivariateNormal(
        p(shape=(2, 4, 3)), scale_tril=p(0.5, 1, (2, 1, 3, 3)).tril()
    ),
    "Independent": lambda d, p: d.Independent(d.Normal(p(shape=(2, 3)), p(0.5, 2)), 1),
    "mixture": lambda d, p: d.MixtureSameFamily(
        d.Categorical(logits=p(shape=(2, 3))), d.Normal(p(-3, 3, (2, 3)), 0.5)
    ),
    "mixture of vectors": lambda d, p: d.MixtureSameFamily(
        d.Categorical(p(0.1, 1)), d.Dirichlet(p(1, 5, (3, 2)))
    ),
    "flow": flow,
    "squashed": lambda d, p: d.TransformedDistribution(
        d.Normal(p(), 0.5), [d.TanhTransform(1), d.SigmoidTransform()]
    ),
    "sticks": lambda d, p: d.TransformedDistribution(
        d.Normal(p(shape=(2, 3)), 1), d.StickBreakingTransform()
    ),
}
