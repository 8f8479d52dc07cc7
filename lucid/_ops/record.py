"""What an op is: a record of a name, a rule on arrays, a cost, and what its gradient reads.

A rule is a function `rule(needs, *operands, **options)`. Every array that the result depends on is
an operand; options are plain values. An operand may also be a Python number or None. `needs[i]`
tells whether operand `i` wants a gradient. The rule returns three things:

- its result: a new array object, or a tuple of them;
- a function from the result's gradient to one gradient per operand, or None if the op has no
  gradient. For a tuple it gets a list, with None for outputs that had no gradient;
- the arrays that this function reads and that users can reach, so that backward can refuse to run
  after a write to one of them.

The gradient function never writes to its argument or to what the rule saved, and may run again.
It returns arrays that it has just made, its argument, or views of those; None stands for no
gradient. The graph sums over broadcast axes and casts to each operand's dtype.

A rule with one complex result must be holomorphic, and gives the formula for real numbers; the
conjugates are added for it. A rule that returns a tuple takes its own conjugates.

Second derivatives come from `lucid._composed`, which has each op's composition or its gradient
written with tensors. For those, the graph keeps the operands that the record does not rule out.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from lucid._base.arrays import Array
from lucid._base.sparse import SparseGradient

__all__ = [
    "EVERY_OPERAND",
    "Effect",
    "Grads",
    "Needs",
    "Op",
    "Result",
    "Rule",
    "Sliced",
    "Value",
    "Vjp",
    "moves_only",
    "op",
    "per_input_element",
    "without_gradient",
]

Needs = Sequence[bool]
# An operand that broadcasts.
Value = Array | complex


class Sliced(NamedTuple):
    """A gradient that is zero except at the index `where`.

    The index may name an element twice only with `repeats`, which is slower.
    """

    where: object
    values: Array
    repeats: bool = False


Grads = Sequence[Array | Sliced | SparseGradient | None]
Vjp = Callable[[Array], Grads] | Callable[[list[Array | None]], Grads]
Result = tuple[Array | tuple[Array, ...], Vjp | None, tuple[Value | None, ...]]
Rule = Callable[..., Result]
# `cost(result, *operands, **options)` counts operations; a multiply-add is two.
Cost = Callable[..., int]

# Operands past the last of these positions count as the last.
EVERY_OPERAND = range(16)


class Effect(IntEnum):
    """What an op may do with the memory of its first operand."""

    NONE = 0
    # The results may be views of it.
    VIEWS = 1
    # The result may be that array itself, changed. The gradient function may write to its argument.
    WRITES = 2


def per_output_element(out: Array | tuple[Array, ...], *operands: object, **options: object) -> int:
    return sum(x.size for x in out) if isinstance(out, tuple) else out.size


def per_input_element(out: object, x: Array, *operands: object, **options: object) -> int:
    return x.size


def moves_only(*arguments: object, **options: object) -> int:
    return 0


class Traits(TypedDict, total=False):
    """The optional fields of a record.

    - `cost`: by default one operation for each element of the result.
    - `ignores`: the positions of operands whose values the gradient does not depend on.
    - `linear_in`: the positions of operands whose values only the other operands' gradients read.
    - `reads_result`: whether the gradient written with tensors reads the (single) result.
    """

    cost: Cost
    ignores: Iterable[int]
    linear_in: Iterable[int]
    reads_result: bool
    effect: Effect


class Op:
    """An op's record. Calling it runs the rule on arrays, unseen by the graph."""

    __slots__ = ("cost", "name", "rule", "traits")

    def __init__(self, name: str, rule: Rule, **traits: Unpack[Traits]) -> None:
        self.name, self.rule = name, rule
        self.cost = traits.get("cost", per_output_element)
        # In one integer, as the gate reads them at every call.
        self.traits = int(traits.get("effect", 0)) | traits.get("reads_result", False) << 2
        self.traits |= sum(1 << (3 + position) for position in traits.get("ignores", ()))
        self.traits |= sum(1 << (19 + position) for position in traits.get("linear_in", ()))

    @property
    def effect(self) -> int:
        return self.traits & 3

    @property
    def reads_result(self) -> bool:
        return bool(self.traits & 4)

    def gradient_reads(self, position: int, needs: Needs) -> bool:
        """Whether the gradients that are needed depend on the values of an operand."""
        bits = self.traits >> min(position, EVERY_OPERAND[-1])
        is_linear = bits >> 19 & 1 and needs[position] and sum(needs) == 1
        return not (bits >> 3 & 1 or is_linear)

    def __call__(
        self, needs: Needs, *operands: Value | None, **options: object
    ) -> tuple[Any, Any, tuple[Value | None, ...]]:
        return self.rule(needs, *operands, **options)

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def op(**traits: Unpack[Traits]) -> Callable[[Rule], Op]:
    """Make a rule an op, under the rule's name."""
    return lambda rule: Op(rule.__name__, rule, **traits)


def without_gradient(function: Callable[..., Any], name: str | None = None) -> Op:
    """Make a function of arrays an op that has no gradient and counts no operations."""

    def rule(needs: Needs, *operands: Value | None, **options: object) -> Result:
        out = function(*operands, **options)
        return out if type(out) is tuple else np.asarray(out), None, ()

    return Op(name or function.__name__, rule, cost=moves_only)
