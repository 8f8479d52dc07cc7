"""The rows of test_zoo.py: every factory, and a tiny member of every family."""

from collections.abc import Callable
from typing import NamedTuple

from lucid import models, nn
from tests.models import detectors

LOADS = True


class Factory(NamedTuple):
    """With default arguments: the parameter count, and what becomes of lucid-dl's state dict.

    That LOADS, or is refused with a message that matches a pattern. None promises nothing.
    """

    parameters: int
    legacy: bool | str | None = LOADS


class Member(NamedTuple):
    """A small model, its inputs, and the shapes of the tensors that it returns in training mode.

    An input is the shape of some noise, or an array. Parameters whose keys match `idle` need get
    no gradient from the outputs.
    """

    build: Callable
    inputs: list
    outputs: list
    idle: str | None = None
    slow: bool = False


FACTORIES = {
    # Convolutional classifiers
    "lenet_1": Factory(3_246),
    "lenet_4": Factory(18_378),
    "lenet_5": Factory(61_706),
    "alexnet": Factory(61_100_840),
    "zfnet": Factory(62_357_608),
    "vggnet_11": Factory(132_863_336),
    "vggnet_13": Factory(133_047_848),
    "vggnet_16": Factory(138_357_544),
    "vggnet_19": Factory(143_667_240),
    "inception_v1": Factory(13_393_352),
    "inception_v3": Factory(30_333_376),
    "inception_v4": Factory(42_679_816, "one branch twice"),
    "inception_resnet_v1": Factory(22_769_848),
    "inception_resnet_v2": Factory(55_843_464, "half the blocks"),
    "resnet_18": Factory(11_689_512),
    "resnet_34": Factory(21_797_672),
    "resnet_50": Factory(25_557_032),
    "resnet_101": Factory(44_549_160),
    "resnet_152": Factory(60_192_808),
    "resnet_200": Factory(64_669_864),
    "resnet_269": Factory(102_069_416),
    "resnet_1001": Factory(149_071_016),
    "wide_resnet_50": Factory(68_883_240),
    "wide_resnet_101": Factory(126_886_696),
    "resnext_50_32x4d": Factory(25_028_904),
    "resnext_101_32x4d": Factory(44_177_704),
    "resnext_101_32x8d": Factory(88_791_336),
    "resnext_101_32x16d": Factory(194_026_792),
    "resnext_101_32x32d": Factory(468_530_472),
    "resnext_101_64x4d": Factory(83_455_272),
    "se_resnet_18": Factory(11_779_624, "shortcuts"),
    "se_resnet_34": Factory(21_960_416, "shortcuts"),
    "se_resnet_50": Factory(28_088_024),
    "se_resnet_101": Factory(49_326_872),
    "se_resnet_152": Factory(66_821_848),
    "se_resnext_50_32x4d": Factory(27_559_896),
    "se_resnext_101_32x4d": Factory(48_955_416),
    "se_resnext_101_32x8d": Factory(93_569_048),
    "se_resnext_101_64x4d": Factory(88_232_984),
    "sk_resnet_18": Factory(25_647_368),
    "sk_resnet_34": Factory(45_895_512),
    "sk_resnet_50": Factory(57_073_368),
    "sk_resnext_50_32x4d": Factory(29_274_760),
    "resnest_14": Factory(10_611_560),
    "resnest_26": Factory(17_069_320),
    "resnest_50": Factory(27_483_112),
    "resnest_101": Factory(48_274_760),
    "resnest_200": Factory(70_201_288),
    "resnest_269": Factory(110_929_224),
    "resnest_50_4s2x40d": Factory(30_417_464),
    "resnest_50_1s4x24d": Factory(25_676_872),
    "densenet_121": Factory(7_978_856),
    "densenet_169": Factory(14_149_480),
    "densenet_201": Factory(20_013_928),
    "densenet_264": Factory(33_337_704),
    "xception": Factory(22_862_096),
    "mobilenet": Factory(4_232_008),
    "mobilenet_v2": Factory(3_504_872),
    "mobilenet_v3_small": Factory(2_537_370),
    "mobilenet_v3_large": Factory(5_481_198),
    "mobilenet_v4_conv_small": Factory(3_774_024, "no shortcuts"),
    "mobilenet_v4_conv_medium": Factory(9_715_512, "no shortcuts"),
    "mobilenet_v4_conv_large": Factory(32_590_864, "no shortcuts"),
    "mobilenet_v4_hybrid_medium": Factory(11_074_648, "no shortcuts"),
    "mobilenet_v4_hybrid_large": Factory(37_764_624, "no shortcuts"),
    "efficientnet_b0": Factory(5_288_548, "skip most pixels"),
    "efficientnet_b1": Factory(7_794_184, "skip most pixels"),
    "efficientnet_b2": Factory(9_109_994, "skip most pixels"),
    "efficientnet_b3": Factory(12_233_232, "skip most pixels"),
    "efficientnet_b4": Factory(19_341_616, "skip most pixels"),
    "efficientnet_b5": Factory(30_389_784, "skip most pixels"),
    "efficientnet_b6": Factory(43_040_704, "skip most pixels"),
    "efficientnet_b7": Factory(66_347_960, "skip most pixels"),
    "efficientnet_v2_s": Factory(21_458_488, "extra stride"),
    "efficientnet_v2_m": Factory(54_139_356, "extra stride"),
    "efficientnet_v2_l": Factory(118_515_272, "extra stride"),
    "efficientnet_v2_xl": Factory(208_119_808, "extra stride"),
    "csp_resnet_50": Factory(22_463_016),
    "csp_resnext_50_32x4d": Factory(22_509_864),
    "csp_darknet_53": Factory(27_278_536),
    "convnext_tiny": Factory(28_589_128),
    "convnext_small": Factory(50_223_688, "364 channels"),
    "convnext_base": Factory(88_591_464),
    "convnext_large": Factory(197_767_336),
    "convnext_xlarge": Factory(350_196_968),
    "convnext_v2_atto": Factory(3_708_400),
    "convnext_v2_femto": Factory(5_233_240),
    "convnext_v2_pico": Factory(9_066_280),
    "convnext_v2_nano": Factory(15_623_800),
    "convnext_v2_tiny": Factory(28_635_496),
    "convnext_v2_base": Factory(88_717_800),
    "convnext_v2_large": Factory(197_956_840),
    "convnext_v2_huge": Factory(660_289_640),
    "inception_next_atto": Factory(4_156_520),
    "inception_next_tiny": Factory(28_083_832),
    "inception_next_small": Factory(49_431_544),
    "inception_next_base": Factory(86_748_840),
    # Classifiers with attention
    "coatnet_0": Factory(25_036_948, "same number of heads"),
    "coatnet_1": Factory(42_225_904, "same number of heads"),
    "coatnet_2": Factory(74_685_000, "same number of heads"),
    "coatnet_3": Factory(166_966_648, "same number of heads"),
    "coatnet_4": Factory(275_425_672, "same number of heads"),
    "coatnet_5": Factory(687_053_336, "same number of heads"),
    "coatnet_6": Factory(1_348_435_424, "same number of heads"),
    "coatnet_7": Factory(2_441_973_112, "same number of heads"),
    "swin_tiny": Factory(28_288_354),
    "swin_small": Factory(49_606_258),
    "swin_base": Factory(87_768_224),
    "swin_large": Factory(196_532_476),
    "swin_v2_tiny": Factory(28_349_842),
    "swin_v2_small": Factory(49_731_106),
    "swin_v2_base": Factory(87_922_400),
    "swin_v2_large": Factory(196_745_308),
    "swin_v2_huge": Factory(658_037_778, "do not divide"),
    "swin_v2_giant": Factory(3_001_926_344, "do not divide"),
    "cvt_13": Factory(19_997_480),
    "cvt_21": Factory(31_622_696),
    "cvt_w24": Factory(277_196_392),
    "pvt_tiny": Factory(12_457_192),
    "pvt_small": Factory(23_003_048),
    "pvt_medium": Factory(41_492_648),
    "pvt_large": Factory(55_359_848),
    "pvt_huge": Factory(286_706_920),
    "pvt_v2_b0": Factory(3_666_760),
    "pvt_v2_b1": Factory(14_009_000),
    "pvt_v2_b2": Factory(25_362_856),
    "pvt_v2_b2_li": Factory(22_553_512),
    "pvt_v2_b3": Factory(45_238_696),
    "pvt_v2_b4": Factory(62_556_072),
    "pvt_v2_b5": Factory(82_882_984),
    "crossvit_tiny": Factory(7_014_800),
    "crossvit_small": Factory(26_856_272),
    "crossvit_base": Factory(105_025_232),
    "crossvit_9": Factory(8_553_296),
    "crossvit_15": Factory(27_528_464),
    "crossvit_18": Factory(43_271_408),
    "crossvit_9_dagger": Factory(8_776_592),
    "crossvit_15_dagger": Factory(28_209_008),
    "crossvit_18_dagger": Factory(44_266_976),
    "maxvit_tiny": Factory(30_916_528, "do not expand"),
    "maxvit_small": Factory(68_927_956, "do not expand"),
    "maxvit_base": Factory(119_467_708, "do not expand"),
    "maxvit_large": Factory(211_785_560, "do not expand"),
    "maxvit_xlarge": Factory(474_951_952, "do not expand"),
    "efficientformer_l1": Factory(11_840_928),
    "efficientformer_l3": Factory(30_893_000),
    "efficientformer_l7": Factory(81_460_328),
    "vit_tiny": Factory(5_717_416, "norms follow"),
    "vit_small": Factory(22_050_664, "norms follow"),
    "vit_base": Factory(86_567_656, "norms follow"),
    "vit_large": Factory(304_326_632, "norms follow"),
    "vit_huge": Factory(632_199_400, "norms follow"),
    # Sequence models and generators
    "bert_base": Factory(109_482_240, None),
    "minilm_l6": Factory(22_713_216, None),
    "gpt2": Factory(124_439_808, None),
    "distilgpt2": Factory(81_912_576, None),
    "transformer_base": Factory(62_584_544, "positions count"),
    "transformer_big": Factory(213_237_472, "positions count"),
    # Detectors
    "detr_r50": Factory(41_577_888, "a norm after the encoder"),
    "detr_r101": Factory(60_570_016, "a norm after the encoder"),
    "efficientdet_d0": Factory(3_871_913, "widths, depths"),
    "efficientdet_d1": Factory(6_614_016, "widths, depths"),
    "efficientdet_d2": Factory(8_081_045, "widths, depths"),
    "efficientdet_d3": Factory(12_007_886, "widths, depths"),
    "efficientdet_d4": Factory(20_687_745, "widths, depths"),
    "efficientdet_d5": Factory(33_607_145, "widths, depths"),
    "efficientdet_d6": Factory(51_806_412, "widths, depths"),
    "efficientdet_d7": Factory(51_806_412, "widths, depths"),
    "faster_rcnn_resnet_50_fpn": Factory(41_449_656, "other anchors"),
    "faster_rcnn_resnet_101_fpn": Factory(60_441_784, "other anchors"),
    "yolo_v1": Factory(271_716_734),
    "yolo_v1_tiny": Factory(236_720_462),
    "yolo_v2": Factory(50_657_501, "lacks the last stage"),
    "yolo_v2_tiny": Factory(15_863_821),
    "yolo_v3": Factory(61_949_149),
    "yolo_v3_tiny": Factory(8_852_366, "three heads"),
    "yolo_v4": Factory(64_368_486, "extra stride"),
}


