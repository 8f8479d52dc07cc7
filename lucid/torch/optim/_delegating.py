"""Optimizers that keep PyTorch's groups and state, and let one of lucid's take the step."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

import lucid
from lucid._base.arrays import Array
from lucid._base.checks import check_flag, check_number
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
_NUMBERS = (float, int, bool)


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
    options = dict(defaults)  # lucid checks only the values that are not its default itself.
    for name, default in defaults.items():
        if (value := group.get(name, default)) is not default:
            value = value if type(value) in _NUMBERS else _plain(value)
            if value != default:
                options[name] = value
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
        if "betas" in defaults:
            defaults["betas"] = tuple(defaults["betas"])
        self.defaults = defaults
        self._stepper  # noqa: B018  Making it checks the options.
        super().__init__(arguments["params"], defaults)

    @functools.cached_property
    def _stepper(self) -> FusedOptimizer:
        checks, stepper_class = self._stepper_class._checks, self._stepper_class
        options = {name: _plain(self.defaults[name]) for name in checks if name in self.defaults}
        options |= {name: bool(x) for name, x in options.items() if checks[name] is check_flag}
        stepper = stepper_class([lucid.zeros(1)], **options)
        stepper.defaults["decoupled_weight_decay"] = False
        if "lr" in checks:  # A schedule may overshoot zero, which PyTorch follows.
            vars(stepper)["_checks"] = {**checks, "lr": check_number}
        return stepper

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient.

        A `closure` recomputes the loss and the gradients first, and its result is returned.
        """
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        groups = self.param_groups
        while groups:
            groups = self._step_once(groups)
        return loss

    def _step_once(self, groups: list[Group]) -> list[Group]:
        """Step each parameter once, and return those listed again, which PyTorch repeats."""
        stepper, states, stepped, repeats = self._stepper, self.state, {}, []
        stepper.param_groups, stepper.state = [], defaultdict(dict)
        for group in groups:
            options = plain_options(group, stepper.defaults)
            members = options["params"] = []
            for parameter in group["params"]:
                member = parameter._lucid
                if member.grad is None:
                    continue
                if id(parameter) in stepped:
                    repeats.append(group | {"params": [parameter]})
                    continue
                lent, counters = self._lent_state(states.get(parameter))
                if member.data.dtype.kind == "c":
                    member = _real_stand_in(member)
                    lent = {k: _as_real(x) if type(x) is np.ndarray else x for k, x in lent.items()}
                stepper.state[member] = lent
                members.append(member)
                stepped[id(parameter)] = parameter, lent, len(lent), counters
            stepper.param_groups.append(options)
        try:
            stepper.step()
        except (TypeError, ValueError) as error:
            raise RuntimeError(str(error)) from None
        for parameter, lent, size, counters in stepped.values():
            is_in_place = len(lent) == size and type(parameter._lucid.data) is np.ndarray
            if is_in_place and counters is not None:
                for key, array in counters:
                    array[()] = lent[key]
            elif lent:
                self._take_back(states[parameter], lent, parameter)
        return repeats

    @functools.cached_property
    def _keys(self) -> dict[str, str]:
        """PyTorch's key for each of lucid's."""
        kind = self._stepper_class
        theirs = {ours: name for name, ours in kind._torch_keys.items()}
        return {key: theirs.get(key, key) for key in (*kind._counters, *kind._buffer_keys)}

    def _lent_state(self, state: _State | None) -> tuple[_State, list[tuple[str, Array]] | None]:
        """The state in lucid's terms, and its counters' memory if all is in tensors on the CPU."""
        lent: _State = {}
        if not state:
            return lent, None
        counters, arrays, is_usual = self._stepper_class._counters, [], True
        for key, name in self._keys.items():
            if (value := state.get(name)) is None:
                continue
            if key not in counters:
                lent[key] = array = value._lucid.data
                is_usual &= type(array) is np.ndarray
                continue
            if isinstance(value, Tensor):
                arrays.append((key, array := value._lucid.data))
                value = array.item()
            else:
                is_usual = False
            lent[key] = int(value) if key == "step" else value
        return lent, arrays if is_usual else None

    def _take_back(self, state: _State, lent: _State, parameter: Tensor) -> None:
        keys, counters = self._keys, self._stepper_class._counters
        for key, value in lent.items():
            kept = state.get(keys[key])
            if key in counters and isinstance(kept, Tensor):
                kept._lucid.data.fill(value)
            elif key in counters:
                state[keys[key]] = wrap(lucid.tensor(float(value)))
            elif kept is None or type(kept._lucid.data) is not type(value):  # It has moved.
                if parameter.is_complex():
                    value = value.view(parameter._lucid.data.dtype)[..., 0]
                state[keys[key]] = wrap(tensor_around(value))
