import numpy as np
import pytest

import lucid
from bench.library import noise
from lucid.models import _mobilenet_v3

PEERS = ["torch", "torch:channels_last"]
SIZES = {"small": (_mobilenet_v3._SMALL, 1024), "large": (_mobilenet_v3._LARGE, 1280)}


def torch_mobilenet_v3(nn, rows, hidden):
    def unit(inputs, outputs, kernel=1, stride=1, groups=1, activation=None):
        conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        return [conv, nn.BatchNorm2d(outputs), *([activation(inplace=True)] if activation else [])]

    class Gate(nn.Sequential):
        def forward(self, x):
            return x.mul_(super().forward(x.mean((2, 3)))[:, :, None, None])

    class Residual(nn.Sequential):
        def forward(self, x):
            return super().forward(x).add_(x)

    layers, channels = unit(3, 16, 3, 2, activation=nn.Hardswish), 16
    for kernel, wide, outputs, gated, hard_swish, stride, reduction in rows:
        activation = nn.Hardswish if hard_swish else nn.ReLU
        block = unit(channels, wide, activation=activation) if wide != channels else []
        block += unit(wide, wide, kernel, stride, wide, activation)
        if gated:
            squeeze, excite = nn.Linear(wide, wide // reduction), nn.Linear(wide // reduction, wide)
            block.append(Gate(squeeze, nn.ReLU(inplace=True), excite, nn.Hardsigmoid(inplace=True)))
        kind = Residual if (channels, stride) == (outputs, 1) else nn.Sequential
        layers.append(kind(*block, *unit(wide, outputs)))
        channels = outputs
    return nn.Sequential(
        *layers,
        *unit(channels, wide, activation=nn.Hardswish),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        *(nn.Linear(wide, hidden), nn.Hardswish(inplace=True), nn.Linear(hidden, 1000)),
    )


def measure_mobilenet_v3(lib, measure, size, batch):
    lucid.random.seed(0)
    model = lucid.models.MobileNet_V3(*SIZES[size])
    images = lib.tensor(noise(1, batch, 3, 224, 224))
    if not lib.is_lucid:
        source, model = model, torch_mobilenet_v3(lib.nn, *SIZES[size])
        for theirs, ours in zip(model.parameters(), source.parameters(), strict=True):
            np.copyto(theirs.detach().numpy(), ours.data)
    model.eval()
    if lib.variant:
        model = model.to(memory_format=lib.module.channels_last)
        images = images.contiguous(memory_format=lib.module.channels_last)
    with lib.module.no_grad() if lib.is_lucid else lib.module.inference_mode():
        measure(lambda: model(images))


@pytest.mark.row("MobileNetV3-Large, one image", target=1.2, peers=PEERS)
def test_large(lib, measure):
    measure_mobilenet_v3(lib, measure, "large", 1)


@pytest.mark.row("MobileNetV3-Large, 16 images", target=1.2, peers=PEERS)
def test_large_batch(lib, measure):
    measure_mobilenet_v3(lib, measure, "large", 16)


@pytest.mark.row("MobileNetV3-Small, one image", target=1.2, peers=PEERS)
def test_small(lib, measure):
    measure_mobilenet_v3(lib, measure, "small", 1)
