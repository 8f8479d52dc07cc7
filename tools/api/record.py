"""The record of public names and signatures, and what counts as breaking it."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from tools.api.names import ROOT, everything

RECORD = ROOT / "tests" / "public_api.txt"

_HEADER = "# The names that users may rely on. `python -m tools.api` writes this file.\n"


class _Parameter(NamedTuple):
    """`position` is None for a keyword-only parameter, and `default` for a required one."""

    name: str
    position: int | None
    takes_keyword: bool
    default: str | None


def _parse(signature: str) -> tuple[ast.arguments, list[_Parameter]]:
    spec = ast.parse(f"def f{signature}: pass").body[0].args
    positional = spec.posonlyargs + spec.args
    defaults = [None] * (len(positional) - len(spec.defaults)) + spec.defaults + spec.kw_defaults
    return spec, [
        _Parameter(
            arg.arg,
            i if i < len(positional) else None,
            arg not in spec.posonlyargs,
            default and ast.unparse(default),
        )
        for i, (arg, default) in enumerate(zip(positional + spec.kwonlyargs, defaults, strict=True))
    ]


def _stands_for(new: _Parameter, old: _Parameter) -> bool:
    return (
        old.position in (None, new.position)
        and (not old.takes_keyword or (new.takes_keyword and new.name == old.name))
        and old.default in (None, new.default)
    )


def is_compatible(recorded: str, current: str) -> bool:
    """Whether every call that suits the recorded signature means the same with the current one."""
    if not recorded or not current:
        return recorded == current
    (old_spec, olds), (new_spec, news) = _parse(recorded), _parse(current)
    if (old_spec.vararg and not new_spec.vararg) or (old_spec.kwarg and not new_spec.kwarg):
        return False
    added = [new for new in news if not any(_stands_for(new, old) for old in olds)]
    return (
        len(news) - len(added) == len(olds)
        and all(new.default is not None for new in added)
        and not (old_spec.vararg and any(new.position is not None for new in added))
    )


def breaks(record: str) -> Iterator[str]:
    """Describe each recorded name that is gone or has changed incompatibly."""
    current = {entry.name: entry.signature for entry in everything(inherited=True)}
    for line in record.splitlines():
        if line.startswith("#"):
            continue
        name, bracket, rest = line.partition("(")
        if name not in current:
            yield f"{name} is gone"
        elif not is_compatible(bracket + rest, current[name]):
            yield f"{line} has become {name}{current[name]}"


def render() -> str:
    """The record of today's names."""
    return _HEADER + "".join(f"{entry.name}{entry.signature}\n" for entry in everything())
