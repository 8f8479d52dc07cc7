import copy
import pickle

import numpy as np
import pytest

import lucid
from lucid import models, nn
from lucid.models._efficientnet import EfficientNetBackbone
from lucid.nn import functional as F
from tests.models import reference
from tests.support import assert_close, check_gradients, leaf, noise

SMALLEST = {
    "lenet_5": 32,
    "alexnet": 63,
    "vggnet_11": 32,
    "resnet_18": 33,
    "wide_resnet_50": 33,
    "resnext_50_32x4d": 33,
    "densenet_121": 32,
    "mobilenet_v2": 33,
    "convnext_tiny": 32,
    "efficientnet_b0": 33,
    "vit_tiny": 32,
}


def small_vit(**options):
    sizes = {"image_size": 4, "patch_size": 2, "num_classes": 3, "embedding_dim": 4, "mlp_dim": 5}
    return models.ViT(**{**sizes, "depth": 2, "num_heads": 2, **options})


@pytest.mark.parametrize("name", SMALLEST)
def test_training_pass_reaches_every_parameter(name):
    side = SMALLEST[name]
    options = {"image_size": side} if name == "vit_tiny" else {}
    model = getattr(models, name)(num_classes=5, in_channels=2, **options)
    images = leaf(noise(1, 4, 2, side, side, dtype="float32"))
    logits = model(images)
    assert (logits.shape, logits.dtype) == ((4, 5), lucid.Float32)
    loss = F.cross_entropy(logits, lucid.tensor([0, 1, 2, 3]))
    assert 0.3 < loss.item() < 4, "the first guesses should be mild"
    loss.backward()
    for key, tensor in [("images", images), *model.named_parameters()]:
        assert tensor.grad.shape == tensor.shape, key
        assert np.isfinite(tensor.grad).all(), key
        # A bias before a batch norm, or on attention's keys, has no effect.
        assert tensor.grad.any() or key.endswith("bias"), key


@pytest.mark.parametrize("name", reference.TORCHVISION)
def test_computes_what_torchvision_does_under_the_same_keys(undrawn, name):
    _, expected, gradient_norm = reference.TORCHVISION[name]
    model = getattr(models, name)(reference.CLASSES).requires_grad_(False)
    reference.fill({key: value.data for key, value in model.state_dict(keep_vars=True).items()})
    images = leaf(reference.IMAGES)
    reference.calibrate(model, images)
    logits = model(images)
    assert_close(logits.data.ravel(), np.array(expected), 5e-4)
    logits.sum().backward()
    assert np.linalg.norm(images.grad) == pytest.approx(gradient_norm, rel=1e-2, abs=0)


def test_vit_follows_the_paper():
    model = small_vit().to(lucid.Float64).eval()
    reference.fill({key: value.data for key, value in model.state_dict(keep_vars=True).items()})
    state, images = model.state_dict(), noise(1, 2, 3, 4, 4)

    def dense(name, x):
        weight = state[f"{name}.weight"]
        return x @ weight.reshape(len(weight), -1).T + state[f"{name}.bias"]

    def norm(name, x):
        standard = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return standard * state[f"{name}.weight"] + state[f"{name}.bias"]

    patches = images.reshape(2, 3, 2, 2, 2, 2).transpose(0, 2, 4, 1, 3, 5).reshape(2, 4, 12)
    x = np.concatenate([state["cls_token"].repeat(2, 0), dense("patch_emb", patches)], 1)
    x += state["pos_emb"]
    for layer in ("layers.0", "layers.1"):
        h = norm(f"{layer}.norm1", x)
        q, k, v = (dense(f"{layer}.self_attn.{c}_proj", h).reshape(2, 5, 2, 2) for c in "qkv")
        scores = np.exp(np.einsum("nqhd,nkhd->nhqk", q, k) / np.sqrt(2))
        mixed = np.einsum("nhqk,nkhd->nqhd", scores / scores.sum(-1, keepdims=True), v)
        x += dense(f"{layer}.self_attn.out_proj", mixed.reshape(2, 5, 4))
        h = dense(f"{layer}.linear1", norm(f"{layer}.norm2", x))
        x += dense(f"{layer}.linear2", F.gelu(h).data)
    assert_close(model(images), dense("head", norm("norm", x[:, 0])), 1e-9)


