"""The weights that lucid-dl publishes. Its sizes and accuracies are repeated here unchecked."""

from pathlib import Path
from typing import NoReturn

from lucid.weights._catalog import Weights
from lucid.weights._download import HUB, WeightEntry, cached_file
from lucid.weights._preprocessing import Preprocessing

__all__ = [
    "AlexNet_Weights",
    "DenseNet_121_Weights",
    "DenseNet_169_Weights",
    "DenseNet_201_Weights",
    "LeNet_1_Weights",
    "LeNet_4_Weights",
    "LeNet_5_Weights",
    "MobileNet_V2_Weights",
    "MobileNet_V3_Large_Weights",
    "MobileNet_V3_Small_Weights",
    "ResNeXt_50_32X4D_Weights",
    "ResNeXt_101_32X8D_Weights",
    "ResNeXt_101_64X4D_Weights",
    "ResNet_34_Weights",
    "ResNet_101_Weights",
    "ResNet_152_Weights",
    "VGGNet_11_Weights",
    "VGGNet_13_Weights",
    "VGGNet_16_Weights",
    "VGGNet_19_Weights",
    "Wide_ResNet_50_Weights",
    "Wide_ResNet_101_Weights",
]

_REPOSITORY = "ChanLumerico/lucid"
# torchvision's for its first ImageNet weights, whose accuracies these are close to.
_PREPROCESSING = Preprocessing(224, 256, "bilinear", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class _LucidDlWeights(Weights):
    """A member's value is its `WeightEntry`."""

    def __init__(self, entry: WeightEntry) -> None:
        super().__init__(_REPOSITORY, "NOASSERTION", _PREPROCESSING)

    @property
    def entry(self) -> WeightEntry:
        return self.value

    def download(self) -> Path:
        """Return the file's path in lucid's cache, fetching and checking it if it is not there."""
        return cached_file(type(self).__name__.removesuffix("_Weights").lower(), self.entry)


def _unknown_preprocessing(image: object) -> NoReturn:
    raise NotImplementedError("lucid-dl does not say how the digits were scaled for its LeNets")


class _Digits(_LucidDlWeights):
    def __init__(self, entry: WeightEntry) -> None:
        super().__init__(entry)
        self.preprocess = _unknown_preprocessing  # type: ignore[assignment]

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple("0123456789")


def _entry(
    file: str, tag: str, shape: list[int], size: int, accuracy: float, sha256: str
) -> WeightEntry:
    url = f"{HUB}/{_REPOSITORY}/resolve/main/weights/{file}.safetensors"
    meta = {"parameter_size": size, "input_size": shape, "metric": {"acc@1": accuracy}}
    return WeightEntry(url, sha256, tag, "MNIST" if tag == "MNIST" else "ImageNet-1k", meta)


def _mnist(name: str, side: int, size: int, accuracy: float, sha256: str) -> WeightEntry:
    return _entry(f"lenet/{name}_mnist", "MNIST", [1, 1, side, side], size, accuracy, sha256)


def _imagenet(name: str, size: int, accuracy: float, sha256: str) -> WeightEntry:
    return _entry(f"{name}_in1k", "IMAGENET1K", [1, 3, 224, 224], size, accuracy, sha256)


class LeNet_1_Weights(_Digits):
    """For `lenet_1`: lucid-dl's weights for MNIST."""

    MNIST = _mnist(
        "lenet_1",
        28,
        3_246,
        0.7937,
        "4c66e67c8940ac0d03662f2d93c28ba7e6d0ebd0629b149e81c6b2f4d8948098",
    )
    DEFAULT = MNIST


class LeNet_4_Weights(_Digits):
    """For `lenet_4`: lucid-dl's weights for MNIST."""

    MNIST = _mnist(
        "lenet_4",
        28,
        18_378,
        0.821,
        "6aba73a3668104b7bd171b8066006a3e618fad157757e8f7471a0fe406e372c4",
    )
    DEFAULT = MNIST


class LeNet_5_Weights(_Digits):
    """For `lenet_5`: lucid-dl's weights for MNIST."""

    MNIST = _mnist(
        "lenet_5",
        32,
        61_706,
        0.9981,
        "0baf6defe62ea17b51718fe7924a85d2f09cf2b864c73b3739a708ed50e4c626",
    )
    DEFAULT = MNIST


class AlexNet_Weights(_LucidDlWeights):
    """For `alexnet`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "alexnet/alexnet",
        61_100_840,
        0.56522,
        "b8676e503e3685822d39a2c2246ccf1fe03218e1997adb19dbda799ce81511f0",
    )
    DEFAULT = IMAGENET1K


class VGGNet_11_Weights(_LucidDlWeights):
    """For `vggnet_11`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "vggnet/vggnet_11",
        132_863_336,
        0.6902,
        "6a370b0af29b9ef9245632017182060d082f53c0777334c8aee04c10a2db83dd",
    )
    DEFAULT = IMAGENET1K


class VGGNet_13_Weights(_LucidDlWeights):
    """For `vggnet_13`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "vggnet/vggnet_13",
        133_047_848,
        0.6992,
        "25d8f06bb1a0b5848abbecfd31590430ec2f3e58d01253273115fd77e62bb56d",
    )
    DEFAULT = IMAGENET1K


class VGGNet_16_Weights(_LucidDlWeights):
    """For `vggnet_16`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "vggnet/vggnet_16",
        138_357_544,
        0.7159,
        "de85ba044318ddcf6c85d897c1e72e451ae65f3d1ac8b56a508de36b69c5fcce",
    )
    DEFAULT = IMAGENET1K


