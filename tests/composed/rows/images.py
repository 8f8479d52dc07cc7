from functools import partial

import lucid
from lucid import nn, transforms
from lucid._ops import conv
from lucid._ops.images import random_angles
from lucid._tensor import apply
from lucid.autograd import grad
from lucid.nn import functional as F
from lucid.nn.functional._image_norm import tracking_norm
from tests.composed.rows import row
from tests.support import noise

IMAGES = (2, 2, 4, 5)
CONSTANT = {"differentiable": False}


def call(function, *shapes, **options):
    return row(f"{function.__name__} {options}", partial(function, **options), *shapes)


def layer(module, shape=IMAGES):
    return row(repr(module), module, shape)


def slopes_of(function, *shapes):
    """A row whose second derivatives are the function's third."""

    def slopes(*inputs):
        out = function(*inputs)
        total = (out.sin() * lucid.tensor(noise(5, *out.shape), dtype=out.dtype)).sum()
        found = grad(total, list(inputs), create_graph=True)
        return found if len(inputs) > 1 else [found]

    return row(f"slopes of {function.__name__}", slopes, *shapes)


def statistics(x):
    shape = x.shape[1:2]
    return lucid.full(shape, 0.25, dtype=x.dtype), lucid.full(shape, 1.5, dtype=x.dtype)


def folded(x, weight, bias=None, gamma=None, beta=None, residual=None, *, relu):
    op = conv.conv_batch_norm_relu if relu else conv.conv_batch_norm
    options = {"stride": (2,), "padding": "same", "dilation": (1,), "groups": 1}
    operands = x, weight, bias, gamma, beta, residual, *statistics(x)
    return apply(op, *operands, eps=0.1, relu=relu, **options)


def norm(x, weight=None, bias=None, residual=None, *, name, training=True, relu=False, count=None):
    running = statistics(x)
    batches = None if count is None else lucid.full((), count, dtype="int64")
    settings = training, 0.3, 0.01, residual, relu, batches
    return tracking_norm(name, x, *running, weight, bias, *settings), *running


def batch_norm(x, weight, bias):
    return F.batch_norm(x, None, None, weight, bias)


def strided_conv(x, weight, bias):
    return F.conv2d(x, weight, bias, (2, 1), "same", groups=2)


def dilated_transpose(x, weight):
    return F.conv_transpose1d(x, weight, None, 1, 1, 2, 3)


def resize_and_pool(x):
    return F.max_pool2d(F.avg_pool2d(F.interpolate(x, (5, 6), "bicubic"), 2, 1), 2)


def sample_cubically(x, grid):
    return F.grid_sample(x, grid * 0.4, "bicubic")


def of_integers(x):
    pixels = (x * 20 + 100).astype("uint8")
    grid = lucid.ones(2, 1, 2, 2) / 3
    return [
        F.max_pool2d(pixels, 2, padding=1),
        F.avg_pool2d(pixels, 1),
        F.interpolate(pixels, 3, "nearest"),
        F.grid_sample(pixels, grid, "nearest"),
        transforms.RandomGrayscale(1)(pixels),
        transforms.RandomCrop(4, 1, 7)(pixels),
    ]


AFFINE = (2,), (2,)

