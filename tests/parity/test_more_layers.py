"""Bags, shuffles, distances, margin losses and reparametrised weights."""

import warnings

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn import functional as F
from tests.parity.comparison import assert_same_as_torch, torch
from tests.support import assert_close, noise

X, Y, Z = (noise(seed, 6, 5) * 2 for seed in range(3))
SIGNS = np.where(noise(3, 6, 5) > 0, 1, -1)
LABELS = np.array([4, 0, 2, 2, 1, 3])
LISTS = np.array([[3, 0, -1, 1, 2], [-1, 0, 0, 0, 0], [0, 1, 2, 3, 4], [2, 2, -1, -1, -1]] * 2)[:6]
COUNTS = np.floor(abs(Y) * 3)

LAYERS = [
    ("PReLU", {}, [X]),
    ("PReLU", {"num_parameters": 3}, [np.round(noise(0, 2, 3, 4, 5), 1)]),
    ("GLU", {}, [noise(0, 3, 6)]),
    ("Fold", {"output_size": (5, 6), "kernel_size": (2, 3)}, [noise(0, 2, 12, 16)]),
    (
        "Fold",
        {"output_size": 5, "kernel_size": 2, "dilation": 2, "padding": (1, 0), "stride": 2},
        [noise(0, 8, 6)],
    ),
    ("PixelShuffle", {"upscale_factor": 2}, [noise(0, 2, 8, 3, 5)]),
    ("PixelShuffle", {"upscale_factor": 3}, [noise(0, 18, 2, 1)]),
    ("PixelUnshuffle", {"downscale_factor": 2}, [noise(0, 2, 1, 3, 4, 6)]),
    ("CosineSimilarity", {}, [X, Y]),
    ("CosineSimilarity", {}, [noise(0, 3, 1, 4), noise(1, 5, 1)]),
    ("PairwiseDistance", {}, [X, np.where(X > 1, Y, X)]),
    *[("PairwiseDistance", {"p": p}, [X, Y[0]]) for p in (1, 3, float("inf"))],
]
LOSSES = [
    ("GaussianNLLLoss", {"full": True}, [X, Y, abs(Z)]),
    ("GaussianNLLLoss", {"eps": 0.7}, [X, Y, abs(Z[:, 0])]),
    ("GaussianNLLLoss", {}, [X, Y, abs(Z[:, :1])]),
    ("PoissonNLLLoss", {}, [X, COUNTS]),
    ("PoissonNLLLoss", {"log_input": False, "full": True}, [abs(X), COUNTS + 0.5]),
    ("MarginRankingLoss", {"margin": 0.3}, [X, Y, SIGNS]),
    ("MarginRankingLoss", {}, [X, X, SIGNS]),
    ("HingeEmbeddingLoss", {"margin": 0.7}, [X, SIGNS]),
    ("CosineEmbeddingLoss", {"margin": -0.2}, [X, Y, SIGNS[:, 0]]),
    ("CosineEmbeddingLoss", {}, [X[0], Y[0], np.array(1)]),
    ("SoftMarginLoss", {}, [X * 15, SIGNS]),
    ("MultiLabelSoftMarginLoss", {}, [X, (SIGNS + 1) / 2]),
    ("MultiLabelSoftMarginLoss", {"weight": abs(Z[0])}, [X, (SIGNS + 1) / 2]),
    ("MultiMarginLoss", {}, [X, LABELS]),
    ("MultiMarginLoss", {"p": 2, "margin": 0.5, "weight": abs(Z[0])}, [X, LABELS]),
    ("MultiMarginLoss", {}, [X[0], np.array(2)]),
    ("MultiLabelMarginLoss", {}, [X, LISTS]),
    ("MultiLabelMarginLoss", {}, [X[0], LISTS[0]]),
    ("TripletMarginLoss", {}, [X, Y, Z]),
    ("TripletMarginLoss", {"margin": 2.0, "p": 1.5, "swap": True}, [X, Y, Z]),
    (
        "TripletMarginWithDistanceLoss",
        {"distance_function": lambda a, b: ((a - b) ** 2).sum(-1), "swap": True},
        [X, Y, Z],
    ),
]
REDUCED = [
    (name, options | {"reduction": reduction}, arrays)
    for name, options, arrays in LOSSES
    for reduction in ("mean", "sum", "none")
]


