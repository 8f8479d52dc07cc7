"""Layers, losses and the `Module` they are built on."""

from lucid.nn import functional, init, util, utils
from lucid.nn._containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from lucid.nn._decorators import auto_repr, set_state_dict_pass_attr
from lucid.nn._layers.activation import (
    HardSigmoid,
    HardSwish,
    LeakyReLU,
    LogSoftmax,
    Mish,
    ReLU,
    ReLU6,
    SiLU,
    Softmax,
    Swish,
)
from lucid.nn._layers.attention import MultiHeadAttention, ScaledDotProductAttention
from lucid.nn._layers.conv import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
)
from lucid.nn._layers.conv_blocks import (
    ConvBNReLU1d,
    ConvBNReLU2d,
    ConvBNReLU3d,
    DepthSeparableConv1d,
    DepthSeparableConv2d,
    DepthSeparableConv3d,
    SelectiveKernel,
    SEModule,
)
from lucid.nn._layers.dropout import (
    AlphaDropout,
    DropBlock,
    Dropout,
    Dropout1d,
    Dropout2d,
    Dropout3d,
    DropPath,
)
from lucid.nn._layers.embedding import Embedding
from lucid.nn._layers.image_norm import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    GroupNorm,
    InstanceNorm1d,
    InstanceNorm2d,
    InstanceNorm3d,
)
from lucid.nn._layers.layer_norm import LayerNorm, RMSNorm
from lucid.nn._layers.linear import Bilinear, Linear
from lucid.nn._layers.losses import CrossEntropyLoss, NLLLoss
from lucid.nn._layers.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AdaptiveMaxPool3d,
    AvgPool1d,
    AvgPool2d,
    AvgPool3d,
    MaxPool1d,
    MaxPool2d,
    MaxPool3d,
)
from lucid.nn._layers.recurrent import GRU, LSTM, RNN, RNNBase
from lucid.nn._layers.recurrent_cells import GRUCell, LSTMCell, RNNCell
from lucid.nn._layers.resampling import Unfold, Upsample
from lucid.nn._layers.reshaping import Flatten, Identity
from lucid.nn._layers.response_norm import GlobalResponseNorm
from lucid.nn._layers.transformer import Transformer, TransformerDecoder, TransformerEncoder
from lucid.nn._layers.transformer_layers import TransformerDecoderLayer, TransformerEncoderLayer
from lucid.nn._module import Module
from lucid.nn._parameter import Buffer, Parameter

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AlphaDropout",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Bilinear",
    "Buffer",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvBNReLU1d",
    "ConvBNReLU2d",
    "ConvBNReLU3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "CrossEntropyLoss",
    "DepthSeparableConv1d",
    "DepthSeparableConv2d",
    "DepthSeparableConv3d",
    "DropBlock",
    "DropPath",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Dropout3d",
    "Embedding",
    "Flatten",
    "GRUCell",
    "GlobalResponseNorm",
    "GroupNorm",
    "HardSigmoid",
    "HardSwish",
    "Identity",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Mish",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiHeadAttention",
    "NLLLoss",
    "Parameter",
    "ParameterDict",
    "ParameterList",
    "RMSNorm",
    "RNNBase",
    "RNNCell",
    "ReLU",
    "ReLU6",
    "SEModule",
    "ScaledDotProductAttention",
    "SelectiveKernel",
    "Sequential",
    "SiLU",
    "Softmax",
    "Swish",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "Unfold",
    "Upsample",
    "auto_repr",
    "functional",
    "init",
    "set_state_dict_pass_attr",
    "util",
    "utils",
]