ROWS = [
    call(F.conv1d, (2, 2, 6), (3, 2, 2), (3,), stride=3, dilation=2, padding=1),
    call(F.conv2d, IMAGES, (4, 1, 2, 3), (4,), stride=2, padding="same", groups=2),
    call(F.conv3d, (2, 3, 3, 2), (2, 2, 2, 2, 1), padding=(0, 1, 2)),
    call(F.conv_transpose1d, (2, 2, 3), (2, 3, 2), (3,), output_padding=2, dilation=3),
    call(F.conv_transpose2d, IMAGES, (2, 2, 2, 3), stride=2, padding="same", groups=2),
    call(F.conv_transpose3d, (1, 1, 2, 2, 2), (1, 2, 2, 1, 2), stride=2, output_padding=1),
    *[call(folded, (2, 2, 5), (2, 2, 3), (2,), *AFFINE, (2, 2, 3), relu=r) for r in (False, True)],
    row("folded, bare", partial(folded, relu=True), (2, 2, 5), (2, 2, 3)),
    call(F.max_pool1d, (2, 2, 7), kernel_size=3, stride=2, padding=1, dilation=2, ceil_mode=True),
    call(F.max_pool2d, IMAGES, kernel_size=(2, 3), stride=1, padding=1),
    row(
        "max_pool2d of ties",
        lambda x: F.max_pool2d(x - x.detach() + (x > 0), 2),
        IMAGES,
        **CONSTANT,
    ),
    row(
        "max_pool1d past the image",
        lambda x: F.max_pool1d(x, 2, 1, 1, dilation=3).clip(-9),
        (1, 2, 2),
    ),
    call(F.max_pool3d, (1, 2, 3, 3), kernel_size=2, ceil_mode=True),
    call(F.avg_pool1d, (2, 2, 6), kernel_size=3, stride=2, padding=1, ceil_mode=True),
    call(F.avg_pool2d, IMAGES, kernel_size=3, padding=1, count_include_pad=False, ceil_mode=True),
    call(F.avg_pool3d, (1, 2, 2, 3, 3), kernel_size=2, stride=1),
    call(F.adaptive_max_pool2d, IMAGES, output_size=(3, None)),
    call(F.adaptive_max_pool1d, (2, 3), output_size=5),
    call(F.adaptive_avg_pool2d, IMAGES, output_size=(1, 3)),
    call(norm, (4, 2), name="batch_norm", count=2),
    call(norm, IMAGES, *AFFINE, name="batch_norm", relu=True),
    call(norm, IMAGES, *AFFINE, IMAGES, name="batch_norm", relu=True, count=0),
    call(norm, IMAGES, *AFFINE, IMAGES, name="batch_norm", training=False),
    call(norm, (3, 2, 4), *AFFINE, (3, 2, 4), name="instance_norm"),
    row("group_norm", lambda x, w, b: F.group_norm(x, 2, w, b), (2, 4, 3), (4,), (4,)),
    row("BatchNorm1d", lambda x: nn.BatchNorm1d(2, affine=False)(x), (4, 2)),
    call(F.global_response_norm, IMAGES, (1, 2, 1, 1), (2,)),
    call(F.pad, IMAGES, pad=(1, -2, 0, 2), value=0.5),
    *[call(F.pad, IMAGES, pad=(2, 1, -1, 3), mode=m) for m in ("reflect", "replicate", "circular")],
    call(F.pad, (2, 3), pad=(0, 0), mode="reflect"),
    call(F.unfold, IMAGES, filter_size=2, stride=(1, 2), padding=1, dilation=(2, 1)),
    layer(nn.Unfold((2, 3), 2, 0)),
    call(F.fold, (2, 4, 6), output_size=(2, 3), kernel_size=2, padding=(1, 0)),
    *[call(F.interpolate, IMAGES, size=(3, 7), mode=m) for m in ("nearest", "area", "bicubic")],
    call(F.interpolate, (1, 2, 5), scale_factor=1.7, mode="nearest-exact"),
    call(F.interpolate, (1, 1, 2, 3, 2), scale_factor=1.5, align_corners=True),
    call(F.interpolate, IMAGES, size=2, antialias=True),
    *[
        call(F.grid_sample, IMAGES, (2, 2, 3, 2), mode=m, padding_mode=p, align_corners=i % 2 == 0)
        for m in ("bilinear", "nearest", "bicubic")
        for i, p in enumerate(("zeros", "border", "reflection"), len(m))
    ],
    row("volumes", lambda x, at: F.grid_sample(x, at / 2), (1, 2, 2, 3, 2), (1, 2, 1, 2, 3)),
    call(F.affine_grid, (2, 2, 3), size=IMAGES),
    call(F.affine_grid, (1, 12), size=(1, 1, 2, 1, 3), align_corners=False),
    call(F.rotate, IMAGES, angle=[33, -100]),
    layer(transforms.CenterCrop((7, 2))),
    layer(transforms.RandomCrop(4, 2, 0.5)),
    row("angles", lambda x: apply(random_angles, x, low=-5, high=9), IMAGES, **CONSTANT),
    layer(transforms.RandomHorizontalFlip()),
    layer(transforms.RandomVerticalFlip()),
    layer(transforms.Normalize([1, 2], [3, 4])),
    layer(transforms.RandomGrayscale(0.5), (4, 3, 2, 2)),
    row("images of integers", of_integers, (2, 3, 4, 4), **CONSTANT),
    slopes_of(batch_norm, (3, 2, 2), *AFFINE),
    slopes_of(strided_conv, IMAGES, (2, 1, 2, 2), (2,)),
    slopes_of(dilated_transpose, (2, 2, 3), (2, 1, 2)),
    slopes_of(resize_and_pool, (1, 2, 3, 3)),
    slopes_of(sample_cubically, (1, 1, 3, 3), (1, 2, 2, 2)),
]
