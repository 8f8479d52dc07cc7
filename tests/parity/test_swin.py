"""Swin against that of transformers, also on grids that its windows do not tile."""

import pytest

import lucid
from tests.support import assert_close, noise

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


@pytest.mark.slow
@pytest.mark.parametrize("size", [24, 14, 22])
def test_swin_has_the_logits_of_transformers(size):
    torch.manual_seed(0)
    layout = {"patch_size": 2, "embed_dim": 4, "depths": [2, 2], "num_heads": [2, 2]}
    config = transformers.SwinConfig(image_size=size, window_size=3, **layout)
    oracle = transformers.SwinForImageClassification(config).double().eval().requires_grad_(False)
    for parameter in oracle.parameters():
        parameter.uniform_(-1, 1)
    model = lucid.models.SwinTransformer(size, num_classes=2, windows_size=3, **layout)
    model.to(lucid.Float64).eval().load_state_dict(oracle.state_dict())
    images = noise(0, 2, 3, size, size)
    assert_close(model(images), oracle(torch.tensor(images)).logits.numpy(), 1e-6)
