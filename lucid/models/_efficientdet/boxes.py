"""The names under which older pickles look for these functions."""

from lucid.models._detection import box_iou, nms

__all__ = ["box_iou", "nms"]
