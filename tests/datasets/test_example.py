"""examples/fashion_mnist.py, on a toy set whose label is the place of a bright bar."""

import numpy as np
import pytest

import lucid
from lucid.datasets import FashionMNIST
from tests.datasets.files import contents, write_idx

pytest.importorskip("matplotlib")
pytest.importorskip("tqdm")

from examples import fashion_mnist as example


@pytest.fixture
def train(tmp_path, monkeypatch):
    images, labels = contents(FashionMNIST, 20)
    labels %= 2
    images //= 8
    images[np.arange(20), 0, 7 + 14 * labels] = 255
    write_idx(tmp_path, images, labels)
    monkeypatch.setattr(example, "BATCH_SIZE", 7)

    def run(out, *more):
        example.main([f"--root={tmp_path}", f"--out={tmp_path / out}", "--epochs=12", *more])
        return lucid.load(tmp_path / out / "checkpoint.safetensors")

    return run


def test_it_learns_plots_and_resumes_exactly(tmp_path, train, monkeypatch):
    whole = train("whole")
    assert whole["history"][-1]["test accuracy"] == 1
    assert (tmp_path / "whole/curves.png").read_bytes().startswith(b"\x89PNG")

    def save_and_stop(run, path, save=example.Run.save):
        save(run, path)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(example.Run, "save", save_and_stop)
        train("broken")
    with pytest.raises(SystemExit, match="schedule for --epochs 12"):
        train("broken", "--resume", "--epochs=3")
    resumed = train("broken", "--resume", "--seed=5")
    np.testing.assert_equal(dict(resumed["model"]), dict(whole["model"]))
    assert resumed["history"] == whole["history"]


def test_missing_data_is_explained(tmp_path):
    with pytest.raises(SystemExit, match="FashionMNIST is not in"):
        example.main([f"--root={tmp_path}", f"--out={tmp_path}"])
