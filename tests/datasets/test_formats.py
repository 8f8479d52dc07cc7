"""The official files and lucid-dl's .npz."""

import gzip
import os
import pickle
import shutil

import numpy as np
import pytest

from lucid.datasets import CIFAR10, CIFAR100, MNIST, FashionMNIST
from tests.datasets import files
from tests.datasets.files import TRAIN, assert_holds, contents


def assert_official_split(kind, root):
    images, labels = contents(kind)
    assert_holds(kind(root, test_size=None), images[:TRAIN], labels[:TRAIN])
    assert_holds(kind(root, False, test_size=None), images[TRAIN:], labels[TRAIN:])


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("kind", "folder"),
    [
        (MNIST, "."),
        (MNIST, "MNIST/raw"),
        (FashionMNIST, "FashionMNIST"),
        (FashionMNIST, "fashion-mnist"),
    ],
)
def test_idx(tmp_path, kind, folder, zipped):
    files.write_idx(tmp_path / folder, *contents(kind), zipped)
    assert_official_split(kind, tmp_path)


def test_idx_files_that_were_renamed_or_unzipped_in_place(tmp_path):
    files.write_idx(tmp_path, *contents(MNIST))
    (tmp_path / "train-images-idx3-ubyte").rename(tmp_path / "train-images.idx3-ubyte")
    (tmp_path / "t10k-labels-idx1-ubyte").rename(tmp_path / "t10k-labels-idx1-ubyte.gz")
    assert_official_split(MNIST, tmp_path)


