"""ResNet, Wide ResNet and ResNeXt, with the classes and arguments that programs build on."""

from collections.abc import Callable, Sequence
from typing import Any

from lucid.torch import nn
from lucid.torch._errors import missing_from, refuse
from lucid.torch._tensor import Tensor
from lucid.torch.nn.modules._fusion import run_in_turn

__all__ = ["BasicBlock", "Bottleneck", "ResNet", "conv1x1", "conv3x3"]

_Norm = Callable[[int], nn.Module] | None


def conv3x3(
    in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1
) -> nn.Conv2d:
    """A 3 × 3 convolution without bias that keeps the size, but for its stride."""
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, groups, bias=False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> nn.Conv2d:
    """A 1 × 1 convolution without bias."""
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


class _Block(nn.Module):
    expansion: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: _Norm = None,
    ) -> None:
        super().__init__()
        self._build(
            inplanes, planes, stride, groups, base_width, dilation, norm_layer or nn.BatchNorm2d
        )
        self.downsample, self.stride = downsample, stride

    def _joined(self, branch: Sequence[nn.Module], x: Tensor) -> Tensor:
        out = run_in_turn(branch, x)
        return self.relu(out + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    """Two 3 × 3 convolutions beside a shortcut."""

    expansion = 1

    def _build(
        self, inputs: int, planes: int, stride: int, groups: int, width: int, gap: int, norm: Any
    ) -> None:
        if (groups, width) != (1, 64):
            raise ValueError(f"groups and base_width must be 1 and 64, got {groups} and {width}")
        refuse("BasicBlock", dilation=gap != 1)
        self.conv1, self.bn1 = conv3x3(inputs, planes, stride), norm(planes)
        self.relu = nn.ReLU(inplace=True)
        self.conv2, self.bn2 = conv3x3(planes, planes), norm(planes)

    def forward(self, x: Tensor) -> Tensor:
        return self._joined((self.conv1, self.bn1, self.relu, self.conv2, self.bn2), x)


class Bottleneck(_Block):
    """A 3 × 3 convolution between two of 1 × 1, beside a shortcut."""

    expansion = 4

    def _build(
        self, inputs: int, planes: int, stride: int, groups: int, width: int, gap: int, norm: Any
    ) -> None:
        inner, outputs = planes * width // 64 * groups, planes * self.expansion
        self.conv1, self.bn1 = conv1x1(inputs, inner), norm(inner)
        self.conv2, self.bn2 = conv3x3(inner, inner, stride, groups, gap), norm(inner)
        self.conv3, self.bn3 = conv1x1(inner, outputs), norm(outputs)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        narrow = (self.conv1, self.bn1, self.relu, self.conv2, self.bn2, self.relu)
        return self._joined((*narrow, self.conv3, self.bn3), x)


class ResNet(nn.Module):
    """A stem and four stages of `layers` blocks."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: _Norm = None,
    ) -> None:
        super().__init__()
        self._norm_layer = norm_layer or nn.BatchNorm2d
        self.inplanes, self.dilation, self.groups, self.base_width = 64, 1, groups, width_per_group
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), self._norm_layer(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        dilates = (False, *(replace_stride_with_dilation or (False,) * 3))
        for stage, (depth, dilate) in enumerate(zip(layers, dilates, strict=True)):
            blocks = self._make_layer(block, 64 << stage, depth, 2 if stage else 1, dilate)
            self.add_module(f"layer{stage + 1}", blocks)
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(self.inplanes, num_classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out")
            elif zero_init_residual and isinstance(module, _Block):
                nn.init.zeros_(getattr(module, "bn3", module.bn2).weight)

    def _make_layer(
        self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> nn.Sequential:
        inputs, outputs, norm = self.inplanes, planes * block.expansion, self._norm_layer
        first_dilation, widths = self.dilation, (self.groups, self.base_width)
        if dilate:
            self.dilation, stride = self.dilation * stride, 1
        shortcut = None
        if (inputs, stride) != (outputs, 1):
            shortcut = nn.Sequential(conv1x1(inputs, outputs, stride), norm(outputs))
        self.inplanes = outputs
        return nn.Sequential(
            block(inputs, planes, stride, shortcut, *widths, first_dilation, norm),
            *[
                block(outputs, planes, 1, None, *widths, self.dilation, norm)
                for _ in range(1, blocks)
            ],
        )

    def forward(self, x: Tensor) -> Tensor:
        stem = (self.conv1, self.bn1, self.relu, self.maxpool)
        stages = (self.layer1, self.layer2, self.layer3, self.layer4)
        return self.fc(run_in_turn((*stem, *stages, self.avgpool), x).flatten(1))


__getattr__ = missing_from("torchvision.models.resnet")
