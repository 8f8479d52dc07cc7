import numpy as np
import pytest

from bench.library import noise

VALUES = (2000, 2000)


def differentiate(leaves, loss):
    for leaf in leaves:
        leaf.grad = None
    loss.backward()
    return [loss, *(leaf.grad for leaf in leaves)]


@pytest.mark.row("150 ops on 8x8 tensors, forward and backward", target=1.8)
def test_chain(lib, measure):
    x, w, b = leaves = [lib.tensor(noise(seed, 8, 8), requires_grad=True) for seed in range(3)]

    def step():
        y = x
        for _ in range(30):
            y = ((y @ w + b) * 0.5).tanh() - x
        return differentiate(leaves, y.sum())

    measure(step)


@pytest.mark.row(
    "180 ops with sums, means and squares on 8x8 tensors, forward and backward", target=1.8
)
def test_chain_of_reductions(lib, measure):
    x = lib.tensor(noise(0, 8, 8), requires_grad=True)

    def step():
        y = x
        for _ in range(30):
            y = (x - y.mean()).square() * y.sum(0).tanh()
        return differentiate([x], y.sum())

    measure(step)


@pytest.mark.row(
    "MLP 784-128-10 step, batch 64", target=3.5, peers=["torch:fused", "torch:foreach"]
)
def test_mlp_step(lib, measure):
    nn = lib.nn
    model = lib.fill(nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)))
    parameters = list(model.parameters())
    settings = {lib.variant: True} if lib.variant else {}
    optimizer = lib.module.optim.Adam(parameters, lr=1e-5, **settings)
    clip = nn.utils.clip_grad_norm if lib.is_lucid else nn.utils.clip_grad_norm_
    x, labels = lib.tensor(noise(9, 64, 784)), lib.tensor(np.arange(64) % 10)

    def step():
        optimizer.zero_grad()
        loss = lib.functional.cross_entropy(model(x), labels)
        loss.backward()
        clip(parameters, 1.0)
        optimizer.step()
        return loss

    measure(step)


@pytest.mark.row(
    "MLP 1-32-32-1 step with a loss on its second derivative, batch 128",
    target=1.5,
    peers=["torch:fused", "torch:foreach"],
)
def test_second_derivative_step(lib, measure):
    nn = lib.nn
    layers = nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1)
    model = lib.fill(nn.Sequential(*layers))
    settings = {lib.variant: True} if lib.variant else {}
    optimizer = lib.module.optim.Adam(model.parameters(), lr=1e-7, **settings)
    x = lib.tensor(noise(9, 128, 1), requires_grad=True)

    def slope(values):
        found = lib.module.autograd.grad(values.sum(), x, create_graph=True)
        return found if lib.is_lucid else found[0]

    def step():
        optimizer.zero_grad()
        u = model(x)
        loss = ((slope(slope(u)) + u - 1) ** 2).mean()
        loss.backward()
        optimizer.step()
        return loss

    measure(step)


TINY = {
    "reshape": lambda x, join: x.reshape(4, 16),
    "x[i]": lambda x, join: x[2],
    "unsqueeze": lambda x, join: x.unsqueeze(0),
    "concatenate": lambda x, join: join([x, x]),
    "cast": lambda x, join: x.double(),
}


@pytest.mark.row("100 calls on an 8x8 tensor that needs a gradient", target=1)
@pytest.mark.parametrize("case", TINY)
def test_tiny(lib, measure, case):
    x, call = lib.tensor(noise(0, 8, 8), requires_grad=True), TINY[case]
    join = lib.module.concatenate if lib.is_lucid else lib.module.cat

    def calls():
        for _ in range(100):
            out = call(x, join)
        return out

    measure(calls)


# The second operand's shape, if there is one, and the expression.
ELEMENTWISE = {
    "a + b": (VALUES, lambda a, b: a + b),
    "a * b": (VALUES, lambda a, b: a * b),
    "a / b": (VALUES, lambda a, b: a / b),
    "a * row": ((2000,), lambda a, b: a * b),
    "a + column": ((2000, 1), lambda a, b: a + b),
    "a + b.T": (VALUES, lambda a, b: a + b.T),
    "a ** 2": (None, lambda a: a**2),
    "a ** 1.7": (None, lambda a: a**1.7),
    "exp": (None, lambda a: a.exp()),
    "log": (None, lambda a: a.log()),
    "sqrt": (None, lambda a: a.sqrt()),
    "sin": (None, lambda a: a.sin()),
    "tanh": (None, lambda a: a.tanh()),
    "sigmoid": (None, lambda a: a.sigmoid()),
    "erf": (None, lambda a: a.erf()),
    "clip": (None, lambda a: a.clip(1.0, 2.0)),
    "masked_fill": (None, lambda a: a.masked_fill(a > 2, 0.0)),
    "sum": (None, lambda a: a),
    "sum of rows": (None, lambda a: a.sum(1)),
    "mean of columns": (None, lambda a: a.mean(0)),
    "std": (None, lambda a: a.std(1)),
    "max": (None, lambda a: a.max()),
    "logsumexp": (None, lambda a: a.logsumexp(1)),
}


@pytest.mark.row("4 million values, forward, sum and backward", target=1)
@pytest.mark.parametrize("case", ELEMENTWISE)
def test_elementwise(lib, measure, case):
    second, expression = ELEMENTWISE[case]
    shapes = [VALUES, second] if second else [VALUES]
    leaves = [lib.tensor(noise(i, *shape) + 1.5, True) for i, shape in enumerate(shapes)]
    measure(lambda: differentiate(leaves, expression(*leaves).sum()))


@pytest.mark.row("batched matmul, forward and backward")
@pytest.mark.parametrize(
    "shapes",
    [
        ((8, 6, 197, 64), (8, 6, 64, 197)),
        ((256, 16, 16), (256, 16, 16)),
        ((16, 100, 256), (256, 250)),
    ],
    ids=str,
)
def test_batched_matmul(lib, measure, shapes):
    a, b = leaves = [lib.tensor(noise(i, *shape) + 1, True) for i, shape in enumerate(shapes)]
    measure(lambda: differentiate(leaves, (a @ b).mean()))


@pytest.mark.row("loop over x[t] of (length, 32, 64), forward and backward", target=1)
@pytest.mark.parametrize("length", [125, 250, 500, 1000])
def test_loop_over_slices(lib, measure, length):
    x = lib.tensor(noise(1, length, 32, 64) + 1, requires_grad=True)

    def step():
        total = x[0]
        for t in range(1, length):
            total = total + x[t]
        return differentiate([x], total.sum())

    measure(step)