class VGGNet_19_Weights(_LucidDlWeights):
    """For `vggnet_19`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "vggnet/vggnet_19",
        143_667_240,
        0.7237,
        "a257dacd851fcf4a7245bef2d018a8a6a922bd0019edfcb977b6b4922fa6ab5a",
    )
    DEFAULT = IMAGENET1K


class ResNet_34_Weights(_LucidDlWeights):
    """For `resnet_34`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "resnet/resnet_34",
        21_797_672,
        0.7331,
        "3d0ff6edcdf5d1d52334d2c4c1ee12a627c469bbb210a085ebfd0c7cd5414af3",
    )
    DEFAULT = IMAGENET1K


class ResNet_101_Weights(_LucidDlWeights):
    """For `resnet_101`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "resnet/resnet_101",
        44_549_160,
        0.7737,
        "09d30562c593c88b6bf44c800f2b7ee31d473bc4b80c896ac3da7a395e78680c",
    )
    DEFAULT = IMAGENET1K


class ResNet_152_Weights(_LucidDlWeights):
    """For `resnet_152`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "resnet/resnet_152",
        60_192_808,
        0.7831,
        "890ae58bef7a1098d89e0a44cbecb8cdac979f9920d7181fd2fe3afffa57889d",
    )
    DEFAULT = IMAGENET1K


class Wide_ResNet_50_Weights(_LucidDlWeights):
    """For `wide_resnet_50`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "resnet/wide_resnet_50",
        68_883_240,
        0.7847,
        "5684065e10a0b8befdcdfb22a151bdf743a3a31520b4cddba0123e8e62b71a4c",
    )
    DEFAULT = IMAGENET1K


class Wide_ResNet_101_Weights(_LucidDlWeights):
    """For `wide_resnet_101`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "resnet/wide_resnet_101",
        126_886_696,
        0.7885,
        "4d6b7ec31f68722cd5b31916c708c76f2ec5227e9fbe9c00a9f522735fa2d6f5",
    )
    DEFAULT = IMAGENET1K


class ResNeXt_50_32X4D_Weights(_LucidDlWeights):
    """For `resnext_50_32x4d`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "resnext/resnext_50_32x4d",
        25_028_904,
        0.7761,
        "255139de09923100f9d6740da3cbc9eda34a9a39129d29bbf0b848798809ca6e",
    )
    DEFAULT = IMAGENET1K


class ResNeXt_101_32X8D_Weights(_LucidDlWeights):
    """For `resnext_101_32x8d`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "resnext/resnext_101_32x8d",
        88_791_336,
        0.7931,
        "e258a89157666ef27828ef9afc79430bf8f4b02b98d24e67d930a7ba6385693b",
    )
    DEFAULT = IMAGENET1K


class ResNeXt_101_64X4D_Weights(_LucidDlWeights):
    """For `resnext_101_64x4d`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "resnext/resnext_101_64x4d",
        83_455_272,
        0.8324,
        "903f3962bcc71715071189b7422c14a22aa116ca93257f9f7111adcc6935eee5",
    )
    DEFAULT = IMAGENET1K


class DenseNet_121_Weights(_LucidDlWeights):
    """For `densenet_121`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "densenet/densenet_121",
        7_978_856,
        0.7443,
        "8ae32dacdd3f307f108895d3a97de51043119cbd6da31ddc1b74a146cbb50791",
    )
    DEFAULT = IMAGENET1K


class DenseNet_169_Weights(_LucidDlWeights):
    """For `densenet_169`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "densenet/densenet_169",
        14_149_480,
        0.756,
        "f38a008150efb0202f024237b85cd31715a21bec5b70bfa0ff95b2c5e569479f",
    )
    DEFAULT = IMAGENET1K


class DenseNet_201_Weights(_LucidDlWeights):
    """For `densenet_201`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "densenet/densenet_201",
        20_013_928,
        0.769,
        "cf05fe199622f9a8b7e6cc67b8b2582a3edb6e5030d7abf0925831f35d19de2d",
    )
    DEFAULT = IMAGENET1K


class MobileNet_V2_Weights(_LucidDlWeights):
    """For `mobilenet_v2`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "mobilenet/mobilenet_v2",
        3_504_872,
        0.7188,
        "cfd7cf7d029ac94c8c7993153d0e07448af3ebf2c54d0cdbf06726804cc9afb3",
    )
    DEFAULT = IMAGENET1K


class MobileNet_V3_Small_Weights(_LucidDlWeights):
    """For `mobilenet_v3_small`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "mobilenet/mobilenet_v3_small",
        2_537_238,
        0.6767,
        "618314025d5423c159adbaf82f8b56be07b19d00b5f83e514d73accaeb8a9831",
    )
    DEFAULT = IMAGENET1K


class MobileNet_V3_Large_Weights(_LucidDlWeights):
    """For `mobilenet_v3_large`: lucid-dl's weights for ImageNet-1k."""

    IMAGENET1K = _imagenet(
        "mobilenet/mobilenet_v3_large",
        5_481_198,
        0.7404,
        "532b0f1ef3650e06ae3d7fa7deea0d5b0a9b8568f39c40e306990a6604fc14b9",
    )
    DEFAULT = IMAGENET1K
