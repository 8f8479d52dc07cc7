"""What the built-in optimizers share: one kernel call for the whole step, with clipping in it."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from lucid._base.checks import check_flag, check_int, check_number
from lucid._base.devices import any_on_gpu, gpu_is_loaded, on_host
from lucid._base.dtypes import compute_dtype
from lucid._base.fitting import fitted
from lucid._base.modes import enable_grad
from lucid._engine import stamp
from lucid._kernels import Gradients, UpdateRecipe, measure_norms, update_parameters
from lucid._tensor import Tensor
from lucid.nn.utils._clipping_policy import GradientClipping, choose, examine
from lucid.nn.utils._clipping_report import ClippingReport
from lucid.optim._optimizer import Group, Optimizer, Params
from lucid.optim._saved_groups import refuse_unsupported, without_torch_options

__all__ = ["Buffers", "Checks", "Formula", "FusedOptimizer"]

_Loss = TypeVar("_Loss")

Checks = Mapping[str, Callable[[str, Any], Any]]

# For each buffer of the rule, its state key and first value, or None if the group does without it.
Buffers = Sequence[tuple[str, float] | None]

# Options that older pickles and hand-made groups lack, with the values that switch them off.
_LATER_OPTIONS = {"maximize": False, "dampening": 0.0, "lr_decay": 0.0}


class Formula(NamedTuple):
    """The numbers of one parameter's step; csrc/kernels/update.h says how they are used."""

    counters: tuple[Any, ...]
    decay: float
    keep: float
    coefficients: tuple[float, ...]


def _names_of(groups: list[Group]) -> list[str] | None:
    """The names of all parameters, or None if a group that has some lacks them."""
    names: list[str] = []
    for group in groups:
        if len(group.get("param_names", ())) != len(group["params"]):
            return None
        names += group.get("param_names", ())
    return names


def _check_policy(policy: Any) -> GradientClipping | None:
    if policy is not None and not isinstance(policy, GradientClipping):
        raise TypeError(f"grad_clipping must be a GradientClipping or None, got {policy!r}")
    return policy


