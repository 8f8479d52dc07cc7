"""Gradient clipping as a value that can be applied, given to an optimizer and saved."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NoReturn, Self

from lucid._base.checks import check_choice, check_flag, check_number
from lucid._engine import stamp
from lucid._kernels import Clips, Gradients
from lucid._tensor import Tensor
from lucid.nn.utils._clip_grad import check_norm_type
from lucid.nn.utils._clipping_methods import METHODS
from lucid.nn.utils._clipping_report import ClippingReport
from lucid.nn.utils._parameter_lists import Parameters, gpu_gradients, list_parameters

__all__ = ["GradientClipping"]

_Patterns = str | Iterable[str] | None


def _check_patterns(name: str, given: _Patterns) -> tuple[str, ...] | None:
    if given is None:
        return None
    is_single = isinstance(given, str | Tensor) or not isinstance(given, Iterable)
    patterns: tuple[Any, ...] = (given,) if is_single else tuple(given)
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise TypeError(
                f"{name} must be parameter names or glob patterns, got {type(pattern).__name__}"
            )
    return patterns


@lru_cache(maxsize=256)
def _matches(pattern: str, names: tuple[str, ...]) -> frozenset[int]:
    return frozenset(
        i for i, name in enumerate(names) if name == pattern or fnmatchcase(name, pattern)
    )


class GradientClipping:
    """An immutable rule for clipping gradients.

    Make one with `by_value`, `by_norm`, `by_global_norm` or `adaptive`. Then call it on a model,
    or give it to an optimizer as `grad_clipping`.

    `include` and `exclude` take parameter names or glob patterns. `include=None` covers every
    parameter, exclude wins, and an include that matches no parameter is an error.
    """

    __slots__ = ("_options", "exclude", "include", "method")

    method: str
    include: tuple[str, ...] | None
    exclude: tuple[str, ...] | None
    _options: dict[str, Any]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(f"make a GradientClipping with one of its methods {', '.join(METHODS)}")

    @classmethod
    def _create(cls, method: str, include: _Patterns, exclude: _Patterns, **options: Any) -> Self:
        policy = object.__new__(cls)
        object.__setattr__(policy, "method", method)
        object.__setattr__(policy, "include", _check_patterns("include", include))
        object.__setattr__(policy, "exclude", _check_patterns("exclude", exclude))
        object.__setattr__(policy, "_options", options)
        return policy

    @classmethod
    def by_value(
        cls,
        clip_max: float,
        clip_min: float | None = None,
        *,
        include: _Patterns = None,
        exclude: _Patterns = None,
    ) -> Self:
        """Clamp each element to `[clip_min, clip_max]`. `clip_min=None` means `-clip_max`."""
        if clip_min is None:
            clip_min = -check_number("clip_max", clip_max, 0)
        clip_max = check_number("clip_max", clip_max)
        clip_min = check_number("clip_min", clip_min, maximum=clip_max)
        return cls._create("by_value", include, exclude, clip_max=clip_max, clip_min=clip_min)

    @classmethod
    def by_norm(
        cls,
        threshold: float,
        norm_type: float = 2,
        use_parameter_norm: bool = False,
        compute_norm_ratio: bool = False,
        *,
        include: _Patterns = None,
        exclude: _Patterns = None,
    ) -> Self:
        """Scale each gradient on its own, so that its norm is at most `threshold`.

        With `use_parameter_norm` the limit is `threshold` times the parameter's norm, so an
        all-zero parameter gets a zero gradient. `compute_norm_ratio` fills the report's
        `norm_ratios`. A gradient whose norm is NaN is left as it is.
        """
        return cls._create(
            "by_norm",
            include,
            exclude,
            threshold=check_number("threshold", threshold, 0, open_low=True),
            norm_type=check_norm_type(norm_type),
            use_parameter_norm=check_flag("use_parameter_norm", use_parameter_norm),
            compute_norm_ratio=check_flag("compute_norm_ratio", compute_norm_ratio),
        )

    @classmethod
    def by_global_norm(
        cls,
        max_norm: float,
        norm_type: float = 2,
        *,
        include: _Patterns = None,
        exclude: _Patterns = None,
    ) -> Self:
        """Scale all gradients by one factor, as `clip_grad_norm` does."""
        return cls._create(
            "by_global_norm",
            include,
            exclude,
            max_norm=check_number("max_norm", max_norm, 0),
            norm_type=check_norm_type(norm_type),
        )

    @classmethod
    def adaptive(
        cls,
        clipping: float = 0.01,
        eps: float = 1e-3,
        *,
        include: _Patterns = None,
        exclude: _Patterns = None,
    ) -> Self:
        """Limit each output unit's gradient norm to `clipping * max(its weight norm, eps)`.

        A unit is a slice along the first axis; a scalar or a vector is one unit. This is the
        adaptive gradient clipping of NFNets (Brock et al., 2021).
        """
        return cls._create(
            "adaptive",
            include,
            exclude,
            clipping=check_number("clipping", clipping, 0, open_low=True),
            eps=check_number("eps", eps, 0, open_high=True),
        )

    def __call__(self, parameters: Parameters) -> ClippingReport:
        """Clip in place the gradients of a module, of tensors or of (name, tensor) pairs."""
        tensors, names = list_parameters("parameters", parameters)
        chosen = choose(self, tensors, names)
        if on_gpu := gpu_gradients(tensors, names, chosen):
            finding = on_gpu.examine(self.method, **self._options)
            on_gpu.write(finding.clipped)
            return ClippingReport(names, on_gpu.positions, *finding[1:])
        gradients = Gradients(tensors, names, chosen, writable=True)
        clips, report = examine(self, gradients, names)
        stamp(clips.apply(gradients.arrays))
        return report

    def to_dict(self) -> dict[str, Any]:
        """Return the method's name and arguments as plain values, for `from_dict`."""
        return {
            "method": self.method,
            **self._options,
            "include": None if self.include is None else list(self.include),
            "exclude": None if self.exclude is None else list(self.exclude),
        }

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """Make a policy from its `"method"` and that method's arguments."""
        if not isinstance(settings, Mapping):
            raise TypeError(f"settings must be a dict, got {type(settings).__name__}")
        arguments = dict(settings)
        method = check_choice("method", arguments.pop("method", None), METHODS)
        return getattr(cls, method)(**arguments)

    def _key(self) -> tuple[Any, ...]:
        return self.method, self.include, self.exclude, *self._options.values()

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, type(self)) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_dict, (self.to_dict(),)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"a GradientClipping is immutable; cannot set {name!r}")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a GradientClipping is immutable; cannot delete {name!r}")

    def __repr__(self) -> str:
        given = [(k, v) for k, v in self.to_dict().items() if k != "method" and v is not None]
        return f"GradientClipping.{self.method}({', '.join(f'{k}={v!r}' for k, v in given)})"


