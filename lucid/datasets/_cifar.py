"""CIFAR-10 and CIFAR-100."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_flag
from lucid._base.dtypes import DTypeLike, Float16
from lucid.datasets._base import ImageDataset, Normalization, PathLike
from lucid.datasets._cifar_files import CIFAR10_VERSIONS, CIFAR100_VERSIONS, Version, find_cifar
from lucid.datasets._reading import Layout, Notes, Origin
from lucid.transforms._compose import Transform

__all__ = ["CIFAR10", "CIFAR100"]

# Both kinds of label number their names in alphabetical order.
_SUPERCLASSES = {
    "aquatic_mammals": "beaver dolphin otter seal whale",
    "fish": "aquarium_fish flatfish ray shark trout",
    "flowers": "orchid poppy rose sunflower tulip",
    "food_containers": "bottle bowl can cup plate",
    "fruit_and_vegetables": "apple mushroom orange pear sweet_pepper",
    "household_electrical_devices": "clock keyboard lamp telephone television",
    "household_furniture": "bed chair couch table wardrobe",
    "insects": "bee beetle butterfly caterpillar cockroach",
    "large_carnivores": "bear leopard lion tiger wolf",
    "large_man-made_outdoor_things": "bridge castle house road skyscraper",
    "large_natural_outdoor_scenes": "cloud forest mountain plain sea",
    "large_omnivores_and_herbivores": "camel cattle chimpanzee elephant kangaroo",
    "medium_mammals": "fox porcupine possum raccoon skunk",
    "non-insect_invertebrates": "crab lobster snail spider worm",
    "people": "baby boy girl man woman",
    "reptiles": "crocodile dinosaur lizard snake turtle",
    "small_mammals": "hamster mouse rabbit shrew squirrel",
    "trees": "maple_tree oak_tree palm_tree pine_tree willow_tree",
    "vehicles_1": "bicycle bus motorcycle pickup_truck train",
    "vehicles_2": "lawn_mower rocket streetcar tank tractor",
}
_COARSE_LABELS = dict(
    sorted((name, i) for i, names in enumerate(_SUPERCLASSES.values()) for name in names.split())
)


class _CifarDataset(ImageDataset):
    _official_sizes = (50_000, 10_000)
    _versions: ClassVar[Sequence[Version]]
    mirrors = ("https://www.cs.toronto.edu/~kriz/", "https://cave.cs.toronto.edu/kriz/")

    def _find_official(self, folders: Sequence[Path]) -> Iterator[Origin]:
        return find_cifar(folders, self._versions, self._layout)


class CIFAR10(_CifarDataset):
    """60,000 photos of shape (3, 32, 32) in 10 classes, by Krizhevsky, Nair and Hinton.

    The arguments are those of `ImageDataset`.
    """

    _name = "CIFAR10"
    _layout = Layout((3, 32, 32), 10)
    _versions = CIFAR10_VERSIONS
    classes = (
        "airplane",
        "automobile",
        "bird",
        "cat",
        "deer",
        "dog",
        "frog",
        "horse",
        "ship",
        "truck",
    )
    checksums: ClassVar[Mapping[str, str]] = {
        "cifar-10-binary.tar.gz": (
            "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
        )
    }


class CIFAR100(_CifarDataset):
    """60,000 photos of shape (3, 32, 32) in 100 classes, which form 20 coarse ones.

    With `coarse=True`, `targets` and `classes` are the coarse ones; `coarse_targets` and
    `coarse_classes` always are. The other arguments are those of `ImageDataset`.
    """

    _name = "CIFAR100"
    _layout = Layout((3, 32, 32), 100)
    _versions = CIFAR100_VERSIONS
    classes: Sequence[str] = tuple(_COARSE_LABELS)
    coarse_classes: Sequence[str] = tuple(_SUPERCLASSES)
    checksums: ClassVar[Mapping[str, str]] = {
        "cifar-100-binary.tar.gz": (
            "sha256:58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"
        )
    }

    def __init__(
        self,
        root: PathLike,
        train: bool = True,
        download: bool = False,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        test_size: float | None = 0.2,
        to_tensor: bool = True,
        *,
        cache: bool = True,
        scale: float | None = None,
        resize: int | Sequence[int] | None = None,
        normalize: Normalization | None = None,
        cache_preprocessed: bool = True,
        preprocess_dtype: DTypeLike = Float16,
        preprocess_chunk_size: int = 4096,
        cache_dir: PathLike | None = None,
        coarse: bool = False,
    ) -> None:
        self.coarse = check_flag("coarse", coarse)
        super().__init__(
            root,
            train,
            download,
            transform,
            target_transform,
            test_size,
            to_tensor,
            cache=cache,
            scale=scale,
            resize=resize,
            normalize=normalize,
            cache_preprocessed=cache_preprocessed,
            preprocess_dtype=preprocess_dtype,
            preprocess_chunk_size=preprocess_chunk_size,
            cache_dir=cache_dir,
        )

    def _take_labels(self, labels: Array, notes: Notes) -> None:
        super()._take_labels(labels, notes)
        # Files without coarse labels get them from the fine ones.
        implied = np.array(list(_COARSE_LABELS.values()), np.int64)[labels[:, 0]]
        self.coarse_targets = self._served(labels[:, 1].copy() if labels.shape[1] > 1 else implied)
        self.coarse_classes = list(notes.get("coarse_classes", self.coarse_classes))
        if self.coarse:
            self.targets, self.classes = self.coarse_targets, self.coarse_classes
