"""Boxes (N, 4), by default as their corners x1, y1, x2, y2."""

import lucid.torch as torch
from lucid import models as plain
from lucid.torch._bridge import translated
from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor

__all__ = ["batched_nms", "box_area", "box_convert", "box_iou", "generalized_box_iou", "nms"]

_FORMATS = ("xyxy", "xywh", "cxcywh")
_nms = translated(plain.nms)


def box_area(boxes: Tensor) -> Tensor:
    """Return the area of each box."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Convert between corners, a corner with the size, and the centre with the size."""
    if in_fmt not in _FORMATS or out_fmt not in _FORMATS:
        raise ValueError(f"in_fmt and out_fmt must be in {_FORMATS}, got {in_fmt!r}, {out_fmt!r}")
    if in_fmt == out_fmt:
        return boxes.clone()
    first, second = boxes[..., :2], boxes[..., 2:]
    size = second - first if in_fmt == "xyxy" else second
    start = first - size / 2 if in_fmt == "cxcywh" else first
    first = start + size / 2 if out_fmt == "cxcywh" else start
    return torch.cat([first, start + size if out_fmt == "xyxy" else size], -1)


def _pairs(boxes1: Tensor, boxes2: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The areas of each pair's intersection, of its union, and of the box around it."""
    a, b = boxes1.unsqueeze(-2), boxes2.unsqueeze(-3)
    low, high = a.minimum(b), a.maximum(b)
    shared = (low[..., 2:] - high[..., :2]).clamp(min=0).prod(-1)
    return shared, box_area(a) + box_area(b) - shared, (high[..., 2:] - low[..., :2]).prod(-1)


def box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Return the intersection over the union of every pair, (N, M)."""
    shared, union, _ = _pairs(boxes1, boxes2)
    return shared / union


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou`, less the share of the box around each pair that the pair leaves empty."""
    shared, union, around = _pairs(boxes1, boxes2)
    return shared / union - 1 + union / around


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Return the indices of the boxes that no better kept box overlaps too much, best first."""
    return _nms(boxes, scores, iou_threshold=iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms` among the boxes of each label in `idxs`."""
    return _nms(boxes, scores, iou_threshold=iou_threshold, labels=idxs)


__getattr__ = missing_from("torchvision.ops.boxes")
