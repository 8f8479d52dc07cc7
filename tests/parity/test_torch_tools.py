"""Data, files, distributions and function transforms of `lucid.torch`, against PyTorch's."""

import collections
import copy
import io
import pickle

import numpy as np
import pytest

import lucid.torch
from tests.parity.test_torch_optim import assert_same, in_both, plain

torch = pytest.importorskip("torch")
Pair = collections.namedtuple("Pair", "x y")


def noise(t, *shape, seed=0):
    return t.from_numpy(np.random.default_rng(seed).uniform(0.1, 0.9, shape).astype("f"))


def nesting(value):
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return [type(value).__name__, *map(nesting, parts)]
    return type(value).__name__


@pytest.mark.parametrize("batch_size", [2, None])
def test_collation(batch_size):
    def program(t):
        samples = [
            {"a": (i, i / 2, True), "b": Pair(np.ones(2) * i, np.int32(i)), "c": [t.ones(1), "s"]}
            for i in range(3)
        ]
        batches = list(t.utils.data.DataLoader(samples, batch_size))
        return batches, nesting(batches)

    in_both(program)


def test_data_sets_and_samplers():
    def program(t):
        data = t.utils.data
        whole = data.TensorDataset(noise(t, 7, 2), t.arange(7))
        sets = [whole, data.Subset(whole, [5, 1, 3]), whole + whole, data.StackDataset(a=whole)]
        loaders = [data.DataLoader(each, 2, drop_last=each is whole) for each in sets]
        share = data.DistributedSampler(whole, 3, 2, shuffle=False)
        loaders.append(data.DataLoader(whole, batch_sampler=data.BatchSampler(share, 2, False)))
        batches = [list(loader) for loader in loaders]
        sizes = list(map(len, [*loaders, *data.random_split(whole, [0.5, 0.3, 0.2])]))
        return batches, nesting(batches), sizes

    in_both(program)


@pytest.mark.parametrize(("writer", "reader"), [(lucid.torch, torch), (torch, lucid.torch)])
def test_files(writer, reader):
    def content(t):
        x = noise(t, 3, 4)
        tensors = [x, x, x.T, x[1, ::2], x[:0], x.sum(), x > 0.5, x.half(), (x * 9).long()]
        tensors += [t.nn.Parameter(x), x.double().requires_grad_(), np.float32(2).item()]
        return {"tensors": tensors, "others": [t.int8, x.shape, x.device, t.__version__, None]}

    def described(loaded):
        others = [(type(x).__name__.removeprefix("Torch"), str(x)) for x in loaded["others"]]
        traits = [(type(x).__name__, getattr(x, "requires_grad", 0)) for x in loaded["tensors"]]
        return plain([loaded["tensors"], traits, others[:3]])

    writer.save(content(writer), file := io.BytesIO())
    file.seek(0)
    with reader.serialization.safe_globals([reader.torch_version.TorchVersion]):
        loaded = reader.load(file, weights_only=True)
    assert_same(described(loaded), described(content(reader)))
    assert loaded["tensors"][0] is loaded["tensors"][1]


def squashed(t, loc, scale):
    D = t.distributions

    class Cube(D.Transform):
        domain = codomain = D.constraints.real
        bijective, sign = True, 1

        def _call(self, x):
            return x**3

        def _inverse(self, y):
            return y.sign() * y.abs() ** (1 / 3)

        def log_abs_det_jacobian(self, x, y):
            return (3 * x * x).log()

    class Squashed(D.TransformedDistribution):
        def __init__(self):
            self.loc = loc
            super().__init__(D.Normal(loc, scale), [Cube(), D.TanhTransform(cache_size=1)])

        @property
        def mean(self):
            return self.transforms[1](self.transforms[0](self.loc))

    return Squashed()


def own_family(t, rate):
    D = t.distributions

    class Decay(D.Distribution):
        arg_constraints, support = {"rate": D.constraints.positive}, D.constraints.positive
        has_rsample = True

        def __init__(self, rate):
            self.rate = rate
            super().__init__(rate.shape)

        def rsample(self, sample_shape=()):
            return -t.rand(self._extended_shape(sample_shape)).log() / self.rate

        def log_prob(self, value):
            self._validate_sample(value)
            return self.rate.log() - self.rate * value

    return Decay(rate)


