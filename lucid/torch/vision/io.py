"""Reading picture files into tensors."""

import enum
import io
import os

from lucid.torch._errors import missing_from, refuse
from lucid.torch._tensor import Tensor
from lucid.torch.vision.transforms.functional import pil_to_tensor

__all__ = ["ImageReadMode", "decode_image", "read_image"]

ImageReadMode = enum.Enum("ImageReadMode", "UNCHANGED GRAY GRAY_ALPHA RGB RGB_ALPHA", start=0)
_PILLOW_MODES = {"GRAY": "L", "GRAY_ALPHA": "LA", "RGB": "RGB", "RGB_ALPHA": "RGBA", "RGBA": "RGBA"}


def decode_image(
    input: Tensor | str | os.PathLike[str],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """Return the uint8 picture (C, H, W) in a file, or in a tensor of its bytes."""
    from PIL import Image

    refuse("decode_image", apply_exif_orientation=apply_exif_orientation)
    name = mode.upper() if isinstance(mode, str) else mode.name
    file = io.BytesIO(input.numpy().tobytes()) if isinstance(input, Tensor) else input
    with Image.open(file) as image:
        return pil_to_tensor(image if name == "UNCHANGED" else image.convert(_PILLOW_MODES[name]))


read_image = decode_image
__getattr__ = missing_from("torchvision.io")