def test_vit_gradients():
    model, images = small_vit(depth=1, dropout_rate=0).to(lucid.Float64), leaf(noise(1, 2, 3, 4, 4))
    reference.fill({"cls": model.cls_token.data})
    check_gradients(lambda: model(images), images, *model.parameters(), tolerance=1e-5)


def test_vit_tokens_start_normal():
    model = small_vit(embedding_dim=512, image_size=16, depth=1)
    for token in model.cls_token, model.pos_emb:
        assert token.data.std() == pytest.approx(0.02, rel=0.1)
        assert abs(token.data.mean()) < 0.003
        assert np.abs(token.data).max() > 0.05


def test_lenet_learns():
    model, labels = models.lenet_5(), lucid.arange(10)
    images = noise(1, 10, 1, 32, 32, dtype="float32")
    optimizer = lucid.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(20):
        optimizer.zero_grad()
        F.cross_entropy(model(images), labels).backward()
        optimizer.step()
    assert model(images).argmax(1).tolist() == labels.tolist()


def test_backbone_has_the_classifiers_maps_at_three_strides():
    classifier, backbone = models.efficientnet_b1().eval(), EfficientNetBackbone(1).eval()
    backbone.load_state_dict(classifier.state_dict(), strict=False)
    images = lucid.tensor(noise(1, 1, 3, 64, 32, dtype="float32"))
    maps = backbone(images)
    assert [each.shape[1:] for each in maps] == [(40, 8, 4), (112, 4, 2), (320, 2, 1)]
    assert backbone.channels == (40, 112, 320)
    assert_close(maps[-1], classifier.features[:-1](images), 0)


def test_hooks_see_the_layers_that_otherwise_run_fused():
    model, images = models.resnet_18(3).eval(), noise(1, 1, 3, 32, 32, dtype="float32")
    fused, seen = model(images), []
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.BatchNorm2d):
            module.register_forward_hook(lambda module, args, out: seen.append(module))
    assert_close(model(images), fused)
    assert len(seen) == 40


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("build", [small_vit, lambda: models.efficientnet_b0(3)])
def test_a_copy_computes_the_same(build, clone):
    model, images = build().eval(), noise(1, 1, 3, 4, 4, dtype="float32")
    assert_close(clone(model)(images), model(images), 0)


@pytest.mark.parametrize("build", [small_vit, lambda: models.mobilenet_v2(3, width_multiplier=0.1)])
def test_an_empty_batch_gives_no_logits(build):
    assert build().eval()(lucid.zeros((0, 3, 4, 4))).shape == (0, 3)


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("resnet_18", {"num_classes": 0}, ValueError),
        ("resnet_18", {"in_channels": 1.5}, TypeError),
        ("resnet_18", {"pretrained": True}, TypeError),
        ("alexnet", {"dropout_rate": 2}, ValueError),
        ("convnext_tiny", {"drop_path_rate": -1}, ValueError),
        ("mobilenet_v2", {"width_multiplier": 0}, ValueError),
        ("vit_tiny", {"patch_size": 15}, ValueError),
        ("vit_tiny", {"num_heads": 5}, ValueError),
        ("vit_tiny", {"depth": 0}, ValueError),
    ],
)
def test_bad_option_is_named(weightless, name, options, error):
    with pytest.raises(error, match=next(iter(options))):
        getattr(models, name)(**options)


@pytest.mark.parametrize("shape", [(3, 4, 4), (1, 4, 4, 3), (1, 3, 4, 6)])
def test_wrong_images_are_refused(shape):
    with pytest.raises(ValueError, match=r"ViT: input_ must have shape \(N, 3, 4, 4\)"):
        small_vit()(lucid.zeros(shape))
    with pytest.raises(ValueError, match=r"LeNet: input_ must have shape \(N, 1, H, W\)"):
        models.lenet_5()(lucid.zeros(shape))


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("lenet_5", 16),
        ("alexnet", 63),
        ("vggnet_11", 32),
        ("densenet_121", 29),
        ("convnext_tiny", 32),
    ],
)
def test_images_are_refused_just_where_the_layers_cannot_take_them(weightless, name, side):
    model = getattr(models, name)(in_channels=1).eval()
    narrow = lucid.zeros(1, 1, side + 5, side - 1)
    with pytest.raises(ValueError, match=f"at least {side} × {side} pixels"):
        model(narrow)
    with pytest.raises(ValueError, match="kernel"):
        model.features(narrow)
    assert model.features(model._images(lucid.zeros(1, 1, side, side))).shape[2:] == (1, 1)
