"""Blocks of convolutions, and the fusion of convolution, batch norm, residual and ReLU."""

import copy
from unittest import mock

import numpy as np
import pytest

from lucid import Tensor, nn
from lucid._engine import Watcher, watching
from lucid.nn import functional as F
from lucid.nn._fusion import conv_norm, run_in_turn
from tests.support import assert_close, leaf, noise


def scrambled(module):
    """The module in float64, with random parameters and statistics."""
    module.to(np.float64)
    for seed, tensor in enumerate([*module.parameters(), *module.buffers()]):
        tensor.data[...] = noise(seed, *tensor.shape)
    for buffer in module.buffers():
        buffer.data += 1.5
    return module


def rules_run_by(call):
    names = []

    class Namer(Watcher):
        def around(self, op, rule):
            names.append(op.name)
            return rule

    with watching(Namer()):
        call()
    return names


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("residual_shape", [None, (3, 6, 5, 4), (6, 1, 1)], ids=str)
@pytest.mark.parametrize("options", [{}, {"groups": 6, "conv_bias": False, "bn_affine": False}])
def test_fusion_changes_no_value_gradient_or_statistic(training, relu, residual_shape, options):
    def in_turn(conv, norm, x, residual, relu):
        out = norm(conv(x)) + (0 if residual is None else residual)
        return F.relu(out) if relu else out

    results = []
    for run in (conv_norm, in_turn):
        block = scrambled(nn.ConvBNReLU2d(6, 6, 3, padding=1, **options)).train(training)
        x, residual = leaf(noise(1, 3, 6, 5, 4)), residual_shape and leaf(noise(2, *residual_shape))
        out = run(block.conv, block.bn, x, residual, relu=relu)
        out.backward(gradient=noise(3, *out.shape))
        leaves = [x, *block.parameters(), *([] if residual is None else [residual])]
        results.append([out.data, *block.state_dict().values(), *[item.grad for item in leaves]])
    for fused, separate in zip(*results, strict=True):
        np.testing.assert_allclose(fused, separate, atol=1e-10, strict=True)


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_conv_bn_relu_is_one_rule_in_eval_mode(dims):
    block = getattr(nn, f"ConvBNReLU{dims}d")(2, 3, 2)
    x = Tensor(noise(1, 2, 2, *[3] * dims))
    assert rules_run_by(lambda: block(x)) == ["conv", "image_norm", "track", "track", "count_batch"]
    assert rules_run_by(lambda: block.eval()(x)) == ["conv_batch_norm"]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("part", ["conv", "bn", "relu"])
def test_a_hook_sees_its_own_layer(part, training):
    block, x = scrambled(nn.ConvBNReLU1d(2, 3, 2)).train(training), Tensor(noise(1, 2, 2, 5))
    twin, seen = copy.deepcopy(block), []
    expected = {"conv": twin.conv(x)}
    expected["bn"] = twin.bn(expected["conv"])
    expected["relu"] = twin.relu(expected["bn"])
    getattr(block, part).register_forward_hook(lambda module, args, out: seen.append(out))
    assert_close(block(x), expected["relu"])
    (out,) = seen
    assert_close(out, expected[part])


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("part", ["conv", "bn", "relu"])
@pytest.mark.parametrize("whole_class", [False, True])
def test_a_patched_forward_is_called(part, training, whole_class):
    block, x = scrambled(nn.ConvBNReLU1d(3, 3, 1)).train(training), Tensor(noise(1, 2, 3, 5))
    layer = getattr(block, part)
    with mock.patch.object(type(layer) if whole_class else layer, "forward", lambda *x: -x[-1]):
        assert_close(block(x), block.relu(block.bn(block.conv(x))))


