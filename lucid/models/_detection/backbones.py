"""What turns an image into the maps that a detector reads."""

from collections.abc import Sequence
from typing import Self

from lucid import nn
from lucid._base.checks import check_int
from lucid._tensor import Tensor
from lucid.models._detection.regions import check_pyramid
from lucid.nn import functional as F
from lucid.nn._fusion import conv_norm

__all__ = ["FPN", "ResNetTrunk"]


class FPN(nn.Module):
    """A feature pyramid network (Lin et al., 2017).

    It takes a list of maps with `in_channels_list` channels, finest first. Each is projected to
    `out_channels`, gets the enlarged sum of the coarser ones added, and is filtered.
    """

    def __init__(self, in_channels_list: Sequence[int], out_channels: int = 256) -> None:
        super().__init__()
        if not isinstance(in_channels_list, Sequence) or not in_channels_list:
            raise ValueError(
                f"in_channels_list must list each map's channels, got {in_channels_list!r}"
            )
        widths = [check_int("in_channels_list", each, 1) for each in in_channels_list]
        self.out_channels = out = check_int("out_channels", out_channels, 1)
        self.lateral_convs = nn.ModuleList([nn.Conv2d(each, out, 1) for each in widths])
        self.output_convs = nn.ModuleList([nn.Conv2d(out, out, 3, padding=1) for _ in widths])

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        maps = check_pyramid(self, "features", features, len(self.lateral_convs))
        maps = [conv(each) for conv, each in zip(self.lateral_convs, maps, strict=True)]
        for level in reversed(range(len(maps) - 1)):
            coarser = F.interpolate(maps[level + 1], maps[level].shape[2:], "nearest")
            maps[level] = maps[level] + coarser
        return [conv(each) for conv, each in zip(self.output_convs, maps, strict=True)]


class ResNetTrunk(nn.Module):
    """A ResNet of bottlenecks without its classifier. It gives the maps at strides 4 to 32.

    With `frozen_norms`, its batch norms stay in eval mode and are not trained.
    """

    channels = (256, 512, 1024, 2048)
    num_channels = channels[-1]

    def __init__(self, resnet: nn.Module, frozen_norms: bool) -> None:
        super().__init__()
        for name in "conv1", "bn1", "maxpool", "layer1", "layer2", "layer3", "layer4":
            self.add_module(name, resnet.get_submodule(name))
        self.frozen_norms = frozen_norms
        for norm in self._frozen():
            norm.requires_grad_(False)
        self.train()

    def _frozen(self) -> list[nn.Module]:
        modules = self.modules() if self.frozen_norms else ()
        return [each for each in modules if isinstance(each, nn.BatchNorm2d)]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self._frozen():
            norm.eval()
        return self

    def forward(self, images: Tensor) -> list[Tensor]:
        conv, norm, pool, *stages = self.children()
        maps = [pool(conv_norm(conv, norm, images))]
        for stage in stages:
            maps.append(stage(maps[-1]))
        return maps[1:]
