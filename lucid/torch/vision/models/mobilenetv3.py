"""MobileNetV3, of Howard and others."""

from functools import partial
from typing import Any

from lucid.torch import nn
from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor
from lucid.torch.vision.models._converted import draw_by_fan_out
from lucid.torch.vision.ops import Conv2dNormActivation, SqueezeExcitation

__all__ = ["InvertedResidual", "MobileNetV3"]

# For each block: the kernel, the inner and the outer width, and its traits. It may be gated ("g"),
# have hard swish ("h"), and halve the picture ("2"). Then comes the width of the classifier.
_PLANS = {
    "small": (
        "3,16,16,g2 3,72,24,2 3,88,24, 5,96,40,gh2 5,240,40,gh 5,240,40,gh 5,120,48,gh "
        "5,144,48,gh 5,288,96,gh2 5,576,96,gh 5,576,96,gh",
        1024,
    ),
    "large": (
        "3,16,16, 3,64,24,2 3,72,24, 5,72,40,g2 5,120,40,g 5,120,40,g 3,240,80,h2 3,200,80,h "
        "3,184,80,h 3,184,80,h 3,480,112,gh 3,672,112,gh 5,672,160,gh2 5,960,160,gh 5,960,160,gh",
        1280,
    ),
}
_conv = partial(Conv2dNormActivation, norm_layer=partial(nn.BatchNorm2d, eps=0.001, momentum=0.01))


def _rounded(width: int) -> int:
    """The nearest multiple of 8 that loses at most a tenth."""
    nearest = max(8, (width + 4) // 8 * 8)
    return nearest + 8 * (nearest < 0.9 * width)


class InvertedResidual(nn.Module):
    """Widens, filters each channel, perhaps gates, and narrows."""

    def __init__(self, inputs: int, kernel: int, inner: int, outputs: int, traits: str) -> None:
        super().__init__()
        stride = 2 if "2" in traits else 1
        active = partial(_conv, activation_layer=nn.Hardswish if "h" in traits else nn.ReLU)
        layers: list[Any] = [] if inner == inputs else [active(inputs, inner, 1)]
        layers.append(active(inner, inner, kernel, stride, groups=inner))
        if "g" in traits:
            layers.append(SqueezeExcitation(inner, _rounded(inner // 4), nn.ReLU, nn.Hardsigmoid))
        self.block = nn.Sequential(*layers, _conv(inner, outputs, 1, activation_layer=None))
        self.out_channels, self.use_res_connect = outputs, stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + self.block(x) if self.use_res_connect else self.block(x)


class MobileNetV3(nn.Module):
    """`mobilenet_v3_small` and `mobilenet_v3_large` make one."""

    def __init__(self, size: str, num_classes: int = 1000, dropout: float = 0.2) -> None:
        super().__init__()
        plan, hidden = _PLANS[size]
        self.features = nn.Sequential(_conv(3, width := 16, 3, 2, activation_layer=nn.Hardswish))
        for *sizes, traits in (block.split(",") for block in plan.split()):
            kernel, inner, outputs = map(int, sizes)
            self.features.append(InvertedResidual(width, kernel, inner, outputs, traits))
            width = outputs
        self.features.append(_conv(width, 6 * width, 1, activation_layer=nn.Hardswish))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(
            nn.Linear(6 * width, hidden),
            nn.Hardswish(),
            nn.Dropout(dropout),
            nn.Linear(hidden, num_classes),
        )
        draw_by_fan_out(self)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


__getattr__ = missing_from("torchvision.models.mobilenetv3")
