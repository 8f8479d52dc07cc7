"""Collecting a module's state, and loading one all or nothing."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, ClassVar, Protocol

import numpy as np

from lucid._base.arrays import Array
from lucid._base.devices import on_host
from lucid._base.fitting import fitted
from lucid._base.foreign import from_foreign
from lucid._engine import stamp
from lucid._kernels import owner_of
from lucid._tensor import Tensor
from lucid.nn._hooks import HookTable

__all__ = [
    "StateDictError",
    "collect_state",
    "incoming_state",
    "load_state",
    "prefixed_modules",
    "tied_keys",
    "translated",
]


class _Stateful(Protocol):
    """What saving and loading need of a module."""

    _non_persistent: set[str]
    _state_hooks: HookTable
    _passed_over: ClassVar[tuple[str, ...]]
    _unprefixed_child: ClassVar[str | None]

    @property
    def _parameters(self) -> Mapping[str, Tensor | None]: ...
    @property
    def _buffers(self) -> Mapping[str, Tensor | None]: ...
    @property
    def _modules(self) -> Mapping[str, _Stateful | None]: ...

    def state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> object: ...
    def _translate_state(self, state: dict[str, Array]) -> dict[str, Array]: ...
    def _prepare_for_state(self, state: Mapping[str, Any], undo: ExitStack) -> None: ...


class StateDictError(KeyError, ValueError):
    """A state dict has the wrong keys or values for a module."""

    # KeyError would put the message in quotes and escape its line breaks.
    __str__ = Exception.__str__


def _own_tensors(module: _Stateful) -> dict[str, Tensor]:
    return {
        name: tensor
        for name, tensor in (*module._parameters.items(), *module._buffers.items())
        if tensor is not None and name not in module._non_persistent
    }


def _prefixed_children(module: _Stateful) -> dict[str, _Stateful]:
    return {
        "" if name == module._unprefixed_child else f"{name}.": child
        for name, child in module._modules.items()
        if child is not None
    }


def prefixed_modules(module: _Stateful, prefix: str = "") -> Iterator[tuple[str, _Stateful]]:
    """Yield the module and its descendants, each with every prefix that its keys have."""
    yield prefix, module
    for step, child in _prefixed_children(module).items():
        yield from prefixed_modules(child, prefix + step)


def tied_keys(module: _Stateful) -> list[list[str]]:
    """Return the keys of each weight that has several."""
    keys: dict[int, list[str]] = {}
    for prefix, member in prefixed_modules(module):
        for name, tensor in _own_tensors(member).items():
            keys.setdefault(id(tensor.data), []).append(prefix + name)
    return [names for names in keys.values() if len(names) > 1]


def _is_passed_over(module: _Stateful, key: Any, prefix: str = "") -> bool:
    return any(f"{key}.".startswith(f"{prefix}{name}.") for name in module._passed_over)


def collect_state(
    module: _Stateful, destination: dict[str, Any], prefix: str, keep_vars: bool
) -> None:
    """Add the state of the module and its descendants to `destination`."""
    for entry in module._state_hooks.get("state_dict_pre", ()):
        entry.hook(module, prefix, keep_vars)
    for name, tensor in _own_tensors(module).items():
        destination[prefix + name] = tensor if keep_vars else np.array(tensor.data, order="C")
    for step, child in _prefixed_children(module).items():
        child.state_dict(destination, prefix + step, keep_vars)
    if module._passed_over:
        for key in [key for key in destination if _is_passed_over(module, key, prefix)]:
            del destination[key]
    for entry in module._state_hooks.get("state_dict", ()):
        entry.hook(module, destination, prefix, keep_vars)


def _unwrapped(value: Any) -> Any:
    """A tensor of lucid or PyTorch as an array. Anything else is judged where it is loaded."""
    return on_host(value.data if isinstance(value, Tensor) else from_foreign(value))


def incoming_state(name: str, state: Mapping[str, Any]) -> dict[str, Array]:
    """Return a state as a new dict, with text for keys and arrays in place of tensors."""
    if not isinstance(state, Mapping):
        raise TypeError(f"{name} must be a mapping, got {type(state).__name__}")
    return {str(key): _unwrapped(value) for key, value in state.items()}


def translated(module: _Stateful, state: dict[str, Array]) -> dict[str, Array]:
    """Return the state as the module, or the one that it wraps, translates it."""
    state = module._translate_state(state)
    wrapped = module._modules.get(module._unprefixed_child or "")
    return state if wrapped is None else translated(wrapped, state)


def _array_for(target: Array, value: Any) -> Array:
    """The value as an array that can be copied into `target`."""
    try:
        array = np.asarray(_unwrapped(value))
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"must be an array, got {type(value).__name__} ({error})") from None
    if array.dtype.kind not in "biufc":
        raise ValueError(f"must be an array of numbers, got {type(value).__name__}")
    if array.shape != target.shape:
        raise ValueError(f"must have shape {target.shape}, got {array.shape}")
    if array.dtype.kind == "c" and target.dtype.kind != "c":
        raise ValueError(f"must be real, got {array.dtype}")
    if not target.flags.writeable:
        raise ValueError("cannot be loaded, because the module's array is read-only")
    return array if np.can_cast(array.dtype, target.dtype) else fitted(array, target.dtype)


class _Match:
    """How one module's share of a state dict, and each child's, fits.

    Making it writes nothing. It gives lazy layers their sizes, which `undo` takes back.
    """

    def __init__(
        self,
        module: _Stateful,
        state: dict[Any, Any],
        strict: bool,
        undo: ExitStack,
        path: str = "",
    ) -> None:
        self.module = module
        self.strict = strict
        self.given = set(state)
        self.writes: list[tuple[Array, Array]] = []
        self.loaded: list[str] = []
        self.faults: list[str] = []
        self.missing: set[str] = set()

        if pre_hooks := module._state_hooks.get("load_pre"):
            # A hook may edit the values in place too, and they are the caller's.
            state = {key: _private_copy(value) for key, value in state.items()}
            for entry in pre_hooks:
                entry.hook(module, state, strict)
        if module._passed_over:
            state = {key: value for key, value in state.items() if not _is_passed_over(module, key)}

        module._prepare_for_state(state, undo)

        for name, tensor in _own_tensors(module).items():
            if name not in state:
                self.missing.add(name)
                continue
            try:
                self.writes.append((tensor.data, _array_for(tensor.data, state.pop(name))))
                self.loaded.append(path + name)
            except ValueError as error:
                self.faults.append(f"{path + name!r} {error}")

        children = _prefixed_children(module)
        # What no named child claims goes under "", to an unprefixed child if there is one.
        shares: dict[str, dict[str, Any]] = {step: {} for step in (*children, "")}
        for key, value in state.items():
            head, dot, _ = str(key).partition(".")
            step = head + dot if head + dot in shares else ""
            shares[step][str(key).removeprefix(step)] = value
        self.unexpected = set() if "" in children else set(shares[""])
        self.children = {
            step: _Match(child, shares[step], strict, undo, path + step)
            for step, child in children.items()
        }

    def walk(self) -> Iterator[_Match]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def wrong_keys(self, *, run_hooks: bool) -> tuple[set[str], set[str]]:
        """The missing and the unexpected keys, which the post-hooks may edit, children's first."""
        missing, unexpected = set(self.missing), set(self.unexpected)
        for step, child in self.children.items():
            child_missing, child_unexpected = child.wrong_keys(run_hooks=run_hooks)
            missing.update(step + key for key in child_missing)
            unexpected.update(step + key for key in child_unexpected)
        missing = {key for key in missing if not _is_passed_over(self.module, key)}
        for entry in self.module._state_hooks.get("load_post", ()) if run_hooks else ():
            entry.hook(self.module, missing, unexpected, self.strict)
        return missing, unexpected

    def raise_for(self, faults: list[str], *, run_hooks: bool) -> None:
        """Raise one error for the faults and, if strict, the wrong keys, if there are any."""
        missing, unexpected = self.wrong_keys(run_hooks=run_hooks)
        wrong = (("missing", missing), ("unexpected", unexpected))
        lines = [
            f"{kind} keys: {', '.join(sorted(map(repr, keys)))}"
            for kind, keys in wrong
            if keys and self.strict
        ]
        if lines or faults:
            title = f"state_dict does not fit {type(self.module).__name__}, so nothing was loaded:"
            raise StateDictError("\n  ".join([title, *lines, *faults]))
        # A pre-hook may have added a key of its own, so loading something proves no match.
        if missing and (self.given <= unexpected or not any(m.writes for m in self.walk())):
            example = f"its keys are like {min(self.given)!r}" if self.given else "it is empty"
            warnings.warn(
                f"state_dict has no key of {type(self.module).__name__}, such as "
                f"{min(missing)!r}, so nothing was loaded; {example}",
                stacklevel=5,
            )


