"""Layers, losses and the `Module` they are built on."""

import importlib as _importlib
import typing as _typing

from lucid._base import spelling as _spelling
from lucid.nn import functional, init, util, utils
from lucid.nn._containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from lucid.nn._decorators import auto_repr, set_state_dict_pass_attr
from lucid.nn._layers.activation import (
    ELU,
    GELU,
    GLU,
    SELU,
    HardSigmoid,
    HardSwish,
    LeakyReLU,
    LogSoftmax,
    Mish,
    PReLU,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Swish,
    Tanh,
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
from lucid.nn._layers.distances import CosineSimilarity, PairwiseDistance
from lucid.nn._layers.dropout import (
    AlphaDropout,
    DropBlock,
    Dropout,
    Dropout1d,
    Dropout2d,
    Dropout3d,
    DropPath,
    VariationalDropout,
)
from lucid.nn._layers.embedding import Embedding, EmbeddingBag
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
from lucid.nn._layers.lazy import (
    LazyBatchNorm1d,
    LazyBatchNorm2d,
    LazyBatchNorm3d,
    LazyConv1d,
    LazyConv2d,
    LazyConv3d,
    LazyConvTranspose1d,
    LazyConvTranspose2d,
    LazyConvTranspose3d,
    LazyLinear,
)
from lucid.nn._layers.linear import Bilinear, Linear
from lucid.nn._layers.losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    CTCLoss,
    GaussianNLLLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    PoissonNLLLoss,
    SmoothL1Loss,
)
from lucid.nn._layers.margin_losses import (
    CosineEmbeddingLoss,
    HingeEmbeddingLoss,
    MarginRankingLoss,
    MultiLabelMarginLoss,
    MultiLabelSoftMarginLoss,
    MultiMarginLoss,
    SoftMarginLoss,
    TripletMarginLoss,
    TripletMarginWithDistanceLoss,
)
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
from lucid.nn._layers.resampling import Fold, PixelShuffle, PixelUnshuffle, Unfold, Upsample
from lucid.nn._layers.reshaping import Flatten, Identity, Rearrange
from lucid.nn._layers.response_norm import GlobalResponseNorm
from lucid.nn._layers.transformer import Transformer, TransformerDecoder, TransformerEncoder
from lucid.nn._layers.transformer_layers import TransformerDecoderLayer, TransformerEncoderLayer
from lucid.nn._module import Module
from lucid.nn._parameter import Buffer, Parameter

if _typing.TYPE_CHECKING:
    from lucid.nn._layers.crf import CRF
    from lucid.nn._layers.custom_recurrent import Recurrent
    from lucid.nn._layers.mamba import Mamba
    from lucid.nn._layers.min_gru import MinGRU

__all__ = [
    "CRF",
    "ELU",
    "GELU",
    "GLU",
    "GRU",
    "LSTM",
    "RNN",
    "SELU",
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
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Bilinear",
    "Buffer",
    "CTCLoss",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvBNReLU1d",
    "ConvBNReLU2d",
    "ConvBNReLU3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "CosineEmbeddingLoss",
    "CosineSimilarity",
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
    "EmbeddingBag",
    "Flatten",
    "Fold",
    "GRUCell",
    "GaussianNLLLoss",
    "GlobalResponseNorm",
    "GroupNorm",
    "HardSigmoid",
    "HardSwish",
    "HingeEmbeddingLoss",
    "HuberLoss",
    "Identity",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "KLDivLoss",
    "L1Loss",
    "LSTMCell",
    "LayerNorm",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
    "LazyLinear",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "Mamba",
    "MarginRankingLoss",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MinGRU",
    "Mish",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiHeadAttention",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PReLU",
    "PairwiseDistance",
    "Parameter",
    "ParameterDict",
    "ParameterList",
    "PixelShuffle",
    "PixelUnshuffle",
    "PoissonNLLLoss",
    "RMSNorm",
    "RNNBase",
    "RNNCell",
    "ReLU",
    "ReLU6",
    "Rearrange",
    "Recurrent",
    "SEModule",
    "ScaledDotProductAttention",
    "SelectiveKernel",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "Softmax",
    "Softplus",
    "Swish",
    "Tanh",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
    "Unfold",
    "Upsample",
    "VariationalDropout",
    "auto_repr",
    "functional",
    "init",
    "set_state_dict_pass_attr",
    "util",
    "utils",
]

# These load on first use, from their modules in `_layers`, which keeps `import lucid` quick.
_LAZY_LAYERS = {
    "CRF": "crf",
    "Mamba": "mamba",
    "MinGRU": "min_gru",
    "Recurrent": "custom_recurrent",
}


def __getattr__(name: str) -> _typing.Any:
    if name not in _LAZY_LAYERS:
        return _spelling.missing_names(__name__, globals())(name)
    return getattr(_importlib.import_module(f"lucid.nn._layers.{_LAZY_LAYERS[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_LAYERS})
