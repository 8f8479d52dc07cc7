import numpy as np

import lucid
from lucid import nn
from lucid._compile.region import Region
from lucid._tensor.nesting import nested_tensors
from tests.support import noise


def tensor(seed, *shape, dtype="float32", grad=True):
    return lucid.Tensor(noise(seed, *shape, dtype=dtype), requires_grad=grad)


def passes(function, arguments, leaves=(), used=None):
    """The results and the leaves' gradients, for seeded draws. `used` picks among the results."""
    leaves = [x for x in (*nested_tensors(arguments), *leaves) if x.is_leaf]
    for leaf in leaves:
        leaf.grad = None
    lucid.random.seed(5)
    outputs = nested_tensors(function(*arguments))
    terms = [
        (out * lucid.Tensor(noise(at, *out.shape, dtype=out.data.dtype))).sum()
        for at, out in enumerate(outputs)
        if out.requires_grad and (used is None or at in used)
    ]
    if terms:
        sum(terms).backward()
    flags = np.array([x.requires_grad for x in outputs])
    return [flags, *[x.data.copy() for x in outputs], *[x.grad for x in leaves]]


def assert_same(actual, expected, tolerance=None):
    for one, other in zip(actual, expected, strict=True):
        assert (one is None) == (other is None)
        if other is not None:
            assert (one.shape, one.dtype) == (other.shape, other.dtype)
            rough = tolerance or (3e-4 if other.dtype == np.float32 else 1e-9)
            finite = other[np.isfinite(other)].astype(complex)
            np.testing.assert_allclose(one, other, rough, rough * abs(finite).max(initial=0.1))


def check(function, *arguments, leaves=(), used=None, tolerance=None):
    """Compare the captured call and a replayed one with eager, and return the compiled function."""
    if isinstance(function, nn.Module):
        leaves = list(function.parameters())
    compiled = lucid.compile(function, strict=True)
    expected = passes(function, arguments, leaves, used)
    for _ in range(2):
        assert_same(passes(compiled, arguments, leaves, used), expected, tolerance)
    return compiled


def plans_of(compiled):
    cache = getattr(compiled, "_compiled", compiled)._plans
    return [entry[0] for entry in cache.values() if entry]


def parts_of(compiled):
    """The regions of the latest plan, and the names of the ops that run by their own rules."""
    parts = [part for part, _ in plans_of(compiled)[-1].prepare()]
    regions = [part for part in parts if isinstance(part, Region)]
    return regions, [part.step.op.name for part in parts if not isinstance(part, Region)]


class NormCell(nn.Module):
    def __init__(self, inputs, hidden):
        super().__init__()
        self.ih, self.hh = nn.Linear(inputs, 4 * hidden), nn.Linear(hidden, 4 * hidden, bias=False)
        self.gate_norm, self.cell_norm = nn.LayerNorm(4 * hidden), nn.RMSNorm(hidden)
        self.hidden, self.forget_bias = hidden, 1.0

    def forward(self, x, state=None):
        h, c = state or [lucid.zeros(len(x), self.hidden, dtype=x.dtype)] * 2
        i, f, g, o = self.gate_norm(self.ih(x) + self.hh(h)).chunk(4, 1)
        c = (f + self.forget_bias).sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * self.cell_norm(c).tanh(), c


class Loop(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, x, state=None):
        outputs = []
        for step in x:
            state = self.cell(step, state)
            outputs.append(nested_tensors(state)[0])
        return lucid.stack(outputs), state
