"""The ImageNet weights that torchvision publishes, and the preparation that each expects."""

import dataclasses
import enum
import re
from collections.abc import Callable
from typing import Any

from lucid.torch import hub
from lucid.torch._tensor import Tensor
from lucid.torch.vision import transforms as T
from lucid.torch.vision.transforms import functional as F
from lucid.weights._catalog import _imagenet_classes

__all__ = ["WeightsEnum", "weights_enum"]

HOME = "https://download.pytorch.org/models"

# For each model, its versions in order: the file's ending, and unless they are 256, 224 and
# "bilinear", the shorter side, the crop and the interpolation.
_FILES: dict[str, list[Any]] = {
    "alexnet": ["-owt-7be5be79"],
    "convnext_tiny": [("-983f1562", 236)],
    "convnext_small": [("-0c510722", 230)],
    "convnext_base": [("-6075fbad", 232)],
    "convnext_large": [("-ea097f82", 232)],
    "densenet121": ["-a639ec97"],
    "densenet169": ["-b2777c0a"],
    "densenet201": ["-c1103571"],
    "efficientnet_b0": [("_rwightman-7f5810bc", 256, 224, "bicubic")],
    "efficientnet_b1": [("_rwightman-bac287d4", 256, 240, "bicubic"), ("-c27df63c", 255, 240)],
    "efficientnet_b2": [("_rwightman-c35c1473", 288, 288, "bicubic")],
    "efficientnet_b3": [("_rwightman-b3899882", 320, 300, "bicubic")],
    "efficientnet_b4": [("_rwightman-23ab8bcd", 384, 380, "bicubic")],
    "efficientnet_b5": [("_lukemelas-1a07897c", 456, 456, "bicubic")],
    "efficientnet_b6": [("_lukemelas-24a108a5", 528, 528, "bicubic")],
    "efficientnet_b7": [("_lukemelas-c5b4e57e", 600, 600, "bicubic")],
    "mobilenet_v2": ["-b0353104", ("-7ebf99e0", 232)],
    "mobilenet_v3_small": ["-047dcff4"],
    "mobilenet_v3_large": ["-8738ca79", ("-5c1a4163", 232)],
    "resnet18": ["-f37072fd"],
    "resnet34": ["-b627a593"],
    "resnet50": ["-0676ba61", ("-11ad3fa6", 232)],
    "resnet101": ["-63fe2227", ("-cd907fc2", 232)],
    "resnet152": ["-394f9c45", ("-f82ba261", 232)],
    "resnext50_32x4d": ["-7cdf4587", ("-1a0047aa", 232)],
    "resnext101_32x8d": ["-8ba56ff5", ("-110c445d", 232)],
    "resnext101_64x4d": [("-173b62eb", 232)],
    "vgg11": ["-8a719046"],
    "vgg13": ["-19584684"],
    "vgg16": ["-397923af"],
    "vgg19": ["-dcbb9e9d"],
    "vgg11_bn": ["-6002323d"],
    "vgg13_bn": ["-abd245e5"],
    "vgg16_bn": ["-6c64b313"],
    "vgg19_bn": ["-c79401a0"],
    "vit_b_16": ["-c867db91"],
    "vit_b_32": ["-d86f8d99"],
    "vit_l_16": [("-852ce7e3", 242)],
    "vit_l_32": ["-c7638314"],
    "wide_resnet50_2": ["-95faca4d", ("-9ba9bcbe", 232)],
    "wide_resnet101_2": ["-32ee1156", ("-d733dc28", 232)],
}
# DenseNet's files are from when a layer's name could hold a dot, as in "norm.1".
_DOTTED = re.compile(r"(denselayer\d+\.(?:norm|conv))\.")


@dataclasses.dataclass(frozen=True)
class _File:
    stem: str
    short_side: int = 256
    crop: int = 224
    interpolation: str = "bilinear"


class ImageClassification(T.Compose):
    """Resizes, cuts out the middle and normalises a picture or a batch."""

    def __init__(self, file: _File) -> None:
        self.resize_size, self.crop_size = [file.short_side], [file.crop]
        self.mean, self.std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
        self.interpolation = T.InterpolationMode(file.interpolation)
        framing = T.Resize(self.resize_size, self.interpolation), T.CenterCrop(self.crop_size)
        super().__init__([*framing, _as_floats, T.Normalize(self.mean, self.std)])


def _as_floats(img: F.Picture) -> Tensor:
    return F.convert_image_dtype(img if isinstance(img, Tensor) else F.pil_to_tensor(img))


class WeightsEnum(enum.Enum):
    """The weights of one model. `DEFAULT` is the latest."""

    @classmethod
    def verify(cls, obj: object) -> Any:
        """Return the member for a member or its name, or None for None."""
        if isinstance(obj, str):
            return cls[obj.removeprefix(f"{cls.__name__}.")]
        if obj is not None and not isinstance(obj, cls):
            raise TypeError(f"weights must be one of {cls.__name__}, got {obj!r}")
        return obj

    @property
    def url(self) -> str:
        """Where the file is published."""
        return f"{HOME}/{self.value.stem}.pth"

    @property
    def meta(self) -> dict[str, Any]:
        """Has the names of the classes, as "categories"."""
        names = [name.partition(",")[0] for name in _imagenet_classes()]
        names[134], names[639] = "crane bird", "maillot tank suit"  # Others have their short names.
        return {"categories": names}

    @property
    def transforms(self) -> Callable[[], ImageClassification]:
        """Makes the transform that prepares a picture for these weights."""
        return lambda: ImageClassification(self.value)

    def get_state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """Return the weights, with the arguments of `torch.hub.load_state_dict_from_url`."""
        state = hub.load_state_dict_from_url(self.url, *args, **kwargs)
        return {_DOTTED.sub(r"\1", key): value for key, value in state.items()}

    def __repr__(self) -> str:
        return str(self)


def weights_enum(title: str) -> Any:
    """The enum of the model whose function is `title` in lower case."""
    name, members = title.lower(), {}
    for version, entry in enumerate(_FILES[name], 1):
        ending, *preparation = (entry,) if isinstance(entry, str) else entry
        latest = members[f"IMAGENET1K_V{version}"] = _File(name + ending, *preparation)
    return WeightsEnum(f"{title}_Weights", members | {"DEFAULT": latest}, module=__package__)  # type: ignore[call-arg]
