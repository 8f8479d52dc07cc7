"""A tiny detector of each family."""

import numpy as np

from lucid import models, nn
from lucid.models.objdet.util import FPN

CLASSES = 2
ROIS = np.float32([[0, 0, 1, 1], [0.2, 0.1, 0.7, 0.5], [0.5, 0.4, 0.9, 1]]), np.array([0, 1, 1])


def unit(inputs, outputs, stride=2):
    conv = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


class Stages(nn.Module):
    """Gives `count` maps, from stride 4 on."""

    num_channels = 16

    def __init__(self, count):
        super().__init__()
        self.stem = unit(3, 8)
        self.stages = nn.ModuleList([unit(16 if i else 8, 16) for i in range(count)])

    def forward(self, images):
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class Fixed(nn.Module):
    """Stands in for a layer, and gives what it was told to."""

    def __init__(self, result):
        super().__init__()
        self.result = result

    def forward(self, *inputs):
        return self.result


def one_map():
    return nn.Sequential(unit(3, 8), unit(8, 16), unit(16, 16, 1))


def rcnn(**options):
    backbone = nn.Sequential(unit(3, 8), unit(8, 16), nn.Flatten(), nn.Linear(144, 32), nn.ReLU())
    return models.RCNN(backbone, 32, CLASSES + 1, warper_output_size=(12, 12), **options)


def fast_rcnn(**options):
    return models.FastRCNN(one_map(), 16, CLASSES + 1, (4, 4), 48, dropout=0.0, **options)


def faster_rcnn(use_fpn=False):
    backbone = nn.Sequential(Stages(4), FPN([16] * 4, 16)) if use_fpn else one_map()
    options = {"anchor_stride": 4, "pool_size": (3, 3), "hidden_dim": 48, "dropout": 0.0}
    sizes = (12, 24) if use_fpn else (10, 16)
    return models.FasterRCNN(
        backbone, 16, CLASSES + 1, use_fpn=use_fpn, anchor_sizes=sizes, **options
    )


def yolo_v1():
    config = [(8, 3, 2, 1), (16, 3, 1, 1), "M", [(16, 3, 1, 1), (8, 1, 1, 0), 1], "M"]
    return models.YOLO_V1(3, 4, 2, CLASSES, conv_config=config, hidden_dim=256, dropout=0.0)


def yolo_v2():
    darknet = nn.Sequential(unit(3, 8), unit(8, 16), unit(16, 16))
    return models.YOLO_V2(CLASSES, 2, [(1, 1.5), (2, 1.5)], darknet=darknet, head_channels=32)


ANCHORS = [(6, 6), (8, 12), (12, 8), (12, 12), (10, 16), (16, 10), (16, 16), (20, 20), (28, 28)]


def yolo_v3():
    return models.YOLO_V3(CLASSES, ANCHORS, 32, Stages(3), [16] * 3)


def yolo_v4(**options):
    anchors = np.reshape(ANCHORS, (3, 3, 2))
    return models.YOLO_V4(CLASSES, anchors, backbone=Stages(3), in_channels=[16] * 3, **options)


def detr(**options):
    return models.DETR(Stages(2), nn.Transformer(32, 4, 1, 2, 48, 0.0), CLASSES, 6, **options)
