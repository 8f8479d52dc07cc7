import math

import numpy as np
import pytest

from lucid import nn, optim
from tests.optim.support import (
    CONFIGURATIONS,
    SCHEDULES,
    build,
    give_gradients,
    name_of,
    noisy_parameters,
)
from tests.support import assert_close, noise

torch = pytest.importorskip("torch")

SHAPES = [(5, 7), (19,), ()]
STEPS = 100
# PyTorch's ASGD has no momentum.
SHARED = [case for case in CONFIGURATIONS if not (case[0] == "ASGD" and "momentum" in case[1])]
SHARED += [(name, options | {"maximize": True}) for name, options in dict(SHARED[::-1]).items()]
SHARED += [
    ("SGD", {"lr": 0.05, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1, "maximize": True}),
    ("SGD", {"lr": 0.05, "dampening": 0.3}),
    ("Adagrad", {"lr": 0.1, "lr_decay": 0.2}),
]


def twins_of(parameters):
    twins = [torch.nn.Parameter(torch.tensor(parameter.data)) for parameter in parameters]
    copy_gradients(parameters, twins)
    return twins


def copy_gradients(parameters, twins):
    for parameter, twin in zip(parameters, twins, strict=True):
        twin.grad = None if parameter.grad is None else torch.tensor(parameter.grad)


@pytest.mark.parametrize("configuration", SHARED, ids=name_of)
def test_optimizer(configuration, dtype):
    name, options = configuration
    parameters = noisy_parameters(SHAPES, dtype)
    twins = twins_of(parameters)
    ours, theirs = build(configuration, parameters), getattr(torch.optim, name)(twins, **options)
    for step in range(STEPS):
        give_gradients(parameters, step)
        if step % 7 == 3:
            parameters[1].grad = None
        copy_gradients(parameters, twins)
        for optimizer in (ours, theirs):
            optimizer.step()
            optimizer.param_groups[0]["lr"] *= 0.99
    # PyTorch keeps the scalar state of these two in float32.
    tolerance = 2e-5 if dtype == "float32" else 1e-6 if name in ("ASGD", "NAdam") else 1e-11
    for parameter, twin in zip(parameters, twins, strict=True):
        assert_close(parameter, twin, tolerance)
    if name == "ASGD":
        assert_close(ours.get_averages()[0], theirs.state[twins[0]]["ax"], tolerance)


@pytest.mark.parametrize("norm_type", [0.5, 1, 2, 3.5, math.inf])
def test_clipping(norm_type, dtype):
    parameters = noisy_parameters(SHAPES, dtype)
    twins = twins_of(parameters)
    norm = nn.utils.clip_grad_norm(parameters, 0.7, norm_type, eps=1e-6)
    assert_close(norm, torch.nn.utils.clip_grad_norm_(twins, 0.7, norm_type))
    nn.utils.clip_grad_value(parameters, 0.02)
    torch.nn.utils.clip_grad_value_(twins, 0.02)
    for parameter, twin in zip(parameters, twins, strict=True):
        assert_close(parameter.grad, twin.grad)


def compare_schedules(make, kind="SGD", arguments=lambda step: ()):
    """`make(lr_scheduler, optimizer)` returns the schedulers to step, in either library."""
    parameters, histories = noisy_parameters([(1,), (1,)]), []
    for library, members in ((optim, parameters), (torch.optim, twins_of(parameters))):
        groups = [{"params": members[:1]}, {"params": members[1:], "lr": 0.7}]
        optimizer = getattr(library, kind)(groups, lr=0.2)
        schedulers, history = make(library.lr_scheduler, optimizer), []
        for step in range(STEPS):
            optimizer.step()
            for group in optimizer.param_groups:
                history += [group["lr"], group["betas"][0] if kind == "Adam" else group["momentum"]]
            for scheduler in schedulers:
                scheduler.step(*arguments(step))
        histories.append(history)
    np.testing.assert_allclose(*histories, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("case", SCHEDULES, ids=name_of)
def test_scheduler(case, kind):
    name, options = case
    compare_schedules(lambda module, o: [getattr(module, name)(o, **options)], kind)


def test_lambda():
    functions = [lambda epoch: 0.9**epoch, lambda epoch: epoch / 10]
    compare_schedules(lambda module, o: [module.LambdaLR(optimizer=o, lr_lambda=functions)])


def test_two_schedulers_on_one_optimizer():
    compare_schedules(
        lambda module, o: [
            module.LinearLR(o, 0.2, total_iters=9),
            module.CosineAnnealingLR(o, 40, 0.001),
            module.StepLR(o, 15, 0.8),
        ]
    )


def test_sequential():
    def make(module, optimizer):
        stages = [
            module.LinearLR(optimizer, 0.01, total_iters=10),
            module.StepLR(optimizer, 4, 0.7),
            module.CosineAnnealingLR(optimizer, 50),
        ]
        return [module.SequentialLR(optimizer, stages, [12, 40])]

    compare_schedules(make)


def test_warm_restarts_at_fractional_epochs():
    compare_schedules(
        lambda module, o: [module.CosineAnnealingWarmRestarts(o, 2, 2)],
        arguments=lambda step: [step / 7],
    )


@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
@pytest.mark.parametrize("mode", ["min", "max"])
def test_plateau(mode, threshold_mode):
    metrics = np.cumsum(noise(3, STEPS))
    if threshold_mode == "rel":  # PyTorch takes a worse negative metric for a better one.
        metrics += 0.5 - metrics.min()
    options = {"patience": 2, "threshold": 0.2, "cooldown": 3, "min_lr": [0, 0.1], "eps": 1e-3}
    compare_schedules(
        lambda module, o: [
            module.ReduceLROnPlateau(o, mode, 0.6, threshold_mode=threshold_mode, **options)
        ],
        arguments=lambda step: [metrics[step]],
    )
