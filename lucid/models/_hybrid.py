"""The convolutional parts that CoAtNet and MaxViT share."""

from lucid import nn
from lucid._tensor import Tensor
from lucid.models._blocks import check_count, conv_without_bias
from lucid.models._settings import check_heads
from lucid.models._tokens import Activation, Norm, dense
from lucid.nn import functional as F

__all__ = ["MBConv", "head_count", "hidden_head", "shortcut", "stem"]

_EXPANSION, _SQUEEZE = 4, 4  # Both against the width of the output.


def head_count(num_heads: int | None, width: int, head_dim: int = 32) -> int:
    """The heads of a stage: `num_heads`, or by default as many as are `head_dim` channels wide."""
    if num_heads is not None:
        return check_heads("num_heads", num_heads, width)
    if width > check_count("head_dim", head_dim) and width % head_dim:
        raise ValueError(
            f"channels must be multiples of {head_dim} unless num_heads is given, got {width}"
        )
    return max(1, width // head_dim)


def stem(channels: int, width: int, depth: int, act: Activation, norm: Norm) -> nn.Sequential:
    """Convolutions of 3 × 3, the first with stride 2. The next block's norm follows the last."""
    layers = nn.Sequential(nn.Conv2d(channels, width, 3, 2, 1))
    for _ in range(depth - 1):
        layers.extend([norm(width), act(), nn.Conv2d(width, width, 3, 1, 1)])
    return layers


def shortcut(channels: int, width: int, pool: nn.Module | None) -> nn.Sequential:
    """The pooling, if any, and a projection if the width changes."""
    layers = nn.Sequential() if pool is None else nn.Sequential(pool)
    return layers if channels == width else layers.append(nn.Conv2d(channels, width, 1))


def hidden_head(width: int, norm: Norm, last: nn.Module) -> nn.Sequential:
    """What follows the pooling: a norm, a hidden layer and `last`."""
    hidden = {"norm": norm(width), "pre_logits": dense(width, width), "act": nn.Tanh()}
    return nn.Sequential({**hidden, "fc": last})


class _Gate(nn.Module):
    """Squeeze and excitation, with SiLU."""

    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Conv2d(channels, squeezed, 1), nn.Conv2d(squeezed, channels, 1)

    def forward(self, maps: Tensor) -> Tensor:
        return maps * F.sigmoid(self.fc2(F.silu(self.fc1(F.adaptive_avg_pool2d(maps, 1)))))


class MBConv(nn.Module):
    """An inverted bottleneck that begins with a norm. Given its shortcut's `pool`, it halves maps.

    The stride is the depthwise convolution's, or with `early_stride` that of the one before.
    """

    def __init__(
        self,
        channels: int,
        width: int,
        pool: nn.Module | None,
        act: Activation,
        norm: Norm,
        drop_path: float,
        *,
        early_stride: bool = False,
    ) -> None:
        super().__init__()
        inner, stride = _EXPANSION * width, 1 if pool is None else 2
        early, late = (stride, 1) if early_stride else (1, stride)
        self.shortcut = shortcut(channels, width, pool)
        self.branch = nn.Sequential(
            norm(channels),
            *(conv_without_bias(channels, inner, 1, early), norm(inner), act()),
            *(conv_without_bias(inner, inner, 3, late, inner), norm(inner), act()),
            _Gate(inner, max(1, width // _SQUEEZE)),
            nn.Conv2d(inner, width, 1),
            nn.DropPath(drop_path),
        )

    def forward(self, maps: Tensor) -> Tensor:
        return self.shortcut(maps) + self.branch(maps)
