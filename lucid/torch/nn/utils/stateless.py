"""Calling a module with other tensors in the place of its own."""

from collections.abc import Mapping
from typing import Any

from lucid.torch._tensor import Tensor
from lucid.torch.nn.modules.module import Module

__all__ = ["functional_call"]

_ABSENT = object()


def functional_call(
    module: Module,
    parameters_and_buffers: Mapping[str, Tensor],
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Return `module(*args, **kwargs)`, computed with the given tensors, by their paths."""
    own: dict[str, Tensor] = dict(module.named_parameters(remove_duplicate=False))
    own |= dict(module.named_buffers(remove_duplicate=False))
    given = dict(parameters_and_buffers)
    if tie_weights:
        by_owner = {id(own[path]): value for path, value in given.items() if path in own}
        tied = {path: by_owner[id(x)] for path, x in own.items() if id(x) in by_owner}
        if clashes := [path for path in tied if given.get(path, tied[path]) is not tied[path]]:
            raise ValueError(f"tied tensors must be given one value, got several for {clashes}")
        given |= tied
    if strict and given.keys() != own.keys():
        raise RuntimeError(f"these keys are missing or unexpected: {sorted(given.keys() ^ own)}")
    replaced = []
    try:
        for path, value in given.items():
            owner_path, _, name = path.rpartition(".")
            owner = module.get_submodule(owner_path)
            stores = (owner._parameters, owner._buffers)
            store = next((each for each in stores if name in each), vars(owner))
            replaced.append((store, name, store.get(name, _ABSENT)))
            store[name] = value
        return module(*(args if isinstance(args, tuple) else (args,)), **kwargs or {})
    finally:
        for store, name, old in reversed(replaced):
            if old is _ABSENT:
                del store[name]
            else:
                store[name] = old
