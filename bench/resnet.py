"""ResNet-18 from plain layers, written once for both libraries."""

import numpy as np

from bench.library import noise


def resnet18(nn, classes, small_stem=False):
    """With `small_stem` it starts with a 3x3 convolution and no pooling, as is usual for CIFAR."""

    class Block(nn.Module):
        def __init__(self, inputs, outputs, stride):
            super().__init__()
            self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
            self.bn1 = nn.BatchNorm2d(outputs)
            self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
            self.bn2 = nn.BatchNorm2d(outputs)
            self.relu = nn.ReLU()
            self.shortcut = nn.Sequential()
            if stride > 1:
                self.shortcut = nn.Sequential(
                    nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
                )

        def forward(self, x):
            out = self.relu(self.bn1(self.conv1(x)))
            return self.relu(self.bn2(self.conv2(out)) + self.shortcut(x))

    window = (3, 1, 1) if small_stem else (7, 2, 3)
    layers = [nn.Conv2d(3, 64, *window, bias=False), nn.BatchNorm2d(64), nn.ReLU()]
    if not small_stem:
        layers.append(nn.MaxPool2d(3, 2, 1))
    for inputs, outputs in [(64, 64), (64, 128), (128, 256), (256, 512)]:
        layers += [Block(inputs, outputs, outputs // inputs), Block(outputs, outputs, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, classes))


def prepared(lib, model, images, requires_grad=False):
    """The model with its shared weights, and the images as a tensor, in the library's layout.

    Images that need a gradient stand for a hidden layer's output, which in lucid is channels-last.
    """
    lib.fill(model)
    if lib.variant == "channels_last":
        model = model.to(memory_format=lib.module.channels_last)
    if lib.variant == "channels_last" or (lib.is_lucid and requires_grad):
        images = np.moveaxis(np.moveaxis(images, 1, -1).copy(), -1, 1)
    return model, lib.tensor(images, requires_grad)


def training_step(lib, small_stem):
    model, images = prepared(lib, resnet18(lib.nn, 10, small_stem), noise(1, 32, 3, 32, 32))
    labels = lib.tensor(np.arange(32) % 10)
    fused = {} if lib.is_lucid else {"fused": True}
    optimizer = lib.module.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, **fused)

    def step():
        optimizer.zero_grad()
        loss = lib.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step
