"""Where the published weights are, and what their users need to know."""

import enum
import functools
from importlib import resources
from pathlib import Path

from lucid.weights._coco import WholePicture, coco_classes
from lucid.weights._download import HUB, WeightEntry
from lucid.weights._hub import REVISIONS, hub_file
from lucid.weights._preprocessing import Preprocessing
from lucid.weights._text import Tokenizer

__all__ = [
    "HUB_FILE",
    "BERT_Base_Weights",
    "DETR_R50_Weights",
    "DistilGPT2_Weights",
    "GPT2_Weights",
    "MiniLM_L6_Weights",
    "ResNet_18_Weights",
    "ResNet_50_Weights",
    "Swin_Tiny_Weights",
    "ViT_Base_Weights",
    "Weights",
]

HUB_FILE = "model.safetensors"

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
    `preprocess` turns a picture or a text into the input that the weights were trained for.
    """

    def __init__(
        self, repo_id: str, license: str, preprocess: Preprocessing | WholePicture | Tokenizer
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
        return REVISIONS.get(self.repo_id)

    @property
    def entry(self) -> WeightEntry:
        """The file's address and, unless a commit pins it instead, its checksum."""
        return WeightEntry(
            f"{self.source}/resolve/{self.revision or 'main'}/{HUB_FILE}", None, self.name
        )

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of the class for each logit."""
        if isinstance(self.preprocess, Tokenizer):
            return self.preprocess.vocabulary()
        return _imagenet_classes()

    def download(self) -> Path:
        """Return the file's path in huggingface_hub's cache, fetching it if it is not there."""
        by_hand = f"download {HUB_FILE} from {self.source} and pass its path as `weights`"
        return hub_file(self.repo_id, HUB_FILE, str(self), by_hand)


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


def _for_text(repo_id: str, license: str) -> tuple[str, str, Tokenizer]:
    return repo_id, license, Tokenizer(repo_id)


class BERT_Base_Weights(Weights):
    """For `bert_base`: trained by its authors on English books and Wikipedia, in lower case."""

    UNCASED = _for_text("google-bert/bert-base-uncased", "Apache-2.0")
    DEFAULT = UNCASED


class DistilGPT2_Weights(Weights):
    """For `distilgpt2`: distilled from GPT-2 by Hugging Face, on OpenWebText."""

    OPENWEBTEXT = _for_text("distilbert/distilgpt2", "Apache-2.0")
    DEFAULT = OPENWEBTEXT


class GPT2_Weights(Weights):
    """For `gpt2`: trained by its authors on WebText."""

    WEBTEXT = _for_text("openai-community/gpt2", "MIT")
    DEFAULT = WEBTEXT


class MiniLM_L6_Weights(Weights):
    """For `minilm_l6`: tuned by the Sentence Transformers project on pairs of English texts."""

    SENTENCES = _for_text("sentence-transformers/all-MiniLM-L6-v2", "Apache-2.0")
    DEFAULT = SENTENCES
