"""What a rule is: the contract between the ops and the graph.

A rule is a function `rule(needs, *arrays, **options)`. `needs[i]` tells whether operand `i` wants
a gradient. The rule returns three things:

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
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

__all__ = [
    "Array",
    "Grads",
    "Needs",
    "Result",
    "Rule",
    "Sliced",
    "Vjp",
    "flop_counters",
    "flops",
    "moves_only",
    "per_input_element",
]

Array = NDArray[Any]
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

_R = TypeVar("_R", bound=Rule)

flop_counters: dict[Rule, Callable[..., int]] = {}


def flops(counter: Callable[..., int]) -> Callable[[_R], _R]:
    """Declare a rule's cost as `counter(result, *arrays, **options)`; a multiply-add is two.

    A rule without a declaration counts one operation per element of its result.
    """

    def declare(rule: _R) -> _R:
        flop_counters[rule] = counter
        return rule

    return declare


moves_only = flops(lambda *arguments, **options: 0)
per_input_element = flops(lambda out, x, *arguments, **options: x.size)
