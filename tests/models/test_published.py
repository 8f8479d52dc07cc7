"""The real weights, which are downloaded on first use."""

import runpy

import numpy as np
import pytest

import lucid
from lucid import models
from tests.support import ROOT

pytestmark = pytest.mark.download


@pytest.mark.parametrize("name", ["resnet_18", "resnet_50", "vit_base"])
def test_example_names_the_cat_and_the_coffee(name, capsys):
    runpy.run_path(str(ROOT / "examples/classify.py"))["main"](["--model", name])
    lines = capsys.readouterr().out.splitlines()
    assert lines[lines.index("cat") + 1].endswith("class 285: Egyptian cat")
    assert lines[lines.index("coffee") + 1].endswith("class 967: espresso")


@pytest.mark.parametrize(("name", "kind"), [("vit_base", "ViT"), ("swin_tiny", "Swin")])
def test_logits_are_those_of_transformers(name, kind):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    import skimage.data

    entry = lucid.weights.get_enum(name).DEFAULT
    images = lucid.stack(
        [entry.preprocess(skimage.data.chelsea()), lucid.random.randn(3, 224, 224)]
    )
    oracle = (
        getattr(transformers, f"{kind}ForImageClassification").from_pretrained(entry.repo_id).eval()
    )
    with torch.no_grad(), lucid.no_grad():
        expected = oracle(torch.tensor(images.data)).logits.numpy()
        logits = models.utils.get_model(name, weights=entry).eval()(images).data
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4)
    assert entry.class_names[logits[0].argmax()] == "Egyptian cat"


def test_the_published_ddpm_predicts_what_diffusers_does():
    hub = pytest.importorskip("huggingface_hub")
    commit = "267b167dc01f0e4e61923ea244e8b988f84deb80"
    path = hub.hf_hub_download(
        "google/ddpm-cifar10-32", "diffusion_pytorch_model.safetensors", revision=commit
    )
    model = models.DDPM().eval()
    model.load_state_dict(lucid.load(path))
    x = np.sin(np.arange(2.0 * 3 * 32 * 32) ** 2).reshape(2, 3, 32, 32)
    with lucid.no_grad():
        predicted = model.model(x, [3, 700]).data
    expected = [[-1.55074, 2.48229, -1.3522], [-1.01378, -0.91645, -0.96001]]
    np.testing.assert_allclose(predicted[:, :, 5, 7], expected, rtol=0, atol=1e-4)
