"""Optimizers that keep PyTorch's groups and state, and let one of lucid's take the step."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

import lucid
from lucid._base.arrays import Array
from lucid._base.checks import check_flag
from lucid._base.modes import enable_grad
from lucid._engine import stamp
from lucid._engine import wrap as tensor_around
from lucid.optim._fused import Formula, FusedOptimizer
from lucid.torch._bridge import wrap
from lucid.torch._errors import refuse, unsupported
from lucid.torch._tensor import Tensor
from lucid.torch.optim.optimizer import Group, Optimizer

__all__ = ["Delegating", "plain_options", "with_decoupling"]

_State = dict[str, Any]


def with_decoupling(base: type[FusedOptimizer]) -> type[FusedOptimizer]:
    """The same optimizer, with `decoupled_weight_decay` as an option of each group."""

    def formula(self: FusedOptimizer, settings: Group, *counters: Any) -> Formula:
        plain = base._formula(self, settings, *counters)
        if not settings["decoupled_weight_decay"]:
            return plain
        return Formula(plain.counters, 0.0, 1 - settings["lr"] * plain.decay, plain.coefficients)

    def settings_of(self: FusedOptimizer, group: Group) -> Group:
        settings = base._settings(self, group)
        settings["decoupled_weight_decay"] = group.get("decoupled_weight_decay", False)
        return settings

    return type(base.__name__, (base,), {"_formula": formula, "_settings": settings_of})


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, Tensor) else value


def plain_options(group: Group, defaults: Group) -> Group:
    """The group's value for each option of `defaults`, with numbers in place of tensors."""
    options = {}
    for name, default in defaults.items():
        value = group.get(name, default)
        # lucid checks only the values that are not its default itself.
        value = value if type(value) is float else _plain(value)
        options[name] = default if value == default else value
    return options


def _as_real(values: Array) -> Array:
    """Complex numbers as pairs along a new last axis, in the same memory."""
    return values[..., None].view(values.real.dtype) if values.dtype.kind == "c" else values


def _real_stand_in(parameter: lucid.Tensor) -> lucid.Tensor:
    if parameter.is_gpu():
        unsupported("optimizing a complex parameter on 'mps'")
    stamp((parameter.data,))
    pairs = tensor_around(_as_real(parameter.data))
    pairs.grad = _as_real(np.asarray(parameter.grad))
    return pairs


class Delegating(Optimizer):
    """The state's tensors share their memory with the arrays that lucid's kernel updates."""

    _stepper_class: ClassVar[type[FusedOptimizer]]

    def _begin(self, arguments: dict[str, Any]) -> None:
        """The constructor, given the `locals()` of a subclass's, whose options are the defaults."""
        defaults = {k: v for k, v in arguments.items() if k not in ("self", "params")}
        refuse(type(self).__name__, differentiable=defaults.get("differentiable"))
        self.defaults = defaults
        self._stepper  # noqa: B018  Making it checks the options.
        super().__init__(arguments["params"], defaults)

    @functools.cached_property
    def _stepper(self) -> FusedOptimizer:
        checks, stepper_class = self._stepper_class._checks, self._stepper_class
        options = {name: _plain(self.defaults[name]) for name in checks if name in self.defaults}
        options |= {name: bool(x) for name, x in options.items() if checks[name] is check_flag}
        stepper = stepper_class([lucid.zeros(1)], **options)  # type: ignore[call-arg]
        stepper.defaults["decoupled_weight_decay"] = False
        return stepper

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient.

        A `closure` recomputes the loss and the gradients first, and its result is returned.
        """
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        stepper = self._stepper
        stepper.param_groups, stepper.state, stepped = [], defaultdict(dict), []
        for group in self.param_groups:
            options = plain_options(group, stepper.defaults)
            members = options["params"] = []
            for parameter in group["params"]:
                member = parameter._lucid
                if member.grad is None:
                    continue
                if is_complex := member.data.dtype.kind == "c":
                    member = _real_stand_in(member)
                state = stepper.state[member] = self._lent_state(parameter, is_complex)
                members.append(member)
                stepped.append((parameter, state, is_complex))
            stepper.param_groups.append(options)
        try:
            stepper.step()
        except (TypeError, ValueError) as error:
            raise RuntimeError(str(error)) from None
        for parameter, state, is_complex in stepped:
            if state:
                self._take_back(self.state[parameter], state, parameter, is_complex)
        return loss

    @functools.cached_property
    def _keys(self) -> dict[str, str]:
        """PyTorch's key for each of lucid's."""
        kind = self._stepper_class
        theirs = {ours: name for name, ours in kind._torch_keys.items()}
        return {key: theirs.get(key, key) for key in (*kind._counters, *kind._buffer_keys)}

    def _lent_state(self, parameter: Tensor, is_complex: bool) -> _State:
        lent: _State = {}
        if state := self.state.get(parameter):
            counters = self._stepper_class._counters
            for key, name in self._keys.items():
                if (value := state.get(name)) is None:
                    continue
                if key in counters:
                    number = value._lucid.data.item() if isinstance(value, Tensor) else value
                    lent[key] = int(number) if key == "step" else number
                else:
                    lent[key] = _as_real(value._lucid.data) if is_complex else value._lucid.data
        return lent

    def _take_back(self, state: _State, lent: _State, parameter: Tensor, is_complex: bool) -> None:
        keys, counters = self._keys, self._stepper_class._counters
        for key, value in lent.items():
            kept = state.get(keys[key])
            if key in counters and isinstance(kept, Tensor):
                kept._lucid.data.fill(value)
            elif key in counters:
                state[keys[key]] = wrap(lucid.tensor(float(value)))
            elif kept is None or type(kept._lucid.data) is not type(value):  # It has moved.
                if is_complex:
                    value = value.view(parameter._lucid.data.dtype)[..., 0]
                state[keys[key]] = wrap(tensor_around(value))
