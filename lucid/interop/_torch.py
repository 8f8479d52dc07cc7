"""Converting a state dict to and from PyTorch's names and layouts."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lucid import nn
from lucid._base.arrays import Array
from lucid.interop._incoming import Translation
from lucid.interop._layout import TorchLayout

__all__ = ["load_torch_state", "torch_state"]


class _ArrayForTorch(np.ndarray):
    """An array that PyTorch takes in place of a tensor, as its `load_state_dict` demands."""

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        def as_tensors(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(as_tensors, value))
            is_ours = isinstance(value, cls)
            return sys.modules["torch"].from_numpy(np.asarray(value)) if is_ours else value

        return function(*as_tensors(args), **{k: as_tensors(v) for k, v in (kwargs or {}).items()})

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


def torch_state(model: nn.Module) -> OrderedDict[str, Array]:
    """Return a copy of the model's state, with the keys and shapes of the same model in PyTorch.

    The values are NumPy arrays, of a kind that PyTorch's `load_state_dict` takes as they are.
    """
    layout = TorchLayout(model)
    ours = model.state_dict()
    for key in layout.extra_biases:
        if np.any(ours.pop(key, 0)):
            raise ValueError(
                f"{key!r} is not zero, and with bias=False PyTorch's Transformer layers have no "
                "place for it; set each norm's bias to None before training"
            )
    groups = {parts[0]: (theirs, parts) for theirs, parts in layout.joined.items()}
    names = {own: theirs for theirs, own in layout.renamed.items()}
    state = {}
    for key in list(ours):
        if key in groups:
            theirs, parts = groups[key]
            state[theirs] = np.concatenate([ours.pop(part) for part in parts])
        elif key in ours:
            state[names.get(key, key)] = ours.pop(key)
        counter = key.removesuffix("running_var") + "num_batches_tracked"
        if counter in layout.counters:
            state[counter] = np.array(layout.counters[counter].num_batches_tracked, np.int64)
    return OrderedDict((key, np.asarray(v).view(_ArrayForTorch)) for key, v in state.items())


def load_torch_state(model: nn.Module, state: Mapping[str, Any], strict: bool = True) -> None:
    """Load the state dict of the same model in PyTorch, whose values are tensors or arrays.

    As with `load_state_dict` it is all or nothing. Errors give lucid's names for the keys.
    """
    Translation(model, state).load(strict)
