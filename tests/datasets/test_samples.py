"""Splitting, preprocessing, and what a sample or a batch looks like."""

import numpy as np
import pytest

import lucid
from lucid import transforms as T
from lucid.data import DataLoader, random_split
from lucid.datasets import CIFAR10, MNIST
from lucid.nn import functional as F
from tests.datasets.files import assert_holds, contents, write_idx, write_npz
from tests.support import assert_close


@pytest.mark.parametrize(
    ("options", "cut"), [({}, 16), ({"test_size": 0.33}, 13), ({"test_size": 1}, 0)]
)
def test_test_size_cuts_the_whole_sequence(tmp_path, options, cut):
    images, labels = contents(MNIST)
    write_idx(tmp_path, images, labels)
    assert_holds(MNIST(tmp_path, **options), images[:cut], labels[:cut])
    assert_holds(MNIST(tmp_path, False, **options), images[cut:], labels[cut:])


def test_the_official_split_of_one_sequence_needs_all_of_it(tmp_path, monkeypatch):
    images, labels = write_npz(tmp_path, MNIST)
    with pytest.raises(ValueError, match="all its 70000 images, got 20"):
        MNIST(tmp_path, test_size=None)
    monkeypatch.setattr(MNIST, "_official_sizes", (17, 3))
    assert_holds(MNIST(tmp_path, False, test_size=None), images[17:], labels[17:])


def test_a_sample_is_a_float32_copy_and_an_int64_label(tmp_path, kind):
    images, labels = write_npz(tmp_path, kind)
    dataset = kind(tmp_path, test_size=0)
    image, label = dataset[-2]
    np.testing.assert_array_equal(image.data, images[-2].astype(np.float32), strict=True)
    np.testing.assert_array_equal(label.data, labels[-2], strict=True)
    image.data[...] = label.data[...] = 0
    assert_holds(dataset, images, labels)
    assert_close(dataset[2:5][0], images[2:5])
    assert_close(dataset[dataset.targets > 4][0], images[labels > 4])
    assert len(dataset.classes) == len(set(dataset.classes)) == (100 if "100" in repr(kind) else 10)
    with pytest.raises(IndexError, match="index 20 is out of range for 20 samples"):
        dataset[20]


@pytest.mark.parametrize(("scale", "dtype"), [(None, np.float32), (1, np.float16)])
def test_arrays_on_request(tmp_path, scale, dtype):
    images, labels = write_npz(tmp_path, MNIST)
    dataset = MNIST(tmp_path, to_tensor=False, scale=scale)
    image, label = dataset[0]
    assert (type(image), image.dtype, label) == (np.ndarray, dtype, labels[0])
    batch, _ = next(iter(DataLoader(dataset, 4)))
    np.testing.assert_array_equal(batch.data, images[:4].astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", [lucid.Float16, lucid.Float32, np.float64])
@pytest.mark.parametrize("chunk", [1, 7, 4096])
def test_resize_then_scale_then_normalize(tmp_path, dtype, chunk):
    images, _ = write_npz(tmp_path, CIFAR10)
    mean, std = np.array([[0.1, 0.2, 0.3], [0.5, 1, 2]])
    dataset = CIFAR10(
        tmp_path,
        resize=(9, 40),
        scale=1 / 255,
        normalize=(mean, std),
        preprocess_dtype=dtype,
        preprocess_chunk_size=chunk,
    )
    resized = F.interpolate(images[:16].astype(float), (9, 40)).data
    assert dataset.data.dtype == dtype
    assert_close(dataset.data, (resized / 255 - mean[:, None, None]) / std[:, None, None])
    assert dataset[3][0].dtype == (lucid.Float64 if dtype is np.float64 else lucid.Float32)
    np.testing.assert_array_equal(dataset[3][0].data, dataset.data.data[3])


@pytest.mark.parametrize("to_tensor", [True, False])
def test_batches_hold_what_single_samples_hold(tmp_path, to_tensor):
    write_npz(tmp_path, CIFAR10)
    transform = T.Compose([T.ToTensor(), T.CenterCrop(5), lambda x: x / x.max(), T.Normalize(1, 2)])
    dataset = CIFAR10(
        tmp_path, True, False, transform, lambda y: {"next": int(y) + 1}, 0, to_tensor
    )
    images, labels = next(iter(DataLoader(dataset, 3, sampler=[4, 0, 9])))
    assert_close(images, lucid.stack([dataset[i][0] for i in (4, 0, 9)]))
    assert labels["next"].tolist() == [dataset[i][1]["next"] for i in (4, 0, 9)]


def test_the_library_transforms_run_once_a_batch(tmp_path):
    write_npz(tmp_path, MNIST)
    shapes, flip = [], T.RandomHorizontalFlip()
    flip.register_forward_hook(lambda module, args, out: shapes.append(out.shape))
    part, _ = random_split(MNIST(tmp_path, transform=T.Compose([flip])), [10, 6])
    list(DataLoader(part, 8, shuffle=True))
    assert shapes == [(8, 1, 28, 28), (2, 1, 28, 28)]


def test_data_and_targets_can_be_replaced(tmp_path):
    images, labels = write_npz(tmp_path, MNIST)
    dataset = MNIST(tmp_path)
    dataset.data, dataset.targets = dataset.data[::2], dataset.targets[::2].tolist()
    assert len(dataset) == 8
    assert_close(dataset[1][0], images[2])
    assert dataset[1][1].item() == labels[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test_size": 20}, r"test_size must be in \[0, 1\]"),
        ({"transform": [T.Resize(2)]}, "transform must be callable"),
        ({"transform": T.ToTensor}, r"an instance such as ToTensor\(\.\.\.\)"),
        ({"train": "test"}, "train must be True or False, got 'test'"),
        ({"cache": "caches/"}, "cache must be True or False"),
        ({"resize": (0, 2)}, "resize must be at least 1"),
        ({"scale": "1/255"}, "scale must be a number"),
        ({"scale": 1000}, "cannot hold the pixels"),
        ({"normalize": (0.5, 0.5, 0.5)}, r"a pair \(mean, std\)"),
        ({"normalize": ((0, 0, 0), (1, 1, 1))}, "for 3 channels"),
        ({"preprocess_dtype": lucid.Int8}, "must be a float type"),
        ({"preprocess_chunk_size": 0}, "preprocess_chunk_size must be at least 1"),
    ],
)
def test_bad_options_are_refused_before_any_file_is_touched(tmp_path, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        MNIST(tmp_path, **options)
