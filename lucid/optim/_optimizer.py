"""The base class of optimizers: parameter groups, state and checkpoints."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from lucid._base.checks import check_optional_flag
from lucid._base.devices import on_host
from lucid._base.foreign import from_foreign
from lucid._base.sparse import zeroed
from lucid._tensor import Tensor
from lucid.nn.utils._parameter_lists import Parameters, list_parameters
from lucid.optim._saved_groups import Group, in_own_order

__all__ = ["Group", "Optimizer", "Params", "plain_copy"]

Params = Parameters | Iterable[Group]

_Loss = TypeVar("_Loss")

_MEMBERSHIP_KEYS = ("params", "param_names")


def plain_copy(value: Any) -> Any:
    """A deep copy in which tensors are arrays and NumPy scalars are Python numbers."""
    if isinstance(value, Mapping):
        return {key: plain_copy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain_copy, value))
    value = np.asarray(value.data) if isinstance(value, Tensor) else from_foreign(value)
    return value.item() if isinstance(value, np.generic) else copy.deepcopy(on_host(value))


def _refuse_unordered(params: object) -> None:
    if isinstance(params, set | frozenset):
        raise TypeError("params must keep their order, since checkpoints go by position; got a set")


class Optimizer:
    """The base of all optimizers. A subclass passes its `defaults` and defines `step`.

    `params` is a module, or an iterable of parameters, of (name, parameter) pairs or of groups. A
    group is a dict with "params" and the hyperparameters in which it differs from `defaults`.
    `param_groups` holds the completed groups, and `state[parameter]` is a dict for `step` to use.
    """

    # The rates in the state that was loaded last, which a scheduler's state may not know.
    _loaded_lrs: list[float | None] | None = None

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        _refuse_unordered(params)
        items, names = list_parameters("params", params)
        if not items:
            raise ValueError("params must hold at least one parameter, got none")
        groups: list[Any] = items
        if not isinstance(groups[0], dict):
            groups = [{"params": items if names is None else list(zip(names, items, strict=True))}]
        for group in groups:
            self.add_param_group(group)

    def step(self, closure: Callable[[], _Loss] | None = None) -> _Loss | None:
        """Update the parameters. A `closure` recomputes the loss first, which is then returned."""
        raise NotImplementedError(f"{type(self).__name__} must define step")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Set every parameter's `.grad` to None, or else replace those that exist with zeros."""
        set_to_none = check_optional_flag("set_to_none", set_to_none)
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.grad = None if set_to_none else zeroed(parameter.grad, parameter.grad)

    def add_param_group(self, param_group: Group) -> None:
        """Add a dict with "params" and any hyperparameters that differ from the defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"param_group must be a dict, got {type(param_group).__name__}")
        if "params" not in param_group:
            raise ValueError(f"param_group must have the key 'params', got {list(param_group)}")
        _refuse_unordered(param_group["params"])
        tensors, names = list_parameters("params", param_group["params"])
        places = self._places_of_new(tensors, names)
        group = {"params": None, **self.defaults, **param_group}
        group["params"] = [tensors[i] for i in places]
        if names is not None:
            group["param_names"] = [names[i] for i in places]
        self.param_groups.append(self._checked_group(group))

    def _places_of_new(self, tensors: list[Tensor], names: list[str] | None) -> list[int]:
        """Check the members of a new group, and return where each is first listed."""
        taken = {id(parameter) for parameter in self._parameters()}
        places: dict[int, int] = {}
        for i, tensor in enumerate(tensors):
            label = f"position {i}" if names is None else repr(names[i])
            if not isinstance(tensor, Tensor):
                raise TypeError(f"params must hold tensors, got {type(tensor).__name__} at {label}")
            if tensor._node is not None and tensor._node.edges:
                raise ValueError(f"params must be leaves, got the result of an op at {label}")
            if id(tensor) in taken:
                raise ValueError(f"a parameter must be in one group only, got {label} in a second")
            places.setdefault(id(tensor), i)
        return list(places.values())

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def _checked_group(self, group: Group) -> Group:
        return group

    def _merged_group(self, own: Group, saved: Group) -> Group:
        return own | saved

    def _checked_state(self, state: dict[str, Any], parameter: Tensor, key: Any) -> dict[str, Any]:
        return state

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the state and the groups, with each parameter as its position."""
        positions = {id(parameter): i for i, parameter in enumerate(self._parameters())}
        state = {i: self.state.get(parameter) for i, parameter in enumerate(self._parameters())}
        return plain_copy(
            {
                "state": {i: entries for i, entries in state.items() if entries},
                "param_groups": [
                    {**group, "params": [positions[id(p)] for p in group["params"]]}
                    for group in self.param_groups
                ],
            }
        )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over a copy of a `state_dict()`, matching parameters by position.

        Where both sides have the same names in another order, the names count. If the state does
        not fit, this raises and nothing changes.
        """
        self._commit(*self._restored(state_dict))

    def _restored(self, state_dict: Mapping[str, Any]) -> tuple[list[Group], dict[Tensor, Any]]:
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"state_dict must be a dict, got {type(state_dict).__name__}")
        if not {"state", "param_groups"} <= state_dict.keys():
            raise ValueError(
                f"state_dict must have the keys 'state' and 'param_groups', got {list(state_dict)}"
            )
        saved_groups = plain_copy(state_dict["param_groups"])
        sizes = [len(group["params"]) for group in self.param_groups]
        saved_sizes = [len(group["params"]) for group in saved_groups]
        if saved_sizes != sizes:
            raise ValueError(
                f"state_dict must have groups of {sizes} parameters, got {saved_sizes}"
            )

        groups = []
        owners: dict[Any, Tensor] = {}
        orders = in_own_order(self.param_groups, saved_groups)
        for own, saved, keys in zip(self.param_groups, saved_groups, orders, strict=True):
            members = {key: own[key] for key in _MEMBERSHIP_KEYS if key in own}
            groups.append(self._checked_group(self._merged_group(own, saved) | members))
            owners.update(zip(keys, own["params"], strict=True))
        state = {}
        for key, entries in state_dict["state"].items():
            if key not in owners:
                raise ValueError(f"state_dict must have state for its parameters only, got {key!r}")
            state[owners[key]] = self._checked_state(plain_copy(entries), owners[key], key)
        return groups, state

    def _commit(self, groups: list[Group], state: dict[Tensor, Any]) -> None:
        for own, restored in zip(self.param_groups, groups, strict=True):
            own.update(restored)
        self.state = defaultdict(dict, state)
        self._loaded_lrs = [group.get("lr") for group in groups]

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__}("]
        for i, group in enumerate(self.param_groups):
            settings = [f"{k}={v!r}" for k, v in group.items() if k not in _MEMBERSHIP_KEYS]
            lines.append(", ".join([f"  group {i}: {len(group['params'])} tensors", *settings]))
        return "\n".join([*lines, ")"])
