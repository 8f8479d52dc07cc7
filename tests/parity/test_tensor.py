"""Expression graphs, dtype promotion and complex gradients against PyTorch."""

import itertools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lucid
from tests.support import as_array, assert_close, noise

torch = pytest.importorskip("torch")


def written(a, b):
    out = a * 1
    out[1:, 0] = b[0, :2]
    out[0] += b[2]
    out.T[2].mul_(3)
    return out


# Each makes a (3, 3) tensor from two others, for either library `m`.
STEPS = [
    lambda m, a, b: a + b,
    lambda m, a, b: a - b[0],
    lambda m, a, b: a * b.sum(1, keepdims=True).tanh(),
    lambda m, a, b: a / (b * b + 1),
    lambda m, a, b: (a @ b.T).sin(),
    lambda m, a, b: m.maximum(a, b),
    lambda m, a, b: m.where(a > b.mean(), a, -b),
    lambda m, a, b: a[[2, 0, 2]] + b.clip(-0.5, 0.5),
    lambda m, a, b: m.concatenate([a[:, :1], b[:, 1:]], 1),
    lambda m, a, b: m.stack([*a.unbind(1)[:2], b.diagonal()]),
    lambda m, a, b: a.cumsum(0).erf() + b.logsumexp(0),
    lambda m, a, b: a.sigmoid() ** b.abs().log1p(),
    lambda m, a, b: a.reshape(9).roll(2).reshape(3, 3) * b.max().cos(),
    lambda m, a, b: a.tril() + b.flip((0,)).std(1),
    lambda m, a, b: written(a, b),
]


def assert_same_gradients(function, arrays, tolerance=1e-9):
    results = []
    for library in (lucid, torch):
        leaves = [library.tensor(x.copy(), requires_grad=True) for x in arrays]
        out = function(library, *leaves)
        out.sum().backward()
        results.append([out, *[x.grad for x in leaves]])
    for ours, theirs in zip(*results, strict=True):
        theirs = theirs.detach().resolve_conj().numpy()
        np.testing.assert_allclose(as_array(ours), theirs, tolerance, tolerance, strict=True)


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.sampled_from(STEPS), st.integers(0, 99), st.integers(0, 99)),
        min_size=3,
        max_size=12,
    )
)
def test_random_expression_graph(steps):
    def evaluate(library, *leaves):
        values = list(leaves)
        for step, first, second in steps:
            a, b = values[first % len(values)], values[second % len(values)]
            # The offsets keep rounding from deciding a comparison.
            values.append(step(library, a, b) + library.tensor(noise(len(values), 3, 3)))
        return values[-1] * 2 + sum(values)

    assert_same_gradients(evaluate, [noise(seed, 3, 3) for seed in (100, 101)])


@pytest.mark.parametrize("combine", [operator.add, operator.truediv])
def test_dtype_promotion(combine):
    dtypes = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]
    arrays = [np.ones(shape, dtype) for dtype in dtypes for shape in [(), (2,)]]
    for a, b in itertools.product(arrays, [*arrays, True, 2, 2.5]):
        ours, theirs = [
            combine(m.tensor(a), m.tensor(b) if isinstance(b, np.ndarray) else b)
            for m in (lucid, torch)
        ]
        assert ours.data.dtype == theirs.numpy().dtype, (a, b)
        assert_close(ours, theirs)


def svd_product(m, a):
    u, s, vh = m.linalg.svd(a, full_matrices=False)
    return (u * s.cos()) @ vh


@pytest.mark.parametrize(
    "function",
    [
        lambda m, z, x: z * x / (z + 2) - z.exp().sin() + z**2 * z.sqrt(),
        lambda m, z, x: (z @ (x * 1j))[[0, 0]].mean(0) + z.std() + z.prod(),
        lambda m, z, x: m.linalg.inv(z) * m.linalg.det(z + x) + m.linalg.solve(z, z.T),
        lambda m, z, x: m.linalg.pinv(z[:2] + x[0]),
        lambda m, z, x: m.concatenate(m.linalg.qr(z[:2] + x[0]), 1),
        lambda m, z, x: svd_product(m, z[:2] + x[0]) + svd_product(m, z[:, :2]).T,
        lambda m, z, x: (
            m.linalg.eig(x - x.T + m.tensor(np.diag([0.1, 0.2, 0.3])))[0].abs().max() * z
        ),
        lambda m, z, x: m.linalg.eig(z + x)[1].abs().sum(0).max(),
        lambda m, z, x: m.linalg.cholesky(x @ x.T + m.tensor(np.eye(3) + 0j)) * z,
    ],
)
def test_complex_gradients(function):
    z, x = noise(1, 3, 3) + 1j * noise(2, 3, 3), noise(3, 3, 3)
    assert_same_gradients(lambda m, z, x: (function(m, z, x) + (1 + 2j)).abs(), [z, x])


def test_dlpack_shares_memory_with_pytorch():
    x = lucid.zeros(2, 3)
    torch.from_dlpack(x.T)[2, 0] = 5
    assert x[0, 2] == 5
