"""The parts that several families of models share."""

from collections.abc import Callable

from lucid import nn
from lucid._base.checks import check_int, check_number
from lucid._tensor import Tensor, check_tensor
from lucid.nn import functional as F

__all__ = [
    "ConvNorm",
    "ImageClassifier",
    "conv_without_bias",
    "drop_path_rates",
    "he_init",
    "rounded_width",
]


def conv_without_bias(
    in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1, groups: int = 1
) -> nn.Conv2d:
    """A convolution padded by half its kernel, for a place where a norm supplies the bias."""
    return nn.Conv2d(
        in_channels, out_channels, kernel_size, stride, kernel_size // 2, groups=groups, bias=False
    )


class ConvNorm(nn.Sequential):
    """A convolution, a batch norm and perhaps an activation. In eval mode the first two fuse."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        stride: int = 1,
        groups: int = 1,
        *,
        norm: Callable[[int], nn.Module] = nn.BatchNorm2d,
        activation: Callable[[], nn.Module] | None = None,
    ) -> None:
        conv = conv_without_bias(in_channels, out_channels, kernel_size, stride, groups)
        super().__init__(conv, norm(out_channels))
        if activation is not None:
            self.append(activation())


class ImageClassifier(nn.Module):
    """Maps images (N, in_channels, H, W) to logits (N, num_classes).

    By default `features` makes maps, which are averaged to `_pooled_size` for `classifier`.
    """

    _pooled_size = 1
    _smallest_side = 1

    features: nn.Sequential
    classifier: nn.Module

    def __init__(self, in_channels: int, num_classes: int) -> None:
        super().__init__()
        self.in_channels = check_int("in_channels", in_channels, 1)
        self.num_classes = check_int("num_classes", num_classes, 1)

    def _images(self, input_: Tensor, size: int | None = None) -> Tensor:
        """The input, if it is a batch of images, with `size` rows and columns where given."""
        input_ = check_tensor("input_", input_)
        shape, sides = input_.shape, "H, W" if size is None else f"{size}, {size}"
        sides_fit = size is None or shape[2:] == (size, size)
        if len(shape) != 4 or shape[1] != self.in_channels or not sides_fit:
            raise ValueError(
                f"{type(self).__name__}: input_ must have shape (N, {self.in_channels}, {sides}), "
                f"got {shape}"
            )
        if min(shape[2:]) < (least := self._smallest_side):
            raise ValueError(
                f"{type(self).__name__}: input_ must have at least {least} × {least} pixels, "
                f"got shape {shape}"
            )
        return input_

    def _pooled(self, maps: Tensor) -> Tensor:
        size = self._pooled_size
        if maps.shape[2:] != (size, size):
            maps = F.adaptive_avg_pool2d(maps, size)
        return maps.reshape(-1, maps.shape[1] * size * size)

    def forward(self, input_: Tensor) -> Tensor:
        return self.classifier(self._pooled(self.features(self._images(input_))))


def he_init(model: nn.Module, mode: str = "fan_in") -> None:
    """Draw every convolution's filters as in He et al. (2015), and zero its bias."""
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal(module.weight, mode)
            if module.bias is not None:
                nn.init.constant(module.bias, 0)


def rounded_width(channels: float) -> int:
    """The nearest multiple of 8, or the next if that would lose more than a tenth."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 if nearest < 0.9 * channels else nearest


def drop_path_rates(drop_path_rate: float, blocks: int) -> list[float]:
    """Each block's chance of being skipped, rising evenly from zero (Huang et al., 2016)."""
    last = check_number("drop_path_rate", drop_path_rate, 0, 1)
    return [last * block / max(1, blocks - 1) for block in range(blocks)]
