"""What code does, as its instructions show: the variables that it reads, and its use of `.data`."""

import dis
import functools
import re
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

__all__ = ["Names", "names_in", "takes_layout_only"]

# What follows the variable in `calls += 1`, `calls[0] += 1`, `log.calls += 1` or `log.append(...)`.
_TALLY = re.compile(r"((CONST )?(COPY )+(SUBSCRIPT|ATTRIBUTE) )?CONST \+= |APPEND ")
_LAYOUT = frozenset(("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides", "flags"))


class Names(NamedTuple):
    """`tallies` are only ever counted up or appended to, and so cannot change a result."""

    variables: tuple[str, ...]
    tallies: frozenset[str]
    attributes: tuple[str, ...]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _word(instruction: dis.Instruction) -> str:
    name = instruction.opname
    if name in ("LOAD_ATTR", "LOAD_METHOD"):
        return "APPEND" if instruction.argval == "append" else "ATTRIBUTE"
    if name == "BINARY_SUBSCR" or instruction.argrepr == "[]":
        return "SUBSCRIPT"
    if name in ("LOAD_CONST", "LOAD_SMALL_INT"):
        return "CONST"
    return instruction.argrepr if name == "BINARY_OP" else name


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    """The globals and free variables of the code and of the functions within it."""
    is_tally: dict[str, bool] = {}
    for each in _codes(code):
        instructions = list(dis.get_instructions(each))
        words = list(map(_word, instructions))
        for at, instruction in enumerate(instructions):
            name = instruction.argval
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME"):
                counts = _TALLY.match(" ".join(words[at + 1 : at + 9]) + " ") is not None
                is_tally[name] = counts and is_tally.get(name, True)
            elif instruction.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                is_tally.setdefault(name, True)
    attributes = dict.fromkeys([name for each in _codes(code) for name in each.co_names])
    tallies = frozenset([name for name, counts in is_tally.items() if counts])
    return Names(tuple(is_tally), tallies, tuple(attributes))


@functools.lru_cache(maxsize=1024)
def takes_layout_only(code: CodeType, offset: int) -> bool:
    """Whether the `x.data` at this offset goes on as `x.data.shape` or the like."""
    following = (each for each in dis.get_instructions(code) if each.offset > offset)
    instruction = next(each for each in following if each.opname != "EXTENDED_ARG")
    return instruction.opname == "LOAD_ATTR" and instruction.argval in _LAYOUT
