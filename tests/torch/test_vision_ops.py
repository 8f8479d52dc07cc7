"""torchvision's small layers and functions of boxes, against their formulas."""

import itertools

import numpy as np
import pytest

import lucid.torch as torch
from lucid.torch import nn
from lucid.torch.vision import ops

BOXES = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2], [4, 0, 6, 1]])


def test_overlaps():
    assert ops.box_area(BOXES).tolist() == [4, 4, 2]
    np.testing.assert_allclose(ops.box_iou(BOXES[:1], BOXES), [[1, 1 / 3, 0]], 1e-6)
    np.testing.assert_allclose(ops.generalized_box_iou(BOXES[:1], BOXES), [[1, 1 / 3, -0.5]], 1e-6)
    scores = torch.tensor([0.5, 0.9, 0.1])
    assert ops.nms(BOXES, scores, 0.3).tolist() == [1, 2]
    assert ops.batched_nms(BOXES, scores, torch.tensor([0, 1, 1]), 0.3).tolist() == [1, 0, 2]


def test_formats():
    forms = {"xyxy": [1.0, 2, 5, 8], "xywh": [1.0, 2, 4, 6], "cxcywh": [3.0, 5, 4, 6]}
    for old, new in itertools.product(forms, forms):
        assert ops.box_convert(torch.tensor([forms[old]]), old, new).tolist() == [forms[new]]
    with pytest.raises(ValueError, match="xywhr"):
        ops.box_convert(BOXES, "xyxy", "xywhr")


def test_stochastic_depth():
    torch.manual_seed(0)
    x, layer = torch.ones(400, 3), ops.StochasticDepth(0.75, "row")
    out = layer(x)
    assert out.unique().tolist() == [0, 4] and out.equal(out[:, :1].expand(-1, 3))
    assert abs(out.mean() - 1) < 0.3 and layer.eval()(x) is x
    assert len(ops.stochastic_depth(x, 0.5, "batch").unique()) == 1


def test_frozen_batch_norm_loads_a_batch_norm():
    x, norm, frozen = torch.randn(4, 2, 3, 3), nn.BatchNorm2d(2), ops.FrozenBatchNorm2d(2)
    nn.init.normal_(norm.weight)
    norm(x)
    frozen.load_state_dict(norm.state_dict())
    torch.testing.assert_close(frozen(x), norm.eval()(x))
    assert not list(frozen.parameters())


def test_stacks():
    def kinds(stack):
        return " ".join(type(layer).__name__ for layer in stack)

    conv = ops.Conv2dNormActivation(2, 4, (3, 5), dilation=2)
    assert kinds(conv) == "Conv2d BatchNorm2d ReLU" and conv[0].bias is None
    assert conv(torch.ones(1, 2, 6, 7)).shape == (1, 4, 6, 7)
    assert ops.Conv3dNormActivation(2, 4, norm_layer=None)[0].bias.shape == (4,)
    mlp = ops.MLP(2, [3, 4], nn.LayerNorm)
    assert kinds(mlp) == "Linear LayerNorm ReLU Dropout Linear Dropout"
    assert mlp(torch.ones(2)).shape == (4,)


def test_squeeze_excitation():
    x, layer = torch.randn(2, 4, 3, 3), ops.SqueezeExcitation(4, 2)
    gate = layer.fc2(layer.fc1(x.mean((2, 3), keepdim=True)).relu()).sigmoid()
    torch.testing.assert_close(layer(x), x * gate)


def test_focal_loss():
    p = 1 / (1 + np.exp(-0.5))
    expected = [-0.25 * (1 - p) ** 2 * np.log(p), -0.75 * p**2 * np.log(1 - p)]
    loss = ops.sigmoid_focal_loss(torch.full((2,), 0.5), torch.tensor([1.0, 0]))
    np.testing.assert_allclose(loss, expected, 1e-5)
