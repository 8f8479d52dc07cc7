"""What an op is: a record of a name, a rule on arrays, a cost, and what its gradient reads.

A rule is a function `rule(needs, *operands, **options)`. Every array that the result depends on is
an operand; options are plain values. `needs[i]` tells whether operand `i` wants a gradient. The
rule returns three things:

- its result: an array, or a tuple of arrays;
- a function from the result's gradient to one gradient per operand. For a tuple it gets a list,
  with None for outputs that had no gradient;
- the arrays that this function reads and that users can reach, so that backward can refuse to run
  after a write to one of them.

The gradient function never writes to its argument or to what the rule saved, and may run again.
It returns arrays that it has just made, its argument, or views of those; None stands for no
gradient. The graph sums over broadcast axes and casts to each operand's dtype.

A rule with one complex result must be holomorphic, and gives the formula for real numbers; the
conjugates are added for it. A rule that returns a tuple takes its own conjugates.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lucid._base.arrays import Array

__all__ = [
    "Grads",
    "Needs",
    "Op",
    "Result",
    "Rule",
    "Sliced",
    "Vjp",
    "moves_only",
    "op",
    "per_input_element",
]

Needs = Sequence[bool]


class Sliced(NamedTuple):
    """A gradient that is zero except at the index `where`.

    The index may name an element twice only with `repeats`, which is slower.
    """

    where: Any
    values: Array
    repeats: bool = False


Grads = Sequence[Array | Sliced | None]
Vjp = Callable[[Any], Grads]
Result = tuple[Any, Vjp, tuple[Any, ...]]
Rule = Callable[..., Result]
# `cost(result, *operands, **options)` counts operations; a multiply-add is two.
Cost = Callable[..., int]


def per_output_element(out: Array | tuple[Array, ...], *operands: object, **options: object) -> int:
    return sum(x.size for x in out) if isinstance(out, tuple) else out.size


def per_input_element(out: object, x: Array, *operands: object, **options: object) -> int:
    return x.size


def moves_only(*arguments: object, **options: object) -> int:
    return 0


class Op:
    """An op's record. Calling it runs the rule on arrays, unseen by the graph."""

    def __init__(self, name: str, rule: Rule, *, cost: Cost = per_output_element) -> None:
        self.name = self.__name__ = name
        self.rule, self.cost = rule, cost

    def __call__(self, needs: Needs, *operands: Any, **options: Any) -> Result:
        return self.rule(needs, *operands, **options)


def op(*, cost: Cost = per_output_element) -> Callable[[Rule], Op]:
    """Make a rule an op, under the rule's name."""
    return lambda rule: Op(rule.__name__, rule, cost=cost)
