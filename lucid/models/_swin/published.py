"""Reading the first version's published weights, as the authors and Hugging Face store them."""

import math
import re

import numpy as np

from lucid.models._legacy import State, has_key, renamed, shape_of
from lucid.models._windows import relative_index
from lucid.nn import Module

__all__ = ["from_published"]

_BLOCK = r"swin\.encoder\.(layers\.\d+\.blocks\.\d+\.)"
_RENAMES = {
    r"swin\.embeddings\.patch_embeddings\.projection\.": "patch_embed.proj.",
    r"swin\.embeddings\.norm\.": "patch_embed.norm.",
    r"swin\.embeddings\.position_embeddings|absolute_pos_embed$": "absolute_pos_emb",
    _BLOCK + r"layernorm_before\.": r"\1norm1.",
    _BLOCK + r"attention\.self\.relative_position_index": r"\1attn.relative_pos_index",
    _BLOCK + r"attention\.(?:self\.)?([qkv])(?:uery|ey|alue|_proj)\.": r"\1attn.\2.",
    _BLOCK + r"attention\.(?:self|relative_position_bias)\.": r"\1attn.",
    _BLOCK + r"attention\.(?:output\.dense|o_proj)\.": r"\1attn.proj.",
    _BLOCK + r"layernorm_after\.": r"\1norm2.",
    _BLOCK + r"intermediate\.dense\.": r"\1mlp.fc1.",
    _BLOCK + r"output\.dense\.": r"\1mlp.fc2.",
    r"swin\.encoder\.": "",
    r"swin\.layernorm\.": "norm.",
    r"classifier\.": "head.",
    r"(.*\.attn\.)relative_position_index": r"\1relative_pos_index",
}


def from_published(state: State, model: Module) -> State:
    """A published state under the model's keys. Any other comes back as it is."""
    if not has_key(state, r"swin\.|.*\.attn\.relative_position_index"):
        return state
    state = renamed(state, _RENAMES)
    for key, value in model.state_dict(keep_vars=True).items():
        if found := re.fullmatch(r"(.*\.)qkv(\.\w+)", key):
            parts = [found[1] + name + found[2] for name in "qkv"]
            shapes = {shape_of(state, part) for part in parts}
            if len(shapes) == 1 and all(shapes):
                state[key] = np.concatenate([state.pop(part) for part in parts])
        elif key.endswith("relative_pos_index"):
            window = math.isqrt(len(value))
            state.setdefault(key, relative_index((window, window)))
        elif key.endswith("attn_mask"):
            state.setdefault(key, value.data)
    return state
