"""Activations, losses, embeddings and norms against PyTorch, on random configurations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lucid import nn
from lucid.nn import functional as F
from tests.parity.comparison import assert_same_as_torch
from tests.support import assert_close, noise

torch = pytest.importorskip("torch")
TF = torch.nn.functional

shapes = st.lists(st.integers(1, 6), min_size=1, max_size=4).map(tuple)
dtypes = st.sampled_from(["float32", "float64"])
reductions = st.sampled_from(["mean", "sum", "none"])
positive = st.floats(0.1, 3)

ACTIVATIONS = {
    **{name: {} for name in ["relu", "relu6", "selu", "silu", "mish", "sigmoid", "tanh"]},
    "hardswish": {},
    "leaky_relu": {"negative_slope": st.floats(-1, 2)},
    "elu": {"alpha": positive},
    "gelu": {"approximate": st.sampled_from(["none", "tanh"])},
    "softplus": {"beta": positive | st.just(-2.0), "threshold": positive},
}
PAIR_LOSSES = {
    "mse_loss": {},
    "l1_loss": {},
    "huber_loss": {"delta": positive},
    "smooth_l1_loss": {"beta": positive | st.just(0.0)},
    "kl_div": {"log_target": st.booleans(), "reduction": st.sampled_from(["batchmean", "none"])},
}


def compare_functions(name, arrays, *constants, **options):
    def converted(value):
        return torch.from_numpy(value) if isinstance(value, np.ndarray) else value

    their_options = {key: converted(value) for key, value in options.items()}
    assert_same_as_torch(
        lambda *x: getattr(F, name)(*x, *constants, **options),
        lambda *x: getattr(TF, name)(*x, *map(converted, constants), **their_options),
        *arrays,
    )


@pytest.mark.parametrize("name", ACTIVATIONS)
@given(shape=shapes, dtype=dtypes, data=st.data())
def test_activations(name, shape, dtype, data):
    options = data.draw(st.fixed_dictionaries(ACTIVATIONS[name]))
    compare_functions(name, [7 * noise(sum(shape), *shape, dtype=dtype)], **options)


def test_hardsigmoid():
    compare_functions("hardsigmoid", [5 * noise(0, 100, dtype="float32")])


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@given(shape=shapes, dtype=dtypes, axis=st.integers(0, 3))
def test_softmax(name, shape, dtype, axis):
    compare_functions(name, [3 * noise(0, *shape, dtype=dtype)], axis % len(shape))


@pytest.mark.parametrize("name", PAIR_LOSSES)
@given(shape=shapes, dtype=dtypes, data=st.data())
def test_pair_losses(name, shape, dtype, data):
    options = data.draw(st.fixed_dictionaries({"reduction": reductions, **PAIR_LOSSES[name]}))
    arrays = 3 * noise(0, *shape, dtype=dtype), np.abs(noise(1, *shape, dtype=dtype))
    compare_functions(name, arrays, **options)


@given(shapes, dtypes, reductions, st.booleans(), st.booleans())
def test_binary_cross_entropy(shape, dtype, reduction, weighted, favours_positives):
    x, target, weight = (np.abs(noise(seed, *shape, dtype=dtype)) for seed in range(3))
    options = {"reduction": reduction, "weight": weight if weighted else None}
    compare_functions("binary_cross_entropy", [x, target], **options)
    if favours_positives:
        options["pos_weight"] = noise(3, shape[-1], dtype=dtype) + 2
    compare_functions("binary_cross_entropy_with_logits", [10 * x - 5, target], **options)


@given(shapes, dtypes, reductions, st.booleans(), st.sampled_from([-100, 0]), st.floats(0, 1))
def test_class_losses(shape, dtype, reduction, weighted, ignored, smoothing):
    x, classes = 3 * noise(0, *shape, dtype=dtype), shape[len(shape) > 1]
    labels = np.random.default_rng(1).integers(classes, size=shape[:1] + shape[2:])
    labels = labels if len(shape) > 1 else np.array(labels[0])
    weight = noise(2, classes, dtype=dtype) + 2 if weighted else None
    options = {"reduction": reduction, "weight": weight}
    if (labels != ignored).any():
        compare_functions("nll_loss", [x], labels, ignore_index=ignored, **options)
        compare_functions(
            "cross_entropy", [x], labels, ignore_index=ignored, label_smoothing=smoothing, **options
        )
    probabilities = np.abs(noise(3, *shape, dtype=dtype))
    compare_functions("cross_entropy", [x, probabilities], label_smoothing=smoothing, **options)


@given(shapes, st.sampled_from([1, 1.5, 2, 3, np.inf]), st.integers(0, 3), st.floats(1e-9, 1))
def test_normalize(shape, order, axis, eps):
    compare_functions("normalize", [noise(0, *shape)], order, axis % len(shape), eps)


def compare_layers(name, arguments, *arrays):
    ours, theirs = getattr(nn, name)(*arguments), getattr(torch.nn, name)(*arguments)
    assert_same_as_torch(ours, theirs, *arrays)


@given(shapes, st.integers(1, 4), st.floats(1e-6, 1), st.booleans(), st.booleans())
def test_norms(shape, axes, eps, affine, bias):
    x = noise(0, *shape) + 3
    compare_layers("LayerNorm", (shape[-axes:], eps, affine, bias), x)
    compare_layers("RMSNorm", (shape[-axes:], eps if bias else None, affine), x)


@given(shapes, st.integers(1, 70), st.integers(1, 70), st.booleans())
def test_linear_layers(shape, other_width, outputs, bias):
    x, y = noise(0, *shape), noise(1, *shape[:-1], other_width)
    compare_layers("Linear", (other_width, outputs, bias), y)
    compare_layers("Bilinear", (shape[-1], other_width, outputs, bias), x, y)


@given(shapes, st.integers(1, 40), st.none() | st.integers(-9, 8), st.none() | positive, positive)
def test_embedding(shape, width, padding_idx, max_norm, norm_type):
    arguments = 9, width, padding_idx, max_norm, norm_type
    ours, theirs = nn.Embedding(*arguments), torch.nn.Embedding(*arguments)
    assert_same_as_torch(ours, theirs, np.random.default_rng(0).integers(9, size=shape))
    assert_close(ours.weight, theirs.weight)


@pytest.mark.parametrize("p", [0.2, 0.7])
def test_alpha_dropout_gives_the_same_two_values(p):
    ours = np.unique(F.alpha_dropout(np.ones(200), p).data)
    assert_close(ours, TF.alpha_dropout(torch.ones(200).double(), p, True).unique())
