import math

import lucid
from lucid import nn
from lucid._ops import attention, dropout, linear
from lucid._tensor import apply
from lucid.nn import functional as F
from lucid.nn.functional._dropout import new_key
from tests.composed.rows import row

CONSTANT = {"differentiable": False}
attend = F.scaled_dot_product_attention
HEADS = (2, 2, 3, 2), (2, 2, 4, 2), (2, 2, 4, 3)


def with_a_blind_query(q, k, v, mask):
    hidden = (lucid.arange(3).unsqueeze(1) == 1) | (lucid.arange(4) == 2)
    return attend(q, k, v, mask.masked_fill(hidden, -math.inf)), attend(q, k, v, ~hidden)


def multi_head(**options):
    def function(x, memory, padding):
        layer = nn.MultiHeadAttention(4, 2, **options).to("cpu", x.dtype)
        return layer(x, memory, memory, padding, is_causal=True)

    return function


def feed_forward(p):
    return lambda *operands: apply(linear.feed_forward, *operands, new_key() if p else 0, p=p)


def masks(x):
    return (
        apply(dropout.dropout_mask, x, new_key(), p=0.5, order=[1, 0]),
        apply(attention.attention_mask, new_key(), shape=(2, 2, 3, 4), p=0.5),
    )


FEED_FORWARD = (2, 2, 3), (5, 3), (5,), (3, 5), (3,)

ROWS = [
    row("attention", attend, *HEADS),
    row("attention of matrices", lambda *x: attend(*x, is_causal=True), (3, 2), (4, 2), (4, 1)),
    row("attention with masks", with_a_blind_query, *HEADS, (2, 1, 3, 4)),
    row("attention with a mask of keys", attend, *HEADS, (4,)),
    row("attention without keys", attend, (2, 3, 2), (2, 0, 2), (2, 0, 3)),
    row("attention with dropout", lambda *x: attend(*x, dropout_p=0.4, is_causal=True), *HEADS),
    *[
        row(
            f"grouped attention with dropout {p}",
            lambda *x, p=p: attend(*x, dropout_p=p, enable_gqa=True),
            *[(2, 1, 4, 2, 2), (2, 2, 3, 2), (1, 2, 3, 2)],
        )
        for p in (0, 0.3)
    ],
    row("multi-head attention", multi_head(dropout=0.3), (2, 3, 4), (2, 4, 4), (2, 4)),
    row("appended keys", multi_head(add_bias_kv=True, add_zero_attn=True), (3, 4), (2, 4), (2,)),
    row("feed_forward", feed_forward(0.0), *FEED_FORWARD),
    row("feed_forward with dropout", feed_forward(0.4), *FEED_FORWARD),
    row("bilinear", F.bilinear, (2, 2, 3), (2, 2, 2), (4, 3, 2), (4,)),
    row("bilinear of vectors", F.bilinear, (3,), (2,), (4, 3, 2)),
    row("dropout", lambda x: (F.dropout(x), F.dropout(x.T, 0.3), F.dropout(x, 1)), (3, 4)),
    row("dropout of a scalar", lambda x: F.dropout(x, 0.1), ()),
    row("alpha_dropout", lambda x: F.alpha_dropout(x.transpose((1, 2, 0))), (2, 3, 2)),
    row("dropout of slices", lambda x: (F.dropout2d(x), F.drop_path(x, 0.4)), (3, 2, 2, 2)),
    row("drop_block", lambda x: F.drop_block(x, 2, 0.3), (1, 2, 4, 4)),
    row("masks of dropout", masks, (3, 4), **CONSTANT),
]