def built(library, name, options):
    given = {k: library.tensor(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    return getattr(library.nn, name)(**given)


@pytest.mark.parametrize(("name", "options", "arrays"), LAYERS + REDUCED)
def test_layer(name, options, arrays):
    ours, theirs = built(lucid, name, options), built(torch, name, options)
    if "weight" in options:  # The comparison would take it for state to share.
        ours, theirs = ours.forward, theirs.forward
    assert_same_as_torch(ours, theirs, *arrays)


@pytest.mark.parametrize(("name", "options", "arrays"), LAYERS[2:] + LOSSES)
@pytest.mark.parametrize("narrow", ["float32", "float16"])
def test_narrow_floats_keep_their_dtype(name, options, arrays, narrow):
    arrays = [x.astype(narrow) if x.dtype.kind == "f" else x for x in arrays]
    wide = [x.astype("float64") if x.dtype.kind == "f" else x for x in arrays]
    out = built(lucid, name, options)(*map(lucid.tensor, arrays))
    assert out.data.dtype == narrow
    assert_close(out, built(torch, name, options)(*map(torch.tensor, wide)))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize(
    ("options", "arrays"),
    [
        ({}, [LISTS + 1]),
        ({"padding_idx": 0}, [LISTS + 1]),
        ({"max_norm": 1.0}, [LABELS, np.array([0, 0, 4, 6])]),
        ({"include_last_offset": True, "padding_idx": -5}, [LABELS, np.array([0, 2, 4, 6])]),
    ],
)
def test_embedding_bag(mode, options, arrays):
    layers = [library.nn.EmbeddingBag(7, 3, mode=mode, **options) for library in (lucid, torch)]
    assert_same_as_torch(*layers, *arrays)
    if mode == "sum" and len(arrays) == 2:
        layers = [library.nn.EmbeddingBag(7, 3, mode=mode, **options) for library in (lucid, torch)]
        assert_same_as_torch(*layers, *arrays, noise(5, 6))


@pytest.mark.parametrize("axis", [0, 1, None])
def test_weight_norm(axis):
    with warnings.catch_warnings(action="ignore"):
        theirs = torch.nn.utils.weight_norm(torch.nn.Conv1d(3, 4, 2), dim=axis)
    ours = nn.utils.weight_norm(nn.Conv1d(3, 4, 2), axis=axis)
    assert_same_as_torch(ours, theirs, noise(0, 2, 3, 5))


@pytest.mark.parametrize("name", ["Conv1d", "ConvTranspose1d"])
def test_spectral_norm(name):
    ours = nn.utils.spectral_norm(getattr(nn, name)(3, 4, 2).to("float64"), n_power_iterations=2)
    theirs = torch.nn.utils.spectral_norm(getattr(torch.nn, name)(3, 4, 2).double(), "weight", 2)
    ours.load_state_dict(theirs.state_dict())
    x = noise(0, 2, 3, 5)
    for training in (True, True, False):
        out, expected = (
            ours.train(training)(lucid.tensor(x)),
            theirs.train(training)(torch.tensor(x)),
        )
        out.sum().backward()
        expected.sum().backward()
        assert_close(out, expected)
        assert_close(ours.weight_orig.grad, theirs.weight_orig.grad)


def test_hard_gumbel_softmax_has_the_soft_gradient():
    logits = lucid.tensor(X, requires_grad=True)
    hard = F.gumbel_softmax(logits, 0.5, True, axis=0, generator=lucid.random.Generator(1))
    uniform = lucid.random.rand(6, 5, dtype="float64", generator=lucid.random.Generator(1))
    twin = torch.tensor(X, requires_grad=True)
    soft = ((twin - (-torch.tensor(uniform.data).log()).log()) / 0.5).softmax(0)
    hard.backward(gradient=Y)
    soft.backward(torch.tensor(Y))
    assert_close(hard, (soft == soft.amax(0)).double(), 0)
    assert_close(logits.grad, twin.grad)


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
@pytest.mark.parametrize("source", [torch.nn.utils, torch.nn.utils.parametrizations])
@pytest.mark.parametrize("norm", ["weight_norm", "spectral_norm"])
@pytest.mark.parametrize(("kind", "name"), [("Linear", "weight"), ("GRU", "weight_hh_l0")])
def test_normed_weights_load_from_either_form(source, norm, kind, name):
    theirs = torch.nn.Sequential(getattr(source, norm)(getattr(torch.nn, kind)(3, 4), name))
    ours = nn.Sequential(getattr(nn.utils, norm)(getattr(nn, kind)(3, 4), name))
    lucid.interop.load_torch_state(ours, theirs.state_dict())
    x = noise(0, 5, 2, 3, dtype="float32")
    out, expected = ours.eval()(lucid.tensor(x))[0], theirs.eval()(torch.tensor(x))[0]
    np.testing.assert_allclose(out.data, expected.detach(), rtol=1e-4, atol=1e-5)
    if source is torch.nn.utils:
        assert lucid.interop.torch_state(ours.train()).keys() == theirs.state_dict().keys()