FAMILIES = [
    lambda t, D, a, b: D.Normal(a, b),
    lambda t, D, a, b: D.normal.Normal(loc=0, scale=b).expand((4, 2, 3)),
    lambda t, D, a, b: D.Independent(D.Laplace(a, b), 1),
    lambda t, D, a, b: D.Beta(a, b),
    lambda t, D, a, b: D.Gamma(a, b),
    lambda t, D, a, b: D.LogNormal(a, b),
    lambda t, D, a, b: D.Uniform(-a, b + 1),
    lambda t, D, a, b: D.MultivariateNormal(a, scale_tril=t.diag_embed(b)),
    lambda t, D, a, b: D.MixtureSameFamily(D.Categorical(a[0]), D.Normal(a[1], b[0])),
    lambda t, D, a, b: D.HalfNormal(b),
    lambda t, D, a, b: D.HalfCauchy(b),
    lambda t, D, a, b: D.Weibull(a, b + 1),
    lambda t, D, a, b: D.Pareto(a / 9, b * 4),
    lambda t, D, a, b: D.InverseGamma(a * 4, b),
    lambda t, D, a, b: D.Kumaraswamy(a + 1, b + 1),
    lambda t, D, a, b: D.LogisticNormal(a[:, 1:], b[:, 1:]),
    lambda t, D, a, b: D.LowRankMultivariateNormal(a, b.T, a + b),
    lambda t, D, a, b: D.VonMises(a, b),
    lambda t, D, a, b: D.Weibull(a, b + 1).expand((4, 2, 3)),
    lambda t, D, a, b: D.RelaxedBernoulli(b[0, 0], a[0]).expand((2, 3)),
    lambda t, D, a, b: D.TransformedDistribution(
        D.Normal(a, 1), D.CumulativeDistributionTransform(D.Normal(0, b))
    ),
    lambda t, D, a, b: D.RelaxedBernoulli(b[0, 0], logits=a),
    lambda t, D, a, b: D.RelaxedOneHotCategorical(b[0, 0], a),
    lambda t, D, a, b: D.TransformedDistribution(
        D.Normal(a, 1), D.ComposeTransform([D.ExpTransform().inv.inv, D.AffineTransform(0, b)])
    ),
    lambda t, D, a, b: squashed(t, a, b),
    lambda t, D, a, b: D.Independent(own_family(t, a * b), 2),
    lambda t, D, a, b: D.TransformedDistribution(own_family(t, a), D.AffineTransform(0, b)),
]


def statistics(distribution):
    found = {}
    for name in ("mean", "variance", "stddev", "entropy"):
        try:
            value = getattr(distribution, name)
            found[name] = value() if name == "entropy" else value
        except NotImplementedError:
            pass
    return found


@pytest.mark.parametrize("make", FAMILIES)
def test_continuous_distributions(make):
    def program(t):
        a, b = (noise(t, 2, 3, seed=seed).requires_grad_() for seed in (1, 2))
        d, value = make(t, t.distributions, a, b), noise(t, 2, 3).softmax(-1)
        logs = d.log_prob(value)
        gradients = t.autograd.grad(logs.sum(), [a, b], materialize_grads=True)
        draw = d.rsample((2,)) if d.has_rsample else d.sample((2,))
        traits = d.batch_shape.numel(), d.event_shape, draw.shape, draw.requires_grad
        return logs, gradients, traits, statistics(d), d.support.check(value)

    in_both(program)


def test_discrete_distributions_and_divergences():
    def program(t):
        D, a, b = t.distributions, noise(t, 2, 3, seed=1), noise(t, 2, 3, seed=2)

        class Summed(D.Categorical):
            def log_prob(self, value):
                return super().log_prob(value).sum()

        p, q = D.Categorical(logits=a), Summed(b)
        moved = pickle.loads(pickle.dumps(copy.deepcopy(D.Normal(a, b))))
        moved.loc = b
        own = [own_family(t, x) for x in (a, b)]
        D.register_kl(*map(type, own))(lambda p, q: p.rate - q.rate)
        for refused in (lambda: D.Normal(a, -b), lambda: own_family(t, -a)):
            with pytest.raises(ValueError, match=r"scale|rate"):
                refused()
        return (
            *(p.probs, p.logits, q.log_prob(t.tensor([2, 0])), p.sample().dtype == t.int64),
            *(p.enumerate_support(), D.Bernoulli(a).logits, moved.cdf(a), p.param_shape),
            D.kl_divergence(p, q),
            D.kl.kl_divergence(D.Independent(moved, 1), D.Independent(D.Normal(a, a), 1)),
            D.kl_divergence(*[D.Independent(x, 1) for x in own]),
            D.biject_to(D.constraints.simplex)(a),
            D.transform_to(D.constraints.interval(-a, b)).inv(a * b),
        )

    in_both(program)


@pytest.mark.parametrize("use_reentrant", [True, False])
def test_checkpoint(use_reentrant):
    def program(t):
        __import__(f"{t.__name__}.utils.checkpoint")
        x, w = noise(t, 3).requires_grad_(), noise(t, 3, seed=1).requires_grad_()
        tools = t.utils.checkpoint
        y, label = tools.checkpoint(
            lambda a, n: (a * w * n, "s"), x, 2, use_reentrant=use_reentrant
        )
        tools.checkpoint_sequential([t.sin, t.exp, t.sin], 2, y, use_reentrant).sum().backward()
        return y, label, x.grad, w.grad

    in_both(program)


def test_function_transforms():
    def program(t):
        x, w, func = noise(t, 2, 3), noise(t, 3, seed=1).requires_grad_(), t.func

        def energy(row):
            return (row.sin() * row.roll(1)).sum()

        penalty = t.vmap(func.grad(lambda row: (row * w).square().sum()))(x).sum()
        value, pull_back = func.vjp(t.mul, x, x + 1)
        results = [
            t.vmap(lambda a, b: (a * b, {"s": a.sum()}), (1, None), (1, 0))(x, x[:, 0]),
            func.grad_and_value(lambda d: (energy(d["a"]), d["a"] * 2), has_aux=True)({"a": x[0]}),
            func.jacrev(t.outer, (0, 1))(x[0], x[1]),
            t.vmap(func.hessian(energy))(x),
            func.jvp(t.sin, (x,), (x,)),
            (value, pull_back(x)),
        ]
        untracked = [each.requires_grad for each in t.utils._pytree.tree_leaves(results)]
        return results, untracked, t.autograd.grad(penalty, w)

    in_both(program)
