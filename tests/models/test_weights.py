import pickle
import re
import sys
import types

import numpy as np
import pytest

import lucid
from lucid import models, nn, weights
from lucid.weights import ResNet_18_Weights, ResNet_50_Weights, ViT_Base_Weights
from tests.support import assert_close, noise

CROPPING, STRETCHING = ResNet_18_Weights.DEFAULT.preprocess, ViT_Base_Weights.DEFAULT.preprocess


def classifier(classes=3):
    return nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Linear(4, classes))


def assert_has_state(model, state):
    own = model.state_dict()
    for key, value in state.items():
        np.testing.assert_array_equal(own[key], value)


def mock_hub(monkeypatch, download):
    hub = types.SimpleNamespace(hf_hub_download=download)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)


@pytest.mark.parametrize("family", [ResNet_18_Weights, ResNet_50_Weights, ViT_Base_Weights])
def test_entry_describes_itself(family):
    entry = family.DEFAULT
    assert entry.source == f"https://huggingface.co/{entry.repo_id}"
    assert entry.license == "Apache-2.0"
    assert len(entry.class_names) == 1000
    assert [entry.class_names[i] for i in (0, 285, 967)] == ["tench", "Egyptian cat", "espresso"]
    assert pickle.loads(pickle.dumps(entry)) is entry


def test_list_available():
    assert weights.list_available("vit_base") == ["IMAGENET1K", "DEFAULT"]
    assert weights.list_available("zfnet") == []
    with pytest.raises(TypeError, match="model_key"):
        weights.list_available(models.resnet_18)
    with pytest.raises(ValueError, match="no weights are published for zfnet"):
        models.zfnet(weights="DEFAULT")


@pytest.mark.parametrize("name", ["model.safetensors", "model.lcd"])
def test_local_file(tmp_path, name):
    state = classifier().state_dict()
    path = lucid.save({**state, "1.num_batches_tracked": np.array(7)}, tmp_path / name)
    for source in [path, str(path), state] + [tmp_path] * name.endswith("safetensors"):
        model = classifier()
        assert weights.apply(model, source) is model
        assert_has_state(model, state)


@pytest.mark.parametrize("given", [ResNet_18_Weights.DEFAULT, "DEFAULT", "IMAGENET1K"])
def test_entry_is_asked_of_the_hub(monkeypatch, tmp_path, given):
    state = classifier().state_dict()
    files = {("timm/resnet18.a1_in1k", "model.safetensors"): lucid.save(state, tmp_path / "w.lcd")}
    mock_hub(monkeypatch, lambda *address, revision: str(files[address]))
    monkeypatch.setattr("lucid.models._resnet.ResNet", lambda *sizes: classifier())
    assert_has_state(models.resnet_18(weights=given), state)


@pytest.mark.parametrize("family", [ResNet_18_Weights, ResNet_50_Weights, ViT_Base_Weights])
def test_download_names_a_commit(monkeypatch, family):
    mock_hub(monkeypatch, lambda *address, revision: revision)
    assert re.fullmatch("[0-9a-f]{40}", family.DEFAULT.download().name)


def test_keys_and_layouts_of_pytorchs_layers():
    def build():
        return nn.ModuleList([nn.GRU(2, 3, 2), nn.MultiHeadAttention(4, 2), nn.BatchNorm1d(2)])

    source = build()
    source[2].num_batches_tracked = 7
    state = {f"module.{key}": value for key, value in lucid.interop.torch_state(source).items()}
    model = weights.apply(build(), state)
    assert_has_state(model, source.state_dict())
    assert model[2].num_batches_tracked == 7


def test_without_the_extra_the_error_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match=r"pip install huggingface_hub.*timm/resnet18\.a1_in1k"):
        ResNet_18_Weights.DEFAULT.download()


def test_without_a_network_the_error_says_what_to_do(monkeypatch):
    def unreachable(*address, revision):
        raise RuntimeError("no route")

    mock_hub(monkeypatch, unreachable)
    with pytest.raises(OSError, match=r"(?s)Check the network.*pass its path.*no route"):
        weights.apply(classifier(), ViT_Base_Weights.DEFAULT)


def test_another_number_of_classes_needs_strict_off():
    state, model = classifier(3).state_dict(), classifier(5)
    before = model.state_dict()
    with pytest.raises(ValueError, match=r"(?s)'2\.weight' must have shape.*strict=False"):
        weights.apply(model, state)
    assert_has_state(model, before)
    with pytest.warns(UserWarning, match=r"2\.weight, 2\.bias"):
        weights.apply(model, state, strict=False)
    assert_has_state(model, {**state, "2.weight": before["2.weight"], "2.bias": before["2.bias"]})


