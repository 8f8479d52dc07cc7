"""The classifiers with attention. test_zoo.py has their counts, keys, saving and loading."""

import re

import numpy as np
import pytest
from lucid.models.imgclf.cvt import CvTSpec

import lucid
from lucid import models, nn
from lucid.models import _windows
from tests.models.legacy import filled
from tests.models.tiny_transformers import cases
from tests.models.zoo import MEMBERS
from tests.support import assert_close, leaf, noise

CASES = cases(models, CvTSpec)
# From lucid-dl 2.12 in float64, with an exact GELU.
LUCID_DL_LOGITS = {
    "swin": [0.650407, 0.957764, 1.078394, -1.137288, -0.127682, 0.110112],
    "swin, odd window": [-0.402364, 0.170856, 1.255354, -0.341951, -0.481739, 1.831482],
    "swin v2": [0.58025, -0.234957, 0.753788, 0.340491, -0.078885, 1.03337],
    "cvt": [-0.29491, 1.606729, 0.643325, 0.675907, 1.603904, 1.510225],
    "cvt, pooled keys": [-0.228952, 0.729739, -0.289075, 0.123436, 0.78992, -0.899021],
    "pvt": [-0.059318, -0.341251, 1.481871, -0.066673, -0.326438, 1.475856],
    "pvt v2": [-0.627002, -1.389352, 2.086978, -0.37767, -1.523039, 1.15739],
    "pvt v2, linear": [0.409716, 1.262935, -1.525739, 0.46667, 1.514921, -1.485902],
    "crossvit": [1.100998, -0.786212, -0.134262, 0.599066, -0.115499, 0.272176],
    "crossvit, stem": [0.198398, -0.091854, -0.334541, 0.024766, 0.389681, -0.321543],
    "efficientformer": [-1.0982, 0.923738, -0.695532, -0.913483, 0.512068, -0.608145],
}
FAMILIES = [
    name for name in MEMBERS if re.match("CoAt|CrossViT|CvT|EfficientF|MaxViT|PVT|Swin", name)
]


def with_known_weights(model):
    """The tables of positions stay the model's own."""
    state = model.to(lucid.Float64).state_dict()
    learned = [
        (key, x.shape) for key, x in state.items() if not re.search("index|idxs|mask|coords", key)
    ]
    model.load_state_dict(state | filled(learned))
    return model.eval()


def images(*shape):
    return lucid.tensor(2 * noise(0, *shape))


def tiny_swin(kind=models.SwinTransformer, size=12, **options):
    return with_known_weights(kind(size, 2, 3, 3, 4, [2], [2], 3, **options))


