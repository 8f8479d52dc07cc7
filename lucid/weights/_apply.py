"""Loading weights into a model, under the names that their publishers use."""

import os
import re
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from lucid._base.checks import check_flag
from lucid.nn import Module
from lucid.nn._module import check_module
from lucid.nn._state import StateDictError
from lucid.serialization import load
from lucid.weights._catalog import HUB_FILE, Weights

__all__ = ["apply"]

_M = TypeVar("_M", bound=Module)

_FORMS = "an entry such as ResNet_18_Weights.DEFAULT, a path or a state dict"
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
# What PyTorch's DistributedDataParallel and torch.compile put before every key.
_WRAPPERS = re.compile(r"^(?:module\.|_orig_mod\.)+")


def _state_of(weights: Any) -> Mapping[str, Any]:
    if isinstance(weights, Mapping):
        return weights
    if isinstance(weights, Weights):
        path = weights.download()
    elif isinstance(weights, str | os.PathLike):
        path = Path(weights).expanduser()
    else:
        came = f"the module {type(weights).__name__}" if isinstance(weights, Module) else None
        raise TypeError(f"weights must be {_FORMS}, got {came or repr(weights):.80}")
    try:
        state = load(path / HUB_FILE if path.is_dir() else path)
    except FileNotFoundError as error:
        raise FileNotFoundError(
            f"weights must be {_FORMS}, got {str(weights)!r}, and there is no file {error.filename}"
        ) from None
    if not isinstance(state, Mapping):
        raise ValueError(f"weights: {path} must hold a state dict, got a {type(state).__name__}")
    return state


def _own_name(key: str, own_keys: Collection[str]) -> str:
    if key in own_keys:
        return key
    bare = _WRAPPERS.sub("", key)
    renamed = (re.sub(f"^{pattern}", new, bare) for pattern, new in _RENAMES.items())
    return next((name for name in (bare, *renamed) if name in own_keys), key)


def _refuse_checkpoint(state: Mapping[str, Any], own_keys: Collection[str]) -> None:
    """Point to the model's state, if it lies one level down."""
    for name, inner in state.items():
        if isinstance(inner, Mapping) and any(
            _own_name(str(key), own_keys) in own_keys for key in inner
        ):
            raise ValueError(
                f"weights must be a state dict, got a checkpoint that holds one under {name!r}; "
                f"pass that, as in lucid.load(path)[{name!r}]"
            )


def apply(
    model: _M, weights: Weights | str | os.PathLike[str] | Mapping[str, Any], *, strict: bool = True
) -> _M:
    """Load `weights` into the model, and return the model. On an error it stays as it was.

    `weights` is a published entry, which is downloaded on first use; a file that `lucid.load`
    reads; a folder with a model.safetensors; or a state dict. The publishers' keys are understood.

    Without `strict`, keys that only one side has are passed over. So, with a warning, are values of
    another shape, such as the last layer for another number of classes.
    """
    check_module("model", model)
    strict = check_flag("strict", strict)
    own = model.state_dict(keep_vars=True)
    state = {
        _own_name(str(key), own): value
        for key, value in _state_of(weights).items()
        # lucid's batch norms keep this counter out of their state.
        if key in own or not str(key).endswith("num_batches_tracked")
    }
    shared = [key for key in own if key in state]
    if not shared:
        _refuse_checkpoint(state, own)
    misfits = [
        key for key in shared if getattr(state[key], "shape", None) not in (None, own[key].shape)
    ]
    if not strict:
        if len(misfits) == len(shared):
            raise ValueError(f"weights hold nothing that fits {type(model).__name__}")
        if misfits:
            warnings.warn(f"not loaded, as their shapes differ: {', '.join(misfits)}", stacklevel=2)
        state = {key: value for key, value in state.items() if key not in misfits}
    try:
        model.load_state_dict(state, strict)
    except StateDictError as error:
        if strict and len(misfits) < len(shared):
            error.add_note("lucid.weights.apply(model, weights, strict=False) loads what fits.")
        raise
    return model
