"""lucid-dl's published weights, against a local server that stands for the Hub."""

import dataclasses
import hashlib
import http.server
import pickle
import threading
import types

import numpy as np
import pytest

import lucid
from lucid import models, weights
from lucid.weights import LeNet_1_Weights, WeightEntry, _lucid_dl, load_state_dict_from_url
from tests.models.legacy import filled, legacy_shapes
from tests.models.zoo import FACTORIES
from tests.support import assert_close

PATH = "/ChanLumerico/lucid/resolve/main/weights/lenet/lenet_1_mnist.safetensors"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        hub.requests.append(self.path)
        if self.path != PATH:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(hub.body) + hub.missing))
        self.end_headers()
        self.wfile.write(hub.body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """It serves a LeNet-1 under lucid-dl's keys, whose checksum the enum is given."""
    state = filled(legacy_shapes()["lenet_1"])
    body = lucid.save(state, tmp_path / "served.safetensors").read_bytes()
    entry = dataclasses.replace(
        LeNet_1_Weights.MNIST.value, sha256=hashlib.sha256(body).hexdigest()
    )
    monkeypatch.setitem(vars(LeNet_1_Weights.MNIST), "_value_", entry)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hub = types.SimpleNamespace(
            state=state, body=body, entry=entry, missing=0, requests=[], cache=tmp_path / "weights"
        )
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("LUCID_HOME", str(tmp_path))
        monkeypatch.delenv("LUCID_WEIGHTS_OFFLINE", raising=False)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server.hub
        server.shutdown()


@pytest.mark.parametrize("name", _lucid_dl.__all__)
def test_each_enum_describes_its_factorys_file(name):
    key = name.removesuffix("_Weights").lower()
    family, tag = getattr(weights, name), "MNIST" if key.startswith("lenet") else "IMAGENET1K"
    assert weights.get_enum(key) is family
    assert weights.list_available(key) == [tag, "DEFAULT"]
    entry = weights.resolve("DEFAULT", model_key=key)
    assert entry is weights.resolve(family[tag]) is weights.resolve(entry) is family.DEFAULT.value
    assert f"/{key}_" in entry.url
    narrower = 132 if key == "mobilenet_v3_small" else 0
    assert entry.meta["parameter_size"] == FACTORIES[key].parameters - narrower
    assert len(family.DEFAULT.class_names) == (10 if tag == "MNIST" else 1000)


def test_a_member_pickles():
    member = weights.AlexNet_Weights.DEFAULT
    assert pickle.loads(pickle.dumps(member)) is member


def test_a_factory_downloads_once(hub):
    for given in LeNet_1_Weights.DEFAULT, "MNIST", hub.entry:
        assert_close(models.lenet_1(weights=given).classifier[0].bias, hub.state["fc1.bias"], 0)
    assert hub.requests == [PATH]
    names = [path.name for path in hub.cache.iterdir()]
    assert names == [f"lenet_1--MNIST--{hub.entry.sha256[:8]}.safetensors"]


def test_force_and_a_damaged_copy_download_again(hub, tmp_path):
    folder = tmp_path / "elsewhere"
    load_state_dict_from_url("lenet_1", hub.entry, cache_dir=folder)
    load_state_dict_from_url("lenet_1", hub.entry, cache_dir=folder, force=True)
    next(folder.iterdir()).write_bytes(hub.body[:-1] + b"!")
    state = load_state_dict_from_url("lenet_1", hub.entry, cache_dir=folder)
    assert len(hub.requests) == 3
    np.testing.assert_equal(dict(state), hub.state)


def test_offline_only_the_cache_is_read_and_lucid_dls_counts(hub, monkeypatch):
    monkeypatch.setenv("LUCID_WEIGHTS_OFFLINE", "1")
    with pytest.raises(OSError, match=r"LUCID_WEIGHTS_OFFLINE.*lenet_1--MNIST"):
        models.lenet_1(weights="DEFAULT")
    hub.cache.mkdir()
    (hub.cache / f"lenet_1--DEFAULT--{hub.entry.sha256[:8]}.safetensors").write_bytes(hub.body)
    assert_close(models.lenet_1(weights="DEFAULT").features[0].bias, hub.state["conv1.0.bias"], 0)
    assert hub.requests == []


def test_a_failed_download_says_why_and_leaves_nothing(hub):
    with pytest.raises(OSError, match=r"cannot download .*lenet_4_mnist.*404"):
        models.lenet_4(weights="DEFAULT")
    hub.body = hub.body[:-4]
    with pytest.raises(ValueError, match=f"must have the SHA-256 {hub.entry.sha256}"):
        models.lenet_1(weights="DEFAULT")
    hub.missing = 4
    with pytest.raises(OSError, match=r"cannot download .*4 more expected"):
        models.lenet_1(weights="DEFAULT")
    assert list(hub.cache.iterdir()) == []


def test_an_entry_on_the_hub_resolves_to_its_commit():
    member = weights.ResNet_18_Weights.DEFAULT
    assert weights.resolve(member).url.endswith(f"/resolve/{member.revision}/model.safetensors")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: weights.get_enum("zfnet"), KeyError, "no weights are published for zfnet"),
        (lambda: weights.resolve("DEFAULT"), ValueError, "model_key"),
        (lambda: weights.resolve("V2", model_key="alexnet"), KeyError, "IMAGENET1K, DEFAULT"),
        (lambda: weights.resolve(LeNet_1_Weights), TypeError, "weights must be a member"),
        (lambda: WeightEntry("a", "12", "mine"), ValueError, "sha256"),
        (lambda: WeightEntry("a", None, "../mine"), ValueError, "tag"),
        (
            lambda: load_state_dict_from_url("../a", LeNet_1_Weights.MNIST.value),
            ValueError,
            "model_key",
        ),
        (lambda: load_state_dict_from_url("a", LeNet_1_Weights.MNIST), TypeError, "entry"),
        (
            lambda: LeNet_1_Weights.MNIST.preprocess(np.zeros((28, 28))),
            NotImplementedError,
            "digits",
        ),
    ],
)
def test_bad_arguments(hub, call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert hub.requests == []
