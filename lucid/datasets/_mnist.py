"""MNIST and Fashion-MNIST."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lucid.datasets._base import ImageDataset
from lucid.datasets._idx import IDX_NAMES, find_idx
from lucid.datasets._reading import Layout, Origin

__all__ = ["MNIST", "FashionMNIST"]


def _checksums(*digests: str) -> dict[str, str]:
    return {f"{name}.gz": f"md5:{digest}" for name, digest in zip(IDX_NAMES, digests, strict=True)}


class _IdxDataset(ImageDataset):
    _layout = Layout((1, 28, 28), 10)
    _official_sizes = (60_000, 10_000)

    def _find_official(self, folders: Sequence[Path]) -> Iterator[Origin]:
        return find_idx(folders, self._layout)


class MNIST(_IdxDataset):
    """70,000 handwritten digits of shape (1, 28, 28), by LeCun, Cortes and Burges.

    The arguments are those of `ImageDataset`.
    """

    _name = "MNIST"
    classes = tuple("0123456789")
    mirrors = (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "http://yann.lecun.com/exdb/mnist/",
    )
    checksums = _checksums(
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )


class FashionMNIST(_IdxDataset):
    """70,000 pictures of clothes of shape (1, 28, 28), by Xiao, Rasul and Vollgraf of Zalando.

    The arguments are those of `ImageDataset`.
    """

    _name = "FashionMNIST"
    classes = (
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    )
    mirrors = (
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    )
    checksums = _checksums(
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
