"""The Vision Transformer, of Dosovitskiy and others."""

from collections import OrderedDict
from typing import Any

import lucid.torch as torch
from lucid.torch import nn
from lucid.torch._errors import missing_from, refuse
from lucid.torch._tensor import Tensor
from lucid.torch.vision.ops import MLP

__all__ = ["VisionTransformer"]

_EPS = 1e-6


class _Block(nn.Module):
    def __init__(
        self, heads: int, width: int, hidden: int, dropout: float, attention_dropout: float
    ) -> None:
        super().__init__()
        self.num_heads, self.ln_1 = heads, nn.LayerNorm(width, _EPS)
        self.self_attention = nn.MultiheadAttention(
            width, heads, attention_dropout, batch_first=True
        )
        self.dropout, self.ln_2 = nn.Dropout(dropout), nn.LayerNorm(width, _EPS)
        self.mlp = MLP(width, [hidden, width], None, nn.GELU, dropout=dropout)
        for layer in self.mlp[0], self.mlp[3]:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.normal_(layer.bias, std=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.dropout(self.self_attention(*[self.ln_1(x)] * 3, need_weights=False)[0])
        return x + self.mlp(self.ln_2(x))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        # The published files are from when the two maps had names.
        for old, new in ("linear_1", 0), ("linear_2", 3):
            for part in "weight", "bias":
                if (key := f"{prefix}mlp.{old}.{part}") in state_dict:
                    state_dict[f"{prefix}mlp.{new}.{part}"] = state_dict.pop(key)
        super()._load_from_state_dict(state_dict, prefix, *rest)


class _Encoder(nn.Module):
    def __init__(self, tokens: int, width: int, dropout: float, blocks: list[_Block]) -> None:
        super().__init__()
        self.pos_embedding = nn.Parameter(0.02 * torch.randn(1, tokens, width))
        self.dropout = nn.Dropout(dropout)
        named = [(f"encoder_layer_{number}", block) for number, block in enumerate(blocks)]
        self.layers, self.ln = nn.Sequential(OrderedDict(named)), nn.LayerNorm(width, _EPS)

    def forward(self, x: Tensor) -> Tensor:
        return self.ln(self.layers(self.dropout(x + self.pos_embedding)))


class VisionTransformer(nn.Module):
    """Classifies square pictures of `image_size` from their patches."""

    def __init__(
        self,
        image_size: int,
        patch_size: int,
        num_layers: int,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        num_classes: int = 1000,
        representation_size: int | None = None,
        norm_layer: object = None,
        conv_stem_configs: object = None,
    ) -> None:
        refuse(
            "VisionTransformer",
            representation_size=representation_size,
            norm_layer=norm_layer,
            conv_stem_configs=conv_stem_configs,
        )
        if image_size % patch_size:
            raise AssertionError(f"patch_size must divide {image_size}, got {patch_size}")
        super().__init__()
        self.image_size, self.patch_size, self.num_classes = image_size, patch_size, num_classes
        self.hidden_dim, self.mlp_dim = hidden_dim, mlp_dim
        self.seq_length = (image_size // patch_size) ** 2 + 1
        self.class_token = nn.Parameter(torch.zeros(1, 1, hidden_dim))
        self.conv_proj = nn.Conv2d(3, hidden_dim, patch_size, patch_size)
        sizes = num_heads, hidden_dim, mlp_dim
        blocks = [_Block(*sizes, dropout, attention_dropout) for _ in range(num_layers)]
        self.encoder = _Encoder(self.seq_length, hidden_dim, dropout, blocks)
        self.heads = nn.Sequential(OrderedDict(head=nn.Linear(hidden_dim, num_classes)))
        nn.init.trunc_normal_(self.conv_proj.weight, std=3**-0.5 / patch_size)
        for parameter in self.conv_proj.bias, *self.heads.parameters():
            nn.init.zeros_(parameter)

    def _process_input(self, x: Tensor) -> Tensor:
        if x.ndim != 4 or x.shape[2:] != (side := self.image_size, side):
            raise AssertionError(
                f"x must be a batch of {self.image_size} pixels a side, got {x.shape}"
            )
        return self.conv_proj(x).flatten(2).mT

    def forward(self, x: Tensor) -> Tensor:
        tokens = [self.class_token.expand(len(x), -1, -1), self._process_input(x)]
        return self.heads(self.encoder(torch.cat(tokens, 1))[:, 0])


__getattr__ = missing_from("torchvision.models.vision_transformer")
