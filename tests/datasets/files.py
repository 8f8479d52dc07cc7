"""Small data sets in each file format."""

import gzip
import io
import pickle
import struct
import tarfile

import numpy as np

from lucid import datasets
from tests.support import as_array

ALL = [datasets.MNIST, datasets.FashionMNIST, datasets.CIFAR10, datasets.CIFAR100]
TRAIN, TOTAL = 15, 20


def contents(kind, count=TOTAL, seed=0):
    """The images and labels that the writers below save."""
    random = np.random.default_rng(seed)
    shape = (3, 32, 32) if "CIFAR" in kind.__name__ else (1, 28, 28)
    images = random.integers(0, 256, (count, *shape), np.uint8)
    return images, random.integers(0, len(kind.classes), count)


def assert_holds(dataset, images, labels):
    np.testing.assert_array_equal(as_array(dataset.data), images, strict=True)
    np.testing.assert_array_equal(as_array(dataset.targets), labels, strict=True)


def idx_bytes(array):
    header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def write_idx(folder, images, labels, zipped=False):
    folder.mkdir(parents=True, exist_ok=True)
    for prefix, part in (("train", slice(TRAIN)), ("t10k", slice(TRAIN, None))):
        for name, array in (("images-idx3", images[part, 0]), ("labels-idx1", labels[part])):
            path = folder / f"{prefix}-{name}-ubyte{'.gz' * zipped}"
            path.write_bytes(gzip.compress(idx_bytes(array), 1) if zipped else idx_bytes(array))


def python2_pickle(value):
    """What Python 2 wrote: protocol 2, with strings and bytes both as its `str`."""

    class Pickler(pickle._Pickler):
        def save_string(self, text):
            data = text.encode() if isinstance(text, str) else text
            short = len(data) < 256
            self.write(pickle.SHORT_BINSTRING if short else pickle.BINSTRING)
            self.write(struct.pack("<B" if short else "<I", len(data)) + data)

        dispatch = pickle._Pickler.dispatch | {str: save_string, bytes: save_string}

    file = io.BytesIO()
    Pickler(file, 2).dump(value)
    return file.getvalue().replace(b"numpy._core", b"numpy.core")


def write_cifar(parent, kind, version, dumps=python2_pickle):
    """Write an unpacked folder and return it. The coarse label of CIFAR-100 is the fine one / 5."""
    images, labels = contents(kind)
    rows, binary = images.reshape(TOTAL, -1), version == "binary"
    if kind is datasets.CIFAR10:
        folder = parent / f"cifar-10-batches-{'bin' if binary else 'py'}"
        batches = {f"data_batch_{i + 1}": slice(3 * i, 3 * i + 3) for i in range(5)}
        batches["test_batch"] = slice(TRAIN, None)
        columns = {"labels": labels}
    else:
        folder = parent / f"cifar-100-{version}"
        batches = {"train": slice(TRAIN), "test": slice(TRAIN, None)}
        columns = {"coarse_labels": labels // 5, "fine_labels": labels}
    folder.mkdir(parents=True)
    for name, part in batches.items():
        if binary:
            table = np.column_stack([*columns.values(), rows])[part]
            (folder / f"{name}.bin").write_bytes(table.astype(np.uint8).tobytes())
        else:
            lists = {key: column[part].tolist() for key, column in columns.items()}
            (folder / name).write_bytes(dumps({"data": rows[part], "batch_label": name, **lists}))
    return folder


def archive(folder, path):
    """Pack a folder, its files out of order as in the official archives."""
    with tarfile.open(path, "w:gz", compresslevel=1) as packed:
        for file in sorted(folder.iterdir(), reverse=True):
            packed.add(file, f"{folder.name}/{file.name}")


def csv_rows(images, labels):
    rows = [[*(f"pixel{i + 1}" for i in range(images[0].size)), "class"]]
    return rows + [[*map(str, x.ravel()), str(y)] for x, y in zip(images, labels, strict=True)]


def csv_text(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def write_npz(root, kind, **options):
    images, labels = contents(kind, **options)
    np.savez(root / f"{kind.__name__}_uint8.npz", images=images, labels=labels.astype(np.int32))
    return images, labels