class FusedOptimizer(Optimizer):
    """An optimizer whose step is a rule of csrc/kernels/update.c.

    With `grad_clipping`, the step uses the clipped gradients but leaves `.grad` as it is, and
    `clipping_report` is the report of the last step. With `skip_nonfinite`, a step in which a
    gradient holds NaN or an infinity changes nothing and adds one to `skipped_steps`. With
    `maximize`, the step goes up the gradient.
    """

    _rule: ClassVar[str]
    _checks: ClassVar[Checks]
    _counters: ClassVar[tuple[str, ...]] = ("step",)
    _buffer_keys: ClassVar[tuple[str, ...]]
    # PyTorch's keys for the buffers, where it has others.
    _torch_keys: ClassVar[Mapping[str, str]] = {}
    _decouples_decay: ClassVar[bool] = False
    _takes_sparse: ClassVar[bool] = False
    _takes_dense: ClassVar[bool] = True

    def __init__(
        self,
        params: Params,
        grad_clipping: GradientClipping | None,
        skip_nonfinite: bool,
        **defaults: Any,
    ) -> None:
        self.grad_clipping = _check_policy(grad_clipping)
        self.skip_nonfinite = check_flag("skip_nonfinite", skip_nonfinite)
        self.clipping_report: ClippingReport | None = None
        self.skipped_steps = 0
        super().__init__(
            params, {name: check(name, defaults[name]) for name, check in self._checks.items()}
        )
        if grad_clipping is not None:
            choose(grad_clipping, self._parameters(), _names_of(self.param_groups))

    def _moves_every_row(self, group: Group) -> bool:
        """Whether a step changes rows that have no gradient."""
        return any(group[name] for name in ("momentum", "weight_decay") if name in self._checks)

    def _buffers(self, settings: Group) -> Buffers:
        return [(key, 0.0) for key in self._buffer_keys]

    def _formula(self, settings: Group, *args: Any, **kwargs: Any) -> Formula:
        """The step of a parameter with the given `_counters`, each None before its first step."""
        raise NotImplementedError

    def _settings(self, group: Group) -> Group:
        """The group's hyperparameters, checked. Users and schedulers change them between steps."""
        settings = {}
        for name, check in self._checks.items():
            value = group[name] if name in group else _LATER_OPTIONS[name]
            is_default = value is self.defaults.get(name, False)
            settings[name] = value if is_default else check(name, value)
        return settings

    def step(self, closure: Callable[[], _Loss] | None = None) -> _Loss | None:
        """Update every parameter that has a gradient.

        A `closure` recomputes the loss and the gradients first, and its result is returned.
        """
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()

        parameters, recipes = [], []
        on_gpu = gpu_is_loaded() and self._follow_parameters()
        for group in self.param_groups:
            settings = self._settings(group)
            advance = partial(self._formula, settings)
            scales = -1 if settings["maximize"] else 1, settings.get("dampening", 0)
            buffers = self._buffers(settings)
            fields = self._rule, buffers, self._counters, advance, *scales
            recipe: Any = fields if on_gpu else UpdateRecipe(*fields)
            parameters += group["params"]
            recipes += [recipe] * len(group["params"])
        names = _names_of(self.param_groups)
        if on_gpu:
            self._step_on_gpu(parameters, names, recipes)
            return loss
        gradients, densified = Gradients(parameters, names), None
        if gradients.sparse or not self._takes_dense:
            self._check_kinds(gradients)
            densified = []
            for group in self.param_groups:
                densified += [self._moves_every_row(group)] * len(group["params"])
            if any(densified):
                gradients = Gradients(parameters, names, densified=densified)

        clips = chosen = report = None
        if policy := _check_policy(self.grad_clipping):
            chosen = choose(policy, parameters, names)
            covered = gradients
            if chosen is not None:
                covered = Gradients(parameters, names, chosen, densified=densified)
            clips, report = examine(policy, covered, names)
        known_finite = report is not None and chosen is None and math.isfinite(report.total_norm)
        if self.skip_nonfinite and not known_finite and _has_nonfinite(gradients):
            self.skipped_steps += 1
        else:
            stamp(update_parameters(gradients, recipes, self.state, clips, chosen))
        self.clipping_report = report
        return loss

    def _follow_parameters(self) -> bool:
        """Return whether the step is the GPU's. If not, fetch any state that is still there."""
        if any_on_gpu(self._parameters()):
            return True
        for state in self.state.values():
            state.update({key: on_host(value) for key, value in state.items()})
        return False

    def _step_on_gpu(
        self, parameters: list[Tensor], names: list[str] | None, recipes: list[Any]
    ) -> None:
        from lucid._gpu import clipping, update  # They import MLX.

        gradients, clipped, report = clipping.Gradients(parameters, names), {}, None
        if policy := _check_policy(self.grad_clipping):
            covered = clipping.Gradients(parameters, names, choose(policy, parameters, names))
            finding = covered.examine(policy.method, **policy._options)
            clipped = dict(zip(covered.positions, finding.clipped, strict=True))
            report = ClippingReport(names, covered.positions, *finding[1:])
        if self.skip_nonfinite and not np.isfinite(gradients.largest()).all():
            self.skipped_steps += 1
        else:
            update.update_parameters(gradients, recipes, self.state, clipped, not self._takes_dense)
        self.clipping_report = report

    def _check_kinds(self, gradients: Gradients) -> None:
        for index in range(len(gradients.arrays)):
            is_sparse = index in gradients.sparse
            if not (self._takes_sparse if is_sparse else self._takes_dense):
                kind, others = (
                    ("sparse", "SparseAdam, SGD or Adagrad") if is_sparse else ("dense", "Adam")
                )
                raise TypeError(
                    f"{type(self).__name__} takes no {kind} gradients, got one for "
                    f"{gradients.label_of(index)}; use {others}"
                )

    def _checked_group(self, group: Group) -> Group:
        for option in ("grad_clipping", "skip_nonfinite"):
            if option in group:
                raise ValueError(f"{option} must be given to the optimizer, got it in a group")
        # A subclass with a step of its own may follow more options.
        if type(self).step is FusedOptimizer.step:
            refuse_unsupported(type(self).__name__, group, self._decouples_decay)
        return group | self._settings(group)

    def _merged_group(self, own: Group, saved: Group) -> Group:
        kind = type(self).__name__
        news = {name: saved[name] for name in saved if name in self._checks or name not in own}
        refuse_unsupported(kind, self.defaults | news, self._decouples_decay)
        return own | without_torch_options(kind, saved, own, self._checks)

    def _checked_state(self, state: dict[str, Any], parameter: Tensor, key: Any) -> dict[str, Any]:
        if self._torch_keys.keys() <= state.keys():
            state = {self._torch_keys.get(name, name): value for name, value in state.items()}
        checked: dict[str, Any] = {}
        for name, value in state.items():
            label = f"state {name!r} of parameter {key}"
            if value is None:
                continue
            if name in self._counters:
                number = check_number(label, np.asarray(value).tolist(), 0, open_high=True)
                if name == "step" and not (number.is_integer() and number < 2**63):
                    raise ValueError(f"{label} must be a whole number below 2**63, got {number}")
                checked[name] = int(number) if name == "step" else number
            elif name in self._buffer_keys:
                buffer = np.asarray(value)
                if buffer.shape != parameter.shape or buffer.dtype.kind != "f":
                    raise ValueError(
                        f"{label} must be a float array of shape {parameter.shape}, "
                        f"got {buffer.dtype} of shape {buffer.shape}"
                    )
                try:
                    narrow = fitted(buffer, compute_dtype(parameter.data.dtype))
                except ValueError as error:
                    raise ValueError(f"{label} {error}") from None
                checked[name] = np.asarray(narrow, order="C")
            elif type(self).step is FusedOptimizer.step and np.ndim(value) > 0:
                raise ValueError(
                    f"{type(self).__name__} keeps {', '.join(self._buffer_keys)}, got {label}; "
                    "is this another optimizer's state_dict?"
                )
            else:
                checked[name] = value
        return checked

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of all that resuming needs, with clipping and skipping if they are on."""
        saved = super().state_dict()
        if self.grad_clipping is not None:
            saved["grad_clipping"] = self.grad_clipping.to_dict()
        if self.skip_nonfinite or self.skipped_steps:
            saved.update(skip_nonfinite=self.skip_nonfinite, skipped_steps=self.skipped_steps)
        return saved

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over a copy of a `state_dict()`, matching parameters by position.

        Where both sides have the same names in another order, the names count. Its clipping policy,
        if it has one, replaces this optimizer's. PyTorch's state loads too, unless it has an option
        that lucid lacks. If it does not fit, this raises and nothing changes.
        """
        groups, state = self._restored(state_dict)
        policy = self.grad_clipping
        if state_dict.get("grad_clipping") is not None:
            policy = GradientClipping.from_dict(state_dict["grad_clipping"])
            choose(policy, self._parameters(), _names_of(groups))
        skips = check_flag("skip_nonfinite", state_dict.get("skip_nonfinite", self.skip_nonfinite))
        skipped = check_int("skipped_steps", state_dict.get("skipped_steps", 0), 0)
        self._commit(groups, state)
        self.grad_clipping, self.skip_nonfinite, self.skipped_steps = policy, skips, skipped


def _has_nonfinite(gradients: Gradients) -> bool:
    return not math.isfinite(measure_norms(gradients.arrays, math.inf)[0])
