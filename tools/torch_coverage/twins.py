"""The database's functions and arguments, for our package."""

import types
from typing import Any

import numpy as np
import torch

import lucid.torch as ours

# Each of a call's tensors, with its twin.
Twins = list[tuple[Any, Any]]


def rebound(function: Any) -> Any:
    """A function from the database, reading `torch` as our package."""
    if not isinstance(function, types.FunctionType):
        return function
    names = function.__globals__ | {"torch": ours}
    names["wrapper_set_seed"] = lambda op, *args, **kwargs: op(*args, **kwargs)
    code, closure = function.__code__, function.__closure__
    return types.FunctionType(code, names, None, function.__defaults__, closure)


def translated(value: Any, twins: Twins) -> Any:
    """An argument for our package, with the same strides in memory of its own."""
    if isinstance(value, torch.Tensor):
        for theirs, twin in twins:
            if theirs is value:
                return twin
        if value.layout != torch.strided or value.dtype in (torch.bfloat16, torch.complex32):
            raise NotImplementedError(f"{value.layout} of {value.dtype}")
        plain = value.detach().resolve_conj().resolve_neg()
        memory = torch.empty(0, dtype=plain.dtype).set_(plain.untyped_storage()).numpy().copy()
        start, strides = plain.storage_offset(), [n * memory.itemsize for n in plain.stride()]
        array = np.ndarray(plain.shape, memory.dtype, memory[start:], 0, strides)
        twins.append((value, ours.from_numpy(array).requires_grad_(value.requires_grad)))
        return twins[-1][1]
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return getattr(ours, str(value).removeprefix("torch."))
    if isinstance(value, torch.device | torch.Size):
        return ours.Size(value) if isinstance(value, tuple) else ours.device(str(value))
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(translated(x, twins) for x in value)
    if isinstance(value, dict):
        return {key: translated(x, twins) for key, x in value.items()}
    if isinstance(value, torch.nn.PairwiseDistance):
        return ours.nn.PairwiseDistance(value.norm, value.eps, value.keepdim)
    return rebound(value)