def classifier(build, side, heads=1, slow=False):
    return Member(build, [(4, 3, side, side)], [(4, 5)] * heads, slow=slow)


def mobilenet_v4_cfg(*last_row):
    """Each kind of block, with and without a shortcut."""
    stages = [
        ("convbn", [(3, 8, 3, 2)]),
        ("fused_ib", [(8, 8, 1, 2, True), (8, 12, 2, 2, False)]),
        ("uib", [(12, 8, 3, 3, False, 2, 2), (8, 8, 0, 3, True, 1, 1.5)]),
        ("uib", [(8, 8, 3, 0, True, 2, 2), (8, 8, 0, 0, True, 1, 2)]),
        ("uib", [last_row or (8, 8, 3, 5, True, 1, 2)]),
        ("convbn", [(8, 16, 1, 1), (16, 12, 1, 1)]),
    ]
    names = ["conv0", *(f"layer{i}" for i in range(1, 6))]
    return {
        name: {"block_name": kind, "num_blocks": len(rows), "block_specs": rows}
        for name, (kind, rows) in zip(names, stages, strict=True)
    }


DEPTHS, NARROW = (1, 2, 1, 1), {"channels": (4, 8, 8, 8)}
TINY_CONVNETS = {
    "ResNet": lambda: models.ResNet("basic", DEPTHS, 5, 3, 4, "deep", True, **NARROW),
    "ResNet, pre-activation": lambda: models.ResNet("preact", DEPTHS, 5, **NARROW),
    "ResNeXt": lambda: models.ResNeXt("bottleneck", DEPTHS, 2, 32, 5, **NARROW),
    "SENet": lambda: models.SENet("bottleneck", DEPTHS, 5, 2, **NARROW),
    "SKNet": lambda: models.SKNet("bottleneck", DEPTHS, 5, **NARROW),
    "ResNeSt": lambda: models.ResNeSt("bottleneck", DEPTHS, 5, 64, 4, 2, **NARROW),
    "DenseNet": lambda: models.DenseNet((2, 1), 3, 6, 5),
    "MobileNet": lambda: models.MobileNet(0.1, 5),
    "MobileNet_V3": lambda: models.MobileNet_V3(
        [(3, 16, 16, True, False, 1, 2), (5, 20, 8, True, True, 2, 2)], 12, 5
    ),
    "MobileNet_V4": lambda: models.MobileNet_V4(mobilenet_v4_cfg(), 5),
    "MobileNet_V4, hybrid": lambda: models.MobileNet_V4(
        mobilenet_v4_cfg(8, 8, 3, 5, True, 1, 2, (2, 4, 2)), 5
    ),
    "EfficientNet": lambda: models.EfficientNet(5, 0.1, 0.3, 1.2, stochastic_depth=True, p=0.9),
    "EfficientNet_V2": lambda: models.EfficientNet_V2(
        [(True, 4, 3, 1, 1, 1, 0), (True, 6, 3, 2, 2, 1, 2), (False, 8, 5, 2, 2, 2, 4)], 5
    ),
    "CSPNet": lambda: models.CSPNet(
        3, 4, [(16, 1, "resnet", False), (8, 1, "resnext", True), (9, 2, "darknet", True)], 5
    ),
    "ConvNeXt": lambda: models.ConvNeXt(5, (1, 2), (4, 6), 0.1, 0.5),
    "ConvNeXt_V2": lambda: models.ConvNeXt_V2(5, (1, 2), (4, 6)),
    "InceptionNeXt": lambda: models.inception_next_atto(
        5, depths=(1, 2), dims=(4, 9), mlp_ratios=2, ls_init_value=0.5
    ),
}

