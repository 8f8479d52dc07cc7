"""Well-known architectures. Each factory also takes `weights`; see `lucid.weights`."""

import typing as _typing

from lucid.models import _families, utils
from lucid.models._registry import register_model as register_model

# For type checkers. At run time `_families` loads each of these on first use.
if _typing.TYPE_CHECKING:
    from lucid.models._alexnet import *
    from lucid.models._bert import *
    from lucid.models._coatnet import *
    from lucid.models._convnext import *
    from lucid.models._crossvit import *
    from lucid.models._cspnet import *
    from lucid.models._cvt import *
    from lucid.models._ddpm import *
    from lucid.models._densenet import *
    from lucid.models._detection import *
    from lucid.models._detr.model import *
    from lucid.models._efficientdet.model import *
    from lucid.models._efficientformer import *
    from lucid.models._efficientnet import *
    from lucid.models._efficientnet_v2 import *
    from lucid.models._gpt2 import *
    from lucid.models._inception import *
    from lucid.models._inception_next import *
    from lucid.models._inception_resnet import *
    from lucid.models._lenet import *
    from lucid.models._maxvit import *
    from lucid.models._mobilenet import *
    from lucid.models._mobilenet_v3 import *
    from lucid.models._mobilenet_v4 import *
    from lucid.models._ncsn import *
    from lucid.models._pvt import *
    from lucid.models._rcnn.fast import *
    from lucid.models._rcnn.faster import *
    from lucid.models._rcnn.rcnn import *
    from lucid.models._resnest import *
    from lucid.models._resnet import *
    from lucid.models._senet import *
    from lucid.models._sknet import *
    from lucid.models._swin import *
    from lucid.models._transformer import *
    from lucid.models._vae import *
    from lucid.models._vgg import *
    from lucid.models._vit import *
    from lucid.models._xception import *
    from lucid.models._yolo.v1 import *
    from lucid.models._yolo.v2 import *
    from lucid.models._yolo.v3 import *
    from lucid.models._yolo.v4 import *
else:

    def __getattr__(name: str) -> _typing.Any:
        if name == "__all__":
            return sorted([*_families.everything(), "utils"])
        globals()[name] = value = _families.attribute(name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_families.everything()})


_families.serve_import_paths()
