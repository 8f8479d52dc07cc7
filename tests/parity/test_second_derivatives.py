"""A gradient penalty through whole layers and losses, against PyTorch."""

import numpy as np
import pytest

from lucid import Tensor, autograd, nn
from lucid.nn import functional as F
from tests.parity.comparison import assert_same_as_torch
from tests.support import noise

torch = pytest.importorskip("torch")
TF = torch.nn.functional


@pytest.fixture(autouse=True)
def _attention_with_a_second_derivative():
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        yield


def with_slope(forward):
    """The gradient by the first argument, plus the value so that every parameter takes part."""

    def function(x, *others, **constants):
        out = forward(x, *others, **constants)
        total = (out[0] if isinstance(out, tuple) else out).sin().sum()
        if isinstance(x, Tensor):
            return autograd.grad(total, x, create_graph=True) + total
        return torch.autograd.grad(total, x, create_graph=True)[0] + total

    return function


def assert_same_layers(ours, theirs, *arrays, **constants):
    ours.forward, theirs.forward = with_slope(ours.forward), with_slope(theirs.forward)
    assert_same_as_torch(ours, theirs, *arrays, **constants)


PADDING = np.array([[False] * 4, [False, False, True, True]])


@pytest.mark.parametrize("appended", [False, True])
def test_multi_head_attention(appended):
    arguments = 6, 2, 0.0, True, appended, appended
    assert_same_layers(
        nn.MultiHeadAttention(*arguments),
        torch.nn.MultiheadAttention(*arguments, batch_first=True),
        *(noise(0, 2, 3, 6), noise(1, 2, 4, 6), noise(2, 2, 4, 6)),
        key_padding_mask=PADDING,
        attn_mask=np.triu(np.ones((3, 4), bool), 1),
    )


@pytest.mark.parametrize(("activation", "norm_first"), [("relu", False), ("gelu", True)])
def test_transformer_layers(activation, norm_first):
    options = {"dropout": 0.0, "activation": activation, "norm_first": norm_first}
    assert_same_layers(
        nn.TransformerEncoderLayer(6, 2, 8, **options),
        torch.nn.TransformerEncoderLayer(6, 2, 8, **options, batch_first=True),
        noise(0, 2, 4, 6),
        src_key_padding_mask=PADDING,
    )
    assert_same_layers(
        nn.TransformerDecoderLayer(6, 2, 8, **options),
        torch.nn.TransformerDecoderLayer(6, 2, 8, **options, batch_first=True),
        *(noise(0, 2, 3, 6), noise(1, 2, 4, 6)),
    )


CHANCES, LABELS = noise(1, 4, 3) * 0.4 + 0.5, np.array([0, 2, 1, 2])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("reduction", ["sum", "none"])
@pytest.mark.parametrize(
    ("name", "target", "options"),
    [
        ("mse_loss", CHANCES, {}),
        ("smooth_l1_loss", CHANCES, {"beta": 0.3}),
        ("binary_cross_entropy", CHANCES, {}),
        ("binary_cross_entropy_with_logits", CHANCES, {}),
        ("kl_div", CHANCES, {}),
        ("cross_entropy", CHANCES, {"label_smoothing": 0.1}),
        ("cross_entropy", LABELS, {"label_smoothing": 0.1, "ignore_index": 1}),
        ("nll_loss", LABELS, {}),
    ],
)
def test_losses(name, target, options, reduction, dtype):
    def loss_of(library):
        loss = getattr(library, name)
        return with_slope(lambda x, t: loss(x, t, reduction=reduction, **options))

    if (name, dtype) == ("binary_cross_entropy", "float64"):
        pytest.skip("PyTorch's second derivative is off by about 1e-10")
    x = (noise(0, 4, 3) * 0.4 + 0.5).astype(dtype)
    target = target.astype(dtype) if target is CHANCES else target
    assert_same_as_torch(loss_of(F), loss_of(TF), x, target)