MEMBERS = {
    # Convolutional classifiers
    "LeNet": Member(lambda: models.lenet_4(), [(2, 1, 28, 28)], [(2, 10)]),
    **{name: classifier(build, 40) for name, build in TINY_CONVNETS.items()},
    "AlexNet": classifier(lambda: models.AlexNet(5), 63, slow=True),
    "ZFNet": classifier(lambda: models.ZFNet(5), 57, slow=True),
    "VGGNet": classifier(lambda: models.VGGNet([4, "M", 2], 5), 8, slow=True),
    "Inception v1": classifier(lambda: models.inception_v1(5), 40, heads=3),
    "Inception v3": classifier(lambda: models.inception_v3(5), 67, heads=2, slow=True),
    "Inception v4": classifier(lambda: models.inception_v4(5), 75, slow=True),
    "Inception-ResNet v1": classifier(lambda: models.inception_resnet_v1(5), 75, slow=True),
    "Inception-ResNet v2": classifier(lambda: models.inception_resnet_v2(5), 75, slow=True),
    "Xception": classifier(lambda: models.Xception(5), 40, slow=True),
    "MobileNet_V2": classifier(lambda: models.MobileNet_V2(5, width_multiplier=0.1), 40),
    # Classifiers with attention
    "CoAtNet": Member(
        lambda: models.CoAtNet((40, 66), 3, [2, 1, 2, 2, 1], [4, 4, 8, 8, 12], 5, head_dim=4),
        [(2, 3, 40, 66)],
        [(2, 5)],
    ),
    "CrossViT": Member(
        lambda: models.CrossViT(
            [24, 32],
            embed_dim=[4, 8],
            depth=[[1, 2, 2], [1, 1, 0]],
            num_heads=[1, 2],
            multi_conv=True,
        ),
        [(2, 3, 20, 28)],
        [(2, 1000)],
    ),
    "CvT": Member(
        lambda: models.cvt_13(5, dim_embed=[4, 4, 6], num_heads=[1, 2, 2], depth=[1, 1, 1]),
        [(2, 3, 40, 48)],
        [(2, 5)],
        idle="stage2.*conv_proj_q",  # Only the class token's query reaches the logits.
    ),
    "EfficientFormer": Member(
        lambda: models.EfficientFormer([1, 2], [4, 6], 3, 5, num_vit=1), [(2, 3, 56, 56)], [(2, 5)]
    ),
    "MaxViT": Member(
        lambda: models.MaxViT(3, [2, 1], [4, 8], 5, 4, 2, (2, 3)), [(2, 3, 16, 48)], [(2, 5)]
    ),
    "PVT": Member(
        lambda: models.PVT(16, 5, 2, 3, [4, 8], depths=[1, 1], sr_ratios=[2, 2]),
        [(2, 3, 20, 12)],
        [(2, 5)],
    ),
    "PVT_V2": Member(
        lambda: models.PVT_V2(num_classes=5, embed_dims=[4, 8], num_stages=2, linear=True),
        [(2, 3, 20, 12)],
        [(2, 5)],
    ),
    "SwinTransformer": Member(
        lambda: models.SwinTransformer(14, 2, 3, 5, 4, [2, 2], [1, 2], 3),
        [(2, 3, 14, 14)],
        [(2, 5)],
    ),
    "SwinTransformer_V2": Member(
        lambda: models.SwinTransformer_V2(14, 2, 3, 5, 4, [2, 2], [1, 2], 3),
        [(2, 3, 14, 14)],
        [(2, 5)],
    ),
    "ViT": Member(lambda: models.ViT(4, 2, 3, 5, 4, 1, 2, 6), [(2, 3, 4, 4)], [(2, 5)]),
    # Sequence models and generators
    "BERT": Member(
        lambda: models.BERT(7, 5, 4, 2, 2),
        [[[1, 2, 6], [3, 4, 0]], [[1, 1, 1], [1, 1, 0]], [[0, 1, 1], [0, 0, 0]]],
        [(2, 3, 4)],
        "pooler",
    ),
    "GPT2": Member(lambda: models.GPT2(7, 5, 4, 2, 2), [[[1, 2, 6], [3, 4, 0]]], [(2, 3, 7)]),
    "DDPM": Member(
        lambda: models.DDPM(models.DiffusionUNet(1, 6, [8, 8], 1, groups=2), 6, 1),
        [(2, 1, 6, 6)],
        [()],
    ),
    "NCSN": Member(
        lambda: models.NCSN(1, 2, 3), [(2, 1, 6, 7), [2, 0]], [(2, 1, 6, 7)], idle="refine4.msf"
    ),
    "Transformer": Member(
        lambda: models.Transformer(7, 9, 4, 2, 1, 1, 6), [[[1, 2, 6]], [[8, 0]]], [(1, 2, 9)]
    ),
    "VAE": Member(
        lambda: models.VAE([nn.Linear(3, 4)], [nn.Linear(2, 3)]), [(5, 3)], [(5, 3), *[(5, 2)] * 3]
    ),
    # Detectors
    "DETR": Member(
        detectors.detr,
        [(2, 3, 16, 24)],
        [(2, 6, 3), (2, 6, 4)] * 2,
        r"decoder.layers.0.(self_attn|norm1)",
    ),
    "EfficientDet": Member(
        lambda: models.efficientdet_d0(2, drop_path_rate=0.0),
        [(2, 3, 130, 8)],
        [(2, 324, 2), (2, 324, 4)],
    ),
    "FastRCNN": Member(detectors.fast_rcnn, [(2, 3, 16, 24), *detectors.ROIS], [(3, 3), (3, 12)]),
    "FasterRCNN": Member(
        lambda: detectors.faster_rcnn(True),
        [(2, 3, 32, 40), *detectors.ROIS],
        [(3, 3), (3, 12)],
        "rpn|output_convs",
    ),
    "RCNN": Member(
        detectors.rcnn, [(1, 3, 16, 24), detectors.ROIS[0][None] * 15], [(3, 3), (3, 3, 4)]
    ),
    "YOLO_V1": Member(detectors.yolo_v1, [(2, 3, 32, 32)], [(2, 4 * 4 * 12)]),
    "YOLO_V2": Member(detectors.yolo_v2, [(2, 3, 16, 24)], [(2, 14, 2, 3)]),
    "YOLO_V3": Member(
        detectors.yolo_v3, [(2, 3, 32, 40)], [(2, 21, 2, 3), (2, 21, 4, 5), (2, 21, 8, 10)]
    ),
    "YOLO_V4": Member(
        detectors.yolo_v4, [(2, 3, 32, 40)], [(2, 24, 8, 10), (2, 24, 4, 5), (2, 24, 2, 3)]
    ),
}
