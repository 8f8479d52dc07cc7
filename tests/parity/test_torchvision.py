"""`lucid.torch.vision` against torchvision."""

import numpy as np
import pytest

import lucid.torch
from lucid.torch import vision

theirs = pytest.importorskip("torchvision")
torch = pytest.importorskip("torch")
Image = pytest.importorskip("PIL.Image")

PIXELS = np.random.default_rng(0).integers(20, 230, (23, 30, 3), np.uint8)
CORNERS = "[[0,0],[29,0],[29,22],[0,22]],[[2,3],[25,1],[28,20],[5,17]]"
CALLS = f"""
    resize(x,11) resize(x,(40,9),M.BICUBIC) center_crop(x,(8,33)) pad(x,[1,2],0,'reflect')
    ten_crop(x,(5,8),True) rotate(x,33) rotate(x,-70,M.BILINEAR,False,[3,4],[1,0,1])
    affine(x,20,[2,-3],1.3,[10,-5]) affine(x,-100,[0,1],0.8,7,M.BILINEAR,1,[9,4])
    perspective(x,{CORNERS}) perspective(x,{CORNERS},M.BILINEAR,1) rgb_to_grayscale(x,3)
    adjust_brightness(x,1.3) adjust_contrast(x,0.6) adjust_saturation(x,1.7) adjust_hue(x,-0.3)
    adjust_sharpness(x,2.5) adjust_gamma(x,0.7,1.1) invert(x) solarize(x,0.5) autocontrast(x)
    gaussian_blur(x,[3,7]) gaussian_blur(x,5,[0.5,2.0])
""".split()
ON_BYTES = ["posterize(x,3)", "equalize(x)", "solarize(x,100)"]


@pytest.mark.parametrize(
    ("call", "kind"),
    [(call, kind) for call in CALLS + ON_BYTES for kind in ("picture", "bytes")]
    + [(call, "floats") for call in CALLS],
)
def test_functions(call, kind):
    def result(package):
        F, x = package.transforms.functional, Image.fromarray(PIXELS)
        x = {"picture": x, "bytes": F.pil_to_tensor(x), "floats": F.to_tensor(x)}[kind]
        made = eval(f"F.{call}", {"F": F, "M": F.InterpolationMode, "x": x})
        return np.stack(list(map(np.asarray, made if isinstance(made, tuple) else [made])))

    own, other = result(vision), result(theirs)
    assert (own.shape, own.dtype) == (other.shape, other.dtype)
    np.testing.assert_allclose(own * 1.0, other, atol=2e-5 if kind == "floats" else 1)


def test_the_weights_are_theirs():
    for name in vision.models.list_models():
        own, other = (each.models.get_model_weights(name) for each in (vision, theirs))
        for key, weights in own.__members__.items():
            ways = [vars(each.transforms()) for each in (weights, other[key])]
            assert weights.url == other[key].url
            assert ways[0]["interpolation"].value == ways[1]["interpolation"].value
            assert all(ways[0][size] == ways[1][size] for size in ("crop_size", "resize_size"))
    prepared = [each.DEFAULT.transforms()(Image.fromarray(PIXELS)).numpy() for each in (own, other)]
    np.testing.assert_allclose(*prepared, atol=1e-6)
    pairs = zip(own.DEFAULT.meta["categories"], other.DEFAULT.meta["categories"], strict=True)
    assert [pair for pair in pairs if pair[0] != pair[1]] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "made",
    [
        "RandomAffine(20, (0.2, 0.1), (0.7, 1.1), (0, 20, -9, 0))",
        "RandomPerspective(0.7, 0.8)",
        "RandomErasing(0.8, value=(1, 2, 3))",
        "GaussianBlur(5)",
        "RandAugment()",
        "TrivialAugmentWide()",
    ],
)
def test_random_transforms_change_as_much(made):
    def changes(package, t):
        t.manual_seed(0)
        transform, x = eval(f"T.{made}", {"T": package.transforms}), t.tensor(PIXELS).movedim(2, 0)
        return [(transform(x).float() - x).abs().mean().item() for _ in range(400)]

    own, other = changes(vision, lucid.torch), changes(theirs, torch)
    assert abs(np.mean(own) - np.mean(other)) < np.std(other) / 4
    assert np.std(own) == pytest.approx(np.std(other), 0.2)


MODELS = """
    resnet18() alexnet() densenet121() mobilenet_v2() efficientnet_b0() convnext_tiny()
    mobilenet_v3_small() mobilenet_v3_large() vit_b_32(image_size=64,num_classes=5)
"""


@pytest.mark.slow
@pytest.mark.parametrize("made", MODELS.split())
def test_models_start_alike_and_take_their_weights(made):
    other, own = (eval(f"M.{made}", {"M": each.models}) for each in (theirs, vision))
    for (name, x), mine in zip(other.named_parameters(), own.eval().parameters(), strict=True):
        if x.numel() > 500:
            assert mine.square().mean().item() == pytest.approx(x.square().mean().item(), 0.4), name
        x.data += 0.01 * torch.randn_like(x) * (not x.any())
    x = torch.randn(2, 3, 64, 64)
    with torch.no_grad():
        for layer in other.modules():
            layer.momentum = 1.0  # Statistics that fit the input keep the signal alive.
        other(x)
        expected = other.eval()(x).numpy()
    state = {key: lucid.torch.tensor(x.numpy()) for key, x in other.state_dict().items()}
    # As in the published files of Vision Transformers.
    own.load_state_dict({key.replace("mlp.3", "mlp.linear_2"): x for key, x in state.items()})
    found = own(lucid.torch.tensor(x.numpy())).detach().numpy()
    np.testing.assert_allclose(found, expected, atol=2e-3 * abs(expected).max())
