"""The Convolutional vision Transformer (Wu et al., 2021), as its authors released it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from lucid import nn
from lucid._base.checks import check_choice, check_flag, check_int
from lucid._tensor import Tensor
from lucid.models._blocks import check_count, check_scale, drop_path_rates
from lucid.models._registry import register_model
from lucid.models._settings import check_heads, check_rate, per_stage
from lucid.models._tokens import (
    MLP,
    Activation,
    Attention,
    Block,
    Norm,
    PatchEmbedding,
    TokenClassifier,
    as_maps,
    as_tokens,
    dense,
    learned,
    on_patches,
    with_class_token,
)
from lucid.nn import functional as F

__all__ = ["CvT", "CvTSpec", "cvt_13", "cvt_21", "cvt_w24"]

# Widths, blocks, and the last stage's chance of skipping its last block. Heads are 64 wide.
_VARIANTS = {
    "13": ((64, 192, 384), (1, 2, 10), 0.1),
    "21": ((64, 192, 384), (1, 4, 16), 0.1),
    "w24": ((192, 768, 1024), (2, 2, 20), 0.3),
}


@dataclass
class CvTSpec:
    """The settings of a `CvT`. Every field but the first has an entry for each stage.

    `qkv_proj_method` is "dw_bn" (a depthwise convolution and a batch norm), "avg" (pooling of keys
    and values) or "linear" (neither). As in the authors' code, `pos_embed` has no effect.
    """

    num_stages: int
    patch_size: Sequence[int]
    patch_stride: Sequence[int]
    patch_padding: Sequence[int]
    dim_embed: Sequence[int]
    num_heads: Sequence[int]
    depth: Sequence[int]
    mlp_ratio: Sequence[float] = (4.0,) * 3
    attn_drop_rate: Sequence[float] = (0.0,) * 3
    drop_rate: Sequence[float] = (0.0,) * 3
    drop_path_rate: Sequence[float] = (0.0, 0.0, 0.1)
    qkv_bias: Sequence[bool] = (True,) * 3
    cls_token: Sequence[bool] = (False, False, True)
    pos_embed: Sequence[bool] = (False,) * 3
    qkv_proj_method: Sequence[str] = ("dw_bn",) * 3
    kernel_qkv: Sequence[int] = (3,) * 3
    padding_kv: Sequence[int] = (1,) * 3
    stride_kv: Sequence[int] = (2,) * 3
    padding_q: Sequence[int] = (1,) * 3
    stride_q: Sequence[int] = (1,) * 3


# The other fields hold sizes.
_CHECKS: dict[str, Any] = {
    **dict.fromkeys(("patch_padding", "padding_kv", "padding_q"), partial(check_int, minimum=0)),
    **dict.fromkeys(("attn_drop_rate", "drop_rate", "drop_path_rate"), check_rate),
    **dict.fromkeys(("qkv_bias", "cls_token", "pos_embed"), check_flag),
    "mlp_ratio": check_scale,
    "qkv_proj_method": partial(check_choice, choices=("dw_bn", "avg", "linear")),
}


def _check_spec(spec: CvTSpec) -> None:
    if not isinstance(spec, CvTSpec):
        raise TypeError(f"spec must be a CvTSpec, got {spec!r}")
    stages = check_count("num_stages", spec.num_stages)
    for name in [field.name for field in fields(CvTSpec)][1:]:
        per_stage(name, getattr(spec, name), _CHECKS.get(name, check_count), stages)
    for at in range(stages):
        check_heads(f"num_heads[{at}]", spec.num_heads[at], spec.dim_embed[at])
        window = spec.kernel_qkv[at], spec.stride_q[at], spec.padding_q[at]
        if spec.qkv_proj_method[at] == "dw_bn" and window[:2] != (2 * window[2] + 1, 1):
            raise ValueError(
                f"kernel_qkv, stride_q and padding_q must leave a query for each token, as "
                f"(3, 1, 1) do, got {window} in stage {at}"
            )


class _QuickGELU(nn.Module):
    def forward(self, input_: Tensor) -> Tensor:
        return input_ * F.sigmoid(1.702 * input_)


def _projection(method: str, width: int, kernel: int, stride: int, padding: int) -> nn.Module:
    if method == "dw_bn":
        conv = nn.Conv2d(width, width, kernel, stride, padding, groups=width, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(width))
    return nn.AvgPool2d(kernel, stride, padding) if method == "avg" else nn.Identity()


class _ConvAttention(Attention):
    """Attention whose queries, keys and values each begin with a convolution over the grid."""

    def __init__(self, spec: CvTSpec, at: int) -> None:
        width, method, kernel = spec.dim_embed[at], spec.qkv_proj_method[at], spec.kernel_qkv[at]
        # The authors scale by the width of all heads together.
        super().__init__(
            spec.num_heads[at], width**-0.5, spec.attn_drop_rate[at], spec.drop_rate[at]
        )
        for_queries = "linear" if method == "avg" else method
        self.conv_proj_q = _projection(for_queries, width, kernel, 1, spec.padding_q[at])
        self.conv_proj_k, self.conv_proj_v = (
            _projection(method, width, kernel, spec.stride_kv[at], spec.padding_kv[at])
            for _ in range(2)
        )
        self.proj_q, self.proj_k, self.proj_v = (
            dense(width, width, spec.qkv_bias[at]) for _ in range(3)
        )
        self.proj = dense(width, width)

    def forward(self, tokens: Tensor, rows: int, columns: int) -> Tensor:
        q = self.proj_q(on_patches(self.conv_proj_q, tokens, rows, columns))
        k = self.proj_k(on_patches(self.conv_proj_k, tokens, rows, columns))
        v = self.proj_v(on_patches(self.conv_proj_v, tokens, rows, columns))
        return self.proj_drop(self.proj(self._attend(*map(self._heads, (q, k, v)))))


class _Stage(nn.Module):
    """Returns maps, and the class token (N, 1, C) if the stage has one."""

    def __init__(
        self, spec: CvTSpec, at: int, in_channels: int, activation: Activation, norm: Norm
    ) -> None:
        super().__init__()
        width, drop = spec.dim_embed[at], spec.drop_rate[at]
        window = spec.patch_size[at], spec.patch_stride[at], spec.patch_padding[at]
        self.cls_token = learned(1, 1, width) if spec.cls_token[at] else None
        self.patch_embed = PatchEmbedding(nn.Conv2d(in_channels, width, *window), norm(width))
        self.pos_drop = nn.Dropout(drop)
        self.blocks = nn.ModuleList()
        for rate in drop_path_rates(spec.drop_path_rate[at], spec.depth[at]):
            mlp = MLP(width, spec.mlp_ratio[at], drop, activation)
            self.blocks.append(Block(width, _ConvAttention(spec, at), mlp, norm, rate))

    def forward(self, input_: Tensor) -> tuple[Tensor, Tensor | None]:
        tokens, rows, columns = self.patch_embed(input_)
        if self.cls_token is not None:
            tokens = with_class_token(self.cls_token, tokens)
        tokens = self.pos_drop(tokens)
        for block in self.blocks:
            tokens = block(tokens, rows, columns)
        if self.cls_token is None:
            return as_maps(tokens, rows, columns), None
        return as_maps(tokens[:, 1:], rows, columns), tokens[:, :1]


def _spec(variant: str, options: dict[str, Any]) -> CvTSpec:
    widths, depths, rate = _VARIANTS[variant]
    settings: dict[str, Any] = {
        "num_stages": 3,
        "patch_size": (7, 3, 3),
        "patch_stride": (4, 2, 2),
        "patch_padding": (2, 1, 1),
        "dim_embed": widths,
        "num_heads": [width // 64 for width in widths],
        "depth": depths,
        "drop_path_rate": (0.0, 0.0, rate),
    }
    return CvTSpec(**settings | options)


class CvT(TokenClassifier):
    """Classifies images of any size with the stages that `spec` describes, by default CvT-13's.

    The logits come from the last stage's class token, or from its mean token if it has none.
    """

    def __init__(
        self,
        in_channels: int = 3,
        num_classes: int = 1000,
        act_layer: Activation = nn.GELU,
        norm_layer: Norm = nn.LayerNorm,
        spec: CvTSpec | None = None,
    ) -> None:
        super().__init__(in_channels, num_classes)
        spec = _spec("13", {}) if spec is None else spec
        _check_spec(spec)
        self.num_stages, width = spec.num_stages, in_channels
        for at in range(spec.num_stages):
            self.add_module(f"stage{at}", _Stage(spec, at, width, act_layer, norm_layer))
            width = spec.dim_embed[at]
        self.norm = norm_layer(width)
        self.head = self._new_head(width)

    def forward(self, input_: Tensor) -> Tensor:
        maps = self._images(input_)
        for at in range(self.num_stages):
            maps, token = getattr(self, f"stage{at}")(maps)
        return self.head(self.norm(as_tokens(maps) if token is None else token).mean(1))


def _cvt(variant: str, num_classes: int, options: dict[str, Any]) -> CvT:
    in_channels = options.pop("in_channels", 3)
    return CvT(in_channels, num_classes, _QuickGELU, spec=_spec(variant, options))


@register_model
def cvt_13(num_classes: int = 1000, **kwargs: Any) -> CvT:
    """CvT-13: 13 blocks, up to width 384. `kwargs` are `in_channels` and fields of `CvTSpec`."""
    return _cvt("13", num_classes, kwargs)


@register_model
def cvt_21(num_classes: int = 1000, **kwargs: Any) -> CvT:
    """CvT-21: 21 blocks, up to width 384. `kwargs` are `in_channels` and fields of `CvTSpec`."""
    return _cvt("21", num_classes, kwargs)


@register_model
def cvt_w24(num_classes: int = 1000, **kwargs: Any) -> CvT:
    """CvT-W24: 24 blocks, up to width 1024. `kwargs` are `in_channels` and fields of `CvTSpec`."""
    return _cvt("w24", num_classes, kwargs)
