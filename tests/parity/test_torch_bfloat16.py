"""bfloat16 tensors of `lucid.torch`, against PyTorch's."""

import copy
import io

import numpy as np
import pytest

import lucid.torch

torch = pytest.importorskip("torch")
EDGES = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, 3.4e38, -np.inf, np.nan, 1e-40, -0.0]

EXPRESSIONS = """
t.tensor(EDGES).bfloat16()
t.tensor(EDGES, dtype=t.bfloat16)
x.to(t.bfloat16), x.to("cpu", dtype=t.bfloat16), x.type(t.bfloat16), x.to(b), x.type_as(b), x
b.float().mul_(2), b.to(t.float32).mul_(2), b.double(), b.long(), b.to(x), b.type_as(x), b
b.bfloat16() is b, b.to("cpu") is b, b.to(t.bfloat16) is b, b.to(t.bfloat16, copy=True) is b
b * 3.4445, 1 / b, -b, b + b.T, b / (b.norm() + 1e-7), b.abs().sqrt(), b > 0
b + x, b * x[0, 0], b[0, 0] * x, b[0, 0] * x[0, 0], b + x.half(), b * x.long(), t.cat([b, x])
b @ b.mT, t.addmm(b, b, b, beta=0.3, alpha=2.1), b.sum(0), b.sum(dtype=t.float32), b.max(1)
b.view(-1), b.view_as(x), x.view_as(b), b.expand(2, 4, 4), b[1:, 0], b.data, b.detach(), [*b]
t.zeros_like(b), t.ones_like(x, dtype=t.bfloat16), t.ones_like(b, dtype=t.float), b.new_ones(2)
t.full((2,), 0.1, dtype=t.bfloat16), t.eye(2, dtype=t.bfloat16), copy.deepcopy(b)
b.T.mul_(0.9), b.lerp_(b * 2, 0.25), b.__iadd__(x), x.add_(b, alpha=2), b.copy_(x), b
b.__setitem__(0, 0.1), x.__setitem__(1, b[0]), t.mul(b, 0.3, out=b), x, b
t._foreach_add_([b], [x]) and b
b.shape, b.size(-1), b.ndim, len(b), b.numel(), b[0, 0].item(), b.is_floating_point(), b.itemsize
"""


def evaluated(t, source):
    x = t.from_numpy(np.random.default_rng(0).standard_normal((4, 4)).astype("f"))
    names = {"t": t, "x": x, "b": (x * 1.3).bfloat16(), "copy": copy, "EDGES": EDGES}
    return described(t, eval(source, names))


def described(t, value):
    if isinstance(value, t.Tensor):
        return f"{value.dtype} {value.double().tolist()}"
    return [described(t, x) for x in value] if isinstance(value, tuple | list) else value


@pytest.mark.parametrize("source", EXPRESSIONS.strip().splitlines())
def test_the_same_bits(source):
    assert evaluated(lucid.torch, source) == evaluated(torch, source)


@pytest.mark.parametrize(
    "use",
    [
        lambda b: b.float().requires_grad_().bfloat16(),
        lambda b: b.requires_grad_(),
        lambda b: b.mul_(b.float().requires_grad_()),
        lambda b: lucid.torch.nn.Parameter(b),
        lambda b: setattr(b.float(), "data", b),
        lambda b: b.view(lucid.torch.int16),
        lambda b: b.numpy(),
        lambda b: lucid.torch.save(b, io.BytesIO()),
        lambda b: b.float().sum(dtype=b.dtype),
    ],
)
def test_refusals(use):
    with pytest.raises(NotImplementedError, match="bfloat16"):
        use(lucid.torch.ones(2).bfloat16())
