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
"alexnet": ("alexnet", [-0.00144127, 0.0652578, 0.0850494, -0.00144127, 0.0652578, 0.0850494], 0),
"vggnet_11": ("vgg11", [0.018975, 0.193414, -0.0181797, 0.00851859, 0.173116, -0.0107083], 0.4722),
"resnet_18": ("resnet18", [2.36119, 0.970628, 0.29349, 2.2937, 1.09044, 0.302046], 1.652),
"resnext_50_32x4d": ("resnext50_32x4d", [9.02253, -4.79493, -1.05405, 8.76224, -4.95846, -0.943262], 2.67),
"wide_resnet_50": ("wide_resnet50_2", [9.02988, -5.12624, -3.26656, 8.99227, -5.3904, -3.5534], 2.561),
"densenet_121": ("densenet121", [0.147771, 0.0943066, -0.013674, 0.158561, 0.088552, -0.0132644], 0.03287),
"mobilenet_v2": ("mobilenet_v2", [-0.795149, -0.361039, -0.210933, -0.674052, -0.424075, -0.240126], 1.263),
"convnext_tiny": ("convnext_tiny", [0.289654, -2.07758, 1.63103, 1.61753, 0.693693, 0.0412081], 4.993),
"efficientnet_b0": ("efficientnet_b0", [0.107397, -0.0793174, 0.107422, 0.107395, -0.07932, 0.107424], 7.192e-06),
"efficientnet_b5": ("efficientnet_b5", [-0.0250717, -0.119868, 0.0909149, -0.025071, -0.119867, 0.0909189], 1.124e-05),
}


def fill(arrays):
    """Overwrite the arrays of a state dict with values that neither fade nor explode."""
    for key, array in arrays.items():
        values = noise(zlib.crc32(key.encode()), min(array.size, 10007), dtype="float32")
        if array.ndim > 1:
            values *= np.sqrt(4 / array[0].size) / (8 if key.endswith("layer_scale") else 1)
        elif key.endswith(("running_var", "weight")):
            values = 1 + values / 4
        else:
            values /= 16
        array[...] = np.resize(values, array.shape)


def main():
    import torch
    import torchvision

    for name, (theirs, _, _) in TORCHVISION.items():
        model = torchvision.models.get_model(theirs, num_classes=CLASSES).eval()
        fill({key: value.numpy() for key, value in model.state_dict().items() if value.ndim})
        images = torch.tensor(IMAGES, requires_grad=True)
        logits = model(images)
        logits.sum().backward()
        values = ", ".join(f"{value:.6g}" for value in logits.detach().ravel())
        print(f'"{name}": ("{theirs}", [{values}], {images.grad.norm():.4g}),')


if __name__ == "__main__":
    main()
