"""Image data sets. Samples are Pillow pictures until a transform makes tensors of them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

import lucid
from lucid import datasets as plain
from lucid.torch._bridge import wrap
from lucid.torch._errors import missing_from
from lucid.torch._namespaces import submodule
from lucid.torch.utils.data import Dataset
from lucid.torch.vision.transforms._classes import batch_steps

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "DatasetFolder",
    "FashionMNIST",
    "ImageFolder",
    "VisionDataset",
]

_Transform = Callable[[Any], Any] | None
_Root = str | os.PathLike[str]
IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


class VisionDataset(Dataset[Any]):
    """A data set under `root`, with a transform for its pictures and one for its labels."""

    def __init__(
        self,
        root: _Root | None = None,
        transforms: Callable[[Any, Any], Any] | None = None,
        transform: _Transform = None,
        target_transform: _Transform = None,
    ) -> None:
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transforms = transforms
        self.transform, self.target_transform = transform, target_transform

    def _label(self, target: Any) -> Any:
        return target if self.target_transform is None else self.target_transform(target)

    def _sample(self, image: Any, target: Any) -> tuple[Any, Any]:
        return image if self.transform is None else self.transform(image), self._label(target)


class _InMemory(VisionDataset):
    """`data` has the bytes of all pictures, with any channels last, and `targets` the labels."""

    _source: ClassVar[type[plain.ImageDataset]]
    data: Any
    targets: Any

    def __init__(
        self,
        root: _Root,
        train: bool = True,
        transform: _Transform = None,
        target_transform: _Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        self.train = train
        read = self._source(root, bool(train), bool(download), test_size=None, to_tensor=False)
        self._take(np.moveaxis(read.data, 1, -1), read.targets, list(read.classes))

    def _take(self, images: np.ndarray, labels: np.ndarray, classes: list[str]) -> None:
        self.data, self.targets, self.classes = images.copy(), labels.tolist(), classes

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each class."""
        return {name: label for label, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def _transformed(self, indices: Sequence[int]) -> lucid.Tensor | None:
        """The pictures at once and without Pillow, if the transform allows that."""
        if (steps := batch_steps(self.transform)) is None:
            return None
        pixels = np.asarray(self.data)[np.asarray(indices)]
        if pixels.dtype != np.uint8:
            return None
        images = lucid.Tensor(np.moveaxis(pixels, -1, 1) if pixels.ndim == 4 else pixels[:, None])
        images = images.astype(lucid.get_default_dtype()) / 255
        for step in steps:
            images = step(images)
        return lucid.Tensor(np.ascontiguousarray(images.data))

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        target = int(self.targets[index])
        if (images := self._transformed([int(index)])) is not None:
            return wrap(lucid.Tensor(images.data[0])), self._label(target)
        from PIL import Image

        return self._sample(Image.fromarray(np.asarray(self.data[index])), target)

    def _collated(self, indices: Sequence[int]) -> list[Any] | None:
        if self.target_transform is not None or (images := self._transformed(indices)) is None:
            return None
        targets = self.targets if isinstance(self.targets, list) else np.asarray(self.targets)
        return [wrap(images), wrap(lucid.tensor([int(targets[index]) for index in indices]))]


class MNIST(_InMemory):
    """Handwritten digits. `data` and `targets` are tensors."""

    _source = plain.MNIST

    def _take(self, images: np.ndarray, labels: np.ndarray, classes: list[str]) -> None:
        self.data, self.targets = (
            wrap(lucid.Tensor(images[..., 0].copy())),
            wrap(lucid.Tensor(labels)),
        )
        words = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
        self.classes = [f"{x} - {words[int(x)]}" if x.isdigit() else x for x in classes]


class FashionMNIST(MNIST):
    """Pictures of clothes. `data` and `targets` are tensors."""

    _source = plain.FashionMNIST  # type: ignore[assignment]


class CIFAR10(_InMemory):
    """Photos in 10 classes. `data` is an array and `targets` a list."""

    _source = plain.CIFAR10


class CIFAR100(CIFAR10):
    """Photos in 100 classes. `data` is an array and `targets` a list."""

    _source = plain.CIFAR100  # type: ignore[assignment]


def default_loader(path: _Root) -> Any:
    """Return the picture in a file, as RGB."""
    from PIL import Image

    with Image.open(path) as image:
        return image.convert("RGB")


class DatasetFolder(VisionDataset):
    """The files under `root`, where each subfolder is a class."""

    def __init__(
        self,
        root: _Root,
        loader: Callable[[str], Any],
        extensions: tuple[str, ...] | None = None,
        transform: _Transform = None,
        target_transform: _Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("give one of extensions and is_valid_file")
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(Path(root).expanduser())
        is_wanted = is_valid_file or (lambda path: path.lower().endswith(extensions or ()))
        self.samples: list[tuple[str, int]] = []
        for name, label in sorted(self.class_to_idx.items()):
            folders = sorted(os.walk(os.path.join(str(self.root), name), followlinks=True))
            paths = [os.path.join(top, file) for top, _, files in folders for file in sorted(files)]
            if not (wanted := list(filter(is_wanted, paths))) and not allow_empty:
                raise FileNotFoundError(f"the class {name} has no valid file")
            self.samples += [(path, label) for path in wanted]
        self.targets = [label for _, label in self.samples]

    def find_classes(self, directory: _Root) -> tuple[list[str], dict[str, int]]:
        """Return the names of the subfolders, and the label of each."""
        names = sorted(entry.name for entry in os.scandir(directory) if entry.is_dir())
        if not names:
            raise FileNotFoundError(f"{directory} must have a folder for each class, got none")
        return names, {name: label for label, name in enumerate(names)}

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._sample(self.loader(path), target)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(DatasetFolder):
    """The pictures under `root`, where each subfolder is a class."""

    def __init__(
        self,
        root: _Root,
        transform: _Transform = None,
        target_transform: _Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = None if is_valid_file else IMG_EXTENSIONS
        super().__init__(
            root, loader, extensions, transform, target_transform, is_valid_file, allow_empty
        )
        self.imgs = self.samples


submodule(__name__, "mnist", MNIST, FashionMNIST)
submodule(__name__, "cifar", CIFAR10, CIFAR100)
submodule(__name__, "vision", VisionDataset)
submodule(
    __name__, "folder", DatasetFolder, ImageFolder, default_loader, IMG_EXTENSIONS=IMG_EXTENSIONS
)
__getattr__ = missing_from("torchvision.datasets")
