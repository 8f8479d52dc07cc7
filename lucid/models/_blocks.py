"""The parts that several families of models share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from lucid import nn
from lucid._base.axes import is_fixed_at
from lucid._base.checks import check_int, check_number
from lucid._tensor import Tensor, check_tensor
from lucid.nn import functional as F
from lucid.nn._fusion import conv_norm, run_in_turn

__all__ = [
    "ConvNorm",
    "GlobalPool",
    "ImageClassifier",
    "Residual",
    "StackedClassifier",
    "check_count",
    "check_counts",
    "check_list",
    "check_rows",
    "check_scale",
    "conv_without_bias",
    "drop_path_rates",
    "dropout_layer",
    "he_init",
    "normal_init",
    "rounded_width",
    "stage_strides",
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

    def forward(self, input_: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """`shortcut` is added to the result."""
        if shortcut is None:
            return super().forward(input_)
        if len(self) == 2:
            return conv_norm(self[0], self[1], input_, shortcut, relu=False)
        return super().forward(input_) + shortcut


class Residual(nn.Sequential):
    """Adds its input to what its layers make of it. A last `ConvNorm` does so as it writes."""

    def forward(self, input_: Tensor) -> Tensor:
        *body, last = self
        out = run_in_turn(body, input_)
        return last(out, input_) if type(last) is ConvNorm else last(out) + input_


class GlobalPool(nn.Module):
    """Averages each map of (N, C, H, W), which gives (N, C)."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(input_, 1).reshape(-1, input_.shape[1])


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
        if not is_fixed_at(maps.shape[2:], size):
            maps = F.adaptive_avg_pool2d(maps, size)
        return maps.reshape(-1, maps.shape[1] * size * size)

    def forward(self, input_: Tensor) -> Tensor:
        return self.classifier(self._pooled(self.features(self._images(input_))))


class StackedClassifier(ImageClassifier):
    """A classifier that calls the layers given to `_stack` in turn. Each is an attribute."""

    _order: tuple[str, ...] = ()

    def _stack(self, **layers: nn.Module) -> None:
        for name, layer in layers.items():
            self.add_module(name, layer)
        self._order += tuple(layers)

    def forward(self, input_: Tensor) -> Tensor:
        if not self._order:
            raise NotImplementedError(f"{type(self).__name__} has no layers and no forward")
        return run_in_turn([getattr(self, name) for name in self._order], self._images(input_))


def check_list(name: str, values: Any, what: str, length: int | None = None) -> list[Any]:
    """Return `values` as a list, if there are any, and `length` many where given."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of {what}, got {values!r}")
    items = list(values)
    if not items or length not in (None, len(items)):
        raise ValueError(f"{name} must be a list of {length or 'some'} {what}, got {values!r}")
    return items


def check_counts(name: str, values: Iterable[int], length: int | None = None) -> list[int]:
    """Return `values` as a list, if they are positive integers, and `length` many where given."""
    items = check_list(name, values, "positive integers", length)
    return [check_int(f"{name}[{i}]", item, 1) for i, item in enumerate(items)]


def check_rows(name: str, rows: Any, columns: Mapping[str, Callable[..., Any]]) -> list[list[Any]]:
    """Return a table's rows, each value having passed its column's `check(name, value)`."""
    form = f"values ({', '.join(columns)})"
    return [
        [
            check(f"{name}[{i}]: {column}", value)
            for (column, check), value in zip(
                columns.items(), check_list(f"{name}[{i}]", row, form, len(columns)), strict=True
            )
        ]
        for i, row in enumerate(check_list(name, rows, "rows"))
    ]


def check_count(name: str, value: int) -> int:
    """Return `value` as an int, if it is a positive integer."""
    return check_int(name, value, 1)


def check_scale(name: str, value: float) -> float:
    """Return `value` as a float, if it is positive and finite."""
    return check_number(name, value, 0, open_low=True, open_high=True)


def dropout_layer(name: str, rate: float) -> nn.Dropout:
    """A dropout whose rate is called `name` in errors."""
    return nn.Dropout(check_number(name, rate, 0, 1))


def stage_strides(first: int, blocks: int) -> list[int]:
    """The stride of each block of a stage."""
    return [first] + [1] * (blocks - 1)


def he_init(model: nn.Module, mode: str = "fan_in") -> None:
    """Draw every convolution's filters as in He et al. (2015), and zero its bias."""
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal(module.weight, mode)
            if module.bias is not None:
                nn.init.constant(module.bias, 0)


def normal_init(model: nn.Module) -> None:
    """Draw the weights of each convolution and linear layer with std 0.02, and zero its bias."""
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.normal(module.weight, std=0.02)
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
