"""Tensors as text."""

import math
from typing import Any

import numpy as np

from lucid._base.arrays import Array

__all__ = ["set_printoptions", "shown"]

_DEFAULTS = {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80}
_PROFILES: dict[str, dict[str, Any]] = {
    "default": _DEFAULTS,
    "short": _DEFAULTS | {"precision": 2, "edgeitems": 2},
    "full": _DEFAULTS | {"threshold": math.inf},
}
_options: dict[str, Any] = _DEFAULTS | {"sci_mode": None}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors are printed. `profile` is "default", "short" or "full"."""
    given = zip(_DEFAULTS, (precision, threshold, edgeitems, linewidth), strict=True)
    _options.update(_PROFILES.get(profile or "", {}), sci_mode=sci_mode)
    _options.update({name: value for name, value in given if value is not None})


class _Column:
    """One notation and one width for all the real numbers that are shown."""

    def __init__(self, values: Array) -> None:
        self._spec, self._point = "", ""
        if values.dtype.kind == "f":
            values = values[np.isfinite(values) & (values != 0)].astype(np.float64)
            is_whole, is_scientific = bool((values == np.ceil(values)).all()), False
            if values.size:
                low, high = float(abs(values).min()), float(abs(values).max())
                is_scientific = high > 1000 * low or high > 1e8 or low < 1e-4
            if _options["sci_mode"] is not None:
                is_scientific = _options["sci_mode"]
            self._spec = f".{_options['precision']}{'e' if is_scientific else 'f'}"
            if is_whole and not is_scientific:
                self._spec, self._point = ".0f", "."
        self.width = max(map(len, map(self.bare, values.ravel().tolist())), default=1)

    def bare(self, value: float) -> str:
        return format(value, self._spec) + (self._point if math.isfinite(value) else "")


def _edges(array: Array) -> Array:
    """The array without the middles that a summary leaves out."""
    count = _options["edgeitems"]
    for axis, size in enumerate(array.shape):
        if size > 2 * count:
            array = array.take([*range(count), *range(size - count, size)], axis)
    return array


def _body(array: Array, indent: int) -> str:
    is_cut = array.size > _options["threshold"]
    kept, count = _edges(array) if is_cut else array, _options["edgeitems"]
    real = _Column(kept.real)
    imag = _Column(kept.imag) if array.dtype.kind == "c" else None
    room = real.width + 2 + (0 if imag is None else imag.width + 1)

    def number(value: Any) -> str:
        if imag is None:
            return real.bare(value).rjust(real.width)
        tail = imag.bare(value.imag)
        return f"{real.bare(value.real).rjust(real.width)}{'+' * (tail[0] != '-')}{tail}j"

    def nested(part: Array, indent: int) -> str:
        is_row = part.ndim == 1
        items = (
            [number(x) for x in part.tolist()] if is_row else [nested(x, indent + 1) for x in part]
        )
        if is_cut and array.shape[-part.ndim] > 2 * count:
            items.insert(count, " ..." if is_row else "...")
        if is_row:
            step = max((_options["linewidth"] - indent) // room, 1)
            items = [", ".join(items[at : at + step]) for at in range(0, len(items), step)]
        gap = "," + "\n" * max(part.ndim - 1, 1) + " " * (indent + 1)
        return f"[{gap.join(items)}]"

    return nested(kept, indent) if array.ndim else number(array.item())


def shown(name: str, array: Array, notes: list[str]) -> str:
    """`name(values, notes...)`, broken into lines."""
    indent = len(name) + 1
    text = f"{name}({_body(array, indent) if array.size else '[]'}"
    used = len(text) - text.rfind("\n") + 1
    for note in notes:
        if used + len(note) + 2 > _options["linewidth"]:
            text, used = f"{text},\n{' ' * indent}{note}", indent + len(note)
        else:
            text, used = f"{text}, {note}", used + len(note) + 2
    return f"{text})"
