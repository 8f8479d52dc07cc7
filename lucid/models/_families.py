"""The table of families, which load on first use, and the import paths made from it.

A family is a private module or package that owns its variants and its map of lucid-dl's keys (see
`_legacy`). To add one:

1. Decorate its factories with `register_model`, and list them and its classes in its `__all__`.
2. Give it a row in `FAMILIES`, and a line for type checkers in `lucid/models/__init__.py`.
3. Give it rows in `tests/models/zoo.py`.

A factory that is given `weights` runs under `nn.init`'s `_undrawn`, so a constructor should draw
through `nn.init` and not compute with what it drew.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

__all__ = ["FAMILIES", "attribute", "everything", "fill", "matching", "serve_import_paths"]

_PACKAGE = "lucid.models"


class Family(NamedTuple):
    """`module` defines the family, and `lucid.models.PATH` holds its names, if it has a `path`.

    Its public names are those in its `__all__` that begin, in lower case, with one of `prefixes`.
    """

    path: str | None
    module: str
    prefixes: str

    def claims(self, name: str) -> bool:
        return name.lower().startswith(tuple(self.prefixes.split()))

    def names(self) -> dict[str, Any]:
        module = importlib.import_module(f"{_PACKAGE}.{self.module}")
        return {name: getattr(module, name) for name in module.__all__ if self.claims(name)}


FAMILIES = (
    # Convolutional classifiers
    Family("imgclf.alex", "_alexnet", "alexnet"),
    Family("imgclf.convnext", "_convnext", "convnext"),
    Family("imgclf.cspnet", "_cspnet", "csp"),
    Family("imgclf.dense", "_densenet", "densenet"),
    Family("imgclf.efficient", "_efficientnet", "efficientnet"),
    Family("imgclf.efficient", "_efficientnet_v2", "efficientnet_v2"),
    Family("imgclf.inception", "_inception", "inception"),
    Family("imgclf.inception_next", "_inception_next", "inceptionnext inception_next"),
    Family("imgclf.inception_res", "_inception_resnet", "inceptionresnet inception_resnet"),
    Family("imgclf.lenet", "_lenet", "lenet"),
    Family("imgclf.mobile", "_mobilenet", "mobilenet"),
    Family("imgclf.mobile", "_mobilenet_v3", "mobilenet_v3"),
    Family("imgclf.mobile", "_mobilenet_v4", "mobilenet_v4"),
    Family("imgclf.resnest", "_resnest", "resnest"),
    Family("imgclf.resnet", "_resnet", "resnet wide_resnet"),
    Family("imgclf.resnext", "_resnet", "resnext"),
    Family("imgclf.senet", "_senet", "senet se_res"),
    Family("imgclf.sknet", "_sknet", "sknet sk_res"),
    Family("imgclf.vgg", "_vgg", "vggnet"),
    Family("imgclf.xception", "_xception", "xception"),
    Family("imgclf.zfnet", "_alexnet", "zfnet"),
    # Classifiers with attention
    Family("imgclf.coatnet", "_coatnet", "coatnet"),
    Family("imgclf.crossvit", "_crossvit", "crossvit"),
    Family("imgclf.cvt", "_cvt", "cvt"),
    Family("imgclf.efficientformer", "_efficientformer", "efficientformer"),
    Family("imgclf.maxvit", "_maxvit", "maxvit"),
    Family("imgclf.pvt", "_pvt", "pvt"),
    Family("imgclf.swin", "_swin", "swin"),
    Family("imgclf.vit", "_vit", "vit"),
    # Sequence models and generators
    Family(None, "_bert", "bert minilm"),
    Family(None, "_gpt2", "gpt2 distilgpt2"),
    Family("imggen.ddpm", "_ddpm", "ddpm diffusionunet gaussiandiffuser"),
    Family("imggen.ncsn", "_ncsn", "ncsn"),
    Family("imggen.vae", "_vae", "vae"),
    Family("seq2seq.transformer", "_transformer", "transformer"),
    # Detectors
    Family(None, "_detection", "box_ nms roi_"),
    Family("objdet.detr", "_detr.model", "detr"),
    Family("objdet.efficientdet", "_efficientdet.model", "efficientdet"),
    Family("objdet.fast_rcnn", "_rcnn.fast", "fastrcnn"),
    Family("objdet.faster_rcnn", "_rcnn.faster", "faster"),
    Family("objdet.rcnn", "_rcnn.rcnn", "rcnn"),
    Family("objdet.yolo.yolo_v1", "_yolo.v1", "yolo_v1"),
    Family("objdet.yolo.yolo_v2", "_yolo.v2", "yolo_v2"),
    Family("objdet.yolo.yolo_v3", "_yolo.v3", "yolo_v3"),
    Family("objdet.yolo.yolo_v4", "_yolo.v4", "yolo_v4"),
)


def _names(families: Sequence[Family]) -> dict[str, Any]:
    return {name: value for family in families for name, value in family.names().items()}


def everything() -> dict[str, Any]:
    """Load every family, and return their public names."""
    return _names(FAMILIES)


def matching(name: str) -> dict[str, Any]:
    """Load only the families that could have `name`, and return their public names."""
    return _names([family for family in FAMILIES if family.claims(name)])


def _families_at(module_name: str) -> list[Family]:
    """The families whose import path is this module, or lies below it."""
    return [
        family
        for family in FAMILIES
        if family.path and f"{_PACKAGE}.{family.path}.".startswith(f"{module_name}.")
    ]


def attribute(name: str) -> Any:
    """What `lucid.models.NAME` is: a family's class or factory, or a package of import paths."""
    if name in (names := matching(name)):
        return names[name]
    if _families_at(f"{_PACKAGE}.{name}"):
        return importlib.import_module(f"{_PACKAGE}.{name}")
    raise AttributeError(f"module {_PACKAGE!r} has no attribute {name!r}")


def fill(module: ModuleType) -> None:
    """Give an import path the names of its families."""
    families = _families_at(module.__name__)
    # The modules below come first, so that the factory `zfnet` hides the module of that name.
    for family in families:
        importlib.import_module(f"{_PACKAGE}.{family.path}")
    names = _names(families)
    vars(module).update(names, __all__=sorted(names))


class _ImportPaths:
    """A finder and loader for modules such as `lucid.models.imgclf.resnet`, which have no file."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(f"{_PACKAGE}.") or not (families := _families_at(name)):
            return None
        is_package = name != f"{_PACKAGE}.{families[0].path}"
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        fill(module)


_IMPORT_PATHS = _ImportPaths()


def serve_import_paths() -> None:
    """Make the paths in `FAMILIES` importable. A file of the same name comes first."""
    if _IMPORT_PATHS not in sys.meta_path:
        sys.meta_path.append(_IMPORT_PATHS)
