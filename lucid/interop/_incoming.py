"""Translating a state that PyTorch wrote into a model's own keys and layouts."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from lucid import nn
from lucid._base.arrays import Array
from lucid._base.checks import check_int
from lucid.interop._layout import TorchLayout
from lucid.nn._state import incoming_state, tied_keys, translated

__all__ = ["Translation"]

_VIT_LAYER = r"vit\.encoder\.layer\.(\d+)\."
# The start of a published key, and what lucid has in its place.
_RENAMES = {
    r"vit\.embeddings\.cls_token": "cls_token",
    r"vit\.embeddings\.position_embeddings": "pos_emb",
    r"vit\.embeddings\.patch_embeddings\.projection\.": "patch_emb.",
    _VIT_LAYER + r"layernorm_before\.": r"layers.\1.norm1.",
    _VIT_LAYER
    + r"attention\.attention\.([qkv])(?:uery|ey|alue)\.": r"layers.\1.self_attn.\2_proj.",
    _VIT_LAYER + r"attention\.output\.dense\.": r"layers.\1.self_attn.out_proj.",
    _VIT_LAYER + r"layernorm_after\.": r"layers.\1.norm2.",
    _VIT_LAYER + r"intermediate\.dense\.": r"layers.\1.linear1.",
    _VIT_LAYER + r"output\.dense\.": r"layers.\1.linear2.",
    r"vit\.layernorm\.": "norm.",
    r"classifier\.": "head.",
    # torchvision's DenseNet files date from when a module's name could hold a dot.
    r"(features\.denseblock\d+\.denselayer\d+\.(?:norm|conv))\.": r"\1",
}
# How torch.nn.utils.parametrizations names the parts of a weight under a norm, and their suffixes.
_PARAMETRIZED = re.compile(r"(.+\.|)parametrizations\.(\w+)\.(original[01]?|0\._[uv])")
_NORM_PARTS = {
    "original0": "_g",
    "original1": "_v",
    "original": "_orig",
    "0._u": "_u",
    "0._v": "_v",
}
# What DistributedDataParallel puts before every key, and torch.compile before a module's.
_WRAPPERS = re.compile(r"^(?:module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")


def _unwrapped(state: dict[str, Array], own_keys: Collection[str]) -> dict[str, Array]:
    """The state without wrappers' prefixes, unless the model has children of those names."""
    if any(map(_WRAPPERS.search, own_keys)):
        return {
            key
            if key in own_keys
            else key.removeprefix("_orig_mod.").removeprefix("module."): value
            for key, value in state.items()
        }
    bare = {_WRAPPERS.sub("", key): value for key, value in state.items()}
    return bare if len(bare) == len(state) else state


def _spellings(key: str, layout: TorchLayout) -> Iterator[str]:
    yield key
    if found := _PARAMETRIZED.fullmatch(key):
        yield (key := found[1] + found[2] + _NORM_PARTS[found[3]])
    yield layout.renamed.get(key, key)
    yield from (re.sub(f"^{pattern}", new, key) for pattern, new in _RENAMES.items())


class Translation:
    """A state on its way into a model. Making it changes nothing.

    `state` has the model's keys wherever one was recognised, and may be edited before `load`.
    `own` is the model's present state, as tensors.
    """

    def __init__(self, model: nn.Module, state: Mapping[str, Any]) -> None:
        layout = TorchLayout(model)
        self._model = model
        self._counts: list[tuple[Any, int]] = []
        self.own = model.state_dict(keep_vars=True)
        self.state: dict[str, Array] = {}
        bare = _unwrapped(
            incoming_state("state", state), {*self.own, *layout.joined, *layout.counters}
        )
        for key, value in translated(model, bare).items():
            if key in layout.counters:
                count = check_int(key, np.asarray(value)[()], 0, 2**63 - 1)
                self._counts.append((layout.counters[key], count))
                if key in self.own:
                    self.state[key] = value
            elif key in layout.joined and key not in self.own:
                parts = layout.joined[key]
                pieces = (
                    np.array_split(value, len(parts)) if np.ndim(value) else [value] * len(parts)
                )
                self.state.update(zip(parts, pieces, strict=True))
            elif key in self.own or not key.endswith("num_batches_tracked"):
                known = (name for name in _spellings(key, layout) if name in self.own)
                self.state[next(known, key)] = value
        for key, bias in layout.extra_biases.items():
            if key.removesuffix("bias") + "weight" in self.state:
                self.state.setdefault(key, np.zeros(bias.shape))
        # Publishers store a tied weight under one of its names.
        for names in tied_keys(model):
            for given in [name for name in names if name in self.state][:1]:
                self.state.update(
                    {n: self.state[given] for n in names if n not in self.state and n in self.own}
                )

    def load(self, strict: bool) -> None:
        """Load all of it or nothing."""
        self._model.load_state_dict(self.state, strict)
        for norm, count in self._counts:
            norm.num_batches_tracked = count