def test_weights_of_another_model_are_refused_even_without_strict():
    with pytest.raises(ValueError, match="nothing that fits Linear"):
        weights.apply(nn.Linear(2, 4), classifier().state_dict(), strict=False)


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "_orig_mod.module."])
def test_keys_of_a_model_that_pytorch_had_wrapped(prefix):
    state = classifier().state_dict()
    assert_has_state(weights.apply(classifier(), {prefix + k: v for k, v in state.items()}), state)


def test_a_whole_checkpoint_is_pointed_out(tmp_path):
    path = lucid.save({"options": {"lr": 1}, "net": classifier()}, tmp_path / "run.lcd")
    with pytest.raises(ValueError, match=r"lucid\.load\(path\)\['net'\]"):
        weights.apply(classifier(), path)


def test_old_densenet_keys(weightless):
    model = models.densenet_121()
    old_key = "features.denseblock1.denselayer2.norm.1.running_mean"
    weights.apply(model, {old_key: np.arange(96.0)}, strict=False)
    assert model.features.denseblock1.denselayer2.norm1.running_mean.tolist() == [*range(96)]


def test_bad_arguments(tmp_path):
    for wrong in (True, None, ResNet_18_Weights, classifier()):
        with pytest.raises(TypeError, match="weights must be an entry such as"):
            weights.apply(classifier(), wrong)
    with pytest.raises(TypeError, match="model must be a Module"):
        weights.apply(models.resnet_18, {})
    with pytest.raises(FileNotFoundError, match=r"weights must be an entry .* no file .*absent"):
        weights.apply(classifier(), tmp_path / "absent.safetensors")
    with pytest.raises(ValueError, match="must hold a state dict"):
        weights.apply(classifier(), lucid.save(lucid.ones(2), tmp_path / "one.lct"))


def picture(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def test_preprocessing_crops_the_middle_and_standardizes():
    image = picture(235, 300, 3)
    expected = (image[6:230, 38:262] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert CROPPING(image).dtype == lucid.Float32
    assert_close(CROPPING(image), expected.transpose(2, 0, 1), 1e-6)


@pytest.mark.parametrize("shape", [(301, 451), (120, 90)])
def test_preprocessing_resizes_as_pillow_does(shape):
    Image = pytest.importorskip("PIL.Image")
    # Middling values, since Pillow clips between its two passes.
    image = Image.fromarray(picture(*shape, 3) // 2 + 64)
    short = [side * 235 // min(shape) for side in image.size]
    for preprocess, size, mode in (
        (CROPPING, short, "BICUBIC"),
        (STRETCHING, (224, 224), "BILINEAR"),
    ):
        resized = image.resize(size, Image.Resampling[mode])
        grey_level = 1 / 255 / min(preprocess.std)
        assert np.abs(preprocess(image).data - preprocess(resized).data).max() < 1.2 * grey_level
    palette = image.convert("P")
    assert_close(CROPPING(palette), CROPPING(np.asarray(palette.convert("RGB"))), 0)


def test_preprocessing_scales_deep_grey():
    Image = pytest.importorskip("PIL.Image")
    grey = picture(30, 40)
    for deep in grey.astype(np.uint16) * 257, grey.astype(np.float32) / 255, grey.astype(np.int32):
        assert_close(CROPPING(Image.fromarray(deep)), CROPPING(grey), 1e-5)


def test_preprocessing_takes_a_list_of_pictures_of_any_sizes():
    pictures = [picture(30, 40, 3), picture(50, 20)]
    assert_close(CROPPING(pictures), np.stack([CROPPING(each).data for each in pictures]), 0)
    with pytest.raises(TypeError, match="open it with Pillow"):
        CROPPING("cat.jpg")


def test_preprocessing_takes_each_form_of_a_picture():
    image = picture(30, 40, 3)
    expected, planes = CROPPING(image), image.transpose(2, 0, 1)
    for form in planes, image / 255, lucid.tensor(planes), np.dstack([image, picture(30, 40)]):
        assert_close(CROPPING(form), expected, 1e-6)
    assert_close(CROPPING(np.stack([image[::-1], image]))[1], expected, 1e-6)
    assert_close(CROPPING(image[..., 0]), CROPPING(image[..., [0, 0, 0]]), 1e-6)


@pytest.mark.parametrize(
    "image",
    [picture(9), picture(9, 9, 5), picture(0, 9, 3), noise(0, 9, 9, 3), np.full((9, 9), np.nan)],
)
def test_preprocessing_refuses_what_is_no_picture(image):
    with pytest.raises(ValueError, match="image must"):
        CROPPING(image)
