"""Small ops and second derivatives through `lucid.torch`, where the cost is that of the calls."""

import numpy as np
import pytest

from bench.library import noise
from bench.test_torch_layer import FUSED, filled


def gated(torch, y, w, b):
    keep, new = (y @ w + b).chunk(2, dim=1)
    gate = torch.sigmoid(keep)
    return torch.cat([gate * new.tanh(), (1 - gate) * y[:, :4]], dim=1)


def attending(torch, y, w, b):
    heads = (y @ w).view(8, 2, 4).transpose(0, 1)
    scores = torch.bmm(heads, heads.transpose(1, 2)).masked_fill(b > 0.5, -1e4)
    return (scores.softmax(dim=-1) @ heads).permute(1, 0, 2).reshape(8, 8) + b


def picking(torch, y, w, b):
    best, where = y.max(dim=1, keepdim=True)
    mixed = torch.where(y > 0, y, w).clamp(-1, 1) + w.gather(1, where) - best
    return torch.stack([mixed, b]).mean(0)


ROUNDS = {
    "arithmetic": lambda torch, y, w, b: ((y @ w + b) * 0.5).tanh() - w,
    "reductions": lambda torch, y, w, b: (w - y.mean()).pow(2) * y.sum(0).tanh() + b,
    "gates": gated,
    "attention": attending,
    "picking": picking,
    "einsum": lambda torch, y, w, b: torch.einsum("ij,kj->ik", y, w).sin() + b,
}


@pytest.mark.row("lucid.torch: small ops on 8x8 tensors, forward and backward", target=1)
@pytest.mark.parametrize("case", ROUNDS)
def test_chain(torch, measure, case):
    leaves = [torch.tensor(noise(seed, 8, 8) / 4, requires_grad=True) for seed in range(3)]
    leaves[2].data[:, 0] += 1

    def step():
        y, w, b = leaves
        w.grad = y.grad = b.grad = None
        for _ in range(20):
            y = ROUNDS[case](torch, y, w, b)
        y.sum().backward()
        return y.detach().numpy(), w.grad.numpy()

    measure(step)


@pytest.mark.row("lucid.torch: small ops on 8x8 tensors, without gradients", target=1)
@pytest.mark.parametrize("case", ["arithmetic", "gates", "in place"])
def test_chain_without_gradients(torch, measure, case):
    x, w, b = [torch.tensor(noise(seed, 8, 8) / 4) for seed in range(3)]

    def updated(torch, y, w, b):
        y.mul_(0.9).add_(w, alpha=0.1).addcmul_(w, b, value=0.5)
        y[0] = 0.5
        return torch.zeros_like(y).copy_(y)

    def step():
        y, once = x.clone(), ROUNDS.get(case, updated)
        for _ in range(20):
            y = once(torch, y, w, b)
        return y.numpy()

    measure(step)


@pytest.mark.row(
    "lucid.torch: MLP step with a loss on its second derivative (batch, width)",
    target=1.2,
    peers=FUSED,
)
@pytest.mark.parametrize("sizes", [(128, 32), (300, 50)], ids=str)
def test_second_derivative_step(lib, torch, measure, sizes):
    nn, (batch, width) = torch.nn, sizes
    layers = nn.Linear(2, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()
    model = filled(torch, nn.Sequential(*layers, nn.Linear(width, 1)))
    optimizer = torch.optim.Adam(model.parameters(), 1e-7, fused=lib.variant == "fused" or None)
    x = torch.tensor(noise(9, batch, 2), requires_grad=True)

    def slope(values):
        return torch.autograd.grad(values, x, torch.ones_like(values), create_graph=True)[0]

    def step():
        optimizer.zero_grad()
        u = model(x)
        first = slope(u)
        loss = ((first[:, 1:] + u * first[:, :1] - 0.1 * slope(first[:, 0])[:, :1]) ** 2).mean()
        loss.backward()
        optimizer.step()
        return np.array(loss.item())

    measure(step)
