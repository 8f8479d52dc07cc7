"""Loading weights into a model, under the names that their publishers use."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from lucid._base.checks import check_flag
from lucid.interop._incoming import Translation
from lucid.nn import Module
from lucid.nn._module import check_module
from lucid.nn._state import StateDictError
from lucid.serialization import load
from lucid.weights._catalog import Weights
from lucid.weights._download import WeightEntry, cached_file

__all__ = ["apply"]

_M = TypeVar("_M", bound=Module)

_FORMS = "an entry such as ResNet_18_Weights.DEFAULT, a path or a state dict"


def _state_of(weights: object) -> Mapping[str, Any]:
    if isinstance(weights, Mapping):
        return weights
    if isinstance(weights, Weights):
        path = weights.download()
    elif isinstance(weights, WeightEntry):
        path = cached_file("weights", weights)
    elif isinstance(weights, str | os.PathLike):
        path = Path(weights).expanduser()
    else:
        came = f"the module {type(weights).__name__}" if isinstance(weights, Module) else None
        raise TypeError(f"weights must be {_FORMS}, got {came or repr(weights):.80}")
    try:
        state = load(path)
    except FileNotFoundError as error:
        raise FileNotFoundError(
            f"weights must be {_FORMS}, got {str(weights)!r}, and there is no file {error.filename}"
        ) from None
    if not isinstance(state, Mapping):
        raise ValueError(f"weights: {path} must hold a state dict, got a {type(state).__name__}")
    return state


def _refuse_checkpoint(model: Module, state: Mapping[str, Any]) -> None:
    """Point to the model's state, if it lies one level down."""
    for name, inner in state.items():
        if not isinstance(inner, Mapping):
            continue
        translation = Translation(model, inner)
        if not translation.state.keys().isdisjoint(translation.own):
            raise ValueError(
                f"weights must be a state dict, got a checkpoint that holds one under {name!r}; "
                f"pass that, as in lucid.load(path)[{name!r}]"
            )


def apply(
    model: _M,
    weights: Weights | WeightEntry | str | os.PathLike[str] | Mapping[str, Any],
    *,
    strict: bool = True,
) -> _M:
    """Load `weights` into the model, and return the model. On an error it stays as it was.

    `weights` is a published entry, which is downloaded on first use; a file that `lucid.load`
    reads; a model's folder, sharded or not; or a state dict. The publishers' keys are understood.

    Without `strict`, keys that only one side has are passed over. So, with a warning, are values of
    another shape, such as the last layer for another number of classes.
    """
    check_module("model", model)
    strict = check_flag("strict", strict)
    given = _state_of(weights)
    translation = Translation(model, given)
    own, state = translation.own, translation.state
    shared = [key for key in own if key in state]
    if not shared:
        _refuse_checkpoint(model, given)
    misfits = [
        key for key in shared if getattr(state[key], "shape", None) not in (None, own[key].shape)
    ]
    if not strict:
        if len(misfits) == len(shared):
            raise ValueError(f"weights hold nothing that fits {type(model).__name__}")
        if misfits:
            warnings.warn(f"not loaded, as their shapes differ: {', '.join(misfits)}", stacklevel=2)
        for key in misfits:
            del state[key]
    try:
        translation.load(strict)
    except StateDictError as error:
        if strict and len(misfits) < len(shared):
            error.add_note("lucid.weights.apply(model, weights, strict=False) loads what fits.")
        raise
    return model
