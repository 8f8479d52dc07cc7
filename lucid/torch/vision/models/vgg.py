"""VGG, which packages also build from layers of their own."""

from collections.abc import Sequence

from lucid.torch import nn
from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor

__all__ = ["VGG", "make_layers"]

_WIDTHS = (64, 128, 256, 512, 512)
_COUNTS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}
LAYOUTS = {
    depth: [step for n, width in zip(counts, _WIDTHS, strict=True) for step in (*[width] * n, "M")]
    for depth, counts in _COUNTS.items()
}
cfgs = dict(zip("ABDE", LAYOUTS.values(), strict=True))


def make_layers(cfg: Sequence[object], batch_norm: bool = False) -> nn.Sequential:
    """Return a convolution for each number of channels in `cfg`, and a pooling for each "M"."""
    layers, channels = nn.Sequential(), 3
    for step in cfg:
        if step == "M":
            layers.append(nn.MaxPool2d(2, 2))
        elif isinstance(step, int):
            norm = [nn.BatchNorm2d(step)] if batch_norm else []
            layers.extend([nn.Conv2d(channels, step, 3, padding=1), *norm, nn.ReLU(True)])
            channels = step
        else:
            raise ValueError(f"cfg must hold numbers of channels and 'M', got {step!r}")
    return layers


class VGG(nn.Module):
    """A classifier of three linear layers, on `features` that end with 512 channels."""

    def __init__(
        self,
        features: nn.Module,
        num_classes: int = 1000,
        init_weights: bool = True,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.features, self.avgpool = features, nn.AdaptiveAvgPool2d((7, 7))
        self.classifier = nn.Sequential()
        for inputs in (512 * 7 * 7, 4096):
            self.classifier.extend([nn.Linear(inputs, 4096), nn.ReLU(True), nn.Dropout(dropout)])
        self.classifier.append(nn.Linear(4096, num_classes))
        if init_weights:
            self.apply(_initialise)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


def _initialise(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d):
        nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    elif isinstance(layer, nn.Linear):
        nn.init.normal_(layer.weight, std=0.01)
    if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
        nn.init.zeros_(layer.bias)


__getattr__ = missing_from("torchvision.models.vgg")