def choose(
    policy: GradientClipping, tensors: Sequence[Tensor], names: Sequence[str] | None
) -> list[bool] | None:
    """Whether the policy covers each of the tensors, or None if it names none."""
    if policy.include is None and not policy.exclude:
        return None
    if names is None and tensors and (policy.include or policy.exclude):
        raise ValueError(
            "include and exclude need named parameters, such as model.named_parameters(), "
            "got tensors without names"
        )
    known = tuple(names or ())
    for pattern in policy.include or ():
        if not _matches(pattern, known):
            sample = ", ".join(known[:8]) + (", ..." if len(known) > 8 else "")
            raise ValueError(f"include must match a parameter ({sample}), got {pattern!r}")

    def identities(patterns: Iterable[str]) -> set[int]:
        # By identity, since a tied parameter may be listed under several names.
        return {id(tensors[i]) for pattern in patterns for i in _matches(pattern, known)}

    covered = set(map(id, tensors)) if policy.include is None else identities(policy.include)
    covered -= identities(policy.exclude or ())
    return [id(tensor) in covered for tensor in tensors]


def examine(
    policy: GradientClipping, gradients: Gradients, names: Sequence[str] | None
) -> tuple[Clips, ClippingReport]:
    """Measure the gradients that the policy covers, and work out their clips. Changes nothing."""
    clips, *figures = METHODS[policy.method](gradients, **policy._options)
    return clips, ClippingReport(names, gradients.positions, *figures)  # type: ignore[arg-type]
