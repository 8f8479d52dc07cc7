import contextlib
import math
import pickle

import numpy as np
import pytest

import lucid
from lucid import distributions as d
from lucid.autograd import grad
from lucid.random import Generator
from tests.signals.families import FAMILIES, Parameters
from tests.support import as_array, assert_close, leaf, noise

each_family = pytest.mark.parametrize("name", FAMILIES)


def made(name, dtype="float64", seed=0):
    return FAMILIES[name](d, Parameters(lambda x: leaf(x.astype(dtype)), seed))


def assert_mean(draws, expected):
    """Within five standard errors."""
    values = as_array(draws).astype(float)
    assert np.all(
        abs(values.mean(0) - as_array(expected)) <= 5 * values.std(0) / len(values) ** 0.5 + 1e-5
    )


@each_family
def test_draws_agree_with_the_formulas(name, dtype):
    p, q = made(name, dtype), made(name, dtype, 50)
    x = p.sample((8000,), generator=Generator(0))
    logs = p.log_prob(x)
    assert not x.requires_grad
    assert (x.shape, logs.data.dtype) == ((8000, *p.batch_shape, *p.event_shape), dtype)
    assert logs.isfinite().all()
    with contextlib.suppress(NotImplementedError):
        if p.mean.isfinite().all():
            assert_mean(x, p.mean)
            assert_mean((x - p.mean).square(), p.variance)
    with contextlib.suppress(NotImplementedError):
        assert_mean(-logs, p.entropy())
    with contextlib.suppress(NotImplementedError):
        assert_mean(p.cdf(x) < 0.3, lucid.tensor(0.3))
        assert_close(p.cdf(p.icdf(0.3)), np.full(p.batch_shape, 0.3))
    with contextlib.suppress(NotImplementedError):
        if (divergence := d.kl_divergence(p, q)).isfinite().all():
            assert_mean(logs - q.log_prob(x), divergence)


@each_family
def test_an_expanded_copy_is_the_same_distribution(name):
    with lucid.no_grad():
        p = made(name)
        wide = pickle.loads(pickle.dumps(p)).expand((5, *p.batch_shape))
    x = wide.sample((2,), generator=Generator(1))
    assert x.shape == (2, 5, *p.batch_shape, *p.event_shape)
    assert_close(wide.sample((2,), generator=Generator(1)), x, 0)
    assert_close(wide.log_prob(x), p.log_prob(x))
    assert wide.log_prob(x[0, 0]).shape == wide.batch_shape
    assert p.log_prob(p.sample((0,))).shape == (0, *p.batch_shape)


def test_a_gamma_draws_gradients_are_those_of_its_quantile():
    referee = pytest.importorskip("scipy.special")
    a = leaf(np.geomspace(0.1, 1e5, 200))
    x = d.Gamma(a, 1.0).rsample(generator=Generator(0))
    level, step = referee.gammainc(a.data, x.data), a.data * 1e-4
    above, below = (referee.gammaincinv(a.data + by, level) for by in (step, -step))
    for create_graph in (False, True):
        slope = grad(x.sum(), a, retain_graph=True, create_graph=create_graph)
        np.testing.assert_allclose(as_array(slope), (above - below) / (2 * step), 1e-4)
    bend = (above - 2 * x.data + below) / step**2
    np.testing.assert_allclose(grad(slope.sum(), a), bend, 1e-3, 1e-4)


@pytest.mark.parametrize(
    "family", [d.Gamma, d.Beta, d.StudentT, lambda a, b: d.Dirichlet(lucid.stack([a, a + b], -1))]
)
@pytest.mark.parametrize("value", [0.3, 9.0])
def test_implicit_gradients_are_unbiased(family, value):
    a = leaf(np.full(8000, value + 6 * (family is d.StudentT)))
    p = family(a, 2.0)
    drawn = grad(p.rsample(generator=Generator(0)).square().sum(), a, retain_graph=True)
    assert_mean(drawn, grad((p.variance + p.mean.square()).sum(), a)[0])


def test_tiny_concentrations_give_corners_and_finite_gradients():
    a = leaf(np.full((2000, 3), 1e-4, "float32"))
    x = d.Dirichlet(a).rsample(generator=Generator(0))
    assert (x.max(-1) > 0.99).float().mean() > 0.99
    assert d.Dirichlet(a).log_prob(x).isfinite().all()
    assert np.isfinite(grad(x[:, 0].sum(), a)).all()


