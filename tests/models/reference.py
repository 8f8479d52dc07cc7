"""Weights that depend only on their keys and shapes, and what torchvision computes with them.

`python -m tests.models.reference` prints the table; it needs torchvision (0.29.1 made this one).
"""

import zlib

import numpy as np

from tests.support import noise

IMAGES = noise(0, 2, 3, 70, 66, dtype="float32")
CLASSES = 3

# Our name: torchvision's, the logits of IMAGES in eval mode, and the norm of their sum's gradient.
TORCHVISION = {
    "alexnet": (
        "alexnet",
        [0.0691891, 0.00903681, -0.0721565, -0.000229182, -0.0630439, -0.0596199],
        0.7906,
    ),
    "vggnet_11": (
        "vgg11",
        [0.111162, 0.251222, 0.00481376, 0.0252971, 0.269456, -0.0265868],
        0.6357,
    ),
    "resnet_18": (
        "resnet18",
        [0.408231, -0.507182, -0.251869, 0.561117, -0.445948, 0.296769],
        9.613,
    ),
    "resnext_50_32x4d": (
        "resnext50_32x4d",
        [2.1543, -2.04828, -0.235195, 2.23818, -1.2843, -0.00367394],
        147.9,
    ),
    "wide_resnet_50": (
        "wide_resnet50_2",
        [1.75175, -1.87791, -0.603731, 1.73112, -1.93703, -0.200978],
        149,
    ),
    "densenet_121": (
        "densenet121",
        [0.150119, 0.439221, -0.384559, 0.376947, 0.203798, -0.243294],
        6.727,
    ),
    "mobilenet_v2": (
        "mobilenet_v2",
        [0.291137, -0.159208, -0.121429, 0.182603, -0.175629, -0.251759],
        27.73,
    ),
    "convnext_tiny": (
        "convnext_tiny",
        [-0.0876686, -2.4126, 1.84004, 0.52694, -1.34986, 1.73016],
        5.461,
    ),
    "efficientnet_b0": (
        "efficientnet_b0",
        [0.0808016, -0.0908053, -0.072801, 0.0834243, -0.0975129, -0.0733673],
        0.01589,
    ),
    "efficientnet_b5": (
        "efficientnet_b5",
        [0.074071, -0.138758, 0.129994, 0.0742057, -0.138838, 0.129707],
        0.002336,
    ),
}


def fill(arrays):
    """Overwrite the arrays of a state dict with values that neither fade nor explode."""
    for key, array in arrays.items():
        values = noise(zlib.crc32(key.encode()), min(array.size, 10007), dtype="float32")
        if array.ndim > 1:
            values -= values.mean()
            values *= np.sqrt(4 / array[0].size)
        elif key.endswith(("running_var", "weight")):
            values = 1 + values / 4
        else:
            values /= 16
        array[...] = np.resize(values, array.shape)


def calibrate(model, images):
    """Put the model in eval mode, with running statistics that keep the images' signal alive."""
    for module in model.eval().modules():
        if hasattr(module, "running_mean"):
            module.train().momentum = 0.9
    model(images)
    model.eval()


def main():
    import torch
    import torchvision

    for name, (theirs, _, _) in TORCHVISION.items():
        model = torchvision.models.get_model(theirs, num_classes=CLASSES)
        fill({key: value.numpy() for key, value in model.state_dict().items() if value.ndim})
        images = torch.tensor(IMAGES, requires_grad=True)
        calibrate(model, images)
        logits = model(images)
        logits.sum().backward()
        values = ", ".join(f"{value:.6g}" for value in logits.detach().ravel())
        print(f'"{name}": ("{theirs}", [{values}], {images.grad.norm():.4g}),')


if __name__ == "__main__":
    main()
