"""The backward pass of a list of nodes, as more nodes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lucid._compile.nodes import Buffer, Ints, Node, Operand, Place, View, Writer, dense_strides
from lucid._ops.activation import activations

__all__ = ["backward_nodes"]

# A weight's gradient is summed over at most about so many rows at a time, which stay in cache.
_STACKED_ROWS = 1024
# A product with a sum this long is efficient as it is.
_LONG_ENOUGH = 192

# For each operand of a formula, the formula of its gradient. That takes the gradient "g", the
# result "y", the operands by position, numbers, and further formulas.
_Recipe = tuple[object, ...]
_PASSED = ("copy", "g")
_RECIPES: dict[str, Sequence[_Recipe]] = {
    "copy": [_PASSED],
    "replace": [_PASSED],
    "in_range": [_PASSED],
    "add": [_PASSED, _PASSED],
    "subtract": [_PASSED, ("negative", "g")],
    "negative": [("negative", "g")],
    "multiply": [("multiply", "g", 1), ("multiply", "g", 0)],
    "divide": [("divide", "g", 1), ("product", ("divide", "g", 1), "y", -1.0)],
    "maximum": [("larger_grad", "g", 0, 1), ("larger_grad", "g", 1, 0)],
    "minimum": [("larger_grad", "g", 1, 0), ("larger_grad", "g", 0, 1)],
    "select": [(), ("select", 0, "g", 0.0), ("select", 0, 0.0, "g")],
    "clip": [("where_equal", "g", 0, "y")],
    "absolute": [("absolute_grad", "g", 0)],
    "sqrt": [("quotient_times", "g", "y", 0.5)],
    "rsqrt": [("rsqrt_grad", "g", "y")],
    "exp": [("multiply", "g", "y")],
    "expm1": [("multiply", "g", ("exp", 0))],
    "log": [("divide", "g", 0)],
    "log1p": [("divide", "g", ("add", 0, 1.0))],
    "tanh": [("tanh_grad", "g", "y")],
    "sigmoid": [("sigmoid_grad", "g", "y")],
    **{name: [(f"{name}_grad", "g", 0)] for name in ("sin", "cos", "erf")},
    **{name: [(f"{name}_grad", 0, "g", 1, 2)] for name in activations},
    **{name: [(f"{name}_grad", "y", "g", 1, 2)] for name in ("relu", "relu6")},
}


@dataclass
class _Stack:
    """Both factors of several products with one target, joined along the axis of the sum."""

    left: Buffer = field(default_factory=lambda: Buffer(0))
    right: Buffer = field(default_factory=lambda: Buffer(0))
    depth: int = 0


def _sum_first(x: View, axis: int) -> View:
    axis %= len(x.shape)
    return x.permuted([axis, *[other for other in range(len(x.shape)) if other != axis]])


class _Backward(Writer):
    def __init__(self, forward: Sequence[Node]) -> None:
        super().__init__()
        self.reached: set[Buffer] = set()
        products = [node for node in forward if node.kind == "matmul"]
        self._uses = Counter([x[:4] for node in products for x in node.reads[:2]])
        # What waits until someone reads a gradient: stacks by their target, and whole nodes.
        self._stacks: dict[Buffer, dict[Place, _Stack]] = defaultdict(dict)
        self._waiting: dict[Buffer, list[Node]] = defaultdict(list)

    def add_to(self, x: View, formula: str, *operands: Operand) -> None:
        self.store(self._target(x), formula, *operands, adds=True)

    def _target(self, x: View) -> View:
        gradient = x.gradient
        self.reached.add(gradient.buffer)
        return gradient

    def complete(self, gradient: Buffer) -> None:
        for place, stack in self._stacks.pop(gradient, {}).items():
            self._multiply_stack(View(*place), stack)
        self.nodes += self._waiting.pop(gradient, ())

    def finish(self) -> None:
        for gradient in [*self._stacks, *self._waiting]:
            self.complete(gradient)

    def of_map(self, node: Node, grad: View) -> None:
        def found(part: object) -> Operand:
            if isinstance(part, tuple):
                return self.map(part[0], *map(found, part[1:]), tracked=False)
            if isinstance(part, int):
                return node.operands[part]
            return part if isinstance(part, float) else grad if part == "g" else node.out

        for x, recipe in zip(node.operands, _RECIPES[node.formula], strict=False):
            if isinstance(x, View) and x.grad:
                self.add_to(x, str(recipe[0]), *map(found, recipe[1:]))
        if node.formula == "replace":  # What lay there before has no part in the result.
            self.store(grad, "clear")

    def of_normalize(self, node: Node, grad: View) -> None:
        assert node.extra is not None
        out, operands = self._target(node.reads[0]), [grad, node.out, node.extra]
        self.nodes.append(Node("normalize_grad", out, [*operands], adds=True, option=node.option))

    def of_softmax(self, node: Node, grad: View) -> None:
        out = View.new(grad.shape)
        self.nodes.append(Node("softmax_grad", out, [grad, node.out], option=node.option))
        self.add_to(node.reads[0], "copy", out)

    def of_gather(self, node: Node, grad: View) -> None:
        table, rows = self._target(node.reads[0]), node.reads[1]
        scatter = Node("scatter", table, [grad, rows], adds=True, option=node.option)
        self._waiting[table.buffer].append(scatter)

    def of_matmul(self, node: Node, grad: View) -> None:
        a, b, *bias = node.reads
        if bias and bias[0].grad:
            self.add_to(bias[0].broadcast(grad.shape), "copy", grad)
        if len(b.shape) == 2:
            if b.grad:
                self._add_product(b, a, grad, len(a.shape) - 1)
            if a.grad:
                self._multiply(self._target(a), grad, b.mT)
            return
        if b.grad:
            self._add_product(b, _sum_first(a, -2), _sum_first(grad, -2), 1)
        if a.grad:
            self._add_product(a, _sum_first(grad, -1), _sum_first(b, -1), 1)

    def _add_product(self, x: View, left: View, right: View, summed: int) -> None:
        """Add to the gradient of `x` a product that sums over the first `summed` axes of both."""
        target, depth = self._target(x), math.prod(left.shape[:summed])
        if self._uses[x[:4]] == 1 or depth >= _LONG_ENOUGH:
            if summed > 1:
                left, right = self.as_matrix(left), self.as_matrix(right)
            self._multiply_along_first(target, left, right)
            return
        stacks = self._stacks[target.buffer]
        stack = stacks.setdefault(target[:4], _Stack())
        for buffer, factor in (stack.left, left), (stack.right, right):
            place = View(buffer, buffer.size, factor.shape, dense_strides(factor.shape))
            ones = [axis for axis in range(summed) if factor.shape[axis] == 1 and summed == 1]
            self.store(place.without_axes(ones), "copy", factor.without_axes(ones))
            buffer.size += math.prod(factor.shape)
        stack.depth += depth
        if stack.depth >= _STACKED_ROWS:
            self._multiply_stack(target, stacks.pop(target[:4]))

    def _multiply_stack(self, target: View, stack: _Stack) -> None:
        def whole(buffer: Buffer, size: int) -> View:
            shape: Ints = (stack.depth, *target.shape[:-2], size)
            return View(buffer, 0, shape, dense_strides(shape))

        rows, cols = target.shape[-2:]
        self._multiply_along_first(target, whole(stack.left, rows), whole(stack.right, cols))

    def _multiply_along_first(self, target: View, left: View, right: View) -> None:
        last = len(left.shape) - 1
        left, right = (x.permuted([*range(1, last), 0, last]) for x in (left, right))
        if target.is_contiguous_along(-1):
            self._multiply(target, left.mT, right)
        else:
            self._multiply(target.mT, right.mT, left)

    def _multiply(self, target: View, a: View, b: View) -> None:
        self.nodes.append(Node("matmul", target, [a, b], adds=True))


_BY_KIND: dict[str, Callable[[_Backward, Node, View], None]] = {
    "map": _Backward.of_map,
    "normalize": _Backward.of_normalize,
    "softmax": _Backward.of_softmax,
    "gather": _Backward.of_gather,
    "matmul": _Backward.of_matmul,
}


def backward_nodes(
    forward: Sequence[Node], seeds: Sequence[tuple[View, View]]
) -> tuple[list[Node], set[Buffer]]:
    """The nodes that send each (output, its gradient) back, and the gradients that they reach."""
    backward = _Backward(forward)
    for output, seed in seeds:
        backward.add_to(output, "copy", seed)
    for node in reversed(forward):
        if (gradient := node.out.grad) is not None and gradient in backward.reached:
            backward.complete(gradient)
            _BY_KIND[node.kind](backward, node, node.out.gradient)
    backward.finish()
    return backward.nodes, backward.reached
