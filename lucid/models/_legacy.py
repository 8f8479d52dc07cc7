"""For a model's `_translate_state`: reading the state dicts that lucid-dl saved."""

import re
from collections.abc import Callable, Container, Mapping
from typing import Any, NoReturn

from lucid.nn import Module
from lucid.nn._state import StateDictError

__all__ = ["Renames", "State", "has_key", "own_tensors", "refuse", "renamed", "shape_of"]

State = dict[str, Any]
# A pattern for the start of a key, and what `re.sub` puts in its place. None drops the entry.
Renames = Mapping[str, str | Callable[[re.Match[str]], str] | None]


def has_key(state: State, pattern: str) -> bool:
    """Whether some key starts with a match of `pattern`."""
    match = re.compile(pattern).match
    return any(match(str(key)) for key in state)


def shape_of(state: State, key: str) -> tuple[int, ...] | None:
    """The shape of an entry, or None if it is missing or no array."""
    shape = getattr(state.get(key), "shape", None)
    return None if shape is None else tuple(shape)


def own_tensors(model: Module) -> State:
    """The model's parameters and buffers by key. Unlike `state_dict`, this runs no hooks."""
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}


def renamed(state: State, renames: Renames, keep: Container[str] = ()) -> State:
    """The state with each key not in `keep` changed by the first pattern that matches its start."""
    rules = [(re.compile(pattern), new) for pattern, new in renames.items()]
    result: State = {}
    for key, value in state.items():
        rule = next((rule for rule in rules if rule[0].match(str(key))), None)
        if rule is None or key in keep:
            name = key
        elif rule[1] is None:
            continue
        else:
            name = rule[0].sub(rule[1], key, count=1)
        if name in result:
            raise StateDictError(f"state_dict has two entries for {name!r}, so nothing was loaded")
        result[name] = value
    return result


def refuse(model: Module, reason: str) -> NoReturn:
    """Raise the error for a file of lucid-dl's that cannot fit. `reason` follows "because"."""
    raise StateDictError(
        f"state_dict was saved by lucid-dl and cannot fit {type(model).__name__}, because "
        f"{reason}. lucid builds the published network, so nothing was loaded"
    )
