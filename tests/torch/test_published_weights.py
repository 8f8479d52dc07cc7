"""`torch.hub` and torchvision's weights, against a local server."""

import dataclasses
import functools
import hashlib
import http.server
import threading

import pytest

import lucid.torch as torch
from lucid.torch.vision import models
from lucid.torch.vision.models import _weights


@pytest.fixture(autouse=True)
def publish(tmp_path, monkeypatch):
    """Serves a state dict, and returns the name of its file without the extension."""
    (folder := tmp_path / "served").mkdir()

    def published(state):
        torch.save(state, draft := folder / "draft")
        stem = f"net-{hashlib.sha256(draft.read_bytes()).hexdigest()[:8]}"
        draft.rename(folder / f"{stem}.pth")
        return stem

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(_weights, "HOME", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("TORCH_HOME", str(tmp_path))
        monkeypatch.delenv("LUCID_WEIGHTS_OFFLINE", raising=False)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield published
        server.shutdown()


def test_a_file_is_downloaded_once(publish, monkeypatch):
    url = f"{_weights.HOME}/{publish({'w': torch.arange(3)})}.pth"
    for offline in "01":
        monkeypatch.setenv("LUCID_WEIGHTS_OFFLINE", offline)
        assert torch.hub.load_state_dict_from_url(url, check_hash=True)["w"].tolist() == [0, 1, 2]
    with pytest.raises(OSError, match="forbids a download"):
        torch.hub.load_state_dict_from_url(url, file_name="other.pth")


def test_a_wrong_file_is_not_kept(publish, tmp_path):
    url = f"{_weights.HOME}/{publish({})}.pth"
    with pytest.raises(RuntimeError, match="SHA-256"):
        torch.hub.load_state_dict_from_url(url, check_hash=True, file_name="net-0123abcd.pth")
    with pytest.raises(OSError, match="404"):
        torch.hub.load_state_dict_from_url(f"{url}x")
    assert not list((tmp_path / "hub" / "checkpoints").iterdir())


def test_a_model_takes_its_weights_under_their_old_keys(publish, monkeypatch):
    state, weights = models.densenet121().state_dict(), models.DenseNet121_Weights.DEFAULT
    old = {
        key.replace("norm1", "norm.1").replace("conv2", "conv.2"): value
        for key, value in state.items()
        if "num_batches" not in key
    }
    served = dataclasses.replace(weights.value, stem=publish(old))
    monkeypatch.setitem(vars(weights), "_value_", served)
    loaded = models.densenet121(pretrained=True).state_dict()
    assert all(torch.equal(loaded[key], value) for key, value in state.items())


def test_weights_that_do_not_fit_are_refused():
    with pytest.raises(TypeError, match="ResNet18_Weights"):
        models.resnet18(weights=models.ResNet50_Weights.DEFAULT)
    with pytest.raises(ValueError, match="num_classes"):
        models.resnet18(weights="DEFAULT", num_classes=10)
