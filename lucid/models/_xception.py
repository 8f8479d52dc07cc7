"""Xception (Chollet, 2017), with biases in the last two separable convolutions as in lucid-dl."""

from collections.abc import Sequence
from typing import Any

from lucid import nn
from lucid._tensor import Tensor
from lucid.models._blocks import GlobalPool, StackedClassifier, conv_without_bias, he_init
from lucid.models._registry import register_model
from lucid.nn._fusion import conv_norm

__all__ = ["Xception", "xception"]


class XceptionBlock(nn.Module):
    """Separable convolutions that give `widths` channels, each after a ReLU, beside a shortcut."""

    def __init__(
        self, inputs: int, widths: Sequence[int], halves: bool, first_relu: bool = True
    ) -> None:
        super().__init__()
        self.skip = conv_without_bias(inputs, widths[-1], 1, 2) if halves else None
        self.skipbn = nn.BatchNorm2d(widths[-1]) if halves else None
        self.rep = nn.Sequential()
        for width in widths:
            if first_relu or len(self.rep):
                self.rep.append(nn.ReLU())
            separable = nn.DepthSeparableConv2d(inputs, width, 3, padding=1, bias=False)
            self.rep.extend([separable, nn.BatchNorm2d(width)])
            inputs = width
        if halves:
            self.rep.append(nn.MaxPool2d(3, 2, 1))

    def forward(self, input_: Tensor) -> Tensor:
        out = self.rep(input_)
        if self.skip is None or self.skipbn is None:
            return out + input_
        return conv_norm(self.skip, self.skipbn, input_, out, relu=False)


class Xception(StackedClassifier):
    """36 convolutions, nearly all of them depthwise separable, in residual blocks."""

    _smallest_side = 7

    def __init__(self, num_classes: int = 1000, *, in_channels: int = 3) -> None:
        super().__init__(in_channels, num_classes)
        self._stack(
            conv1=nn.ConvBNReLU2d(in_channels, 32, 3, 2, conv_bias=False),
            conv2=nn.ConvBNReLU2d(32, 64, 3, conv_bias=False),
            block1=XceptionBlock(64, (128, 128), halves=True, first_relu=False),
            block2=XceptionBlock(128, (256, 256), halves=True),
            block3=XceptionBlock(256, (728, 728), halves=True),
            mid_blocks=nn.Sequential(*(XceptionBlock(728, [728] * 3, False) for _ in range(8))),
            end_block=XceptionBlock(728, (728, 1024), halves=True),
            conv3=nn.DepthSeparableConv2d(1024, 1536, 3, padding=1),
            bn3=nn.BatchNorm2d(1536),
            relu3=nn.ReLU(),
            conv4=nn.DepthSeparableConv2d(1536, 2048, 3, padding=1),
            bn4=nn.BatchNorm2d(2048),
            relu4=nn.ReLU(),
            avgpool=GlobalPool(),
            fc=nn.Linear(2048, num_classes),
        )
        he_init(self)


@register_model
def xception(num_classes: int = 1000, **kwargs: Any) -> Xception:
    """Xception, designed for images of 299 × 299."""
    return Xception(num_classes, **kwargs)