def test_layers_that_cannot_fuse_are_called():
    class Doubled(nn.Conv1d):
        def forward(self, input_):
            return 2 * super().forward(input_)

    layers = nn.ModuleList(
        [
            *(Doubled(2, 2, 1), nn.BatchNorm1d(2), nn.ReLU6()),
            *(nn.Conv1d(2, 2, 3, padding=1, padding_mode="reflect"), nn.BatchNorm1d(2)),
            *(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2, track_running_stats=False), nn.ReLU()),
            *(nn.Conv1d(2, 2, 1), nn.GroupNorm(1, 2), nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2)),
        ]
    )
    scrambled(layers).eval()
    x = expected = Tensor(noise(1, 3, 2, 6))
    for layer in layers:
        expected = layer(expected)
    assert_close(run_in_turn(list(layers), x), expected)


@pytest.mark.filterwarnings("error")
def test_folding_a_broken_variance_warns_no_more_than_the_norm():
    block, x = scrambled(nn.ConvBNReLU1d(2, 3, 2)).eval(), Tensor(noise(1, 2, 2, 5))
    block.bn.running_var.data[0] = -1
    np.testing.assert_allclose(block(x).data, F.relu(block.bn(block.conv(x))).data, 1e-4)


def test_eval_mode_follows_changes_to_the_weights():
    block, x = scrambled(nn.ConvBNReLU1d(2, 3, 2)).eval(), Tensor(noise(1, 2, 2, 5))
    block(x)
    block.conv.weight.data *= 3
    block.bn.running_mean.data -= 2
    assert_close(block(x), F.relu(block.bn(block.conv(x))))


def shapes_in(module):
    return {key: value.shape for key, value in module.state_dict().items()}


def test_depth_separable_conv():
    block, x = scrambled(nn.DepthSeparableConv2d(3, 5, 3, 2, 1)), Tensor(noise(1, 2, 3, 6, 5))
    depthwise, first_bias, pointwise, second_bias = block.state_dict().values()
    assert shapes_in(block)["depthwise.weight"] == (3, 1, 3, 3)
    mixing = block.state_dict()["pointwise.weight"][:, :, 0, 0]
    dense = pointwise * depthwise[:, 0]
    assert_close(block(x), F.conv2d(x, dense, mixing @ first_bias + second_bias, 2, 1))


def test_se_module():
    block, x = scrambled(nn.SEModule(8, 4)), noise(1, 3, 8, 4, 5)
    state = block.state_dict()
    assert state["fc1.weight"].shape == (2, 8)
    hidden = np.maximum(x.mean((2, 3)) @ state["fc1.weight"].T + state["fc1.bias"], 0)
    gates = 1 / (1 + np.exp(-hidden @ state["fc2.weight"].T - state["fc2.bias"]))
    assert_close(block(Tensor(x)), x * gates[:, :, None, None])


def test_selective_kernel():
    block = scrambled(nn.SelectiveKernel(4, 8, [3, 5], 2, groups=2, reduction=2)).eval()
    statistics = ("weight", "bias", "running_mean", "running_var")
    assert shapes_in(block) == {
        "branches.0.weight": (8, 2, 3, 3),
        "branches.1.weight": (8, 2, 5, 5),
        "attention.1.weight": (4, 8, 1, 1),
        **{f"attention.2.{name}": (4,) for name in statistics},
        "attention.4.weight": (2, 4, 1, 1),
    }
    small, large, squeeze, gamma, beta, mean, variance, score = block.state_dict().values()
    x = noise(1, 3, 4, 7, 6)
    branches = np.array(
        [F.conv2d(x, w, None, 2, w.shape[2] // 2, 1, 2).data for w in (small, large)]
    )
    hidden = branches.sum(0).mean((2, 3)) @ squeeze[..., 0, 0].T
    hidden = np.maximum((hidden - mean) / np.sqrt(variance + 1e-5) * gamma + beta, 0)
    odds = np.exp(hidden @ score[..., 0, 0].T)
    expected = np.einsum("bnchw,nb->nchw", branches, odds / odds.sum(1, keepdims=True))
    assert_close(block(Tensor(x)), expected)
