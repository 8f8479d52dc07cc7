"""What each op becomes in ONNX: nodes, or else a lowering, or else its composition.

A translation `function(graph, *operands, **options)` gets wires for arrays, and may find a `Size`
in place of any number. It returns a wire or a list of them, which are then cast to the results'
dtypes. A lowering is a composition that suits ONNX better than the one in `lucid._composed`.
`when(*operands, **options)` gets tensors, and says whether an entry applies.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lucid._composed import compositions
from lucid._ops.record import Op

__all__ = ["expansion", "lowering", "translation", "translations"]

_Function = Callable[..., Any]
_F = TypeVar("_F", bound=_Function)

translations: dict[Op, _Function] = {}
_lowerings: dict[Op, _Function] = {}
_limits: dict[_Function, _Function] = {}


def _entry(table: dict[Op, _Function], ops: Sequence[Op], when: _Function | None) -> Any:
    def enter(function: _Function) -> _Function:
        table.update(dict.fromkeys(ops, function))
        if when is not None:
            _limits[function] = when
        return function

    return enter


def translation(*ops: Op, when: _Function | None = None) -> Callable[[_F], _F]:
    """Enter a function that adds the nodes for the ops."""
    return _entry(translations, ops, when)


def lowering(*ops: Op, when: _Function | None = None) -> Callable[[_F], _F]:
    """Enter a function of tensors that takes the place of the ops."""
    return _entry(_lowerings, ops, when)


def expansion(op: Op, operands: Sequence[object], options: dict[str, Any]) -> _Function | None:
    """What to trace in place of a call of an op, unless it has nodes of its own."""

    def applies(function: _Function | None) -> bool:
        limit = None if function is None else _limits.get(function)
        return function is not None and (limit is None or bool(limit(*operands, **options)))

    if applies(translations.get(op)):
        return None
    return _lowerings[op] if applies(_lowerings.get(op)) else compositions.get(op)
