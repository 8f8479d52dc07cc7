"""Names what is in a picture, with weights published for ImageNet.

    pip install huggingface_hub scikit-image
    python examples/classify.py [--model vit_base] [PICTURE ...]

Without pictures it looks at scikit-image's cat and cup of coffee. The first run downloads the
weights: 47 MB for resnet_18, 102 MB for resnet_50, 346 MB for vit_base.
"""

import argparse
import sys
from collections.abc import Sequence

import skimage.data
from PIL import Image, ImageOps

import lucid
from lucid.nn import functional as F
from lucid.weights import ResNet_18_Weights, ResNet_50_Weights, ViT_Base_Weights

WEIGHTS = {
    "resnet_18": ResNet_18_Weights.DEFAULT,
    "resnet_50": ResNet_50_Weights.DEFAULT,
    "vit_base": ViT_Base_Weights.DEFAULT,
}
GUESSES = 3


def read_picture(path: str) -> Image.Image:
    with Image.open(path) as picture:
        return ImageOps.exif_transpose(picture)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", nargs="*", help="image files")
    parser.add_argument("--model", choices=WEIGHTS, default="resnet_18")
    parser.add_argument("--weights", help="the model's weights as a local file")
    options = parser.parse_args(arguments)

    entry = WEIGHTS[options.model]
    try:
        pictures = {path: read_picture(path) for path in options.pictures}
        pictures = pictures or {"cat": skimage.data.chelsea(), "coffee": skimage.data.coffee()}
        batch = entry.preprocess(list(pictures.values()))
        model = lucid.models.utils.get_model(options.model, weights=options.weights or entry)
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")

    with lucid.no_grad():
        chances, classes = F.softmax(model.eval()(batch)).topk(GUESSES)
    for name, row, numbers in zip(pictures, chances.data, classes.data, strict=True):
        print(name)
        for chance, number in zip(row, numbers, strict=True):
            print(f"  {chance:6.1%}  class {number}: {entry.class_names[number]}")


if __name__ == "__main__":
    main()
