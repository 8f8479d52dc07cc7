"""lucid's classifiers, rebuilt of this layer's modules with the same keys."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Self

import lucid
import lucid.torch as torch
from lucid.torch import nn
from lucid.torch._errors import unsupported
from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.vision.ops.misc import Permute, StochasticDepth

__all__ = [
    "AlexNet",
    "ConvNeXt",
    "DenseNet",
    "EfficientNet",
    "MobileNetV2",
    "converted",
    "draw_by_fan_out",
]


class _Converted(nn.Module):
    def __init__(self, *args: object, **options: object) -> None:
        unsupported(f"calling the constructor of torchvision's {type(self).__name__}")

    @classmethod
    def _of(cls, **parts: Any) -> Self:
        made = cls.__new__(cls)
        nn.Module.__init__(made)
        for name, part in parts.items():
            setattr(made, name, part)
        return made


class _Classifier(_Converted):
    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


class AlexNet(_Classifier):
    """AlexNet. `alexnet` makes one."""


class EfficientNet(_Classifier):
    """EfficientNet. The functions such as `efficientnet_b0` make one."""


class MobileNetV2(_Converted):
    """MobileNetV2. `mobilenet_v2` makes one."""

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.features(x).mean((2, 3)))


class DenseNet(_Converted):
    """DenseNet. The functions such as `densenet121` make one."""

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.features(x).relu().mean((2, 3)))


class ConvNeXt(_Converted):
    """ConvNeXt. The functions such as `convnext_tiny` make one."""

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)))


class InvertedResidual(_Converted):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MBConv(_Converted):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.stochastic_depth(self.block(x)) if self.use_res_connect else self.block(x)


class CNBlock(_Converted):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.stochastic_depth(self.layer_scale * self.block(x))


class SqueezeExcitation(_Converted):
    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc2(F.silu(self.fc1(F.adaptive_avg_pool2d(x, 1)))).sigmoid()


class DenseLayer(_Converted):
    def forward(self, x: Tensor) -> Tensor:
        narrow = self.conv1(self.norm1(x).relu())
        return torch.cat([x, self.conv2(self.norm2(narrow).relu())], 1)


class LayerNorm2d(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def _parts(old: Any) -> dict[str, nn.Module]:
    return {name: _rebuilt(child) for name, child in old.named_children()}


def _pooled(cls: type[_Converted], size: int) -> Callable[[Any], nn.Module]:
    return lambda old: cls._of(
        features=_rebuilt(old.features),
        avgpool=nn.AdaptiveAvgPool2d((size, size)),
        classifier=_rebuilt(old.classifier),
    )


def _dense_net(old: Any) -> nn.Module:
    model = DenseNet._of(**_parts(old))
    del model.features.relu5
    return model


def _conv_next(old: Any) -> nn.Module:
    model = _pooled(ConvNeXt, 1)(old)
    model.classifier[0] = _RULES["ChannelNorm"](old.classifier[0])
    model.classifier[1] = nn.Flatten(1)
    return model


def _transition(old: Any) -> nn.Module:
    norm, conv = _rebuilt(old.norm), _rebuilt(old.conv)
    return nn.Sequential(OrderedDict(norm=norm, relu=nn.ReLU(), conv=conv, pool=nn.AvgPool2d(2)))


def _conv(old: Any) -> nn.Module:
    sizes = (old.in_channels, old.out_channels, old.kernel_size, old.stride, old.padding)
    return nn.Conv2d(*sizes, old.dilation, old.groups, old.bias is not None)


def _dropping(old: Any) -> nn.Module:
    return StochasticDepth(0.0 if old.drop_path is None else old.drop_path.drop_prob, "row")


_RULES: dict[str, Callable[[Any], nn.Module]] = {
    "Sequential": lambda old: nn.Sequential(OrderedDict(_parts(old))),
    "Conv2d": _conv,
    "Linear": lambda old: nn.Linear(old.in_features, old.out_features),
    "BatchNorm2d": lambda old: nn.BatchNorm2d(old.num_features, old.eps, old.momentum),
    "LayerNorm": lambda old: nn.LayerNorm(old.normalized_shape, old.eps),
    "ChannelNorm": lambda old: LayerNorm2d(old.normalized_shape, old.eps),
    "MaxPool2d": lambda old: nn.MaxPool2d(old.kernel_size, old.stride, old.padding),
    "Dropout": lambda old: nn.Dropout(old.p),
    **dict.fromkeys(
        ("ReLU", "ReLU6", "SiLU", "GELU", "Identity"), lambda old: getattr(nn, type(old).__name__)()
    ),
    "Transpose": lambda old: Permute(dims=old.axes),
    "SqueezeExcite": lambda old: SqueezeExcitation._of(**_parts(old)),
    "DenseLayer": lambda old: DenseLayer._of(**_parts(old)),
    "Transition": _transition,
    "InvertedResidual": lambda old: InvertedResidual._of(
        **_parts(old), use_res_connect=old.residual
    ),
    "MBConv": lambda old: MBConv._of(
        block=_rebuilt(old.block),
        stochastic_depth=_dropping(old),
        use_res_connect=old.drop_path is not None,
    ),
    "ConvNeXtBlock": lambda old: CNBlock._of(
        layer_scale=nn.Parameter(torch.empty(old.layer_scale.shape)),
        block=_rebuilt(old.block),
        stochastic_depth=_dropping(old),
    ),
    "AlexNet": _pooled(AlexNet, 6),
    "EfficientNet": _pooled(EfficientNet, 1),
    "EfficientNet_V2": _pooled(EfficientNet, 1),
    "MobileNet_V2": lambda old: MobileNetV2._of(**_parts(old)),
    "DenseNet": _dense_net,
    "ConvNeXt": _conv_next,
}


def _rebuilt(old: lucid.nn.Module) -> nn.Module:
    return next(_RULES[cls.__name__] for cls in type(old).__mro__ if cls.__name__ in _RULES)(old)


def draw_by_fan_out(model: nn.Module) -> None:
    """Start the filters by the number of their outputs, linear maps small, and biases at zero."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out")
        elif isinstance(layer, nn.Linear) and isinstance(model, EfficientNet):
            nn.init.uniform_(layer.weight, -(bound := layer.out_features**-0.5), bound)
        elif isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.01)
        if getattr(layer, "bias", None) is not None:
            nn.init.zeros_(layer.bias)


def converted(old: lucid.nn.Module) -> nn.Module:
    """The model, which takes over the weights unless torchvision draws them in another way."""
    model, weights = _rebuilt(old), dict(old.named_parameters())
    for name, parameter in model.named_parameters():
        parameter.data = torch.from_numpy(weights[name].data)
    if isinstance(model, EfficientNet | MobileNetV2):
        draw_by_fan_out(model)
    elif isinstance(model, DenseNet):
        nn.init.zeros_(model.classifier.bias)
    return model
