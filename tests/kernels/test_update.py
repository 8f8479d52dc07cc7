"""Each optimizer's kernel against its published formula in float64."""

import math

import numpy as np
import pytest

from lucid import optim
from lucid._kernels import Clips, Gradients, UpdateRecipe, update_parameters
from tests.optim.support import (
    CONFIGURATIONS,
    build,
    give_gradients,
    layouts,
    name_of,
    noisy_parameters,
    with_grad,
)
from tests.support import assert_close, noise, on_each_thread_count

SHAPES = [(), (0,), (3,), (7,), (16,), (17,), (5, 13), (16383,), (2, 10243)]
STEPS = 7


def mix(state, key, decay, value):
    state[key] = decay * state.get(key, 0) + (1 - decay) * value
    return state[key]


def sgd(w, g, s, t, lr, momentum, nesterov):
    s["v"] = momentum * s.get("v", 0) + g
    return w - lr * (g + momentum * s["v"] if nesterov else s["v"])


def asgd(w, g, s, t, lr, momentum, alpha, t0, lambd):
    eta = lr / (1 + lambd * lr * (t - 1)) ** alpha
    return sgd(w * (1 - lambd * eta), g, s, t, eta, momentum, False)


def adam(w, g, s, t, lr, betas, eps, amsgrad):
    m, v = mix(s, "m", betas[0], g), mix(s, "v", betas[1], g * g)
    if amsgrad:
        v = s["peak"] = np.maximum(s.get("peak", 0), v)
    return w - lr * m / (1 - betas[0] ** t) / (np.sqrt(v / (1 - betas[1] ** t)) + eps)


def nadam(w, g, s, t, lr, betas, eps, momentum_decay):
    mu = [betas[0] * (1 - 0.5 * 0.96 ** (i * momentum_decay)) for i in range(1, t + 2)]
    m, v = mix(s, "m", betas[0], g), mix(s, "v", betas[1], g * g)
    ahead = mu[-1] * m / (1 - math.prod(mu)) + (1 - mu[-2]) * g / (1 - math.prod(mu[:-1]))
    return w - lr * ahead / (np.sqrt(v / (1 - betas[1] ** t)) + eps)


def radam(w, g, s, t, lr, betas, eps):
    m, v = mix(s, "m", betas[0], g) / (1 - betas[0] ** t), mix(s, "v", betas[1], g * g)
    most = 2 / (1 - betas[1]) - 1
    rho = most - 2 * t * betas[1] ** t / (1 - betas[1] ** t)
    if rho <= 5:
        return w - lr * m
    r = math.sqrt((rho - 4) * (rho - 2) * most / (most - 4) / (most - 2) / rho)
    return w - lr * m * r * math.sqrt(1 - betas[1] ** t) / (np.sqrt(v) + eps)


def adamax(w, g, s, t, lr, betas, eps):
    s["u"] = np.maximum(betas[1] * s.get("u", 0), abs(g) + eps)
    return w - lr / (1 - betas[0] ** t) * mix(s, "m", betas[0], g) / s["u"]


def adagrad(w, g, s, t, lr, eps, initial_accumulator_value):
    s["sum"] = s.get("sum", initial_accumulator_value) + g * g
    return w - lr * g / (np.sqrt(s["sum"]) + eps)


def adadelta(w, g, s, t, lr, rho, eps):
    delta = g * np.sqrt(s.get("u", 0) + eps) / np.sqrt(mix(s, "v", rho, g * g) + eps)
    mix(s, "u", rho, delta * delta)
    return w - lr * delta


def rmsprop(w, g, s, t, lr, alpha, eps, momentum, centered):
    spread = mix(s, "square", alpha, g * g) - centered * mix(s, "m", alpha, g) ** 2
    return sgd(w, g / (np.sqrt(spread) + eps), s, t, lr, momentum, False)


def rprop(w, g, s, t, lr, etas, step_sizes):
    turn = g * s.get("g", 0)
    change = np.select([turn < 0, turn > 0], etas, 1)
    s["size"], s["g"] = np.clip(s.get("size", lr) * change, *step_sizes), g * (turn >= 0)
    return w - s["size"] * np.sign(s["g"])


