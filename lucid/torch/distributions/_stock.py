"""The distributions that lucid has."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

from lucid import distributions as plain
from lucid.torch._tensor import Tensor
from lucid.torch.distributions._mirror import Mirror, forwarded, lowered, mirror_class, raised
from lucid.torch.distributions.distribution import Adapted, Distribution

__all__ = ["STOCK"]

_FORWARDED = (
    "sample rsample log_prob cdf icdf entropy enumerate_support support mean mode variance stddev"
)


class _Stock(Mirror, Distribution):
    def _make(self, plain: type, *args: Any, **kwargs: Any) -> None:
        names = plain.__init__.__code__.co_varnames[1:]  # type: ignore[misc]
        kwargs |= dict(zip(names, args, strict=False))
        if kwargs.get("validate_args") is None:
            kwargs["validate_args"] = self._validate_args
        if "mixture_distribution" in kwargs and isinstance(kwargs["mixture_distribution"], _Stock):
            mixture = kwargs["mixture_distribution"]
            kwargs["mixture_distribution"] = mixture._view(mixture._plain)
        super()._make(plain, **kwargs)

    def _for_lucid(self) -> plain.Distribution:
        return self._view(self._plain) if self._is_stock() else Adapted(self)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """Return the same distribution, broadcast to a larger batch without copying."""
        wider = self._view(self._plain).expand(lowered(batch_shape))
        new = copy.copy(self) if _instance is None else _instance
        # A subclass may have given its new instance wider attributes already.
        kept = dict(vars(new)) if _instance is not None else {}
        new._take(wider)
        vars(new).update(kept)
        return new

    @property
    def _param(self) -> Tensor:
        return vars(self)["probs" if "probs" in vars(self) else "logits"]

    @property
    def _num_events(self) -> int:
        return self._param.shape[-1]

    def __repr__(self) -> str:
        return type(self).__name__ + repr(self._view(self._plain)).removeprefix(
            self._plain.__name__
        )


def _mirrored(cls: Any, mirrors: dict[str, Any]) -> Any:
    """Its base is the mirror of the nearest class that has one."""
    base = next((mirrors[x.__name__] for x in cls.__mro__[1:] if x.__name__ in mirrors), _Stock)
    mirror = mirror_class(cls, base, "lucid.torch.distributions", forwards=_FORWARDED)
    if cls.stddev is plain.Distribution.stddev:
        mirror.stddev = Distribution.stddev
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        if name in ("arg_constraints", "has_rsample", "has_enumerate_support"):
            is_computed = isinstance(member, property)
            setattr(mirror, name, forwarded(cls, name) if is_computed else raised(member))
        elif not name.startswith("_") and not hasattr(Distribution, name):
            setattr(mirror, name, forwarded(cls, name) if hasattr(member, "__get__") else member)
    return mirror


def _all_mirrored() -> dict[str, Any]:
    members = [getattr(plain, name) for name in plain.__all__]
    classes = [x for x in members if isinstance(x, type) and issubclass(x, plain.Distribution)]
    mirrors: dict[str, Any] = {}
    for cls in sorted(classes, key=lambda cls: len(cls.__mro__))[1:]:
        mirrors[cls.__name__] = _mirrored(cls, mirrors)
    return mirrors


STOCK = _all_mirrored()
