"""From a pattern such as "b (h w) c -> b c h w" and a shape, to the steps that carry it out."""

import functools
import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

Ints = tuple[int, ...]
# One axis of a tensor, as the names that it is composed of.
Group = list[str]

_ELLIPSIS = "..."
_TOKEN = re.compile(r"\.\.\.|\w+|\S")


class Recipe(NamedTuple):
    """Reshape to `split`, reduce `reduced`, transpose by `order`, broadcast, then merge."""

    split: Ints
    reduced: Ints
    order: Ints
    narrow: Ints
    wide: Ints
    merged: Ints


def _parse(side: str, sizes: dict[str, int], counter: Iterator[int]) -> list[Group | None]:
    """The groups of one side, with None for a bare ellipsis. Numbers become names in `sizes`."""
    groups: list[Group | None] = []
    seen: set[str] = set()
    opened: Group | None = None
    for token in _TOKEN.findall(side):
        if token == "(" and opened is None:
            groups.append(opened := [])
            continue
        if token == ")" and opened is not None:
            opened = None
            continue
        names = [token]
        if token.isdecimal() and int(token) > 0:
            names = [] if int(token) == 1 else [f"{token} (number {next(counter)})"]
            sizes.update(dict.fromkeys(names, int(token)))
        elif token != _ELLIPSIS and not token.isidentifier():
            raise ValueError(f"{token!r} is not allowed there")
        elif token in seen:
            raise ValueError(f"{token} appears twice on one side")
        seen.add(token)
        if opened is not None:
            opened += names
        else:
            groups.append(None if token == _ELLIPSIS else names)
    if opened is not None:
        raise ValueError("a parenthesis is not closed")
    return groups


def _expanded(groups: list[Group | None], rest: list[str]) -> list[Group]:
    """The groups with the names in `rest` in place of the ellipsis."""
    result = []
    for group in groups:
        if group is None:
            result += [[name] for name in rest]
        else:
            result.append([x for name in group for x in (rest if name == _ELLIPSIS else [name])])
    return result


def _infer_sizes(groups: list[Group], shape: Ints, sizes: dict[str, int]) -> None:
    for group, size in zip(groups, shape, strict=True):
        unknown = [name for name in group if name not in sizes]
        known = math.prod(sizes[name] for name in group if name in sizes)
        if len(unknown) > 1:
            raise ValueError(f"the sizes of all but one of {', '.join(unknown)} must be given")
        if unknown and known and size % known == 0:
            sizes[unknown[0]] = size // known
        elif unknown or known != size:
            wanted = f"a multiple of {known}" if unknown else known
            raise ValueError(f"the size of ({' '.join(group)}) must be {wanted}, got {size}")


def _plan(operation: str, pattern: str, shape: Ints, sizes: dict[str, int]) -> Recipe:
    if pattern.count("->") != 1:
        raise ValueError("it must have one ->")
    given, counter = set(sizes), itertools.count(1)
    left, right = [_parse(side, sizes, counter) for side in pattern.split("->")]
    if any(_ELLIPSIS in group for group in left if group):
        raise ValueError("... must not be in parentheses on the left")
    if None not in left and any(group is None or _ELLIPSIS in group for group in right):
        raise ValueError("... on the right needs ... on the left")
    spare = len(shape) - len(left) + left.count(None)
    if spare < 0 or (spare and None not in left):
        raise ValueError(f"the tensor must have {len(shape) - spare} axes, got {len(shape)}")
    rest = [f"{_ELLIPSIS}{i}" for i in range(spare)]
    inputs, outputs = _expanded(left, rest), _expanded(right, rest)
    before, after = list(itertools.chain(*inputs)), list(itertools.chain(*outputs))

    if unused := given.difference(before, after):
        raise ValueError(f"it has no axis {', '.join(sorted(unused))}")
    lost, new = [x for x in before if x not in after], [x for x in after if x not in before]
    if lost and operation != "reduce":
        raise ValueError(f"{', '.join(lost)} must be on the right too")
    if new and operation != "repeat":
        raise ValueError(f"{', '.join(new)} must be on the left too")
    _infer_sizes(inputs, shape, sizes)
    if missing := [name for name in new if name not in sizes]:
        raise ValueError(f"the size of {', '.join(missing)} must be given")

    kept = [name for name in before if name in after]
    return Recipe(
        split=tuple(sizes[name] for name in before),
        reduced=tuple(map(before.index, lost)),
        order=tuple(kept.index(name) for name in after if name in kept),
        narrow=tuple(1 if name in new else sizes[name] for name in after),
        wide=tuple(sizes[name] for name in after),
        merged=tuple(math.prod(sizes[name] for name in group) for group in outputs),
    )


@functools.lru_cache(maxsize=1024)
def recipe(operation: str, pattern: str, shape: Ints, sizes: tuple[tuple[str, int], ...]) -> Recipe:
    """The steps of "rearrange", "reduce" or "repeat", given the sizes of some of the axes."""
    try:
        return _plan(operation, pattern, shape, dict(sizes))
    except ValueError as error:
        raise ValueError(f"{operation} pattern {pattern!r} on shape {shape}: {error}") from None


def check_pattern(pattern: object) -> str:
    """Return the pattern, if it is a string."""
    if not isinstance(pattern, str):
        raise TypeError(f"pattern must be a string, got {type(pattern).__name__}")
    return pattern
