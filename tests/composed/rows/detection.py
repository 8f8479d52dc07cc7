import numpy as np

import lucid
from lucid import models
from lucid.models.objdet import util
from tests.composed.rows import row

BOXES = np.array([[0.3, 0.2, 4.1, 3.3], [1.2, 1.1, 1.2, 9.0], [-3, -0.7, 5, 4], [7, 7, 8, 8]])
OWNERS = [1, 0, 1, 0]


def boxes_from(x):
    return lucid.concatenate([x, x + 2], 1)


def suppress(corners, scores):
    boxes, labels = boxes_from(corners), np.arange(len(scores)) % 2
    return [
        models.nms(boxes, scores, 0.3),
        models.nms(boxes, scores.round(), 0.2, labels=labels, limit=4),
        models.box_iou(boxes, boxes[:2]),
    ]


def with_moving_boxes(maps, corners):
    boxes = boxes_from(corners)
    return [
        models.roi_align(maps, boxes, OWNERS, 2, 1.5, 1),
        models.roi_pool(maps, boxes, OWNERS, (1, 2), 1.5),
        util.ROIAlign(2)(maps, boxes / 4, OWNERS),
    ]


ROWS = [
    row("roi_align", lambda x: models.roi_align(x, BOXES, OWNERS, (2, 3)), (2, 3, 4, 5)),
    row("roi_pool", lambda x: models.roi_pool(x, BOXES, OWNERS, (3, 2)), (2, 3, 4, 5)),
    row("roi_boxes", with_moving_boxes, (2, 2, 4, 5), (4, 2), differentiable=False),
    row("nms", suppress, (12, 2), (12,), differentiable=False),
]
