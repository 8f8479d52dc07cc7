"""Scans and the CRF, against packages in pure PyTorch: mambapy, minGRU-pytorch and pytorch-crf.

Shapes begin with batch, steps and width.
"""

import numpy as np
import pytest

from bench.library import as_array, noise

SHAPES = [(16, 256, 64), (5, 1000, 100), (8, 256, 256)]
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def training_step(lib, forward, leaves):
    """`forward()` and its backward pass. The first leaf's gradient is compared too."""
    weights = lib.tensor(noise(9, *forward().shape))

    def step():
        for leaf in leaves:
            leaf.grad = None
        out = forward()
        out.backward(gradient=weights)
        return out, leaves[0].grad

    return step


def scan(lib, a, b):
    if lib.is_lucid:
        return lib.module.linear_scan(a, b, 1)
    if lib.variant == "mambapy":
        return pytest.importorskip("mambapy.pscan").pscan(a[..., None, :], b[..., None, :])[:, :, 0]
    states = [0]
    for factor, term in zip(a.unbind(1), b.unbind(1), strict=True):
        states.append(term.addcmul(factor, states[-1]) if len(states) > 1 else term)
    return lib.module.stack(states[1:], 1)


def fill_by_name(layer):
    for seed, (_, parameter) in enumerate(sorted(layer.named_parameters(), key=lambda x: x[0])):
        as_array(parameter)[...] = noise(seed, *parameter.shape) / np.sqrt(parameter.shape[-1])
    return layer


@pytest.mark.row("linear_scan, both passes", target=4, peers=["torch:mambapy", "torch:loop"])
@each_shape
def test_linear_scan(lib, measure, shape):
    a, b = (lib.tensor(noise(seed, *shape), True) for seed in (1, 2))
    measure(training_step(lib, lambda: scan(lib, a, b), [a, b]))


@pytest.mark.row("MinGRU training", target=4, peers=["torch:minGRU", "torch:mambapy", "torch:loop"])
@each_shape
def test_min_gru(lib, measure, shape):
    x, width = lib.tensor(noise(1, *shape), True), shape[2]
    if lib.is_lucid:
        layer = lib.nn.MinGRU(width, width, bias=False, batch_first=True, positive=True)
    else:
        layer = pytest.importorskip("minGRU_pytorch.minGRU").minGRU(width)

    def forward():
        if lib.is_lucid:
            return layer(x)[0]
        if lib.variant == "minGRU":
            return layer(x)
        c, gate = layer.to_hidden_and_gate(x).chunk(2, -1)
        z = gate.sigmoid()
        return scan(lib, 1 - z, z * (c + 0.5).where(c >= 0, c.sigmoid()))

    measure(training_step(lib, forward, [x, *fill_by_name(layer).parameters()]))


# mambapy's other mode, a loop that indexes each step, has a quadratic backward pass.
@pytest.mark.row("Mamba training", target=4)
@pytest.mark.parametrize("shape", [(8, 128, 64), (3, 500, 50), (2, 256, 256)], ids=str)
def test_mamba(lib, measure, shape):
    x = lib.tensor(noise(1, *shape), True)
    if lib.is_lucid:
        layer = lib.nn.Mamba(shape[2])
    else:
        peer = pytest.importorskip("mambapy.mamba")
        layer = peer.MambaBlock(peer.MambaConfig(shape[2], 1))
    leaves = [x, *fill_by_name(layer).parameters()]
    measure(training_step(lib, lambda: layer(x)[0] if lib.is_lucid else layer(x), leaves))


def crf_case(lib, shape):
    batch, steps, tags = shape
    kind = lib.nn.CRF if lib.is_lucid else pytest.importorskip("torchcrf").CRF
    rng = np.random.default_rng(0)
    mask = np.arange(steps) < rng.integers(steps // 2, steps + 1, (batch, 1))
    inputs = lib.tensor(noise(1, *shape), True), lib.tensor(rng.integers(tags, size=mask.shape))
    return fill_by_name(kind(tags, batch_first=True)), *inputs, lib.tensor(mask)


each_tagging = pytest.mark.parametrize("shape", [(32, 50, 9), (32, 100, 45), (1, 200, 17)], ids=str)


@pytest.mark.row("CRF training", target=10)
@each_tagging
def test_crf(lib, measure, shape):
    crf, emissions, tags, mask = crf_case(lib, shape)
    leaves = [emissions, *crf.parameters()]
    measure(training_step(lib, lambda: crf(emissions, tags, mask, "none"), leaves))


@pytest.mark.row("CRF decoding", target=10)
@each_tagging
def test_crf_decoding(lib, measure, shape):
    crf, emissions, _, mask = crf_case(lib, shape)
    with lib.module.no_grad():
        measure(lambda: np.array(crf.decode(emissions, mask)[0]))
