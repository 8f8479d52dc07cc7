import numpy as np
import pytest

from lucid import nn
from lucid.nn import functional as F
from tests.support import assert_close, check_gradients, leaf, noise


def test_a_new_layer_is_the_identity_and_gamma_favours_strong_channels():
    layer, x = nn.GlobalResponseNorm(2), np.float32([1, 3]).reshape(1, 2, 1, 1)
    assert layer.gamma.shape == layer.beta.shape == (1, 2, 1, 1)
    assert_close(layer(x), x)
    nn.init.constant(layer.gamma, 1)
    assert_close(layer(x).data.ravel(), [1.5, 7.5])


def test_matches_the_formula(dtype):
    x = noise(0, 2, 5, 3, 4, dtype=dtype)
    gamma, beta = noise(1, 2, 1, 5, 1, 1, dtype=dtype)
    norms = np.sqrt((x.astype(float) ** 2).sum((2, 3), keepdims=True))
    out = F.global_response_norm(x, gamma, beta, 0.1)
    assert out.data.dtype == dtype
    assert_close(out, gamma * x * norms / (norms.mean(1, keepdims=True) + 0.1) + beta + x)


def test_gradients():
    x, gamma, beta = leaf(noise(0, 2, 3, 2, 3)), leaf(noise(1, 1, 3, 1, 1)), leaf(noise(2, 3))
    check_gradients(lambda: F.global_response_norm(x, gamma, beta, 0.1), x, gamma, beta)


def test_a_dead_channel_has_a_finite_gradient():
    x = leaf(noise(0, 1, 2, 2, 2) * np.reshape([0, 1], (2, 1, 1)))
    F.global_response_norm(x, np.ones(2), np.ones(2)).backward()
    assert_close(x.grad[0, 0], np.ones((2, 2)))


def test_a_wrong_channel_count_is_refused():
    with pytest.raises(ValueError, match=r"gamma must have shape \(1, 3, 1, 1\) .* \(1, 2, 1, 1\)"):
        nn.GlobalResponseNorm(2)(noise(0, 1, 3, 2, 2))
