"""Tiny networks that lucid-dl 2.12 builds from the same calls, and their input's sides."""


def cases(models, spec):
    ones = [1, 1, 1, 1]
    return {
        "swin": (
            lambda: models.SwinTransformer(
                16, 2, 3, 3, 4, [2, 2, 1], [1, 2, 2], 4, drop_path_rate=0.0, abs_pos_emb=True
            ),
            (16, 16),
        ),
        "swin, odd window": (
            lambda: models.SwinTransformer(
                12,
                2,
                3,
                3,
                4,
                [2, 1],
                [2, 2],
                3,
                1.0,
                False,
                0.7,
                drop_path_rate=0.0,
                patch_norm=False,
            ),
            (12, 12),
        ),
        "swin v2": (
            lambda: models.SwinTransformer_V2(
                12, 2, 3, 3, 4, [2, 1], [2, 2], 3, drop_path_rate=0.0
            ),
            (12, 12),
        ),
        "cvt": (
            lambda: models.CvT(
                3,
                3,
                spec=spec(
                    3,
                    [7, 3, 3],
                    [4, 2, 2],
                    [2, 1, 1],
                    [4, 4, 6],
                    [1, 2, 2],
                    [1, 1, 2],
                    drop_path_rate=[0.0] * 3,
                ),
            ),
            (32, 48),
        ),
        "cvt, pooled keys": (
            lambda: models.CvT(
                3,
                3,
                spec=spec(
                    1, [3], [2], [1], [4], [2], [1], qkv_proj_method=["avg"], cls_token=[False]
                ),
            ),
            (8, 8),
        ),
        "pvt": (
            lambda: models.PVT(
                32,
                3,
                4,
                3,
                [4, 4, 6, 4],
                [1, 2, 3, 2],
                qkv_bias=True,
                depths=ones,
                sr_ratios=[4, 2, 1, 1],
            ),
            (32, 32),
        ),
        "pvt v2": (
            lambda: models.PVT_V2(
                32, 7, 3, 3, [4, 6, 4, 4], [2, 3, 1, 2], depths=ones, sr_ratios=[4, 2, 1, 1]
            ),
            (32, 64),
        ),
        "pvt v2, linear": (
            lambda: models.PVT_V2(224, 5, 3, 3, [4] * 4, [2] * 4, ones, depths=ones, linear=True),
            (224, 224),
        ),
        # With one head, lucid-dl's wrong way of joining heads does no harm.
        "crossvit": (
            lambda: models.CrossViT(
                [48, 48], [12, 16], 3, 3, [4, 8], [[1, 2, 0], [1, 1, 1]], [1, 1]
            ),
            (48, 48),
        ),
        "crossvit, stem": (
            lambda: models.CrossViT(
                [48, 48],
                [12, 16],
                3,
                3,
                [8, 12],
                [[1, 1, 0]],
                [1, 1],
                qkv_bias=True,
                multi_conv=True,
            ),
            (48, 48),
        ),
        "efficientformer": (
            lambda: models.EfficientFormer([1, 2], [4, 6], 3, 3, num_vit=1),
            (56, 56),
        ),
    }
