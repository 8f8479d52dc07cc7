"""The real weights, which are downloaded on first use."""

import runpy

import numpy as np
import pytest

import lucid
from lucid import models
from lucid.weights import ViT_Base_Weights
from tests.support import ROOT

pytestmark = pytest.mark.download


@pytest.mark.parametrize("name", ["resnet_18", "resnet_50", "vit_base"])
def test_example_names_the_cat_and_the_coffee(name, capsys):
    runpy.run_path(str(ROOT / "examples/classify.py"))["main"](["--model", name])
    lines = capsys.readouterr().out.splitlines()
    assert lines[lines.index("cat") + 1].endswith("class 285: Egyptian cat")
    assert lines[lines.index("coffee") + 1].endswith("class 967: espresso")


def test_vit_base_has_the_logits_of_transformers():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    import skimage.data

    entry = ViT_Base_Weights.DEFAULT
    images = lucid.stack(
        [entry.preprocess(skimage.data.chelsea()), lucid.random.randn(3, 224, 224)]
    )
    oracle = transformers.ViTForImageClassification.from_pretrained(entry.repo_id).eval()
    with torch.no_grad(), lucid.no_grad():
        expected = oracle(torch.tensor(images.data)).logits.numpy()
        logits = models.vit_base(weights=entry).eval()(images).data
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4)
