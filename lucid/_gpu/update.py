"""The optimizers' step. The rules are those of csrc/kernels/update.c, which names their numbers.

A rule takes the weight, the gradient, its buffers and its coefficients, and returns the new weight
and the new buffers. A buffer that is not in use arrives as zero.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mlx.core as mx

from lucid._gpu.array import GpuArray
from lucid._gpu.clipping import Gradients, in_float32, overwrite
from lucid._gpu.runtime import settle_checks, streamed, synchronize
from lucid._tensor import Tensor

_Arrays = Sequence[mx.array]
_Numbers = Sequence[float]


class Recipe(NamedTuple):
    """The arguments of `lucid._kernels.UpdateRecipe`."""

    rule: str
    buffers: Sequence[tuple[str, float] | None]
    counters: Sequence[str]
    advance: Callable[..., Any]
    gain: float
    dampening: float


def _sgd(weight: mx.array, grad: mx.array, buffers: _Arrays, k: _Numbers) -> _Arrays:
    velocity = k[0] * buffers[0] + grad
    return weight - (k[1] * velocity + k[2] * grad), velocity


def _asgd(weight: mx.array, grad: mx.array, buffers: _Arrays, k: _Numbers) -> _Arrays:
    velocity = k[0] * buffers[0] + grad
    weight = weight - k[1] * velocity
    return weight, velocity, weight if k[2] == 1 else buffers[1] + k[2] * (weight - buffers[1])


def _adam(weight: mx.array, grad: mx.array, buffers: _Arrays, k: _Numbers) -> _Arrays:
    mean = buffers[0] + k[0] * (grad - buffers[0])
    square = k[1] * buffers[1] + k[2] * grad * grad
    peak = mx.maximum(buffers[2], square)
    return weight - (k[5] * mean + k[6] * grad) / (peak.sqrt() * k[3] + k[4]), mean, square, peak


def _adamax(weight: mx.array, grad: mx.array, buffers: _Arrays, k: _Numbers) -> _Arrays:
    mean = buffers[0] + k[0] * (grad - buffers[0])
    peak = mx.maximum(k[1] * buffers[1], grad.abs() + k[2])
    return weight - k[3] * mean / peak, mean, peak


def _adagrad(weight: mx.array, grad: mx.array, buffers: _Arrays, k: _Numbers) -> _Arrays:
    squares = buffers[0] + grad * grad
    return weight - k[1] * grad / (squares.sqrt() + k[0]), squares


def _adadelta(weight: mx.array, grad: mx.array, buffers: _Arrays, k: _Numbers) -> _Arrays:
    square = k[0] * buffers[0] + k[1] * grad * grad
    delta = ((buffers[1] + k[2]) / (square + k[2])).sqrt() * grad
    return weight - k[3] * delta, square, k[0] * buffers[1] + k[1] * delta * delta


def _rmsprop(weight: mx.array, grad: mx.array, buffers: _Arrays, k: _Numbers) -> _Arrays:
    square = k[0] * buffers[0] + k[1] * grad * grad
    mean = buffers[1] + k[2] * (grad - buffers[1])
    velocity = k[4] * buffers[2] + grad / (mx.maximum(square - mean * mean, 0).sqrt() + k[3])
    return weight - k[5] * velocity, square, mean, velocity


def _rprop(weight: mx.array, grad: mx.array, buffers: _Arrays, k: _Numbers) -> _Arrays:
    agreement = mx.sign(grad) * mx.sign(buffers[0])
    change = mx.where(agreement > 0, k[1], mx.where(agreement < 0, k[0], 1))
    length, grad = mx.clip(buffers[1] * change, k[2], k[3]), mx.where(agreement < 0, 0, grad)
    return weight - length * mx.where(mx.isnan(grad), grad, mx.sign(grad)), grad, length


_RULES = {
    rule.__name__[1:]: rule
    for rule in (_sgd, _asgd, _adam, _adamax, _adagrad, _adadelta, _rmsprop, _rprop)
}
_MOST_BUFFERS = 3


def _buffers(recipe: Recipe, state: dict[str, Any], label: str, shape: tuple[int, ...]) -> _Arrays:
    """Those of the state, wherever they lie, or their first values."""
    buffers = [mx.array(0.0)] * _MOST_BUFFERS
    for place, entry in enumerate(recipe.buffers):
        if entry is not None and state.get(entry[0]) is None:
            buffers[place] = mx.full(shape, entry[1], mx.float32)
        elif entry is not None:
            buffers[place] = in_float32(f"state {entry[0]!r} of {label}", state[entry[0]], shape)
    return buffers


@streamed
def update_parameters(
    gradients: Gradients,
    recipes: Sequence[tuple[Any, ...]],
    states: dict[Tensor, dict[str, Any]],
    clipped: dict[int, mx.array],
    by_rows: bool,
) -> None:
    """Take one step, and compute it. `recipes` and `clipped` go by place in the list of parameters.

    With `by_rows`, rows whose gradient is zero stay as they are.
    """
    plans = []
    for index, place in enumerate(gradients.positions):
        parameter, label = gradients.parameters[index], gradients.labels[index]
        recipe, state = Recipe(*recipes[place]), states.get(parameter, {})
        if not parameter.data.flags.writeable:
            raise ValueError(f"{label} must be writable, got read-only")
        formula = recipe.advance(*map(state.get, recipe.counters))
        plans.append((recipe, state, formula, _buffers(recipe, state, label, parameter.shape)))
    settle_checks()

    for index, (recipe, state, (counters, decay, keep, numbers), buffers) in enumerate(plans):
        parameter, weight = gradients.parameters[index], gradients.weight(index)
        given = grad = clipped.get(gradients.positions[index], gradients.values[index])
        has_velocity = recipe.buffers[0] and state.get(recipe.buffers[0][0]) is not None
        share = 1 - recipe.dampening if has_velocity else 1
        grad = grad if recipe.gain * share == 1 else grad * (recipe.gain * share)
        grad = grad + decay * share * weight if decay else grad
        news = _RULES[recipe.rule](weight if keep == 1 else keep * weight, grad, buffers, numbers)
        if by_rows:
            is_used = (given != 0).any(tuple(range(1, given.ndim)), keepdims=True)
            news = [
                mx.where(is_used, *pair) for pair in zip(news, (weight, *buffers), strict=False)
            ]
        overwrite(parameter.data, news[0])
        state.update(zip(recipe.counters, counters, strict=True))
        for entry, new in zip(recipe.buffers, news[1:], strict=False):
            if entry is not None and isinstance(held := state.get(entry[0]), GpuArray):
                overwrite(held, new)
            elif entry is not None:
                state[entry[0]] = GpuArray(new)
        if state:
            states[parameter] = state
    synchronize()
