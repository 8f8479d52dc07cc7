import itertools

import numpy as np
import pytest

import lucid
from tests.signals.families import FAMILIES, Parameters
from tests.support import as_array, leaf

torch = pytest.importorskip("torch")


def both(name, seed=0):
    makers = [(lucid, leaf), (torch, lambda x: torch.tensor(x, requires_grad=True))]
    sources = [(library.distributions, Parameters(make, seed)) for library, make in makers]
    return [FAMILIES[name](*source) for source in sources], [made for _, made in sources]


def assert_same(ours, theirs, what):
    np.testing.assert_allclose(
        as_array(ours), as_array(theirs), 1e-7, 1e-9, err_msg=what, strict=True
    )


def assert_same_gradients(results, *sources):
    for result in results:
        result.sum().backward()
    for ours, theirs in sources:
        for one, other in zip(ours.leaves, theirs.leaves, strict=True):
            assert_same(
                *[np.zeros(x.shape) if x.grad is None else x.grad for x in (one, other)], "gradient"
            )


@pytest.mark.parametrize("name", FAMILIES)
def test_formulas(name):
    (ours, theirs), sources = both(name)
    assert (ours.batch_shape, ours.event_shape) == (theirs.batch_shape, theirs.event_shape)
    assert ours.has_rsample == theirs.has_rsample
    x = ours.sample((4, 1), generator=lucid.random.Generator(0)).numpy()
    assert_same(x[:0], theirs.sample((4, 1))[:0], "the shape and dtype of a sample")
    calls = {
        "entropy": (),
        "enumerate_support": (),
        "cdf": (x,),
        "icdf": (np.array([[0.1], [0.7]])[..., None],),
    }
    for what in ("mean", "mode", "variance", "stddev", *calls, *theirs.arg_constraints):
        try:
            expected = getattr(theirs, what)
            expected = expected(*map(torch.tensor, calls[what])) if what in calls else expected
        except NotImplementedError:
            continue
        if (name, what) == ("Multinomial", "entropy"):
            continue
        found = getattr(ours, what)
        assert_same(found(*calls[what]) if what in calls else found, expected, what)
    results = ours.log_prob(x), theirs.log_prob(torch.tensor(x))
    assert_same(*results, "log_prob")
    assert_same_gradients(results, sources)


def test_divergences():
    compared = set()
    singles = [name for name in FAMILIES if both(name)[0][0].batch_shape == (3,)]
    for first, second in {
        *itertools.product(singles, singles),
        *zip(FAMILIES, FAMILIES, strict=True),
    }:
        (ps, p_sources), (qs, q_sources) = both(first), both(second, 50)
        try:
            expected = torch.distributions.kl_divergence(ps[1], qs[1])
            found = lucid.distributions.kl_divergence(ps[0], qs[0])
        except NotImplementedError:
            continue
        assert_same(found, expected, f"{first} from {second}")
        if np.isfinite(found.data).all():
            assert_same_gradients((found, expected), p_sources, q_sources)
        compared.add((first, second))
    assert len(compared) > 60