FORMULAS = {
    formula.__name__: formula
    for formula in (sgd, asgd, adam, nadam, radam, adamax, adagrad, adadelta, rmsprop, rprop)
} | {"adamw": adam}


def reference(name, defaults, weight, grads):
    settings, state, weight = dict(defaults), {}, weight.astype(np.float64)
    decay = settings.pop("weight_decay", 0)
    for option in ("maximize", "dampening", "lr_decay"):  # The parity tests have these.
        assert not settings.pop(option, 0)
    for t, grad in enumerate(grads, 1):
        grad = grad.astype(np.float64)
        if name == "AdamW":
            weight = weight * (1 - settings["lr"] * decay)
        else:
            grad = grad + decay * weight
        weight = FORMULAS[name.lower()](weight, grad, state, t, **settings)
    return weight


@pytest.mark.parametrize("configuration", CONFIGURATIONS, ids=name_of)
def test_formula(isa, dtype, configuration):
    start, history = noisy_parameters(SHAPES, dtype), []
    for step in range(STEPS):
        give_gradients(start, step + 1)
        history.append([parameter.grad for parameter in start])

    def trained():
        parameters = [with_grad(p.grad, dtype, p.data) for p in start]
        optimizer = build(configuration, parameters)
        for grads in history:
            for parameter, grad in zip(parameters, grads, strict=True):
                parameter.grad = grad
            optimizer.step()
        return parameters

    defaults = build(configuration, start).defaults
    for i, parameter in enumerate(on_each_thread_count(trained)):
        expected = reference(configuration[0], defaults, start[i].data, [g[i] for g in history])
        assert parameter.data.dtype == dtype
        assert_close(parameter, expected, {"float32": 1e-5, "float64": 1e-12}[dtype])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_weights_gradients_and_state_in_any_layout(dtype):
    weights, grad = noise(0, 3, 7, dtype=dtype), noise(1, 3, 7, dtype=dtype)
    forms = zip(layouts(weights), reversed(layouts(grad)), layouts(grad * 2), strict=True)
    for own_weights, own_grad, velocity in forms:
        parameter = with_grad(grad, dtype)
        parameter.data, parameter.grad = own_weights, own_grad
        optimizer = optim.SGD([parameter], lr=0.25, momentum=0.5)
        optimizer.state[parameter]["momentum_buffer"] = velocity
        optimizer.step()
        assert parameter.data is own_weights
        assert_close(own_weights, weights - grad / 2)
        np.testing.assert_array_equal([own_grad * 2, velocity], [grad * 2] * 2)


def test_decayed_moments_become_zero_rather_than_subnormal(isa, dtype):
    parameter = with_grad(np.full(40000, np.finfo(dtype).tiny * 8), dtype)
    optimizer = optim.SGD([parameter], momentum=0.25)
    for _ in range(3):
        optimizer.step()
        parameter.grad[...] = 0
    assert not optimizer.state[parameter]["momentum_buffer"].any()
    assert np.finfo(dtype).tiny / np.array(2, dtype) > 0, "the caller's mode is back"


def test_bad_arguments_change_nothing():
    parameter, states = with_grad([1, 1]), {}
    gradients = Gradients([parameter])

    def recipe(coefficients):
        return UpdateRecipe("sgd", [("v", 0)], [], lambda: ((), 0, 1, coefficients))

    with pytest.raises(ValueError, match="rule must be one of"):
        UpdateRecipe("lion", [], [], None)
    with pytest.raises(ValueError, match="at most 3 buffers"):
        UpdateRecipe("sgd", [None] * 4, [], None)
    with pytest.raises(ValueError, match="at most 8 coefficients"):
        update_parameters(gradients, [recipe([1] * 9)], states)
    with pytest.raises(TypeError, match="recipes"):
        update_parameters(gradients, [None], states)
    with pytest.raises(ValueError, match="factors must have shape"):
        update_parameters(gradients, [recipe([1] * 3)], states, Clips(np.ones(0)))
    assert not parameter.data.any()
    assert not states
