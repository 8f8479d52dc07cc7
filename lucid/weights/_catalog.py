"""Where the published weights are, and what their users need to know."""

import enum
import functools
from importlib import resources
from pathlib import Path

from lucid.weights._coco import WholePicture, coco_classes
from lucid.weights._download import HUB, WeightEntry, is_offline
from lucid.weights._preprocessing import Preprocessing

__all__ = [
    "HUB_FILE",
    "DETR_R50_Weights",
    "ResNet_18_Weights",
    "ResNet_50_Weights",
    "Swin_Tiny_Weights",
    "ViT_Base_Weights",
    "Weights",
]

HUB_FILE = "model.safetensors"

# The commit of each repository that was tested. Its owner may change what a branch serves.
# This is no part of an entry's value, by which pickles find the entry.
_REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "microsoft/swin-tiny-patch4-window7-224": "d00d478bfaf1f417d34a1186673ad4b4be264c51",
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
}

_TIMM_A1 = Preprocessing(224, 235, "bicubic", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_MICROSOFT_SWIN = _TIMM_A1._replace(short_side=None)
_FACEBOOK_DETR = WholePicture(800, 1333, _TIMM_A1.mean, _TIMM_A1.std)
_GOOGLE_VIT = Preprocessing(224, None, "bilinear", (0.5, 0.5, 0.5), (0.5, 0.5, 0.5))


@functools.cache
def _imagenet_classes() -> tuple[str, ...]:
    text = resources.files("lucid.weights").joinpath("imagenet_classes.txt").read_text("utf-8")
    return tuple(line for line in text.splitlines() if not line.startswith("#"))


class Weights(enum.Enum):
    """One set of published weights for a model.

    `repo_id` names it on the Hugging Face Hub, `license` is an SPDX identifier, and
    `preprocess(image)` turns a picture into the input that the weights were trained for.
    """

    def __init__(
        self, repo_id: str, license: str, preprocess: Preprocessing | WholePicture
    ) -> None:
        self.repo_id = repo_id
        self.license = license
        self.preprocess = preprocess

    def __repr__(self) -> str:
        return str(self)

    @property
    def source(self) -> str:
        """The address of the publisher's page."""
        return f"{HUB}/{self.repo_id}"

    @property
    def revision(self) -> str | None:
        """The commit that is downloaded. An entry of your own has none, and gets the latest."""
        return _REVISIONS.get(self.repo_id)

    @property
    def entry(self) -> WeightEntry:
        """The file's address and, unless a commit pins it instead, its checksum."""
        return WeightEntry(
            f"{self.source}/resolve/{self.revision or 'main'}/{HUB_FILE}", None, self.name
        )

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of the class for each logit."""
        return _imagenet_classes()

    def download(self) -> Path:
        """Return the file's path in huggingface_hub's cache, fetching it if it is not there."""
        by_hand = f"download {HUB_FILE} from {self.source} and pass its path as `weights`"
        try:
            import huggingface_hub
        except ImportError as error:
            raise ImportError(
                f"downloading {self} needs huggingface_hub. Run `pip install huggingface_hub` "
                f'(it is lucid\'s extra "weights"), or {by_hand}'
            ) from error
        options = {
            "revision": self.revision,
            **({"local_files_only": True} if is_offline() else {}),
        }
        try:
            path = huggingface_hub.hf_hub_download(self.repo_id, HUB_FILE, **options)
        except Exception as error:  # The errors of its HTTP clients share no narrower base.
            raise OSError(
                f"cannot download {self}. Check the network and that neither HF_HUB_OFFLINE nor "
                f"LUCID_WEIGHTS_OFFLINE is set, or {by_hand}.\n"
                f"The cause was {type(error).__name__}: {error}"
            ) from error
        return Path(path)


class DETR_R50_Weights(Weights):
    """For `detr_r50`: trained by its authors on COCO 2017."""

    COCO = ("facebook/detr-resnet-50", "Apache-2.0", _FACEBOOK_DETR)
    DEFAULT = COCO

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of the class for each `class_id`."""
        return coco_classes()


class ResNet_18_Weights(Weights):
    """For `resnet_18`: trained on ImageNet-1k with the A1 recipe of Wightman et al. (2021)."""

    IMAGENET1K = ("timm/resnet18.a1_in1k", "Apache-2.0", _TIMM_A1)
    DEFAULT = IMAGENET1K


class ResNet_50_Weights(Weights):
    """For `resnet_50`: trained on ImageNet-1k with the A1 recipe of Wightman et al. (2021)."""

    IMAGENET1K = ("timm/resnet50.a1_in1k", "Apache-2.0", _TIMM_A1)
    DEFAULT = IMAGENET1K


class Swin_Tiny_Weights(Weights):
    """For `swin_tiny`: trained by its authors on ImageNet-1k."""

    IMAGENET1K = ("microsoft/swin-tiny-patch4-window7-224", "Apache-2.0", _MICROSOFT_SWIN)
    DEFAULT = IMAGENET1K


class ViT_Base_Weights(Weights):
    """For `vit_base`: trained by its authors on ImageNet-21k and fine-tuned on ImageNet-1k."""

    IMAGENET1K = ("google/vit-base-patch16-224", "Apache-2.0", _GOOGLE_VIT)
    DEFAULT = IMAGENET1K
