"""Well-known architectures. Each factory also takes `weights`; see `lucid.weights`."""

from lucid.models import utils
from lucid.models._alexnet import alexnet
from lucid.models._convnext import convnext_base, convnext_large, convnext_tiny
from lucid.models._densenet import densenet_121, densenet_169, densenet_201
from lucid.models._efficientdet.boxes import box_iou, nms
from lucid.models._efficientdet.model import (
    EfficientDet,
    efficientdet_d0,
    efficientdet_d1,
    efficientdet_d2,
    efficientdet_d3,
    efficientdet_d4,
    efficientdet_d5,
    efficientdet_d6,
    efficientdet_d7,
)
from lucid.models._efficientnet import (
    efficientnet_b0,
    efficientnet_b1,
    efficientnet_b2,
    efficientnet_b3,
    efficientnet_b4,
    efficientnet_b5,
    efficientnet_b6,
    efficientnet_b7,
)
from lucid.models._lenet import lenet_5
from lucid.models._mobilenet import mobilenet_v2
from lucid.models._registry import register_model as register_model
from lucid.models._resnet import (
    resnet_18,
    resnet_34,
    resnet_50,
    resnet_101,
    resnet_152,
    resnext_50_32x4d,
    resnext_101_32x8d,
    resnext_101_64x4d,
    wide_resnet_50,
    wide_resnet_101,
)
from lucid.models._transformer import Transformer, transformer_base, transformer_big
from lucid.models._vgg import vggnet_11, vggnet_13, vggnet_16, vggnet_19
from lucid.models._vit import ViT, vit_base, vit_huge, vit_large, vit_small, vit_tiny

__all__ = [
    "EfficientDet",
    "Transformer",
    "ViT",
    "alexnet",
    "box_iou",
    "convnext_base",
    "convnext_large",
    "convnext_tiny",
    "densenet_121",
    "densenet_169",
    "densenet_201",
    "efficientdet_d0",
    "efficientdet_d1",
    "efficientdet_d2",
    "efficientdet_d3",
    "efficientdet_d4",
    "efficientdet_d5",
    "efficientdet_d6",
    "efficientdet_d7",
    "efficientnet_b0",
    "efficientnet_b1",
    "efficientnet_b2",
    "efficientnet_b3",
    "efficientnet_b4",
    "efficientnet_b5",
    "efficientnet_b6",
    "efficientnet_b7",
    "lenet_5",
    "mobilenet_v2",
    "nms",
    "resnet_18",
    "resnet_34",
    "resnet_50",
    "resnet_101",
    "resnet_152",
    "resnext_50_32x4d",
    "resnext_101_32x8d",
    "resnext_101_64x4d",
    "transformer_base",
    "transformer_big",
    "utils",
    "vggnet_11",
    "vggnet_13",
    "vggnet_16",
    "vggnet_19",
    "vit_base",
    "vit_huge",
    "vit_large",
    "vit_small",
    "vit_tiny",
    "wide_resnet_50",
    "wide_resnet_101",
]
