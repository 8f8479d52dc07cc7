"""Classifiers with torchvision's names and state keys, so that its weight files load."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lucid import models as plain
from lucid.models._resnet import LAYERS
from lucid.torch import nn
from lucid.torch._errors import missing_from, refuse
from lucid.torch._namespaces import submodule
from lucid.torch.vision.models import mobilenetv3, resnet, vgg, vision_transformer
from lucid.torch.vision.models._converted import (
    AlexNet,
    ConvNeXt,
    DenseNet,
    EfficientNet,
    MobileNetV2,
    converted,
)
from lucid.torch.vision.models._weights import WeightsEnum, weights_enum
from lucid.torch.vision.models.mobilenetv3 import MobileNetV3
from lucid.torch.vision.models.resnet import BasicBlock, Bottleneck, ResNet
from lucid.torch.vision.models.vgg import VGG
from lucid.torch.vision.models.vision_transformer import VisionTransformer

__all__ = [
    "VGG",
    "AlexNet",
    "ConvNeXt",
    "DenseNet",
    "EfficientNet",
    "MobileNetV2",
    "MobileNetV3",
    "ResNet",
    "VisionTransformer",
    "WeightsEnum",
    "get_model",
    "get_model_weights",
    "list_models",
]

_Builder = Callable[..., nn.Module]
_OPTION_NAMES = {
    "num_classes": "num_classes",
    "dropout": "dropout_rate",
    "width_mult": "width_multiplier",
    "stochastic_depth_prob": "drop_path_rate",
}


def _resnet(depth: int, **options: Any) -> _Builder:
    return partial(ResNet, BasicBlock if depth < 50 else Bottleneck, LAYERS[depth], **options)


def _like(name: str) -> _Builder:
    def build(**options: Any) -> nn.Module:
        refuse(name, **{option: option not in _OPTION_NAMES for option in options})
        return converted(getattr(plain, name)(**{_OPTION_NAMES[k]: x for k, x in options.items()}))

    return build


def _vgg(depth: int, batch_norm: bool) -> _Builder:
    return lambda **options: VGG(vgg.make_layers(vgg.LAYOUTS[depth], batch_norm), **options)


def _mobilenet_v3(size: str, **options: Any) -> nn.Module:
    refuse("mobilenet_v3", **{name: name not in ("num_classes", "dropout") for name in options})
    return MobileNetV3(size, **options)


def _vit(*layout: int, image_size: int = 224, **options: Any) -> nn.Module:
    return VisionTransformer(image_size, *layout, **options)


# By the name of the weights' enum. In lower case, that is the function's.
_BUILDERS: dict[str, _Builder] = {
    **{f"ResNet{depth}": _resnet(depth) for depth in (18, 34, 50, 101, 152)},
    **{f"Wide_ResNet{depth}_2": _resnet(depth, width_per_group=128) for depth in (50, 101)},
    **{
        f"ResNeXt{depth}_{groups}X{width}D": _resnet(depth, groups=groups, width_per_group=width)
        for depth, groups, width in ((50, 32, 4), (101, 32, 8), (101, 64, 4))
    },
    "AlexNet": _like("alexnet"),
    **{f"VGG{depth}": _vgg(depth, False) for depth in (11, 13, 16, 19)},
    **{f"VGG{depth}_BN": _vgg(depth, True) for depth in (11, 13, 16, 19)},
    **{f"DenseNet{depth}": _like(f"densenet_{depth}") for depth in (121, 169, 201)},
    "MobileNet_V2": _like("mobilenet_v2"),
    "MobileNet_V3_Small": partial(_mobilenet_v3, "small"),
    "MobileNet_V3_Large": partial(_mobilenet_v3, "large"),
    **{
        f"ViT_{size}_{patch}": partial(_vit, patch, *layout)
        for size, layout in (("B", (12, 12, 768, 3072)), ("L", (24, 16, 1024, 4096)))
        for patch in (16, 32)
    },
    **{f"EfficientNet_B{level}": _like(f"efficientnet_b{level}") for level in range(8)},
    **{
        f"ConvNeXt_{size}": _like(f"convnext_{size.lower()}")
        for size in ("Tiny", "Small", "Base", "Large")
    },
}


def _factory(title: str, build: _Builder) -> _Builder:
    def factory(
        pretrained: bool = False, progress: bool = True, *, weights: object = None, **options: Any
    ) -> nn.Module:
        if pretrained or weights is True:
            weights = "IMAGENET1K_V1"
        if (chosen := _WEIGHTS[title.lower()].verify(weights or None)) is None:
            return build(**options)
        if options.get("num_classes", 1000) != 1000:
            raise ValueError(f"num_classes must be 1000 for {chosen}, got {options['num_classes']}")
        model = build(**options)
        model.load_state_dict(chosen.get_state_dict(check_hash=True))
        return model

    factory.__name__ = factory.__qualname__ = title.lower()
    factory.__doc__ = f"Return {title}, with random weights or torchvision's `weights`."
    return factory


_WEIGHTS = {title.lower(): weights_enum(title) for title in _BUILDERS}
_FACTORIES = {title.lower(): _factory(title, build) for title, build in _BUILDERS.items()}
__all__ += _FACTORIES
globals().update(_FACTORIES | {each.__name__: each for each in _WEIGHTS.values()})


def _family(*starts: str) -> dict[str, Any]:
    """The classes, functions and weights whose names start so, for the family's own module."""
    return {k: x for k, x in globals().items() if k.lower().startswith(starts) and callable(x)}


vars(resnet).update(_family("resne", "wide"))
vars(vgg).update(_family("vgg"))
vars(mobilenetv3).update(_family("mobilenet_v3"))
vars(vision_transformer).update(_family("vit"))
for _name in ("alexnet", "convnext", "densenet", "efficientnet", "mobilenet", "mobilenetv2"):
    submodule(__name__, _name, **_family(_name.removesuffix("v2")))


def list_models() -> list[str]:
    """Return the names of the models."""
    return sorted(_FACTORIES)


def get_model(name: str, **config: Any) -> nn.Module:
    """Return the model of that name."""
    return (_FACTORIES.get(name.lower()) or __getattr__(name))(**config)


def get_model_weights(name: str) -> type[WeightsEnum]:
    """Return the enum of that model's weights."""
    return _WEIGHTS.get(name.lower()) or __getattr__(name)


__getattr__ = missing_from("torchvision.models")
