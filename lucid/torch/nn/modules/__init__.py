"""The layers, each in the file in which PyTorch has it."""

from lucid.torch.nn.modules.activation import *
from lucid.torch.nn.modules.adaptive import *
from lucid.torch.nn.modules.batchnorm import *
from lucid.torch.nn.modules.channelshuffle import *
from lucid.torch.nn.modules.container import *
from lucid.torch.nn.modules.conv import *
from lucid.torch.nn.modules.distance import *
from lucid.torch.nn.modules.dropout import *
from lucid.torch.nn.modules.flatten import *
from lucid.torch.nn.modules.fold import *
from lucid.torch.nn.modules.instancenorm import *
from lucid.torch.nn.modules.linear import *
from lucid.torch.nn.modules.loss import *
from lucid.torch.nn.modules.module import Module as Module
from lucid.torch.nn.modules.normalization import *
from lucid.torch.nn.modules.padding import *
from lucid.torch.nn.modules.pixelshuffle import *
from lucid.torch.nn.modules.pooling import *
from lucid.torch.nn.modules.rnn import *
from lucid.torch.nn.modules.sparse import *
from lucid.torch.nn.modules.transformer import *
from lucid.torch.nn.modules.upsampling import *

__all__ = [name for name in dir() if name[0].isupper()]
