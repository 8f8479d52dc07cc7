import numpy as np

import lucid
from lucid import random
from lucid._ops import unary
from lucid._tensor import apply
from lucid.nn import functional as F
from tests.composed.rows import row


def write_through_views(x, y):
    h = x * x
    column, corner = h[:, 1], h[:1, :1]
    h[1:] *= y
    return h, column, corner * corner


def write_unrecorded(x):
    h = x.detach()
    h += 1
    h -= 0.5
    h *= 3
    h /= 2
    h.exp_()
    return h * 1


def draw(x):
    chances = x.detach().sigmoid()
    return [
        random.rand(3, dtype=x.dtype),
        random.normal(x.detach(), 2.0),
        random.randint(0, 9, 3),
        random.permutation(4),
        random.bernoulli(chances),
        random.multinomial(chances, 2),
    ]


def through_complex(x, y):
    z = x + y * 1j
    return abs((z * z + apply(unary.conjugate, z)[0]).exp() / (z + 5))


CONSTANT = {"differentiable": False}

ROWS = [
    row("writes through views", write_through_views, (3, 4), (4,)),
    row("unrecorded writes", write_unrecorded, (2, 3), **CONSTANT),
    row("draws", draw, (2, 3), **CONSTANT),
    row("new tensors", lambda x: (lucid.ones(2), lucid.zeros_like(x)), (2, 3), **CONSTANT),
    row(
        "arange of sizes",
        lambda x: apply(unary.arange, start=1, stop=2 * len(x), step=2, dtype=np.dtype(x.dtype)),
        (3,),
        **CONSTANT,
    ),
    row("result", lambda x: apply(unary.result, x, view=True), (2,), **CONSTANT),
    row("complex numbers", through_complex, (3,), (3,)),
    row("cast", lambda x: x.astype(np.complex128).astype(x.dtype), (3,)),
    row("tied", lambda x, y: apply(unary.tied, x, y), (3,), (2,)),
    row("tanh_grad", lambda g, y: apply(unary.tanh_grad, g, y), (3,), (3,)),
    row("sigmoid_grad", lambda g, y: apply(unary.sigmoid_grad, g, y), (3,), (3,)),
    row("linear", F.linear, (2, 2, 3), (4, 3), (4,)),
    row("linear of a vector", F.linear, (3,), (4, 3)),
]
