"""What all detectors share. A box is (left, top, right, bottom), and pixel i spans i to i + 1."""

from lucid.models._detection.boxes import box_convert, box_iou
from lucid.models._detection.regions import roi_align, roi_pool
from lucid.models._detection.suppression import nms

__all__ = ["box_convert", "box_iou", "nms", "roi_align", "roi_pool"]
