"""Convolutional networks and their layers. PyTorch runs in its default layout and channels-last."""

import pytest

from bench.library import noise
from bench.resnet import prepared, resnet18, training_step

PEERS = ["torch", "torch:channels_last"]


def forward_and_backward(lib, model, shape, input_grad=True):
    model, x = prepared(lib, model, noise(1, *shape), requires_grad=input_grad)
    # In a network the gradient comes from the next layer, in the layout of the output.
    grad = model(x).detach() * 1

    def step():
        model.zero_grad()
        x.grad = None
        out = model(x)
        out.backward(gradient=grad)
        return out

    return step


@pytest.mark.row("ResNet-18 training step, 32×32, batch 32", target=1.2, peers=PEERS)
@pytest.mark.parametrize("stem", ["7x7 stem", "3x3 stem"])
def test_resnet_training(lib, measure, stem):
    measure(training_step(lib, small_stem=stem == "3x3 stem"))


@pytest.mark.row("ResNet-18 inference, one 224×224 image", target=1, peers=PEERS)
def test_resnet_inference(lib, measure):
    model, image = prepared(lib, resnet18(lib.nn, 1000).eval(), noise(1, 1, 3, 224, 224))
    with lib.module.no_grad():
        measure(lambda: model(image))


SEPARABLE = [(32, 64, 128, 32, 1), (16, 144, 24, 56, 2), (32, 256, 256, 14, 1)]
SEPARABLE_CASE = "(batch, in, out, size, stride)"


@pytest.mark.row(f"separable block, convolutions alone {SEPARABLE_CASE}", target=1.5, peers=PEERS)
@pytest.mark.parametrize("shape", SEPARABLE, ids=str)
def test_separable_conv(lib, measure, shape):
    batch, inputs, outputs, size, stride = shape
    nn = lib.nn
    block = nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs), nn.Conv2d(inputs, outputs, 1)
    )
    measure(forward_and_backward(lib, block, (batch, inputs, size, size)))


@pytest.mark.row(
    f"separable block with batch norm and ReLU {SEPARABLE_CASE}", target=1.5, peers=PEERS
)
@pytest.mark.parametrize("shape", SEPARABLE, ids=str)
def test_separable_block(lib, measure, shape):
    batch, inputs, outputs, size, stride = shape
    nn = lib.nn
    block = nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False),
        nn.BatchNorm2d(inputs),
        nn.ReLU(),
        nn.Conv2d(inputs, outputs, 1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )
    measure(forward_and_backward(lib, block, (batch, inputs, size, size)))


# Each is (batch, size), then the arguments of Conv2d up to the padding, then the groups.
LAYERS = {
    "1 to 32, 3x3": ((64, 28), (1, 32, 3, 1, 1), 1),
    "6 to 16, 5x5": ((64, 14), (6, 16, 5, 1, 0), 1),
    "16x16 patches": ((8, 224), (3, 192, 16, 16, 0), 1),
    "100 to 100, 3x3": ((8, 27), (100, 100, 3, 1, 1), 1),
    "256 to 64, 1x1": ((8, 56), (256, 64, 1, 1, 0), 1),
    "32 groups of 4, 3x3": ((8, 56), (128, 128, 3, 1, 1), 32),
    "depthwise 5x5": ((8, 28), (240, 240, 5, 1, 2), 240),
    "depthwise 7x7": ((8, 56), (96, 96, 7, 1, 3), 96),
}


@pytest.mark.row("Conv2d, forward and backward", peers=PEERS)
@pytest.mark.parametrize("name", LAYERS)
def test_conv_layer(lib, measure, name):
    (batch, size), arguments, groups = LAYERS[name]
    layer, inputs = lib.nn.Conv2d(*arguments, groups=groups), arguments[0]
    measure(forward_and_backward(lib, layer, (batch, inputs, size, size), input_grad=inputs > 3))


@pytest.mark.row("Conv1d on one streaming frame (channels, kernel)", target=1.2)
@pytest.mark.parametrize("sizes", [(512, 1), (512, 3), (512, 7), (200, 5)], ids=str)
def test_streaming_frame(lib, measure, sizes):
    channels, kernel = sizes
    layer = lib.fill(lib.nn.Conv1d(channels, channels, kernel))
    x = lib.tensor(noise(1, 1, channels, kernel))
    with lib.module.no_grad():
        measure(lambda: layer(x))


OTHER_LAYERS = {
    "BatchNorm2d": (64,),
    "GroupNorm": (8, 64),
    "MaxPool2d": (3, 2, 1),
    "AvgPool2d": (2,),
    "ConvTranspose2d": (64, 32, 4, 2, 1),
}


@pytest.mark.row("other layers on (16, 64, 32, 32), forward and backward", peers=PEERS)
@pytest.mark.parametrize("name", OTHER_LAYERS)
def test_other_layer(lib, measure, name):
    layer = getattr(lib.nn, name)(*OTHER_LAYERS[name])
    measure(forward_and_backward(lib, layer, (16, 64, 32, 32)))