@pytest.mark.parametrize("precision", ["float16", "float32", "float64"])
@pytest.mark.parametrize("family", [d.Categorical, d.OneHotCategorical])
def test_a_class_with_a_logit_of_minus_infinity(family, precision):
    logits, others = (leaf(np.array([-np.inf, 0, -np.inf, x, -np.inf], precision)) for x in (0, 1))
    p, q = family(logits=logits), family(logits=others)
    entropy, divergence = p.entropy(), d.kl_divergence(p, q)
    assert entropy.item() == pytest.approx(math.log(2), 2e-3)
    assert divergence.item() == pytest.approx(math.log(math.cosh(0.5)), 1e-2)
    x = p.sample((100_000,), generator=Generator(0))
    assert set((x if x.ndim == 1 else x.argmax(-1)).tolist()) == {1, 3}
    (entropy + divergence + p.log_prob(x[0])).backward()
    assert np.isfinite([logits.grad, others.grad]).all()
    assert d.kl_divergence(family(logits=np.zeros(5, precision)), q).item() == math.inf


def test_a_certain_bernoulli():
    p = d.Bernoulli(logits=(logits := leaf([-np.inf, np.inf])))
    terms = [p.entropy(), p.log_prob([0, 1]), d.kl_divergence(p, p)]
    assert [x.tolist() for x in terms] == [[0, 0]] * 3
    assert p.sample((1000,)).sum(0).tolist() == [0, 1000]
    assert grad(sum(terms).sum(), logits).tolist() == [0, 0]


def test_drawing_first_does_not_cut_the_graph():
    p = d.Categorical(logits=leaf([0.0, 1.0]))
    p.sample()
    assert p.probs.requires_grad


def test_a_mixture_scores_a_value_that_only_one_component_has():
    p = d.MixtureSameFamily(d.Categorical([1, 3]), d.Uniform([0, 2], [1, 4]))
    assert_close(p.log_prob([0.5, 3]).exp(), [1 / 4, 3 / 8])


@pytest.mark.parametrize("name", ["real_vector", "positive", "unit_interval", "simplex"])
def test_bijections_and_their_jacobians(name):
    constraint, x = getattr(d.constraints, name), leaf(noise(1, 3))
    y = (transform := d.biject_to(constraint))(x)
    assert constraint.check(y).all()
    assert_close(transform.inv(y), x)
    rows = [grad(y[i], x, retain_graph=True) for i in range(3)]
    assert transform.log_abs_det_jacobian(x, y).sum().item() == pytest.approx(
        np.linalg.slogdet(rows)[1]
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: d.Normal(0, [1, -2]), r"scale of Normal must be in greater_than\(0\), got -2"),
        (lambda: d.Normal([0, 0], [1, 1, 1]), "loc and scale must broadcast together"),
        (lambda: d.Poisson(1).log_prob(0.5), "value of Poisson must be in integer_interval"),
        (lambda: d.Bernoulli(0.5, 0.0), "exactly one of probs, logits"),
        (lambda: d.Categorical([-1, -2]), "probs of Categorical must be in simplex"),
        (lambda: d.Geometric(0.0), "probs of Geometric must be in"),
        (lambda: d.Uniform(1, 1), "low must be less than high"),
        (lambda: d.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "must be in positive_definite"),
        (lambda: d.Dirichlet([1, 1]).log_prob([1.0]), "must end with the event_shape"),
        (lambda: d.Normal([0, 0], 1).expand((3,)), "batch_shape must be one that"),
        (lambda: d.Poisson(1).rsample(), "Poisson has no rsample"),
        (lambda: d.kl_divergence(d.Poisson(1), d.Normal(0, 1)), "no kl_divergence for Poisson"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, NotImplementedError), match=message):
        call()


@pytest.mark.parametrize(("dtype", "far"), [("float16", 1e3), ("float32", 1e25)])
def test_heavy_tails_have_a_density_where_the_square_overflows(dtype, far):
    one = lucid.ones((), dtype=dtype)
    for tails in d.Cauchy(one * 0, one), d.StudentT(one):
        x = lucid.tensor(far, dtype=dtype, requires_grad=True)
        density = tails.log_prob(x)
        assert density.item() == pytest.approx(-math.log(math.pi * far**2), rel=2e-3)
        assert grad(density, x) * far == pytest.approx(-2, rel=5e-3)
