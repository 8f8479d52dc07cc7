"""How a saved parameter group, lucid's or PyTorch's, fits one of an optimizer."""

import re
import warnings
from collections.abc import Collection
from typing import Any

__all__ = ["Group", "in_own_order", "refuse_unsupported", "without_torch_options"]

Group = dict[str, Any]

# These choose how PyTorch computes a step, and not what.
_WITHOUT_EFFECT = ("foreach", "fused", "capturable", "differentiable")
# Options that only some of PyTorch's optimizers have, and so tell whose a state is.
_TELLING = """
    alpha amsgrad beta2_decay betas centered etas history_size initial_accumulator_value lambd
    momentum_decay nesterov ns_steps rho
""".split()  # noqa: SIM905
# The states of Muon and LBFGS have none of the options that show the others to be PyTorch's.
_WITHOUT_COMMON_OPTIONS = frozenset(("ns_steps", "history_size"))
# RAdam keeps the same buffers as Adam and NAdam, and shows only by lacking these.
_REQUIRED = ("amsgrad", "momentum_decay")
_WRAPPERS = re.compile(r"^(?:module\.|_orig_mod\.)+")


def refuse_unsupported(kind: str, group: Group, decouples_decay: bool) -> None:
    """Refuse a group with an option of PyTorch's that the optimizer `kind` would not follow."""
    decoupled = group.get("decoupled_weight_decay", decouples_decay)
    if group.get("weight_decay") and decoupled != decouples_decay:
        raise ValueError(
            f"{kind} cannot follow decoupled_weight_decay={decoupled!r}; "
            "AdamW decouples the decay, and no other optimizer does"
        )


def without_torch_options(kind: str, saved: Group, own: Group, options: Collection[str]) -> Group:
    """Return a saved group without the options that only PyTorch has and `own` lacks.

    One that another of PyTorch's optimizers saved is refused.
    """
    theirs = {*_WITHOUT_EFFECT, "decoupled_weight_decay"} - own.keys()
    if theirs.isdisjoint(saved) and _WITHOUT_COMMON_OPTIONS.isdisjoint(saved):
        return saved
    foreign = [f"has {name}" for name in _TELLING if name in saved and name not in own]
    foreign += [f"lacks {name}" for name in _REQUIRED if name in options and name not in saved]
    if foreign:
        raise ValueError(
            f"state_dict must be of a {kind}, got another optimizer's: it {', '.join(foreign)}"
        )
    # PyTorch's ASGD runs without momentum.
    plain = {"momentum": 0.0} if "lambd" in options else {}
    return plain | {name: value for name, value in saved.items() if name not in theirs}


def in_own_order(own_groups: list[Group], saved_groups: list[Group]) -> list[list[Any]]:
    """For each group, the keys of the saved state in the order of its own parameters.

    That is the saved order, unless both sides have the same names in another.
    """

    def names_in(group: Group) -> list[str]:
        names = group.get("param_names", ())
        is_named = len(names) == len(group["params"])
        return [_WRAPPERS.sub("", str(name)) for name in names] if is_named else []

    saved_names = {name for group in saved_groups for name in names_in(group)}
    orders, moved = [], []
    for own, saved in zip(own_groups, saved_groups, strict=True):
        ours, theirs, keys = names_in(own), names_in(saved), saved["params"]
        if ours and len(set(ours)) == len(ours) and set(ours) == set(theirs):
            key_of = dict(zip(theirs, keys, strict=True))
            keys = [key_of[name] for name in ours]
        else:
            moved += [a for a, b in zip(ours, theirs, strict=False) if a != b and a in saved_names]
        orders.append(keys)
    if moved:
        warnings.warn(
            f"state_dict is matched by position, but has the name {moved[0]!r} at another one",
            stacklevel=4,
        )
    return orders