def _private_copy(value: Any) -> Any:
    array = value.data if isinstance(value, Tensor) else value
    return array.copy() if isinstance(array, np.ndarray) else value


def _write(writes: Iterable[tuple[Array, Array]]) -> None:
    for target, source in writes:
        np.copyto(target, source)
        stamp((target,))


def _warn_of_split_ties(matches: list[_Match]) -> None:
    first: dict[int, tuple[str, Array]] = {}
    for match in matches:
        for key, (target, new) in zip(match.loaded, match.writes, strict=True):
            other_key, other = first.setdefault(id(target), (key, new))
            if other is not new and not np.array_equal(other, new, equal_nan=True):
                warnings.warn(
                    f"{other_key!r} and {key!r} are one tied weight here, but differ in "
                    "state_dict; the last value is loaded",
                    stacklevel=5,
                )


def load_state(module: _Stateful, state_dict: Mapping[str, Any], strict: bool) -> None:
    """Copy every value into its tensor, or raise and change none."""
    state = translated(module, incoming_state("state_dict", state_dict))
    with ExitStack() as undo:
        _load(_Match(module, state, strict, undo))
        undo.pop_all()


def _load(root: _Match) -> None:
    matches = list(root.walk())
    faults = [fault for match in matches for fault in match.faults]
    has_post_hooks = any("load_post" in match.module._state_hooks for match in matches)
    if faults or not has_post_hooks:
        root.raise_for(faults, run_hooks=False)
    _warn_of_split_ties(matches)

    writes = [write for match in matches for write in match.writes]
    # A value may be the module's own memory, which an earlier write would change.
    written = {id(owner_of(target)) for target, _ in writes if isinstance(target, np.ndarray)}
    writes = [(to, new.copy() if id(owner_of(new)) in written else new) for to, new in writes]
    if not has_post_hooks:
        _write(writes)
        return

    # Post-hooks see the new values and have the last word on the keys, so the load may be undone.
    previous = [(target, target.copy()) for target, _ in writes]
    try:
        _write(writes)
        root.raise_for([], run_hooks=True)
    except BaseException:
        _write(previous)
        raise
