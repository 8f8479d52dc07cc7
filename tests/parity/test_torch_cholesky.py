"""Derivatives of the Cholesky routines of `lucid.torch`, also for the entries that are not read."""

import numpy as np
import pytest

import lucid.torch

torch = pytest.importorskip("torch")

ROUTINES = {
    "cholesky": lambda t, a, b, upper: t.linalg.cholesky(a, upper=upper),
    "inverse": lambda t, a, b, upper: t.cholesky_inverse(a, upper),
    "solve": lambda t, a, b, upper: t.cholesky_solve(b, a, upper),
}


def derivatives(t, routine, upper, is_complex):
    random = np.random.default_rng(0)

    def noise(*shape):
        values = random.normal(size=shape)
        return values + 1j * random.normal(size=shape) if is_complex else values

    root = noise(2, 3, 3)
    a = t.tensor(root @ root.conj().mT + 3 * np.eye(3), requires_grad=True)
    b = t.tensor(noise(4, 1, 3, 2), requires_grad=True)
    found = [ROUTINES[routine](t, a, b, upper)]
    for _ in range(3):
        out = found[-1]
        inputs = [b, a] if routine == "solve" else [a]
        found += t.autograd.grad(out, inputs, t.tensor(noise(*out.shape)), create_graph=True)
    return [x.detach().resolve_conj().numpy() for x in found]


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("routine", ROUTINES)
def test_three_orders_of_derivatives(routine, upper, is_complex):
    ours, theirs = [derivatives(t, routine, upper, is_complex) for t in (lucid.torch, torch)]
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, 1e-8, 1e-10)
