"""The detector, its two sizes, and the keys of its published weights."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lucid import nn
from lucid._base.checks import check_flag, check_int
from lucid._tensor import Tensor, beside, check_tensor
from lucid.models._detection import checks
from lucid.models._detection.backbones import ResNetTrunk
from lucid.models._detection.boxes import corners
from lucid.models._detection.suppression import DetectionDict, Found
from lucid.models._detr import loss
from lucid.models._detr.transformer import check_transformer, decoded, encoded, sine_positions
from lucid.models._legacy import Renames, State, has_key, refuse, renamed
from lucid.models._registry import register_model
from lucid.models._resnet import resnet_50, resnet_101
from lucid.nn import functional as F
from lucid.nn._inference import inference
from lucid.nn._module import check_module

__all__ = ["DETR", "detr_r50", "detr_r101"]

_Output = tuple[Tensor, Tensor]
_Matcher = Callable[
    [dict[str, Tensor], Sequence[checks.Target]], Sequence[tuple[ArrayLike, ArrayLike]]
]

_ENCODER, _DECODER = r"model\.(encoder\.layers\.\d+)\.", r"model\.(decoder\.layers\.\d+)\."
_LAYER = r"model\.((?:en|de)coder\.layers\.\d+)\."
# The keys of the Hugging Face files, and those that transformers 5 gives a loaded model.
_PUBLISHED: Renames = {
    r".*num_batches_tracked": None,
    r"model\.backbone\.(?:conv_encoder\.)?model\.": "backbone.",
    r"model\.input_projection\.": "input_proj.",
    r"model\.query_position_embeddings\.": "query_embed.",
    _LAYER + r"self_attn\.o(?:ut)?_proj\.": r"transformer.\1.self_attn.out_proj.",
    _LAYER + r"self_attn\.": r"transformer.\1.self_attn.",
    _LAYER + r"self_attn_layer_norm\.": r"transformer.\1.norm1.",
    _LAYER + r"(?:mlp\.)?fc([12])\.": r"transformer.\1.linear\2.",
    _ENCODER + r"final_layer_norm\.": r"transformer.\1.norm2.",
    _DECODER + r"encoder_attn\.o(?:ut)?_proj\.": r"transformer.\1.multihead_attn.out_proj.",
    _DECODER + r"encoder_attn\.": r"transformer.\1.multihead_attn.",
    _DECODER + r"encoder_attn_layer_norm\.": r"transformer.\1.norm2.",
    _DECODER + r"final_layer_norm\.": r"transformer.\1.norm3.",
    r"model\.decoder\.layernorm\.": "transformer.decoder.norm.",
    r"class_labels_classifier\.": "class_embed.",
    r"bbox_predictor\.layers\.(\d)\.": lambda found: f"bbox_embed.{2 * int(found[1])}.",
}


class DETR(nn.Module):
    """DETR (Carion et al., 2020): a Transformer whose `num_queries` queries each find one object.

    `backbone` gives a map of `backbone.num_channels` channels, or a list that ends with one.
    `transformer` is an `nn.Transformer`. With `aux_loss`, every decoder layer predicts and learns.

    The coefficients weigh the cross entropy, L1 and GIoU terms, in the matching too, and `eos_coef`
    weighs the queries without an object. `matcher(outputs, targets)` may replace the Hungarian
    matching. It gets a dict of "pred_logits" and "pred_boxes", and returns each image's indices of
    queries and of objects.
    """

    def __init__(
        self,
        backbone: nn.Module,
        transformer: nn.Transformer,
        num_classes: int,
        num_queries: int = 100,
        aux_loss: bool = True,
        matcher: _Matcher | None = None,
        class_loss_coef: float = 1.0,
        bbox_loss_coef: float = 5.0,
        giou_loss_coef: float = 2.0,
        eos_coef: float = 0.1,
    ) -> None:
        super().__init__()
        self.backbone = check_module("backbone", backbone)
        channels = check_int("backbone.num_channels", getattr(backbone, "num_channels", None), 1)
        self.transformer = check_transformer(transformer)
        self.num_classes = check_int("num_classes", num_classes, 1)
        self.num_queries = check_int("num_queries", num_queries, 1)
        self.aux_loss = check_flag("aux_loss", aux_loss)
        if not (matcher is None or callable(matcher)):
            raise TypeError(f"matcher must be callable, got {matcher!r}")
        self.matcher = matcher
        self.class_loss_coef = checks.check_weight("class_loss_coef", class_loss_coef)
        self.bbox_loss_coef = checks.check_weight("bbox_loss_coef", bbox_loss_coef)
        self.giou_loss_coef = checks.check_weight("giou_loss_coef", giou_loss_coef)
        self.eos_coef = checks.check_weight("eos_coef", eos_coef)
        width = transformer.d_model
        self.query_embed = nn.Embedding(self.num_queries, width)
        self.input_proj = nn.Conv2d(channels, width, 1)
        self.class_embed = nn.Linear(width, self.num_classes + 1)
        hidden = [layer for _ in range(2) for layer in (nn.Linear(width, width), nn.ReLU())]
        self.bbox_embed = nn.Sequential(*hidden, nn.Linear(width, 4))

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"backbone\.body\.stem\.") and has_key(state, r"bbox_embed\.layers\."):
            refuse(self, "it has a norm after the encoder, and learned with wrongly split heads")
        return renamed(state, _PUBLISHED) if has_key(state, r"model\.decoder\.") else state

    def _check_mask(self, mask: Tensor | None, images: Tensor) -> Tensor | None:
        if mask is None:
            return None
        mask = check_tensor("mask", mask)
        if mask.ndim != 3 or len(mask.data) != len(images.data) or 0 in mask.shape[1:]:
            raise ValueError(f"DETR: mask must have shape ({len(images)}, H, W), got {mask.shape}")
        return mask != 0

    def forward(self, x: Tensor, mask: Tensor | None = None) -> _Output | list[_Output]:
        """Return logits (N, Q, num_classes + 1), the last for "no object", and boxes (N, Q, 4).

        A box is (centre x, centre y, width, height) in fractions of the image without its padding.
        `mask` (N, H, W) is true on padding, at the size of the images or of the backbone's map.
        With `aux_loss` the result is a list, of a pair for each decoder layer.
        """
        images = checks.check_images(self, "x", x)
        mask = self._check_mask(mask, images)
        features = self.backbone(images)
        last = features[-1] if isinstance(features, Sequence) else features
        last = checks.check_images(self, "the backbone's result", last, self.input_proj.in_channels)
        maps = self.input_proj(last)
        _, width, rows, cols = maps.shape
        inside, padding = beside(np.ones((1, rows, cols), maps.data.dtype), maps), None
        if mask is not None:
            if mask.shape[1:] not in (images.shape[2:], (rows, cols)):
                raise ValueError(
                    f"DETR: mask must have the size of the images, {images.shape[2:]}, or of the "
                    f"backbone's map, {(rows, cols)}, got {mask.shape[1:]}"
                )
            inside = F.interpolate((~mask).astype(maps.dtype)[:, None], (rows, cols), "nearest")[
                :, 0
            ]
            padding = (inside == 0).reshape(-1, rows * cols)
        positions = sine_positions(inside, width)
        tokens = maps.transpose((0, 2, 3, 1)).reshape(-1, rows * cols, width)
        memory = encoded(self.transformer.encoder, tokens, positions, padding)
        states = decoded(
            self.transformer.decoder, self.query_embed.weight, memory, positions, padding
        )
        outputs = [
            (self.class_embed(each), self.bbox_embed(each).sigmoid())
            for each in (states if self.aux_loss else states[-1:])
        ]
        return outputs if self.aux_loss else outputs[0]

    def _layer_outputs(self, images: Tensor, mask: Tensor | None) -> list[_Output]:
        outputs = self(images, mask)
        return outputs if isinstance(outputs, list) else [outputs]

    def get_loss(
        self, x: Tensor, targets: Sequence[checks.Target], mask: Tensor | None = None
    ) -> Tensor:
        """Run the model, and return the set loss, summed over the layers that predict.

        `targets` has a dict for each image, of "class_id" (M,) and "box" (M, 4) as `forward` gives.
        """
        images = checks.check_images(self, "x", x)
        truths = loss.check_targets(targets, len(images), self.num_classes)
        weights = loss.LossWeights(
            self.class_loss_coef, self.bbox_loss_coef, self.giou_loss_coef, self.eos_coef
        )
        terms = []
        for logits, boxes in self._layer_outputs(images, mask):
            if self.matcher is None:
                pairs = loss.matched(logits, boxes, truths, weights)
            else:
                outputs = {"pred_logits": logits.detach(), "pred_boxes": boxes.detach()}
                pairs = loss.check_pairs(self.matcher(outputs, targets), truths, self.num_queries)
            terms.append(loss.set_loss(logits, boxes, truths, pairs, weights))
        return sum(terms[1:], terms[0])

    def predict(
        self, x: Tensor, k: int = 100, mask: Tensor | None = None
    ) -> list[list[DetectionDict]]:
        """Return the `k` best queries of each image as detections, each with its likeliest class.

        Boxes are in pixels, and may reach beyond the image. Any padding must lie right of it and
        below. The model runs in eval mode, without gradients.
        """
        images = checks.check_images(self, "x", x)
        count, mask = check_int("k", k, 0), self._check_mask(mask, images)
        with inference(self):
            logits, boxes = self._layer_outputs(images, mask)[-1]
        chances = F.softmax(logits).numpy()[..., :-1]
        checks.refuse_nan(chances, guessed := boxes.numpy())
        sides = np.tile(images.shape[:1:-1], (len(images), 1))
        if mask is not None:
            sides = sides * np.stack([(~mask.numpy()).any(axis).mean(1) for axis in (1, 2)], 1)
        pixels = corners(guessed[..., :2], guessed[..., 2:]) * np.tile(sides, 2)[:, None]
        found = map(Found, pixels, chances.max(2), chances.argmax(2))
        return [
            each.at(np.argsort(-each.scores, kind="stable")[:count]).as_list() for each in found
        ]


def _on_resnet(
    resnet: Callable[..., nn.Module],
    num_classes: int,
    num_queries: int,
    pretrained_backbone: bool,
    *,
    frozen_norms: bool | None = None,
    **kwargs: Any,
) -> DETR:
    pretrained = check_flag("pretrained_backbone", pretrained_backbone)
    frozen = pretrained if frozen_norms is None else check_flag("frozen_norms", frozen_norms)
    backbone = ResNetTrunk(resnet(weights="DEFAULT" if pretrained else None), frozen)
    transformer = nn.Transformer(256, 8, 6, 6, 2048, 0.1)
    transformer.encoder.norm = None
    return DETR(backbone, transformer, num_classes, num_queries, **kwargs)


@register_model
def detr_r50(
    num_classes: int = 91, num_queries: int = 100, pretrained_backbone: bool = False, **kwargs: Any
) -> DETR:
    """DETR on ResNet-50. `lucid.weights.DETR_R50_Weights` has weights for it.

    `pretrained_backbone` starts the ResNet from its published weights, and freezes its batch norms
    unless the keyword `frozen_norms` says otherwise.
    """
    return _on_resnet(resnet_50, num_classes, num_queries, pretrained_backbone, **kwargs)


@register_model
def detr_r101(
    num_classes: int = 91, num_queries: int = 100, pretrained_backbone: bool = False, **kwargs: Any
) -> DETR:
    """As `detr_r50`, on ResNet-101."""
    return _on_resnet(resnet_101, num_classes, num_queries, pretrained_backbone, **kwargs)