@pytest.mark.parametrize("name", CASES)
def test_logits_are_lucid_dls(name):
    build, sides = CASES[name]
    logits = with_known_weights(build())(images(2, 3, *sides))
    np.testing.assert_allclose(logits.data.ravel(), LUCID_DL_LOGITS[name], rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", FAMILIES)
def test_gradient_matches_a_finite_difference_and_samples_stay_apart(name):
    member = MEMBERS[name]
    model, x = with_known_weights(member.build()), leaf(noise(0, *member.inputs[0]))
    tensors, weights = [x, *model.parameters()], noise(1, *member.outputs[0])
    steps = [1e-7 * noise(seed, *tensor.shape) for seed, tensor in enumerate(tensors, 2)]
    logits = model(x)
    (logits * weights).sum().backward()
    slope = sum((tensor.grad * step).sum() for tensor, step in zip(tensors, steps, strict=True))
    with lucid.no_grad():
        assert_close(model(x[1:]), logits[1:], 1e-12)
        assert model(x[:0]).shape == (0, logits.shape[1])
        losses = []
        for count in 1, -2:
            for tensor, step in zip(tensors, steps, strict=True):
                tensor.data += count * step
            losses.append((model(x).data * weights).sum())
    assert (losses[0] - losses[1]) / 2 == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize("dilated", [False, True])
def test_window_attention_is_masked_attention_over_the_whole_grid(dilated):
    window, sides, grid = (2, 3), (4, 9), noise(0, 2, 4, 9, 6)
    layer = with_known_weights(_windows.RelativeAttention(6, 2, window))
    windows = layer(_windows.to_windows(lucid.tensor(grid), window, dilated))

    def linear(x, part):
        return x @ part.weight.data.T + part.bias.data

    cells, sizes = np.indices(sides).reshape(2, -1), np.array([[2], [3]])
    place, group = divmod(cells, [[2], [3]]) if dilated else divmod(cells, sizes)[::-1]
    down, across = place[:, :, None] - place[:, None]
    bias = layer.relative_position_bias_table.data.reshape(3, 5, 2)[down + 1, across + 2]
    q, k, v = linear(grid, layer.qkv).reshape(2, 36, 3, 2, 3).transpose(2, 0, 3, 1, 4)
    odds = np.exp(q @ k.swapaxes(2, 3) / 3**0.5 + bias.transpose(2, 0, 1))
    odds *= (group[:, :, None] == group[:, None]).all(0)
    mixed = (odds / odds.sum(-1, keepdims=True) @ v).swapaxes(1, 2).reshape(grid.shape)
    assert_close(_windows.from_windows(windows, window, sides, dilated), linear(mixed, layer.proj))


def test_a_bias_table_goes_with_the_index_of_its_own_file():
    model, x = tiny_swin(), images(1, 3, 12, 12)
    expected, state = model(x), model.state_dict()
    for block in "layers.0.blocks.0.attn.", "layers.0.blocks.1.attn.":
        assert state[block + "relative_pos_index"][0, :3].tolist() == [12, 7, 2]
        table = state[block + "relative_position_bias_table"]
        table[:] = table.reshape(5, 5, 2).swapaxes(0, 1).reshape(25, 2)
    model.load_state_dict(state)
    assert abs(model(x) - expected).max() > 1e-4
    for block in "layers.0.blocks.0.attn.", "layers.0.blocks.1.attn.":
        del state[block + "relative_pos_index"]
        # Under the authors' name, and in floats, as lucid-dl saves its tables.
        state[block + "relative_position_index"] = _windows.relative_index((3, 3)).astype(float)
    model.load_state_dict(state)
    assert_close(model(x), expected)


def test_swin_v2_caps_its_scale_at_a_hundred():
    model, outputs = tiny_swin(models.SwinTransformer_V2), []
    for scale in 50, 100, 1000:
        nn.init.constant(model.layers[0].blocks[0].attn.logit_scale, np.log(scale))
        outputs.append(model(images(1, 3, 12, 12)))
    assert_close(outputs[2], outputs[1])
    assert abs(outputs[0] - outputs[1]).max() > 1e-6


def test_cvts_factories_have_the_authors_activation():
    x = noise(0, 5)
    act = models.cvt_13(dim_embed=[2] * 3, num_heads=[1] * 3).stage0.blocks[0].mlp.act
    assert_close(act(lucid.tensor(x)), x / (1 + np.exp(-1.702 * x)))


def test_crossvit_resizes_its_input_bilinearly():
    model, x = with_known_weights(CASES["crossvit"][0]()), images(1, 3, 30, 70)
    assert_close(model(x), model(nn.functional.interpolate(x, 48, "bilinear")))


def test_efficientformer_gives_its_tokens_and_their_mean():
    model, x = with_known_weights(CASES["efficientformer"][0]()), images(2, 3, 56, 56)
    tokens = model.forward_features(x)
    assert tokens.shape == (2, 49, 6)
    assert_close(model.forward_head(tokens, pre_logits=True), tokens.data.mean(1))
    assert_close(model.forward_head(tokens), model(x))
    without_attention = models.EfficientFormer([1, 1], [4, 6], num_classes=3, global_pool=False)
    assert without_attention(images(2, 3, 16, 24)).shape == (2, 6, 3)


def test_no_classes_leave_the_features():
    model = models.SwinTransformer(8, 2, 3, 0, 4, [1, 1], [1, 1])
    assert model(images(2, 3, 8, 8)).shape == (2, 8)


@pytest.mark.parametrize("build", [models.PVT, models.PVT_V2])
def test_pvt_takes_its_smallest_input_and_names_it(build):
    model = build(patch_size=5, embed_dims=[8] * 4, depths=[1] * 4).eval()
    side = model._smallest_side
    assert model(images(1, 3, side, side)).shape == (1, 1000)
    with pytest.raises(ValueError, match=f"at least {side} × {side}"):
        model(images(1, 3, side - 1, side))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: models.swin_tiny(num_heads=[3, 5, 12, 24]), r"num_heads\[1\] must divide.*192.*5"),
        (lambda: models.swin_tiny(num_heads=[3]), "num_heads must have an entry for each of 4"),
        (lambda: models.swin_tiny(depths=2), "depths must be a list"),
        (lambda: models.swin_v2_tiny(drop_rate=2), "drop_rate must be in"),
        (lambda: tiny_swin()(images(1, 3, 12, 14)), r"shape \(N, 3, 12, 12\)"),
        (lambda: models.cvt_13(stride_q=[2, 1, 1]), "a query for each token"),
        (lambda: models.cvt_13(qkv_proj_method=["conv"] * 3), r"qkv_proj_method\[0\] must be one"),
        (lambda: models.CvT(spec={}), "spec must be a CvTSpec"),
        (lambda: models.pvt_tiny(sr_ratios=[1.5, 1, 1, 1]), r"sr_ratios\[0\] must be a whole"),
        (lambda: models.pvt_tiny(16), "img_size must be at least 32"),
        (lambda: models.crossvit_9_dagger(patch_size=[8, 16]), "with multi_conv, must be one of"),
        (lambda: models.crossvit_9(depth=[[1, 1]]), r"depth\[0\] must be a list of 3"),
        (lambda: models.efficientformer_l1(downsamples=[False] * 4), "must stay 48"),
        (lambda: CASES["efficientformer"][0]()(images(1, 3, 64, 64)), "7 × 7 cells.*got 8 × 8"),
        (lambda: models.maxvit_tiny(channels=[48] * 4), "multiples of 32 unless num_heads"),
        (lambda: MEMBERS["MaxViT"].build()(images(1, 3, 16, 16)), "16 rows and of 24 columns"),
        (lambda: models.coatnet_0(block_types="CCTT"), "block_types must be a list"),
        (lambda: MEMBERS["CoAtNet"].build()(images(1, 3, 66, 40)), r"\(N, 3, 40, 66\)"),
    ],
)
def test_errors_name_the_argument(undrawn, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