def test_mnist_and_fashion_mnist_share_a_root(tmp_path):
    files.write_idx(tmp_path, *contents(MNIST))
    files.write_idx(tmp_path / "FashionMNIST/raw", *contents(MNIST, seed=1))
    assert_holds(MNIST(tmp_path, test_size=0), *contents(MNIST))
    assert_holds(FashionMNIST(tmp_path, test_size=0), *contents(MNIST, seed=1))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("train-images-idx3", lambda b: b[:-1], "record 15 has only 783 of its 784 bytes"),
        ("train-images-idx3", lambda b: b[:-784], "holds 14 records, and its header announces 15"),
        ("train-images-idx3", lambda b: b + b[-784:], "more than the 15 records"),
        ("train-images-idx3", lambda b: b[:15] + b"\x1b" + b[16:], r"got \(28, 27\)"),
        ("t10k-images-idx3", lambda b: b[:7] + b"\x04" + b[8:], "4 images, and t10k-labels.* 5"),
        ("t10k-images-idx3", lambda b: b"<html>Not found</html>", "the IDX number 2051"),
        ("t10k-images-idx3", lambda b: gzip.compress(b)[:-20], "damaged or cut short"),
        ("t10k-labels-idx1", lambda b: b"", "too few for an IDX header"),
        ("t10k-labels-idx1", lambda b: b[:-1] + b"\x0a", "from 0 to 9, got 10"),
    ],
)
def test_broken_idx_files_are_named_and_leave_no_cache(tmp_path, name, change, message):
    files.write_idx(tmp_path, *contents(MNIST))
    path = tmp_path / f"{name}-ubyte"
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=f"{name}-ubyte: .*{message}"):
        MNIST(tmp_path)
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize("place", ["folder", "loose", "archive", "subfolder"])
@pytest.mark.parametrize("version", ["binary", "python"])
@pytest.mark.parametrize("kind", [CIFAR10, CIFAR100])
def test_cifar(tmp_path, kind, version, place):
    folder = files.write_cifar(tmp_path / kind.__name__.lower(), kind, version)
    root = {"folder": folder.parent, "loose": folder}.get(place, tmp_path)
    if place == "archive":
        files.archive(folder, root / f"cifar-{len(kind.classes)}-{version}.tar.gz")
        shutil.rmtree(folder)
    assert_official_split(kind, root)
    if kind is CIFAR100:
        images, labels = contents(kind)
        assert_holds(CIFAR100(root, test_size=0, coarse=True), images, labels // 5)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_cifar_pickles_that_python_3_saved_again(tmp_path, protocol):
    def dumps(content):
        return pickle.dumps({key.encode(): value for key, value in content.items()}, protocol)

    files.write_cifar(tmp_path, CIFAR10, "python", dumps)
    assert_official_split(CIFAR10, tmp_path)


def test_a_cifar_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    files.write_cifar(tmp_path, CIFAR10, "python", lambda content: pickle.dumps(Trap()))
    with pytest.raises(ValueError, match=r"data_batch_1: .*mkdir', which is not allowed"):
        CIFAR10(tmp_path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("version", "content", "message"),
    [
        ("binary", bytes(3072), "record 1 has only 3072 of its 3073 bytes"),
        ("binary", b"\x0a" + bytes(3072), "labels must be whole numbers from 0 to 9, got 10"),
        ("binary", b"", "no records"),
        ("python", pickle.dumps([1]), "must hold a dict"),
        ("python", pickle.dumps({"data": 1}), "must have the keys"),
        ("python", pickle.dumps({"data": np.zeros((1, 3072)), "labels": [1, 2]}), "for each label"),
        ("python", pickle.dumps({"data": np.zeros((1, 3072)), "labels": [1]})[:-30], "truncated"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_broken_cifar_batches(tmp_path, version, content, message):
    next(files.write_cifar(tmp_path, CIFAR10, version).glob("test_batch*")).write_bytes(content)
    with pytest.raises(ValueError, match=f"test_batch.*: .*{message}"):
        CIFAR10(tmp_path)


def test_broken_cifar_archives(tmp_path):
    folder, path = (
        files.write_cifar(tmp_path / "x", CIFAR10, "binary"),
        tmp_path / "cifar-10-binary.tar.gz",
    )
    files.archive(folder, path)
    whole = path.read_bytes()
    for broken in (whole[:30_000], whole[:30_000] + b"????" + whole[30_004:]):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match=r"tar\.gz: it is damaged or cut short"):
            CIFAR10(tmp_path)
    (folder / "data_batch_2.bin").unlink()
    files.archive(folder, path)
    with pytest.raises(ValueError, match=r"lacks data_batch_2\.bin"):
        CIFAR10(tmp_path)


def test_class_names_come_from_the_files_if_they_have_them(tmp_path):
    names = [f"kind{i}" for i in range(20)]
    (files.write_cifar(tmp_path, CIFAR10, "binary") / "batches.meta.txt").write_text(
        "\n".join(names[:10]) + "\n\n"
    )
    meta = files.python2_pickle({"coarse_label_names": names})
    (files.write_cifar(tmp_path, CIFAR100, "python") / "meta").write_bytes(meta)
    for _ in ("cold", "warm"):
        assert CIFAR10(tmp_path).classes == names[:10]
        assert CIFAR100(tmp_path, coarse=True).classes == names
        assert CIFAR100(tmp_path).classes[:3] == ["apple", "aquarium_fish", "baby"]


def test_coarse_labels_follow_from_fine_ones(tmp_path):
    images = np.zeros((100, 3, 32, 32), np.uint8)
    np.savez(tmp_path / "CIFAR100_uint8.npz", images=images, labels=np.arange(100))
    dataset = CIFAR100(tmp_path, test_size=0)
    coarse = dataset.coarse_targets.tolist()
    assert np.bincount(coarse).tolist() == [5] * 20
    assert coarse[:10] == [4, 1, 14, 8, 0, 6, 7, 7, 18, 3]
    assert dataset.coarse_classes[coarse[dataset.classes.index("whale")]] == "aquatic_mammals"


def test_npz(tmp_path, kind):
    images, labels = files.write_npz(tmp_path, kind)
    assert_holds(kind(tmp_path, test_size=0), images, labels)


@pytest.mark.parametrize("form", [np.int16, np.asfortranarray, lambda x: x.reshape(20, -1)])
def test_npz_in_other_forms(tmp_path, form):
    images, labels = contents(MNIST)
    np.savez_compressed(tmp_path / "MNIST_int16.npz", images=form(images), labels=labels)
    assert_holds(MNIST(tmp_path, test_size=0), images, labels)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": np.zeros((1, 3, 32, 32))}, r"'images' and 'labels', got \['images'\]"),
        ({"images": np.zeros((1, 32, 32, 3)), "labels": [0]}, r"of shape \(1, 3, 32, 32\)"),
        ({"images": np.full((1, 3, 32, 32), 0.5), "labels": [0]}, "from 0 to 255, got 0.5"),
        ({"images": np.zeros((1, 3, 32, 32)), "labels": [-1]}, "from 0 to 9, got -1"),
        ({"images": np.zeros((1, 3, 32, 32)), "labels": [None]}, "allow_pickle"),
    ],
)
def test_broken_npz(tmp_path, arrays, message):
    np.savez(tmp_path / "CIFAR10_uint8.npz", **arrays)
    with pytest.raises(ValueError, match=f"npz: .*{message}"):
        CIFAR10(tmp_path)


def test_a_damaged_npz_gives_way_to_the_csv(tmp_path):
    (tmp_path / "MNIST_uint8.npz").write_bytes(b"PK")
    (tmp_path / "MNIST.csv").write_text(files.csv_text(files.csv_rows(*contents(MNIST))))
    with pytest.warns(UserWarning, match="npz: it is damaged"):
        assert_holds(MNIST(tmp_path, test_size=0), *contents(MNIST))


def test_missing_files(tmp_path, kind):
    with pytest.raises(FileNotFoundError, match=f"{kind.__name__} is not in .*download=True"):
        kind(tmp_path / "nowhere")
    assert not list(tmp_path.iterdir())
