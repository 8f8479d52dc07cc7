"""Shuffling of channels."""

from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn.modules._layer import Layer

__all__ = ["ChannelShuffle"]


class ChannelShuffle(Layer):
    """Interleaves `groups` groups of channels."""

    _repr_fields = ("groups",)

    def __init__(self, groups: int) -> None:
        self._start_with(groups=groups)

    def forward(self, input: Tensor) -> Tensor:
        return F.channel_shuffle(input, self.groups)
