"""The layers of `lucid.nn` as functions."""

from lucid.nn.functional._activation import (
    hardsigmoid,
    hardswish,
    leaky_relu,
    log_softmax,
    mish,
    relu,
    relu6,
    silu,
    softmax,
)
from lucid.nn.functional._class_losses import cross_entropy, nll_loss
from lucid.nn.functional._dropout import (
    alpha_dropout,
    drop_block,
    drop_path,
    dropout,
    dropout1d,
    dropout2d,
    dropout3d,
)
from lucid.nn.functional._embedding import embedding, one_hot
from lucid.nn.functional._linear import linear

__all__ = [
    "alpha_dropout",
    "cross_entropy",
    "drop_block",
    "drop_path",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "embedding",
    "hardsigmoid",
    "hardswish",
    "leaky_relu",
    "linear",
    "log_softmax",
    "mish",
    "nll_loss",
    "one_hot",
    "relu",
    "relu6",
    "silu",
    "softmax",
]
