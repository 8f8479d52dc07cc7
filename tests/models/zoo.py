"""The rows of test_zoo.py: every factory, and a tiny member of every family."""

from collections.abc import Callable
from typing import NamedTuple

from lucid import models

LOADS = True


class Factory(NamedTuple):
    """With default arguments: the parameter count, and what becomes of lucid-dl's state dict.

    That LOADS, or is refused with a message that matches a pattern. None promises nothing.
    """

    parameters: int
    legacy: bool | str | None = LOADS


class Member(NamedTuple):
    """A small model, its inputs, and the shapes of the tensors that it returns in training mode.

    An input is the shape of some noise, or an array. Parameters whose keys match `idle` need get
    no gradient from the outputs.
    """

    build: Callable
    inputs: list
    outputs: list
    idle: str | None = None


FACTORIES = {
    # Convolutional classifiers
    "alexnet": Factory(61_100_840, None),
    "convnext_tiny": Factory(28_589_128, None),
    "convnext_base": Factory(88_591_464, None),
    "convnext_large": Factory(197_767_336, None),
    "densenet_121": Factory(7_978_856, None),
    "densenet_169": Factory(14_149_480, None),
    "densenet_201": Factory(20_013_928, None),
    "lenet_5": Factory(61_706, None),
    "mobilenet_v2": Factory(3_504_872, None),
    "resnext_50_32x4d": Factory(25_028_904, None),
    "resnext_101_32x8d": Factory(88_791_336, None),
    "resnext_101_64x4d": Factory(83_455_272, None),
    "resnet_18": Factory(11_689_512, None),
    "resnet_34": Factory(21_797_672, None),
    "resnet_50": Factory(25_557_032, None),
    "resnet_101": Factory(44_549_160, None),
    "resnet_152": Factory(60_192_808, None),
    "wide_resnet_50": Factory(68_883_240, None),
    "wide_resnet_101": Factory(126_886_696, None),
    "vggnet_11": Factory(132_863_336, None),
    "vggnet_13": Factory(133_047_848, None),
    "vggnet_16": Factory(138_357_544, None),
    "vggnet_19": Factory(143_667_240, None),
    "efficientnet_b0": Factory(5_288_548, None),
    "efficientnet_b1": Factory(7_794_184, None),
    "efficientnet_b2": Factory(9_109_994, None),
    "efficientnet_b3": Factory(12_233_232, None),
    "efficientnet_b4": Factory(19_341_616, None),
    "efficientnet_b5": Factory(30_389_784, None),
    "efficientnet_b6": Factory(43_040_704, None),
    "efficientnet_b7": Factory(66_347_960, None),
    # Classifiers with attention
    "vit_tiny": Factory(5_717_416, None),
    "vit_small": Factory(22_050_664, None),
    "vit_base": Factory(86_567_656, None),
    "vit_large": Factory(304_326_632, None),
    "vit_huge": Factory(632_199_400, None),
    # Sequence models and generators
    "transformer_base": Factory(62_584_544, None),
    "transformer_big": Factory(213_237_472, None),
    # Detectors
}

MEMBERS = {
    # Convolutional classifiers
    "LeNet": Member(lambda: models.lenet_5(), [(2, 1, 32, 32)], [(2, 10)]),
    # Classifiers with attention
    "ViT": Member(lambda: models.ViT(4, 2, 3, 5, 4, 1, 2, 6), [(2, 3, 4, 4)], [(2, 5)]),
    # Sequence models and generators
    # Detectors
}
