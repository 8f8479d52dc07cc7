"""The `_foreach_` functions, with which optimizers update lists of tensors. They are loops."""

from collections.abc import Callable, Sequence
from typing import Any

from lucid.torch._tensor import Tensor

__all__ = ["NAMES"]

_METHODS = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min clone copy cos cosh div erf
    erfc exp expm1 floor frac lerp lgamma log log10 log1p log2 max maximum minimum mul neg
    norm pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc zero
"""
# These take numbers too.
_STAND_INS = {"maximum": "clamp_min", "minimum": "clamp_max"}
_KEYWORDS = {"scalars": "value", "ord": "p"}
_OPERANDS = ("other", "scalar", "scalars", "tensor1", "tensor2", "tensors1", "weights")


def _looped(stem: str, suffix: str) -> Callable[..., Any]:
    method = getattr(Tensor, _STAND_INS.get(stem, stem) + suffix)

    def loop(self: Sequence[Tensor], *args: Any, **options: Any) -> Any:
        named = [key for key in _OPERANDS if key in options]
        if stem in ("addcdiv", "addcmul") and "scalars" in named:
            named.remove("scalars")
        args = (*args, *map(options.pop, named))
        options = {_KEYWORDS.get(key, key): value for key, value in options.items()}
        if stem in ("addcdiv", "addcmul"):
            *args, value = (*args, options.get("value", 1))[:3]  # type: ignore[assignment]
            options["value"] = value.tolist() if isinstance(value, Tensor) else value
        if not isinstance(self, list | tuple):
            return tuple([self**x for x in args[0]])
        for each in (*args, *options.values()):
            if isinstance(each, list | tuple) and len(each) != len(self):
                raise RuntimeError(f"the lists must have {len(self)} entries, got {len(each)}")
        results = [
            method(
                x, *[_entry(y, at) for y in args], **{k: _entry(y, at) for k, y in options.items()}
            )
            for at, x in enumerate(self)
        ]
        return self if suffix else tuple(results)

    loop.__name__ = f"_foreach_{stem}{suffix}"
    return loop


def _entry(argument: object, position: int) -> object:
    return argument[position] if isinstance(argument, list | tuple) else argument


NAMES = {
    f"_foreach_{stem}{suffix}": _looped(stem, suffix)
    for stem in _METHODS.split()
    for suffix in ("", "_")
    if hasattr(Tensor, _STAND_INS.get(stem, stem) + suffix)
}
